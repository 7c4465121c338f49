"""Send one request to one worker, wait for its answer, and record what it spends."""

import threading
import time
from importlib.metadata import version

from orchestrator.cluster import payloads
from orchestrator.cluster.coordinator.spending import WorkerSpending
from orchestrator.cluster.coordinator.worker_registry import RemoteWorker, WorkerSilent
from orchestrator.cluster.protocol import (
    BudgetRequest,
    JobResult,
    Payload,
    RemoteError,
    RequestKind,
    RunSettings,
    WorkerRequest,
    WorkerResponse,
)
from orchestrator.cluster.temporal import ReceivedActivity, SentActivity, TemporalConnection
from orchestrator.core.dispatch import Dispatch
from orchestrator.core.errors import Interrupted, OrchestrateError
from orchestrator.system import diagnostic_log
from orchestrator.system.git.command import GitFailed
from orchestrator.system.git.transport import Transport

_MAX_SENDS = 5


class WorkerFailed(Exception):
    """A worker responded with an error, and asking again would not help."""

    def __init__(self, failure: RemoteError) -> None:
        self.failure = failure


class WorkerClient:
    """Sends a run's requests to workers, and answers the workers' budget requests."""

    def __init__(
        self,
        connection: TemporalConnection,
        run_settings: RunSettings,
        transport: Transport | None,
        spending: WorkerSpending,
        stop: threading.Event,
    ) -> None:
        self._connection = connection
        self._run_settings = run_settings
        self._transport = transport
        self._spending = spending
        self._stop = stop
        self._version = version("skillful-orchestrator")
        self._closed = threading.Event()
        self._in_flight: set[SentActivity] = set()
        connection.serve(run_settings.queue, self._answer_budget_request)

    def send(self, worker: RemoteWorker, kind: RequestKind, key: str, payload: Payload) -> str:
        """The worker's answer. Raises WorkerSilent or WorkerFailed.

        A worker that was cut off in mid-step is asked again, since it holds the turns that are paid for.
        """
        if self._transport:
            self._transport.send(payload.commits)
        for _ in range(_MAX_SENDS):
            if self._stop.is_set():
                break
            sent = worker.sent = self._connection.start(worker.queue, key, self._request(kind, key, payload))
            response = self._follow(sent)
            if response and (answer := self._read(response)) is not None:
                if self._transport and response.payload:
                    self._transport.take_as_sent(response.payload.commits)
                return answer
            failure = response and response.failure
            never_started = not response and not sent.acknowledged
            if never_started or (failure and failure.type == "shutting_down"):
                break
            if failure and failure.type != "stopped":
                raise WorkerFailed(failure)
        raise Interrupted("Stopped.") if self._stop.is_set() else WorkerSilent

    def collect(self, sent: SentActivity) -> str | None:
        """The answer to an earlier run's request, if there is one or one is coming."""
        response = self._follow(sent)
        try:
            return self._read(response) if response else None
        except GitFailed:
            diagnostic_log.note_ignored("collecting an earlier run's result")
            return None  # its refs were deleted, and the worker can push them again at no cost

    def end_run(self, worker: RemoteWorker, kind: RequestKind, key: str, seconds: float) -> None:
        self._connection.start(worker.queue, key, self._request(kind, key, Payload()), seconds).follow(
            self._closed
        )

    def cancel_all(self) -> None:
        for sent in list(self._in_flight):
            sent.cancel()

    def close(self, deadline: float) -> None:
        """Wait for the responses of cancelled steps, which say what their last turns cost."""
        while any(sent.acknowledged for sent in list(self._in_flight)) and time.monotonic() < deadline:
            time.sleep(0.02)
        self._closed.set()

    def _request(self, kind: RequestKind, key: str, payload: Payload) -> str:
        request = WorkerRequest(
            version=self._version, kind=kind, key=key, run_settings=self._run_settings, payload=payload
        )
        return request.model_dump_json()

    def _follow(self, sent: SentActivity) -> WorkerResponse | None:
        def on_heartbeat(heartbeat: str) -> None:
            self._spending.record(Dispatch.from_json(heartbeat) if heartbeat else None)

        self._in_flight.add(sent)
        try:
            if (text := sent.follow(self._closed, on_heartbeat)) is None:
                return None
            response = WorkerResponse.model_validate_json(text)
            self._spending.record(response.dispatch)
            return response
        finally:
            self._in_flight.discard(sent)

    def _read(self, response: WorkerResponse) -> str | None:
        if not response.payload:
            return None
        result = JobResult.model_validate_json(payloads.unpack(self._transport, response.payload))
        self._spending.record(result.dispatch, result.messages)
        return result.answer

    def _answer_budget_request(self, call: ReceivedActivity) -> str:
        request = BudgetRequest.model_validate_json(call.text)
        try:
            self._spending.record(request.dispatch)
            if self._stop.is_set():
                raise Interrupted("Stopped.")
            self._spending.grant(request)
        except OrchestrateError as error:
            return RemoteError.of(error).model_dump_json()
        return ""
