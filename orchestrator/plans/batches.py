"""Group tasks into the pieces of work that one agent gets."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from orchestrator.plans.infer import algorithms
from orchestrator.plans.model import Cause, Plan, PlanTask

MAX_BATCH_ITEMS = 8
MAX_BATCH_CHARACTERS = 3_000
"""A batch of checklist items grows to about the size of one heading task."""
_MIN_CHARACTERS_PER_AGENT = 300
"""Less checklist than this is finished before a second agent has read the project."""
_MAX_LANES = 4
TINY_CHARACTERS = 300
"""A heading task of this size takes less time to do than to hand over and review."""
_MIN_TINY_TASKS = 3


@dataclass(frozen=True, slots=True)
class Batch:
    """The tasks of the plan that one agent does in turn."""

    tasks: tuple[PlanTask, ...]
    needs: tuple[int, ...]
    """The positions of the earlier batches that it waits for."""
    done: bool
    """There is nothing to run: its one task is done, cancelled or deferred."""

    @property
    def id(self) -> str:
        return ",".join(task.id for task in self.tasks)


def batches(plan: Plan, done: Collection[str] = ()) -> list[Batch]:
    """Every task once, prerequisites first. A finished task is alone in its batch and waits for nothing."""
    tasks = plan.tasks
    place = {task.id: position for position, task in enumerate(tasks)}
    finished = {place[task.id] for task in tasks if task.status != "open"}
    finished.update(place[name] for name in done if name in place)
    direct = [[place[name] for name in task.depends_on] for task in tasks]
    sequence = algorithms.topological(direct)
    needs = _needs_across_finished(direct, sequence, finished)
    todo = [position for position in sequence if position not in finished]
    groups = list(_test_groups(plan, todo, place))
    taken = {position for group in groups for position in group}
    group_run = _checklist_groups if plan.checklist else _tiny_groups
    for is_taken, run in groupby(todo, taken.__contains__):
        if not is_taken:
            groups += group_run(tasks, list(run), needs)
    # Link each group in a cycle. Its component then also holds any task that must run between its members.
    linked = [set(each) for each in needs]
    for group in groups:
        for index, position in enumerate(group):
            linked[position].add(group[index - 1])
    merged = algorithms.components(linked)
    batch_of = {position: index for index, group in enumerate(merged) for position in group}
    batch_needs = [
        {batch_of[n] for position in group for n in needs[position]} - {index}
        for index, group in enumerate(merged)
    ]
    batch_rank = {index: rank for rank, index in enumerate(algorithms.topological(batch_needs))}
    task_rank = {position: rank for rank, position in enumerate(sequence)}
    return [
        Batch(
            tuple(tasks[position] for position in sorted(merged[index], key=task_rank.__getitem__)),
            tuple(sorted(batch_rank[other] for other in batch_needs[index])),
            merged[index][0] in finished,
        )
        for index in batch_rank
    ]


def critical_path(work: Sequence[Batch]) -> list[int]:
    """The positions of the longest chain of open batches."""
    length: dict[int, int] = {}
    for index, batch in enumerate(work):
        if not batch.done:
            length[index] = 1 + max((length.get(other, 0) for other in batch.needs), default=0)
    path: list[int] = []
    choices = list(length)
    while choices:
        path.append(max(choices, key=length.__getitem__))
        choices = [other for other in work[path[-1]].needs if other in length]
    return path[::-1]


def is_chain_by_default(work: Sequence[Batch]) -> bool:
    """Whether three or more batches run one after another only because the plan says too little."""
    to_run = [batch for batch in work if not batch.done]
    causes = [edge.reason.cause for batch in to_run for edge in batch.tasks[0].edges]
    by_default = sum(cause in (Cause.NEXT_IN_LIST, Cause.NO_FILES, Cause.AFTER_NO_FILES) for cause in causes)
    return len(critical_path(work)) == len(to_run) >= 3 and 2 * by_default >= len(to_run)


def _needs_across_finished(
    direct: list[list[int]], sequence: list[int], finished: set[int]
) -> list[set[int]]:
    """A ticked task in the middle of a chain must not let the open ones around it run together."""
    needs: list[set[int]] = [set() for _ in direct]
    open_needs_of_finished: dict[int, set[int]] = {}
    for position in sequence:
        still_open = {n for other in direct[position] for n in open_needs_of_finished.get(other, (other,))}
        if position in finished:
            open_needs_of_finished[position] = still_open
        else:
            needs[position] = still_open.union(direct[position])
    return needs


def _test_groups(plan: Plan, todo: list[int], place: dict[str, int]) -> Iterator[list[int]]:
    is_open = set(todo)
    for position in todo:
        if partner := plan.tasks[position].passes_with:
            end = place[partner]
            group = [
                n for n in (range(position, end + 1) if plan.checklist else (position, end)) if n in is_open
            ]
            if len(group) > 1:
                yield group


def _tiny_groups(tasks: Sequence[PlanTask], run: list[int], needs: list[set[int]]) -> Iterator[list[int]]:
    """Tiny heading tasks that would run one after another in any case, so that no parallel work is lost."""
    chains: list[list[int]] = [[]]
    for position in run:
        task, chain = tasks[position], chains[-1]
        is_stated = any(edge.reason.cause is Cause.STATED for edge in task.edges)
        if len(task.body) > TINY_CHARACTERS or "```" in task.body or is_stated:
            chains.append([])
        elif chain and chain[-1] in needs[position] and task.tier == tasks[chain[0]].tier:
            chain.append(position)
        else:
            chains.append([position])
    for chain in chains:
        if len(chain) >= _MIN_TINY_TASKS:
            yield from _within_limits(tasks, chain)


def _checklist_groups(
    tasks: Sequence[PlanTask], run: list[int], needs: list[set[int]]
) -> Iterator[list[int]]:
    for _, section in groupby(run, lambda position: [each.line for each in tasks[position].sections]):
        serial: list[int] = []
        for parallel_group, members in groupby(section, lambda position: tasks[position].parallel_group):
            items = list(members)
            lanes = _lanes(tasks, items, needs) if parallel_group is not None else []
            if len(lanes) < 2:
                serial += items
                continue
            for lane in (serial, *lanes):
                yield from _within_limits(tasks, lane)
            serial = []
        yield from _within_limits(tasks, serial)


def _lanes(tasks: Sequence[PlanTask], items: list[int], needs: list[set[int]]) -> list[list[int]]:
    """Split parallel items into one list for each agent. Items that depend on each other stay together."""
    local = {position: index for index, position in enumerate(items)}
    linked: list[set[int]] = [set() for _ in items]
    for position, index in local.items():
        for other in needs[position] & local.keys():
            linked[index].add(local[other])
            linked[local[other]].add(index)
    chains = algorithms.components(linked)
    size = sum(len(tasks[position].body) for position in items)
    useful_agents = max(size // _MIN_CHARACTERS_PER_AGENT, len(items) // 2)
    count = min(len(chains), useful_agents, max(_MAX_LANES, math.ceil(len(items) / MAX_BATCH_ITEMS)))
    lanes: list[list[int]] = [[] for _ in range(count)]
    assigned = 0
    for chain in chains if count else ():
        lanes[assigned * count // len(items)] += chain
        assigned += len(chain)
    return [[items[index] for index in sorted(lane)] for lane in lanes if lane]


def _within_limits(tasks: Sequence[PlanTask], items: list[int]) -> Iterator[list[int]]:
    """Cut a run into even batches, so that nine items make five and four, not eight and one."""
    batch_count = max(1, math.ceil(len(items) / MAX_BATCH_ITEMS))
    most = math.ceil(len(items) / batch_count)
    batch: list[int] = []
    size = 0
    for position in items:
        length = len(tasks[position].body)
        if batch and (len(batch) == most or size + length > MAX_BATCH_CHARACTERS):
            yield batch
            batch, size = [], 0
        batch.append(position)
        size += length
    if batch:
        yield batch
