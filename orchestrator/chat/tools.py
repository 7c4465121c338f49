"""A tool that we offer to the chat model."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from orchestrator.chat.sessions import ChatSession
from orchestrator.core.errors import Refused
from orchestrator.core.text import one_line

TEXT = {"type": "string"}
TEXTS = {"type": "array", "items": TEXT}
OUTPUTS = ("outputPath", "markdownPath", "liveReportPath", "logDir")
"""The arguments by which a `skill_*` tool is told where to write."""


@dataclass(frozen=True)
class ChatToolCall:
    """One call of one of our tools, with checked arguments."""

    id: str
    session: ChatSession
    agent: str
    in_subagent: bool
    arguments: dict[str, Any]
    stop: threading.Event = field(default_factory=threading.Event)
    """Set when the user interrupts it."""


@dataclass(frozen=True)
class NeededPermission:
    """Something that OpenCode's rules, and if they say so the user, must allow first. Named as in 1.x."""

    name: str
    pattern: str = "*"
    always: str = "*"
    """What "allow always" would cover."""


@dataclass(frozen=True)
class ChatTool:
    """A tool: what the model sees of it, what it does, and the permissions that a call needs."""

    description: str
    schema: dict[str, Any]
    run: Callable[[ChatToolCall], str]
    needs: Callable[[ChatToolCall], Sequence[NeededPermission]] = lambda call: ()


def schema(required: dict[str, Any] | None = None, **optional: Any) -> dict[str, Any]:
    properties = {**(required or {}), **optional}
    return {"type": "object", "properties": properties, **({"required": list(required)} if required else {})}


def checked(tool: ChatTool, arguments: object) -> dict[str, Any]:
    """The arguments, with missing and wrongly typed text refused. OpenCode 1.x does not check them."""
    given = {k: v for k, v in arguments.items() if v is not None} if isinstance(arguments, dict) else {}
    if missing := [name for name in tool.schema.get("required", ()) if name not in given]:
        raise Refused(f"Give `{missing[0]}`.")
    for name, value in given.items():
        wanted = tool.schema["properties"].get(name, {})
        if wanted.get("type") == "string" and not isinstance(value, str):
            raise Refused(f"Give `{name}` as a string.")
        if wanted == TEXTS and not (isinstance(value, list) and all(isinstance(v, str) for v in value)):
            raise Refused(f"Give `{name}` as a list of strings.")
        if value not in wanted.get("enum", [value]):
            raise Refused(
                f"`{name}` cannot be {one_line(str(value), 40)}. Give one of: {', '.join(wanted['enum'])}."
            )
    return given


def tagged(tag: str, text: str) -> str:
    """Wrap text in an element that nothing in the text can close."""
    inert = text.replace(f"</{tag}>", f"<\\/{tag}>")
    return f"<{tag}>\n{inert}\n</{tag}>"
