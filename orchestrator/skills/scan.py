"""Find SKILL.md files below a folder."""

import os
from collections import deque
from collections.abc import Iterator

from orchestrator.opencode.frontmatter import FILE_NAME
from orchestrator.system.files import is_inside

SKIPPED = frozenset({".git", "node_modules", "__pycache__"})

Stamp = tuple[int, ...] | None


def stamp(path: str) -> Stamp:
    """Return a value that changes when a file is edited or a folder's entries change."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def identity(path: str) -> tuple[int, int]:
    """Return a value that is equal for all paths to the same folder."""
    status = os.stat(path)
    return status.st_dev, status.st_ino


class SkillScanner:
    """Finds SKILL.md files. It follows links, and visits each real folder only once."""

    def __init__(self) -> None:
        self.stamps: dict[str, Stamp] = {}
        """The stamp of each visited folder, taken before it was read."""
        self.miscased: list[str] = []
        """Files such as `skill.md`, which OpenCode passes over."""
        self.escapes: list[str] = []
        """Links that were not followed because they lead out of `within`."""
        self._entered: set[tuple[int, int]] = set()

    def find(
        self, root: str, hidden: bool = True, nested: bool = True, within: str | None = None
    ) -> Iterator[str]:
        """Yield paths breadth first, with links last. With `nested`, also look inside skills."""
        folders, links = deque([root]), deque[str]()
        while folders or links:
            entries = self._enter((folders or links).popleft())
            named = {entry.name: entry.path for entry in entries if entry.name.lower() == "skill.md"}
            if FILE_NAME in named:
                yield named[FILE_NAME]
                if not nested:
                    continue
            else:
                self.miscased += named.values()
            for entry in entries:
                if entry.name in SKIPPED or (not hidden and entry.name.startswith(".")):
                    continue
                if not entry.is_symlink():
                    if entry.is_dir():
                        folders.append(entry.path)
                elif within and not is_inside(entry.path, within):
                    self.escapes.append(entry.path)
                elif not is_inside(root, entry.path):  # skip a link to a parent of the root
                    links.append(entry.path)

    def _enter(self, folder: str) -> list[os.DirEntry[str]]:
        self.stamps[folder] = stamp(folder)
        try:
            if (real := identity(folder)) in self._entered:
                return []
            self._entered.add(real)
            with os.scandir(folder) as entries:
                return sorted(entries, key=lambda entry: entry.name)
        except OSError:  # OpenCode also skips what it cannot read
            return []
