"""One of our git worktrees: its notes, and showing a commit in it."""

import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path

from msgspec import field

from orchestrator.core.left_out import LeftOut, Reason
from orchestrator.core.stored import Serializable
from orchestrator.core.work import Commit
from orchestrator.system import files, installed
from orchestrator.system.git.command import Git
from orchestrator.system.git.repository import NO_HOOKS, REMOTE_SECONDS, Repository
from orchestrator.toolchains.registry import DEPENDENCY_FOLDERS, INSTALLED_PACKAGES, SCRATCH

HOOKS_FOLDER = ".skillful-hooks"
"""Where the user's commit hooks are put in a worktree while they run."""
SAVING_FOLDER = ".skillful-saved"
"""Holds at REASON/PATH the work that has no place of its own in a worktree, until it is saved as left out."""
# Whatever suits the user's own checkout, ours have every file, one index file, and true modes and times.
FULL_CHECKOUT = (
    "core.sparseCheckout=false",
    "index.sparse=false",
    "core.splitIndex=false",
    "core.fileMode=true",
    "core.ignoreStat=false",
    "core.fsmonitor=false",
    "submodule.recurse=false",
)


class WorktreeNotes(Serializable, frozen=False):
    """Kept in the worktree's git folder, where no agent can write."""

    owner: str | None = None
    editing: str | None = None
    """Key of the step whose edits the files may hold."""
    unsaved: bool = False
    base: Commit | None = None
    """The base of the work that is being edited."""
    began_ns: int = 0
    """When the edits began."""
    draft_ref: str | None = None
    """Where unsaved edits go if the step is never finished."""
    draft_conflicts: tuple[str, ...] | None = None
    """If the step began with an earlier agent's draft, the files in which that draft conflicts."""
    left_out: LeftOut | None = None
    """What the step has saved and removed from the worktree."""
    git_dir: str | None = None
    """The git folder's own path. It differs from the true one once the repository has been moved."""
    setup: str | None = None
    """Fingerprint of what `setup` last ran for."""
    setup_used_by: str | None = None
    """The last owner who may have edited what `setup` made."""
    packages: list[str] = field(default_factory=list)
    copied: list[str] = field(default_factory=list)
    provided: list[str] = field(default_factory=list)
    """What `setup` made, that git does not ignore."""
    ignored: list[str] = field(default_factory=list)
    """What `setup` made, that git ignores."""


def home_of(worktree: Path) -> Path:
    """The private home folder of the commands that run in a worktree. It is deleted with the worktree."""
    return worktree.with_name(f"{worktree.name}-home")


class Worktree:
    """One of our git worktrees."""

    def __init__(self, repository: Repository, path: Path, git_dir: Path, scratch: Path) -> None:
        self.repository = repository
        self.path = path
        self.git_dir = git_dir
        self.scratch = scratch
        self.home = home_of(path)
        scratch.mkdir(parents=True, exist_ok=True)
        self._notes_file = git_dir / "skillful.json"
        saved = self._notes_file.exists()
        self.notes = WorktreeNotes.from_json(self._notes_file.read_bytes()) if saved else WorktreeNotes()
        self._excludes = git_dir / "skillful-excludes"
        self._showing: str | None = None
        self.git = self.git_for(git_dir, path)
        (git_dir / "index.lock").unlink(missing_ok=True)  # left by a killed run; we hold the run's lock

    def git_for(self, git_dir: Path, folder: Path) -> Git:
        """For this worktree or a submodule in it. An agent can spoil a `.git` file, so none is trusted."""
        settings = (f"core.excludesFile={self._excludes}", *FULL_CHECKOUT)
        options = (word for each in settings for word in ("-c", each))
        return Git(folder, f"--git-dir={git_dir}", f"--work-tree={folder}", *NO_HOOKS, *options)

    def save_notes(self) -> None:
        self.notes.git_dir = str(self.git_dir)
        files.write_text(self._notes_file, self.notes.to_json())

    def show(self, commit: Commit) -> None:
        """Make the files exactly the commit's, plus what is ignored or provided."""
        if self._showing == commit.commit:
            return
        self._restore_pointer()
        self.exclude([*self.notes.copied, *self.notes.provided])
        self.git("checkout", "--quiet", "--force", "--detach", commit.commit)
        self.git("clean", "-ffdq")
        if (self.path / ".gitmodules").exists():
            self.update_submodules()
        self._showing = commit.commit

    def restore(self, commit: Commit, kept: Collection[str]) -> None:
        """Make the files exactly the commit's, with nothing else but the `kept` paths: not even ignored files."""
        self._restore_pointer()
        self.exclude([*self.notes.copied, *kept])
        self.git("checkout", "--quiet", "--force", "--detach", commit.commit)
        clean = ("clean", "-ffdxq", *(f"--exclude={ignore_rule(path)}" for path in kept))
        if self.git.attempt(*clean).code:
            for path in self.not_tracked():  # git cannot empty a read-only folder
                if not any(f"{each}/".startswith(path) for each in kept):
                    installed.remove(self.path / path)
            self.git(*clean)
        if (self.path / ".gitmodules").exists():
            self.update_submodules()
            self.git("submodule", "--quiet", "foreach", "--recursive", "git clean -ffdxq")

    def is_surely_clean(self) -> bool:
        """False if git sees a change, and also if git cannot tell."""
        status = self.git.attempt("status", "--porcelain", "--untracked-files=normal", "--ignore-submodules")
        return not status.code and not status.text

    def modified(self) -> list[str]:
        """The tracked files that differ from the commit's."""
        return self.git.paths("ls-files", "-z", "--modified")

    def not_tracked(self) -> list[str]:
        """Ignored or not. A folder stands for all that it holds, and ends with a slash."""
        return self.git.paths("ls-files", "-z", "--others", "--directory")

    def packages(self) -> list[str]:
        """The names of the folders of the packages that are installed in it."""
        globs = (f"{folder}/{glob}" for folder, glob in INSTALLED_PACKAGES.items())
        return sorted(path.name for glob in globs for path in self.path.glob(glob))

    def dependency_folders(self) -> list[str]:
        return [path.rstrip("/") for path in self.not_tracked() if _holds_dependencies(self.path, path)]

    def head(self) -> Commit | None:
        return self.repository.resolve(f"worktrees/{self.git_dir.name}/HEAD")

    def touched(self) -> None:
        """Something other than `show` may change the files from here on."""
        self._showing = None

    def ignored(self) -> list[str]:
        """A folder stands for all that it holds."""
        return self.others("--ignored", "--directory", "--no-empty-directory")

    def untracked(self) -> list[str]:
        """File by file, unless there are so many that folders must stand for them."""
        found = self.others()
        return found if len(found) < 200 else self.others("--directory", "--no-empty-directory")

    def put_draft(self, tree: str) -> None:
        """Make the files those of `tree`, as if an agent had just edited them."""
        self.touched()
        self.git("read-tree", "--reset", "-u", tree)
        self.git("reset", "--quiet")

    def put_for_saving(self, reason: Reason, name: str, text: str) -> None:
        file = self.path / SAVING_FOLDER / reason / name
        for folder in (file.parents[1], file.parent):
            if folder.is_symlink() or not folder.is_dir():
                installed.remove(folder)
                folder.mkdir()
        installed.remove(file)
        file.write_bytes(text.encode(errors="surrogateescape"))

    def _restore_pointer(self) -> None:
        pointer = self.path / ".git"
        installed.remove(pointer)
        pointer.write_bytes(b"gitdir: " + os.fsencode(self.git_dir) + b"\n")

    def others(self, *options: str) -> list[str]:
        """Untracked files that are not ignored."""
        return self.git.paths("ls-files", "-z", "--others", "--exclude-standard", *options)

    def exclude(self, paths: Iterable[str], patterns: Iterable[str] = (), caches: bool = True) -> None:
        """Set what git ignores here, beside the user's own rules."""
        literal = (ignore_rule(path) for path in paths if "\n" not in path)
        known = (*SCRATCH, ignore_rule(HOOKS_FOLDER)) if caches else ()
        text = "\n".join((self.repository.user_excludes, *known, *patterns, *literal, ""))
        self._excludes.write_bytes(os.fsencode(text))

    def update_submodules(self) -> None:
        """From the user's own clones, which needs no network and writes nothing to their config."""
        options = ["-c", "protocol.file.allow=always"]
        for name, url in self.repository.submodules().items():
            options += ["-c", f"submodule.{name}.url={url}", "-c", f"submodule.{name}.active=true"]
        Git(self.path, *NO_HOOKS, *options)(
            "submodule", "--quiet", "update", "--force", "--checkout", seconds=REMOTE_SECONDS
        )
        self.git("submodule", "--quiet", "foreach", "git submodule --quiet update --init --recursive")


def _holds_dependencies(tree: Path, untracked: str) -> bool:
    """Whether an untracked path is a dependency folder, lies in one, or is the folder that one is named under."""
    for name in DEPENDENCY_FOLDERS:
        outer, _, inner = name.rpartition("/")
        is_outer = outer and f"/{untracked}".endswith(f"/{outer}/") and (tree / untracked / inner).exists()
        if is_outer or f"/{name}/" in f"/{untracked}/":
            return True
    return False


def ignore_rule(path: str) -> str:
    """An ignore rule that matches just this path."""
    return "/" + re.sub(r"([\\*?\[ ])", r"\\\1", path)
