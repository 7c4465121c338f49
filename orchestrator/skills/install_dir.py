"""The folder that skills are installed into. Each skill is added, replaced or removed by renaming."""

import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from orchestrator.opencode import user_config
from orchestrator.skills import lockfile
from orchestrator.skills.locations import Scope
from orchestrator.skills.package import SkillPackage, digest_of
from orchestrator.system import app_folders, locks


@dataclass(frozen=True)
class InstallDir:
    """The skills folder of a project or of the user, with the path of its lock file."""

    scope: Scope
    folder: Path
    lock_path: Path

    @classmethod
    def of(cls, folder: Path, user: bool = False) -> "InstallDir":
        """That of the project around `folder` or, with `user`, the one for all projects."""
        if user:
            base = user_config.global_folder()
            return cls("user", base / "skills", base / lockfile.NAME)
        base = user_config.project_folder(folder)
        return cls("project", base / "skills", base.parent / lockfile.NAME)

    def skill_folder(self, key: str) -> Path:
        return self.folder / key

    def has_local_edits(self, key: str, entry: lockfile.LockEntry) -> bool:
        folder = self.skill_folder(key)
        return os.path.lexists(folder) and digest_of(folder) != entry.hash

    @contextmanager
    def locked(self) -> Iterator[lockfile.LockFile]:
        """Exclude other installers, and save the lock file even if the block raises."""
        name = hashlib.sha256(os.fsencode(self.lock_path.resolve())).hexdigest()[:16]
        with locks.exclusive(app_folders.cache() / "locks" / f"skills-{name}"):
            lock = lockfile.LockFile(self.lock_path)
            self._clear_staging_dir()  # a killed run's leftovers
            try:
                yield lock
            finally:
                lock.save()
                self._clear_staging_dir()

    def put(self, key: str, package: SkillPackage, back_up: bool) -> Path | None:
        """Install a package. Return the backup of the folder that it replaces, if one was made."""
        built = self._staging_dir / "new"
        package.write(built)
        self.folder.mkdir(exist_ok=True)
        backup = self.move_out(key, back_up)
        built.rename(self.skill_folder(key))
        return backup

    def move_out(self, key: str, back_up: bool) -> Path | None:
        place = self.skill_folder(key)
        if not os.path.lexists(place):
            return None
        if not back_up:
            self._staging_dir.mkdir(exist_ok=True)
            place.rename(self._staging_dir / f"old-{os.urandom(8).hex()}")
            return None
        backups = app_folders.data() / "skill-backups"
        backups.mkdir(parents=True, exist_ok=True)
        backup = Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=backups), place.name)
        shutil.move(place, backup)
        return backup

    def remove_if_empty(self) -> None:
        """Remove the folders that installing made, once nothing is in them."""
        with suppress(OSError):
            self.folder.rmdir()
            self.folder.parent.rmdir()

    @property
    def _staging_dir(self) -> Path:
        """A work folder on the same file system as the skills, where OpenCode does not look for any."""
        folder = self.folder.resolve() if self.folder.is_symlink() else self.folder
        return folder.with_name(".skillful-aside")

    def _clear_staging_dir(self) -> None:
        if self._staging_dir.is_symlink():
            self._staging_dir.unlink()
        shutil.rmtree(self._staging_dir, ignore_errors=True)
