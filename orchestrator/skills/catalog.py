"""All the skills that apply in a folder. Where several share a name, the first one found is used."""

from dataclasses import dataclass
from pathlib import Path

from orchestrator.core.errors import Refused
from orchestrator.core.text import one_line
from orchestrator.opencode import skill_rules, user_config
from orchestrator.opencode.frontmatter import Defect, SkillLoadError
from orchestrator.opencode.tools import Rule
from orchestrator.skills import locations, scan
from orchestrator.skills.names import nearest
from orchestrator.skills.skill import Skill


@dataclass(frozen=True)
class BrokenSkill:
    """A SKILL.md that does not load. OpenCode ignores such a file silently."""

    path: Path
    defect: Defect

    def __str__(self) -> str:
        return f"{self.path}:{self.defect.line}: {self.defect.message}"


class Catalog:
    """The skills found for one folder at one moment. It is safe to share between threads."""

    def __init__(self, folder: Path, agent: str | None) -> None:
        self.folder = folder
        self.agent = agent
        self.copies: list[Skill] = []
        """Every skill that loads, including shadowed and denied ones, in order of precedence."""
        self.broken: list[BrokenSkill] = []
        self._locations, self._rules = self._settings()
        scanner, file_stamps = scan.SkillScanner(), {}
        for location in self._locations:
            for path in scanner.find(str(location.folder), hidden=location.hidden):
                file_stamps[path] = scan.stamp(path)
                try:
                    self.copies.append(Skill.load(Path(path), location))
                except SkillLoadError as error:
                    self.broken.append(BrokenSkill(Path(path), error.defect))
        self._stamps = scanner.stamps | file_stamps
        self._named: dict[str, list[Skill]] = {}
        for skill in self.copies:
            self._named.setdefault(skill.name, []).append(skill)
        winners = (self._named[name][0] for name in sorted(self._named))
        self.skills: list[Skill] = [skill for skill in winners if self.permission(skill) != "deny"]
        """The copy in use of each permitted skill, sorted by name."""

    @classmethod
    def discover(cls, folder: Path, agent: str | None = None) -> "Catalog":
        return cls(folder.resolve(), agent)

    def stale(self) -> bool:
        """Whether a skill or its configuration has changed since discovery. Reads no SKILL.md."""
        if any(scan.stamp(path) != stamp for path, stamp in self._stamps.items()):
            return True
        return self._settings() != (self._locations, self._rules)

    def permission(self, skill: Skill) -> str:
        """Return `allow`, `ask` or `deny`. For `ask`, the caller must ask the user."""
        return skill_rules.decide(self._rules, skill.name, skill.tool_name)

    def copies_of(self, name: str) -> list[Skill]:
        """Return all skills of this name, beginning with the one that is used."""
        return self._named.get(name, [])

    def address(self, skill: Skill) -> str | None:
        """Return a name, with a prefix if needed, that selects this copy, or None if there is none."""
        names = (skill.name, *(f"{prefix}:{skill.name}" for prefix in skill.prefixes))
        return next((name for name in names if self._lookup(name) is skill), None)

    def get(self, name: str) -> Skill | None:
        skill = self._lookup(name)
        return skill if skill and self.permission(skill) != "deny" else None

    def find(self, name: str) -> Skill:
        """Return the skill for `name`, `PREFIX:name` or a folder's path. Raises Refused."""
        if skill := self.get(name):
            return skill
        shown = one_line(name)
        if self._lookup(name):
            who = f" for the agent {self.agent}" if self.agent else ""
            raise Refused(
                f"The skill {shown} is denied{who} by your OpenCode configuration. "
                "Change `permission.skill` or the `skills_*` switch under `tools` to use it."
            )
        bare = name.rpartition(":")[2]
        for broken in self.broken:
            if broken.path.parent.name == bare:
                raise Refused(f"The skill {shown} does not load. {broken}")
        raise Refused(
            f"No skill is named {shown}. {nearest(bare, (skill.name for skill in self.skills))}"
            "`orchestrate skills list` shows them all."
        )

    def _lookup(self, name: str) -> Skill | None:
        prefix, _, bare = name.partition(":")
        found = [skill for skill in self.copies_of(bare) if prefix in skill.prefixes] or self.copies_of(name)
        if not found and name.startswith("/"):
            found = [skill for skill in self.copies if skill.folder == Path(name)]
        return found[0] if found else None

    def _settings(self) -> tuple[list[locations.SkillLocation], list[Rule]]:
        config = user_config.load(self.folder, user_config.top(self.folder))
        return locations.search_order(self.folder, config), skill_rules.rules(self.folder, config, self.agent)
