"""Each task's status, and what it waits for."""

from collections import Counter
from collections.abc import Iterable
from typing import Literal, NamedTuple

from orchestrator.core import ledger
from orchestrator.core.progress import Progress
from orchestrator.core.readiness import readiness
from orchestrator.core.steps import AgentStep
from orchestrator.core.task_machine import Stage
from orchestrator.core.task_state import BranchReview, WorkState
from orchestrator.views import wording

Kind = Literal["landed", "running", "blocked", "asking", "held", "unfinished", "waiting", "skipped"]
_TALLIED: dict[Kind, str] = {
    "running": "running",
    "blocked": "blocked",
    "asking": "asking you",
    "held": "held back",
    "unfinished": "unfinished",
    "waiting": "waiting",
    "skipped": "skipped",
}


class TaskStatus(NamedTuple):
    """A task's status: a kind for sorting and colours, and a few words for the user."""

    kind: Kind
    words: str


def task_statuses(progress: Progress, running: bool) -> dict[str, TaskStatus]:
    """By task id. `running` says whether the steps that the journal has open are being performed."""
    held = readiness(progress).blocked_by
    return {
        state.id: _status_of(state, progress, held.get(state.id, []), running) for state in progress.all_work
    }


def tally(kinds: Iterable[Kind]) -> list[str]:
    """How many there are of each kind but `landed`."""
    counts = Counter(kinds)
    return [f"{counts[kind]} {words}" for kind, words in _TALLIED.items() if counts[kind]]


def overview(progress: Progress, statuses: dict[str, TaskStatus]) -> tuple[int, int, list[str]]:
    """How many of the plan's tasks have landed, how many it has, and a tally of the rest."""
    kinds = [statuses[state.id].kind for state in progress.tasks.values() for _ in state.task.members]
    return kinds.count("landed"), len(kinds), tally(kinds)


def round_and_model(state: WorkState) -> tuple[int, str | None]:
    """The fix round and the model of the agent at work on the task, or else of its last implementer."""
    if isinstance(state.current_step, AgentStep):
        return state.current_step.round, state.current_step.model
    return state.round, state.implementation.model


def _status_of(state: WorkState, progress: Progress, blockers: list[str], running: bool) -> TaskStatus:
    if state.status == "landed":
        passed = isinstance(state, BranchReview) and not state.landed_commit
        return TaskStatus("landed", "passed" if passed else ledger.status_words(state))
    if state.status in ("blocked", "skipped"):
        return TaskStatus("blocked" if state.status == "blocked" else "skipped", ledger.status_words(state))
    if progress.closed:
        return TaskStatus("unfinished", "never begun" if state.status == "pending" else "left unfinished")
    if state.question:
        return TaskStatus("asking", "has a question for you")
    if state.current_step and running:
        return TaskStatus("running", wording.action(state.current_step))
    if blockers:
        return TaskStatus("held", f"held back by {', '.join(blockers)}")
    needs = ", ".join(need for need in state.needs if not progress.state_of(need).finished)
    if state.status == "pending":
        return TaskStatus("waiting", f"waits for {needs}" if needs else "pending")
    if not running:
        return TaskStatus("unfinished", "begun")
    if state.stage is Stage.MERGE_QUEUE:
        return TaskStatus("waiting", f"reviewed; lands after {needs}" if needs else "in the merge queue")
    if state.stage is Stage.WAITING_FOR_EARLIER_TASKS:
        return TaskStatus("waiting", "waits for all earlier tasks")
    return TaskStatus("waiting", "waits for its turn")
