"""`orchestrate hook chat`, which the plugin starts: answers its hooks for one folder that OpenCode has open."""

import contextlib
import os
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import asdict
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from orchestrator.chat import bootstrap, bundled_skills, consent, sessions
from orchestrator.chat.action_request import ActionRequest, PromptAnswer
from orchestrator.chat.channel import PluginChannel
from orchestrator.chat.gates import ChatGates
from orchestrator.chat.handoff_status import is_running
from orchestrator.chat.plugins import is_overridden
from orchestrator.chat.sessions import ChatSession
from orchestrator.chat.skill_library import SkillLibrary
from orchestrator.chat.skill_tools import SkillTools
from orchestrator.chat.tools import TEXT, ChatTool, ChatToolCall, NeededPermission, checked, schema, tagged
from orchestrator.chat.wording import ACTIONS, READ_ONLY
from orchestrator.core.errors import OrchestrateError, Refused
from orchestrator.core.models import ModelRef
from orchestrator.opencode import tools, user_config
from orchestrator.opencode.tools import DEFAULT_AGENT, PLAN_AGENT
from orchestrator.system import diagnostic_log
from orchestrator.system.project import locate

# OpenCode waits for this process as it starts, so the pipeline is imported when it is first needed.
if TYPE_CHECKING:
    from orchestrator.chat.actions import ChatActions
    from orchestrator.chat.runs import RunWatcher

_GUIDANCE = (
    "To build a feature, run a plan, fix a committed bug or resume, use the orchestrate tool; don't implement "
    "alongside it. Answer questions, and make small edits and any to uncommitted work, yourself. Never answer "
    "its questions for the user. Messages that begin with its name are its reports. The state:"
)
_TOOL_DESCRIPTION = (
    "Take an idea to a tested, reviewed branch, in the background; don't poll. `text` for start: the idea with "
    "all agreed constraints, --issue N, --spec FILE or --plan FILE (bare --plan: your last reply); fix: the "
    "bug; answer, revise, add: the user's words; tell, retry: TASK NOTE; log, diff, skip, undo: TASK; finish: "
    "merge|pr|keep|discard. It confirms decisions with the user itself."
)

_LATER_HOOKS = ("message", "command", "request", "before", "after", "needs", "run", "cancel")
"""These wait until `hello` has been answered."""


def serve() -> None:
    channel = PluginChannel()
    # If this OpenCode was started from another chat's shell, its "user" is a model and not a person.
    has_human = not consent.in_chat()
    # To its children, this process is a chat's shell.
    for name in user_config.SERVER_VARIABLES:
        os.environ.pop(name, None)
    os.environ[consent.CHAT_VARIABLE] = "1"
    ready: Future[ChatBackend] = Future()

    def hello(major: int, plugin: str, settings: dict[str, Any]) -> dict[str, Any] | None:
        """What the plugin is to register; None if it should do nothing."""
        if is_overridden(plugin, os.getcwd()):
            return None
        backend = ChatBackend(channel, os.getcwd(), major, has_human)
        try:
            backend.offer_optional_tools(settings)
        finally:  # the gates must work even if those tools cannot be offered
            ready.set_result(backend)
        return backend.registration()

    def after_hello(hook: str, /, **arguments: object) -> object:
        return getattr(ready.result(), hook)(**arguments)

    channel.serve({"hello": hello, **{hook: partial(after_hello, hook) for hook in _LATER_HOOKS}})


class ChatBackend:
    """Answers the plugin's hooks, each in the method of its name. `child` says that the session is a subagent's."""

    def __init__(self, channel: PluginChannel, folder: str, major: int, has_human: bool) -> None:
        self._channel = channel
        self._folder = folder
        self._major = major
        self._has_human = has_human
        self._sessions: dict[str, ChatSession] = {}
        self._gates = ChatGates(folder)
        self._stops: dict[str, threading.Event] = {}
        self._library = SkillLibrary(folder, major)
        self._tools = {"orchestrate": self._orchestrate_tool(), **SkillTools(self._library).general()}

    def offer_optional_tools(self, settings: dict[str, Any]) -> None:
        if settings.get("skill_tools"):
            self._tools |= SkillTools(self._library).tool_for_each_skill()
        if settings.get("eval_tools"):
            from orchestrator.chat import eval_tools  # it loads all of the evals

            self._tools |= eval_tools.offered(self._folder)

    def registration(self) -> dict[str, Any]:
        """The tools, slash commands and skills that the plugin is to register."""
        skills = []
        with diagnostic_log.ignoring(OrchestrateError, OSError, doing="offering the bundled skills"):
            skills = bundled_skills.offered(self._library.catalog(""))
        threading.Thread(target=self._warm_up, daemon=True).start()
        return {
            "tools": {
                name: {"description": tool.description, "schema": tool.schema}
                for name, tool in self._tools.items()
            },
            "commands": {
                "orchestrate": "Run a pipeline command, as in a terminal",
                **{f"orchestrate-{action}": summary for action, summary in ACTIONS.items()},
            },
            "skills": skills,
        }

    def message(self, session: str, child: bool, agent: str, model: str, message: str, text: str) -> None:
        """The user has sent a message. `text` leaves out synthetic parts."""
        with self._session(session, model) as chat:
            if child or not text.strip():
                return
            chat.has_unanswered_news = False
            self._watch_any_run(chat)
            # The error is not lost: a skill tool reports it when the model calls one.
            with diagnostic_log.ignoring(OrchestrateError, doing="suggesting skills"):
                self._library.suggest(chat.memory, agent or DEFAULT_AGENT, message, text)

    def command(self, session: str, child: bool, model: str, name: str, text: str) -> str:
        """Carry out a slash command, and return the message that takes its place."""
        words = f"{name.removeprefix('orchestrate').removeprefix('-')} {text}".split(maxsplit=1)
        action, rest = (words[0].lower() if words else "status"), "".join(words[1:])
        with self._session(session, model) as chat:
            prompt = None if self._has_human and not child else lambda _question: PromptAnswer(shown=False)
            try:
                outcome = self._actions.perform(
                    ActionRequest(chat, locate(self._folder), action, rest, prompt)
                )
            except Refused as refusal:
                outcome = refusal.cause
            return f"/orchestrate {action} {rest}".strip() + f"\n\n{outcome}"

    def request(
        self, session: str, child: bool, agent: str, messages: list[str], calls: list[str], model: str = ""
    ) -> dict[str, Any]:
        """Text to add to the user's `messages` in one model request; `calls` are the tool results in it.

        Nothing is stored in the conversation, so compaction loses nothing. Each note stays on its message
        until it has to change, so that the provider's cache holds.
        """
        with self._session(session, model) as chat:
            memory = chat.memory
            skills = self._library.skills_to_restore(memory, agent or DEFAULT_AGENT, calls, not child)
            notes = {messages[0]: skills} if messages else {}
            if child or not messages:
                return {"notes": notes, "hidden": ["orchestrate"] if child else []}
            if memory.turn != messages[-1] or memory.anchor not in messages:
                state = tagged("orchestrate", f"{_GUIDANCE}\n{bootstrap.describe(locate(self._folder))}")
                if state != memory.bootstrap or memory.anchor not in messages:
                    memory.bootstrap, memory.anchor = state, messages[-1]
                memory.turn = messages[-1]
            for message, note in ((memory.anchor, memory.bootstrap), *memory.suggestions.items()):
                notes.setdefault(message, []).append(note)
            return {"notes": notes, "hidden": []}

    def before(self, session: str, call: str, tool: str, arguments: object) -> None:
        """Raises Refused to stop a tool call. For a subagent's, `session` is the user's session above it."""
        if isinstance(arguments, dict):
            self._gates.before(self._find_session(session).memory, call, tool, arguments)

    def after(self, session: str, child: bool, call: str, tool: str, metadata: dict[str, Any]) -> str | None:
        """Text to add to a tool's result."""
        with self._session(session) as chat:
            if tool == tools.QUESTION and metadata.get("answers"):
                chat.has_unanswered_news = False
            elif tool == tools.SKILL and (folder := metadata.get("dir") or metadata.get("directory")):
                name = metadata.get("name") or os.path.basename(folder)
                chat.memory.loaded[name] = [bundled_skills.address(name, folder), call]
                return tools.claude_equivalents(self._major)
            elif tools.name_in_1x(tool) == tools.SHELL and not child:
                self._watch_any_run(chat)
            return self._gates.after(call)

    def needs(self, tool: str, **call: Any) -> list[dict[str, str]]:
        """The permissions that a call of one of our tools needs."""
        needed = self._tools[tool].needs(self._call(tool, **call))
        return [{**asdict(each), "name": tools.name_in(self._major, each.name)} for each in needed]

    def run(self, tool: str, **given: Any) -> str:
        call = self._call(tool, **given)
        self._stops[call.id] = call.stop
        try:
            return self._tools[tool].run(call)
        finally:
            self._stops.pop(call.id, None)
            if tool == "orchestrate":
                call.session.memory.turn = ""  # so that the state is read again within this turn
            call.session.save()

    def cancel(self, call: str) -> None:
        if stop := self._stops.get(call):
            stop.set()

    @cached_property
    def _watcher(self) -> "RunWatcher":
        from orchestrator.chat.runs import RunWatcher

        return RunWatcher(self._channel)

    @cached_property
    def _actions(self) -> "ChatActions":
        from orchestrator.chat.actions import ChatActions

        return ChatActions(self._folder, self._channel, self._watcher)

    def _orchestrate_tool(self) -> ChatTool:
        def run(call: ChatToolCall) -> str:
            action, text = call.arguments["action"], call.arguments.get("text", "")
            if call.in_subagent and action not in READ_ONLY:
                raise Refused("Only the user's own session drives the pipeline. Report back instead.")

            prompt = partial(self._prompt, call)
            in_plan_mode = call.agent == PLAN_AGENT
            request = ActionRequest(call.session, locate(self._folder), action, text, prompt, in_plan_mode)
            return self._actions.perform(request)

        def needs(call: ChatToolCall) -> list[NeededPermission]:
            return [NeededPermission("orchestrate", call.arguments["action"], call.arguments["action"])]

        return ChatTool(
            _TOOL_DESCRIPTION, schema({"action": {**TEXT, "enum": list(ACTIONS)}}, text=TEXT), run, needs
        )

    def _prompt(self, call: ChatToolCall, question: str) -> PromptAnswer:
        """OpenCode's prompt has room for a line or two, so a question with details goes in the session too."""
        if not self._has_human:
            return PromptAnswer(shown=False)
        first_line, _, details = question.partition("\n")
        if details:
            self._channel.call("post", session=call.session.name, text=f"orchestrate: {question}")
        answer = self._channel.call("confirm", call=call.id, question=first_line)
        return PromptAnswer(**answer) if answer else PromptAnswer(shown=False)

    def _watch_any_run(self, chat: ChatSession) -> None:
        """Report on any run that is under way. An earlier chat or a shell may have started it."""
        checkout = locate(self._folder)  # each time, since `start` gives an empty folder its repository
        for project in map(checkout.with_cycle, checkout.cycle_names()):
            if is_running(project):
                self._watcher.watch(project, chat)

    def _call(
        self, tool: str, session: str, child: bool, agent: str, call: str, arguments: object
    ) -> ChatToolCall:
        return ChatToolCall(
            call, self._find_session(session), agent, child, checked(self._tools[tool], arguments)
        )

    def _find_session(self, name: str) -> ChatSession:
        # Two hooks may load a session at once, and `setdefault` gives both the same one.
        return self._sessions.get(name) or self._sessions.setdefault(name, ChatSession(name))

    @contextlib.contextmanager
    def _session(self, name: str, model: str = "") -> Iterator[ChatSession]:
        session = self._find_session(name)
        if model:
            session.model = str(ModelRef.parse(model))
        yield session
        session.save()

    def _warm_up(self) -> None:
        with diagnostic_log.ignoring(OrchestrateError, doing="loading the skill matcher"):
            self._library.matcher(self._library.catalog(DEFAULT_AGENT))
        sessions.forget_old()
