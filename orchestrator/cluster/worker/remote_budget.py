"""Ask the coordinator for budget before each model request.

The budget then holds across workers as it does on one machine. A worker that was given up stops at its next
model request, and nothing more is spent once the coordinator is gone.
"""

import os
import threading
import time
from collections.abc import Callable

from orchestrator.cluster.protocol import BudgetRequest, RemoteError, WorkerRequest
from orchestrator.cluster.temporal import TemporalConnection
from orchestrator.core.dispatch import Dispatch
from orchestrator.core.errors import Interrupted, Misconfigured, OrchestrateError
from orchestrator.system import diagnostic_log

_GRANT_SECONDS = 2.0
_REQUEST_SECONDS = 5.0


class RemoteBudget:
    """One job's budget check, which also tells the coordinator what the job has spent."""

    def __init__(
        self,
        connection: TemporalConnection,
        request: WorkerRequest,
        find_dispatch: Callable[[str], Dispatch | None],
        stop: threading.Event,
        worker_name: str,
    ) -> None:
        self._find_dispatch = find_dispatch
        self._connection = connection
        self._request = request
        self._stop = stop
        self._worker_name = worker_name
        self._tokens_at_grant: int | None = None
        self._grant_expires = 0.0

    def dispatch(self) -> Dispatch | None:
        found = self._find_dispatch(self._request.key)
        return found and found.replace(worker=self._worker_name)

    def dispatch_summary(self) -> Dispatch | None:
        """The dispatch without its reply and its commands, which may be large."""
        found = self.dispatch()
        return found and found.replace(reply=None, commands=())

    def heartbeat(self) -> str:
        found = self.dispatch_summary()
        # Seconds are rounded, because a heartbeat is sent whenever this text changes.
        return found.replace(seconds=found.seconds // 5 * 5).to_json() if found else ""

    def may_spend(self) -> None:
        if self._stop.is_set():
            raise Interrupted("Stopped.")
        if not (dispatch := self.dispatch_summary()):
            return  # no model request is made before the dispatch is on record
        # This is called several times for one model request, and the coordinator need be asked only once.
        if self._tokens_at_grant == dispatch.usage.tokens and time.monotonic() < self._grant_expires:
            return
        deadline = time.monotonic() + self._request.run_settings.timeout
        while (answer := self._ask_coordinator(self._stop)) is None:
            if time.monotonic() > deadline:
                raise Interrupted("The coordinator does not answer.")
        if answer:
            raise RemoteError.model_validate_json(answer).error()
        self._tokens_at_grant, self._grant_expires = dispatch.usage.tokens, time.monotonic() + _GRANT_SECONDS

    def report_spending(self) -> None:
        """Tell the coordinator what was spent, when it will not read the response."""
        if self.dispatch_summary():
            with diagnostic_log.ignoring(OrchestrateError, doing="reporting what a job spent"):
                self._ask_coordinator(threading.Event())

    def _ask_coordinator(self, stop: threading.Event) -> str | None:
        key, run_settings = self._request.key, self._request.run_settings
        text = BudgetRequest(key=key, dispatch=self.dispatch_summary()).model_dump_json()
        seconds = min(_REQUEST_SECONDS, run_settings.timeout)
        try:
            return self._connection.start(
                run_settings.queue, f"{key}-may-{os.urandom(6).hex()}", text, seconds
            ).follow(stop)
        except Misconfigured:
            diagnostic_log.note_ignored("asking the coordinator for budget")
            stop.wait(0.5)
            return None  # the server is down, which is no fault of this worker
