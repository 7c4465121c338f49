"""Receive a coordinator's requests, have them performed, and respond."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from orchestrator.cluster import machine, payloads
from orchestrator.cluster.protocol import (
    DISCOVERY_QUEUE,
    Handshake,
    JobResult,
    RemoteError,
    RequestHeader,
    RunSettings,
    WorkerRequest,
    WorkerResponse,
    WorkerShuttingDown,
    WrongRemote,
    worker_queue,
)
from orchestrator.cluster.temporal import ReceivedActivity, TemporalConnection
from orchestrator.cluster.worker.handlers import CycleJobHandler, EvalJobHandler, JobHandler, ReceivedJob
from orchestrator.cluster.worker.remote_budget import RemoteBudget
from orchestrator.core.config import Config
from orchestrator.core.errors import Interrupted, Misconfigured, OrchestrateError
from orchestrator.core.text import one_line
from orchestrator.system import diagnostic_log
from orchestrator.system.git.repository import Repository
from orchestrator.system.git.transport import Transport
from orchestrator.system.project import Project
from orchestrator.system.threads import in_background

_IDLE_SECONDS = 600
_SHUTDOWN_SECONDS = 5


@dataclass(eq=False)
class _ActiveRequest:
    """A request that is being performed."""

    request: WorkerRequest
    stop: threading.Event
    ended: threading.Event = field(default_factory=threading.Event)


class WorkerService:
    """One worker process, which may serve several coordinators. Making one connects to Temporal."""

    def __init__(self, project: Project, config: Config, name: str, tell: Callable[[str], None]) -> None:
        """Only `cluster`, `jobs`, `sandbox`, `copy` and `mcp` are read from `config`. Requests bring the rest."""
        assert config.cluster
        self._project = project
        self._config = config
        self._settings = config.cluster
        self._name = name
        self._tell = tell
        self._repository = Repository(project.root)
        self._version = version("skillful-orchestrator")
        self._queue = worker_queue(machine.checkout_id(project), name)
        self._slots = threading.Semaphore(config.jobs)
        self._lock = threading.RLock()
        self._active: list[_ActiveRequest] = []
        self._handlers: dict[str, JobHandler[Any]] = {}
        self._last_used: dict[str, tuple[RunSettings, float]] = {}
        self._shutting_down = False
        identity = f"{self._queue}#{os.urandom(4).hex()}"
        self._connection = TemporalConnection(config.cluster, Path(project.root), identity)

    def serve(self, stop: threading.Event, on_ready: Callable[[], None]) -> None:
        """Answer requests until `stop` is set."""
        connection = self._connection
        payloads.transport(self._repository, self._settings).require_remote()
        try:
            connection.serve(self._queue, self._answer)
            connection.serve(DISCOVERY_QUEUE, lambda _: "")
            on_ready()
            while not stop.wait(0.5):
                if ended := next((each for each in connection.serving if each.done()), None):
                    error = ended.exception()
                    why = one_line(str((error and error.__cause__) or error))
                    raise Misconfigured(
                        f"The Temporal server has refused this worker: {why}\n"
                        "Check its API key and namespace, then start it again."
                    )
                self._close_idle_handlers()
        finally:
            self._shutting_down = True
            for active in list(self._active):
                active.stop.set()
            connection.close(_SHUTDOWN_SECONDS)
            for handler in list(self._handlers.values()):
                handler.close()

    def _answer(self, call: ReceivedActivity) -> str:
        try:
            if (theirs := RequestHeader.model_validate_json(call.text).version) != self._version:
                raise Misconfigured(
                    f"it runs orchestrate {self._version}, not {theirs}. Install the same release."
                )
            request = WorkerRequest.model_validate_json(call.text)
            if request.kind in ("end", "clear"):
                self._end_run(request.run_settings, clear=request.kind == "clear")
                return WorkerResponse().model_dump_json()
            return self._perform(request, call).model_dump_json()
        except Exception as error:
            return WorkerResponse(failure=self._as_remote_error(error)).model_dump_json()

    def _perform(self, request: WorkerRequest, call: ReceivedActivity) -> WorkerResponse:
        run_settings = request.run_settings
        if request.kind == "handshake":
            self._require_same_remote(request)
        answer, commits, failure = None, set[str](), None
        with self._exclusively(request, call.stop) as handler:
            budget = RemoteBudget(self._connection, request, handler.find_dispatch, call.stop, self._name)
            call.send_in_heartbeats(budget.heartbeat)
            transport = self._transport(run_settings, handler.refs)
            try:
                text = payloads.unpack(transport, request.payload)
                if request.kind == "handshake":
                    answer = self._shake_hands(
                        handler, request, transport, Handshake.model_validate_json(text)
                    )
                else:
                    slot = partial(self._slot, call.stop)
                    answer, commits = handler.perform(
                        ReceivedJob(request, text, transport, call.stop, budget.may_spend, slot, self._tell)
                    )
            except Exception as error:
                failure = self._as_remote_error(error)
            messages = () if run_settings.is_eval else tuple(handler.journal.messages(request.key))
            result = JobResult(answer=answer, dispatch=budget.dispatch(), messages=messages).model_dump_json()
            try:
                payload = payloads.pack(transport, result, commits - set(request.payload.commits))
                # Refs that nobody waits for would stay on the remote after the coordinator's last clean-up.
                if (payload.commits or call.stop.is_set()) and not call.is_awaited():
                    budget.report_spending()
                    if payload.commits:
                        raise Interrupted("Stopped.")
                if transport:
                    transport.send(payload.commits)
            except OrchestrateError as error:
                return WorkerResponse(
                    failure=failure or self._as_remote_error(error), dispatch=budget.dispatch_summary()
                )
            return WorkerResponse(payload=payload, failure=failure, dispatch=budget.dispatch_summary())

    def _transport(self, run_settings: RunSettings, mirror: str | None = None) -> Transport | None:
        if not run_settings.through_git:
            return None
        return payloads.transport(
            self._repository, self._settings, run_settings.checkout, run_settings.cycle, mirror=mirror
        )

    def _require_same_remote(self, request: WorkerRequest) -> None:
        """Look for the handshake's commit. Comparing addresses or history would not do: both can mislead."""
        transport = self._transport(request.run_settings)
        if transport and not transport.holds(request.payload.wrapped or "-"):
            raise WrongRemote("it uses a different git remote.")

    def _shake_hands(
        self,
        handler: JobHandler[Any],
        request: WorkerRequest,
        transport: Transport | None,
        handshake: Handshake,
    ) -> str:
        run_settings = request.run_settings
        if transport and request.payload.wrapped:
            transport.try_sending(request.payload.wrapped)
        # A checkout has one cycle at a time, so any other has ended, even if no request said so.
        for cycle in set(JobHandler.cycles(self._project, run_settings.checkout)) - {run_settings.cycle}:
            self._end_run(run_settings.model_copy(update={"cycle": cycle}), clear=True)
        return handler.shake_hands(run_settings, handshake).model_dump_json()

    @contextmanager
    def _slot(self, stop: threading.Event) -> Iterator[None]:
        """Wait for a free slot. A coordinator counts our slots too, but it may not be the only coordinator."""
        while not self._slots.acquire(timeout=0.1):
            if stop.is_set():
                raise Interrupted("Stopped.")
        try:
            yield
        finally:
            self._slots.release()

    @contextmanager
    def _exclusively(self, request: WorkerRequest, stop: threading.Event) -> Iterator[JobHandler[Any]]:
        """Begins once any earlier try of the request, and any request with other settings, has been stopped."""
        active, run_settings = _ActiveRequest(request, stop), request.run_settings
        with self._lock:
            if self._shutting_down:
                raise Interrupted("Stopped.")
            earlier = [
                other
                for other in self._active_for(run_settings)
                if other.request.key == request.key or other.request.run_settings != run_settings
            ]
            self._active.append(active)
            handler = self._handler(run_settings)
        try:
            _stop_all(earlier)
            if stop.is_set():
                raise Interrupted("Stopped.")
            yield handler
        finally:
            with self._lock:
                self._active.remove(active)
                self._last_used[run_settings.queue] = run_settings, time.monotonic()
            active.ended.set()

    def _active_for(self, run_settings: RunSettings) -> list[_ActiveRequest]:
        return [active for active in self._active if active.request.run_settings.queue == run_settings.queue]

    def _handler(self, run_settings: RunSettings) -> JobHandler[Any]:
        if run_settings.queue not in self._handlers:
            kind = EvalJobHandler if run_settings.is_eval else CycleJobHandler
            self._handlers[run_settings.queue] = kind(self._project, self._config, run_settings)
        return self._handlers[run_settings.queue]

    def _end_run(self, run_settings: RunSettings, clear: bool) -> None:
        with self._lock:
            requests = self._active_for(run_settings)
        _stop_all(requests)
        in_background(lambda: self._close_handler(run_settings, clear))

    def _close_handler(self, run_settings: RunSettings, clear: bool) -> None:
        with self._lock:
            if self._active_for(run_settings):
                return  # the next run is here already
            handler = self._handler(run_settings)
            del self._handlers[run_settings.queue]
            self._last_used.pop(run_settings.queue, None)
            handler.close()
            try:
                for ref in handler.clear() if clear else ():
                    self._tell(f"Unfinished work is saved: git show {ref}")
            except (OrchestrateError, OSError) as error:
                self._tell(f"Could not remove the worktrees of a finished cycle: {error}")

    def _close_idle_handlers(self) -> None:
        """An idle handler's coordinator may have been killed. If not, the next request opens it again."""
        with self._lock:
            for run_settings, at in list(self._last_used.values()):
                if time.monotonic() - at > _IDLE_SECONDS:
                    # An eval run never resumes a session, so its files can go.
                    self._close_handler(run_settings, clear=run_settings.is_eval)

    def _as_remote_error(self, error: Exception) -> RemoteError:
        if self._shutting_down:
            return RemoteError.of(WorkerShuttingDown("The worker is shutting down."))
        if not isinstance(error, OrchestrateError):
            error = Misconfigured(diagnostic_log.describe_bug(error))
        if not isinstance(error, WrongRemote):
            self._tell(f"Stopped a job: {error}")
        return RemoteError.of(error)


def _stop_all(requests: list[_ActiveRequest]) -> None:
    for active in requests:
        active.stop.set()
    for active in requests:
        active.ended.wait()
