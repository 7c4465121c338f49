"""Talk to one agent until it gives a valid reply. A dispatch that was interrupted goes on where it stopped."""

import math
import threading
import time
from collections.abc import Callable, Collection, Sequence
from concurrent import futures
from dataclasses import dataclass
from typing import Generic

from orchestrator.agents import replies
from orchestrator.agents.dispatch_log import DispatchLog
from orchestrator.agents.models import ModelCatalog
from orchestrator.agents.provider_gate import OTHER_MODELS, ProviderGate
from orchestrator.agents.provider_waits import ProviderWaits
from orchestrator.agents.replies import BadReply, R
from orchestrator.agents.roles import Role
from orchestrator.agents.supervisor import CUT_STREAM, AgentFailure, Supervisor
from orchestrator.core import advice
from orchestrator.core.config import Limits
from orchestrator.core.dispatch import Dispatch, Usage
from orchestrator.core.errors import Interrupted, OrchestrateError, ProviderPaused, ServerError
from orchestrator.core.secrets import Masker
from orchestrator.opencode import binary
from orchestrator.opencode.api import AllowedPaths, Server, Session, TurnResult, session_rules
from orchestrator.opencode.tools import EDIT, READING, SHELL, WRITING, Rule
from orchestrator.system import diagnostic_log
from orchestrator.system.threads import in_background

MAX_REASKS = 2
_MAX_SERVER_ERRORS = 5
_MAX_ABORTS = 100
_CONTINUE = (
    "You were interrupted. Check what is already done, carry on from there, and end with the `json` block."
)
_COPY_WAS_RESET = (
    "You were interrupted, and your copy was reset: the servers that you started and the files that you saved "
    "are gone. The commands that you ran still count. Carry on, using the paths in this repeat of your brief.\n\n"
)
_UNUSABLE_REPLY = (
    "Your reply cannot be used: {}. If work remains, call a tool now: a call that is written out as text does "
    "not run. Otherwise reply again, and end with exactly one fenced `json` block in the form given."
)
_NOTES = "A note from the user. Heed it, carry on, and end with the `json` block:\n\n{}"
_CUT_OFF = (
    "Your last message was cut off at the output limit, and a tool call that it left unfinished did not run. "
    "Carry on in shorter messages: write a long file in several parts, and keep the closing `json` block brief."
)

log = diagnostic_log.logger(__name__)


@dataclass(frozen=True)
class AgentRequest(Generic[R]):
    """What to ask, of which role and model, and where the agent may work."""

    key: str
    """Asking with the same key again picks up the same dispatch, and returns its reply if it has one."""
    role: Role[R]
    model: str
    allowed_paths: AllowedPaths
    message: Callable[[bool], str]
    """Told whether an earlier session goes on, in which case it need not repeat the brief."""
    task: str = "-"
    round: int = 0
    resumes: str | None = None
    """Key of the dispatch whose session should go on, if it still can."""
    consented_tools: Collection[str] = ()
    """Tools that the user's OpenCode always asks about, and that the user has allowed for this cycle."""
    late_notes: Sequence[str] = ()
    """Notes from the user. The caller may append to this list while the agent works."""


@dataclass(frozen=True)
class ConversationContext:
    """What all the conversations of one runner share."""

    server: Server
    models: ModelCatalog
    dispatches: DispatchLog
    waits: ProviderWaits
    fallbacks: Sequence[str]
    mask: Masker
    limits: Limits
    mcp_servers: Sequence[str]
    stop: threading.Event
    may_spend: Callable[[], None]
    """Raises where no further model request may be sent."""


class Conversation(Generic[R]):
    """One dispatch's exchange with its agent. No turn that has finished is asked for again."""

    def __init__(
        self,
        context: ConversationContext,
        request: AgentRequest[R],
        dispatch: Dispatch,
        make_supervisor: Callable[..., Supervisor] = Supervisor,
    ) -> None:
        self._context = context
        self._request = request
        self._dispatch = dispatch
        self._copy_was_reset = request.role.runs_commands and bool(dispatch.session)
        self._gate = ProviderGate(
            context.waits,
            request.model,
            context.fallbacks,
            dispatch,
            context.stop,
            context.may_spend,
            self._publish,
        )
        self._supervisor = make_supervisor(
            dispatch,
            context.limits,
            request.allowed_paths,
            self._gate,
            self._count_usage,
            context.may_spend,
            self._publish,
            context.mask,
            request.late_notes,
            request.role.runs_commands,
        )

    def run(self) -> R | AgentFailure:
        dispatch = self._dispatch
        dispatch.ended, dispatch.waiting, dispatch.provider_wait = None, "", None
        log.info("Dispatch %s begins: %s on %s.", dispatch.key, dispatch.role, self._request.model)
        try:
            result = self._converse_across_restarts()
            if isinstance(result, AgentFailure):
                dispatch.failure = result.reason
            else:
                dispatch.reply = result.model_dump(mode="json")
            return result
        finally:
            log.info("Dispatch %s ends after %d turns. %s", dispatch.key, dispatch.turns, dispatch.failure)
            dispatch.ended, dispatch.activity = time.time(), ""
            dispatch.waiting, dispatch.provider_wait = "", None
            self._publish()

    @property
    def _session(self) -> Session:
        return self._session_of(self._dispatch)

    def _session_of(self, dispatch: Dispatch) -> Session:
        directory = self._request.allowed_paths.directory
        return Session(dispatch.session, directory, self._request.role.agent, dispatch.model)

    def _converse_across_restarts(self) -> R | AgentFailure:
        """The server is started again if it dies, and its sessions survive that."""
        server_errors = 0
        while True:
            try:
                return self._converse()
            except ServerError as error:
                log.warning("Dispatch %s: %s", self._dispatch.key, error)
                server_errors += 1
                if self._context.stop.wait(0.2):
                    raise Interrupted("Stopped.") from None
                if server_errors > _MAX_SERVER_ERRORS:
                    raise ServerError(error.cause, advice.run(advice.DOCTOR, resume=True)) from None
            if self._dispatch.session:
                # A call that was dropped leaves its turn running.
                with diagnostic_log.ignoring(ServerError, doing="stopping a session"):
                    self._context.server.client().abort(self._session)

    def _converse(self) -> R | AgentFailure:
        dispatch = self._dispatch
        self._context.server.require_guard(self._request.allowed_paths.directory)
        last = self._open_session()
        while True:
            if dispatch.marker is None:
                dispatch.marker, text = last.id, self._first_message(last)
            elif last.id == dispatch.marker:
                text = dispatch.pending or self._first_message(last)  # our message never arrived
            elif notes := self._request.late_notes[dispatch.notes_sent :]:
                dispatch.marker, dispatch.notes_sent = last.id, dispatch.notes_sent + len(notes)
                text = dispatch.pending = _NOTES.format("\n\n".join(notes))
            elif last.finished:
                if (result := self._read_reply(last)) is not None:
                    return result
                text = dispatch.pending
            else:
                text = _COPY_WAS_RESET + self._request.message(False) if self._copy_was_reset else _CONTINUE
            self._copy_was_reset = False
            if failure := self._failure():
                return failure
            last = self._send(text)

    def _read_reply(self, last: TurnResult) -> R | AgentFailure | None:
        """None if the agent is to reply again. What to tell it is then in `dispatch.pending`."""
        dispatch = self._dispatch
        self._context.dispatches.add_message(dispatch, "reply", last.text)
        try:
            return replies.parse(self._context.mask(last.text), self._request.role.reply)
        except BadReply as bad:
            problem = "it was cut off at the model's output limit" if last.reached_output_limit else bad
            if dispatch.reasked == MAX_REASKS:
                return AgentFailure(f"no valid reply in {MAX_REASKS + 1} tries: {problem}")
            dispatch.reasked, dispatch.marker = dispatch.reasked + 1, last.id
            dispatch.pending = _CUT_OFF if last.reached_output_limit else _UNUSABLE_REPLY.format(problem)
            return None

    def _failure(self) -> AgentFailure | None:
        """Why the supervisor has ended the dispatch, if it has. Raises if the whole run must stop."""
        reason = self._supervisor.stop_reason
        if isinstance(reason, OrchestrateError):
            raise reason
        return reason

    def _first_message(self, last: TurnResult) -> str:
        return self._request.message(bool(last.id))

    def _open_session(self) -> TurnResult:
        """Find the session to speak in: this dispatch's own, the one that it resumes, or a new one."""
        dispatch, request, client = self._dispatch, self._request, self._context.server.client()
        directory = request.allowed_paths.directory
        for earlier in (dispatch, self._context.dispatches.get(request.resumes or "")):
            if earlier and self._can_continue(earlier) and (usage := client.usage(self._session_of(earlier))):
                if earlier is not dispatch:
                    self._use_session(earlier.session, usage)
                client.set_rules(self._session, self._rules())  # each run has another temp folder
                self._count_usage()
                return client.last_message(self._session)
        self._context.may_spend()
        title = f"orchestrate: {request.role.name}, task {request.task}, round {request.round}"
        session = client.create(directory, request.role.agent, request.model, title, self._rules())
        self._use_session(session.id, Usage())
        return TurnResult()

    def _rules(self) -> list[Rule]:
        request = self._request
        tools: Sequence[str] = READING
        if request.role.writes:
            tools = (*WRITING, *(f"{name}_*" for name in self._context.mcp_servers))
        elif request.role.writes_one_file:
            tools = (*READING, EDIT)
        elif request.role.runs_commands:
            tools = (*READING, SHELL)
        return session_rules(
            self._context.models.user_rules(), tools, request.allowed_paths, request.consented_tools
        )

    def _can_continue(self, earlier: Dispatch) -> bool:
        same_directory = earlier.directory == str(self._request.allowed_paths.directory)
        same_model = (earlier.stands_in_for or earlier.model) == self._request.model
        return bool(earlier.session) and same_directory and same_model

    def _use_session(self, session: str, already_used: Usage) -> None:
        dispatch = self._dispatch
        dispatch.session, dispatch.database = session, self._context.server.database
        dispatch.directory = str(self._request.allowed_paths.directory)
        dispatch.model, dispatch.stands_in_for = self._request.model, ""
        dispatch.marker, dispatch.pending, dispatch.notes_sent = None, "", 0
        # If this dispatch has lost an earlier session, what that one cost still counts.
        dispatch.usage_before = already_used.plus(dispatch.usage, sign=-1)

    def _handle_unfinished_turn(self, last: TurnResult) -> None:
        """End the dispatch if its error will not pass. For any other error, the next message waits."""
        supervisor = self._supervisor
        if supervisor.stop_reason or supervisor.must_end_turn:
            return
        error = supervisor.error or supervisor.record_error(last.error or CUT_STREAM)
        if error.kind == "overflow":
            supervisor.stop(AgentFailure("the task does not fit the model's context"))
        elif error.kind in ("login", "rejected"):
            cause = f"a request to {self._dispatch.model} was rejected."
            supervisor.stop(
                ProviderPaused(
                    "provider", cause, error.message, self._advice_on_rejection(error.kind == "login")
                )
            )

    def _advice_on_rejection(self, is_login: bool) -> advice.Advice:
        if is_login:
            return advice.resume(f"Log in with {binary.login_command()}, {OTHER_MODELS}")
        task = self._request.task.partition(",")[0]
        retry = None if task == "-" else advice.Command.on_task("retry", task, "for a fresh session")
        return advice.resume(f"Correct what the provider objects to, {OTHER_MODELS}", otherwise=retry)

    def _send(self, text: str) -> TurnResult:
        """Send a message once a model can take it, and wait until the agent stops."""
        context, supervisor, dispatch = self._context, self._supervisor, self._dispatch
        dispatch.model = self._gate.wait_for_model()
        dispatch.stands_in_for = "" if dispatch.model == self._request.model else self._request.model
        context.may_spend()
        context.server.require_guard(self._request.allowed_paths.directory)  # it may have restarted meanwhile
        text = context.mask(self._heading() + text)
        self._publish()
        context.dispatches.add_message(dispatch, "sent", text)
        client, session = context.server.client(), self._session
        supervisor.start_turn()
        with context.server.watched(session.id, supervisor):
            turn = in_background(lambda: client.send_message(session, text))
            aborts = 0
            while not futures.wait([turn], 0.1).done:
                if context.stop.is_set():
                    supervisor.stop(Interrupted("Stopped."))
                if supervisor.tick():
                    client.abort(session)
                    aborts += 1
                    if aborts > _MAX_ABORTS:
                        raise ServerError("OpenCode would not stop a session.")
            supervisor.tick()
            turn.result()
        last = client.last_message(session)
        if not last.finished:
            self._handle_unfinished_turn(last)
        supervisor.close_request()
        return last

    def _heading(self) -> str:
        return f"[role={self._request.role.name} task={self._request.task} round={self._request.round}]\n"

    def _session_usage(self) -> Usage | None:
        return self._context.server.client().usage(self._session)

    def _count_usage(self) -> None:
        dispatch = self._dispatch
        with diagnostic_log.ignoring(OrchestrateError, doing="reading what a session has used"):
            if session_usage := self._session_usage():
                usage = session_usage.plus(dispatch.usage_before, sign=-1)
                cost_nothing = usage.tokens > dispatch.usage.tokens and math.isclose(
                    usage.cost, dispatch.usage.cost
                )
                unpriced = cost_nothing and not self._context.models.is_priced(dispatch.model)
                dispatch.usage = usage.replace(unpriced=unpriced or dispatch.usage.unpriced)

    def _publish(self) -> None:
        self._context.dispatches.save(self._dispatch)
