"""The skill under test, its rivals (the other skills that the agent sees), and copies of them for jobs."""

import os
import posixpath
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from orchestrator.core.errors import Refused
from orchestrator.core.text import clip, decoded
from orchestrator.evals import descriptions
from orchestrator.evals.jobs import EvalFile, SkillCopy, SkillSet
from orchestrator.opencode import frontmatter
from orchestrator.opencode.frontmatter import FILE_NAME
from orchestrator.skills import bundle, fragments, names
from orchestrator.skills.catalog import Catalog
from orchestrator.skills.skill import Skill
from orchestrator.system import app_folders, files
from orchestrator.system.project import locate

BUNDLE_BYTES = 25 * files.MEGABYTE
_RIVAL_CHARACTERS = 6000


@dataclass(frozen=True)
class SkillUnderTest:
    """The skill that is measured, with the catalog of the user's other skills."""

    skill: Skill
    catalog: Catalog

    @classmethod
    def find(cls, given: str | Path, folder: Path) -> "SkillUnderTest":
        """Find a skill by its folder, its SKILL.md or, if it is installed, its name."""
        catalog = Catalog.discover(folder)
        path = Path(os.path.abspath(folder / os.path.expanduser(given)))
        path = path if path.name == FILE_NAME else path / FILE_NAME
        if not os.path.lexists(path):
            if isinstance(given, Path) or "/" in given or given.startswith("."):
                raise Refused(
                    f"There is no {FILE_NAME} in {path.parent}. Give a skill's folder, or its name."
                )
            return cls(catalog.find(given), catalog)
        try:
            return cls(Skill.load(path), catalog)
        except frontmatter.SkillLoadError as error:
            raise Refused(f"OpenCode would not load {path}. {error}") from None

    @property
    def name(self) -> str:
        return self.skill.name

    @property
    def workspace(self) -> Path:
        """The folder for results. It is never beside an installed skill, where OpenCode would scan it for skills."""
        name = f"{names.canonical(self.name) or 'skill'}-workspace"
        if self._installed_scope():
            return Path(locate(str(self.catalog.folder)).skillful("evals", name))
        return self.skill.folder.parent / name

    def make_workspace(self, workspace: Path | None) -> Path:
        """The workspace, made if need be. A new one is private to the user, and ignored by git."""
        workspace = workspace or self.workspace
        if files.is_inside(workspace, self.skill.folder):
            raise Refused(f"{workspace} lies inside the skill, and would be tested with it. Choose another.")
        if not workspace.exists():
            app_folders.make_private(workspace)
            files.write_text(workspace / ".gitignore", "*\n")
        return workspace

    def hidden(self, workspace: Path | None = None) -> tuple[str, ...]:
        """Where an agent could find the skill, its evals or earlier answers."""
        folders = {self.skill.folder, *(twin.folder for twin in self.catalog.copies_of(self.name))}
        return tuple(sorted(str(each) for each in {*folders, workspace or self.workspace}))

    def copy(self, description: str | None = None, whole: bool = True) -> SkillCopy:
        """The skill as it would be installed, without the `evals` folder, which holds the answers."""
        text = _with_fragments(self.skill, frontmatter.read_text(self.skill.path))
        if description is not None:
            text = descriptions.replaced(text, description)
        copies = [EvalFile(path=FILE_NAME, content=text.encode())]
        for file in gather(self.skill.folder, skip=(FILE_NAME, "evals", ".venv")) if whole else ():
            if file.path.endswith(".md") and b"<!-- include:" in file.content:
                text = _with_fragments(self.skill, frontmatter.decode(file.content))
                file = file.model_copy(update={"content": text.encode()})
            copies.append(file)
        return _copy(self.skill, *copies)

    def rivals(self) -> list[Skill]:
        return rivals(self.catalog, self.name, bundled=self._installed_scope() == "bundled")

    def skill_set(self, description: str | None = None, whole: bool = True, alone: bool = False) -> SkillSet:
        return to_skill_set(
            [self.copy(description, whole), *map(shortened_copy, [] if alone else self.rivals())]
        )

    def _installed_scope(self) -> str | None:
        real = os.path.realpath(self.skill.path)
        return next(
            (s.scope for s in self.catalog.copies_of(self.name) if os.path.realpath(s.path) == real), None
        )


def rivals(catalog: Catalog, name: str, bundled: bool = False) -> list[Skill]:
    """The other skills that OpenCode lists here."""
    return [
        skill
        for skill in catalog.skills
        if skill.name != name and (skill.location.native or (bundled and skill.scope == "bundled"))
    ]


def shortened_copy(skill: Skill) -> SkillCopy:
    """A rival comes with a shortened SKILL.md and no other file, to keep jobs small."""
    text = f"{skill.document.header}\n---\n{clip(skill.body(), _RIVAL_CHARACTERS)}\n"
    return _copy(skill, EvalFile(path=FILE_NAME, content=text.encode()))


def to_skill_set(copies: Iterable[SkillCopy]) -> SkillSet:
    """Keeps the first skill of each name, and gives each a folder of its own."""
    named: dict[str, SkillCopy] = {}
    folders = set()
    for copy in copies:
        folder = f"{copy.folder}-{len(named)}" if copy.folder in folders else copy.folder
        folders.add(folder)
        named.setdefault(copy.name, copy.model_copy(update={"folder": folder}))
    return SkillSet(skills=tuple(named.values()))


def gather(path: Path, under: str = "", skip: tuple[str, ...] = ()) -> list[EvalFile]:
    """Read a file or a folder's files, with paths that begin with `under`. Links that lead out are refused."""
    sources = {under: path}
    if path.is_dir():
        entries = (entry for entry in bundle.entries(path) if entry.name.partition("/")[0] not in skip)
        sources = {posixpath.join(under, decoded(e.name)): Path(e.path) for e in entries}
    for source in sources.values():
        if not (source.is_file() and files.is_inside(source, path)):
            raise Refused(
                f"{source} is not a plain file inside {path}. Replace it with a copy, or remove it."
            )
    if sum(source.stat().st_size for source in sources.values()) > BUNDLE_BYTES:
        raise Refused(
            f"{path} is larger than the limit of {BUNDLE_BYTES // files.MEGABYTE} MB for an eval. "
            "Take the large files out."
        )
    return [
        EvalFile(path=name, content=source.read_bytes(), executable=os.access(source, os.X_OK))
        for name, source in sources.items()
    ]


def _copy(skill: Skill, *contents: EvalFile) -> SkillCopy:
    return SkillCopy(name=skill.name, folder=names.canonical(skill.name) or "skill", files=contents)


def _with_fragments(skill: Skill, text: str) -> str:
    shared = fragments.folder_for(skill.folder) if fragments.INCLUDE.search(text) else None
    return fragments.resolve(text, shared) if shared else text
