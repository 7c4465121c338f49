"""Record what workers spend, and decide whether they may spend more."""

import threading
import time
from collections.abc import Callable

from orchestrator.agents.budget import check_budget
from orchestrator.agents.dispatch_log import DispatchLog
from orchestrator.cluster.protocol import BudgetRequest
from orchestrator.core.config import Budget
from orchestrator.core.dispatch import Dispatch, Usage
from orchestrator.core.errors import Interrupted
from orchestrator.system.journal import Journal

_CHARACTERS_PER_TOKEN = 4


class WorkerSpending:
    """Files workers' dispatches as those of local agents are filed. Safe to share between threads."""

    def __init__(
        self, dispatches: DispatchLog, journal: Journal, budget: Budget, is_wanted: Callable[[str], bool]
    ) -> None:
        """`is_wanted` says whether the job with this key is still waited for."""
        self.dispatches = dispatches
        self._journal = journal
        self._budget = budget
        self._is_wanted = is_wanted
        self._lost_turns = LostTurns()
        self._lock = threading.Lock()

    def record(self, dispatch: Dispatch | None, messages: tuple[tuple[str, str], ...] = ()) -> None:
        """Spending counts even if its report comes out of order, or from a worker that was given up."""
        if not dispatch:
            return
        with self._lock:
            known = self.dispatches.get(dispatch.key) or dispatch
            usage = max(dispatch.usage, known.usage, key=lambda each: each.tokens)
            if self._lost_turns.replaces_estimate(dispatch):
                usage = dispatch.usage
            current = dispatch if self._is_wanted(dispatch.key) else known
            self.dispatches.save(current.replace(usage=usage))
            if messages:  # a step that was paused brings its earlier messages again
                for who, text in messages[len(self._journal.messages(dispatch.key)) :]:
                    self.dispatches.add_message(dispatch, who, text)

    def grant(self, request: BudgetRequest) -> None:
        """Raises if the job may make no more model requests."""
        if not self._is_wanted(request.key):
            raise Interrupted("The step is no longer wanted.")
        check_budget(self._budget, self.dispatches.usages())
        if request.dispatch:
            with self._lock:
                self._lost_turns.note_grant(request.dispatch)

    def record_loss(self, key: str, reason: str, job_text: str) -> Usage | None:
        """End a lost worker's dispatch. Returns what was added to it for a model request that was under way."""
        with self._lock:
            if not (known := self.dispatches.get(key)):
                return None
            estimate = self._lost_turns.estimate(known, job_text)
            usage = known.usage.plus(estimate or Usage())
            ending = {"ended": time.time(), "activity": "", "waiting": "", "failure": reason, "usage": usage}
            self.dispatches.save(known.replace(**ending))
            return estimate


class LostTurns:
    """Estimates the model request that a lost worker had under way. Only the provider knows its true cost."""

    def __init__(self) -> None:
        self._usage_at_grant: dict[str, Usage] = {}
        self._last_turn_of_job: dict[str, Usage] = {}
        self._last_turn_of_model: dict[str, Usage] = {}
        self._estimated: set[str] = set()

    def note_grant(self, dispatch: Dispatch) -> None:
        before = self._usage_at_grant.get(dispatch.key)
        if before and dispatch.usage.tokens > before.tokens:
            turn = dispatch.usage.plus(before, sign=-1)
            self._last_turn_of_job[dispatch.key] = self._last_turn_of_model[dispatch.model] = turn
        self._usage_at_grant[dispatch.key] = dispatch.usage

    def estimate(self, dispatch: Dispatch, job_text: str) -> Usage | None:
        """None if every granted request has been reported."""
        at_grant = self._usage_at_grant.get(dispatch.key)
        if at_grant is None or dispatch.ended or dispatch.usage.tokens > at_grant.tokens:
            return None
        self._estimated.add(dispatch.key)
        last_turn = self._last_turn_of_job.get(dispatch.key) or self._last_turn_of_model.get(dispatch.model)
        return last_turn or Usage(input=len(job_text) // _CHARACTERS_PER_TOKEN, unpriced=True)

    def replaces_estimate(self, reported: Dispatch) -> bool:
        """Whether a lost worker has come back with the true figure."""
        if reported.key not in self._estimated:
            return False
        if reported.ended or reported.usage.tokens > self._usage_at_grant[reported.key].tokens:
            self._estimated.remove(reported.key)
            return True
        return False
