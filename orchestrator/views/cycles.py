"""`orchestrate list`: one line for each cycle of a checkout."""

from collections.abc import Sequence
from typing import Any

from orchestrator.core.advice import NEW_CYCLE, Wording
from orchestrator.core.text import one_line
from orchestrator.pipeline.record import CycleRecord
from orchestrator.system.project import DEFAULT_CYCLE
from orchestrator.views import columns

_CONDITIONS = {"waiting": "waiting for you", "foreign": "closed"}


def as_data(records: Sequence[CycleRecord]) -> list[dict[str, Any]]:
    return [_cycle_data(record) for record in records]


def as_text(records: Sequence[CycleRecord], wording: Wording) -> str:
    if not records:
        return wording.message("No cycle has run here yet.", NEW_CYCLE)
    rows = [("Cycle", "State", "Status", "Landed", "Cost", "Title")]
    for record, data in zip(records, as_data(records), strict=True):
        status = data["ended"] or _CONDITIONS.get(data["status"], data["status"])
        landed = f"{data['landed']} of {data['tasks']}" if data["tasks"] else ""
        rows.append(
            (data["name"], data["state"], status, landed, record.usage.price, one_line(data["title"], 60))
        )
    return columns.table(rows)


def _cycle_data(record: CycleRecord) -> dict[str, Any]:
    progress = record.require_cycle()
    return {
        "name": record.project.cycle or DEFAULT_CYCLE,
        "title": progress.opened.title,
        "state": progress.state,
        "status": record.status().condition,
        "ended": progress.closed.how if progress.closed else None,
        "branch": progress.began.branch if progress.began else None,
        "tasks": len(progress.tasks),
        "landed": sum(state.status == "landed" for state in progress.tasks.values()),
        "cost": record.usage.known_cost,
    }
