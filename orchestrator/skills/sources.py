"""Parse the address of a source of skills, fetch it, and list the skills in it."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal
from urllib.parse import unquote

from orchestrator.core.errors import Refused
from orchestrator.core.text import one_line, slug
from orchestrator.opencode import frontmatter
from orchestrator.skills import fragments, names, package, scan
from orchestrator.system import app_folders
from orchestrator.system.files import is_inside

_HOSTS = {"github": "https://github.com/{}", "gitlab": "https://gitlab.com/{}.git"}
_SHORT = re.compile(r"(?:(github|gitlab):)?(\w[\w.-]*/[\w.-]+)(?:/([^@]*))?(?:@(.+))?")
_GITHUB_PAGE = re.compile(r"(https://github\.com/[^/]+/[^/]+)/(?:tree|blob)/([^/]+)/?(.*)")
_GITLAB_PAGE = re.compile(r"(https?://.+?)/-/(?:tree|blob)/([^/]+)/?(.*)")
_GIT_ADDRESS = re.compile(r"(?:file|git|https?|ssh)://.+|[\w.-]+@[\w.-]+:.+|[\w-]+\.[\w.-]+:[^:].*")


@dataclass(frozen=True)
class SkillSource:
    """A place to install skills from: a folder, a git repository or the bundled skills."""

    kind: Literal["bundled", "local", "git"]
    address: str
    ref: str | None = None
    inside: str = ""
    """The folder to look in."""
    skill: str | None = None

    @property
    def public_address(self) -> str:
        """The address without any login, for the lock file and for messages."""
        if self.kind != "git":
            return self.address
        from orchestrator.system.git.fetch import without_login  # slow to import, as in `opened`

        return without_login(self.address)

    @property
    def label(self) -> str:
        """A short form of the address that `add` accepts."""
        address = self.public_address.removeprefix(_HOSTS["github"].format(""))
        return f"{address}#{self.ref}" if self.ref else address

    def is_same_as(self, other: "SkillSource") -> bool:
        """Compare addresses, ignoring the ref."""
        first, second = (each.public_address.rstrip("/").removesuffix(".git") for each in (self, other))
        return first == second


BUNDLED = SkillSource("bundled", "skillful")


def parse(text: str, folder: Path, ref: str | None = None) -> SkillSource:
    """Parse a source as the user typed it. A path that exists below `folder` takes precedence."""
    if text and os.path.exists(folder / os.path.expanduser(text)):
        return _on_disk(folder / os.path.expanduser(text), ref, None)
    if own := re.fullmatch(r"skillful(?:[:@](.+))?", text):
        return replace(BUNDLED, skill=own[1])
    address, _, pinned = text.partition("#")
    pinned, _, skill = pinned.partition("@")
    source = _parse_address(address, folder, ref or pinned or None)
    return replace(source, skill=skill or source.skill)


def _parse_address(address: str, folder: Path, ref: str | None) -> SkillSource:
    if page := _GITHUB_PAGE.fullmatch(address) or _GITLAB_PAGE.fullmatch(address):
        inside = unquote(page[3]).removesuffix(frontmatter.FILE_NAME)
        return SkillSource("git", page[1], ref or unquote(page[2]), inside)
    if _GIT_ADDRESS.fullmatch(address):
        return SkillSource("git", address, ref)
    before_at, _, after_at = address.rpartition("@")
    for path, skill in ((address, None), (before_at, after_at)):
        if path and os.path.exists(folder / os.path.expanduser(path)):
            return _on_disk(folder / os.path.expanduser(path), ref, skill)
    short = _SHORT.fullmatch(address)
    # `skills/typo` is far more likely a mistyped path than a repository.
    if short and (short[1] or not os.path.isdir(folder / address.partition("/")[0])):
        url = _HOSTS[short[1] or "github"].format(short[2].removesuffix(".git"))
        return SkillSource("git", url, ref, short[3] or "", short[4])
    if names.meets_spec(address):
        return replace(BUNDLED, skill=address)
    raise Refused(
        f"{one_line(address) or 'An empty text'} is not a path that exists, or a source. "
        "Give a folder, `github:owner/repo[@skill]`, a git URL, or `skillful` for the bundled skills."
    )


def _on_disk(path: Path, ref: str | None, skill: str | None) -> SkillSource:
    if path.name == frontmatter.FILE_NAME:
        path = path.parent
    if not path.is_dir():
        raise Refused(f"{path} is not a folder. Unpack it if it is an archive, and give the folder.")
    bare = (path / "HEAD").is_file() and (path / "objects").is_dir()
    return SkillSource("git" if ref or bare else "local", str(path.resolve()), ref, skill=skill)


@dataclass(frozen=True)
class SourceSkill:
    """A skill found in a source."""

    folder: Path
    key: str
    """The name of its folder once installed."""
    name: str = ""
    description: str = ""
    internal: bool = False
    fault: str | None = None
    """Why it cannot be installed."""


@dataclass(frozen=True)
class SourceTree:
    """A source's files on disk."""

    source: SkillSource
    root: Path
    commit: str | None = None

    def path_of(self, skill: SourceSkill) -> str:
        return str(skill.folder.relative_to(self.root))

    def build(self, skill: SourceSkill) -> package.SkillPackage:
        if skill.fault:
            raise Refused(skill.fault)
        return package.build(skill.folder, lambda: self._shared_folder(skill))

    def _shared_folder(self, skill: SourceSkill) -> Path | None:
        if self.source.kind == "bundled":
            return app_folders.bundled(fragments.FOLDER)
        return fragments.folder_for(skill.folder, self.root if self.source.kind == "git" else None)

    def skills(self, nested: bool) -> list[SourceSkill]:
        """List the skills. Those in dot folders come last: collections keep copies there for each agent."""
        start = Path(os.path.normpath(self.root / self.source.inside))
        if not os.path.isdir(start) or not is_inside(start, self.root):
            where = one_line(self.source.inside)
            raise Refused(f"{self.source.public_address} has no folder {where}. Check the path and the ref.")
        scanner = scan.SkillScanner()
        paths = list(scanner.find(str(start), nested=nested, within=str(self.root)))
        paths.sort(key=lambda path: "/." in path[len(str(start)) :])
        escapes = [
            Path(link) for link in scanner.escapes if os.path.isfile(f"{link}/{frontmatter.FILE_NAME}")
        ]
        return [
            *(self._read_skill(Path(path)) for path in paths),
            *(
                _unusable(link, "It is a link that leaves the source. Add its target instead.")
                for link in escapes
            ),
        ]

    def _read_skill(self, path: Path) -> SourceSkill:
        if path.is_symlink() and not is_inside(path, path.parent):
            return _unusable(path.parent, f"Its {path.name} links outside its folder. Use a copy.")
        try:
            document = frontmatter.read(path)
        except frontmatter.SkillLoadError as error:
            where = f"{path.relative_to(self.root)}:{error.defect.line}"
            return _unusable(path.parent, f"It does not load. {where}: {error.defect.message}")
        key = names.canonical(document.name)
        if not key or re.search(r"[/\\]|\.\.", document.name):
            return _unusable(path.parent, f"Its name, {one_line(document.name)}, is no valid folder name.")
        internal = document.metadata.get("internal") is True
        return SourceSkill(path.parent, key, document.name, document.description or "", internal)


def _unusable(folder: Path, fault: str) -> SourceSkill:
    return SourceSkill(folder, names.canonical(folder.name), fault=fault)


@contextmanager
def opened(source: SkillSource) -> Iterator[SourceTree]:
    if source.kind == "bundled":
        yield SourceTree(source, app_folders.bundled("skills"))
    elif source.kind == "local":
        if not os.path.isdir(source.address):
            raise Refused(f"The source {source.public_address} is gone. Add it from its new place.")
        yield SourceTree(source, Path(source.address))
    else:
        from orchestrator.system.git import fetch  # slow to import, and `validate` is benchmarked

        with tempfile.TemporaryDirectory(prefix="skillful-") as scratch:
            # If a skill at the root does not load, messages call it by this folder's name.
            root = Path(scratch).resolve() / slug(Path(source.address).stem, "source")
            root.mkdir()
            yield SourceTree(source, root, fetch.check_out(source.address, source.ref, root))
