"""Find what must be readable for programs to run: the system, and toolchains wherever they are installed."""

import contextlib
import os
import re
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from orchestrator.system.sandbox.policy import is_within

_SYSTEM = """
    /usr /bin /sbin /lib /lib32 /lib64 /libx32 /etc /opt /opt/homebrew /sys /nix /gnu /snap /run/current-system
    /etc/resolv.conf /run/systemd/resolve/resolv.conf /run/systemd/resolve/stub-resolv.conf /var/cache/fontconfig
    /var/lib/alternatives /var/lib/ca-certificates /var/lib/dpkg /var/lib/gems /var/lib/ghc /var/lib/texmf
    /System /Library /Applications /private/var/db /private/var/select
"""
NAME_SERVICES = ("/run/nscd", "/run/systemd/resolve", "/run/systemd/userdb", "/var/lib/sss/pipes")
"""The sockets through which the C library looks up hosts and accounts."""
ROOT_ONLY = ("/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/ssh", "/etc/ssl/private")

_SYSTEM_PROGRAMS = (
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/etc",
    "/nix",
    "/opt/homebrew",
    "/Library",
    "/Applications",
)
_PROGRAM_FOLDERS = ("bin", "sbin", "shims", "condabin", "libexec", "exe")
_BESIDE_PROGRAMS = ("lib", "lib64", "libexec", "include")
_IN_AN_INSTALLATION = re.compile(
    r"lib|lib64|libexec|share|shims|conf|sdk|pyvenv\.cfg|conda-meta|.*\.(so|dylib|jar)"
)
_SHARED_FOLDERS = (Path("/opt"), Path("/usr/src"), Path("/usr/local/src"))
_SHARED_IN_HOME = (".local", ".local/share", ".local/state", ".config", ".cache", "Library", "Downloads")
_WINDOWS_DRIVE = re.compile("/mnt/[a-z]/")  # WSL puts many of these on PATH, and they are slow to list


def system(checkout: Path) -> list[str]:
    """A user who keeps this project in /opt may keep others there too."""
    return [path for path in _SYSTEM.split() if not (path == "/opt" and checkout.is_relative_to(path))]


def projects_among_system_folders() -> Iterator[Path]:
    """A git clone with programs on PATH is a toolchain, as Flutter is, and so is Homebrew."""
    on_path = [Path(os.path.realpath(entry)) for entry in os.get_exec_path()]
    for folder in (parent / name for parent in _SHARED_FOLDERS for name in _names_in(parent)):
        is_project = any(os.path.lexists(folder / name) for name in (".git", ".env"))
        has_programs = any(entry.is_relative_to(folder.resolve()) for entry in on_path)
        if is_project and not has_programs and folder.name != "homebrew":
            yield folder


def our_python() -> list[Path]:
    return [Path(sys.prefix), Path(sys.base_prefix), *for_program(Path(sys.executable))]


@cache
def for_path_entry(folder: Path) -> list[Path]:
    """What the programs in a folder on PATH need."""
    if not folder.is_absolute() or not os.path.isdir(folder) or _WINDOWS_DRIVE.match(str(folder)):
        return []
    real = Path(os.path.realpath(folder))
    in_system = _is_system(str(real))
    found = [] if not in_system and holds_more_than_a_toolchain(real) else [folder, *_installation(real)]
    with contextlib.suppress(PermissionError):
        for entry in os.scandir(folder):
            if not in_system or (entry.is_symlink() and not _is_system(os.path.realpath(entry))):
                found += for_program(Path(entry.path))
    return list(dict.fromkeys(found))


def for_program(program: Path) -> list[Path]:
    """The program, the installation that it belongs to, and the interpreter that its first line names."""
    if not (os.path.isfile(program) and os.access(program, os.X_OK)):
        return []
    found = []
    for each in (program, *_interpreter(program)):
        real = Path(os.path.realpath(each))
        installations = [*_installation(each.parent), *_installation(real.parent)]
        if each != real or not any(map(each.is_relative_to, installations)):
            found.append(each)
        found += installations
    return found


@cache
def holds_more_than_a_toolchain(folder: Path) -> bool:
    """Whether this is the home folder, a folder that many programs share, or one of the user's projects."""
    home = Path(os.path.realpath(Path.home()))
    shared = {Path("/tmp"), Path("/var"), Path("/run"), *(home / name for name in _SHARED_IN_HOME)}
    if home.is_relative_to(folder) or folder in shared:
        return True
    if os.path.isdir(folder / "shims"):
        return False  # pyenv, rbenv and asdf are installed as git clones
    # Homebrew on Linux keeps its own clone in its prefix.
    inside = [folder / name for name in _names_in(folder) if name != "Homebrew"]
    return any(os.path.lexists(each / name) for each in (folder, *inside) for name in (".git", ".env"))


@cache
def _installation(folder: Path) -> list[Path]:
    """The folders that hold a toolchain whose programs are in `folder`."""
    if _is_system(str(folder)) or holds_more_than_a_toolchain(folder):
        return []
    if "node_modules" in folder.parts:
        return [Path(*folder.parts[: folder.parts.index("node_modules") + 1])]
    if folder.name not in _PROGRAM_FOLDERS:
        return [folder] if _looks_installed(folder) else []
    prefix = folder.parent
    if holds_more_than_a_toolchain(prefix) or not _looks_installed(prefix):
        return [folder, *(prefix / name for name in _BESIDE_PROGRAMS)]
    return [folder, prefix, *_base_of_virtual_environment(prefix)]


def _looks_installed(folder: Path) -> bool:
    return any(map(_IN_AN_INSTALLATION.fullmatch, _names_in(folder)))


def _names_in(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []  # it is a file, or is not there


def _base_of_virtual_environment(prefix: Path) -> Iterator[Path]:
    with contextlib.suppress(OSError):  # it is no virtual environment
        base = re.search(r"(?m)^home *= *(/.+)", (prefix / "pyvenv.cfg").read_text(errors="replace"))
        if base and Path(base[1]).parent != prefix:
            yield from _installation(Path(base[1]))


def _interpreter(program: Path) -> Iterator[Path]:
    with contextlib.suppress(PermissionError), program.open("rb") as file:
        named = re.match(rb"#! ?(/[^\s\0]+)", file.read(256))
        if named and not _is_system(os.fsdecode(named[1])):
            yield Path(os.fsdecode(named[1]))


def _is_system(path: str) -> bool:
    if path.startswith(("/usr/src/", "/usr/local/src/")):
        return False  # containers keep the checkout there, with its virtual environment
    return any(is_within(path, folder) for folder in _SYSTEM_PROGRAMS)
