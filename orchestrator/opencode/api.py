"""All that other packages use to start an OpenCode server and to talk to it."""

from orchestrator.opencode.agent_under_test import (
    AgentToolCall,
    denies_skill,
    eval_launch_options,
    unattended_rules,
    wait_for_skill,
)
from orchestrator.opencode.client import Client, ListedSkill, Session, TurnResult
from orchestrator.opencode.launch import Launch, key_variables
from orchestrator.opencode.permissions import AllowedPaths, session_rules, tools_always_asked_about
from orchestrator.opencode.providers import ProviderListing
from orchestrator.opencode.server import Server
from orchestrator.opencode.user_data import private_paths, recent_models

__all__ = [
    "AgentToolCall",
    "AllowedPaths",
    "Client",
    "Launch",
    "ListedSkill",
    "ProviderListing",
    "Server",
    "Session",
    "TurnResult",
    "denies_skill",
    "eval_launch_options",
    "key_variables",
    "private_paths",
    "recent_models",
    "session_rules",
    "tools_always_asked_about",
    "unattended_rules",
    "wait_for_skill",
]
