"""Decide which steps to start. A run, a resumed run, a cluster and the simulation all go through `decide`."""

from dataclasses import dataclass

from orchestrator.core import merge_queue, steps
from orchestrator.core.next_step import RoleModels, next_step, tryout
from orchestrator.core.progress import Progress
from orchestrator.core.readiness import chain_lengths, readiness
from orchestrator.core.steps import AgentStep, Step
from orchestrator.core.task_machine import Stage
from orchestrator.core.task_state import TaskState, WorkState
from orchestrator.core.work import Stack

_QUICK_SUITE_SECONDS = 5
_BRIEF_SIZE_CLASS = 2000  # characters
_NEEDS_CHECK_SLOT = (steps.Verify, steps.Apply, steps.Rebase)
"""Applying may run set-up and commit hooks, which load the machine as checks do. A rebase is for the checks that
follow it, and would go out of date while they wait for a slot."""


@dataclass(frozen=True)
class Capacity:
    """How much may run at once."""

    agents: int
    checks: int
    overlap: bool = True
    """Whether a task may start on its prerequisites' tested work while they are in review."""
    new_tasks: bool = True
    """If false, what has begun goes on and nothing else begins."""
    held: frozenset[str] = frozenset()
    """Ids of the tasks that may start no step."""
    unattended: bool = False
    """Whether the run has `--yes`, so that the user may not be there to be asked."""


class _Slots:
    """The steps chosen so far, and the room that is left."""

    def __init__(self, progress: Progress, capacity: Capacity) -> None:
        running = progress.running.values()
        self.agents = capacity.agents - sum(isinstance(step, AgentStep) for step in running)
        self.checks = capacity.checks - sum(isinstance(step, _NEEDS_CHECK_SLOT) for step in running)
        self.chosen: list[Step] = []
        self._progress = progress

    def take(self, step: Step, reserved_agents: int = 0) -> None:
        """Choose the step if there is room for it, and give it its key."""
        if isinstance(step, AgentStep):
            if self.agents <= reserved_agents:
                return
            self.agents -= 1
        elif isinstance(step, _NEEDS_CHECK_SLOT):
            if self.checks <= 0:
                return
            self.checks -= 1
        key = f"{self._progress.opened.id}-{self._progress.length + len(self.chosen)}"
        self.chosen.append(step.replace(key=key))


def decide(progress: Progress, models: RoleModels, capacity: Capacity) -> list[Step]:
    """The steps to start now. With none, and none running, the run can go no further."""
    assert progress.tip
    dependencies = readiness(progress, capacity.overlap).unlanded_dependencies
    for task_id in capacity.held:
        dependencies.pop(task_id, None)
    slots = _Slots(progress, capacity)
    for step in merge_queue.due_steps(progress, dependencies):
        slots.take(step)

    ready = [progress.state_of(task_id) for task_id in dependencies]
    lengths = chain_lengths(progress)
    untested = {
        state.id for state in ready if state.is_being_checked and not progress.checks.is_tested(state)
    }
    # No new task starts while many wait for their checks, because its base would go out of date as it waited.
    may_begin = capacity.new_tasks and len(untested) < 2 * capacity.checks
    tip_check = progress.tip_check
    suite_is_quick = capacity.overlap and tip_check is not None and tip_check.seconds < _QUICK_SUITE_SECONDS
    # A chain is a sequence of tasks in which each depends on the one before. A started agent cannot be
    # pre-empted, so a task leaves an agent slot free for each longer chain whose tests are about to finish.
    reserving_chains: list[int] = []
    for state in _by_priority(ready, lengths, capacity):
        chain = _chain_ahead(state, lengths)
        reserved = sum(length > chain for length in reserving_chains)
        if suite_is_quick and state.id in untested and not state.testing.last_green:
            reserving_chains.append(chain)
        if state.running or state.stage is Stage.MERGE_QUEUE:
            continue
        if state.work is None and not (may_begin and slots.agents > reserved):
            continue
        layers = (each.testing.last_green for each in dependencies[state.id])
        stack = Stack(tip=progress.tip, layers=tuple(filter(None, layers)))
        if due := next_step(progress, state, stack, models, capacity.unattended):
            slots.take(due, reserved)
    if capacity.overlap:
        running = [*progress.running.values(), *slots.chosen]
        for suite in merge_queue.suites_beside_reviews(progress, dependencies, running):
            slots.take(suite)
    review = progress.branch_review
    if review and review.id in dependencies and (due := tryout(review, models)):
        slots.take(due)
    return slots.chosen


def _by_priority(ready: list[WorkState], lengths: dict[str, int], capacity: Capacity) -> list[WorkState]:
    """Sort the tasks: the longest chain of dependent tasks comes first, and among equals the longer brief.

    Among equal chains, finishing what has begun keeps few worktrees open. But the last tasks to begin would
    then end up running alone. So once at most two tasks per agent have yet to begin, those go first, and
    reviews use the slots that are left.
    """
    not_begun = sum(state.work is None and not state.running for state in ready)
    new_tasks_first = not_begun <= 2 * capacity.agents

    def priority(state: WorkState) -> tuple[int, bool, int]:
        is_new = state.work is None
        preferred = is_new if new_tasks_first else not is_new
        brief = state.task.brief if isinstance(state, TaskState) else ""
        return -_chain_ahead(state, lengths), not preferred, -len(brief) // _BRIEF_SIZE_CLASS

    return sorted(ready, key=priority)


def _chain_ahead(state: WorkState, lengths: dict[str, int]) -> int:
    """How many tasks of this task's longest chain are still to be implemented. The result is at least 1."""
    length = lengths[state.id]
    return max(length - 1, 1) if state.is_being_checked else max(length, 1)
