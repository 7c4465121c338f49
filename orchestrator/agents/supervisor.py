"""Watch one dispatch while its agent works: its limits, the budget, its tool calls and its provider's errors."""

import json
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from orchestrator.agents.provider_errors import LONGEST_RATE_LIMIT, ProviderError, classify
from orchestrator.agents.provider_gate import ProviderGate
from orchestrator.core.config import Limits
from orchestrator.core.dispatch import COMMAND_LIMIT, CommandRun, Dispatch, ErrorResponse
from orchestrator.core.errors import OrchestrateError
from orchestrator.core.secrets import Masker, without_tokens
from orchestrator.core.text import clip, count, printable
from orchestrator.opencode import tools
from orchestrator.opencode.api import AllowedPaths
from orchestrator.system import diagnostic_log

WAITED_FOR = ("rate_limit", "outage", "quota", "credit")
"""The kinds of error that hold back every agent of the provider."""
CUT_STREAM = ErrorResponse(message="the stream ended early")
_SILENCE = ErrorResponse(message="the model went silent")
_LONGEST_TICK_SECONDS = 5
"""A longer gap between two ticks means that the machine was asleep. It does not count toward any limit."""
_STOPPED = "Stopped by orchestrate."
_OUTPUT_LIMIT = 1500
_MOST_COMMANDS = 200
_WARN_EVERY = 4
_MAX_REPEATS = 9
_REPEAT_WARNING = (
    "Not run: you keep making this same call. If the work is done, reply now. If not, try something else."
)
_INCIDENTAL_ARGUMENTS = ("description", "timeout")

log = diagnostic_log.logger(__name__)


@dataclass(frozen=True)
class AgentFailure:
    """A dispatch that ended without a valid reply."""

    reason: str


class Supervisor:
    """Decides whether one dispatch's agent may go on.

    The `before_` and `on_` methods are called from the server's threads, and the rest from the dispatch's own.
    """

    def __init__(
        self,
        dispatch: Dispatch,
        limits: Limits,
        allowed_paths: AllowedPaths,
        gate: ProviderGate,
        count_usage: Callable[[], None],
        may_spend: Callable[[], None],
        publish: Callable[[], None],
        mask: Masker,
        late_notes: Sequence[str] = (),
        records_commands: bool = False,
    ) -> None:
        """`may_spend` raises when the run must stop. `publish` saves the dispatch."""
        self.dispatch = dispatch
        self.stop_reason: OrchestrateError | AgentFailure | None = None
        """Set once the dispatch must end."""
        self.must_end_turn = False
        """Set if the agent must stop for now, and go on after a wait, with another model or with a note."""
        self.error: ProviderError | None = None
        """How the latest model request failed, if it did."""
        self.error_count = 0
        self._limits = limits
        self._allowed_paths = allowed_paths
        self._gate = gate
        self._count_usage = count_usage
        self._may_spend = may_spend
        self._publish = publish
        self._mask = mask
        self._late_notes = late_notes
        self._records_commands = records_commands
        self._commands_lock = threading.Lock()
        self._ticked_at = time.monotonic()
        self._silent_seconds = 0.0
        self._seconds_before_request = dispatch.seconds
        self._tokens_before_request = dispatch.usage.tokens
        self._request_is_open = self._used_tool = False
        self._retries_to_ignore = 0
        self._seen_calls: set[int] = set()
        self._repeats: Counter[int] = Counter()
        """How often each call was made since the agent last tried something new."""

    def start_turn(self) -> None:
        self.must_end_turn, self.error, self._retries_to_ignore = False, None, 0
        self._ticked_at = time.monotonic()

    def before_request(self) -> str | None:
        if self.stop_reason or self.must_end_turn:
            return _STOPPED
        if self._request_is_open and not self.close_request() and not self.error:
            self.record_error(CUT_STREAM)  # OpenCode 1.19 answers one with a new request at once, for ever
        if self.dispatch.turns >= self._limits.turns:
            last = f", last calling `{self.dispatch.activity}`" if self.dispatch.activity else ""
            self.stop(AgentFailure(f"it reached the limit of {count(self._limits.turns, 'turn')}{last}"))
        try:
            has_unsent_notes = len(self._late_notes) > self.dispatch.notes_sent
            if not self.stop_reason and (has_unsent_notes or not self._gate.admit_request()):
                self.must_end_turn = True
            self._may_spend()
        except OrchestrateError as error:
            self.stop(error)
        if self.stop_reason or self.must_end_turn:
            return _STOPPED
        self.error, self._silent_seconds, self._request_is_open = None, 0.0, True
        self._seconds_before_request, self.dispatch.activity = self.dispatch.seconds, ""
        self._publish()
        return None

    def before_tool(self, tool: str, arguments: dict[str, Any]) -> str | None:
        self._used_tool = True
        self._gate.provider_answered()
        self.dispatch.used_shell |= "command" in arguments
        subject = tools.subject(arguments)[:2000].removeprefix(f"{self._allowed_paths.directory}/")
        self.dispatch.activity = f"{tool} {subject}"
        self._publish()
        repeats = self._count_repeats(tool, arguments)
        if repeats >= _MAX_REPEATS:
            self.stop(AgentFailure(f"it called `{self.dispatch.activity}` {repeats} times, despite warnings"))
            return _REPEAT_WARNING
        if repeats % _WARN_EVERY == 0:
            return _REPEAT_WARNING
        return self._allowed_paths.refusal(tool, arguments)

    def on_command(self, command: str, output: str) -> None:
        if not self._records_commands:
            return
        run = CommandRun(
            command=clip(printable(self._mask(command)), COMMAND_LIMIT),
            output=clip(printable(self._mask(output)).strip(), _OUTPUT_LIMIT),
        )
        with self._commands_lock:  # the calls of one turn run side by side
            self.dispatch.commands = (*self.dispatch.commands, run)[-_MOST_COMMANDS:]
        self._publish()

    def on_error_response(self, response: ErrorResponse) -> bool:
        self._retries_to_ignore += 1  # OpenCode's notice of the retry repeats this error, in less detail
        return self.record_error(response).kind in WAITED_FOR

    def on_retry(self, response: ErrorResponse, at: float) -> None:
        if self._retries_to_ignore:
            self._retries_to_ignore -= 1
            return
        if (seconds := at - time.time()) > LONGEST_RATE_LIMIT:
            # OpenCode's own delays are shorter, so it has read this one from a header that we did not see.
            response = replace(response, status=response.status or 429, headers={"retry-after": str(seconds)})
            self.must_end_turn = True
        self.record_error(response)

    def on_activity(self) -> None:
        self._silent_seconds = 0.0

    def record_error(self, response: ErrorResponse) -> ProviderError:
        """Note that the latest request failed. Returns the error, classified."""
        error = classify(response, time.time())
        error = self.error = replace(error, message=without_tokens(self._mask(error.message)))
        self.error_count += 1
        log.warning("%s, dispatch %s: %s", self.dispatch.model, self.dispatch.key, error)
        if error.kind in WAITED_FOR:
            if not self._used_tool:
                self.dispatch.seconds = min(self.dispatch.seconds, self._seconds_before_request)
            self._gate.request_failed(error)
            return error
        self._gate.provider_answered()
        if error.kind == "refusal":
            self.stop(AgentFailure(f"{self.dispatch.model} refused the content: {error.message}"))
        return error

    def close_request(self) -> bool:
        """Count what the latest model request used. Returns whether the model did any work in it."""
        self._count_usage()
        tokens = self.dispatch.usage.tokens
        worked = self._used_tool or tokens > self._tokens_before_request
        self._tokens_before_request, self._used_tool, self._request_is_open = tokens, False, False
        if worked and not self.error:
            self.dispatch.turns += 1
            self._gate.provider_answered()
        return worked

    def tick(self) -> bool:
        """Count the time since the last tick. Returns whether the turn under way must be cut off."""
        now = time.monotonic()
        elapsed, self._ticked_at = now - self._ticked_at, now
        if elapsed < _LONGEST_TICK_SECONDS and not self.dispatch.waiting:
            self.dispatch.seconds += elapsed
            self._silent_seconds += elapsed
        awaits_model = self._request_is_open and not (self._used_tool or self.error)
        if awaits_model and self._silent_seconds > 60 * self._limits.silence_minutes:
            self.must_end_turn = True
            self.record_error(_SILENCE)
        if self.dispatch.seconds > 60 * self._limits.minutes:
            self.stop(AgentFailure(f"it reached the limit of {self._limits.minutes:g} minutes"))
        return bool(self.stop_reason) or self.must_end_turn

    def stop(self, reason: OrchestrateError | AgentFailure) -> None:
        """End the dispatch. The first reason given stands."""
        self.stop_reason = self.stop_reason or reason

    def _count_repeats(self, tool: str, arguments: dict[str, Any]) -> int:
        essential = {name: value for name, value in arguments.items() if name not in _INCIDENTAL_ARGUMENTS}
        call = hash((tool, json.dumps(essential, sort_keys=True)))
        if call not in self._seen_calls:
            self._seen_calls.add(call)
            self._repeats.clear()
        self._repeats[call] += 1
        return self._repeats[call]
