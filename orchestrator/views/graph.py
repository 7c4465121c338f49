"""A plan's graph as plain text."""

import textwrap
from collections.abc import Iterator

from orchestrator.core.planned_code import PlannedCode
from orchestrator.core.text import count, one_line
from orchestrator.plans.batches import Batch, batches, critical_path
from orchestrator.plans.code.tasks import of_batch, planned_code
from orchestrator.plans.model import Cause, Plan, PlanTask
from orchestrator.views import columns

WIDTH = 80


def draw(plan: Plan) -> str:
    """The work in waves, each task with what it waits for and why, then the critical path."""
    work = batches(plan)
    path = critical_path(work)
    lines = [columns.fit(plan.title or "Plan", WIDTH), _summary(plan, work, len(path))]
    for label, command in (("Verify", plan.verify), ("Setup", plan.setup)):
        if command:
            # Never shortened: whoever approves the plan lets this run.
            lines += _wrap(f"{label}: {command}", "", "  ")
    if finished := [task.id for task in plan.tasks if task.done]:
        lines += _wrap(f"Done already: {', '.join(finished)}", "", "  ")
    critical, code = set(path), planned_code(plan)
    for number, wave in enumerate(_waves(work), 1):
        lines += ["", f"Wave {number}"]
        for index in wave:
            lines += _batch_lines(work[index], "*" if index in critical else " ")
            lines += _code_lines(of_batch(work[index], code))
    if path:
        lines += [
            "",
            *_wrap("Critical path (*): " + " → ".join(_name(work[index]) for index in path), "", "  "),
        ]
    if plan.warnings:
        lines += ["", "Warnings"]
        lines += [line for warning in plan.warnings for line in _wrap(str(warning), "  ", "    ")]
    return "\n".join(lines)


def _summary(plan: Plan, work: list[Batch], depth: int) -> str:
    runs = sum(not batch.done for batch in work)
    tasks = count(len(plan.tasks), "task")
    if runs:
        return f"{tasks}: work for {count(runs, 'agent')} in {count(depth, 'wave')}"
    return f"{tasks}, none to run" if any(task.set_aside for task in plan.tasks) else f"{tasks}, all done"


def _waves(work: list[Batch]) -> list[list[int]]:
    """Open batches by the length of the chain before them. Those of one wave do not wait for each other."""
    depth: dict[int, int] = {}
    waves: dict[int, list[int]] = {}
    for index, batch in enumerate(work):
        if not batch.done:
            depth[index] = 1 + max((depth.get(other, 0) for other in batch.needs), default=0)
            waves.setdefault(depth[index], []).append(index)
    return list(waves.values())


def _name(batch: Batch) -> str:
    return batch.id if len(batch.tasks) < 3 else f"{batch.tasks[0].id}…{batch.tasks[-1].id}"


def _batch_lines(batch: Batch, mark: str) -> Iterator[str]:
    if len(batch.tasks) == 1:
        yield from _task_lines(batch.tasks[0], f"{mark} ", "  ", set())
        return
    inside = {task.id for task in batch.tasks}
    why = (
        ", so that its failing tests pass" if any(task.passes_with in inside for task in batch.tasks) else ""
    )
    yield f"{mark} ┌ one agent does these {len(batch.tasks)} in turn{why}"
    for task in batch.tasks:
        last = task is batch.tasks[-1]
        yield from _task_lines(task, "  └ " if last else "  │ ", "    " if last else "  │ ", inside)


def _code_lines(code: PlannedCode | None) -> list[str]:
    if code is None:
        return []
    share = "in part" if code.remaining else "all of it"
    return _wrap(f"+ code from the plan ({share}): {', '.join(code.paths)}", "      ", "        ")


def _task_lines(task: PlanTask, first: str, rest: str, inside: set[str]) -> Iterator[str]:
    yield first + columns.fit(f"{task.id}: {task.title}", WIDTH - len(first))
    by_reason: dict[str, list[str]] = {}
    for edge in task.edges:
        only_order = edge.reason.cause in (Cause.NEXT_IN_LIST, Cause.AFTER_NO_FILES)
        # A batch is drawn in order, so such an edge within it would add nothing.
        if not (only_order and edge.id in inside and task.parallel_group is None):
            by_reason.setdefault(str(edge.reason), []).append(edge.id)
    for reason, names in by_reason.items():
        yield from _wrap(f"← {', '.join(names)}: {reason}", f"{rest}    ", f"{rest}      ")


def _wrap(text: str, first: str, rest: str) -> list[str]:
    text = one_line(text, len(text))
    if columns.width(first + text) <= WIDTH:
        return [first + text]
    width = WIDTH if columns.width(text) == len(text) else WIDTH // 2
    return textwrap.wrap(text, width, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False)
