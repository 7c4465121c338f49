"""Commands that speak for the user are refused in a shell that a chat's model is driving."""

import os

from orchestrator.core.errors import Refused

CHAT_VARIABLE = "ORCHESTRATE_CHAT"
"""The plugin sets this in every shell of a chat."""


def in_chat() -> bool:
    return bool(os.environ.get(CHAT_VARIABLE))


def require_human(what: str) -> None:
    if in_chat():
        raise Refused(
            f"{what} is for the user to decide, so it is refused in a chat's shell. Use the orchestrate tool, "
            "which asks them, or let them run the command in a terminal of their own."
        )
