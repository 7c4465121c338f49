"""Refuse tool calls of the chat's model that would bypass the pipeline. This catches mistakes, not attacks."""

import os
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from orchestrator.chat import shell
from orchestrator.chat.consent import CHAT_VARIABLE
from orchestrator.chat.handoff_status import HandoffStatus, is_running, text_or_error
from orchestrator.chat.sessions import SessionMemory
from orchestrator.chat.tools import OUTPUTS
from orchestrator.chat.wording import ChatWording
from orchestrator.core.advice import Command
from orchestrator.core.errors import Refused
from orchestrator.core.handoff import Handoff
from orchestrator.opencode import tools
from orchestrator.system import files
from orchestrator.system.handoffs import HANDOFF
from orchestrator.system.project import DEFAULT_CYCLE, Project, locate

_UNAPPROVED = {"design": "spec", "spec": "plan"}
_CHANGES_THE_VARIABLE = re.compile(rf"(?:unset|-u)\s*{CHAT_VARIABLE}\b|\b{CHAT_VARIABLE}=")
_MOVES_WORK = {"merge", "push", "pull", "rebase", "cherry-pick", "reset", "update-ref", "-D", "--force", "-f"}
_HANDOFF_IS_OURS = (
    "Only orchestrate writes the handoff and its record. The phase moves when a gate is passed."
)


class ChatGates:
    """Checks each tool call of the chat's model before it runs, and the handoff after it."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._before: dict[str, tuple[str | None, str | None]] = {}
        """The handoff and its recorded copy, as each running command found them."""

    @property
    def _project(self) -> Project:
        return locate(self._folder)

    def before(self, memory: SessionMemory, call: str, tool: str, arguments: Mapping[str, Any]) -> None:
        """Raises Refused."""
        if tool in tools.EDITORS or tool.startswith("skill_"):
            outputs = [str(arguments[name]) for name in OUTPUTS if arguments.get(name)]
            for path in (*tools.named_paths(arguments), *outputs):
                self._check_write(memory, os.path.join(self._folder, os.path.expanduser(path)))
        elif tools.name_in_1x(tool) == tools.SHELL:
            folder = os.path.join(self._folder, str(arguments.get("workdir") or ""))
            line = str(arguments.get("command", ""))
            commands = list(shell.commands(line, folder))
            for command in commands:
                self._check_decision(command, line)
                for path in command.written():
                    self._check_write(memory, path)
            # The Skillful plugin's handoff may be tracked, and then switching branches rightly changes it.
            if not any(command.program == "git" and command.words[1:2] != ["status"] for command in commands):
                self._before[call] = self._handoffs()
        elif tool == "run_skill_script":
            self._before[call] = self._handoffs()

    def after(self, call: str) -> str | None:
        """If the tool call changed the handoff's state after all, undo that and return a note for the model."""
        if call not in self._before:
            return None
        (old, recorded), (new, recorded_now) = self._before.pop(call), self._handoffs()
        if (
            new is None
            or _state_in(new) == _state_in(old)
            or recorded != recorded_now
            or is_running(self._project)
        ):
            return None
        path, aside = self._project.skillful(HANDOFF), f"drafts/handoff-{time.time_ns()}.md"
        os.renames(path, self._project.skillful(aside))
        if old is not None:
            files.write_text(path, old)
        undone = f"The command changed the handoff's state. That is undone, and kept as .skillful/{aside}."
        return f"{undone} {_HANDOFF_IS_OURS}"

    def _cycles(self) -> list[Project]:
        checkout = self._project
        return [checkout.with_cycle(name) for name in dict.fromkeys((DEFAULT_CYCLE, *checkout.cycle_names()))]

    def _check_write(self, memory: SessionMemory, path: str) -> None:
        checkout = self._project
        if "\0" in path:
            return  # no tool can write there
        path = os.path.realpath(os.path.normpath(path))
        handoffs = [os.path.realpath(project.cycle_file(HANDOFF)).lower() for project in self._cycles()]
        if path.lower() in handoffs or files.is_inside(path, os.path.join(checkout.common_dir, "skillful")):
            raise Refused(f"{_HANDOFF_IS_OURS} Use the orchestrate tool.")
        if files.is_inside(path, checkout.root) and not files.is_inside(path, checkout.skillful()):
            for name, cycle in memory.designing.copy().items():
                if cycle not in memory.unlocked:
                    _check_design(checkout.with_cycle(name), cycle, path)

    def _check_decision(self, command: shell.ShellCommand, line: str) -> None:
        """Refuse a command that would make a decision of the user's, by unsetting the chat's variable or with git."""
        is_ours = any(re.fullmatch(r"(.*/)?orchestrat(e|or)", word) for word in command.words)
        if is_ours and _CHANGES_THE_VARIABLE.search(line):
            raise Refused("That is for the user to decide. Use the orchestrate tool, which asks them.")
        if command.program != "git" or not _MOVES_WORK & set(command.words):
            return
        for status in map(HandoffStatus, self._cycles()):
            branch = status.handoff.path("Current branch") if status.is_open and not status.foreign else None
            if branch and any(re.search(rf"{re.escape(branch)}(?![\w-])", word) for word in command.words):
                raise Refused(
                    f"Merging, pushing or deleting {branch} is for the user to decide. Use the orchestrate "
                    "tool's `finish`, which asks them."
                )

    def _handoffs(self) -> tuple[str | None, str | None]:
        return text_or_error(self._project.skillful(HANDOFF)), text_or_error(self._project.record(HANDOFF))


def _check_design(project: Project, cycle: str, path: str) -> None:
    """Refuse edits while this session's spec or plan is unapproved. Ignored and uncommitted files are exempt."""
    status = HandoffStatus(project)
    if status.state not in _UNAPPROVED or path in map(os.path.realpath, status.documents()):
        return
    # Imported here, since OpenCode waits for this module as it starts.
    from orchestrator.pipeline import api
    from orchestrator.system.git.checkout import is_ignored
    from orchestrator.system.git.repository import Repository

    progress, name = api.read(project).progress, os.path.relpath(path, project.root)
    if not progress or progress.opened.id != cycle:
        return  # the session designed an earlier cycle
    if is_ignored(project.root, name) or name in Repository(project.root).uncommitted():
        return
    unlock = ChatWording(project.cycle).command(Command("unlock"))
    raise Refused(
        f"This session is designing “{progress.opened.title}”, and nothing is built before the user approves its "
        f"{_UNAPPROVED[status.state]}, so {name} stays as it is. For other work, they can allow edits with "
        f"{unlock}, or use another session."
    )


def _state_in(text: str | None) -> str | None:
    with suppress(Refused):
        return Handoff(text).state() if text else "complete"
    return None
