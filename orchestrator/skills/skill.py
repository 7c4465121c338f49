"""One skill on disk, and what can be done with it."""

import os
import shlex
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator.core.errors import Refused
from orchestrator.core.text import one_line
from orchestrator.opencode import frontmatter, skill_rules
from orchestrator.skills import bundle, fragments, markdown
from orchestrator.skills.locations import Scope, SkillLocation, bundled_location
from orchestrator.skills.names import nearest
from orchestrator.system import app_folders
from orchestrator.system.files import is_inside, read_text

if TYPE_CHECKING:
    from orchestrator.system.processes import ProcessResult

RUN_SECONDS = 120.0


@dataclass(frozen=True)
class Skill:
    """A skill that loads: its SKILL.md, and the files and scripts beside it."""

    name: str
    description: str
    path: Path
    """Its SKILL.md."""
    location: SkillLocation
    document: frontmatter.SkillDocument = field(repr=False, compare=False)

    @classmethod
    def load(cls, path: Path, location: SkillLocation | None = None) -> "Skill":
        """Read a SKILL.md. Raises SkillLoadError."""
        document = frontmatter.read(path)
        location = location or SkillLocation(path.parent.parent, "project")
        return cls(document.name, document.description or "", path, location, document)

    @classmethod
    def bundled(cls, name: str) -> "Skill":
        """The copy that comes with orchestrate, whatever else is installed."""
        location = bundled_location()
        return cls.load(location.folder / name / frontmatter.FILE_NAME, location)

    @property
    def folder(self) -> Path:
        return self.path.parent

    @property
    def scope(self) -> Scope:
        return self.location.scope

    @property
    def is_bundled(self) -> bool:
        """Whether it is orchestrate's own copy, even if it was found through a link or `skills.paths`."""
        return self.scope == "bundled" or is_inside(self.folder, app_folders.bundled("skills"))

    @property
    def prefixes(self) -> tuple[str, ...]:
        """The prefixes that can select this copy as `PREFIX:name`."""
        namespace = self.document.metadata.get("namespace")
        scope = "skillful" if self.scope == "bundled" else self.scope
        return (scope, *([namespace] if isinstance(namespace, str) else []), *self.location.labels)

    @property
    def offered(self) -> bool:
        """Whether it may be suggested to a model that did not ask for it."""
        return bool(self.description) and self.document.fields.get("disable-model-invocation") is not True

    @property
    def tool_name(self) -> str:
        """The name of its own `skills_*` tool."""
        inside = os.path.relpath(self.folder, self.location.folder)
        return skill_rules.tool_name(self.folder.name if inside == "." else inside)

    def body(self) -> str:
        """The instructions as they were when the skill was found."""
        return self._with_fragments(self.document.body).replace("\r\n", "\n").strip("\n")

    def body_without(self, *headings: str) -> str:
        """The instructions, less the `##` sections that have these headings."""
        return markdown.without_sections(self.body(), headings)

    def files(self) -> list[str]:
        """Paths inside the folder, other than SKILL.md."""
        return [
            entry.name
            for entry in bundle.entries(self.folder)
            if entry.name != frontmatter.FILE_NAME
            and (entry.is_file or (os.path.isfile(entry.path) and is_inside(entry.path, self.folder)))
        ]

    def scripts(self) -> list[str]:
        """The files that `run` accepts."""
        return [entry.name for entry in bundle.entries(self.folder) if entry.is_script]

    def script_path(self, script: str) -> str:
        """The file that `run` takes this name to mean. It looks in scripts/ too."""
        files = self.files()
        return f"scripts/{script}" if script not in files and f"scripts/{script}" in files else script

    def read(self, name: str) -> str:
        text = read_text(self._file(name))
        return self._with_fragments(text) if name.endswith(".md") else text

    def run(
        self,
        script: str,
        arguments: Sequence[str] = (),
        seconds: float = RUN_SECONDS,
        stop: threading.Event | None = None,
    ) -> "ProcessResult":
        """Run one of the skill's scripts in the skill's folder, with no shell and no input."""
        from orchestrator.system import processes  # slow to import, and `validate` is benchmarked

        command = bundle.command_for(self._file(self.script_path(script)))
        if any("\0" in argument for argument in arguments):
            raise Refused("An argument holds a null byte. Remove it.")
        return processes.run([*command, *arguments], self.folder.absolute(), seconds, stop=stop)

    def _file(self, name: str) -> Path:
        path = self.folder.absolute() / name
        if "\0" in name or not is_inside(path, self.folder):
            raise Refused(f"{one_line(name)} lies outside the skill {self.name}. Name a file inside it.")
        if not os.path.isfile(path):
            raise Refused(
                f"{self.name} has no file {one_line(name)}. {nearest(name, self.files())}"
                f"`orchestrate skills show {shlex.quote(self.name)}` lists its files."
            )
        return path

    def _with_fragments(self, text: str) -> str:
        """Resolve a bundled skill's include lines. Installing resolves those of other skills."""
        return fragments.resolve(text, app_folders.bundled(fragments.FOLDER)) if self.is_bundled else text
