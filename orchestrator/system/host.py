"""Answer the toolchains' questions about this machine, and offer them the uv that is installed with us."""

import os
import shutil
import subprocess
import threading
from functools import cache
from pathlib import Path

import uv

from orchestrator.system import diagnostic_log
from orchestrator.toolchains.files import Host

_ASKING = threading.Lock()


def this_machine() -> Host:
    return Host(shutil.which, _printed, os.environ)


def uv_folder(private: Path) -> Path:
    """A folder for PATH with that uv, and none of our other programs."""
    folder = private / "tools"
    folder.mkdir()
    (folder / "uv").symlink_to(uv.find_uv_bin())
    return folder


def _printed(*command: str) -> str:
    with _ASKING:  # or each of a run's first tasks would start the same program
        return _printed_once(*command)


@cache
def _printed_once(*command: str) -> str:
    try:
        return os.fsdecode(
            subprocess.run(command, cwd="/", capture_output=True, timeout=60, stdin=subprocess.DEVNULL).stdout
        )
    except (OSError, subprocess.TimeoutExpired):
        diagnostic_log.note_ignored("asking a toolchain about itself")
        return ""
