"""Track which workers there are, which of them can work for this run, and which has a free slot."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Literal

from orchestrator.cluster.protocol import DISCOVERY_QUEUE, WorkerProfile, WrongRemote
from orchestrator.cluster.temporal import SentActivity, TemporalConnection
from orchestrator.core.errors import Interrupted, Misconfigured, OrchestrateError
from orchestrator.core.text import count, one_line
from orchestrator.system import diagnostic_log
from orchestrator.system.threads import in_background

_DISCOVERY_SECONDS = 1.0
_GRACE_SECONDS = 3.0  # the longest wait for a listed worker: the server lists dead ones for minutes


class WorkerSilent(Exception):
    """A worker did not answer."""


@dataclass
class RemoteWorker:
    """A worker, as the coordinator knows it."""

    queue: str
    state: Literal["new", "connected", "ready", "silent", "unfit"] = "new"
    profile: WorkerProfile | None = None
    fault: OrchestrateError | None = None
    """Why it is unfit."""
    sent: SentActivity | None = None
    """The last request that it was sent."""
    reserved: list[bool] = field(default_factory=list)
    """For each job that it has: whether that is an agent's, which takes up a slot."""
    identities: set[str] = field(default_factory=set)
    """Its Temporal identities. It takes a new one each time it is started."""
    since: float = field(default_factory=time.monotonic)
    joining: bool = False

    @property
    def name(self) -> str:
        return one_line(self.queue.split(":", 2)[-1], 80)

    @property
    def slots(self) -> int:
        return self.profile.slots if self.profile else 1

    @property
    def may_answer_soon(self) -> bool:
        """Whether its answer to the handshake is worth waiting for."""
        alive = self.sent is not None and self.sent.acknowledged
        return self.state == "new" and (alive or time.monotonic() - self.since < _GRACE_SECONDS)


_ShakeHands = Callable[[RemoteWorker], WorkerProfile]


class WorkerRegistry:
    """The workers of a run, which may come and go. Each must pass a handshake and an admission check."""

    def __init__(
        self, connection: TemporalConnection, tell: Callable[[str], None], stop: threading.Event
    ) -> None:
        self._connection = connection
        self._tell = tell
        self._stop = stop
        self._workers: dict[str, RemoteWorker] = {}
        self._admission_check: Callable[[RemoteWorker], None] | None = None
        self._polling: Future[None] | None = None
        self._jobs_have_begun = False
        self._since = time.monotonic()
        self._changed = threading.Condition()

    def discover(self, shake_hands: _ShakeHands) -> list[WorkerProfile]:
        """The profiles of the workers that are there now. `shake_hands` raises if a worker is silent or unfit."""
        self._polling = in_background(lambda: self._poll_for_workers(shake_hands))
        return [each.profile for each in self._wait_until("connected") if each.profile]

    def admit(self, check: Callable[[RemoteWorker], None]) -> list[RemoteWorker]:
        """The workers that pass `check`, which raises if a worker is silent or unfit."""
        with self._changed:
            self._admission_check = check
            self._changed.notify_all()
            ready = self._wait_until("ready")
            self._jobs_have_begun = True
            for worker in self._in_state("unfit"):
                self._say_unfit(worker)
        return ready

    @property
    def slots(self) -> int:
        return sum(worker.slots for worker in self._in_state("ready"))

    def known(self) -> list[RemoteWorker]:
        """The workers that may hold something of this run."""
        reached = self._in_state("connected", "ready", "unfit")
        return [each for each in reached if not isinstance(each.fault, WrongRemote)]

    def worker(self, queue: str) -> RemoteWorker:
        with self._changed:
            return self._workers.setdefault(queue, RemoteWorker(queue))

    @contextmanager
    def reserve_best(
        self, agent: bool, required_worker: str, preferred_worker: str
    ) -> Iterator[RemoteWorker]:
        """Reserve the required worker if it is still there, or else one with a free slot."""

        def rank(worker: RemoteWorker) -> tuple[bool, bool, bool, float]:
            load = worker.reserved.count(agent) / worker.slots
            is_full = load >= 1
            return worker.name != required_worker, is_full, worker.name != preferred_worker, load

        with ExitStack() as taken:
            with self._changed:
                while required_worker and self._may_reconnect(required_worker):
                    self._wait()
                chosen = min(self._in_state("ready") or self._wait_until("ready"), key=rank)
                taken.enter_context(self.reserve(chosen, agent))
            yield chosen

    @contextmanager
    def reserve(self, worker: RemoteWorker, agent: bool) -> Iterator[RemoteWorker]:
        worker.reserved.append(agent)
        try:
            yield worker
        finally:
            worker.reserved.remove(agent)

    def drop(self, worker: RemoteWorker, fault: OrchestrateError | None = None) -> None:
        """A silent worker is taken back once it answers; an unfit one, once it has been restarted."""
        with self._changed:
            before = worker.state
            worker.state, worker.fault = "unfit" if fault else "silent", fault
            if fault and before != "unfit" and self._jobs_have_begun and self._in_state("ready"):
                self._say_unfit(worker)
            elif not fault and before == "ready":
                self._tell(f"Worker {worker.name} is gone.")
            self._changed.notify_all()

    def _may_reconnect(self, name: str) -> bool:
        """A worker that holds an agent's session is waited for longer than others, since that work is paid for."""
        early = time.monotonic() - self._since < self._connection.settings.timeout_seconds
        found = [each for each in self._workers.values() if each.name == name]
        if any(each.may_answer_soon or each.state == "connected" for each in found):
            return True
        return early and all(each.state == "new" for each in found)

    def _in_state(self, *states: str) -> list[RemoteWorker]:
        with self._changed:
            return sorted((w for w in self._workers.values() if w.state in states), key=lambda w: w.name)

    def _wait_until(self, state: str) -> list[RemoteWorker]:
        """Wait until a worker has reached `state`, and no other is about to."""
        began, told = time.monotonic(), False
        with self._changed:
            while True:
                joining = any(each.may_answer_soon for each in self._workers.values())
                joining |= state == "ready" and bool(self._in_state("connected"))
                if (found := self._in_state(state)) and (self._jobs_have_begun or not joining):
                    return found
                waited, faults = time.monotonic() - began, self._faults()
                may_return = any(each.profile for each in self._in_state("silent"))
                if not joining and faults and not may_return:
                    raise Misconfigured("\n".join(faults))
                if not joining and waited > self._connection.settings.timeout_seconds:
                    raise Misconfigured("\n".join((*faults, self._no_worker_message())))
                if not joining and not told and waited > _DISCOVERY_SECONDS:
                    self._tell(f"Waiting for a worker at {self._connection.settings.address}…")
                    told = True
                self._wait()

    def _wait(self) -> None:
        if self._stop.is_set():
            raise Interrupted("Stopped.")
        if self._polling and self._polling.done():
            self._polling.result()  # raises the error that ended it
        self._changed.wait(0.1)

    def _poll_for_workers(self, shake_hands: _ShakeHands) -> None:
        while not self._stop.is_set():
            identities = self._connection.pollers(DISCOVERY_QUEUE)
            with self._changed:
                for identity in identities:
                    worker = self.worker(identity.rpartition("#")[0])
                    restarted = identity not in worker.identities
                    worker.identities.add(identity)
                    due = worker.state in ("new", "silent") or (worker.state == "unfit" and restarted)
                    if due and worker.queue and not worker.joining:
                        worker.joining = True
                        threading.Thread(target=self._join, args=(worker, shake_hands), daemon=True).start()
            self._stop.wait(_DISCOVERY_SECONDS)

    def _join(self, worker: RemoteWorker, shake_hands: _ShakeHands) -> None:
        try:
            profile = shake_hands(worker)
            with self._changed:
                worker.profile, worker.state, worker.fault = profile, "connected", None
                self._changed.notify_all()
                while not self._admission_check:
                    self._wait()
            self._admission_check(worker)
            with self._changed:
                worker.state = "ready"
                if self._jobs_have_begun:
                    self._tell(f"Worker {worker.name} has joined, with {count(worker.slots, 'slot')}.")
                self._changed.notify_all()
        except (WorkerSilent, Interrupted):
            self.drop(worker)
        except OrchestrateError as fault:
            self.drop(worker, fault)
        except Exception as error:
            diagnostic_log.logger(__name__).exception("Worker %s could not join.", worker.name)
            self.drop(worker, Misconfigured(f"its answer cannot be used: {one_line(str(error))}"))
        finally:
            worker.joining = False

    def _faults(self) -> list[str]:
        unfit = (each for each in self._in_state("unfit") if not isinstance(each.fault, WrongRemote))
        return [f"Worker {each.name} cannot work for this run: {each.fault}" for each in unfit]

    def _say_unfit(self, worker: RemoteWorker) -> None:
        if not isinstance(worker.fault, WrongRemote):
            self._tell(f"Worker {worker.name} is left out until it is restarted: {worker.fault}")

    def _no_worker_message(self) -> str:
        settings = self._connection.settings
        others = ", ".join(
            each.name for each in self._in_state("unfit") if isinstance(each.fault, WrongRemote)
        )
        return (
            f"No worker has answered at {settings.address} for {settings.timeout_seconds:g} s. "
            + (f"These use a different git remote: {others}. " if others else "")
            + "Start `orchestrate worker` in a clone of this project, then repeat the command."
        )
