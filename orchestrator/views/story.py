"""`orchestrate log`: one task's story, or the run's."""

import time
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

from orchestrator.core import advice, events, guidance, steps, tryouts
from orchestrator.core.advice import Command, Wording
from orchestrator.core.dispatch import Dispatch
from orchestrator.core.errors import Refused
from orchestrator.core.task_state import TaskState, WorkState
from orchestrator.core.tasks import FINAL
from orchestrator.core.text import clip, count, one_line, printable
from orchestrator.core.work import Check, Commit, Finding, Work
from orchestrator.opencode import sessions
from orchestrator.views import narration, status, wording
from orchestrator.views.history import History, Span, identity
from orchestrator.views.task_status import task_statuses

if TYPE_CHECKING:
    from orchestrator.views.changes import MaskedDiffs

Line = tuple[str, str]
"""Printable text, and its style: `heading`, `label`, `added`, `removed`, or empty for plain."""
_Moment = tuple[float, Iterable[Line]]
"""A time, and the lines about what happened then."""

_TEXT_LIMIT = 3000
_DIFF_LIMIT = 20_000
_SHORT_LIMIT = 600


class Story:
    """The lines that `orchestrate log` prints."""

    def __init__(self, history: History, full: bool, front_end: Wording) -> None:
        """Unless `full`, long texts are cut, and briefs that only repeat the task and its diff are left out."""
        self._history = history
        self._progress = history.require_cycle()
        self._full = full
        self._front_end = front_end
        self._abridged = False
        self._sessions: set[str] = set()

    @cached_property
    def _changes(self) -> "MaskedDiffs":
        # This loads the config, which is slow, and the run's story has no diff.
        from orchestrator.views.changes import MaskedDiffs

        return MaskedDiffs(self._history.project)

    def of_run(self) -> Iterator[Line]:
        history = self._history
        yield one_line(self._progress.opened.title), "heading"
        moments: list[_Moment] = [
            (each.started, self._design_dispatch(each)) for each in history.design_dispatches
        ]
        moments += [(e.at, [(line, "")]) for e in history.entries for line in narration.lines(history, e)]
        yield from _in_time_order(moments)
        yield "", ""
        yield f"Spent: {wording.spent(history.usage)}", ""
        if self._progress.began:
            yield f"{self._front_end.command(Command('log', 'TASK'))} tells one task's story.", ""
        yield from self._ending()

    def of_task(self, task: str) -> Iterator[Line]:
        history, state = self._history, self._find(task)
        spans, task_status = history.spans_of(state), task_statuses(self._progress, history.running)[state.id]
        yield one_line(f"{wording.who(state)}: {state.title}"), "heading"
        yield one_line(f"Status: {task_status.words}", 500), ""
        if spans:
            took, spent = wording.duration(history.seconds(spans), exact=True), history.usage_of(spans)
            yield f"Spent: {took}, {wording.spent(spent)}, {count(state.round, 'fix round')}", ""
        elif isinstance(state, TaskState):
            yield from self._quote("Task", state.task.brief)
        moments: list[_Moment] = [(span.began, self._step(span)) for span in spans]
        yield from _in_time_order([*moments, *self._stops_and_replies(state)])
        yield from self._quote("Left for you", "\n".join(state.implementation.left_for_user))
        if ending := list(self._ending(with_outcome=task_status.kind != "landed")):
            yield from (("", ""), *ending)

    def _find(self, task: str) -> WorkState:
        progress = self._progress
        if state := progress.find(task):
            return state
        if task.strip().lower() == FINAL:
            raise Refused(
                "The whole-branch review has not begun.",
                advice.run(Command("status", purpose="to see what comes first")),
            )
        raise Refused(
            guidance.no_such_task(progress, task), advice.run(Command("log", purpose="for the run's story"))
        )

    def _ending(self, with_outcome: bool = True) -> Iterator[Line]:
        if self._abridged:
            yield "Add --full to see every brief, and every long text whole.", ""
        if with_outcome:
            yield printable("\n".join(status.outcome(self._history, self._front_end))), ""

    def _stops_and_replies(self, state: WorkState) -> Iterator[_Moment]:
        """Blocks and questions, and what the user did about them."""
        history = self._history
        for entry in history.entries:
            if entry.id in history.named and identity(history.named[entry.id]) == identity(state):
                yield entry.at, [(one_line(narration.about_the_cycle(history, entry) or "", 2000), "heading")]
            for stop in history.stops.get(entry.id, ()):
                if identity(stop.owner) == identity(state):
                    yield entry.at, [(one_line(narration.stopped(stop), 2000), "heading")]
            if isinstance(entry.event, events.Closed) and entry.event.how in ("abandon", "discard"):
                yield entry.at, [(one_line(entry.event.text, 400), "heading")]

    def _design_dispatch(self, dispatch: Dispatch) -> Iterator[Line]:
        start, end = self._history.interval_of(dispatch)
        yield _heading(f"{dispatch.role} ({dispatch.model})", end - start, dispatch)
        if self._full or dispatch.reply is None:
            yield from self._conversation(dispatch, with_briefs=False)
            return
        # As it was sent, a draft is one line of JSON.
        yield from self._session(dispatch)
        yield from self._quote("Reply", "\n".join(_fields(dispatch.reply)), _SHORT_LIMIT)
        self._abridged = True

    def _step(self, span: Span) -> Iterator[Line]:
        history, step = self._history, span.step
        dispatch = history.dispatches.get(step.key)
        yield _heading(wording.doing(step), history.seconds([span]), dispatch)
        began = self._progress.began
        if isinstance(step, steps.Review) and step.task == FINAL and not step.open and began:
            yield from self._diff("The branch's diff", began.review_from, step.work.head)
        if dispatch:
            yield from self._conversation(dispatch, isinstance(step, steps.Implement | steps.Resolve))
        if span.outcome is None:
            under_way = history.running and step.key in self._progress.running
            yield f"  → {'under way' if under_way else 'stopped before it ended'}", ""
            return
        yield from self._evidence(step, span.outcome)
        if result := wording.result(step, span.outcome):
            yield f"  → {one_line(result, 5000)}", ""

    def _evidence(self, step: steps.Step, outcome: steps.Outcome) -> Iterator[Line]:
        match outcome:
            case steps.Edited() if isinstance(step, steps.Implement | steps.Resolve):
                start = step.start if isinstance(step, steps.Implement) else step.work
                yield from self._diff(
                    "Diff", start.head if isinstance(start, Work) else outcome.work.base, outcome.work.head
                )
                left_out = outcome.left_out.lines if outcome.left_out else outcome.moved_out
                yield from self._quote("Not committed", "\n".join(left_out))
                yield from self._findings(outcome.faults)
            case steps.Edited():
                yield from self._diff("From the plan", outcome.work.base, outcome.work.head)
                yield from self._quote("Left for an implementer", "\n".join(outcome.remaining))
                yield from self._findings(outcome.faults)
            case steps.Checked():
                yield from self._output(outcome.check)
                if outcome.check.outcome == "passed":
                    yield from self._quote("Without the fix", outcome.unproven)
            case steps.Reviewed():
                yield from self._findings(outcome.findings)
            case steps.TriedOut():
                for run in self._history.commands_of(step):
                    yield from self._quote("Ran", f"$ {run.command}\n{run.output}")
                yield from self._findings(tryouts.findings_of(outcome))
            case steps.RebaseConflict():
                yield "  → its prerequisites conflict with each other, so it waits", ""

    def _session(self, dispatch: Dispatch) -> Iterator[Line]:
        if dispatch.session and (how := sessions.how_to_open(dispatch)) not in self._sessions:
            self._sessions.add(how)
            # Not `one_line`, which would squeeze the spaces of a path.
            yield "  Session: " + printable(how).replace("\n", " "), ""

    def _conversation(self, dispatch: Dispatch, with_briefs: bool) -> Iterator[Line]:
        yield from self._session(dispatch)
        for index, (who, text) in enumerate(self._history.journal.messages(dispatch.key)):
            if who == "reply":
                yield from self._quote("Reply", text)
            elif index or with_briefs or self._full:
                yield from self._quote("We said" if index else "Brief", text)
            else:
                self._abridged = True
        if self._full or dispatch.reply is None:
            calls = self._history.journal.tool_calls(dispatch.key)
            yield from self._quote("Tool calls", "\n".join(calls))
        if dispatch.failure:
            yield f"  No reply: {one_line(dispatch.failure, 1000)}", ""

    def _findings(self, findings: Iterable[Finding]) -> Iterator[Line]:
        for finding in findings:
            disputed = ", contradicts the plan" if finding.contradicts_plan else ""
            yield from self._quote(
                f"Finding ({finding.severity}{disputed})", f"{finding.title}\n{finding.detail}"
            )

    def _output(self, check: Check) -> Iterator[Line]:
        text = check.transcript
        return self._quote("Test output", text, _SHORT_LIMIT if check.outcome == "passed" else _DIFF_LIMIT)

    def _diff(self, label: str, old: Commit, new: Commit) -> Iterator[Line]:
        for text, style in self._quote(label, self._changes.between(old.tree, new.tree), _DIFF_LIMIT):
            yield text, style or {"+": "added", "-": "removed"}.get(text[4:5], "")

    def _quote(self, label: str, text: str, limit: int = _TEXT_LIMIT) -> Iterator[Line]:
        """Text under a label, with a bar in the margin, so that a model's text cannot be mistaken for ours."""
        text = printable(text).strip("\n")
        if not self._full and len(text) > limit:
            text, self._abridged = clip(text, limit), True
        if text:
            yield f"  {label}", "label"
            yield from ((f"  │ {line}".rstrip(), "") for line in text.split("\n"))


def _heading(what: str, seconds: float, dispatch: Dispatch | None) -> Line:
    facts = [wording.duration(seconds, exact=True)]
    if dispatch:
        facts += [count(dispatch.turns, "turn"), dispatch.usage.price]
        facts += [f"on {dispatch.worker}"] if dispatch.worker else []
    return one_line(f"{what}: {', '.join(facts)}", 400), "heading"


def _fields(reply: dict[str, Any]) -> Iterator[str]:
    for name, value in reply.items():
        if isinstance(value, dict):
            yield from _fields(value)
        elif value:
            yield f"{name}: {', '.join(map(str, value)) if isinstance(value, list) else value}"


def _in_time_order(moments: list[_Moment]) -> Iterator[Line]:
    """Each moment's first line gets the time, and each day its date."""
    previous_day = ""
    for at, lines in sorted(moments, key=lambda moment: moment[0]):
        day = time.strftime("%Y-%m-%d", time.localtime(at))
        if day != previous_day:
            yield f"\n{day}", "label"
        previous_day = day
        for index, (text, style) in enumerate(lines):
            yield text if index else f"{time.strftime('%H:%M:%S', time.localtime(at))} {text}", style
