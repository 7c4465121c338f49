"""Blocking calls to the Temporal server. Each request is one standalone activity, which is tried once."""

import asyncio
import logging
import os
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine
from concurrent import futures
from concurrent.futures import Future
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar

from orchestrator.core.config import Cluster
from orchestrator.core.errors import Interrupted, Misconfigured, OrchestrateError
from orchestrator.core.text import one_line
from orchestrator.system import diagnostic_log
from orchestrator.system.threads import in_background

try:
    from temporalio import activity, client, common, runtime, service, worker
    from temporalio.api.enums.v1 import DescribeTaskQueueMode, TaskQueueType
    from temporalio.api.taskqueue.v1 import TaskQueue
    from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
except ImportError:
    raise Misconfigured(
        "A cluster needs the Temporal SDK. In your clone of orchestrate, install again with the `cluster` extra: "
        '`pipx install --force ".[cluster]"`, or `pip install ".[cluster]"` in its virtual environment.'
    ) from None

T = TypeVar("T")
API_KEY = "TEMPORAL_API_KEY"
_ACTIVITY = "orchestrate"
_RPC_TIMEOUT = timedelta(seconds=5)
_POLL_SECONDS = 1.0
_OUTAGE_TIMEOUTS = 3
_SHORTEST_OUTAGE = 15
_NO_LIMIT = timedelta(days=30)  # the worker enforces the limits; Temporal only wants to be given one
_Code = service.RPCStatusCode
_REFUSALS = (_Code.UNAUTHENTICATED, _Code.PERMISSION_DENIED)
_FINAL = (*_REFUSALS, _Code.NOT_FOUND, _Code.UNIMPLEMENTED, _Code.INVALID_ARGUMENT, _Code.FAILED_PRECONDITION)


class TemporalNotFound(Misconfigured):
    """The server has no such activity, or no such namespace."""


class TemporalConnection:
    """A connection to the Temporal server, opened at once. Its methods may be called from many threads."""

    def __init__(self, settings: Cluster, root: Path, identity: str) -> None:
        self.settings = settings
        self._timeout = timedelta(seconds=settings.timeout_seconds)
        self._workers: list[worker.Worker] = []
        self.serving: list[Future[None]] = []
        """One for each served queue. It ends only if the server has refused us for good."""
        logging.getLogger("temporalio").setLevel(logging.CRITICAL)  # we say what went wrong, once
        connecting = _connect(settings, _tls(settings, root), identity)
        self._loop = asyncio.new_event_loop()
        self._loop.set_exception_handler(lambda *_: None)  # polls of a dead server are still open at exit
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self.client = self.submit(connecting).result()
        try:
            self.find("probe")  # shows a wrong namespace or key, and a server that is too old
            self.pollers("probe")
        except TemporalNotFound:
            raise Misconfigured(
                f"The Temporal server at {settings.address} has no namespace `{settings.namespace}`. Create it, "
                "or set `cluster.namespace`."
            ) from None

    def submit(self, work: Coroutine[Any, Any, T]) -> "Future[T]":
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def call(self, request: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """Make a request, and repeat it for a while if the server is down."""
        seconds = max(_OUTAGE_TIMEOUTS * self.settings.timeout_seconds, _SHORTEST_OUTAGE)
        deadline, server = time.monotonic() + seconds, f"The Temporal server at {self.settings.address}"
        while True:
            try:
                return self.submit(request()).result()
            except service.RPCError as error:
                if error.status == _Code.NOT_FOUND:
                    raise TemporalNotFound(f"{server} says: {error}") from None
                if error.status in _FINAL:
                    advice = (
                        f"Check {API_KEY} and `cluster.namespace`."
                        if error.status in _REFUSALS
                        else "It must be release 1.31 or newer, with standalone activities enabled."
                    )
                    raise Misconfigured(f"{server} refuses: {one_line(str(error))}\n{advice}") from None
                if time.monotonic() > deadline:
                    raise Misconfigured(
                        f"{server} has not answered for {seconds:g} s. Start it again, then repeat the command: "
                        "nothing is lost."
                    ) from None
            time.sleep(0.2)

    def pollers(self, queue: str) -> list[str]:
        """The identities of those who have polled a queue in the last few minutes. Some may be dead."""
        request = DescribeTaskQueueRequest(
            namespace=self.settings.namespace,
            task_queue=TaskQueue(name=queue),
            # The plain mode sees one of a queue's four partitions, and missed one worker of eight.
            api_mode=DescribeTaskQueueMode.DESCRIBE_TASK_QUEUE_MODE_ENHANCED,
            task_queue_types=[TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY],
            report_pollers=True,
        )
        found = self.call(
            lambda: self.client.workflow_service.describe_task_queue(request, timeout=_RPC_TIMEOUT)
        )
        kinds = (kind for version in found.versions_info.values() for kind in version.types_info.values())
        return [poller.identity for kind in kinds for poller in kind.pollers]

    def start(self, queue: str, key: str, text: str, seconds: float | None = None) -> "SentActivity":
        """Start an activity, unless one with this key is under way. `seconds` is a limit for a short one."""
        handle = self.call(
            lambda: self.client.start_activity(
                _ACTIVITY,
                text,
                id=key,
                task_queue=queue,
                schedule_to_close_timeout=timedelta(seconds=seconds) if seconds else _NO_LIMIT,
                schedule_to_start_timeout=None if seconds else self._timeout,
                heartbeat_timeout=None if seconds else self._timeout,
                id_conflict_policy=common.ActivityIDConflictPolicy.USE_EXISTING,
                # A suspended worker goes on when it wakes, so a retry by Temporal could pay twice.
                retry_policy=common.RetryPolicy(maximum_attempts=1),
                rpc_timeout=_RPC_TIMEOUT,
            )
        )
        return SentActivity(self, handle, queue)

    def find(self, key: str) -> "SentActivity | None":
        """The last activity with this key, whether or not it has ended."""
        try:
            found = self.call(lambda: self.client.get_activity_handle(key).describe(rpc_timeout=_RPC_TIMEOUT))
        except TemporalNotFound:
            return None
        return SentActivity(
            self, self.client.get_activity_handle(key, run_id=found.activity_run_id), found.task_queue
        )

    def serve(self, queue: str, handler: "Callable[[ReceivedActivity], str]") -> None:
        """Answer the queue's activities, each on a thread of its own, until `close`."""

        @activity.defn(name=_ACTIVITY)
        async def answer(text: str) -> str:
            call = ReceivedActivity(self, text)
            return await call.keep_alive(asyncio.wrap_future(in_background(lambda: handler(call))))

        async def make() -> worker.Worker:
            return worker.Worker(
                self.client,
                task_queue=queue,
                activities=[answer],
                build_id=_ACTIVITY,  # or the SDK hashes every loaded module for one
                max_concurrent_activities=1000,  # slots are counted in agents, by the handler
                max_heartbeat_throttle_interval=timedelta(seconds=_POLL_SECONDS / 2),
            )

        self._workers.append(self.submit(make()).result())
        self.serving.append(self.submit(self._workers[-1].run()))

    def close(self, seconds: float) -> None:
        """Cancel the activities that we are answering, and give them time to respond."""
        futures.wait([self.submit(each.shutdown()) for each in self._workers], seconds)


class SentActivity:
    """A Temporal activity, as its sender sees it."""

    def __init__(
        self, connection: TemporalConnection, handle: client.ActivityHandle[Any], queue: str
    ) -> None:
        self.queue = queue
        self.acknowledged = False
        """Whether the worker has sent a heartbeat. A suspended worker takes activities too, but sends none."""
        self._connection = connection
        self._handle = handle

    def follow(
        self, stop: threading.Event, on_heartbeat: Callable[[str], None] = lambda _: None
    ) -> str | None:
        """Wait for the answer. None if no worker took it, the worker went silent, or the server forgot it."""
        answer = self._connection.submit(self._handle.result())
        polled_at, last_heartbeat = time.monotonic(), ""
        try:
            while not stop.is_set():
                error = None
                if futures.wait([answer], 0.1).done or answer.cancelled():
                    if not answer.cancelled() and not (error := answer.exception()):
                        return str(answer.result())
                elif time.monotonic() < polled_at + _POLL_SECONDS:
                    continue
                if (heartbeat := self._last_heartbeat()) != last_heartbeat:
                    on_heartbeat(last_heartbeat := heartbeat)
                polled_at = time.monotonic()
                if isinstance(error, client.ActivityFailureError):
                    return None
                if error or answer.cancelled():
                    time.sleep(0.1)
                    answer = self._connection.submit(self._handle.result())
            raise Interrupted("Stopped.")
        except TemporalNotFound:
            self.acknowledged = True  # the fault is the server's
            return None
        finally:
            answer.cancel()

    def cancel(self) -> "Future[None]":
        return self._connection.submit(self._handle.cancel(rpc_timeout=_RPC_TIMEOUT))

    def _last_heartbeat(self) -> str:
        found = self._connection.call(
            lambda: self._handle.describe(include_heartbeat_details=True, rpc_timeout=_RPC_TIMEOUT)
        )
        details = self._connection.submit(found.heartbeat_details()).result()
        self.acknowledged |= bool(details)
        return str(details[0]) if details else ""


class ReceivedActivity:
    """A Temporal activity, as its receiver sees it."""

    def __init__(self, connection: TemporalConnection, text: str) -> None:
        self.text = text
        self.stop = threading.Event()
        """Set when the activity is cancelled, or the sender has stopped waiting."""
        self._heartbeat_text: Callable[[], str] = lambda: ""
        self._connection = connection
        self._info = activity.info()

    def send_in_heartbeats(self, text: Callable[[], str]) -> None:
        self._heartbeat_text = text

    def is_awaited(self) -> bool:
        """Whether the sender still waits. After a suspension, `stop` says so only with the next heartbeat."""
        handle = self._connection.client.get_activity_handle(
            self._info.activity_id, run_id=self._info.activity_run_id
        )
        # With no server, no answer would arrive.
        with diagnostic_log.ignoring(OrchestrateError, doing="asking Temporal whether a result is awaited"):
            found = self._connection.call(lambda: handle.describe(rpc_timeout=_RPC_TIMEOUT))
            return found.status == client.ActivityExecutionStatus.RUNNING and not self.stop.is_set()
        return False

    async def keep_alive(self, answer: "asyncio.Future[str]") -> str:
        timeout, last_heartbeat, sent_at = self._info.heartbeat_timeout, None, 0.0
        while not answer.done():
            try:
                await asyncio.wait([answer], timeout=0.2)
            except asyncio.CancelledError:
                self.stop.set()  # it still responds, so that its spending is counted
            if timeout and not answer.done():
                heartbeat, now = self._heartbeat_text(), time.monotonic()
                if heartbeat != last_heartbeat or now - sent_at > timeout.total_seconds() / 4:
                    activity.heartbeat(heartbeat)
                    last_heartbeat, sent_at = heartbeat, now
        return answer.result()


async def _connect(settings: Cluster, tls: service.TLSConfig | bool, identity: str) -> client.Client:
    quiet = runtime.Runtime(telemetry=runtime.TelemetryConfig(logging=None), worker_heartbeat_interval=None)
    host, _, port = settings.address.rpartition(":")
    connecting: Awaitable[client.Client] = client.Client.connect(
        # Without TLS nothing authenticates the server, so `localhost` is not left to the DNS resolver.
        f"127.0.0.1:{port}" if host == "localhost" and not tls else settings.address,
        namespace=settings.namespace,
        api_key=os.environ.get(API_KEY, "").strip() or None,
        tls=tls,
        identity=identity,
        runtime=quiet,
        retry_config=service.RetryConfig(max_retries=1),  # `TemporalConnection.call` decides how long to wait
    )
    try:
        return await asyncio.wait_for(connecting, settings.timeout_seconds)
    except (RuntimeError, ValueError, TimeoutError) as error:
        raise Misconfigured(_explain_failure_to_connect(settings.address, str(error), bool(tls))) from None


def _explain_failure_to_connect(address: str, error: str, tls: bool) -> str:
    if "refused" in error.lower():
        return (
            f"No Temporal server is listening at {address}. Start one with `temporal server start-dev`, or "
            "correct the address."
        )
    if tls:
        advice = f"Check `ca_file`, `cert_file`, `key_file`, `server_name` and {API_KEY}."
    else:
        advice = f"Check the address and {API_KEY}, and whether the server wants `tls: true`."
    reason = one_line(error, 400) or "it does not answer"
    return f"Cannot connect to the Temporal server at {address}: {reason}\n{advice}"


def _tls(settings: Cluster, root: Path) -> service.TLSConfig | bool:
    named = {name: getattr(settings, name) for name in ("ca_file", "cert_file", "key_file", "server_name")}
    if not settings.tls:
        if given := [name for name, value in named.items() if value]:
            raise Misconfigured(f"`cluster.{given[0]}` is set, but TLS is off. Set `cluster.tls: true`.")
        return False
    if bool(settings.cert_file) != bool(settings.key_file):
        raise Misconfigured("`cluster.cert_file` and `cluster.key_file` go together. Set both, or neither.")

    def read(name: str) -> bytes | None:
        try:
            return (root / os.path.expanduser(named[name])).read_bytes() if named[name] else None
        except OSError as error:
            raise Misconfigured(
                f"Cannot read `cluster.{name}`, {error.filename}: {error.strerror}. Correct the path."
            ) from None

    return service.TLSConfig(read("ca_file"), settings.server_name, read("cert_file"), read("key_file"))
