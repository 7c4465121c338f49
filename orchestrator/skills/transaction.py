"""Decide for one skill at a time whether to install, replace or remove it, and make the change."""

import os
import shlex
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

from orchestrator.core.errors import Refused
from orchestrator.core.text import count
from orchestrator.opencode.frontmatter import FILE_NAME
from orchestrator.skills import package, validation
from orchestrator.skills.catalog import Catalog
from orchestrator.skills.install_dir import InstallDir
from orchestrator.skills.lockfile import LockEntry, LockFile
from orchestrator.skills.sources import SourceSkill, SourceTree
from orchestrator.system.files import is_inside

InstallPurpose = Literal["add", "restore", "update"]
InstallStatus = Literal["installed", "updated", "outdated", "unchanged", "removed", "kept", "refused"]


@dataclass(frozen=True)
class InstallOutcome:
    """What adding, updating or removing did to one skill."""

    name: str
    status: InstallStatus
    """`kept`: it needed consent and got none. `refused`: it cannot be done. `outdated`: only from a check."""
    folder: Path
    scripts: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    changes: list[str] = field(default_factory=list)
    """The files that an update adds, changes or removes."""

    @property
    def ok(self) -> bool:
        return self.status not in ("kept", "refused", "outdated")


@dataclass
class InstallTransaction:
    """Changes to an install folder and its lock file. Use it inside `InstallDir.locked()`."""

    install_dir: InstallDir
    lock: LockFile
    folder: Path
    consent: Callable[[str], bool]
    check_only: bool = False
    """Report which skills would be installed or replaced, and change nothing."""

    @cached_property
    def _catalog(self) -> Catalog:
        return Catalog.discover(self.folder)

    def outcome(self, key: str, status: InstallStatus, *notes: str) -> InstallOutcome:
        return InstallOutcome(key, status, self.install_dir.skill_folder(key), notes=list(notes))

    def install(
        self, tree: SourceTree, skill: SourceSkill, purpose: InstallPurpose = "add"
    ) -> InstallOutcome:
        key, target = skill.key, self.install_dir.skill_folder(skill.key)
        if self.install_dir.folder.is_relative_to(skill.folder):
            return self.outcome(key, "refused", "It would be installed inside itself. Use --global.")
        if is_inside(skill.folder, target):  # recording it would let `remove` delete the only copy
            return self.outcome(key, "unchanged", "The source is the installed folder itself.")
        try:
            built = tree.build(skill)
        except Refused as error:
            return self.outcome(key, "refused", str(error))
        source = replace(tree.source, inside="", skill=None)
        old = self.lock.entries.get(key)
        new = LockEntry(source, tree.path_of(skill), tree.commit, built.digest())
        source_unchanged = old is not None and old.hash == new.hash
        if purpose == "restore" and not source_unchanged:
            advice = f"`orchestrate skills update {shlex.quote(key)}` accepts that."
            return self.outcome(key, "refused", f"Its source differs from the lock. {advice}")
        exists, installed = os.path.lexists(target), package.read_installed(target)
        installed_hash = installed.digest() if installed else None
        if installed_hash == new.hash or (purpose == "update" and source_unchanged and exists):
            if not self.check_only and (old is None or old.source.is_same_as(source)):
                self.lock.set(key, new)
            notes = [] if installed_hash == new.hash else ["It has local edits, which stay."]
            return InstallOutcome(key, "unchanged", target, built.scripts, notes)
        changes = built.changes_since(installed) if installed else []
        own_work = self._describe_own_work(key, installed_hash)
        if self.check_only:
            notes = [own_work] if own_work else []
            return InstallOutcome(key, "outdated", target, built.scripts, notes, changes)
        # Other copies of the name that OpenCode would also load.
        copies = self._catalog.copies_of(skill.name)
        same_name = [copy for copy in copies if copy.location.native and not is_inside(copy.folder, target)]
        in_same_scope = next(
            (copy.folder for copy in same_name if copy.scope == self.install_dir.scope), None
        )
        objection = own_work
        if old and not old.source.is_same_as(source):
            objection = f"{key} was installed from {old.source.public_address}. {own_work}".strip()
        elif in_same_scope and not old and not own_work:
            objection = f"{in_same_scope} holds a skill of the same name."
        if objection and not self.consent(f"{objection} Install {key} anyway?"):
            return self.outcome(key, "kept", f"{objection} Use --force to install anyway.")
        notes = _backup_note(self.install_dir.put(key, built, back_up=bool(own_work)))
        self.lock.set(key, new)
        notes += [
            f"OpenCode picks at random between this and {copy.folder}. Remove one." for copy in same_name
        ]
        if warnings := len(validation.check(str(target / FILE_NAME)).problems):
            notes.append(
                f"{count(warnings, 'warning')}: see `orchestrate skills validate {shlex.quote(str(target))}`."
            )
        status: InstallStatus = "updated" if exists else "installed"
        return InstallOutcome(key, status, target, built.scripts, notes, changes)

    def remove(self, key: str) -> InstallOutcome:
        own_work = self._describe_own_work(key, package.digest_of(self.install_dir.skill_folder(key)))
        if own_work and not self.consent(f"{own_work} Remove it?"):
            return self.outcome(key, "kept", f"{own_work} Use --force to remove it anyway.")
        backup = self.install_dir.move_out(key, back_up=bool(own_work))
        self.lock.drop(key)
        return self.outcome(key, "removed", *_backup_note(backup))

    def _describe_own_work(self, key: str, installed_hash: str | None) -> str:
        """Say why the skill's folder may hold the user's own work. Empty if it does not."""
        folder = self.install_dir.skill_folder(key)
        if not os.path.lexists(folder):
            return ""
        if key not in self.lock.entries:
            return f"{folder} was not installed by orchestrate."
        return "" if installed_hash == self.lock.entries[key].hash else f"{folder} has local edits."


def _backup_note(backup: Path | None) -> list[str]:
    return [f"The previous files were moved to {backup}."] if backup else []
