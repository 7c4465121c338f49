"""One frame of the live view: what to show of a run in a window of a given size."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from orchestrator.core import steps
from orchestrator.core.config import Budget
from orchestrator.core.dispatch import Dispatch, Usage
from orchestrator.core.progress import Progress
from orchestrator.core.task_state import WorkState
from orchestrator.views import columns, wording
from orchestrator.views.history import History
from orchestrator.views.task_status import Kind, TaskStatus, overview, round_and_model, tally, task_statuses

Line = list[tuple[str, str]]
"""Pieces of text, each with the name of its style."""

# When not all tasks fit, those of the kinds that come first are shown.
_MARKS_AND_STYLES: dict[Kind, tuple[str, str]] = {
    "running": ("▸", "cyan"),
    "asking": ("?", "yellow"),
    "blocked": ("✗", "red"),
    "unfinished": ("·", "yellow"),
    "held": ("·", "yellow"),
    "waiting": ("·", "dim"),
    "skipped": ("-", "dim"),
    "landed": ("✓", "green"),
}
_RANK = {kind: rank for rank, kind in enumerate(_MARKS_AND_STYLES)}
_THINKING, _PREPARING, _FINISHING = "thinking", "preparing its worktree", "finishing"
_TESTING, _GIT = "running the tests", "running git"
_ROUTINE = ("", _THINKING, _PREPARING, _FINISHING, _TESTING, _GIT)
_WIDEST = 120
_BAR = 20
_STEP, _ROUND, _TIME, _COST = 12, 5, 6, 7  # the widths of those columns
_LONGEST_ID, _LONGEST_MODEL = 9, 17


@dataclass(frozen=True)
class _Row:
    kind: Kind
    name: str
    title: str
    step: str
    round: int
    model: str
    detail: str
    seconds: float | None
    usage: Usage


class LiveFrame:
    """Lays out one frame of the live view."""

    def __init__(self, history: History, budget: Budget | None, other_process: bool = False) -> None:
        """With `other_process`, the run is in another process, and may go on after the last frame."""
        self._other_process = other_process
        self._history = history
        self._budget = budget
        self._already_over = {key for key in history.dispatches if key not in history.unsettled}
        if history.progress:
            self._already_over |= {state.id for state in history.progress.all_work if state.finished}

    def frame(self, width: int, height: int, last: bool = False) -> list[Line]:
        """The `last` frame stays on the screen, so it leaves out what was over before the first."""
        progress, width = self._history.progress, min(width, _WIDEST)
        if progress is None:
            return []
        working = not last or (self._other_process and self._history.running)
        statuses = task_statuses(progress, working)
        design_rows = [
            self._design_row(each, working)
            for each in self._history.design_dispatches
            if each.key not in self._already_over or not (last or progress.began)
        ]
        if last and not progress.began:
            # Each design agent has a view of its own, and a line is all that should be left of it.
            return list(_Table(design_rows, width).lines(details=False))[-height:]
        head = [
            self._title(progress, width),
            *([_progress_bar(progress, statuses, width)] if progress.began else []),
        ]
        foot = [*([] if last else self._waits(progress, width)), self._totals(width)]
        room = max(height - len(head) - len(foot) - 1, 2)
        design_rows = design_rows[-(1 if progress.began else room - 1) :]
        names = (
            [name for name in statuses if not (last and name in self._already_over)] if progress.began else []
        )
        return [*head, *self._table(design_rows, names, statuses, width, room), *foot][:height]

    def _table(
        self,
        design_rows: list[_Row],
        names: list[str],
        statuses: dict[str, TaskStatus],
        width: int,
        room: int,
    ) -> list[Line]:
        states = {state.id: state for state in self._history.require_cycle().all_work}
        room -= len(design_rows)
        kinds = [*(row.kind for row in design_rows), *(statuses[name].kind for name in names)]
        # A running or blocked row gets a second line for its detail, if all of those rows then still fit.
        active = sum(kind in ("running", "blocked") for kind in kinds)
        details = not names or 2 * active + (1 if len(names) > active else 0) <= room
        room -= active if details else 0
        # Among tasks that wait, those that have begun are nearest to going on.
        ranked = sorted(
            names, key=lambda name: (_RANK[statuses[name].kind], states[name].status == "pending")
        )
        shown = set(ranked if len(ranked) <= room else ranked[: max(room - 1, 0)])
        rows = [
            *design_rows,
            *(self._task_row(states[name], statuses[name]) for name in names if name in shown),
        ]
        table = _Table(rows, width)
        lines = [table.heading(), *table.lines(details)] if rows else []
        if hidden := [statuses[name].kind for name in names if name not in shown]:
            landed = [f"{hidden.count('landed')} landed"] if "landed" in hidden else []
            lines.append([(columns.fit(f"… not shown: {', '.join(tally(hidden) + landed)}", width), "dim")])
        return lines

    def _task_row(self, state: WorkState, task_status: TaskStatus) -> _Row:
        history, (kind, step), detail = self._history, task_status, ""
        if kind == "running" and state.current_step:
            detail = _activity(state.current_step, history.dispatches.get(state.current_step.key))
        elif kind == "blocked":
            step, detail = "blocked", state.blocked_reason
        spans, (round, model) = history.spans_of(state), round_and_model(state)
        seconds = history.seconds(spans) if spans else None
        return _Row(
            kind, state.id, state.title, step, round, model or "", detail, seconds, history.usage_of(spans)
        )

    def _design_row(self, dispatch: Dispatch, working: bool) -> _Row:
        task_status = TaskStatus("unfinished", "gave up" if dispatch.failure else "stopped")
        if dispatch.reply is not None:
            task_status = TaskStatus("landed", "done")
        elif not dispatch.ended and working:
            task_status = TaskStatus("running", "working")
        detail = _activity(None, dispatch) if task_status.kind == "running" else ""
        start, end = self._history.interval_of(dispatch)
        kind, step = task_status
        return _Row(kind, "", dispatch.role, step, 0, dispatch.model, detail, end - start, dispatch.usage)

    def _title(self, progress: Progress, width: int) -> Line:
        clock = wording.duration(self._history.seconds_busy())
        title = columns.pad(progress.opened.title, width - len(progress.state) - len(clock) - 4)
        return [(progress.state, "bold cyan"), (f"  {title}  ", "bold"), (clock, "")]

    def _waits(self, progress: Progress, width: int) -> Iterator[Line]:
        for wait, agents in Counter(map(wording.provider_wait, self._history.provider_waits)).items():
            who = "1 agent is" if agents == 1 else f"{agents} agents are"
            yield [(columns.fit(f"{who} {wait}", width), "yellow")]
        if progress.question and not progress.running:
            yield [(columns.fit("The run is waiting for your answer, in its own terminal.", width), "yellow")]
        elif progress.state == "plan":
            yield [(columns.fit("Preflight: setting up, and running the baseline tests", width), "cyan")]

    def _totals(self, width: int) -> Line:
        usage, budget = self._history.usage, self._budget
        cost, tokens, is_near_cap = f"Spent {usage.price}", f"{usage.tokens:,} tokens", False
        if budget:
            cost += " with no cap" if budget.cost is None else f" of ${budget.cost:,.2f}"
            tokens = f"{usage.tokens:,} of {budget.tokens:,} tokens"
            caps = ((usage.cost, budget.cost), (usage.tokens, budget.tokens))
            is_near_cap = any(cap is not None and used >= 0.8 * cap for used, cap in caps)
        return [(columns.fit(f"{cost} · {tokens}", width), "yellow" if is_near_cap else "")]


class _Table:
    """Rows in columns. The title has whatever room is left."""

    def __init__(self, rows: list[_Row], width: int) -> None:
        self._rows = rows
        self._width = width
        longest = max((columns.width(row.name) for row in rows), default=0)
        self._id = min(longest, _LONGEST_ID) + 1 if longest else 0
        self._model = min(max((len(_model(row)) for row in rows), default=0), _LONGEST_MODEL + width - 80)
        self._model = max(self._model, len("Model"))
        self._middle = _STEP + _ROUND + self._model + 2
        self._title = max(width - self._id - self._middle - _TIME - _COST - 5, 0)

    def heading(self) -> Line:
        left = f"  {'Task' if self._id else 'Agent':{self._id + self._title}} "
        middle = f"{'Step':{_STEP}} {'Round' if self._id else '':{_ROUND}} {'Model':{self._model}}"
        return [(f"{left}{middle} {'Time':>{_TIME}} {'Cost':>{_COST}}", "dim")]

    def lines(self, details: bool) -> Iterator[Line]:
        """Without room for `details` below a row, a detail that is not routine replaces its title."""
        for row in self._rows:
            mark, style = _MARKS_AND_STYLES[row.kind]
            title = row.title if details or row.detail in _ROUTINE else row.detail
            name = f"{columns.pad(row.name, self._id - 1)} " if self._id else ""
            yield [
                (f"{mark} ", style),
                (f"{name}{columns.pad(title, self._title)} ", "dim" if style == "dim" else ""),
                *self._right(row, style),
            ]
            if details and row.detail:
                indent = 2 + self._id
                detail = " " * indent + columns.fit(row.detail, self._width - indent)
                yield [(detail, "dim" if row.kind == "running" else style)]

    def _right(self, row: _Row, style: str) -> Line:
        if row.seconds is None:
            return [(columns.fit(row.step, self._middle + _TIME + _COST + 2), style)]
        usage = row.usage
        cost = f"{usage.replace(unpriced=False).price}+?" if usage.unpriced and usage.cost else usage.price
        amounts = f" {wording.duration(row.seconds):>{_TIME}} {cost:>{_COST}}"
        if len(row.step) > _STEP:
            return [(columns.pad(row.step, self._middle), style), (amounts, "")]
        agent = f" {row.round or '':^{_ROUND}} {columns.pad(_model(row), self._model)}"
        return [(columns.pad(row.step, _STEP), style), (agent + amounts, "")]


def _model(row: _Row) -> str:
    return row.model.rpartition("/")[2]


def _progress_bar(progress: Progress, statuses: dict[str, TaskStatus], width: int) -> Line:
    landed, tasks, rest = overview(progress, statuses)
    words = columns.fit(", ".join((f"{landed} of {tasks} landed", *rest)), width)
    length = max(min(_BAR, width - len(words) - 2), 0)
    done = length * landed // max(tasks, 1)
    return [("█" * done, "green"), ("░" * (length - done), "dim"), (f"  {words}" if length else words, "")]


def _activity(step: steps.Step | None, dispatch: Dispatch | None) -> str:
    if isinstance(step, steps.Verify):
        return _TESTING
    if dispatch is None:
        return _PREPARING if isinstance(step, steps.AgentStep) else _GIT
    doing = "waiting for the provider" if dispatch.waiting else dispatch.activity
    doing = doing or (_FINISHING if dispatch.ended else _THINKING)
    return f"[{dispatch.worker}] {doing}" if dispatch.worker else doing
