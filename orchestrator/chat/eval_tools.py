"""Offer the `skill_*` tools of the evals in the chat."""

import os
from pathlib import Path

from pydantic import BaseModel, ValidationError

from orchestrator.chat.tools import OUTPUTS, ChatTool, ChatToolCall, NeededPermission
from orchestrator.core.errors import Refused
from orchestrator.evals.chat_tools import TOOLS, EvalTool
from orchestrator.opencode import tools
from orchestrator.system.files import is_inside
from orchestrator.system.project import locate


def offered(folder: str) -> dict[str, ChatTool]:
    return {name: _chat_tool(name, tool, folder) for name, tool in TOOLS.items()}


def _chat_tool(name: str, tool: EvalTool[BaseModel], folder: str) -> ChatTool:
    def parsed(call: ChatToolCall) -> BaseModel:
        if any("\0" in value for value in call.arguments.values() if isinstance(value, str)):
            raise Refused("An argument holds a null byte. Remove it.")
        try:
            return tool.arguments.model_validate(call.arguments)
        except ValidationError as error:
            faults = (f"`{'.'.join(map(str, each['loc']))}`: {each['msg']}." for each in error.errors())
            raise Refused(" ".join((*faults, "Correct that, and call it again."))) from None

    def needs(call: ChatToolCall) -> list[NeededPermission]:
        """Writing where the model says takes the same permission as an edit there."""
        needed, root = [NeededPermission(name)], locate(folder).root
        for named in parsed(call).model_dump(include=set(OUTPUTS), exclude_none=True).values():
            path = os.path.realpath(os.path.join(folder, os.path.expanduser(named)))
            if not is_inside(path, root):
                around = os.path.join(os.path.dirname(path), "*")
                needed.append(NeededPermission(tools.OUTSIDE_PROJECT, around, around))
            needed.append(NeededPermission(tools.EDIT, os.path.relpath(path, root)))
        return needed

    return ChatTool(
        tool.description,
        tool.arguments.model_json_schema(),
        lambda call: tool.run(parsed(call), Path(folder)),
        needs,
    )
