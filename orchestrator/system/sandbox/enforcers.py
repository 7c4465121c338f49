"""Choose the strongest enforcer that works on this machine."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from typing import Literal

from orchestrator.system.sandbox import landlock, seatbelt

_PROBE = "--unshare-pid --unshare-ipc --ro-bind / / --proc /proc --dev /dev /bin/sh -c :"


@dataclass(frozen=True)
class Enforcer:
    """The part of the system that applies a policy."""

    name: Literal["bubblewrap", "landlock", "seatbelt"]
    program: str = ""


def strongest() -> Enforcer | None:
    if sys.platform == "darwin":
        return Enforcer("seatbelt") if os.path.exists(seatbelt.PROGRAM) else None
    program = shutil.which("bwrap")
    if program and _bubblewrap_error(program) is None:
        return Enforcer("bubblewrap", os.path.abspath(program))
    return Enforcer("landlock") if landlock.works() else None


def describe(enabled: bool) -> str:
    """For `doctor`: which enforcer is in force, and how to get a stronger one."""
    unconfined = "Agents can read your files, and a run stops if your checkout or refs change meanwhile."
    if not enabled:
        return f"none, because `sandbox.enabled` is false. {unconfined}"
    enforcer = strongest()
    if enforcer is None:
        return f"none. {unconfined}" + ("" if sys.platform == "darwin" else f" {_how_to_get_bubblewrap()}")
    if enforcer.name == "landlock":
        return (
            f"Landlock is in force. Commands get no /tmp, and outside it they can still "
            f"{', '.join(landlock.gaps())}. {_how_to_get_bubblewrap()}"
        )
    if enforcer.name == "seatbelt":
        return (
            "Seatbelt is in force. We have not yet run it on a Mac, so please report what it refuses wrongly."
        )
    return "bubblewrap is in force"


def _how_to_get_bubblewrap() -> str:
    if not (program := shutil.which("bwrap")):
        return "bubblewrap is stronger: install it, for example with `sudo apt install bubblewrap`."
    return (
        f"bubblewrap is stronger, but fails here ({_bubblewrap_error(program)}). It needs user namespaces, which "
        "containers and Ubuntu's AppArmor often forbid; the Safety page of orchestrate's manual says how to allow them."
    )


@cache
def _bubblewrap_error(program: str) -> str | None:
    """None if it works. A setuid copy would not, because it starts with no right to gain privileges."""
    try:
        if os.geteuid() != 0 and os.stat(program).st_mode & 0o4000:
            return "it is installed as a setuid program"
        done = subprocess.run(
            [program, *_PROBE.split()], stdin=subprocess.DEVNULL, capture_output=True, timeout=30
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    return done.stderr.decode(errors="replace").strip() if done.returncode else None
