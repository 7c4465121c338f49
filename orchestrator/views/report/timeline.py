"""When each step ran, on an axis that leaves out the time in which nothing did."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, pairwise

from orchestrator.core import steps
from orchestrator.views import wording
from orchestrator.views.history import History, Interval, Span
from orchestrator.views.report import names

_KINDS = {
    "design": "Design",
    "build": "Implement",
    "fix": "Fix or resolve",
    "test": "Test",
    "review": "Review or judge",
    "land": "Rebase or land",
}
_KIND_OF = {
    "implement": "build",
    "resolve": "fix",
    "verify": "test",
    "review": "review",
    "tryout": "review",
    "judge": "review",
}
_PAUSE_SECONDS = 30
_TICKS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600, 43_200, 86_400)


@dataclass(frozen=True)
class Bar:
    """One step on the timeline."""

    left: float
    width: float
    """Both in percent of the axis."""
    kind: str
    critical: bool
    words: str


@dataclass(frozen=True)
class Lane:
    """One row of the timeline."""

    label: str
    anchor: str | None
    bars: list[Bar]


def critical_path(history: History) -> list[Span]:
    """The chain of steps that set the run's length, back from the last: each began when the one before it
    ended, because it needed that one's work, its place in the merge queue or its slot."""
    span = max(history.spans.values(), key=lambda each: _end(history, each), default=None)
    path = []
    while span:
        path.append(span)
        span = span.after
    return path[::-1]


class Timeline:
    """The chart of when each step ran."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._busy = history.busy()
        self._busy_seconds_before = [0.0, *accumulate(end - start for start, end in self._busy)]
        self.seconds = self._busy_seconds_before[-1]
        self.path = critical_path(history)
        self.lanes = list(self._lanes()) if self.seconds else []
        self.critical = sorted(
            (bar for lane in self.lanes for bar in lane.bars if bar.critical), key=lambda bar: bar.left
        )

    @property
    def legend(self) -> list[tuple[str, str, float]]:
        """Each kind of step that ran, its name, and its share of the critical path in percent."""
        present = {bar.kind for lane in self.lanes for bar in lane.bars}
        whole = sum(bar.width for bar in self.critical) or 1
        return [
            (kind, name, 100 * sum(bar.width for bar in self.critical if bar.kind == kind) / whole)
            for kind, name in _KINDS.items()
            if kind in present
        ]

    @property
    def ticks(self) -> list[tuple[float, str]]:
        step = next((each for each in _TICKS if self.seconds / each <= 8), _TICKS[-1])
        return [
            (100 * at / self.seconds, wording.duration(at)) for at in range(0, int(self.seconds) + 1, step)
        ]

    @property
    def pauses(self) -> list[tuple[float, str]]:
        gaps = ((end, start - end) for (_, end), (start, _) in pairwise(self._busy))
        return [(self._position(at), wording.duration(gap)) for at, gap in gaps if gap >= _PAUSE_SECONDS]

    def _lanes(self) -> Iterator[Lane]:
        history, on_path = self._history, set(self.path)
        progress = history.require_cycle()
        # No task runs beside these, so all of them lie on the critical path.
        design = [
            self._bar(history.interval_of(each), "design", True, f"{each.role} ({each.model})")
            for each in history.design_dispatches
        ]
        tests = [
            self._bar(interval, "test", True, f"The branch: {wording.tested(tested.check)}")
            for interval, tested in history.branch_tests()
        ]
        yield from (
            Lane(name, None, bars) for name, bars in (("Design", design), ("Baseline", tests)) if bars
        )
        for spans in history.spans_by_task():
            bars = [
                self._bar(interval, _kind(span.step), span in on_path, _words(span))
                for span in spans
                for interval in history.intervals(span)
            ]
            owner = spans[-1].owner
            yield Lane(names.label(progress, owner), names.anchor(progress, owner), bars)

    def _bar(self, interval: Interval, kind: str, critical: bool, words: str) -> Bar:
        left, right = map(self._position, interval)
        took = wording.duration(interval[1] - interval[0], exact=True)
        return Bar(left, right - left, kind, critical, f"{words} · {took}")

    def _position(self, at: float) -> float:
        """Where a time lies on the axis, in percent."""
        index = max(bisect_right(self._busy, at, key=lambda interval: interval[0]) - 1, 0)
        start, end = self._busy[index]
        return 100 * (self._busy_seconds_before[index] + max(min(at, end) - start, 0)) / self.seconds


def _end(history: History, span: Span) -> tuple[float, float]:
    return max((end for _, end in history.intervals(span)), default=span.began), span.began


def _kind(step: steps.Step) -> str:
    return "fix" if isinstance(step, steps.Implement) and step.round else _KIND_OF.get(step.type, "land")


def _words(span: Span) -> str:
    result = wording.result(span.step, span.outcome) if span.outcome else "not ended"
    return f"{wording.who(span.owner)}: {wording.doing(span.step)}" + (f" → {result}" if result else "")
