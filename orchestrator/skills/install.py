"""Add, restore, update and remove skills. Installing never runs a skill's scripts."""

import os
import shlex
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from orchestrator.core.errors import Refused
from orchestrator.core.text import one_line
from orchestrator.opencode import skill_rules
from orchestrator.skills import lockfile, names, package, sources
from orchestrator.skills.catalog import Catalog
from orchestrator.skills.install_dir import InstallDir
from orchestrator.skills.lockfile import LockEntry, LockFile
from orchestrator.skills.package import SkillPackage
from orchestrator.skills.skill import Skill
from orchestrator.skills.sources import SkillSource, SourceSkill, SourceTree
from orchestrator.skills.transaction import InstallOutcome, InstallPurpose, InstallTransaction
from orchestrator.system.git.fetch import diff_folders, without_login


@dataclass(frozen=True)
class SkillPreview:
    """A skill in a source, as `add --list` shows it."""

    name: str
    description: str
    scripts: list[str]
    fault: str | None
    """Why it would be refused."""


@dataclass(frozen=True)
class SkillDiff:
    """The differences between an installed skill and its source, as a unified diff."""

    name: str
    diff: str = ""
    fault: str | None = None
    """Why they could not be compared."""


def preview(source: SkillSource, skills: Sequence[str] = ()) -> list[SkillPreview]:
    """What `add` would take from a source, for a person to look at first."""
    previews = []
    with sources.opened(source) as tree:
        for skill, *_ in _choose(tree, skills):
            try:
                previews.append(SkillPreview(skill.key, skill.description, tree.build(skill).scripts, None))
            except Refused as error:
                previews.append(SkillPreview(skill.key, skill.description, [], str(error)))
    return previews


class Installer:
    """Installs skills into `install_dir`: by default, that of the project around `folder`.

    `consent` is asked before files that were edited, or that we did not install, are replaced or removed.
    Those files are backed up. If one skill fails, the others are still handled.
    """

    def __init__(
        self,
        folder: Path,
        install_dir: InstallDir | None = None,
        consent: Callable[[str], bool] = lambda _: False,
    ) -> None:
        self.install_dir = install_dir or InstallDir.of(folder)
        self._folder = folder
        self._consent = consent

    def installed(self) -> dict[str, LockEntry]:
        return LockFile(self.install_dir.lock_path).entries

    def add(self, source: SkillSource | str, skills: Sequence[str] = ()) -> list[InstallOutcome]:
        """Install the named skills of a source, or all of them."""
        if isinstance(source, str):
            source = sources.parse(source, self._folder)
        with self.install_dir.locked() as lock, sources.opened(source) as tree:
            transaction, outcomes = self._transaction(lock), []
            for skill, *duplicates in _choose(tree, skills):
                outcomes.append(outcome := transaction.install(tree, skill))
                for other in duplicates[:3] if outcome.status in ("installed", "updated") else ():
                    outcome.notes.append(f"Skipped another skill of this name: {tree.path_of(other)}.")
            return outcomes

    def restore(self) -> list[InstallOutcome]:
        """Install exactly what the lock file records or, without one, what the lock of `npx skills` lists."""
        if not self.installed():
            return self._restore_from_npx()
        with self.install_dir.locked() as lock:
            outcomes, missing = [], []
            for key, entry in lock.entries.items():
                if package.digest_of(self.install_dir.skill_folder(key)) == entry.hash:
                    outcomes.append(InstallOutcome(key, "unchanged", self.install_dir.skill_folder(key)))
                else:
                    missing.append(key)
            return outcomes + self._reinstall(self._transaction(lock), missing, "restore")

    def update(self, skills: Sequence[str] = (), check_only: bool = False) -> list[InstallOutcome]:
        """Update the named skills, or all of them, to what their source and ref hold now."""
        with self.install_dir.locked() as lock:
            return self._reinstall(self._transaction(lock, check_only), self._keys(skills, lock), "update")

    def diff(self, skills: Sequence[str] = (), local: bool = False) -> list[SkillDiff]:
        """What an update would change or, with `local`, what was edited since installing."""
        lock = LockFile(self.install_dir.lock_path)
        keys = self._keys(skills, lock)
        if local:
            keys = [key for key in keys if self.install_dir.has_local_edits(key, lock.entries[key])]
        diffs = []
        for key, fetched in _fetch_again(lock, keys, at_locked_commit=local):
            if isinstance(fetched, Refused):
                diffs.append(SkillDiff(key, fault=str(fetched)))
                continue
            try:
                diffs.append(SkillDiff(key, self._diff(lock.entries[key], *fetched, local=local)))
            except Refused as error:
                diffs.append(SkillDiff(key, fault=str(error)))
        return diffs

    def names_from(self, text: str) -> list[str]:
        """The installed skills that came from a source, given as to `add` or as `list` shows it."""
        entries = self.installed()
        # A folder may be gone by now, and then only its recorded address can identify it.
        addresses = {text, os.path.normpath(self._folder / os.path.expanduser(text))}
        keys = [key for key, entry in entries.items() if entry.source.address in addresses]
        if not keys:
            with suppress(Refused):
                source = sources.parse(text, self._folder)
                keys = [key for key, entry in entries.items() if entry.came_from(source, key)]
        if not keys:
            known = ", ".join(sorted({entry.source.label for entry in entries.values()})) or "none"
            raise Refused(
                f"No skill in {self.install_dir.folder} came from {one_line(without_login(text))}. "
                f"Its sources are: {one_line(known, 1000)}."
            )
        return keys

    def remove(self, skills: Sequence[str], only_from: SkillSource | None = None) -> list[InstallOutcome]:
        """With `only_from`, names that we did not install from that source are passed over."""
        with self.install_dir.locked() as lock:
            if only_from:
                ours = {key for key, entry in lock.entries.items() if entry.source.is_same_as(only_from)}
                skills = [name for name in skills if names.canonical(name) in ours]
            keys = dict.fromkeys(self._key(name, lock, on_disk=True) for name in skills)
            transaction = self._transaction(lock)
            outcomes = [transaction.remove(key) for key in keys]
        self.install_dir.remove_if_empty()
        return outcomes

    def _transaction(self, lock: LockFile, check_only: bool = False) -> InstallTransaction:
        return InstallTransaction(self.install_dir, lock, self._folder, self._consent, check_only)

    def _keys(self, skills: Sequence[str], lock: LockFile) -> list[str]:
        """The lock's keys for the named skills, or all of its keys."""
        return list(dict.fromkeys(self._key(name, lock, on_disk=False) for name in skills) or lock.entries)

    def _key(self, name: str, lock: LockFile, on_disk: bool) -> str:
        key = "" if "/" in name else names.canonical(name)
        if key in lock.entries or (on_disk and key and os.path.lexists(self.install_dir.skill_folder(key))):
            return key
        project = self.install_dir.scope == "project"
        other = InstallDir.of(self._folder, user=project)
        if key and os.path.lexists(other.skill_folder(key)):
            hint = f"It is in {other.folder}: {'add' if project else 'leave out'} --global."
        elif elsewhere := Catalog.discover(self._folder).copies_of(name):
            hint = _advice_for_unmanaged(elsewhere[0])
        else:
            hint = f"{names.nearest(name, lock.entries)}`orchestrate skills list` shows where each one is."
        raise Refused(
            f"{one_line(name)} is not among the skills installed by `add` in {self.install_dir.folder}. {hint}"
        )

    def _reinstall(
        self, transaction: InstallTransaction, keys: list[str], purpose: InstallPurpose
    ) -> list[InstallOutcome]:
        outcomes = []
        for key, fetched in _fetch_again(transaction.lock, keys, at_locked_commit=purpose == "restore"):
            if isinstance(fetched, Refused):
                outcomes.append(transaction.outcome(key, "refused", str(fetched)))
            else:
                outcomes.append(transaction.install(*fetched, purpose))
        return outcomes

    def _diff(self, entry: LockEntry, tree: SourceTree, skill: SourceSkill, local: bool) -> str:
        folder, source = self.install_dir.skill_folder(skill.key), tree.build(skill)
        if local and source.digest() != entry.hash:
            raise Refused("Its source has changed, so the original is gone. Leave out --local.")
        if not local and source.digest() == entry.hash:
            return ""
        installed = package.read_installed(folder) if os.path.lexists(folder) else SkillPackage([], [])
        if not installed:
            raise Refused(f"{folder} is a link, a git repository or too large. Compare it by hand.")
        old, new = (source, installed) if local else (installed, source)
        with tempfile.TemporaryDirectory(prefix="skillful-") as scratch:
            for side, files in (("old", old), ("new", new)):
                Path(scratch, side).mkdir()
                files.write(Path(scratch, side, folder.name))
            return diff_folders(Path(scratch), "old", "new")

    def _restore_from_npx(self) -> list[InstallOutcome]:
        root = self.install_dir.lock_path.parent
        listed = lockfile.npx_entries(root)
        if not listed:
            raise Refused(
                f"There is nothing to restore: {self.install_dir.lock_path} lists no skills. "
                "Name a source, as in `orchestrate skills add owner/repo`."
            )
        catalog = Catalog.discover(self._folder)
        outcomes = []
        wanted: dict[str, list[str]] = {}
        for name, address in listed.items():
            if there := [copy for copy in catalog.copies_of(name) if copy.scope == self.install_dir.scope]:
                outcomes.append(InstallOutcome(name, "unchanged", there[0].folder))
            else:
                wanted.setdefault(address, []).append(name)
        for address, group in wanted.items():
            try:
                outcomes += self.add(sources.parse(address, root), group)
            except Refused as error:
                folder, notes = self.install_dir.folder, [str(error)]
                outcomes += [InstallOutcome(name, "refused", folder, notes=notes) for name in group]
        return outcomes


def _fetch_again(
    lock: LockFile, keys: list[str], at_locked_commit: bool
) -> Iterator[tuple[str, tuple[SourceTree, SourceSkill] | Refused]]:
    """Find each installed skill in its source, or say why not. Each source is fetched once."""
    groups: dict[SkillSource, list[str]] = {}
    for key in keys:
        entry = lock.entries[key]
        ref = entry.commit if at_locked_commit and entry.commit else entry.source.ref
        groups.setdefault(replace(entry.source, ref=ref), []).append(key)
    for source, group in groups.items():
        with ExitStack() as stack:
            try:
                tree = stack.enter_context(sources.opened(source))
                available = tree.skills(nested=True)
            except Refused as error:
                yield from ((key, error) for key in group)
                continue
            by_name = {skill.key: skill for skill in reversed(available)}
            by_path = {(skill.key, tree.path_of(skill)): skill for skill in available}
            for key in group:
                entry = lock.entries[key]
                if skill := by_path.get((key, entry.path)) or by_name.get(key):
                    yield key, (replace(tree, source=entry.source), skill)
                else:
                    advice = f"`orchestrate skills remove {shlex.quote(key)}` removes it here too."
                    yield key, Refused(f"Its source no longer has it. {advice}")


def _advice_for_unmanaged(skill: Skill) -> str:
    """Say how to change or get rid of a skill that `add` did not install."""
    hide = skill_rules.how_to_deny(skill.name)
    if skill.is_bundled:
        return f"It comes with orchestrate, and is updated with it. {hide}"
    if "claude-plugins" in skill.location.labels:
        return f"It belongs to a Claude plugin, so update or uninstall it in Claude Code. {hide}"
    return f"You or another tool put it in {skill.folder}, so change or delete it there."


def _choose(tree: SourceTree, skills: Sequence[str]) -> list[list[SourceSkill]]:
    """For each wanted name, list the source's skills of that name, the one to install first."""
    wanted = [*skills, *([tree.source.skill] if tree.source.skill else [])]
    wanted = [] if "*" in wanted else wanted
    copies: dict[str, list[SourceSkill]] = {}
    for skill in sorted(tree.skills(nested=bool(wanted)), key=lambda skill: bool(skill.fault)):
        if wanted or not skill.internal:
            copies.setdefault(skill.key, []).append(skill)
    address = tree.source.public_address
    if not copies:
        raise Refused(f"{address} holds no SKILL.md to install. Check the source.")
    by_folder = {candidates[0].folder.name: key for key, candidates in copies.items()}
    keys = [] if wanted else sorted(copies)
    for name in wanted:
        key = names.canonical(name) if names.canonical(name) in copies else by_folder.get(name)
        if key is None:
            raise Refused(
                f"{address} has no skill named {one_line(name)}. {names.nearest(name, copies)}"
                f"`orchestrate skills add {shlex.quote(address)} --list` shows what it has."
            )
        keys.append(key)
    return [copies[key] for key in dict.fromkeys(keys)]
