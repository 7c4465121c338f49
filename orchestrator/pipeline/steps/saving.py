"""Save what a task's agents made that its commit does not hold."""

from collections import defaultdict
from collections.abc import Mapping
from typing import cast

from orchestrator.core.left_out import LeftOut, Reason, short_list
from orchestrator.core.secrets import Masker
from orchestrator.core.text import printable
from orchestrator.pipeline.jobs import Job, left_out_ref
from orchestrator.system.git import edits, transport
from orchestrator.system.git.repository import SUBMODULE, Entry, Repository
from orchestrator.system.git.worktree import SAVING_FOLDER, Worktree

SavedFiles = dict[tuple[Reason, str], Entry]
# For the other reasons, the commit has another version of the same path.
_UNTIL_COMMITTED = ("ignored", "output", "set-aside", "not-saved")


def files_of(worktree: Worktree, left_out: Mapping[str, Reason], mask: Masker) -> SavedFiles:
    """Store the worktree's files. One that is not stored in git gets a note in its place, which keeps its name."""
    stored = edits.store(worktree, left_out, mask)
    saved: SavedFiles = {(left_out[path], path): entry for path, entry in stored.items()}
    if rest := left_out.keys() - stored.keys():
        folder, kept = edits.set_aside(worktree, rest)
        note, empty = map(worktree.repository.write_blob, (f"{folder}\n", ""))
        saved |= {("set-aside", path): note for path in kept}
        saved |= {("not-saved", path): empty for path in rest - kept}
    return {
        (reason, path.removeprefix(f"{SAVING_FOLDER}/{reason}/")): saved[reason, path]
        for reason, path in saved
    }


def masked(repository: Repository, entry: Entry, mask: Masker) -> Entry:
    """The file with its secrets masked, since what is saved may be pushed to a cluster's remote."""
    mode, blob = entry
    text = transport.blob(repository, blob) if mask and mode != SUBMODULE else ""
    return (mode, repository.write_blob(mask(text))[1]) if mask.found(text) else entry


def save(job: Job, worktree: Worktree, new: SavedFiles, committed_tree: str) -> None:
    """Add to what the worktree's notes have from earlier rounds, less the files that are committed by now."""
    repository, earlier = worktree.repository, worktree.notes.left_out
    committed, saved = repository.files(committed_tree), SavedFiles()
    for name, entry in repository.files(earlier.saved.tree).items() if earlier else ():
        reason, _, path = name.partition("/")
        is_committed = path in committed if reason in _UNTIL_COMMITTED else committed.get(path) == entry
        if not is_committed:
            saved[cast(Reason, reason), path] = entry
    saved |= new
    paths: dict[Reason, list[str]] = defaultdict(list)
    for reason, path in sorted(saved):
        paths[reason].append(printable(path))
    worktree.notes.left_out = None
    if saved:
        entries = {f"{reason}/{path}": entry for (reason, path), entry in saved.items()}
        tree = repository.with_files(repository.empty_tree(), entries)
        commit = repository.checkpoint(tree, None, f"Left out of task {job.step.task}")
        repository.keep(left_out_ref(job, commit), commit)
        names = tuple((reason, short_list(each)) for reason, each in paths.items())
        worktree.notes.left_out = LeftOut(saved=commit, names=names)
    worktree.save_notes()
