"""A throwaway git folder that sandboxed commands use in place of the user's.

The user's has tokens in its config, and cannot be written, so `git config`, `lefthook install` and git-lfs
would fail there. This one borrows the user's objects and has copies of the rest. orchestrate makes its commits
from the worktree's files, through the real git folder. `git.agent_repository` recovers work that is only here.
"""

import os

from orchestrator.system.sandbox.policy import Policy

_NAME = ".repository"
_SHARED_FILES = ("HEAD", "refs", "packed-refs", "reftable", "shallow", "info")
_WORKTREE_FILES = ("HEAD", "index", "reftable", "commondir", "gitdir", "MERGE_HEAD")


def common_dir(git_dir: str) -> str:
    return os.path.dirname(os.path.dirname(git_dir))


def borrowed(git_dir: str) -> list[str]:
    """The parts of the user's git folder that commands must be able to read. Submodules are in `modules`."""
    shared = [os.path.join(common_dir(git_dir), name) for name in ("objects", "lfs/objects", "hooks")]
    alternates = _read(os.path.join(shared[0], "info/alternates")).splitlines()
    return [
        *shared,
        os.path.join(git_dir, "modules"),
        *(os.path.join(shared[0], each) for each in alternates),
    ]


def if_changed(home: str, git_dir: str) -> str | None:
    """The private git folder, if it is up to date and a command has written its index or an object since."""
    common = os.path.join(home, _NAME)
    version = os.path.join(common, "version")
    if os.path.islink(common) or _read(version) != _version(git_dir):
        return None
    written = (
        os.path.join(common, name) for name in ("objects", f"worktrees/{os.path.basename(git_dir)}/index")
    )
    built_at = os.stat(version).st_mtime_ns
    return common if any(os.path.exists(p) and os.stat(p).st_mtime_ns > built_at for p in written) else None


def use(policy: Policy) -> None:
    """Point the worktree at the private git folder, making it again if the real HEAD or index has changed."""
    if not policy.git_dir:
        return
    common = os.path.join(policy.variables["HOME"], _NAME)
    own = os.path.join(common, "worktrees", os.path.basename(policy.git_dir))
    version = _version(policy.git_dir)
    if _read(os.path.join(common, "version")) != version:
        _build(policy, common, own)
        _write(os.path.join(common, "version"), version)
    _point(policy, own)


def stop_using(policy: Policy) -> None:
    if policy.git_dir:
        _point(policy, policy.git_dir)


def _version(git_dir: str) -> str:
    files = [os.path.join(git_dir, name) for name in ("HEAD", "index")]
    return repr([os.stat(file).st_mtime_ns for file in files if os.path.exists(file)])


def _build(policy: Policy, common: str, own: str) -> None:
    import shutil  # slow to import, and most commands find the folder ready

    if os.path.islink(common) or os.path.isfile(common):
        os.unlink(common)
    shutil.rmtree(common, ignore_errors=True)
    for folder in (own, os.path.join(common, "objects/info"), os.path.join(common, "hooks")):
        os.makedirs(folder)
    real_common = common_dir(policy.git_dir)
    split_index = [name for name in os.listdir(policy.git_dir) if name.startswith("sharedindex.")]
    for source, target, names in (
        (real_common, common, _SHARED_FILES),
        (policy.git_dir, own, (*_WORKTREE_FILES, *split_index)),
    ):
        for name in names:
            path = os.path.join(source, name)
            try:
                if os.path.isdir(path):
                    shutil.copytree(path, os.path.join(target, name), ignore=_not_copied)
                else:
                    shutil.copy2(path, target)
            except (FileNotFoundError, shutil.Error):
                continue  # this repository has none, or a ref was deleted during the copy
    _write(os.path.join(common, "objects/info/alternates"), os.path.join(real_common, "objects\n"))
    _forget_stash(os.path.join(common, "packed-refs"))
    _write(os.path.join(common, "config"), policy.git_config)


def _forget_stash(packed_refs: str) -> None:
    """The user's stash may hold their untracked files, and `git log --all` would show them."""
    if os.path.exists(packed_refs):
        with open(packed_refs, "r+b") as file:
            lines = [line for line in file if not line.endswith(b" refs/stash\n")]
            file.seek(0)
            file.writelines(lines)
            file.truncate()


def _not_copied(folder: str, names: list[str]) -> list[str]:
    """Locks, the user's stash, and our own refs, which grow with the cycle."""
    at_top = ("stash", "skillful") if os.path.basename(folder) == "refs" else ()
    return [name for name in names if name.endswith(".lock") or name in at_top]


def _point(policy: Policy, git_dir: str) -> None:
    worktree = policy.folder
    pointer, wanted = os.path.join(worktree, ".git"), f"gitdir: {git_dir}\n"
    if _read(pointer) != wanted and os.path.isdir(worktree) and not os.path.isdir(pointer):
        # Not in the worktree, where a kill would leave it to be committed.
        unfinished = os.path.join(policy.variables["HOME"], os.urandom(4).hex())
        _write(unfinished, wanted)
        os.replace(unfinished, pointer)


def _read(file: str) -> str:
    if not os.path.isfile(file):
        return ""
    with open(file, "rb") as source:
        return os.fsdecode(source.read(65536))


def _write(file: str, text: str) -> None:
    with open(file, "xb") as target:
        target.write(os.fsencode(text))
