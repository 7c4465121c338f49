"""The private home folder that sandboxed commands get in place of the user's.

Any tool can write its caches and state there, so none needs a rule of its own. The toolchains that the policy
lets a command read are linked into it. The download also gets links to the user's package caches and tokens. All
other commands get private caches, and copies of the settings without the tokens.
"""

import contextlib
import os
import shutil
import stat
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from orchestrator.system.sandbox.policy import HIDDEN, Policy
from orchestrator.toolchains.home_files import HomeFiles, PackageCache
from orchestrator.toolchains.registry import HOME_FILES

XDG_FOLDERS = {
    ".cache": "XDG_CACHE_HOME",
    ".config": "XDG_CONFIG_HOME",
    ".local/share": "XDG_DATA_HOME",
    ".local/state": "XDG_STATE_HOME",
}
CACHES = [cache for toolchain in HOME_FILES for cache in toolchain.caches]
MOVED_BY = {
    **XDG_FOLDERS,
    **{path: variable for toolchain in HOME_FILES for path, variable in toolchain.moved_by.items()},
    **{cache.path: cache.variable for cache in CACHES if cache.variable},
}
SETTINGS = [path for toolchain in HOME_FILES for path in toolchain.settings]
LOGINS = [path for toolchain in HOME_FILES for path in toolchain.logins]
_LOCKS = [path for toolchain in HOME_FILES for path in toolchain.locks]
WRITTEN = {path: text for toolchain in HOME_FILES for path, text in toolchain.written.items()}
GIT_CONFIG = ".gitconfig"
_REPLACED = [
    Path(path) for path in (*(cache.path for cache in CACHES), *SETTINGS, *LOGINS, *_LOCKS, GIT_CONFIG)
]
_CACHE_FOLDERS = (".cache", "Library/Caches", ".npm", ".gradle/caches", *(cache.path for cache in CACHES))
_STATE, _OWNER, _DEPENDENCIES, _SETUP_ENDED = ".prepared-for", ".owner", ".dependencies", ".setup-ended"


def users_path(relative: str) -> Path:
    """Where the user keeps what is `~/relative` by default."""
    path = Path(relative)
    for moved in (path, *path.parents):
        variable = MOVED_BY.get(str(moved), "")
        spellings = (variable, variable.upper(), variable.lower())
        value = next((os.environ[name] for name in spellings if os.environ.get(name)), "")
        if os.path.isabs(folder := value.partition(os.pathsep)[0]):
            return folder / path.relative_to(moved)
    return Path.home() / relative


def shared_for_download(toolchains: Iterable[HomeFiles]) -> dict[str, Path]:
    """The user's caches and their locks. Missing ones are created, which a sandboxed command could not do."""
    shared = {}
    for toolchain in toolchains:
        for relative in (*(cache.path for cache in toolchain.caches), *toolchain.locks):
            path = users_path(relative)
            with contextlib.suppress(OSError):  # the user cannot write there either, so it gets its own
                if relative in toolchain.locks:
                    path.touch()
                else:
                    path.mkdir(parents=True, exist_ok=True)
                if os.access(path, os.W_OK):
                    shared[relative] = path
    return shared


class PrivateHome:
    """The home folder of one worktree. Commands can write there, so no link in it is ever followed."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if path.is_symlink():
            path.unlink()
        path.mkdir(mode=0o700, parents=True, exist_ok=True)

    def hand_to(self, owner: str, dependencies: str) -> None:
        """Remove all that was written for other dependencies, or for another owner since set-up ended."""
        if self._read(_DEPENDENCIES) != dependencies:
            self.empty()
            self._write(_DEPENDENCIES, dependencies)
        if self._read(_OWNER) == owner:
            return
        self._remove_since_setup(kept=())
        self._write(_OWNER, owner)

    def keep_only_caches(self) -> None:
        """Remove all else that was written since set-up ended."""
        self._remove_since_setup(kept=(_OWNER, *_CACHE_FOLDERS))

    def empty(self) -> None:
        _remove_newer(self.path, 0)

    def remove_caches(self, caches: Iterable[PackageCache]) -> None:
        for cache in caches:
            if path := self._with_real_parents(cache.path, create=False):
                _remove(path)

    def is_prepared_for(self, state: str) -> bool:
        return self._read(_STATE) == state

    def prepare(
        self, state: str, links: Mapping[str, Path], texts: Mapping[str, str], caches: Sequence[PackageCache]
    ) -> None:
        """Put in `links` and `texts` by relative path, and private `caches` that link to the user's packages."""
        for relative in (_STATE, *map(str, _REPLACED)):
            path = self._with_real_parents(relative, create=False)
            if path and (path.is_symlink() or not path.is_dir()):
                _remove(path)
        for relative, text in {**WRITTEN, **texts}.items():
            self._write(relative, text)
        for relative, target in links.items():
            self._cleared(relative).symlink_to(target)
        for cache in caches:
            source = users_path(cache.path)
            if source.is_dir() and not os.path.lexists(self.path / cache.path):
                unfinished = self._cleared(f"{cache.path}.linking")
                _link_packages(cache, str(source), str(unfinished), "")
                unfinished.rename(self.path / cache.path)
        self._write(_STATE, state)

    def note_end_of_setup(self) -> None:
        self._write(_SETUP_ENDED, "")

    def forget_end_of_setup(self) -> None:
        _remove(self.path / _SETUP_ENDED)

    def _remove_since_setup(self, kept: Iterable[str]) -> None:
        marker = self.path / _SETUP_ENDED
        ended = marker.lstat().st_ctime_ns if os.path.lexists(marker) else 0
        _remove_newer(self.path, ended, {self.path / name for name in (_DEPENDENCIES, *kept)})

    def _read(self, relative: str) -> str | None:
        path = self.path / relative
        return path.read_text("utf-8", "replace") if path.is_file() and not path.is_symlink() else None

    def _write(self, relative: str, text: str) -> None:
        with self._cleared(relative).open(
            "x", encoding="utf-8", errors="surrogateescape", newline=""
        ) as file:
            file.write(text)

    def _cleared(self, relative: str) -> Path:
        """The path, with real folders leading to it and nothing at its place."""
        path = self._with_real_parents(relative, create=True)
        assert path
        _remove(path)
        return path

    def _with_real_parents(self, relative: str, create: bool) -> Path | None:
        for parent in reversed(Path(relative).parents[:-1]):
            folder = self.path / parent
            if folder.is_symlink() or not folder.is_dir():
                if not create:
                    return None
                _remove(folder)
                folder.mkdir()
        return self.path / relative


def links_to(policy: Policy, opened: Sequence[Path]) -> dict[str, Path]:
    """Links that give what is allowed in the user's home the same place in the private one.

    `opened` are the paths in the user's config. One that names a cache or a settings file exactly replaces the
    private version.
    """
    allowed = [path for path, access in policy.rules.items() if access != HIDDEN]
    found = {Path(name): users_path(name) for toolchain in HOME_FILES for name in toolchain.installed}
    for root in {Path.home(), Path.home().resolve()}:
        paths = [*map(Path, allowed), *map(Path, policy.links), *_linkable_parts(opened)]
        found |= {path.relative_to(root): path for path in paths if path.is_relative_to(root)}
    links = {str(name): path for name in _REPLACED if (path := users_path(str(name))) in opened}
    for relative, target in sorted(found.items()):
        replaced = any(each.is_relative_to(relative) or relative.is_relative_to(each) for each in _REPLACED)
        if not replaced and os.path.exists(target) and not any(str(p) in links for p in relative.parents):
            links[str(relative)] = target
    return links


def _linkable_parts(paths: Iterable[Path]) -> Iterator[Path]:
    """A folder such as `~/.config` holds files that we replace, so its entries are linked one by one."""
    replaced = [Path.home() / name for name in _REPLACED]
    for path in paths:
        if os.path.isdir(path) and any(path in each.parents for each in replaced):
            yield from _linkable_parts(path.glob("*"))
        else:
            yield path


def copy_hard_links(folder: Path) -> None:
    """Replace each file that is a hard link to one outside `folder` with a copy, so that edits stay inside."""
    linked: dict[int, list[str]] = {}
    for parent, _, names in os.walk(folder):
        for path in (os.path.join(parent, name) for name in names):
            status = os.lstat(path)
            if status.st_nlink > 1 and stat.S_ISREG(status.st_mode):
                linked.setdefault(status.st_ino, []).append(path)
    for paths in linked.values():
        if len(paths) < os.lstat(paths[0]).st_nlink:
            for path in paths:
                copy = f"{path}.{os.urandom(4).hex()}"
                shutil.copy2(path, copy)
                os.replace(copy, path)


def _link_packages(cache: PackageCache, source: str, target: str, relative: str) -> None:
    os.mkdir(target)
    with contextlib.suppress(FileNotFoundError, PermissionError):  # the user's own tools may be at work in it
        for entry in os.scandir(source):
            name, place = relative + entry.name, os.path.join(target, entry.name)
            if _matches(name, cache.left_out):
                continue
            if entry.is_file() and _matches(name, cache.rewritten):
                shutil.copy2(entry, place)
            elif entry.is_dir(follow_symlinks=False) and not _matches(name, cache.packages):
                _link_packages(cache, entry.path, place, f"{name}/")
            else:
                os.symlink(entry.path, place)


def _matches(name: str, globs: Iterable[str]) -> bool:
    return any(fnmatchcase(name, glob) for glob in globs)


def _remove_newer(folder: Path, nanoseconds: int, kept: Collection[Path] = ()) -> None:
    """A folder goes too if it is left empty."""
    for path in [each for each in folder.iterdir() if each not in kept]:
        changed = path.lstat().st_ctime_ns > nanoseconds
        if path.is_dir() and not path.is_symlink():
            _make_writable(path)
            _remove_newer(path, nanoseconds, kept)
            changed = changed and not any(path.iterdir())
        if changed:
            _remove(path)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        _make_writable(path)
        for entry in list(path.iterdir()):
            _remove(entry)
        path.rmdir()
    else:
        path.unlink(missing_ok=True)


def _make_writable(folder: Path) -> None:
    """Go's module cache has read-only folders."""
    if not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
        folder.chmod(0o700)
