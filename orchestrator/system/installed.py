"""Store installed dependencies, and copy them into worktrees.

Files are always copied, never hard-linked, so that an edit in one worktree reaches no other.
"""

import os
import shutil
import stat
import subprocess
import threading
import time
from collections.abc import Sequence
from pathlib import Path

from orchestrator.core.errors import Misconfigured
from orchestrator.core.stored import Stored
from orchestrator.system import files

_LISTING = "installed.json"
_ALWAYS_KEPT = 9  # three installations, each with the two entries of its download
_IN_USE_SECONDS = 600
# Python checks each of these against its source file, and compiling a test runner again takes seconds.
_KEPT_CACHE = "__pycache__"


class Installation(Stored):
    """What one install left in a tree."""

    origin: str
    """The tree in which it ran."""
    paths: list[str]
    naming_origin: list[str]
    """The text files that hold the path of that tree, as a virtual environment's scripts do."""


class InstallStore:
    """A folder with one installation for each key. No agent and no check can write to it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._removing = threading.Lock()

    def get(self, key: str) -> Installation | None:
        listing = self._folder / key / _LISTING
        try:
            os.utime(listing)
        except FileNotFoundError:
            return None
        return Installation.from_json(listing.read_bytes())

    def take(self, key: str, tree: Path, paths: Sequence[str]) -> Installation:
        """Move `paths` out of the tree in which they were just installed."""
        self._remove_unused()
        place = self._folder / key
        remove(place)  # left unfinished by a killed run
        (place / "files").mkdir(parents=True)
        for path in paths:
            (place / "files" / path).parent.mkdir(parents=True, exist_ok=True)
            (tree / path).rename(place / "files" / path)
        search = ["grep", "-rlIF", "--null", "-D", "skip", "-e", str(tree), "."]
        found = subprocess.run(search, cwd=place / "files", capture_output=True).stdout
        naming_origin = [os.fsdecode(name) for name in found.split(b"\0") if name]
        installation = Installation(origin=str(tree), paths=list(paths), naming_origin=naming_origin)
        files.write_text(place / _LISTING, installation.to_json())
        return installation

    def copy_into(self, key: str, installation: Installation, tree: Path) -> None:
        """Make the tree's dependency folders what they would be had the install run there."""
        source = self._folder / key / "files"
        for path in installation.paths:
            if files.is_inside((tree / path).parent, tree):
                mirror(source / path, tree / path, (installation.origin, str(tree)))
        for path in installation.naming_origin:
            target = tree / path
            if str(tree) != installation.origin and files.is_inside(target, tree) and not target.is_symlink():
                text = (
                    (source / path).read_bytes().replace(os.fsencode(installation.origin), os.fsencode(tree))
                )
                target.unlink(missing_ok=True)
                target.write_bytes(text)
                shutil.copymode(source / path, target)

    def _remove_unused(self) -> None:
        """Each task that changes a manifest adds an installation, and one may take gigabytes."""
        with self._removing:
            used = sorted(
                (listing.stat().st_mtime, listing) for listing in self._folder.glob(f"*/{_LISTING}")
            )
            for last_use, listing in used[:-_ALWAYS_KEPT]:
                if time.time() - last_use > _IN_USE_SECONDS:
                    listing.unlink()
                    remove(listing.parent)


def mirror(source: Path, target: Path, moved: tuple[str, str]) -> None:
    """Make `target` a copy of `source`, touching only what differs. No link is followed.

    Links that lead into the first worktree of `moved`, or its private home, are made to lead into the second.
    """
    if source.is_dir() and not source.is_symlink() and not os.path.lexists(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        copied = subprocess.run(["cp", "-pPR", source, target], capture_output=True, errors="replace")
        if copied.returncode:
            raise Misconfigured(f"Cannot copy {source} to {target}: {copied.stderr[-500:].strip()}")
    _mirror(str(source), str(target), moved)


def _mirror(source: str, target: str, moved: tuple[str, str]) -> None:
    wanted = os.lstat(source)
    present = os.lstat(target) if os.path.lexists(target) else None
    if stat.S_ISLNK(wanted.st_mode):
        link = os.readlink(source)
        if f"{link}/".startswith((f"{moved[0]}/", f"{moved[0]}-home/")):
            link = moved[1] + link.removeprefix(moved[0])
        if not (present and stat.S_ISLNK(present.st_mode) and os.readlink(target) == link):
            remove(target)
            os.symlink(link, target)
    elif stat.S_ISDIR(wanted.st_mode):
        if not (present and stat.S_ISDIR(present.st_mode)):
            remove(target)
            os.mkdir(target)
        elif present.st_mode & 0o700 != 0o700:
            os.chmod(target, 0o700)
        names = set(os.listdir(source))
        for name in set(os.listdir(target)) - names - {_KEPT_CACHE}:
            remove(f"{target}/{name}")
        for name in names:
            _mirror(f"{source}/{name}", f"{target}/{name}", moved)
    elif stat.S_ISREG(wanted.st_mode) and not (present and _version(present) == _version(wanted)):
        remove(target)
        shutil.copy2(source, target)


def _version(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_mode, status.st_size, status.st_mtime_ns


def remove(path: str | Path) -> None:
    """Delete a file, a link or a folder, if it is there. Tests and Go leave read-only folders."""
    if os.path.isdir(path) and not os.path.islink(path):
        os.chmod(path, 0o700)
        for name in os.listdir(path):
            remove(os.path.join(path, name))
        os.rmdir(path)
    elif os.path.lexists(path):
        os.unlink(path)
