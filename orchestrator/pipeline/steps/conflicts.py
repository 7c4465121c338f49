"""Find what clashes between a task's work and its base, and check that an agent has settled it."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from orchestrator.core import numbered_files
from orchestrator.core.left_out import ConflictChoice, UnmarkedConflict
from orchestrator.core.work import Commit, Finding, Work, critical
from orchestrator.pipeline.jobs import Job
from orchestrator.pipeline.steps.saving import SavedFiles
from orchestrator.system import installed
from orchestrator.system.git import lfs, transport
from orchestrator.system.git.repository import LINK, SUBMODULE, Entry, Repository
from orchestrator.system.git.worktree import Worktree

_MARKER = re.compile(r"(?m)^(<{7}|>{7}) ")


@dataclass
class Settlement:
    """What has become of the unmarked conflicts of a piece of work."""

    choices: list[ConflictChoice] = field(default_factory=list)
    changes: dict[str, Entry | None] = field(default_factory=dict)
    """What the choices do to the agent's tree."""
    not_chosen: SavedFiles = field(default_factory=dict)
    open: list[UnmarkedConflict] = field(default_factory=list)


def unmarked(
    repository: Repository, tree: str, conflicts: Iterable[str], task_side: Commit
) -> tuple[UnmarkedConflict, ...]:
    """The conflicts that have no markers to edit, such as those of binary files and Git LFS pointers."""
    own = repository.files(task_side.tree)
    return tuple(
        UnmarkedConflict(path=path, task_side=task_side)
        for path in conflicts
        if not with_markers(repository, tree, [path]) or lfs.is_pointer(_text(repository, own.get(path)))
    )


def with_markers(repository: Repository, tree: str, paths: Iterable[str]) -> tuple[str, ...]:
    entries = repository.files(tree)
    return tuple(path for path in paths if _MARKER.search(_text(repository, entries.get(path))))


def show_versions(
    worktree: Worktree, base: Commit, conflicts: Sequence[UnmarkedConflict]
) -> list[tuple[str, str, str]]:
    """For each conflict: its path, and where the agent can read the landed version and the task's."""
    repository, shown = worktree.repository, []
    for number, conflict in enumerate(conflicts):
        places = []
        for side, commit in (("landed", base), ("task", conflict.task_side)):
            mode, blob = repository.files(commit.tree).get(conflict.path, ("", ""))
            if not mode:
                places.append("no such file")
            elif mode == SUBMODULE:
                places.append(f"a submodule at {blob}")
            elif mode == LINK:
                places.append(f"a link to {transport.blob(repository, blob)!r}")
            else:
                file = worktree.scratch / f"{side}-{number}-{posixpath.basename(conflict.path)}"
                content = transport.blob(repository, blob)
                content = lfs.content_of(repository, content) if lfs.is_pointer(content) else content
                installed.remove(file)  # it could be a link that the agent has left
                with file.open("xb") as output:
                    output.write(content.encode(errors="surrogateescape"))
                places.append(str(file))
        shown.append((conflict.path, places[0], places[1]))
    return shown


def settle(
    repository: Repository,
    start: Work,
    tree: str,
    conflicts: Sequence[UnmarkedConflict],
    stated: Iterable[ConflictChoice],
) -> Settlement:
    """Apply the agent's choices. It chooses by naming a side, or by changing the file. Doing nothing is no choice."""
    sides = {posixpath.normpath(choice.path): choice.keep for choice in stated}
    landed, before, now = (repository.files(each) for each in (start.base.tree, start.head.tree, tree))
    result = Settlement()
    for conflict in conflicts:
        path = conflict.path
        # Where a file met a folder, git has put it under a new name that neither side has.
        own = repository.files(conflict.task_side.tree).get(path)
        if own is None and path not in landed:
            own = before.get(path)
        keep = sides.get(path, "edited")
        if keep == "edited" and now.get(path) == before.get(path):
            result.open.append(conflict)
            continue
        kept = {"landed": landed.get(path), "task": own, "edited": now.get(path)}[keep]
        if kept == own:
            keep = "task"
        elif kept == landed.get(path):
            keep = "landed"
        result.choices.append(ConflictChoice(path=path, keep=keep))
        if kept != now.get(path):
            result.changes[path] = kept
        if own and kept != own:
            result.not_chosen["not-chosen", path] = own
    return result


def faults(marked: Sequence[str], undecided: Sequence[UnmarkedConflict]) -> list[Finding]:
    found = [critical(f"Conflict markers are left in {', '.join(marked)}")] if marked else []
    if undecided:
        paths = ", ".join(conflict.path for conflict in undecided)
        found.append(critical(f"Nobody has chosen which version to keep of {paths}"))
    return found


def numbering_clashes(repository: Repository, job: Job, work: Work) -> tuple[str, ...]:
    """The work's new files that have the same number as one that another task has added."""
    trees = (job.cycle.review_from.tree, work.base.tree, work.head.tree)
    at_start, before, after = (repository.files(tree).keys() for tree in trees)
    return numbered_files.clashes(after - before, (before - at_start) & after)


def _text(repository: Repository, entry: Entry | None) -> str:
    """Empty for anything but a text file."""
    text = transport.blob(repository, entry[1]) if entry and entry[0] not in (LINK, SUBMODULE) else ""
    return "" if "\0" in text[:8000] else text
