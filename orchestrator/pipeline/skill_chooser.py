"""Choose which of the user's skills an agent is given."""

import threading
from collections.abc import Sequence
from pathlib import Path

from orchestrator.agents.templates import Prompts
from orchestrator.skills.matching import Matcher
from orchestrator.skills.skill import Skill

_EMBEDDING_SECONDS = 20
_METHODS_IN_BRIEFS = ("brainstorming", "writing-plans", "systematic-debugging", "receiving-code-review")


class SkillChooser:
    """Matches text against the user's skills. Safe to share between threads."""

    def __init__(self, prompts: Prompts) -> None:
        self._prompts = prompts
        self._lock = threading.Lock()
        self._matcher: tuple[list[Skill], Matcher] | None = None

    def users_own(self) -> list[Skill]:
        """Those that may be used without asking. The bundled ones are methods, which the roles already have."""
        catalog = self._prompts.catalog
        own = (
            s for s in catalog.skills if all(each.scope != "bundled" for each in catalog.copies_of(s.name))
        )
        return [skill for skill in own if catalog.permission(skill) == "allow"]

    def suggest(self, text: str) -> list[str]:
        with self._lock:
            if not (own := self.users_own()):
                return []
            if not self._matcher or self._matcher[0] != own:
                self._matcher = own, Matcher(own)
                self._matcher[1].wait(_EMBEDDING_SECONDS)
            return self._matcher[1].match(text).suggested

    def readable_folders(self, given: Sequence[Skill] = ()) -> tuple[Path, ...]:
        """The folders of an agent's methods, and of the skills that it is `given`."""
        methods = map(self._prompts.method_skill, _METHODS_IN_BRIEFS)
        folders = {skill.folder for skill in (*methods, *given) if skill}
        return tuple(sorted(folders | self._prompts.methods))
