"""`orchestrate status`, as text and as JSON."""

import time
from typing import Any

from msgspec import structs

from orchestrator.core import check_report, ledger, tryouts
from orchestrator.core.advice import Wording
from orchestrator.core.dispatch import Dispatch
from orchestrator.core.steps import Implement
from orchestrator.core.task_state import WorkState
from orchestrator.core.text import count, one_line, printable
from orchestrator.pipeline.record import CycleRecord
from orchestrator.views import columns, wording
from orchestrator.views.task_status import task_statuses

_ID_WIDTH, _TITLE_WIDTH = 12, 34


def as_data(record: CycleRecord) -> dict[str, Any]:
    status = record.status()
    waiting = status.waiting_for._asdict() if status.waiting_for else None
    if status.condition in ("idle", "foreign"):
        foreign = status.foreign_handoff
        return {
            "state": foreign.state() if foreign else "complete",
            "branch": foreign.path("Current branch") if foreign else None,
            "waiting": waiting,
            "usage": {"cost": 0.0, "tokens": 0},
            "tasks": [],
            "running": False,
            "provider_waits": [],
            "next": record.wording.message(status.news, status.next_action),
        }
    progress, usage = record.require_cycle(), record.usage
    position = {task: index for index, task in enumerate(progress.plan.order)} if progress.plan else {}
    tasks = [
        {"id": member.id, "title": member.title, **_task_data(record, state)}
        for state in progress.tasks.values()
        for member in state.task.members
    ]
    review = progress.branch_review
    return {
        "state": progress.state,
        "branch": progress.began.branch if progress.began else None,
        "waiting": waiting,
        "usage": {**structs.asdict(usage), "cost": usage.known_cost, "tokens": usage.tokens},
        "tasks": sorted(tasks, key=lambda task: position.get(task["id"], 0)),
        "branch_review": _task_data(record, review) if review else None,
        "not_checked": _not_checked(record),
        "requirements": _requirements(record),
        "title": progress.opened.title,
        "ended": progress.closed.how if progress.closed else None,
        "running": record.running,
        "provider_waits": _provider_waits(record) if record.running else [],
        "next": record.wording.sentence(status.next_action),
    }


def as_text(record: CycleRecord, front_end: Wording, tasks: bool = True) -> str:
    status = record.status()
    if status.condition == "idle":
        return front_end.message("No cycle has run here yet.", status.next_action)
    if foreign := status.foreign_handoff:
        return f"State: {foreign.state()}\n{front_end.message(status.news, status.next_action)}"
    progress = record.require_cycle()
    branch = f", on {progress.began.branch}" if progress.began else ""
    lines = [f"{one_line(progress.opened.title)}: {progress.state}{branch}"]
    if tasks:
        lines += _task_lines(record)
    question = progress.question
    has_summary = question and question.kind == "finish" and question.text == status.news
    if not has_summary:
        if progress.began:
            lines.append(f"Tests: {ledger.tests_line(progress)}")
        if progress.branch_review:
            lines.append(f"In use: {tryouts.summary(progress.branch_review)}")
        lines += [f"Not checked: {line}" for line in _not_checked(record)]
        lines.append(f"Spent: {wording.spent(record.usage)}")
    return printable("\n".join((*lines, *outcome(record, front_end))))


def outcome(record: CycleRecord, front_end: Wording) -> list[str]:
    """What has happened to the run, and the next command."""
    status = record.status()
    lines = [status.news] if status.news else []
    if status.condition == "running":
        waits = dict.fromkeys(map(wording.provider_wait, record.provider_waits))
        lines += [f"An agent is {one_line(wait, 400)}" for wait in waits]
    return [*lines, front_end.sentence(status.next_action)]


def _provider_waits(record: CycleRecord) -> list[dict[str, Any]]:
    by_model = {}
    for dispatch in record.provider_waits:
        if wait := dispatch.provider_wait:
            by_model[wait.model] = {
                "model": wait.model,
                "kind": wait.kind,
                "message": wait.message,
                "until": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(wait.until)),
                "fallback": None if dispatch.waiting else dispatch.model,
            }
    return list(by_model.values())


def _requirements(record: CycleRecord) -> list[dict[str, str]]:
    result = tryouts.latest(record.require_cycle().branch_review)
    found = tryouts.statuses(result) if result else {}
    return [{"id": name, "status": status} for name, status in found.items()]


def _not_checked(record: CycleRecord) -> list[str]:
    check = record.require_cycle().tip_check
    return check_report.not_checked(check) if check else []


def _task_lines(record: CycleRecord) -> list[str]:
    progress = record.require_cycle()
    statuses = task_statuses(progress, record.running)
    width = min(max(map(len, statuses), default=0), _ID_WIDTH)
    lines = []
    for state in progress.all_work:
        kind, words = statuses[state.id]
        if kind == "running":
            words = f"running: {words}"
        if (dispatch := _dispatch_at_work(record, state)) and dispatch.worker:
            words += f" on {one_line(dispatch.worker)}"
        rounds, _ = _implementer(state)
        if rounds and kind != "blocked":
            words += f", {count(rounds, 'fix round')}"
        lines.append(f"  {columns.pad(state.id, width)}  {columns.pad(state.title, _TITLE_WIDTH)}  {words}")
    return lines


def _dispatch_at_work(record: CycleRecord, state: WorkState) -> Dispatch | None:
    step = state.current_step
    return record.dispatches.get(step.key) if step and record.running else None


def _implementer(state: WorkState) -> tuple[int, str | None]:
    """The round and the model of the implementer at work, or else of the last one."""
    if isinstance(state.running, Implement):
        return state.running.round, state.running.model
    return state.round, state.implementation.model


def _task_data(record: CycleRecord, state: WorkState) -> dict[str, Any]:
    rounds, model = _implementer(state)
    dispatch = _dispatch_at_work(record, state)
    return {
        "status": state.status,
        "rounds": rounds,
        "model": model,
        "step": state.current_step.type if state.current_step and record.running else None,
        "worker": (dispatch.worker or None) if dispatch else None,
        "commit": state.landed_commit,
        "verified": state.landed_check.outcome != "empty" if state.landed_check else None,
        "reason": state.blocked_reason or None,
        "left_for_user": state.implementation.left_for_user,
    }
