"""Account for every difference between a worktree and the commit that an agent started from.

Each one is staged for the commit, or is a known cache or dependency folder, or is left out for a reason.
"""

import os
import posixpath
import shutil
import stat
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from orchestrator.core.left_out import REASONS, SET_ASIDE_DAYS, Reason
from orchestrator.core.secrets import Masker
from orchestrator.core.work import Commit
from orchestrator.system import installed
from orchestrator.system.files import MEGABYTE
from orchestrator.system.git.command import Git
from orchestrator.system.git.repository import LARGEST_TEXT, LINK, SUBMODULE, Entry, Repository
from orchestrator.system.git.worktree import HOOKS_FOLDER, SAVING_FOLDER, Worktree, ignore_rule
from orchestrator.toolchains import registry

MOST_SAVED_BYTES = 50 * MEGABYTE
MOST_SAVED_FILES = 5000
# Tools mark their caches and environments with these, whatever the folder is called.
_CACHE_MARKERS = ("CACHEDIR.TAG", "pyvenv.cfg")
_OUTPUT_FOLDERS = (*(name for name in registry.BUILD_OUTPUT if "*" not in name), ".skillful")
_REASONS_BY_NAME: dict[str, Reason] = {reason: reason for reason in REASONS}
_OUTPUT_FILES = tuple(name for name in registry.BUILD_OUTPUT if "*" in name)


@dataclass(frozen=True)
class Edits:
    """What was found in a worktree."""

    tree: str
    """The files to commit."""
    left_out: dict[str, Reason]
    changes_submodule: bool
    """Whether a submodule's sources were edited. A build's output in one does not count."""


def read(
    worktree: Worktree, base: Commit, named: Collection[str] = (), check_output: Collection[str] = ()
) -> Edits:
    """Stage the files. One that the task has `named` is never taken for output."""
    notes, git = worktree.notes, worktree.git
    tracked = worktree.repository.files((worktree.head() or base).tree)
    submodules = _submodules(worktree, tracked)
    installs = registry.dependency_folders_beside((*tracked, *os.listdir(worktree.path)))
    caches = _unless_wanted(installs, tracked, named)
    untracked = _untracked(git, caches)
    marked = _unless_wanted(_marked_caches(untracked), tracked, named)
    output = [
        *_unless_wanted((f"{name}/" for name in _OUTPUT_FOLDERS), tracked, named),
        *_unless_wanted((*check_output, *notes.provided), (), named),
    ]
    worktree.exclude([*notes.copied, *caches, *marked, *output, SAVING_FOLDER], _OUTPUT_FILES)
    for folder in worktree.others():
        if folder.endswith("/"):
            installed.remove(worktree.path / folder / ".git")  # or git would record a link, and no file
    outside_submodules = (f":(exclude,literal){path}" for path in submodules)
    git("add", "--all", "--sparse", "--", ".", *outside_submodules)
    if never := [*notes.copied, *([SAVING_FOLDER] if (worktree.path / SAVING_FOLDER).exists() else [])]:
        # A rule in .gitignore can win over ours, so these are taken out by name too.
        git("--literal-pathspecs", "reset", "--quiet", base.commit, "--", *never)
    tree = git("write-tree")

    staged, in_caches = worktree.repository.files(tree), tuple(marked)
    wanted = (path for path in named if _is_plain_file(worktree.path, path))
    found = (*_files_of(worktree.path, untracked), *wanted)
    unstaged = [path for path in found if path not in staged and not path.startswith(in_caches)]
    left_out = _with_reasons(worktree, unstaged)
    changes_submodule = False
    for path, is_source in _submodule_edits(worktree, worktree.git_dir, "", submodules, "HEAD"):
        left_out[path] = "submodule"
        changes_submodule = changes_submodule or is_source or path in named
    return Edits(tree, left_out, changes_submodule)


def large_text_files(worktree: Worktree, base: Commit, tree: str) -> list[str]:
    """The changed files that a diff would have shown, were they not so large."""
    repository, found = worktree.repository, []
    for path, (_, blob) in repository.written_files(base.tree, tree).items():
        about = _lstat(worktree.path, path)
        if not about or about.st_size <= LARGEST_TEXT or not stat.S_ISREG(about.st_mode):
            continue
        with (worktree.path / path).open("rb") as file:
            is_text = b"\0" not in file.read(8000)  # as git decides it
        is_text = is_text and worktree.git.paths("check-attr", "-z", "diff", "--", path)[-1] != "unset"
        if is_text and int(repository.git("cat-file", "-s", blob)) > LARGEST_TEXT:  # Git LFS stores a pointer
            found.append(path)
    return sorted(found)


def store(worktree: Worktree, paths: Collection[str], mask: Masker) -> dict[str, Entry]:
    """Write files to git's objects. Sources and small files go first, and those past the limits not at all."""
    repository, stored, plain = worktree.repository, {}, {}
    sizes = {path: found for path in paths if (found := _lstat(worktree.path, path))}
    first = {
        path for path in sizes if path.endswith(registry.SOURCE_SUFFIXES) or path.startswith(SAVING_FOLDER)
    }
    order = sorted(sizes, key=lambda path: (path not in first, sizes[path].st_size))
    room = MOST_SAVED_BYTES
    for path in order[:MOST_SAVED_FILES]:
        file, found = worktree.path / path, sizes[path]
        if stat.S_ISLNK(found.st_mode):
            stored[path] = LINK, repository.write_blob(os.readlink(file))[1]
        elif stat.S_ISREG(found.st_mode) and found.st_size <= room and os.access(file, os.R_OK):
            room -= found.st_size
            mode = "100755" if found.st_mode & stat.S_IXUSR else "100644"
            text = file.read_bytes().decode(errors="surrogateescape") if mask else ""
            if mask.found(text):
                stored[path] = mode, repository.write_blob(mask(text))[1]
            else:
                plain[path] = mode
    blobs = _write_blobs(repository, [worktree.path / path for path in plain])
    return stored | {path: (mode, blob) for (path, mode), blob in zip(plain.items(), blobs, strict=True)}


def set_aside(worktree: Worktree, paths: Iterable[str]) -> tuple[Path, set[str]]:
    """Keep files in a private folder beside the worktrees. Returns the folder, and those that exist."""
    shelf = worktree.path.parent.with_name(".left-out")
    for old in shelf.glob("*"):
        if time.time() - old.stat().st_mtime > SET_ASIDE_DAYS * 24 * 3600:
            installed.remove(old)
    folder, kept = shelf / os.urandom(6).hex(), set()
    for path in paths:
        if (found := _lstat(worktree.path, path)) and not stat.S_ISDIR(found.st_mode):
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            # A link costs nothing, but a file that stays in the worktree may be written again.
            stays = _is_from_setup(worktree, path) or _is_copied(worktree, path)
            (shutil.copy2 if stays else os.link)(worktree.path / path, folder / path, follow_symlinks=False)
            kept.add(path)
    return folder, kept


def remove(worktree: Worktree, left_out: Mapping[str, Reason]) -> None:
    """Delete saved files, so that the worktree's next task does not meet them. What set-up made stays."""
    for path, reason in left_out.items():
        if reason != "copied" and not _is_from_setup(worktree, path) and _lstat(worktree.path, path):
            installed.remove(worktree.path / path)
    worktree.touched()  # the next `show` restores the submodules' own files


def _unless_wanted(paths: Iterable[str], tracked: Collection[str], named: Collection[str]) -> list[str]:
    """Leave out each file or folder in which the project tracks something, or the task names something."""
    wanted = set()
    for path in (*tracked, *named):
        path = path.rstrip("/")
        while path and path not in wanted:
            wanted.add(path)
            path = path.rpartition("/")[0]
    return [path for path in paths if path.rstrip("/") not in wanted]


def _untracked(git: Git, caches: Iterable[str] = ()) -> list[str]:
    """Ignored or not, without the known caches. A repository inside the tree is given as its folder."""
    rules = (*registry.SCRATCH, ignore_rule(HOOKS_FOLDER), *map(ignore_rule, caches))
    return git.paths("ls-files", "-z", "--others", *(f"--exclude={rule}" for rule in rules))


def _marked_caches(untracked: Iterable[str]) -> Iterator[str]:
    for path in untracked:
        folder, name = posixpath.split(path)
        if folder and name in _CACHE_MARKERS:
            yield f"{folder}/"


def _files_of(root: Path, untracked: Iterable[str]) -> Iterator[str]:
    for path in untracked:
        if not path.endswith("/"):
            yield path
            continue
        for file in (root / path).rglob("*"):
            relative = file.relative_to(root)
            is_cache = any(Path(part).match(rule) for part in relative.parts for rule in registry.SCRATCH)
            if ".git" not in relative.parts and not is_cache and (file.is_symlink() or file.is_file()):
                yield str(relative)


def _with_reasons(worktree: Worktree, paths: Iterable[str]) -> dict[str, Reason]:
    """Files that set-up made or copied count only if they have changed since."""
    notes, found = worktree.notes, dict[str, Reason]()
    for path in paths:
        if not (about := _lstat(worktree.path, path)):
            continue
        if path.startswith(f"{SAVING_FOLDER}/"):
            found[path] = _REASONS_BY_NAME.get(path.split("/")[1], "output")
        elif _is_copied(worktree, path):
            if about.st_mtime_ns > notes.began_ns:  # a copy keeps the time of its source
                found[path] = "copied"
        elif about.st_ctime_ns > notes.began_ns or not _is_from_setup(worktree, path):
            found[path] = "output"
    if output := [path for path, reason in found.items() if reason == "output"]:
        worktree.exclude((), caches=False)
        unignored = set(worktree.others())
        found |= {path: "ignored" for path in output if path not in unignored}
        worktree.exclude([*notes.copied, *notes.provided])
    return found


def _is_copied(worktree: Worktree, path: str) -> bool:
    return any(f"{path}/".startswith(f"{each}/") for each in worktree.notes.copied)


def _is_from_setup(worktree: Worktree, path: str) -> bool:
    made = (*worktree.notes.provided, *worktree.notes.ignored)
    return any(path == each or (each.endswith("/") and path.startswith(each)) for each in made)


def _submodules(worktree: Worktree, tracked: Mapping[str, Entry]) -> dict[str, str]:
    """The commit of each submodule whose folder is still there."""
    return {
        path: commit
        for path, (mode, commit) in tracked.items()
        if mode == SUBMODULE and (worktree.path / path).is_dir() and not (worktree.path / path).is_symlink()
    }


def _submodule_edits(
    worktree: Worktree, git_dir: Path, prefix: str, submodules: Mapping[str, str], revision: str
) -> Iterator[tuple[str, bool]]:
    """Each changed file in these submodules and in theirs, and whether it is a source."""
    if not submodules:
        return
    parent = worktree.git_for(git_dir, worktree.path / prefix)
    listed = parent.attempt("config", "-z", f"--blob={revision}:.gitmodules", "--get-regexp", r"\.path$")
    settings = (entry.partition("\n") for entry in listed.text.split("\0"))
    names = {path: key.removeprefix("submodule.").removesuffix(".path") for key, _, path in settings}
    for path, commit in submodules.items():
        folder, module = f"{prefix}{path}/", git_dir / "modules" / names.get(path, path)
        if not (worktree.path / folder).is_dir() or (worktree.path / folder).is_symlink():
            continue
        if not (module / "HEAD").exists():  # it was never checked out, so whatever is there is new
            yield from ((file, True) for file in _files_of(worktree.path, [folder]))
            continue
        git = worktree.git_for(module, worktree.path / folder)
        changed = git.paths("diff", "-z", "--name-only", "--no-renames", "--ignore-submodules", commit, "--")
        yield from ((folder + file, True) for file in changed)
        for file in _files_of(worktree.path, (folder + each for each in _untracked(git))):
            about = _lstat(worktree.path, file)
            if about and about.st_ctime_ns > worktree.notes.began_ns:
                yield file, file.endswith(registry.SOURCE_SUFFIXES) and not _is_ignored(git, file, folder)
        entries = (entry.split(None, 3) for entry in git.paths("ls-tree", "-r", "-z", commit))
        inner = {name: object_id for mode, _, object_id, name in entries if mode == SUBMODULE}
        yield from _submodule_edits(worktree, module, folder, inner, commit)


def _is_ignored(git: Git, file: str, folder: str) -> bool:
    return git.attempt("check-ignore", "--quiet", "--", f"./{file.removeprefix(folder)}").code == 0


def _lstat(root: Path, path: str) -> os.stat_result | None:
    """None if nothing is there, or if a link on the way leads somewhere else."""
    file = root / path
    try:
        return file.lstat() if os.path.realpath(file.parent) == str(file.parent) else None
    except OSError:
        return None


def _is_plain_file(root: Path, path: str) -> bool:
    """`path` comes from a plan, so it may be anything."""
    parts = path.split("/")
    about = None if {"", ".", "..", ".git"}.intersection(parts) or "\0" in path else _lstat(root, path)
    return about is not None and stat.S_ISREG(about.st_mode)


def _write_blobs(repository: Repository, files: list[Path]) -> list[str]:
    if not files:
        return []
    escaped = (str(file).replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") for file in files)
    lines = "".join(f'"{name}"\n' for name in escaped)
    return repository.git("hash-object", "-w", "--no-filters", "--stdin-paths", stdin=lines).split()
