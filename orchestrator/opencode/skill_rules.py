"""Which skills the user's OpenCode configuration allows, overall and for one agent."""

import json
import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from orchestrator.core.errors import Misconfigured
from orchestrator.core.text import one_line
from orchestrator.opencode import frontmatter, user_config
from orchestrator.opencode.tools import Rule


def rules(folder: Path, config: dict[str, Any], agent: str | None) -> list[Rule]:
    """Collect the rules in order. The last one that matches decides."""
    extra = user_config.parse(os.environ.get("OPENCODE_PERMISSION", ""), "OPENCODE_PERMISSION")
    sections = [config, {"permission": extra}]
    if agent:
        sections += [_as_dict(_as_dict(config.get(key)).get(agent)) for key in ("mode", "agent", "agents")]
        sections += _agent_files(folder, agent)
    return [rule for section in sections for rule in _rules_in(section)]


def decide(rules: list[Rule], name: str, own_tool: str) -> str:
    """`allow`, `ask` or `deny`: the stricter of the skill permission and the skill's `skills_*` switch."""
    tools = (own_tool, tool_name(name))
    permission = switch = "allow"
    for rule in rules:
        if _matches("skill", rule.permission):
            if _matches(name, rule.pattern):
                permission = rule.action
        elif rule.permission.startswith("skills") and any(_matches(tool, rule.permission) for tool in tools):
            switch = rule.action
    return next((action for action in ("deny", "ask") if action in (permission, switch)), "allow")


def tool_name(skill_path: str) -> str:
    """The name that the opencode-skills plugin gave the tool of the skill at this relative path."""
    return "skills_" + re.sub(r"[/-]", "_", skill_path)


def how_to_deny(name: str) -> str:
    rule = json.dumps({"permission": {"skill": {name: "deny"}}}, ensure_ascii=False)
    return f"To switch it off, add this to opencode.json: {one_line(rule)}"


def _matches(text: str, pattern: str) -> bool:
    return fnmatchcase(text, pattern.replace("[", "[[]"))  # OpenCode's only wildcards are * and ?


def _rules_in(section: dict[str, Any]) -> Iterator[Rule]:
    for tool, enabled in _as_dict(section.get("tools")).items():
        yield Rule(tool, "*", "allow" if enabled else "deny")
    for tool, actions in _patterns(section.get("permission")).items():
        yield from (Rule(tool, pattern, str(action)) for pattern, action in _patterns(actions).items())
    listed = section.get("permissions")  # the 2.x form
    for rule in map(_as_dict, listed if isinstance(listed, list) else ()):
        yield Rule(str(rule.get("action")), str(rule.get("resource", "*")), str(rule.get("effect")))


def _agent_files(folder: Path, agent: str) -> Iterator[dict[str, Any]]:
    for base in reversed(user_config.config_folders(folder)):
        for path in (base / kind / f"{agent}.md" for kind in ("agent", "agents")):
            if not os.path.isfile(path):
                continue
            try:
                text = frontmatter.read_text(path)
                if text.removeprefix(frontmatter.BOM).startswith("---"):
                    yield frontmatter.split(text).fields
            except frontmatter.SkillLoadError as error:
                raise Misconfigured(f"Cannot read the permissions in {path}. {error}") from None


def _patterns(value: object) -> dict[str, Any]:
    return {"*": value} if isinstance(value, str) else _as_dict(value)


def _as_dict(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
