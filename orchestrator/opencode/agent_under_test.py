"""What an eval needs to know of OpenCode's own agents: their tools, their rules and how they load skills."""

import os
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from orchestrator.opencode import binary, tools
from orchestrator.opencode.client import Client, ListedSkill
from orchestrator.opencode.permissions import AllowedPaths, last_action, session_rules
from orchestrator.opencode.tools import Rule
from orchestrator.opencode.user_config import PROJECT_FOLDER

# 1.x turns a malformed call into one of `invalid`, which tells the model what was wrong.
_HARMLESS = (*tools.READING, "list", "skill", "task", "todowrite", "webfetch", "websearch", "invalid")
_SANDBOXED = (tools.SHELL, *tools.EDITORS)
_NEED_A_PERSON = ("question", "plan_enter", "plan_exit")
_LISTING_SECONDS = 10


@dataclass(frozen=True)
class AgentToolCall:
    """A tool call, with the tool named as in 1.x on either major version."""

    tool: str
    subject: str
    """Its command, address, path or pattern."""

    @classmethod
    def of(cls, tool: str, arguments: dict[str, Any]) -> "AgentToolCall":
        return cls(tools.name_in_1x(tool), tools.subject(arguments))

    @property
    def may_change_files(self) -> bool:
        return self.tool not in _HARMLESS

    @property
    def starts_subagent(self) -> bool:
        return self.tool == "task"

    def is_allowed(self, mcp_servers: Collection[str]) -> bool:
        """Any other tool is the user's own, which runs inside the server and so outside the sandbox."""
        if self.tool in (*_HARMLESS, *_SANDBOXED):
            return True
        return bool(mcp_servers) and self.tool.startswith(("execute", *(f"{name}_" for name in mcp_servers)))

    def loads(self, skill: ListedSkill, directory: Path) -> bool:
        """Reading a SKILL.md counts as loading it."""
        if self.tool == tools.SKILL:
            return self.subject == skill.id
        if self.tool == "read":
            return os.path.normpath(directory / self.subject) == str(skill.path)
        return self.tool == tools.SHELL and str(skill.path) in self.subject


def eval_launch_options(folder: Path, name: str, plugins: Sequence[str]) -> dict[str, Any]:
    """For a server whose agents see what a user's would. It keeps its sessions in `folder`."""
    major = binary.find().major
    if not plugins and major == 1:
        plugins = [Path(__file__).with_name("only_our_skills.js").as_uri()]
    return {
        "database": folder / f"sessions-{name}-v{major}.db",
        "plugins": plugins,
        "lean_tools": False,
        "project_agents": True,
        # Our copies lie outside the project, so that a search of it finds none. Plugins install theirs inside.
        "skill_paths": ("../skills", f"{PROJECT_FOLDER}/skills"),
    }


def wait_for_skill(client: Client, directory: Path, name: str | None) -> list[ListedSkill]:
    """The listed skills. 2.x finds them in the background, so it is given time to list `name`."""
    deadline = time.monotonic() + (_LISTING_SECONDS if client.loads_in_background else 0)
    while True:
        listed = client.skills(directory)
        if name is None or any(each.name == name for each in listed) or time.monotonic() > deadline:
            return listed
        time.sleep(0.02)


def unattended_rules(own_rules: Sequence[Rule], consented: Sequence[str], paths: AllowedPaths) -> list[Rule]:
    """The session rules for one of OpenCode's own agents, when nobody is there to answer it."""
    # All but the first, which denies every tool: a child session would inherit that and nothing else.
    rules = session_rules(own_rules, consented, paths, consented)[1:]
    return rules + [Rule(tool, "*", "deny") for tool in _NEED_A_PERSON]


def denies_skill(rules: Sequence[Rule], skill: ListedSkill) -> bool:
    return last_action(rules, tools.SKILL, skill.id) == "deny"
