"""Build trees that mix a piece of work with its base: old tests on the new code, and new tests on the old."""

import posixpath
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from orchestrator.core.work import Commit, Work
from orchestrator.pipeline.checks.planner import CheckPlan
from orchestrator.system.git.repository import Repository
from orchestrator.toolchains import commands, registry

Entry = tuple[str, str] | None
"""A file's mode and object id, or None where it is to be removed."""


@dataclass(frozen=True)
class MixedTree:
    """A commit that never lands, and the test files that it was made for."""

    commit: Commit
    tests: list[str]


class MixedTrees:
    """Sorts the files that a piece of work changes into tests, settings of checks, and code."""

    def __init__(self, repository: Repository, work: Work, base_plan: CheckPlan) -> None:
        self._repository = repository
        self._work = work
        self._base_plan = base_plan
        self._old, self._new = repository.files(work.base.tree), repository.files(work.head.tree)
        self.changed = sorted(repository.changed_paths(work.base.tree, work.head.tree))

    @property
    def changes_settings(self) -> bool:
        return bool(self._old_settings)

    @property
    def changes_old_tests(self) -> bool:
        return any(entry is not None for entry in self._old_tests.values())

    @property
    def changes_code(self) -> bool:
        return not all(map(registry.is_for_tests, self.changed))

    def deleted_tests(self) -> list[str]:
        """Test files that are gone, and not just moved."""
        added = [path for path in self.changed if path not in self._old and registry.is_test(path)]
        names, contents = set(map(posixpath.basename, added)), {self._new[path] for path in added}
        gone = (path for path in self.changed if path not in self._new and registry.has_test_name(path))
        return [
            path for path in gone if posixpath.basename(path) not in names and self._old[path] not in contents
        ]

    def tests_changed_since(self, attempt: Work) -> tuple[list[str], list[str]]:
        """Of the test files that an earlier try wrote: those that now differ, and those that are gone."""
        tried = self._repository.written_files(attempt.base.tree, attempt.head.tree)
        own = filter(registry.may_hold_tests, tried)
        changed = sorted(path for path in own if self._new.get(path) != tried[path])
        return changed, [path for path in changed if path not in self._new and registry.has_test_name(path)]

    def old_tests_on_new_code(self, narrow: bool) -> MixedTree | None:
        """With `narrow`, it has only the tests that changed. None if that would leave out too much, or nothing."""
        changes = {**self._old_tests, **self._old_settings}
        restored = [path for path, entry in self._old_tests.items() if entry]
        if narrow and not all(map(registry.has_test_name, restored)):
            return None  # a fixture or a helper may bear on any test
        return self._mixed(self._work.head, changes, restored, narrow) if changes else None

    def new_tests_on_old_code(self, narrow: bool) -> MixedTree | None:
        """None if the work adds or changes no test."""
        changes: dict[str, Entry] = {}
        for path in (path for path in self.changed if path in self._new):
            if registry.is_for_tests(path):
                changes[path] = self._new[path]
            elif spliced := self._with_inline_tests(path, code=self._work.base, tests=self._work.head):
                changes[path] = spliced
        tests = [path for path in changes if registry.may_hold_tests(path)]
        return (
            self._mixed(self._work.base, changes, tests, narrow)
            if tests or (changes and not narrow)
            else None
        )

    def own_tests(self) -> MixedTree | None:
        """The work, with no other tests than those that it adds or changes. None if there are none."""
        changes: dict[str, Entry] = {path: self._new[path] for path in self.changed if path in self._new}
        tests = [path for path in changes if registry.may_hold_tests(path)]
        return self._mixed(self._work.head, changes, tests, narrow=True) if tests else None

    @cached_property
    def _old_tests(self) -> dict[str, Entry]:
        found: dict[str, Entry] = {}
        for path in self.changed:
            if registry.is_for_tests(path):
                found[path] = self._old.get(path)
            elif spliced := self._with_inline_tests(path, code=self._work.head, tests=self._work.base):
                found[path] = spliced
        return found

    @cached_property
    def _old_settings(self) -> dict[str, Entry]:
        plan, found = self._base_plan, dict[str, Entry]()
        scripts = {path for check in plan.checks for path in commands.scripts(check.command, plan.top)}
        for path in self.changed:
            restore = registry.WITH_OLD_SETTINGS.get(posixpath.basename(path))
            is_script = path in scripts and not restore and not registry.has_test_name(path)
            is_new_package = (
                path.endswith("/__init__.py") and registry.is_for_tests(path) and path not in self._old
            )
            if (
                is_script
                or registry.is_check_settings(path)
                or (is_new_package and self._text(self._new, path))
            ):
                found[path] = self._old.get(path)
            elif restore and path in self._new:
                old, new = self._text(self._old, path), self._text(self._new, path)
                if (restored := restore(old, new)) is not None:
                    found[path] = self._repository.write_blob(restored) if path in self._old else None
        return found

    def _with_inline_tests(self, path: str, code: Commit, tests: Commit) -> Entry:
        splice = registry.WITH_INLINE_TESTS_OF.get(posixpath.splitext(path)[1])
        if not (splice and path in self._old and path in self._new):
            return None
        texts = (self._repository.read(each.tree, path) for each in (code, tests))
        spliced = splice(*texts)
        return self._repository.write_blob(spliced) if spliced else None

    def _text(self, entries: Mapping[str, tuple[str, str]], path: str) -> str:
        return self._repository.read_blob(entries[path][1]) if path in entries else ""

    def _mixed(self, start: Commit, changes: dict[str, Entry], tests: list[str], narrow: bool) -> MixedTree:
        if narrow:
            changes = {**dict.fromkeys(self._other_tests(start, changes, tests)), **changes}
        tree = self._repository.with_files(start.tree, changes)
        return MixedTree(self._repository.checkpoint(tree, start), tests)

    def _other_tests(self, start: Commit, changes: dict[str, Entry], tests: list[str]) -> list[str]:
        """The test files that `tests` can do without. Removing them narrows a run, whatever its runner is."""
        others = [path for path in self._repository.files(start.tree) if registry.has_test_name(path)]
        entries = {path: entry for path in tests if (entry := changes[path])}
        mentions = "\n".join((self._base_plan.command, *(self._text(entries, path) for path in entries)))
        folders = {
            posixpath.dirname(path) for path in tests if path.endswith(registry.FOLDER_SCOPED_SUFFIXES)
        }
        # A file that is named as a test may also be a helper of other tests.
        edited = [_stem(path) for path in tests if path in self._old]
        users = self._repository.files_with(start.tree, edited) if edited else set()
        return [
            path
            for path in others
            if posixpath.dirname(path) not in folders and _stem(path) not in mentions and path not in users
        ]


def _stem(path: str) -> str:
    return posixpath.basename(path).rpartition(".")[0]
