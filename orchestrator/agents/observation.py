"""Send one message to one of OpenCode's own agents, as a user would, and watch what it does."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

from orchestrator.agents.conversation import AgentRequest, Conversation, ConversationContext
from orchestrator.agents.replies import AgentReply
from orchestrator.agents.roles import Role
from orchestrator.agents.supervisor import CUT_STREAM, AgentFailure, Supervisor
from orchestrator.core.config import Limits
from orchestrator.core.dispatch import Dispatch, Usage
from orchestrator.opencode.api import Session, TurnResult
from orchestrator.opencode.tools import Rule

_MAX_FRESH_STARTS = 2


class FinalMessage(AgentReply):
    """How an observed agent ended."""

    text: str
    """The closing message; empty where the observer stopped the agent."""


OBSERVED = Role("observed", FinalMessage, writes=True)


class Observer(Protocol):
    """Follows one of OpenCode's own agents, which is spoken to as a user would speak to it."""

    agent: str
    rules: Sequence[Rule]
    """Added to the agent's own rules. In 1.x a child session inherits those that deny, and none that allow."""
    limits: Limits
    has_seen_enough: bool
    """Once true, no tool runs and no model is asked."""

    def begin(self, session: Session) -> None:
        """The message is about to be sent. After an error this is called again, with another session."""

    def check_tool(self, tool: str, arguments: dict[str, Any]) -> str | None:
        """A tool call of the session or of a child of it, before it runs. A returned reason refuses it."""

    def usage(self) -> Usage | None:
        """What the session and its children have used."""

    def was_disturbed(self) -> bool:
        """Whether an error that OpenCode recovered from has changed what the model was shown."""


class Observation(Conversation[FinalMessage]):
    """Sends one message, with no tag and no typed reply.

    A second message would change what is observed, so after an error it starts again in a new session.
    """

    def __init__(
        self,
        context: ConversationContext,
        request: AgentRequest[FinalMessage],
        dispatch: Dispatch,
        observer: Observer,
    ) -> None:
        context = replace(context, limits=observer.limits, fallbacks=())  # the model itself is under test
        super().__init__(context, request, dispatch, partial(_ObservingSupervisor, observer))
        self._observer = observer

    def _session_of(self, dispatch: Dispatch) -> Session:
        return Session(
            dispatch.session, self._request.allowed_paths.directory, self._observer.agent, self._request.model
        )

    def _heading(self) -> str:
        return ""

    def _session_usage(self) -> Usage | None:
        return self._observer.usage()

    def _converse(self) -> FinalMessage | AgentFailure:
        observer, supervisor = self._observer, self._supervisor
        fresh_starts = 0
        while True:
            self._start_session()
            errors_before = supervisor.error_count
            last = self._send(self._request.message(False))
            has_ended = last.finished or observer.has_seen_enough
            if has_ended and (supervisor.error_count == errors_before or not observer.was_disturbed()):
                return FinalMessage(text=self._context.mask(last.text))
            if failure := self._failure():
                return failure
            # A successful request resets the provider's backoff, so errors that follow one need their own limit.
            if self._dispatch.turns:
                fresh_starts += 1
            if fresh_starts > _MAX_FRESH_STARTS:
                return AgentFailure((supervisor.error or CUT_STREAM).message)

    def _handle_unfinished_turn(self, last: TurnResult) -> None:
        if not self._observer.has_seen_enough:
            super()._handle_unfinished_turn(last)

    def _start_session(self) -> None:
        request, observer, server = self._request, self._observer, self._context.server
        directory = request.allowed_paths.directory
        self._gate.wait_for_model()
        server.require_guard(directory)
        self._context.may_spend()
        title = f"orchestrate: {request.key}"
        session = server.client().create(directory, observer.agent, request.model, title, observer.rules)
        self._use_session(session.id, Usage())
        self._dispatch.seconds, self._dispatch.turns = 0.0, 0
        observer.begin(session)


class _ObservingSupervisor(Supervisor):
    """Stops the agent between model requests: cutting one off would lose the count of its tokens."""

    def __init__(self, observer: Observer, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._observer = observer

    def before_request(self) -> str | None:
        return "Seen enough." if self._observer.has_seen_enough else super().before_request()

    def before_tool(self, tool: str, arguments: dict[str, Any]) -> str | None:
        refusal = super().before_tool(tool, arguments)
        if not self._observer.has_seen_enough:
            refusal = self._observer.check_tool(tool, arguments) or refusal
        return "Seen enough." if self._observer.has_seen_enough else refusal
