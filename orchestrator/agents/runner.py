"""Send a request to an agent, and get its typed reply."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from orchestrator.agents.conversation import AgentRequest, Conversation, ConversationContext
from orchestrator.agents.observation import FinalMessage, Observation, Observer
from orchestrator.agents.replies import R
from orchestrator.agents.supervisor import AgentFailure
from orchestrator.core.dispatch import CommandRun, Dispatch
from orchestrator.system.sandbox.runner import Sandbox


class AgentRunner:
    """Runs agents on one OpenCode server, within a budget. Safe to share between threads."""

    def __init__(self, context: ConversationContext, sandbox: Sandbox) -> None:
        self._context = context
        self._sandbox = sandbox
        self._dispatches = context.dispatches

    def ask(self, request: AgentRequest[R]) -> R | AgentFailure:
        """Return the agent's reply, which is the stored one if a request with this key has finished.

        Raises RunPaused or Interrupted where the run must stop. Asking again continues the same dispatch.
        """
        dispatch = self._dispatch_for(request)
        if dispatch.reply is not None:
            return request.role.reply.model_validate(dispatch.reply)
        if dispatch.failure:
            return AgentFailure(dispatch.failure)
        has_shell = request.role.writes or request.role.runs_commands
        with self._shell_for(request) if has_shell else nullcontext():
            return Conversation(self._context, request, dispatch).run()

    def used_shell(self, key: str) -> bool:
        dispatch = self._dispatches.get(key)
        return bool(dispatch and dispatch.used_shell)

    def commands_run(self, key: str) -> tuple[CommandRun, ...]:
        dispatch = self._dispatches.get(key)
        return dispatch.commands if dispatch else ()

    def notes_sent(self, key: str) -> int:
        """How many late notes the dispatch with this key has passed to its agent."""
        dispatch = self._dispatches.get(key)
        return dispatch.notes_sent if dispatch else 0

    def observe(self, request: AgentRequest[FinalMessage], observer: Observer) -> FinalMessage | AgentFailure:
        """Send the message, exactly as it is, to the observer's agent. It always starts a new session."""
        with self._shell_for(request):
            return Observation(self._context, request, self._dispatch_for(request), observer).run()

    @contextmanager
    def _shell_for(self, request: AgentRequest[R]) -> Iterator[None]:
        """Give the agent a shell, which may read what its file tools may. Its background processes end with it."""
        paths = request.allowed_paths
        with self._sandbox.agent_shell(paths.directory, paths.readable):
            try:
                yield
            finally:
                self._context.server.kill_processes_in(paths.directory)

    def _dispatch_for(self, request: AgentRequest[R]) -> Dispatch:
        return self._dispatches.get(request.key) or Dispatch(
            key=request.key,
            role=request.role.name,
            task=request.task,
            round=request.round,
            model=request.model,
            started=time.time(),
        )
