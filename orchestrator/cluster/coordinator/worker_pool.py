"""Have a job performed by whichever worker suits it."""

import os
import threading
import time
from collections.abc import Callable, Collection
from concurrent import futures
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from orchestrator.cluster import payloads
from orchestrator.cluster.coordinator.spending import WorkerSpending
from orchestrator.cluster.coordinator.worker_client import WorkerClient, WorkerFailed
from orchestrator.cluster.coordinator.worker_registry import RemoteWorker, WorkerRegistry, WorkerSilent
from orchestrator.cluster.protocol import Handshake, Payload, RequestKind, RunSettings, WorkerProfile
from orchestrator.cluster.temporal import TemporalConnection
from orchestrator.core.config import Cluster
from orchestrator.core.next_step import RoleModels
from orchestrator.core.text import count
from orchestrator.system.git.transport import Transport
from orchestrator.system.threads import in_background

MAX_LOST_WORKERS = 5
"""A job that has lost this many workers is not sent again."""
_CLOSE_SECONDS = 4.0


@dataclass(frozen=True)
class ClusterJob:
    """A job to send to a worker, with what decides the choice of worker."""

    key: str
    text: str
    commits: Collection[str] = ()
    agent: bool = True
    """Whether it takes up a slot."""
    required_worker: str = ""
    """The worker that holds the session to be resumed."""
    preferred_worker: str = ""
    """The worker that has its worktree ready."""
    begun: bool = False
    """Whether an earlier run may have sent it."""


@dataclass(frozen=True)
class WorkerAnswer:
    """What came of a job, and which worker had it."""

    worker: str
    answer: str | None
    """None where the worker was lost."""


@dataclass(frozen=True)
class ClusterProfile:
    """What the workers say of their OpenCode, in place of what a local run asks its own."""

    role_models: RoleModels
    unpriced: list[str]
    needing_consent: list[str]


class WorkerPool:
    """The workers of one run. With a transport, only workers that share its git remote are used."""

    def __init__(
        self,
        settings: Cluster,
        root: Path,
        run_settings: RunSettings,
        transport: Transport | None,
        spending: WorkerSpending,
        tell: Callable[[str], None],
        stop: threading.Event,
        max_agents: int | None,
    ) -> None:
        """Without `max_agents`, every slot is used."""
        self._run_settings = run_settings
        self._transport = transport
        self._spending = spending
        self._tell = tell
        self._stop = stop
        self._max_agents = max_agents
        self._connection = TemporalConnection(settings, root, run_settings.queue)
        self._client = WorkerClient(self._connection, run_settings, transport, spending, stop)
        self._registry = WorkerRegistry(self._connection, tell, stop)

    def discover(self, handshake: Handshake) -> ClusterProfile:
        # However short, it goes through git: that shows which workers share our remote.
        payload = payloads.pack(self._transport, handshake.model_dump_json(), short=0)
        if self._transport:
            self._transport.send(payload.commits)  # here, so that an error of ours is not blamed on a worker

        def shake_hands(worker: RemoteWorker) -> WorkerProfile:
            return WorkerProfile.model_validate_json(
                self._send_before_admission(worker, "handshake", self.new_key(), payload)
            )

        profiles = self._registry.discover(shake_hands)
        return ClusterProfile(
            profiles[0].role_models,
            sorted({model for profile in profiles for model in profile.unpriced}),
            sorted({tool for profile in profiles for tool in profile.needing_consent}),
        )

    def admit(self, check: Callable[[RemoteWorker], None]) -> None:
        """Start giving jobs to the workers that pass `check`."""
        listed = ", ".join(f"{w.name} ({count(w.slots, 'slot')})" for w in self._registry.admit(check))
        capped = f"; `jobs` allows {self._max_agents} at once" if self.slots < self._registry.slots else ""
        self._tell(f"Workers: {listed}{capped}")

    @property
    def slots(self) -> int:
        # At least one, so that with no worker left a job still starts, waits for a worker and reports the lack.
        offered = max(self._registry.slots, 1)
        return min(offered, self._max_agents or offered)

    def new_key(self) -> str:
        return f"{self._run_settings.cycle}-{os.urandom(6).hex()}"

    def run_admission_check(self, worker: RemoteWorker, job: ClusterJob) -> str:
        """Have a worker that is not yet admitted perform a job."""
        return self._send_before_admission(worker, "job", job.key, self._pack(job))

    def perform(self, job: ClusterJob) -> WorkerAnswer:
        """Raises if the run must stop. A later run then carries on with the same job."""
        if job.begun and (sent := self._connection.find(job.key)):
            with self._registry.reserve(self._registry.worker(sent.queue), job.agent) as worker:
                if (answer := self._client.collect(sent)) is not None:
                    return WorkerAnswer(worker.name, answer)
        begun = self._spending.dispatches.get(job.key)
        holder = begun.worker if begun else job.required_worker
        with self._registry.reserve_best(job.agent, holder, job.preferred_worker) as worker:
            if begun and worker.name != holder:
                return self._lose(job, holder)
            try:
                answer = self._client.send(worker, "job", job.key, self._pack(job))
                return WorkerAnswer(worker.name, answer)
            except WorkerSilent:
                self._registry.drop(worker)
            except WorkerFailed as failed:
                failure = failed.failure
                if failure.type == "unfit":
                    self._registry.drop(worker, failure.error())
                if failure.type != "unfit" or not self._registry.slots:
                    prefix = "" if failure.kind == "budget" else f"On worker {worker.name}: "
                    raise failure.error(prefix) from None
        return self._lose(job, worker.name)

    def close(self, clear: bool) -> None:
        """Stop what is under way. With `clear`, the workers keep nothing for a later run."""
        self._stop.set()
        deadline = time.monotonic() + _CLOSE_SECONDS
        self._client.cancel_all()
        # A cancellation reaches a worker only with its next heartbeat, and an idle worker not at all.
        end_run = partial(self._client.end_run, kind="clear" if clear else "end", seconds=_CLOSE_SECONDS)
        endings = [in_background(partial(end_run, w, key=self.new_key())) for w in self._registry.known()]
        futures.wait(endings, _CLOSE_SECONDS)
        self._client.close(deadline)
        self._connection.close(1)

    def _pack(self, job: ClusterJob) -> Payload:
        return payloads.pack(self._transport, job.text, job.commits)

    def _send_before_admission(
        self, worker: RemoteWorker, kind: RequestKind, key: str, payload: Payload
    ) -> str:
        try:
            return self._client.send(worker, kind, key, payload)
        except WorkerFailed as failed:
            raise failed.failure.error() from None

    def _lose(self, job: ClusterJob, worker: str) -> WorkerAnswer:
        if estimate := self._spending.record_loss(job.key, f"worker {worker} was lost", job.text):
            self._tell(
                f"The turn that worker {worker} had under way is counted as about {estimate.tokens:,} tokens."
            )
        return WorkerAnswer(worker, None)
