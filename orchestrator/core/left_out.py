"""What agents made that is not in their task's commit, and conflicts that have no markers to edit."""

from collections import Counter
from collections.abc import Collection
from typing import Literal

from orchestrator.core.stored import Stored
from orchestrator.core.text import first_few, one_line
from orchestrator.core.work import Commit

Reason = Literal[
    "ignored",
    "output",
    "copied",
    "submodule",
    "stashed",
    "not-in-conflict",
    "not-chosen",
    "set-aside",
    "not-saved",
]
SET_ASIDE_DAYS = 30
REASONS: dict[Reason, str] = {
    "ignored": "ignored by git",
    "output": "taken for output of a build, the set-up or the checks",
    "copied": "a `copy` file, saved with its secrets masked",
    "submodule": "inside a submodule",
    "stashed": "left in a `git stash`, in the index or on another branch",
    "not-in-conflict": "a resolver's edit outside the conflict",
    "not-chosen": "the task's version in a conflict, where the resolver chose another",
    "set-aside": f"too large or too secret for git, so kept for {SET_ASIDE_DAYS} days in the folder that this shows",
    "not-saved": "deleted, so only the name is saved",
}
_MOST_NAMES = 8


class LeftOut(Stored):
    """The files that a task's agents made or changed, and that its commit does not hold."""

    saved: Commit
    """Holds each file at REASON/PATH."""
    names: tuple[tuple[Reason, str], ...]
    """For each reason, a short list of its files."""

    @property
    def lines(self) -> list[str]:
        return [
            f"{one_line(names, 300)} ({REASONS[reason]}): git show {self.saved.commit[:12]} -- {reason}"
            for reason, names in self.names
        ]


class UnmarkedConflict(Stored):
    """A conflict that git cannot mark in the file: a binary file, a link, or a deletion on one side."""

    path: str
    task_side: Commit
    """Has the task's version. The version that landed is in the base of the work."""


class ConflictChoice(Stored):
    """What an agent decided about an unmarked conflict."""

    path: str
    keep: Literal["landed", "task", "edited"]

    @property
    def description(self) -> str:
        return {
            "landed": f"{self.path} stays as it was before this task",
            "task": f"{self.path} is this task's version, in place of the one before it",
            "edited": f"{self.path} is the agent's own combination of both versions",
        }[self.keep]


def short_list(paths: Collection[str]) -> str:
    """Each file by name or, where there are many, their folders with a count."""
    groups = Counter(paths)
    depth = max(path.count("/") for path in paths)
    while len(groups) > _MOST_NAMES and depth:
        groups = Counter(_folder_at(path, depth) for path in paths)
        depth -= 1
    names = [f"{name} ({size:,} files)" if size > 1 else name for name, size in sorted(groups.items())]
    return first_few(names, _MOST_NAMES)


def _folder_at(path: str, depth: int) -> str:
    parts = path.split("/")
    return "/".join(parts[:depth]) + "/" if len(parts) > depth else path
