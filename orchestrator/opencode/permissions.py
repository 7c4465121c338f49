"""What a session may do: the tools of its role, less whatever the user has denied."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from orchestrator.opencode import user_data
from orchestrator.opencode.tools import (
    EDITORS,
    OUTSIDE_PROJECT,
    READING,
    SHELL,
    WRITING,
    Rule,
    name_in_1x,
    named_paths,
)
from orchestrator.system.files import is_inside


@dataclass(frozen=True)
class AllowedPaths:
    """Where an agent's file tools may go. They run inside the server, where the sandbox does not reach."""

    directory: Path
    scratch: Path
    readable: tuple[Path, ...] = ()
    only_file: Path | None = None
    """If set, no other file may be written. It must be in `scratch`."""

    def refusal(self, tool: str, arguments: dict[str, Any]) -> str | None:
        """Why the tool call is refused, in words for the agent. None if it may go ahead."""
        if arguments.get("background"):
            return "Background commands are off here. End the command with `&` if it must keep running."
        if name_in_1x(tool) not in (*EDITORS, *READING, "list", SHELL):
            return None
        writes = tool in EDITORS
        for named in named_paths(arguments):
            # OpenCode shortens `link/..` without following the link, and 2.x expands `~`.
            spellings = {os.path.join(self.directory, each) for each in (named, os.path.expanduser(named))}
            for path in (*spellings, *map(os.path.normpath, spellings)):
                if writes and self.only_file and os.path.normpath(path) != str(self.only_file):
                    return f"You may write only to {self.only_file}."
                if "\0" in path or not self._allows(path, writes):
                    return (
                        f"{named} is outside your working directory, {self.directory}. Work only in there. A "
                        "shell can also reach what the user has added to `sandbox.read` or `sandbox.write`."
                    )
                if writes and is_inside(path, self.directory / ".git"):
                    return "Leave .git alone: orchestrate makes the commits."
        return None

    def _allows(self, path: str, writes: bool) -> bool:
        folders = [self.directory, self.scratch]
        if not writes:
            folders += self.readable
            # Output of the user's other projects is kept there too, so these folders cannot be listed or searched.
            if os.path.isfile(path):
                folders += user_data.long_output_folders()
        return any(is_inside(path, folder) for folder in folders)


def tools_always_asked_about(user_rules: Sequence[Rule]) -> list[str]:
    """The tools that the user wants to be asked about every time."""
    blanket = [rule for rule in user_rules if rule.pattern == "*"]
    return [tool for tool in WRITING if last_action(blanket, tool, "*") == "ask"]


def last_action(rules: Sequence[Rule], tool: str, subject: str) -> str | None:
    """The action of the rule that decides a call, if any rule matches it."""
    for rule in reversed(rules):
        if fnmatchcase(tool, rule.permission) and fnmatchcase(subject, rule.pattern):
            return rule.action
    return None


def session_rules(
    user_rules: Sequence[Rule],
    tools: Collection[str],
    allowed_paths: AllowedPaths,
    consented: Collection[str],
) -> list[Rule]:
    """The rules that allow only `tools`. A session's rules beat the user's, so theirs are repeated after ours.

    `consented` are the tools whose blanket `ask` the user has answered for this cycle.
    """
    rules = [
        Rule("*", "*", "deny"),
        Rule("doom_loop", "*", "allow"),  # our supervisor stops loops, and nobody is there to be asked
        Rule("invalid", "*", "allow"),  # by this hidden tool, 1.x tells a model that its call was malformed
    ]
    for tool in (*tools, OUTSIDE_PROJECT):
        rules.append(Rule(tool, "*", "allow"))
        for rule in user_rules:
            if fnmatchcase(tool, rule.permission) or fnmatchcase(rule.permission, tool):
                name = rule.permission if fnmatchcase(rule.permission, tool) else tool
                is_answered = tool in consented and (rule.pattern, rule.action) == ("*", "ask")
                rules.append(Rule(name, rule.pattern, "allow" if is_answered else rule.action))
    return rules + [
        Rule(OUTSIDE_PROJECT, f"{f}/*", "allow") for f in (allowed_paths.scratch, *allowed_paths.readable)
    ]
