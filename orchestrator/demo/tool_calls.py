"""Translate a script's tool calls into the tools that a request offers, which differ by model and version."""

import json
from collections.abc import Mapping
from typing import Any

from orchestrator.demo.exchange import Call
from orchestrator.demo.formats import WireCall, new_id
from orchestrator.opencode.tools import name_in

_ARGUMENT_NAMES_IN_V2 = {"filePath": "path", "name": "id", "subagent_type": "agent"}
_PATCH_TOOLS = ("apply_patch", "patch")


def translate(call: Call, offered: Mapping[str, Mapping[str, Any]]) -> WireCall:
    name = _offered_name(call.tool, offered)
    if isinstance(call.arguments, str):
        return WireCall(new_id("call"), name, call.arguments)
    if name in _PATCH_TOOLS and call.tool not in _PATCH_TOOLS:
        return WireCall(new_id("call"), name, json.dumps({"patchText": _as_patch(call.arguments)}))
    known = offered.get(name, {}).get("parameters", {}).get("properties", {})
    arguments = {}
    for key, value in call.arguments.items():
        renamed = _ARGUMENT_NAMES_IN_V2.get(key, key)
        arguments[renamed if key not in known and renamed in known else key] = value
    return WireCall(new_id("call"), name, json.dumps(arguments))


def _offered_name(tool: str, offered: Mapping[str, Any]) -> str:
    """OpenCode gives GPT models a patch tool in place of `write` and `edit`."""
    others = _PATCH_TOOLS if tool in ("write", "edit") else (name_in(2, tool),)
    return next((name for name in (tool, *others) if name in offered), tool)


def _as_patch(arguments: Mapping[str, Any]) -> str:
    """The arguments of `write` or `edit` as a patch. An edit must replace whole lines."""
    if "content" in arguments:
        lines = [f"*** Add File: {arguments['filePath']}", *_prefixed("+", arguments["content"])]
    else:
        change = [*_prefixed("-", arguments["oldString"]), *_prefixed("+", arguments["newString"])]
        lines = [f"*** Update File: {arguments['filePath']}", "@@", *change]
    return "\n".join(["*** Begin Patch", *lines, "*** End Patch"])


def _prefixed(sign: str, text: str) -> list[str]:
    return [sign + line for line in text.removesuffix("\n").split("\n")]
