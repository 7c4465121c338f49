"""Look at what an agent has written so far, from outside the run, without disturbing its worktree."""

import os
import shutil
from pathlib import Path

from orchestrator.system import run_folder
from orchestrator.system.git.command import Git
from orchestrator.system.git.repository import NO_HOOKS
from orchestrator.system.git.worktree import FULL_CHECKOUT, WorktreeNotes
from orchestrator.system.project import Project


def unsaved_trees(project: Project, owner: str) -> tuple[str, str] | None:
    """The tree that the owner's agent started from, and its files as they are now. None if it has no edits."""
    for notes_file in Path(project.common_dir, "worktrees").glob("*/skillful.json"):
        notes = WorktreeNotes.from_json(notes_file.read_bytes())
        if notes.owner == owner and notes.unsaved:
            return _trees(notes_file.parent)
    return None


def _trees(git_dir: Path) -> tuple[str, str] | None:
    folder = (git_dir / os.fsdecode((git_dir / "gitdir").read_bytes()).strip()).resolve().parent
    if not folder.is_dir():
        return None
    settings = (f"core.excludesFile={git_dir / 'skillful-excludes'}", *FULL_CHECKOUT)
    options = (word for each in settings for word in ("-c", each))
    git = Git(folder, f"--git-dir={git_dir}", f"--work-tree={folder}", *NO_HOOKS, *options)
    with run_folder.temporary() as scratch:
        env = {"GIT_INDEX_FILE": str(shutil.copy(git_dir / "index", scratch))}
        git.attempt("add", "--all", "--ignore-errors", env=env)  # the agent may delete a file meanwhile
        return git("rev-parse", "HEAD^{tree}"), git("write-tree", env=env)
