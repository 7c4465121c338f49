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
RESOLUTIONS: tuple[Resolution, ...] = ("open", "parked", "deferred", "withdrawn", "fixed")


@dataclass
class FindingHistory:
    """One finding, and what became of it."""

    finding: Finding
    owner: WorkState
    round: int
    """When it was first raised."""
    patch: str | None
    """The work that a reviewer last saw it in. None for one that our own checks raised."""
    resolution: Resolution = "open"
    reason: str = ""


def histories(history: History) -> list[FindingHistory]:
    """Every finding, with the open ones first."""
    blocks: dict[object, list[TaskStop]] = defaultdict(list)
    for stop in chain.from_iterable(history.stops.values()):
        if stop.blocked:
            blocks[identity(stop.owner)].append(stop)
    found = [
        entry
        for spans in history.spans_by_task()
        for entry in _of_task(spans, blocks[identity(spans[-1].owner)])
    ]
    progress = history.require_cycle()
    for entry in found:
        was_let_through = entry.resolution in ("parked", "deferred")
        if was_let_through and deferred_findings.is_fixed(progress, entry.owner, entry.finding):
            entry.resolution, entry.reason = "fixed", "Later work on the branch fixed it."
    return sorted(
        found, key=lambda entry: (RESOLUTIONS.index(entry.resolution), entry.finding.severity != "critical")
    )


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
            known[finding.title].resolution, known[finding.title].reason = "parked", reason
    owner = spans[-1].owner
    # Red tests or an empty diff can stop a task that no reviewer has seen.
    for stop in blocks:
        for fault in stop.faults:
            if fault.title not in known:
                entry = known[fault.title] = FindingHistory(fault, owner, stop.round, None)
                if owner.status == "landed":
                    entry.resolution = "fixed"
                    entry.reason = "It blocked the task, which has since passed and landed."
    for fault in owner.faults if owner.status in ("blocked", "skipped") else ():
        known.setdefault(fault.title, FindingHistory(fault, owner, owner.round, None)).resolution = "open"
    for entry in known.values():
        if entry.resolution == "open":
            entry.reason = f"The task is {owner.status}." if owner.status in ("blocked", "skipped") else ""
    return list(known.values())


def _committed(known: dict[str, FindingHistory], span: Span, edited: steps.Edited) -> None:
    """Follow the faults that we find in each commit ourselves: secrets, conflict markers and failing hooks."""
    for entry in known.values():
        if entry.patch is None and entry.resolution == "open":
            entry.resolution, entry.reason = (
                "fixed",
                f"Our checks of round {span.step.round} no longer find it.",
            )
    for fault in edited.faults:
        known.setdefault(
            fault.title, FindingHistory(fault, span.owner, span.step.round, None)
        ).resolution = "open"


def _reviewed(
    known: dict[str, FindingHistory], span: Span, step: steps.Review, verdict: steps.Reviewed
) -> None:
    listed = {each.title: each for each in (*verdict.findings, *span.left_open)}
    others = ", but lists others" if span.left_open else ""
    for title, entry in known.items():
        if entry.resolution == "open" and entry.patch is not None and title not in listed:
            changed = entry.patch != step.work.patch_hash
            entry.resolution = "fixed" if changed else "withdrawn"
            entry.reason = f"The review of round {step.round} no longer lists it{others}."
            entry.reason += "" if changed else " The code had not changed."
    for title, finding in listed.items():
        entry = known.setdefault(title, FindingHistory(finding, span.owner, step.round, ""))
        entry.finding, entry.patch, entry.resolution, entry.reason = finding, step.work.patch_hash, "open", ""
        if not finding.blocks:
            entry.resolution, entry.reason = "deferred", "Minor, so it starts no fix round."
