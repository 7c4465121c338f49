"""Our worktrees of one checkout. Each has one owner at a time, and is reused with its environment."""

import hashlib
import os
import re
import shutil
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from orchestrator.core.secrets import Masker
from orchestrator.core.text import slug
from orchestrator.core.work import Commit
from orchestrator.system import app_folders, installed, locks, run_folder
from orchestrator.system.git import agent_repository, edits
from orchestrator.system.git.repository import OUR_REFS, Repository
from orchestrator.system.git.worktree import SAVING_FOLDER, Worktree, WorktreeNotes, home_of
from orchestrator.system.project import Project

_ROOM = "c"
"""How the name of a clean room begins. That of an agent's worktree begins with `w`."""


def project_name(project: Project) -> str:
    """Tells this checkout from every other on the machine."""
    digest = hashlib.sha256(os.fsencode(project.record())).hexdigest()[:8]
    return f"{slug(os.path.basename(project.root), 'project', 20)}-{digest}"


class WorktreePool:
    """Our worktrees of one checkout, each with one owner at a time."""

    def __init__(
        self, project: Project, repository: Repository, scratch: Path, most: int, outside_home: bool = False
    ) -> None:
        """Past `most` worktrees, an idle owner gives its own up: its work is in commits by then."""
        self.folder = Path(os.path.realpath(app_folders.worktrees(project_name(project), outside_home)))
        self._trash = self.folder.with_name(".trash")
        self._project = project
        self._repository = repository
        self._scratch = scratch
        self._most = most
        self._lock = threading.Condition()
        self._busy: set[Path] = set()
        self._spares_due = self._waiting = 0
        self._worktrees: list[Worktree] = []
        """Longest unused first."""
        self._rooms: list[Worktree] = []
        """The clean rooms: worktrees for checks, which are never handed to an agent."""
        self.store = self.folder / "store"
        """For what the cycle keeps on this machine outside any worktree. It is deleted with them."""
        for git_dir in sorted(Path(project.common_dir, "worktrees").glob("*")):
            pointer = git_dir / "gitdir"
            path = (
                (git_dir / os.fsdecode(pointer.read_bytes()).strip()).resolve().parent
                if pointer.exists()
                else None
            )
            if path is None:
                self._clear_if_half_deleted(git_dir)
                continue
            if path.parent != self.folder:
                self._clear_if_moved(path, git_dir)
                continue
            if path.is_dir() and (git_dir / "skillful.json").exists():
                kept = self._rooms if path.name.startswith(_ROOM) else self._worktrees
                kept.append(self._open(path, git_dir))
            else:
                self._delete(path, git_dir)  # half made, or deleted by hand

    def __len__(self) -> int:
        return len(self._worktrees)

    @contextmanager
    def use(self, owner: str | None, commit: Commit) -> Iterator[Worktree]:
        """The owner's worktree, else a free one, else a new one. With no owner, always a new, spare one."""
        with self._lock:
            if owner and self._waiting < self._spares_due:
                # One that is being prepared will be ready sooner than a new one.
                self._waiting += 1
                self._lock.wait_for(lambda: self._waiting > self._spares_due or self._choose(owner))
                self._waiting -= 1
            worktree = self._choose(owner) if owner else None
            self._spares_due += not owner
            taken = {*self._busy, *(each.path for each in self._worktrees)}
            names = (self.folder / f"w{number}" for number in range(1, len(taken) + 2))
            path = worktree.path if worktree else next(name for name in names if name not in taken)
            self._busy.add(path)
        try:
            worktree = worktree or self._create(path, commit)
            if worktree.notes.owner != owner:
                worktree.notes.owner = owner
                worktree.save_notes()
            yield worktree
        finally:
            with self._lock:
                self._busy.discard(path)
                self._spares_due -= not owner
                if worktree:
                    self._worktrees = [*(each for each in self._worktrees if each is not worktree), worktree]
                self._lock.notify_all()

    @contextmanager
    def clean_room(self, commit: Commit) -> Iterator[Worktree]:
        """An idle room as its last user left it, else a new one that shows `commit`."""
        with self._lock:
            room = next((each for each in self._rooms if each.path not in self._busy), None)
            taken = {*self._busy, *(each.path for each in self._rooms)}
            names = (self.folder / f"{_ROOM}{number}" for number in range(1, len(taken) + 2))
            path = room.path if room else next(name for name in names if name not in taken)
            self._busy.add(path)
        try:
            if room is None:
                room = self._create(path, commit)
                self._rooms.append(room)
            yield room
        finally:
            with self._lock:
                self._busy.discard(path)

    def release(self, owner: str) -> list[Worktree]:
        with self._lock:
            freed = [w for w in self._worktrees if w.notes.owner == owner and w.path not in self._busy]
            for worktree in freed:
                worktree.notes.owner = None
                worktree.save_notes()
            self._lock.notify_all()
        return freed

    def spares(self) -> int:
        return self._spares_due + sum(not w.notes.owner and w.path not in self._busy for w in self._worktrees)

    def owners(self) -> set[str]:
        return {worktree.notes.owner for worktree in self._worktrees if worktree.notes.owner}

    def rescue(self, worktree: Worktree, always: bool = False) -> str | None:
        """Save edits that no checkpoint holds. Returns the ref that has them."""
        notes, ref = worktree.notes, None
        may_have_edits = notes.unsaved or (always and not worktree.is_surely_clean())
        head = worktree.head() if may_have_edits else None
        if head and notes.unsaved:
            agent_repository.recover(worktree)
            found = edits.read(worktree, head)
            ref = self._keep_draft(
                worktree, self._draft_tree(worktree, head, found), notes.base or head, notes.draft_ref
            )
            edits.remove(worktree, found.left_out)
        elif head:
            ref = self._keep_draft(worktree, edits.read(worktree, head).tree, head, None)
        if notes.editing:
            notes.editing, notes.unsaved = None, False
            worktree.save_notes()
        return ref

    def rescue_draft(self, ref: str) -> None:
        """Bring `ref` up to date, if a worktree still has the edits that belong there."""
        with self._lock:
            for worktree in self._worktrees:
                while worktree.notes.unsaved and worktree.notes.draft_ref == ref:
                    if worktree.path in self._busy:
                        self._lock.wait(0.05)  # its new owner is saving them, or its old one is being stopped
                    else:
                        self.rescue(worktree)

    def clear(self) -> list[str]:
        """Remove our worktrees and no others. Returns the refs that hold what was unsaved in them."""
        saved = [self.rescue(worktree, always=True) for worktree in self._worktrees]
        for worktree in (*self._worktrees, *self._rooms):
            self._delete(worktree.path, worktree.git_dir)
        self._worktrees, self._rooms = [], []
        if self.store.exists():
            self._trash.mkdir(exist_ok=True)
            self.store.rename(self._trash / os.urandom(6).hex())
        self._empty_the_trash()
        if self.folder.is_dir() and not any(self.folder.iterdir()):
            self.folder.rmdir()
        return [ref for ref in saved if ref]

    def _keep_draft(self, worktree: Worktree, tree: str, base: Commit, ref: str | None) -> str | None:
        if tree == base.tree:
            return None
        ref = (
            ref or f"{OUR_REFS}/unfinished/{slug(worktree.notes.owner or '', worktree.path.name)}-{tree[:8]}"
        )
        self._repository.keep(ref, self._repository.checkpoint(tree, base, "Unfinished work"))
        return ref

    def _draft_tree(self, worktree: Worktree, head: Commit, found: edits.Edits) -> str:
        """With the files that would be left out of a commit. `copy` files hold secrets, and stay out of git."""
        reasons, tracked, changes = found.left_out, self._repository.files(head.tree), {}
        stored = edits.store(worktree, [path for path in reasons if reasons[path] != "copied"], Masker())
        for path, entry in stored.items():
            # A tree cannot have files inside a submodule, and a file that the agent untracked must stay so.
            is_moved = (reasons[path] == "submodule" or path in tracked) and not path.startswith(
                SAVING_FOLDER
            )
            changes[f"{SAVING_FOLDER}/{reasons[path]}/{path}" if is_moved else path] = entry
        folder, kept = edits.set_aside(worktree, reasons.keys() - stored.keys())
        if kept:
            note = self._repository.write_blob("\n".join((str(folder), *sorted(kept), "")))
            changes[f"{SAVING_FOLDER}/set-aside/files-of-draft-{folder.name}"] = note
        return self._repository.with_files(found.tree, changes) if changes else found.tree

    def _clear_if_half_deleted(self, git_dir: Path) -> None:
        """A killed run may leave part of a git folder. One that git is just making is `locked`."""
        with self._registry():
            is_in_use = any((git_dir / name).exists() for name in ("gitdir", "locked"))
            if re.fullmatch(rf"[w{_ROOM}]\d+", git_dir.name) and not is_in_use:
                shutil.rmtree(git_dir, ignore_errors=True)

    def _clear_if_moved(self, path: Path, git_dir: Path) -> None:
        """A repository that was moved gets new worktrees. The drafts in its old ones go to their refs."""
        notes_file = git_dir / "skillful.json"
        before = notes_file.exists() and WorktreeNotes.from_json(notes_file.read_bytes()).git_dir
        if not before or os.path.exists(before):
            return  # another cycle's worktree, or one of the repository that this is a copy of
        if path.is_dir():
            self.rescue(self._open(path, git_dir))
        self._delete(path, git_dir)
        if [each.name for each in path.parent.glob("*")] in ([], ["store"]):
            installed.remove(path.parent)

    def _choose(self, owner: str) -> Worktree | None:
        idle = [each for each in self._worktrees if each.path not in self._busy]
        own = [each for each in idle if each.notes.owner == owner]
        free = [each for each in reversed(idle) if each.notes.owner is None]
        full = len(self._worktrees) >= self._most
        return next(iter(own or free or [each for each in idle if full and not each.notes.unsaved]), None)

    def _create(self, path: Path, commit: Commit) -> Worktree:
        if path.exists():
            # Not registered with this repository: left by one that stood at the same place before.
            path.rename(path.with_name(f"{path.name}-stray-{os.urandom(3).hex()}"))
        with self._registry():
            git_dir = self._repository.add_worktree(path, commit)
        # git copies these from a sparse checkout.
        for name in ("info/sparse-checkout", "config.worktree"):
            (git_dir / name).unlink(missing_ok=True)
        worktree = self._open(path, git_dir)
        worktree.show(commit)
        worktree.save_notes()
        return worktree

    def _open(self, path: Path, git_dir: Path) -> Worktree:
        return Worktree(self._repository, path, git_dir, self._scratch / path.name)

    def _delete(self, path: Path, git_dir: Path) -> None:
        # `git worktree remove` balks at submodules, and `prune` would take the user's stale entries too.
        with self._registry():
            (git_dir / "skillful.json").unlink(missing_ok=True)
            for folder in filter(Path.exists, (path, home_of(path))):
                self._trash.mkdir(exist_ok=True)
                folder.rename(self._trash / os.urandom(6).hex())
            shutil.rmtree(git_dir, ignore_errors=True)

    def _empty_the_trash(self) -> None:
        """Deleting a large repository's worktrees takes longer than making them, so nobody waits for it."""
        if doomed := list(self._trash.glob("*")):
            with suppress(subprocess.TimeoutExpired):
                run_folder.start_remover(doomed).wait(1)

    @contextmanager
    def _registry(self) -> Iterator[None]:
        """Adding and removing worktrees at the same time fails now and then."""
        with locks.exclusive(Path(self._project.common_dir, "skillful", "worktrees.lock")):
            yield
