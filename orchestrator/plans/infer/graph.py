"""Combine the stated and inferred dependencies into one graph."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from orchestrator.plans.infer import algorithms
from orchestrator.plans.infer.evidence import EarlierTasks, TaskEvidence
from orchestrator.plans.infer.stated import EVERYTHING, StatedDependencies
from orchestrator.plans.model import Cause, PlanError, Reason

MAX_EDGES = 200_000
_MAX_BARRIER_SIZE = 32
_WHOLE_SYSTEM = re.compile(
    r"\b(?:end[- ]to[- ]end|e2e|smoke test|integration tests?)"
    r"|^\W*(?:final|full|manual) (?:verif|valid|integr)"
    r"|端到端|集成测试|統合テスト|сквозн",
    re.I,
)

Reasons = dict[int, Reason]


@dataclass(frozen=True, slots=True)
class GraphNode:
    """All that is known about one task's dependencies."""

    id: str
    title: str
    line: int
    evidence: TaskEvidence
    stated: StatedDependencies
    mentioned: Reasons
    """Earlier tasks that it names, or that the plan's ordering section puts before it."""
    parallel_group: int | None


def edges(nodes: Sequence[GraphNode], in_order: bool) -> list[Reasons]:
    """For each task, the positions that it waits for and why. They never form a cycle."""
    stated = [node.stated.needs for node in nodes]
    if loop := algorithms.cycle(stated):
        chain = " needs ".join(nodes[position].id for position in [*loop[:12], loop[0]])
        line = stated[loop[0]][loop[1 % len(loop)]]
        raise PlanError(line, f"the dependencies form a cycle: {chain}. Remove one of them.")
    found = _infer(nodes, range(len(nodes)), in_order)
    if any(other > position for position, needs in enumerate(stated) for other in needs):
        # Some task waits for a later one, so infer again in an order that puts prerequisites first.
        found = _infer(nodes, algorithms.topological(stated, found), in_order)
    return found


def check_size(edges: int, line: int) -> None:
    if edges > MAX_EDGES:
        raise PlanError(line, f"the plan has more than {MAX_EDGES:,} dependencies. Split it into several.")


def _infer(nodes: Sequence[GraphNode], positions: Iterable[int], in_order: bool) -> list[Reasons]:
    found: list[Reasons] = [{} for _ in nodes]
    earlier = EarlierTasks()
    placed: set[int] = set()
    ends: set[int] = set()  # tasks with no dependents yet; waiting for these means waiting for all
    barrier: Reasons = {}  # tasks that every later task must wait for
    parallel_group, total = None, 0
    for position in positions:
        node, reasons = nodes[position], found[position]
        candidates = [(other, Reason(Cause.STATED)) for other in node.stated.needs]
        candidates += earlier.shared_files(node.evidence)
        if in_order and (node.parallel_group is None or node.parallel_group != parallel_group):
            barrier = dict.fromkeys(ends, Reason(Cause.NEXT_IN_LIST))
        parallel_group = node.parallel_group
        if not node.stated.complete:
            candidates += [hint for hint in node.mentioned.items() if hint[0] in placed]
            if not in_order or parallel_group is not None:
                candidates += earlier.inferred(node.evidence)
            candidates += barrier.items()
        if cause := _waits_for_all(node, in_order, earlier):
            candidates += [(other, Reason(cause)) for other in ends]
        for other, reason in candidates:
            reasons.setdefault(other, reason)
        check_size(total := total + len(reasons), node.line)
        ends.difference_update(reasons)
        ends.add(position)
        placed.add(position)
        earlier.add(position, node.evidence)
        if not node.evidence.writes:
            kept = barrier if node.stated.complete and len(barrier) < _MAX_BARRIER_SIZE else {}
            barrier = {**kept, position: Reason(Cause.AFTER_NO_FILES)}
        elif len(barrier) > _MAX_BARRIER_SIZE and not node.stated.complete:
            # Two large groups would need an edge for every pair, so the second waits for one task instead.
            barrier = {position: Reason(Cause.NEXT_IN_LIST)}
    return found


def _waits_for_all(node: GraphNode, in_order: bool, earlier: EarlierTasks) -> Cause | None:
    if node.stated.everything:
        return Cause.STATED
    if node.stated.complete:
        return None
    if not node.evidence.writes:
        return Cause.NO_FILES
    if EVERYTHING.search(node.evidence.consumes):
        return Cause.CONSUMES_ALL
    if not in_order and _WHOLE_SYSTEM.search(node.title) and not any(earlier.imported(node.evidence)):
        # It runs the program rather than importing it, so its text shows none of what it needs.
        return Cause.WHOLE_SYSTEM_TEST
    return None
