"""Ask the user's Python environments whether they have pytest, and where they import from."""

import os
import shutil
import subprocess
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import uv

from orchestrator.system import diagnostic_log
from orchestrator.toolchains.files import Host

# Editable installs are a path on sys.path, or a finder that maps packages to folders.
_PROBE = """
import importlib.util, os, sys
print(bool(importlib.util.find_spec("pytest")))
mapped = [path for name, module in list(sys.modules.items()) if name.startswith("__editable__")
          for path in getattr(module, "MAPPING", {}).values()]
print(*sys.path[1:], *map(os.path.dirname, mapped), sep="\\n")
"""
_PROBING = threading.Lock()


@dataclass(frozen=True)
class _Probe:
    has_pytest: bool
    paths: tuple[Path, ...]


def host() -> Host:
    return Host(
        has_program=lambda program: shutil.which(program) is not None,
        has_pytest=lambda: _probe(shutil.which("python3") or "python3").has_pytest,
        pip_has_own_index=_own_index,
    )


def uv_folder(private: Path) -> Path:
    """A folder for PATH with the uv that is installed with us, and none of our other programs."""
    folder = private / "tools"
    folder.mkdir()
    (folder / "uv").symlink_to(uv.find_uv_bin())
    return folder


def import_roots(checkout: Path, command: str) -> list[Path]:
    """Folders of the user's checkout that the Pythons which `command` might run would import from."""
    found = {
        path: None for python in dict.fromkeys(_pythons(checkout, command)) for path in _probe(python).paths
    }
    environments = ("site-packages", "dist-packages", "lib-dynload")
    return [
        path
        for path in found
        if path.is_relative_to(checkout)
        and path.is_dir()
        and path.name not in environments
        and not (path / "os.py").exists()
    ]


def _pythons(checkout: Path, command: str) -> Iterator[str]:
    programs = [shutil.which(name) for name in ("python3", "pytest")]
    programs += [word.strip("'\"") for word in command.split() if word.strip("'\"").startswith("/")]
    for folder in (
        *(Path(each).parent for each in programs if each),
        checkout / ".venv/bin",
        checkout / "venv/bin",
    ):
        if python := shutil.which("python3", path=folder) or shutil.which("python", path=folder):
            yield python


def _probe(python: str) -> _Probe:
    with _PROBING:  # or each of a run's first tasks would start the same probe
        return _probe_once(python)


@cache
def _probe_once(python: str) -> _Probe:
    first, *paths = _printed(python, "-c", _PROBE).splitlines() or [""]
    return _Probe(first == "True", tuple(Path(path).resolve() for path in paths if os.path.isabs(path)))


@cache
def _own_index() -> bool:
    if any(name.startswith("UV_") and "INDEX" in name for name in os.environ):
        return False
    settings = _printed("python3", "-m", "pip", "config", "list").splitlines()
    return any("index-url=" in line and "http" in line for line in settings)


def _printed(*command: str) -> str:
    try:
        return os.fsdecode(
            subprocess.run(command, cwd="/", capture_output=True, timeout=60, stdin=subprocess.DEVNULL).stdout
        )
    except (OSError, subprocess.TimeoutExpired):
        diagnostic_log.note_ignored("asking a Python about itself")
        return ""
