"""The `copy` files: ignored files of the user's checkout that worktrees need."""

import os
import shutil
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from orchestrator.core import secrets
from orchestrator.core.errors import Misconfigured
from orchestrator.system import installed
from orchestrator.system.files import is_inside
from orchestrator.system.git.repository import Repository
from orchestrator.system.sandbox.user_settings import UserSettings
from orchestrator.toolchains.registry import INSTALLED_PACKAGES

_LARGEST_SECRET_FILE = 256 * 1024
_FILES_IN_A_DEPENDENCY_FOLDER = 200


class Copies:
    """The files that the `copy` setting names, and a `mask` for the secrets in them."""

    def __init__(self, repository: Repository, patterns: Sequence[str]) -> None:
        self._root = root = repository.root
        head = repository.resolve("HEAD") if patterns else None
        tracked = repository.files(head.tree) if head else {}
        self.paths: list[str] = []
        for pattern in patterns:
            for path in self._matching(pattern):
                if any(name.startswith(f"{path}/") for name in tracked):
                    # The folder has tracked files too, and the worktree's versions of those must stay.
                    inside = (str(f.relative_to(root)) for f in (root / path).rglob("*") if f.is_file())
                    self.paths += [each for each in inside if each not in tracked]
                elif path not in tracked:
                    self.paths.append(path)
        values = {
            value
            for file in self._possible_secret_files()
            for value in secrets.values(file.read_text("utf-8-sig", "replace"))
        }
        # A password such as `postgres` that the tracked code spells out is no secret, only a common word.
        ordinary = [value for value in values if secrets.could_be_ordinary_text(value)]
        public = repository.found_in(head.tree, ordinary) if head else set()
        self.mask = secrets.Masker((values - public) | UserSettings(root).tokens())

    def put_into(self, folder: Path) -> None:
        """Files are copied again each time, which undoes any edit. A folder is copied once."""
        for path in self.paths:
            source, target = self._root / path, folder / path
            if not is_inside(target.parent, folder):
                continue  # an agent has replaced a folder on the way with a link
            target.parent.mkdir(parents=True, exist_ok=True)
            if not source.is_dir():
                target.unlink(missing_ok=True)
                shutil.copy2(source, target)
            elif not os.path.lexists(target):
                unfinished = target.with_name(f"{target.name}.copying")
                shutil.rmtree(unfinished, ignore_errors=True)
                shutil.copytree(source, unfinished, symlinks=True)
                unfinished.rename(target)

    def restore_in(self, folder: Path) -> None:
        """Like `put_into`, but edits inside copied folders are undone too."""
        self.put_into(folder)
        for path in self.paths:
            source = (self._root / path).resolve()
            if source.is_dir() and is_inside((folder / path).parent, folder):
                installed.mirror(source, folder / path, (str(source), str(folder / path)))

    def _matching(self, pattern: str) -> list[str]:
        if os.path.exists(self._root / pattern):
            return [os.path.normpath(pattern)]
        if any("**" in part and part != "**" for part in pattern.split("/")):
            raise Misconfigured(
                f"`copy` has the pattern {pattern}, but `**` must stand alone between slashes, as in "
                "`**/*.env`. Correct it in .skillful/config.yaml."
            )
        found = sorted(str(path.relative_to(self._root)) for path in self._root.glob(pattern))
        if not found:
            raise Misconfigured(
                f"`copy` names {pattern}, which is not in {self._root}. Create it, or take it out of "
                ".skillful/config.yaml."
            )
        return found

    def _possible_secret_files(self) -> list[Path]:
        """The small files among the copies. Folders of installed packages are not searched."""
        found = []
        for source in (self._root / path for path in self.paths):
            inside = list(islice(source.rglob("*"), _FILES_IN_A_DEPENDENCY_FOLDER))
            holds_packages = len(inside) == _FILES_IN_A_DEPENDENCY_FOLDER or source.name in INSTALLED_PACKAGES
            found += [source] if holds_packages else [source, *inside]
        return [file for file in found if file.is_file() and file.stat().st_size <= _LARGEST_SECRET_FILE]
