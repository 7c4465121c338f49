"""The skills that a chat can use: find them, match them against messages, and give their text."""

import os
import threading
from collections.abc import Collection
from pathlib import Path

from orchestrator.chat.bootstrap import clip_to_bytes
from orchestrator.chat.sessions import SessionMemory
from orchestrator.chat.tools import tagged
from orchestrator.core.errors import OrchestrateError
from orchestrator.core.text import first_few, one_line
from orchestrator.opencode import tools
from orchestrator.skills.catalog import Catalog
from orchestrator.skills.matching import Matcher
from orchestrator.skills.skill import Skill
from orchestrator.system import diagnostic_log

_SUPERPOWERS = "OPENCODE_AGENT_SKILLS_SUPERPOWERS_MODE"
_FILES_LISTED = 60
_RESTORED_LIMIT = 60_000
"""Characters of skills to put back after a compaction. More could cause the next one."""


class SkillLibrary:
    """Keeps each agent's catalog and the matcher loaded, and refreshes them when a skill changes."""

    def __init__(self, folder: str, major: int) -> None:
        self._folder = Path(folder)
        self._major = major
        self._catalogs: dict[str, Catalog] = {}
        self._matcher: Matcher | None = None
        self._matched: list[tuple[Path, str]] = []
        self._matched_from: Catalog | None = None
        self._lock = threading.RLock()

    def catalog(self, agent: str) -> Catalog:

        with self._lock:
            if agent not in self._catalogs or self._catalogs[agent].stale():
                self._catalogs[agent] = Catalog.discover(self._folder, agent or None)
            return self._catalogs[agent]

    def matcher(self, catalog: Catalog) -> Matcher:
        """The matcher for these skills. It is reused while the skills stay the same, whichever agent asks."""

        with self._lock:
            if self._matcher and catalog is self._matched_from:
                return self._matcher
            wanted = [(skill.path, skill.description + skill.document.body) for skill in catalog.skills]
            if not self._matcher or wanted != self._matched:
                if self._matcher:
                    self._matcher.close()
                self._matcher, self._matched = Matcher(catalog.skills), wanted
            self._matched_from = catalog
            return self._matcher

    def suggest(self, memory: SessionMemory, agent: str, message: str, text: str) -> None:
        catalog = self.catalog(agent)
        known = {*memory.suggested, *memory.loaded, *(["using-superpowers"] if _superpowers() else [])}
        if names := [name for name in self.matcher(catalog).match(text).suggested if name not in known]:
            listed = [
                clip_to_bytes(f"- {name}: {catalog.find(name).description}", len(name) + 110)
                for name in names
            ]
            advice = "The user cannot see this. If one of these fits the request, load it with use_skill."
            memory.suggested += names
            memory.suggestions[message] = tagged("skill-suggestions", "\n".join((advice, *listed)))

    def full_text(self, skill: Skill) -> str:
        scripts = skill.scripts()
        others = [name for name in skill.files() if name not in scripts]
        head = [f"Skill: {one_line(skill.name)} ({skill.scope})", f"Base directory: {skill.folder}"]
        for label, names in (
            ("Scripts, for run_skill_script", scripts),
            ("Files, for read_skill_file", others),
        ):
            head += [f"{label}: {first_few(names, _FILES_LISTED)}"] if names else []
        return tagged("skill", "\n".join((*head, tools.claude_equivalents(self._major), "", skill.body())))

    def skills_to_restore(
        self, memory: SessionMemory, agent: str, calls: Collection[str], top_level: bool
    ) -> list[str]:
        """The texts of loaded skills whose tool results are no longer among `calls`, as after a compaction."""
        gone = [(name, folder) for name, (folder, call) in memory.loaded.copy().items() if call not in calls]
        if top_level and _superpowers() and "using-superpowers" not in memory.loaded:
            gone.append(("using-superpowers", "using-superpowers"))
        texts, room = [], _RESTORED_LIMIT
        for name, address in reversed(gone):
            try:
                skill = self.catalog(agent).get(address)
                text = self.full_text(skill) if skill else ""
            except OrchestrateError:
                diagnostic_log.note_ignored("loading a skill again")
                continue
            if len(text) > room:
                text = f"The skill {one_line(name)} was loaded earlier. Load it again with use_skill if you need it."
            texts += [text] if text else []
            room -= len(text)
        return texts[::-1]


def _superpowers() -> bool:
    return os.environ.get(_SUPERPOWERS, "").lower() == "true"
