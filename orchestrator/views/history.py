"""A cycle over time: when each step ran, and what it did to its task."""

import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from orchestrator.core import events, steps
from orchestrator.core.dispatch import CommandRun, Dispatch, Usage, total
from orchestrator.core.progress import Progress
from orchestrator.core.task_state import BranchReview, WorkState
from orchestrator.core.tasks import FINAL
from orchestrator.core.work import Finding
from orchestrator.pipeline.record import CycleRecord
from orchestrator.system.journal import Entry

Interval = tuple[float, float]


@dataclass(eq=False)
class Span:
    """One step, from its start to its outcome."""

    step: steps.Step
    owner: WorkState
    """The step's task. Unlike `step.task`, it stays right when an edit renumbers the plan."""
    began: float
    after: "Span | None"
    """The step whose end let this one start."""
    intervals: list[Interval] = field(default_factory=list)
    """When it ran. There are several if the run was paused."""
    running_since: float | None = None
    """The start of an interval that has not ended."""
    outcome: steps.Outcome | None = None
    left_open: tuple[Finding, ...] = ()
    """The blocking findings that were open after it."""


@dataclass(frozen=True)
class TaskStop:
    """A task became blocked, or put a question to the user."""

    owner: WorkState
    blocked: bool
    text: str
    round: int
    faults: tuple[Finding, ...]
    """What was wrong with its work at that time."""


class History(CycleRecord):
    """A cycle's record, with the times at which each step ran."""

    def _begin(self, cycle: str | None) -> None:
        super()._begin(cycle)
        self.spans: dict[str, Span] = {}
        self.stops: dict[int, list[TaskStop]] = {}
        """By the id of the entry that caused them."""
        self.named: dict[int, WorkState] = {}
        """The task that an answer, a retry or a skip was for, by the id of its entry."""
        self.last_ended: Span | None = None
        self._by_owner: dict[object, list[Span]] = defaultdict(list)
        self._open: dict[str, Span] = {}
        self._stuck: set[int] = set()

    @property
    def now(self) -> float:
        """The present time during a run, and otherwise the time of the last entry."""
        return time.time() if self.running or not self.entries else self.entries[-1].at

    @property
    def design_dispatches(self) -> list[Dispatch]:
        """The dispatches that belong to no task."""
        return [dispatch for key, dispatch in self.dispatches.items() if key not in self.spans]

    def spans_of(self, state: WorkState) -> list[Span]:
        return self._by_owner.get(identity(state), [])

    def spans_by_task(self) -> list[list[Span]]:
        """The spans of each task, including tasks that an edit took out of the plan."""
        return list(self._by_owner.values())

    def commands_of(self, step: steps.Step) -> tuple[CommandRun, ...]:
        dispatch = self.dispatches.get(step.key)
        return dispatch.commands if dispatch else ()

    def usage_of(self, spans: Iterable[Span]) -> Usage:
        keys = (span.step.key for span in spans)
        return total(self.dispatches[key].usage for key in keys if key in self.dispatches)

    def intervals(self, span: Span) -> list[Interval]:
        if span.running_since is None:
            return span.intervals
        return [*span.intervals, (span.running_since, self.now)]

    def seconds(self, spans: Iterable[Span]) -> float:
        """How long any of these steps ran. Time in which several ran at once counts once."""
        intervals = (interval for span in spans for interval in self.intervals(span))
        return sum(end - start for start, end in _without_overlap(intervals))

    def interval_of(self, dispatch: Dispatch) -> Interval:
        """When a dispatch ran. Its end comes from its count of seconds, which leaves out any pause of the run."""
        if dispatch.ended is None and self.running and dispatch.key == next(reversed(self.dispatches)):
            resumed = next((e.at for e in reversed(self.entries) if isinstance(e.event, events.Resumed)), 0)
            return max(dispatch.started, resumed), self.now
        return dispatch.started, dispatch.started + dispatch.seconds

    def branch_tests(self) -> list[tuple[Interval, events.Tested]]:
        """Runs of the suite that were for no task: the baseline, and commits of the user's."""
        found = ((e.at, e.event) for e in self.entries if isinstance(e.event, events.Tested))
        return [((at - tested.check.seconds, at), tested) for at, tested in found]

    def busy(self) -> list[Interval]:
        """When any step, agent or test ran, in order and without overlap."""
        intervals = [interval for span in self.spans.values() for interval in self.intervals(span)]
        intervals += map(self.interval_of, self.design_dispatches)
        intervals += (interval for interval, _ in self.branch_tests())
        return _without_overlap(intervals)

    def seconds_busy(self) -> float:
        return sum(end - start for start, end in self.busy())

    def _apply(self, entry: Entry) -> None:
        before = self.entries[-1].at if self.entries else entry.at
        if self.progress:
            self._note_task_of(entry, self.progress)
        super()._apply(entry)
        if self.progress:
            self._time_steps(entry, self.progress, before)
            if not isinstance(entry.event, events.Started):
                self._note_stops(entry, self.progress)

    def _note_task_of(self, entry: Entry, progress: Progress) -> None:
        match entry.event:
            case events.Answered(key=key) if key in self.spans:
                self.named[entry.id] = self.spans[key].owner
            case events.Retried(task=task) | events.Skipped(task=task) | events.Told(task=task):
                self.named[entry.id] = progress.state_of(task)

    def _time_steps(self, entry: Entry, progress: Progress, before: float) -> None:
        event = entry.event
        if isinstance(event, events.Started):
            span = Span(event.step, progress.state_of(event.step.task), entry.at, self.last_ended)
            self.spans[event.step.key] = self._open[event.step.key] = span
            self._by_owner[identity(span.owner)].append(span)
        elif isinstance(event, events.Finished) and event.key in self._open:
            span = self.last_ended = self._open.pop(event.key)
            span.outcome, span.left_open = event.outcome, span.owner.reviews.open
            if isinstance(span.step, steps.TryOut):  # a review that ended first takes effect only now
                reviews = [each for each in self.spans_of(span.owner) if isinstance(each.step, steps.Review)]
                if reviews:
                    reviews[-1].left_open = span.left_open
            _end_interval(span, entry.at)
        for key, span in list(self._open.items()):
            if key not in progress.running:
                _end_interval(self._open.pop(key), before)  # dropped by the user, between two runs
            elif progress.paused or progress.asked:
                _end_interval(span, entry.at)
            elif span.running_since is None or isinstance(event, events.Resumed):
                _end_interval(span, before)
                span.running_since = entry.at

    def _note_stops(self, entry: Entry, progress: Progress) -> None:
        stuck = [state for state in progress.work_under_way if state.needs_user]
        for state in stuck:
            if id(state) not in self._stuck:
                text = state.question.text if state.question else state.blocked_reason
                stop = TaskStop(state, not state.question, text, state.round, state.faults)
                self.stops.setdefault(entry.id, []).append(stop)
        self._stuck = set(map(id, stuck))


def identity(state: WorkState) -> object:
    """A key that stays the same when a task is reworded, or the whole-branch review starts again."""
    return FINAL if isinstance(state, BranchReview) else state.origin or id(state)


def _end_interval(span: Span, at: float) -> None:
    if span.running_since is not None:
        span.intervals.append((span.running_since, max(at, span.running_since)))
        span.running_since = None


def _without_overlap(intervals: Iterable[Interval]) -> list[Interval]:
    merged: list[Interval] = []
    for start, end in sorted(intervals):
        if not merged or start > merged[-1][1]:
            merged.append((start, end))
        elif end > merged[-1][1]:
            merged[-1] = merged[-1][0], end
    return merged
