"""Observe the agent under test: what it calls, which skills it loads, and when to stop it."""

import json
from collections.abc import Sequence
from typing import Any

from orchestrator.agents.templates import fenced
from orchestrator.core.config import Config
from orchestrator.core.dispatch import Usage, total
from orchestrator.core.errors import Misconfigured, RunPaused
from orchestrator.core.text import clip, one_line
from orchestrator.evals.jobs import ObservedCall, Trial
from orchestrator.evals.scratch_projects import ScratchProject
from orchestrator.opencode.api import (
    AgentToolCall,
    Server,
    Session,
    denies_skill,
    tools_always_asked_about,
    unattended_rules,
)
from orchestrator.opencode.tools import SKILL, Rule

_STEP_CHARACTERS = 4000
_TRANSCRIPT_CHARACTERS = 100_000


class TrialObserver:
    """Records one trial's tool calls, and ends the trial once it has its answer."""

    def __init__(self, server: Server, config: Config, trial: Trial, project: ScratchProject) -> None:
        self._server, self._config, self._trial, self._project = server, config, trial, project
        self.agent = trial.agent
        self.limits = config.limits.model_copy(
            update={"minutes": trial.seconds / 60} if trial.seconds else {}
        )
        self.rules: Sequence[Rule] = self._session_rules()
        self.calls: list[ObservedCall] = []
        self.has_seen_enough = self.cut_short = self._has_subagents = False

    def begin(self, session: Session) -> None:
        self._session = session
        self.calls = []
        self.has_seen_enough = self.cut_short = self._has_subagents = False
        self._project.reset(self._trial.files)

    def check_tool(self, tool: str, arguments: dict[str, Any]) -> str | None:
        trial, call = self._trial, AgentToolCall.of(tool, arguments)
        subject = one_line(call.subject.replace("\n", " ; "), 500)
        self.calls.append(ObservedCall(tool=call.tool, subject=subject, skill=self._skill_loaded_by(call)))
        self._project.is_dirty |= call.may_change_files
        self._has_subagents |= call.starts_subagent
        if any(each.skill == trial.skill for each in self.calls):
            self.has_seen_enough = trial.goal == "load"
        elif trial.patience is not None and len(self.calls) >= trial.patience:
            self.has_seen_enough = self.cut_short = True
        if trial.plugins or call.is_allowed(self._config.mcp):
            return None
        return f"`{call.tool}` is off here. Do without it."

    def usage(self) -> Usage | None:
        client = self._server.client()
        return total(filter(None, map(client.usage, self._sessions())))

    def was_disturbed(self) -> bool:
        """Only a trigger trial is repeated after a broken reply. A whole task costs too much to repeat."""
        return self._trial.goal == "load" and self._server.client().was_cut(self._session)

    def transcript(self) -> tuple[str, int]:
        """The transcript as Markdown, and the number of tool calls that failed."""
        blocks, failed = [], 0
        for session in self._sessions():
            blocks.append("# The agent" if session.id == self._session.id else "# A subagent")
            for step in self._server.client().transcript(session):
                failed += step.failed
                text = clip(step.text, _STEP_CHARACTERS)
                if step.tool:
                    asked = clip(json.dumps(step.arguments, ensure_ascii=False), _STEP_CHARACTERS)
                    title = f"{step.tool} (failed)" if step.failed else step.tool
                    text = f"## {title}\n\n{fenced(asked)}\n\n{fenced(text)}"
                blocks.append(text)
        return clip("\n\n".join(blocks), _TRANSCRIPT_CHARACTERS), failed

    def _sessions(self) -> list[Session]:
        return self._server.client().session_tree(self._session) if self._has_subagents else [self._session]

    def _skill_loaded_by(self, call: AgentToolCall) -> str:
        for skill in self._project.listed:
            if call.loads(skill, self._project.allowed_paths.directory):
                return "" if Rule(SKILL, skill.id, "deny") in self.rules else skill.name
        return ""

    def _session_rules(self) -> list[Rule]:
        trial, project = self._trial, self._project
        tools = tools_always_asked_about(project.rules)
        if tools and trial.goal != "load" and not trial.has_consent:
            raise RunPaused(
                "permission",
                f"Your OpenCode configuration asks before each use of {', '.join(tools)}, and nobody can answer "
                "during an eval. Add --yes to allow that in the scratch projects.",
            )
        consented = tools if trial.has_consent else []
        rules = unattended_rules(project.rules, consented, project.allowed_paths)
        for each in project.listed:
            if not (each.built_in or trial.plugins or each.path.is_relative_to(project.skills)):
                rules.append(Rule(SKILL, each.id, "deny"))
            elif each is project.copy_of(trial.skill):
                if denies_skill(project.rules, each):
                    raise Misconfigured(
                        f"Your OpenCode configuration denies the skill {one_line(each.id)} to the agent {self.agent}, "
                        "so it could never load. Change `permission.skill`, or choose another agent with --agent."
                    )
                # By running the eval, the user has allowed this skill.
                rules.append(Rule(SKILL, each.id, "allow"))
        return rules
