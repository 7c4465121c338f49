"""`orchestrate report --serve`: keep the page up to date, and pass on what the user says in it."""

import threading
import time
from typing import Literal
from urllib.parse import parse_qs

from orchestrator.core.errors import Interrupted, OrchestrateError, Refused
from orchestrator.core.text import clip, one_line, printable
from orchestrator.core.value import Value
from orchestrator.pipeline import api
from orchestrator.pipeline.run import RunOptions
from orchestrator.system import diagnostic_log
from orchestrator.system.page_server import PageResponse, Routes, parse_request
from orchestrator.system.project import DEFAULT_CYCLE, Project
from orchestrator.views.history import History
from orchestrator.views.polling import POLL_SECONDS
from orchestrator.views.report import page, tasks

TEXT_LIMIT = 100_000
_TICK_SECONDS = 2
"""Times, costs and a document that awaits approval change with no new entry in the journal."""


class _Poll(Value):
    cycle: str
    version: str
    held: frozenset[str]


class _DiffLine(Value):
    path: str
    number: int
    removed: bool
    code: str


class _Action(Value):
    cycle: str
    cycle_id: str
    """A name is used again by the next cycle, but this is not."""
    command: Literal["comment", "answer", "approve", "revise", "resume"]
    text: str = ""
    seen: str = ""
    """The digest of the question or the documents that the user was looking at."""
    task: str = ""
    line: _DiffLine | None = None


class LiveReport:
    """The routes of the live page, for all cycles of one checkout."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._histories: dict[str, History] = {}
        self._diffs: dict[str, tasks.RenderedDiffs] = {}
        """Both by the name of the cycle."""
        self._one_request = threading.Lock()
        names = list(self._cycles())
        self._first = project.cycle or next(iter(names), DEFAULT_CYCLE)
        if self._first not in names:
            api.read(project).require_cycle()

    def routes(self) -> Routes:
        return {"GET /": self._load, "POST /api/page": self._poll, "POST /api/action": self._act}

    def _load(self, query: bytes) -> PageResponse:
        name = parse_qs(query.decode()).get("cycle", [self._first])[0]
        with self._one_request:
            self._diffs.pop(name, None)  # the secrets to mask may have changed
            return self._page(_Poll(cycle=name, version="", held=frozenset()))

    def _poll(self, body: bytes) -> PageResponse:
        with self._one_request:
            return self._page(parse_request(body, _Poll))

    def _page(self, poll: _Poll) -> PageResponse:
        """Empty if the browser has this version already."""
        cycles = self._cycles()
        history = _named(cycles, poll.cycle)
        question = history.require_cycle().question
        is_asking = question is not None and question.kind != "finish"
        tick = int(time.time() / _TICK_SECONDS) if history.running or is_asking else 0
        version = str([tick, *((each.entries[-1].id, each.running) for each in cycles.values())])
        if version == poll.version:
            return PageResponse("")
        pending = api.pending(history.project) if is_asking else None
        if pending and pending.kind not in ("question", "consent", "approval"):
            pending = None
        live = page.LiveState(poll.cycle, version, cycles, pending, api.unexplained_end(history), poll.held)
        return PageResponse(page.render(history, live, self._diffs.setdefault(poll.cycle, {})))

    def _cycles(self) -> dict[str, History]:
        names = self._project.cycle_names()
        for name in names:
            if name in self._histories:
                self._histories[name].refresh()
            else:
                self._histories[name] = History(self._project.with_cycle(name))
        return {name: self._histories[name] for name in names if self._histories[name].progress}

    def _act(self, body: bytes) -> PageResponse:
        action = parse_request(body, _Action)
        with self._one_request:
            history = _named(self._cycles(), action.cycle)
            try:
                message = _perform(action, history)
            except OrchestrateError as error:
                raise Refused(history.wording.message(error.cause, error.advice)) from None
        return PageResponse(printable(message), "text/plain")


def _named(cycles: dict[str, History], name: str) -> History:
    if name not in cycles:
        raise Refused(f"There is no cycle named {one_line(name, 40)}. The cycles are: {', '.join(cycles)}.")
    return cycles[name]


def _perform(action: _Action, history: History) -> str:
    """Returns what was done, in a sentence or two."""
    project, text = history.project, printable(action.text).strip()
    notices: list[str] = []
    if len(text) > TEXT_LIMIT:
        raise Refused(f"The text is over {TEXT_LIMIT:,} characters. Shorten it.")
    if action.cycle_id != history.require_cycle().opened.id:
        raise Refused("Not sent: that cycle has ended, and the page now shows the next one.")

    def require_unchanged() -> None:
        pending = api.pending(project)
        if not pending or pending.digest != action.seen:
            raise Refused("Not sent: this has changed since it was first shown. Read it, and try again.")
        if (pending.kind == "approval") == (action.command == "answer"):
            raise Refused("That is no reply to what is being asked.")

    match action.command:
        case "resume":
            return _ensure_run(history, "The run continues.")
        case "comment":
            return _comment(action, text, history)
        case "answer":
            result = api.answer(project, text, notices.append, check=require_unchanged)
        case "revise":
            result = api.revise(project, text, notices.append, require_unchanged)
        case "approve" if text:
            raise Refused("Not approved, because your note would be lost. Send the note, or delete it.")
        case "approve":
            result = api.approve(project, notices.append, require_unchanged)
    return _ensure_run(history, "\n".join((*notices, result.message)))


def _comment(action: _Action, text: str, history: History) -> str:
    if not text:
        raise Refused("The comment is empty.")
    project, progress = history.project, history.require_cycle()
    note = f"{text}\n\n{_describe(action.line)}" if action.line else text
    notices: list[str] = []
    command = tasks.comment_command(progress, progress.tasks.get(action.task))
    if command == "tell":
        try:
            message = api.tell_task(project, action.task, note, notices.append).message
        except Refused:
            history.refresh()
            if progress.tasks[action.task].status != "landed":
                raise
            return _comment(action, text, history)  # it has landed just now
        # As in the chat, a note does not restart a run that was stopped.
        return message if history.is_running() else f"{message} It is read once the run continues."
    if command == "retry":
        result = api.retry(project, action.task, note, notices.append)
    elif command is None:
        raise Refused("Not sent: this work was skipped, or its cycle has ended.")
    elif progress.question and progress.question.kind == "approval":
        # `revise` would take the comment for a note on the plan.
        raise Refused("Not sent: first approve the plan at the top of the page, or send it back.")
    else:
        result = api.revise(project, note, notices.append)
    return _ensure_run(history, "\n".join((*notices, result.message)))


def _describe(line: _DiffLine) -> str:
    path = one_line(line.path, 1000)
    place = f"the removed line {line.number}" if line.removed else f"line {line.number}"
    return f"This is about {place} of {path}, which read:\n\n    {one_line(line.code, 500)}"


def _ensure_run(history: History, message: str) -> str:
    """Start a run, which outlives the server, unless one is under way. A failure is added to `message`."""
    if history.is_running():
        if api.has_queued_requests(history.project):
            threading.Thread(target=_resume_if_left_queued, args=[history.project], daemon=True).start()
        return message
    try:
        run = api.resume_in_background(history.project, RunOptions())
    except Refused:
        if history.is_running():  # another has just begun
            return message
        raise
    history.refresh()
    if run.exit_code and history.status().condition == "stopped":
        return f"{message}\nBut the run stopped at once: {clip(run.output, 2000)}"
    return message


def _resume_if_left_queued(project: Project) -> None:
    """A run that was already shutting down never reads the request, so another has to be started."""
    with diagnostic_log.ignoring(OrchestrateError, OSError, doing="starting a run for a queued request"):
        record = api.read(project)
        while record.is_running() and api.has_queued_requests(project):
            time.sleep(POLL_SECONDS)
        record.refresh()
        paused = record.require_cycle().paused
        if api.has_queued_requests(project) and not (paused and paused.kind == Interrupted.kind):
            api.resume_in_background(project, RunOptions())
