"""Bring into a worktree's files the work that an agent left only in its throwaway git folder."""

import os
from collections.abc import Iterator
from pathlib import Path

from orchestrator.core.work import Commit
from orchestrator.system import installed
from orchestrator.system.git.command import Git
from orchestrator.system.git.repository import NO_HOOKS
from orchestrator.system.git.worktree import Worktree
from orchestrator.system.sandbox import private_repository

_PATCH = ("--patch", "--binary", "--no-color", "--no-ext-diff", "--no-textconv", "--no-renames")
_PLAIN, _EXECUTABLE, _ABSENT = "100644", "100755", "000000"


def recover(worktree: Worktree) -> None:
    """Call this before the worktree is staged, which makes the throwaway folder out of date.

    A mode or a removal that is only in the index is applied. Other staged changes that the files lack, stashes
    and other branches become patches in the worktree, which are then saved like any file that is left out.
    """
    folder = private_repository.if_changed(str(worktree.home), str(worktree.git_dir))
    if not folder or not (head := worktree.head()):
        return
    git = _without_agents_settings(worktree, Path(folder), head)
    untracked: list[str] = []
    patches = dict(_stashes_and_branches(worktree, git))
    edited = set(worktree.modified())
    entries = git.attempt("diff-index", "--cached", "-z", head.commit).text.split("\0")
    for about, path in zip(entries[::2], entries[1::2], strict=False):
        old_mode, mode, old_blob, blob, status = about.removeprefix(":").split()
        file = worktree.path / path
        if status == "D" and os.path.lexists(file):
            untracked.append(path)
        elif {old_mode.replace(_ABSENT, _PLAIN), mode} == {_PLAIN, _EXECUTABLE} and _is_plain(file):
            file.chmod(0o755 if mode == _EXECUTABLE else 0o644)
        is_only_staged = not os.path.lexists(file) if status == "A" else path not in edited
        if status != "D" and blob != old_blob and is_only_staged and "index" not in patches:
            patches["index"] = git.attempt("diff-index", "--cached", *_PATCH, head.commit).text
    for name, patch in patches.items():
        if patch:
            worktree.put_for_saving("stashed", f"{name}.patch", patch)
    if untracked:
        worktree.git("update-index", "--force-remove", "-z", "--stdin", stdin="\0".join(untracked))
    installed.remove(folder)


def _stashes_and_branches(worktree: Worktree, git: Git) -> Iterator[tuple[str, str]]:
    stashes = git.attempt("stash", "list", "--format=%H").text
    tips = git.attempt(
        "for-each-ref", "--format=%(objectname)", "--no-merged=HEAD", "refs/heads", "refs/tags"
    )
    for line in worktree.repository.git("cat-file", "--batch-check", stdin=stashes + tips.text).splitlines():
        commit, _, kind = line.partition(" ")
        if kind != "missing":
            continue  # it is the user's
        if commit in stashes:
            yield (
                f"stash-{commit[:8]}",
                git.attempt("stash", "show", "--include-untracked", *_PATCH, commit).text,
            )
        else:
            yield f"branch-{commit[:8]}", git.attempt("diff", *_PATCH, f"HEAD...{commit}").text


def _without_agents_settings(worktree: Worktree, folder: Path, head: Commit) -> Git:
    """We read the folder from outside the sandbox, so nothing in it may run a program or lead elsewhere."""
    for parent, folders, names in os.walk(folder):
        for path in (Path(parent, name) for name in (*folders, *names)):
            if path.is_symlink() or not (path.is_file() or path.is_dir()):
                path.unlink()
    own = folder / "worktrees" / worktree.git_dir.name
    config = "[core]\nrepositoryFormatVersion = 1\n[extensions]\n"
    config += "refStorage = reftable\n" if (folder / "reftable").exists() else ""
    config += "objectFormat = sha256\n" if len(head.commit) == 64 else ""
    for file, text in (
        (folder / "config", config),
        (folder / "objects/info/alternates", f"{worktree.repository.common_dir}/objects\n"),
        (own / "commondir", "../..\n"),
    ):
        installed.remove(file)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(os.fsencode(text))
    # With an empty work tree, git meets no submodule, which would have settings of its own.
    installed.remove(empty := folder / "empty")
    empty.mkdir()
    return Git(empty, f"--git-dir={own}", f"--work-tree={empty}", *NO_HOOKS)


def _is_plain(file: Path) -> bool:
    return file.is_file() and file.resolve() == file
