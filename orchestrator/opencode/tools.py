"""The names of OpenCode's built-in agents and tools, and what a tool call's arguments mean.

Tools are named as in 1.x unless a function says otherwise.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

DEFAULT_AGENT = "build"
PLAN_AGENT = "plan"

SHELL = "bash"
EDIT = "edit"
SKILL = "skill"
QUESTION = "question"
OUTSIDE_PROJECT = "external_directory"
"""The permission that a tool needs for a path outside the project."""
READING = ("read", "grep", "glob")
WRITING = (*READING, EDIT, SHELL)
EDITORS = ("write", EDIT, "multiedit", "patch", "apply_patch")
COMMON = (*WRITING, "write", "task", "webfetch", "websearch")

_NAMES_IN_2X = {SHELL: "shell", "task": "subagent"}
_NAMES_IN_1X = {new: old for old, new in _NAMES_IN_2X.items()}
_SUBJECT_ARGUMENTS = ("command", "url", "pattern", "filePath", "path", "name", "id", "query", "description")
_PATH_IN_PATCH = re.compile(r"(?m)^\s*\*\*\* (?:\w+ File|Move to):(.+)$")


@dataclass(frozen=True)
class Rule:
    """A permission rule. The last one that matches wins."""

    permission: str
    pattern: str
    action: str


def name_in_1x(tool: str) -> str:
    return _NAMES_IN_1X.get(tool, tool)


def name_in(major: int, tool: str) -> str:
    return _NAMES_IN_2X.get(tool, tool) if major > 1 else tool


def subject(arguments: Mapping[str, Any]) -> str:
    """What a tool call is about: its command, address, pattern or path."""
    return str(next((arguments[name] for name in _SUBJECT_ARGUMENTS if name in arguments), ""))


def named_paths(arguments: Mapping[str, Any]) -> Iterator[str]:
    """Every path that a tool call names."""
    for name, value in arguments.items():
        if name in ("filePath", "path", "workdir") and value:
            yield str(value)
        elif name.startswith("patch"):
            yield from (path.strip() for path in _PATH_IN_PATCH.findall(str(value)))


def claude_equivalents(major: int) -> str:
    """A sentence that translates the tool names in a skill that was written for Claude Code."""
    renamed = {
        "Bash": name_in(major, SHELL),
        "Task": name_in(major, "task"),
        "TodoWrite": "a checklist in your reply" if major > 1 else "todowrite",
        "Skill": SKILL,
        "AskUserQuestion": QUESTION,
    }
    pairs = "; ".join(f"{theirs} is {ours}" for theirs, ours in renamed.items())
    return f"Claude's tools here: {pairs}; Read, Write, Edit, Glob, Grep and WebFetch are in lower case."
