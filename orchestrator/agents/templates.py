"""Render prompts. What is passed in is data: it is never read as a template."""

import json
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import jinja2

from orchestrator.opencode import user_config
from orchestrator.skills.catalog import Catalog
from orchestrator.skills.skill import Skill
from orchestrator.system import app_folders, files

_INSTRUCTION_FILES = ("AGENTS.md", "CLAUDE.md", "CONTEXT.md")


class Prompts:
    """Renders the agents' prompts from their templates."""

    def __init__(
        self, project: Path, extra_folders: Sequence[Path] = (), role_skills: Sequence[str] = ()
    ) -> None:
        """`extra_folders` are further folders of templates. `role_skills` is the config key of that name."""
        self._role_skills = role_skills
        self._project = project
        self.find_skills()
        folders = [*extra_folders, Path(__file__).with_name("prompts"), app_folders.bundled("_shared")]
        self._templates = jinja2.Environment(
            loader=jinja2.FileSystemLoader(folders),
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
            auto_reload=False,
        )
        self._templates.filters["fenced"] = fenced
        self._templates.filters["quoted"] = partial(json.dumps, ensure_ascii=False)
        # OpenCode would read these from the worktree, after the path that spoils the provider's cache.
        self._templates.globals.update(method=self._method, house_rules=_project_instructions(project))
        self.methods: set[Path] = set()
        """Folders of the skills that prompts have drawn on."""

    def find_skills(self) -> None:
        """Call this again after installing one."""
        self.catalog = Catalog.discover(self._project)

    def render(self, template: str, **values: object) -> str:
        return self._templates.get_template(f"{template}.md").render(values).strip()

    def skills(self, names: Sequence[str]) -> list[Skill]:
        """The named skills that exist, and that the user's OpenCode does not deny."""
        found = (self.catalog.get(name) for name in dict.fromkeys(names))
        return [skill for skill in found if skill and self.catalog.permission(skill) != "deny"]

    def method_skill(self, name: str) -> Skill | None:
        """The skill that gives a role its method: the bundled one, unless the user has chosen their own."""
        if name in self._role_skills:
            return self.catalog.get(name)
        skill = Skill.bundled(name)
        return skill if self.catalog.permission(skill) != "deny" else None

    def _method(self, name: str) -> str:
        """The part of a skill that is addressed to a role, which neither chooses skills nor has a chat."""
        skill = self.method_skill(name)
        if not skill:
            return ""
        self.methods.add(skill.folder)
        text = skill.body_without("When to use", "In a chat")
        return f"{text}\n\n(Files named above are in {skill.folder}.)"


def _project_instructions(project: Path) -> str:
    """The project's instruction file, followed by those that its OpenCode config names."""
    found = [project / name for name in _INSTRUCTION_FILES if (project / name).is_file()]
    paths = dict.fromkeys([*found[:1], *user_config.instruction_files(project)])
    return "\n\n".join(files.read_text(path) for path in paths)


def fenced(text: str, language: str = "") -> str:
    """A code block that nothing in `text` can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`{3,}", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"
