"""Diffs from git, with the secrets of the `copy` files masked."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

from orchestrator.core.errors import OrchestrateError
from orchestrator.core.secrets import Masker
from orchestrator.core.text import one_line, printable
from orchestrator.pipeline import api
from orchestrator.system import config_file, diagnostic_log
from orchestrator.system.copies import Copies
from orchestrator.system.git.command import GitFailed
from orchestrator.system.git.repository import Repository
from orchestrator.system.project import Project

TreePair = tuple[str, str]
"""The ids of the old tree and the new one."""
_INDEX_LINE = re.compile(r"(?m)^index \w+\.\.\w+.*\n")


@dataclass(frozen=True)
class NoDiff:
    """Why there is no diff to show."""

    reason: str


class MaskedDiffs:
    """Shows the diffs of one project."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._repository = Repository(project.root)

    def between(self, old_tree: str, new_tree: str) -> str:
        """The diff, or a line that says why there is none to show."""
        diff = self.of_pairs([(old_tree, new_tree)])[old_tree, new_tree]
        return diff.reason if isinstance(diff, NoDiff) else diff

    def of_pairs(self, pairs: Collection[TreePair]) -> dict[TreePair, str | NoDiff]:
        """Many diffs at once, for the same number of git processes as one."""
        changed = [(old, new) for old, new in pairs if old != new]
        unchanged = dict.fromkeys(pairs, NoDiff("Nothing was changed."))
        return {**unchanged, **(self._read(changed) if changed else {})}

    def _read(self, pairs: list[TreePair]) -> dict[TreePair, str | NoDiff]:
        try:
            mask = self._mask
        except OrchestrateError as error:
            reason = f"Not shown, since the secrets to mask in it are unknown: {one_line(str(error), 400)}"
            return dict.fromkeys(pairs, NoDiff(reason))
        try:
            diffs = self._repository.diffs(pairs)
        except GitFailed:
            diagnostic_log.note_ignored("reading a diff")
            diffs = {}
        gone = NoDiff("This repository no longer holds these commits.")
        return {
            pair: _INDEX_LINE.sub("", mask(printable(diffs[pair]))) if pair in diffs else gone
            for pair in pairs
        }

    @cached_property
    def _mask(self) -> Masker:
        return Copies(self._repository, config_file.load(self._project).copied).mask


def diff_lines(project: Project, task: str | None) -> Iterator[tuple[str, str]]:
    """What the `diff` command shows: each line, with its style."""
    changes, diffs = api.changes(project, task), MaskedDiffs(project)
    for change in changes:
        yield f"# {one_line(change.title)}", "heading"
        for line in diffs.between(change.old_tree, change.new_tree).removesuffix("\n").split("\n"):
            yield line, {"+": "added", "-": "removed"}.get(line[:1], "")
    if not changes:
        yield "Nothing has been changed yet.", ""
