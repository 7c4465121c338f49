"""What the chat shows of a cycle: its status, its progress, its log and its diff."""

import hashlib
from collections.abc import Iterable
from typing import NamedTuple

from orchestrator.chat.handoff_status import HandoffStatus, text_or_error
from orchestrator.chat.sessions import ChatSession
from orchestrator.chat.wording import ChatWording
from orchestrator.core.advice import Advice, Command
from orchestrator.core.text import clip, one_line
from orchestrator.pipeline import api
from orchestrator.pipeline.record import CycleRecord
from orchestrator.system.project import Project
from orchestrator.views import status
from orchestrator.views.changes import diff_lines
from orchestrator.views.history import History
from orchestrator.views.story import Story
from orchestrator.views.task_status import overview, task_statuses

SIZE_LIMIT = 20_000
_TASKS_IN_A_TOAST = 6
_TAKE_OVER = Advice(
    commands=(Command("approve", purpose="to take it over"),),
    otherwise=Command("abandon", purpose="to archive it"),
)
_HEADLINES = {
    "question": "there is a question for you",
    "consent": "there is a question for you",
    "approval": "a draft is waiting for your approval",
    "finish": "the branch is ready",
    "waiting": "the run is paused",
    "blocked": "a task is blocked",
    "closed": "the cycle is complete",
}


class Fingerprint(NamedTuple):
    """Identifies what the user is being asked, so that their approval is applied to nothing else."""

    question: str
    documents: str
    """Changes with whatever an approval covers: the spec, the plan and the config's commands."""

    @classmethod
    def of(cls, project: Project) -> "Fingerprint":
        handoff_status, progress = HandoffStatus(project), api.read(project).progress
        if progress and not progress.closed:
            question = repr((progress.opened.id, progress.question, len(progress.answers)))
        else:
            question = str(handoff_status.handoff)
        paths = [*handoff_status.documents(), project.skillful("config.yaml")]
        return cls(_digest(question), _digest(repr([text_or_error(path) for path in paths])))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def show_status(project: Project, session: ChatSession) -> str:
    """The cycle's status. Any question in it counts from now on as shown in this session."""
    wording, record, now = ChatWording(project.cycle), api.read(project), Fingerprint.of(project)
    session.memory.shown = {now.question: now.documents}
    if record.status().condition == "foreign" and (takeover := api.pending(project)):
        return wording.message(takeover.text, _TAKE_OVER)
    return clip(status.as_text(record, wording), SIZE_LIMIT)


def headline(record: CycleRecord) -> str:
    """Why the run needs the user, or has ended."""
    now = record.status()
    question = record.progress.question if record.progress else None
    if now.waiting_for:
        kind = now.waiting_for.kind if now.waiting_for.kind in _HEADLINES else "waiting"
    else:
        kind = question.kind if question and record.running else now.condition
    name = f"orchestrate ({record.project.cycle})" if record.project.cycle else "orchestrate"
    return f"{name}: {_HEADLINES.get(kind, 'the run has stopped')}."


def progress_lines(record: CycleRecord) -> str:
    """The count of tasks, the cost, and the step of each task at work."""
    progress, cost = record.require_cycle(), f"{record.usage.price} spent"
    if not progress.began:
        roles = [dispatch.role for dispatch in record.unsettled.values() if not dispatch.ended]
        return f"The {roles[-1]} agent is working; {cost}" if roles else f"Preparing; {cost}"
    statuses = task_statuses(progress, record.running)
    landed, total, others = overview(progress, statuses)
    shown = [
        state for state in progress.all_work if statuses[state.id].kind in ("running", "blocked", "asking")
    ]
    lines = [
        f"{one_line(state.id, 12)} {one_line(state.title, 28)}: {one_line(statuses[state.id].words, 24)}"
        for state in shown[:_TASKS_IN_A_TOAST]
    ]
    summary = ", ".join((f"{landed} of {total} done", *others))
    return "\n".join((f"{summary}; {cost}", *lines))


def log(project: Project, task: str | None, full: bool) -> str:
    story = Story(History(project), full, ChatWording(project.cycle))
    return _plain(story.of_task(task) if task else story.of_run())


def diff(project: Project, task: str | None) -> str:
    return _plain(diff_lines(project, task))


def _plain(lines: Iterable[tuple[str, str]]) -> str:
    return clip("\n".join(text for text, _style in lines), SIZE_LIMIT)
