"""Ask the user's Python environments whether they have pytest, where they import from, and which index they use."""

import posixpath
from collections.abc import Iterator

from orchestrator.toolchains.files import Host

# Editable installs are a path on sys.path, or a finder that maps packages to folders.
_PROBE = """
import importlib.util, os, sys
print(bool(importlib.util.find_spec("pytest")))
mapped = [path for name, module in list(sys.modules.items()) if name.startswith("__editable__")
          for path in getattr(module, "MAPPING", {}).values()]
for path in (*sys.path[1:], *map(os.path.dirname, mapped)):
    is_environment = path.endswith(("-packages", "lib-dynload")) or os.path.exists(path + "/os.py")
    if os.path.isabs(path) and os.path.isdir(path) and not is_environment:
        print(os.path.realpath(path))
"""


def has_pytest(host: Host) -> bool:
    return host.printed(host.find_program("python3") or "python3", "-c", _PROBE).startswith("True")


def pip_has_own_index(host: Host) -> bool:
    if any(name.startswith("UV_") and "INDEX" in name for name in host.variables):
        return False
    settings = host.printed("python3", "-m", "pip", "config", "list").splitlines()
    return any("index-url=" in line and "http" in line for line in settings)


def import_folders(host: Host, checkout: str, command: str) -> Iterator[str]:
    """Where the Pythons that `command` might run import from, apart from their own environments."""
    programs = [host.find_program(name) for name in ("python3", "pytest")]
    programs += [word.strip("'\"") for word in command.split() if word.strip("'\"").startswith("/")]
    beside = [posixpath.dirname(program) for program in programs if program]
    for folder in (*beside, f"{checkout}/.venv/bin", f"{checkout}/venv/bin"):
        if python := host.find_program(f"{folder}/python3") or host.find_program(f"{folder}/python"):
            yield from host.printed(python, "-c", _PROBE).splitlines()[1:]
