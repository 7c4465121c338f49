"""Every finding of a cycle, and what became of it."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import chain
from typing import Literal

from orchestrator.core import deferred_findings, steps, tryouts
from orchestrator.core.task_state import WorkState
from orchestrator.core.work import Finding
from orchestrator.views.history import History, Span, TaskStop, identity

Resolution = Literal["open", "parked", "deferred", "withdrawn", "fixed"]
FATES: tuple[Resolution, ...] = ("open", "parked", "deferred", "withdrawn", "fixed")


@dataclass
class FindingHistory:
    """One finding, and what became of it."""

    finding: Finding
    owner: WorkState
    round: int
    """When it was first raised."""
    patch: str | None
    """The work that a reviewer last saw it in. None for one that our own checks raised."""
    fate: Resolution = "open"
    reason: str = ""


def cases(history: History) -> list[FindingHistory]:
    """Those that still matter come first."""
    blocks: dict[object, list[TaskStop]] = defaultdict(list)
    for stop in chain.from_iterable(history.stops.values()):
        if stop.blocked:
            blocks[identity(stop.owner)].append(stop)
    found = [
        case
        for spans in history.spans_by_task()
        for case in _of_task(spans, blocks[identity(spans[-1].owner)])
    ]
    progress = history.require_cycle()
    for case in found:
        was_let_through = case.fate in ("parked", "deferred")
        if was_let_through and deferred_findings.is_fixed(progress, case.owner, case.finding):
            case.fate, case.reason = "fixed", "Later work on the branch fixed it."
    return sorted(found, key=lambda case: (FATES.index(case.fate), case.finding.severity != "critical"))


def _of_task(spans: list[Span], blocks: list[TaskStop]) -> list[FindingHistory]:
    """A re-review lists what is still open, so a finding is followed by its title."""
    known: dict[str, FindingHistory] = {}
    for span in spans:
        if isinstance(span.step, steps.Review) and isinstance(span.outcome, steps.Reviewed):
            _reviewed(known, span, span.step, span.outcome)
        elif isinstance(span.outcome, steps.TriedOut):
            for finding in (each for each in tryouts.findings_of(span.outcome) if not each.blocks):
                known.setdefault(
                    finding.title, FindingHistory(finding, span.owner, span.step.round, "", "deferred")
                )
        elif isinstance(span.outcome, steps.Edited) and span.outcome.status.startswith("done"):
            _committed(known, span, span.outcome)
    for owner in {id(span.owner): span.owner for span in spans}.values():
        for finding, reason in owner.reviews.parked:
            known[finding.title].fate, known[finding.title].reason = "parked", reason
    owner = spans[-1].owner
    # Red tests or an empty diff can stop a task that no reviewer has seen.
    for stop in blocks:
        for fault in stop.faults:
            if fault.title not in known:
                case = known[fault.title] = FindingHistory(fault, owner, stop.round, None)
                if owner.status == "landed":
                    case.fate, case.reason = (
                        "fixed",
                        "It blocked the task, which has since passed and landed.",
                    )
    for fault in owner.faults if owner.status in ("blocked", "skipped") else ():
        known.setdefault(fault.title, FindingHistory(fault, owner, owner.round, None)).fate = "open"
    for case in known.values():
        if case.fate == "open":
            case.reason = f"The task is {owner.status}." if owner.status in ("blocked", "skipped") else ""
    return list(known.values())


def _committed(known: dict[str, FindingHistory], span: Span, edited: steps.Edited) -> None:
    """Each commit is checked for secrets and conflict markers, and put to the user's hooks."""
    for case in known.values():
        if case.patch is None and case.fate == "open":
            case.fate, case.reason = "fixed", f"Our checks of round {span.step.round} no longer find it."
    for fault in edited.faults:
        known.setdefault(fault.title, FindingHistory(fault, span.owner, span.step.round, None)).fate = "open"


def _reviewed(
    known: dict[str, FindingHistory], span: Span, step: steps.Review, verdict: steps.Reviewed
) -> None:
    listed = {each.title: each for each in (*verdict.findings, *span.left_open)}
    others = ", but lists others" if span.left_open else ""
    for title, case in known.items():
        if case.fate == "open" and case.patch is not None and title not in listed:
            changed = case.patch != step.work.patch_hash
            case.fate = "fixed" if changed else "withdrawn"
            case.reason = f"The review of round {step.round} no longer lists it{others}."
            case.reason += "" if changed else " The code had not changed."
    for title, finding in listed.items():
        case = known.setdefault(title, FindingHistory(finding, span.owner, step.round, ""))
        case.finding, case.patch, case.fate, case.reason = finding, step.work.patch_hash, "open", ""
        if not finding.blocks:
            case.fate, case.reason = "deferred", "Minor, so it starts no fix round."
