"""Commits, trees and refs. Nothing here touches a working tree or an index, except `fast_forward`."""

import hashlib
import os
import re
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property, lru_cache
from pathlib import Path

from orchestrator.core import diffs
from orchestrator.core.errors import Misconfigured, Refused
from orchestrator.core.text import printable
from orchestrator.core.work import Commit, Stack, Work
from orchestrator.system import run_folder
from orchestrator.system.files import MEGABYTE, config_home
from orchestrator.system.git.command import Git
from orchestrator.system.project import locate

OLDEST_GIT = (2, 38)  # the first with `merge-tree --write-tree`
NO_HOOKS = ("-c", f"core.hooksPath={os.devnull}")
OUR_REFS = "refs/skillful"
REMOTE_SECONDS = 300
LARGEST_TEXT = 10 * MEGABYTE
"""A diff treats a larger file as binary, which bounds the memory that it takes."""
# The user's diff drivers are off, so that nothing is prettified away.
_DIFF_OPTIONS = ("-r", "-p", "-M", "--no-ext-diff", "--no-textconv", "--full-index")
_DIFF = ("-c", f"core.bigFileThreshold={LARGEST_TEXT}", "diff-tree", *_DIFF_OPTIONS)
LINK, SUBMODULE = "120000", "160000"
Entry = tuple[str, str]
"""A file's mode and object id."""
_TREE_ENTRY = re.compile(r"(\d+) \w+ (\w+)\t([^\0]+)\0")
_US = {"NAME": "orchestrate", "EMAIL": "orchestrate@localhost"}
_OUR_IDENTITY = {f"GIT_{who}_{what}": value for who in ("AUTHOR", "COMMITTER") for what, value in _US.items()}
# A fixed date makes a checkpoint's id depend on its content alone, so a repeated step repeats its ids.
_CHECKPOINT = {**_OUR_IDENTITY, **{f"GIT_{who}_DATE": "946684800 +0000" for who in ("AUTHOR", "COMMITTER")}}


class Repository:
    """The commits, trees and refs of the user's repository."""

    def __init__(self, root: str | Path) -> None:
        self.root = Path(root)
        self.git = Git(root, *NO_HOOKS, "-c", "core.quotePath=false")
        self.files = lru_cache(maxsize=16)(self._files)
        self.recent_subjects = lru_cache(maxsize=4)(self._recent_subjects)

    @classmethod
    def create(cls, root: str | Path) -> "Repository":
        Git(root)("init", "--quiet")
        return cls(root)

    def version(self) -> tuple[int, ...]:
        return tuple(map(int, re.findall(r"\d+", self.git("version"))[:2]))

    def require_recent_git(self) -> None:
        if (version := self.version()) < OLDEST_GIT:
            raise Misconfigured(f"git {version[0]}.{version[1]} is too old. Install git 2.38 or newer.")

    def require_no_git_crypt(self) -> None:
        """Its key is kept for one checkout. Giving it to our worktrees would show the secrets to the model."""
        if self.setting("filter.git-crypt.smudge"):
            raise Misconfigured(
                "This checkout is unlocked with git-crypt, so agents would send its secrets to the model. "
                "Run orchestrate in a clone that stays locked (`git clone . ../locked`), or run `git-crypt lock`."
            )

    def setting(self, key: str, kind: str | None = None) -> str | None:
        found = self.git.attempt("config", *([f"--type={kind}"] if kind else []), "--get", key)
        return None if found.code else found.text.strip()

    @cached_property
    def identity(self) -> dict[str, str]:
        """Variables that supply an author where the user has set none."""
        known = all(self.git.attempt("var", f"GIT_{who}_IDENT").code == 0 for who in ("AUTHOR", "COMMITTER"))
        return {} if known else _OUR_IDENTITY

    @cached_property
    def signs(self) -> bool:
        return self.setting("commit.gpgSign", "bool") == "true"

    @cached_property
    def user_excludes(self) -> str:
        """The user's global ignore rules, which our own excludes file displaces."""
        default = Path(config_home(), "git/ignore")
        file = Path(self.setting("core.excludesFile", "path") or default)
        return os.fsdecode(file.read_bytes()) if file.is_file() else ""

    @cached_property
    def hooks(self) -> Path:
        """The user's own hooks, never a copy in a worktree that an agent could have changed."""
        return Path(Git(self.root)("rev-parse", "--path-format=absolute", "--git-path", "hooks"))

    @cached_property
    def common_dir(self) -> Path:
        return Path(locate(str(self.root)).common_dir)

    def submodules(self) -> dict[str, str]:
        """Where to clone each submodule of the user's checkout from: their own clone, if they have one."""
        listed = self.git.attempt(
            "config", "-z", "--file", ".gitmodules", "--get-regexp", r"^submodule\..*\.url$"
        )
        modules = Path(self.git("rev-parse", "--path-format=absolute", "--git-path", "modules"))
        sources = {}
        for entry in filter(None, listed.text.split("\0")):
            key, _, url = entry.partition("\n")
            name = key.removeprefix("submodule.").removesuffix(".url")
            if url.startswith(("./", "../")):
                origin = self.setting("remote.origin.url") or str(self.root)
                url = _relative_to(origin, url)
            sources[name] = str(modules / name) if (modules / name).is_dir() else self.setting(key) or url
        return sources

    def resolve(self, revision: str) -> Commit | None:
        found = self.git.attempt("rev-list", "-1", "--format=%T", "--end-of-options", revision, "--")
        words = found.text.split()
        return Commit(commit=words[1], tree=words[2]) if words and not found.code else None

    def branch_tip(self, branch: str) -> Commit | None:
        return self.resolve(f"refs/heads/{branch}")

    def parent(self, commit: Commit) -> Commit | None:
        return self.resolve(f"{commit.commit}^")

    def current_branch(self) -> str | None:
        """None on a detached HEAD."""
        name = self.git.attempt("symbolic-ref", "--quiet", "HEAD").text.strip()
        return name.removeprefix("refs/heads/") or None

    def refs(self, prefix: str = "refs/") -> dict[str, str]:
        lines = self.git("for-each-ref", "--format=%(refname) %(objectname)", prefix).splitlines()
        return dict(line.split(" ") for line in lines)

    def _recent_subjects(self, commit: Commit) -> list[str]:
        """The subjects of the last twenty commits, less merges."""
        listed = self.git(
            "rev-list", "-20", "--no-merges", "--no-commit-header", "--format=%s", commit.commit
        )
        return _readable(listed).splitlines()

    def checked_out_at(self, branch: str) -> str | None:
        return self.git("for-each-ref", "--format=%(worktreepath)", f"refs/heads/{branch}").strip() or None

    def move_branch(self, branch: str, new: Commit, old: Commit | None) -> None:
        """Compare and swap. `old` is None for a branch that must not exist yet."""
        self.git(
            "update-ref", "-m", "orchestrate", f"refs/heads/{branch}", new.commit, old.commit if old else ""
        )

    def keep(self, ref: str, commit: Commit) -> None:
        """Keep a commit from the garbage collector. The reflog keeps those that the ref held before."""
        self.git("update-ref", "--create-reflog", ref, commit.commit)

    def delete_refs(self, refs: Iterable[str]) -> None:
        self.git("update-ref", "--stdin", stdin="".join(f"delete {ref}\n" for ref in refs))

    def contains(self, commit: str, ancestor: str) -> bool:
        return self.git.attempt("merge-base", "--is-ancestor", ancestor, commit).code == 0

    def merge_base(self, one: Commit, other: Commit) -> Commit | None:
        found = self.git.attempt("merge-base", one.commit, other.commit)
        return None if found.code else self.resolve(found.text.strip())

    def checkpoint(self, tree: str, parent: Commit | None, message: str = "Work in progress") -> Commit:
        """A commit of ours that never lands: no hooks, no signature."""
        parents = ("-p", parent.commit) if parent else ()
        command = ("commit-tree", "--no-gpg-sign", *parents, "-m", message, tree)
        return Commit(commit=self.git(*command, env=_CHECKPOINT), tree=tree)

    def commit(self, tree: str, parents: Iterable[Commit], message: str) -> Commit:
        """A commit in the user's name, signed if they sign."""
        options = [word for parent in parents for word in ("-p", parent.commit)]
        if self.signs:
            options.append("--gpg-sign")
        limit = REMOTE_SECONDS if self.signs else None  # signing may prompt
        text = printable(message).strip() + "\n"
        commit = self.git("commit-tree", *options, tree, stdin=text, env=self.identity, seconds=limit)
        return Commit(commit=commit, tree=tree)

    def empty_tree(self) -> str:
        return self.git("mktree", stdin="")

    def commits_between(self, old: Commit, new: Commit) -> list[tuple[Commit, str]]:
        """Those that `new` has and `old` lacks, oldest first, each with its message."""
        options = ("--reverse", "--topo-order", "--no-commit-header", "--format=%H %T %B%x00")
        listed = self.git("rev-list", *options, new.commit, f"^{old.commit}", "--")
        entries = (entry.lstrip("\n").split(" ", 2) for entry in listed.split("\0")[:-1])
        return [(Commit(commit=commit, tree=tree), message) for commit, tree, message in entries]

    def work(self, base: Commit, tree: str) -> Work:
        if tree == base.tree:
            return Work(base=base, head=base)
        patch = diffs.fingerprint(self.diff(base.tree, tree, context=0))
        return Work(base=base, head=self.checkpoint(tree, base), patch_hash=patch)

    def diff(self, old: str, new: str, context: int = 3) -> str:
        """Between two trees."""
        return _readable(self.git(*_DIFF, f"-U{context}", old, new))

    def diffs(self, pairs: Iterable[tuple[str, str]]) -> dict[tuple[str, str], str]:
        """The diff of each pair of tree ids, from one git process. A pair with a missing tree is left out."""
        output = self.git(*_DIFF, "--stdin", stdin="".join(f"{old} {new}\n" for old, new in pairs))
        # git repeats each pair on a line of its own. A line of a file always has a sign or a space before it.
        parts = re.split(r"(?m)^([0-9a-f]{40,}) ([0-9a-f]{40,})\n", _readable(output))
        return {
            (old, new): diff for old, new, diff in zip(parts[1::3], parts[2::3], parts[3::3], strict=True)
        }

    def diffstat(self, old: str, new: str) -> str:
        """The files that differ between two trees, with a total. Past twenty, only the total is given."""
        return _readable(
            self.git("diff-tree", "-r", "-M", "--stat=100", "--stat-count=20", old, new)
        ).rstrip()

    def merge(self, ours: Commit, theirs: Commit) -> tuple[str, tuple[str, ...]]:
        """The merged tree, with markers in any conflicted file, and those files."""
        merged = self.git.attempt(
            "merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", ours.commit, theirs.commit
        )
        tree, *conflicts = filter(None, merged.text.split("\0")) if merged.text else [""]
        if not tree:
            raise Refused(f"git could not merge {theirs.commit[:10]}: {merged.error}")
        return tree, tuple(conflicts)

    def rebase(self, work: Work, onto: Commit) -> tuple[str, tuple[str, ...]]:
        """The tree of `work` rebased onto another commit, and the files that conflict.

        Its ticks are left out, because those of neighbouring tasks would conflict.
        """
        work = work.without_ticks()
        if work.base.tree == onto.tree:
            return work.head.tree, ()
        if work.base.tree == work.head.tree:
            return onto.tree, ()
        # Giving the target the work's own parent makes that parent the merge base.
        return self.merge(self.checkpoint(onto.tree, work.base), work.head)

    def build(self, stack: Stack) -> Commit | None:
        """One commit that holds the whole stack. None if its layers conflict."""
        top = stack.tip
        for layer in stack.layers:
            if layer.base.tree == top.tree:
                top = layer.head
                continue
            tree, conflicts = self.rebase(layer, top)
            if conflicts:
                return None
            top = self.checkpoint(tree, top)
        return top

    def _files(self, tree: str) -> dict[str, Entry]:
        """Mode and object id by path."""
        listed = _TREE_ENTRY.findall(self.git("ls-tree", "-r", "-z", tree))
        return {path: (mode, blob) for mode, blob, path in listed}

    def written_files(self, old: str, new: str) -> dict[str, Entry]:
        """The files that the tree `new` adds or changes, in git's order."""
        before = self.files(old)
        return {path: entry for path, entry in self.files(new).items() if before.get(path) != entry}

    def changed_paths(self, old: str, new: str) -> set[str]:
        """The files that the tree `new` adds, changes or deletes."""
        return self.written_files(old, new).keys() | (self.files(old).keys() - self.files(new).keys())

    def read(self, tree: str, path: str) -> str:
        return _readable(self.git("cat-file", "blob", f"{tree}:{path}"))

    def read_blob(self, blob: str) -> str:
        return _readable(self.git("cat-file", "blob", blob))

    def write_blob(self, text: str) -> Entry:
        return "100644", self.git("hash-object", "-w", "--stdin", stdin=text)

    def read_bytes(self, blob: str) -> bytes:
        return self.git.attempt("cat-file", "blob", blob).text.encode(errors="surrogateescape")

    def tree_of(self, contents: Mapping[str, bytes]) -> str:
        """A tree of nothing but these files, by name."""
        blobs = {
            name: self.write_blob(data.decode(errors="surrogateescape")) for name, data in contents.items()
        }
        return self.with_files(self.git("mktree", stdin=""), blobs)

    def with_files(self, tree: str, changes: Mapping[str, Entry | None]) -> str:
        """A tree with some entries added, replaced or, for None, removed."""
        entries = "".join(
            f"{' '.join(entry or ('0', '0' * len(tree)))}\t{path}\0" for path, entry in changes.items()
        )
        with run_folder.temporary() as folder:
            env = {"GIT_INDEX_FILE": f"{folder}/index"}
            full = ("-c", "core.sparseCheckout=false", "-c", "core.splitIndex=false")
            self.git(*full, "read-tree", tree, env=env)
            self.git(
                *full, "update-index", "--add", "--replace", "-z", "--index-info", stdin=entries, env=env
            )
            return self.git(*full, "write-tree", env=env)

    def found_in(self, tree: str, texts: Collection[str]) -> set[str]:
        """Those of `texts` that some file of the tree holds."""
        search = ("grep", "-F", "-I", "-o", "-h", "-f", "-", tree)
        return set(self.git.attempt(*search, stdin="\n".join(texts)).text.splitlines()) if texts else set()

    def files_with(self, tree: str, texts: Collection[str]) -> set[str]:
        """The files of the tree that hold any of `texts` as a word."""
        found = self.git.attempt(
            "grep", "-F", "-I", "-w", "-l", "-z", "-f", "-", tree, stdin="\n".join(texts)
        )
        return {name.removeprefix(f"{tree}:") for name in found.text.split("\0") if name} if texts else set()

    def add_worktree(self, path: Path, commit: Commit) -> Path:
        """Register an empty worktree, and return its git folder."""
        self.git(
            "worktree", "add", "--quiet", "--force", "--detach", "--no-checkout", str(path), commit.commit
        )
        return Path(locate(str(path)).git_dir or "")

    def uncommitted(self) -> list[str]:
        """Changed and untracked paths in the user's checkout."""
        status = self.git("status", "--porcelain", "-z", "--no-renames", "--untracked-files=all")
        return [entry[3:] for entry in status.split("\0") if entry]

    def first_commit(self) -> None:
        """Give a repository with no history an empty commit to branch from."""
        self.git("update-ref", "HEAD", self.commit(self.empty_tree(), (), "Start the project").commit, "")

    def state(self) -> dict[str, str]:
        """The refs and the uncommitted files, in a form that shows any change."""
        ours = (f"{OUR_REFS}/", "refs/heads/skillful/")
        state = {ref: commit for ref, commit in self.refs().items() if not ref.startswith(ours)}
        state["HEAD"] = self.current_branch() or self.git("rev-parse", "HEAD")
        state["the git config"] = hashlib.sha256(
            self.git("config", "--local", "-lz").encode(errors="replace")
        ).hexdigest()
        for path in self.uncommitted():
            file = self.root / path
            state[path] = str(file.lstat().st_mtime_ns) if os.path.lexists(file) else "deleted"
        return state

    def fast_forward(self, commit: Commit) -> str | None:
        """Move the user's checkout. Returns git's reason if that would overwrite uncommitted work."""
        options = ("--ff-only", "--quiet", "--no-autostash", "--no-overwrite-ignore")
        merged = Git(self.root).attempt("merge", *options, commit.commit)
        return merged.error if merged.code else None

    def remotes(self) -> list[str]:
        return self.git("remote").split()

    def fetch_branch(self, remote: str, branch: str) -> Commit:
        """The branch's tip on the remote. Only its remote-tracking ref moves."""
        ref = f"refs/remotes/{remote}/{branch}"
        options = ("--quiet", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head")
        self.git("fetch", *options, "--", remote, f"+refs/heads/{branch}:{ref}", seconds=REMOTE_SECONDS)
        tip = self.resolve(ref)
        assert tip
        return tip

    def push(self, remote: str, branch: str) -> None:
        """With the user's own hooks, as if they had pushed."""
        ref = f"refs/heads/{branch}"
        Git(self.root)("push", "--quiet", "--", remote, f"{ref}:{ref}", seconds=REMOTE_SECONDS)


def _readable(output: str) -> str:
    """Bytes that are not UTF-8 become escapes, which can be stored and sent."""
    return output and output.encode(errors="surrogateescape").decode(errors="backslashreplace") + "\n"


def _relative_to(origin: str, url: str) -> str:
    """git resolves a submodule's `../x` against the remote's address, whatever its scheme."""
    origin, url = origin.rstrip("/"), url.removeprefix("./")
    while url.startswith("../"):
        origin, url = re.sub(r"/[^/:]*$|(?<=:)[^/:]*$", "", origin), url[3:]
    return f"{origin}{'' if origin.endswith(':') else '/'}{url}"
