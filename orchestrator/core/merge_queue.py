"""The merge queue: stack each approved task on the one ahead, test all those trees at once, land the first.

If every tree is green, a queue of any length takes only as long as one run of the checks.
"""

from collections.abc import Iterable, Iterator

from orchestrator.core import next_step, steps
from orchestrator.core.progress import Progress
from orchestrator.core.task_machine import Stage
from orchestrator.core.task_state import WorkState
from orchestrator.core.work import Stack

Dependencies = dict[str, list[WorkState]]
"""For each task that may work now, its prerequisites that have not landed."""


def due_steps(progress: Progress, dependencies: Dependencies) -> Iterator[steps.Step]:
    """The `Rebase`, `Verify` and `Land` steps that the approved tasks need now, in the order of the queue."""
    assert progress.tip
    top = progress.tip
    stacked: set[str] = set()
    is_landing = any(isinstance(step, steps.Land) for step in progress.running.values())
    for state in _in_order(progress, dependencies):
        work = state.work
        assert work
        if any(each.id not in stacked for each in dependencies[state.id]):
            continue
        if work.base.tree != top.tree or isinstance(state.running, steps.Rebase):
            # It keeps its place: stacking later tasks without it would test their trees for nothing.
            if not state.running:
                yield next_step.rebase(state, Stack(tip=top))
            return
        if progress.checks.is_tested(state) and progress.checks.fault(state):
            continue
        if not state.running and not progress.checks.is_tested(state):
            yield next_step.verify(progress, state)
        elif not state.running and not stacked and not is_landing:
            yield steps.Land(
                task=state.id,
                round=state.round,
                work=work,
                tip=top,
                message=state.implementation.commit_message,
                verified=progress.checks.by_tree[work.head.tree].outcome != "empty",
            )
        top = work.head
        stacked.add(state.id)


def suites_beside_reviews(
    progress: Progress, dependencies: Dependencies, running: Iterable[steps.Step]
) -> Iterator[steps.Verify]:
    """Steps that run the whole suite during the review of work that has had only a quick check.

    The suite starts early only if no other task can land first, since that would change the tree to test.
    """
    assert progress.tip
    for review in running:
        if not isinstance(review, steps.Review) or not review.check.quick or review.task not in dependencies:
            continue
        state = progress.state_of(review.task)
        assert state.work
        below = dependencies[state.id]
        top = below[-1].work.head if below and below[-1].work else progress.tip
        others = dependencies.keys() - {state.id, *(each.id for each in below)}
        is_next_on_top = state.work.base.tree == top.tree and all(
            any(each is state for each in dependencies[other]) for other in others
        )
        if is_next_on_top and not state.testing.beside_review and not state.another_review_is_due:
            yield next_step.verify(progress, state)


def _in_order(progress: Progress, dependencies: Dependencies) -> list[WorkState]:
    """The approved tasks by time of approval, but never ahead of a prerequisite."""
    place: dict[str, int] = {}
    for task_id, prerequisites in dependencies.items():
        state = progress.state_of(task_id)
        if state.stage is Stage.MERGE_QUEUE and all(each.id in place for each in prerequisites):
            place[task_id] = max([state.reviews.approved_at, *(place[each.id] for each in prerequisites)])
    return [progress.state_of(task_id) for task_id in sorted(place, key=place.__getitem__)]
