"""What the report says of each task: its status, its changes, and every round that it took."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal

from orchestrator.core import events, steps, tryouts
from orchestrator.core.dispatch import Usage
from orchestrator.core.progress import Progress
from orchestrator.core.task_state import TaskState, WorkState
from orchestrator.core.work import Check, Finding, Work
from orchestrator.views import narration, wording
from orchestrator.views.changes import MaskedDiffs, NoDiff, TreePair
from orchestrator.views.history import History, Span, identity
from orchestrator.views.report.diff_view import DiffRenderer, ShownDiff
from orchestrator.views.task_status import TaskStatus


@dataclass(frozen=True)
class RoundLine:
    """One line of a task's rounds: a step, a stop, or something that the user did."""

    what: str
    result: str | None = None
    summary: str = ""
    findings: tuple[Finding, ...] = ()
    failed_check: Check | None = None
    is_step: bool = False


@dataclass(frozen=True)
class TaskChange:
    """One diff of a task."""

    work: Work
    commit: str | None
    """None if it has not landed."""
    files: list[ShownDiff]
    limit: int
    """How many characters of it the page has room for."""
    why_no_files: str = ""


@dataclass
class TaskReport:
    """One task, or the whole-branch review, as the report shows it."""

    state: WorkState
    task_status: TaskStatus
    spans: list[Span]
    seconds: float
    usage: Usage
    rounds: list[RoundLine]
    retries: int
    changes: list[TaskChange] = field(default_factory=list)

    @property
    def look(self) -> str:
        unverified = self.state.landed_check is not None and self.state.landed_check.outcome == "empty"
        return "unverified" if self.task_status.kind == "landed" and unverified else self.task_status.kind

    @property
    def text(self) -> str:
        return self.state.task.brief if isinstance(self.state, TaskState) else ""

    @property
    def summary(self) -> str:
        """The implementer's account of the task. That of a fix round covers only the fix."""
        accounts = (
            span.outcome.summary
            for span in reversed(self.spans)
            if isinstance(span.step, steps.Implement) and not span.step.round
            if isinstance(span.outcome, steps.Edited)
        )
        return next(accounts, self.state.implementation.summary)

    @property
    def fix_rounds(self) -> int:
        """Those before a retry count too, although a retry starts the numbers again."""
        numbers = [span.step.round for span in self.spans if isinstance(span.step, steps.Implement)]
        return sum(number not in (0, before) for before, number in zip([0, *numbers], numbers, strict=False))

    @property
    def runs(self) -> list[tuple[int, Check]]:
        """Each run of the checks on its work, with the round."""
        return [
            (span.step.round, span.outcome.check)
            for span in self.spans
            if isinstance(span.outcome, steps.Checked)
        ]

    @property
    def files(self) -> list[ShownDiff]:
        return [file for change in self.changes for file in change.files]


RenderedDiffs = dict[TreePair, tuple[list[ShownDiff], int]]
"""The files of each diff, and the limit that they were cut to. The live page keeps them between updates."""


def comment_command(progress: Progress, state: WorkState | None) -> Literal["tell", "retry", "revise"] | None:
    """What a comment on a task becomes, or one on the whole branch. None where nothing can be changed."""
    if not progress.began or (progress.closed and progress.closed.is_final):
        return None
    if not isinstance(state, TaskState) or state.status == "landed":
        return "revise"
    if state.status == "skipped":
        return None
    return "retry" if state.status == "blocked" else "tell"


def task_reports(
    history: History, statuses: dict[str, TaskStatus], rendered: RenderedDiffs
) -> list[TaskReport]:
    """The plan's tasks, and then those that have left the plan but whose commits are on the branch."""
    listed = [(state, statuses[state.id]) for state in history.require_cycle().all_work]
    in_plan = {identity(state) for state, _ in listed}
    for spans in history.spans_by_task():
        if identity(spans[-1].owner) not in in_plan and _landings(spans):
            listed.append((spans[-1].owner, TaskStatus("landed", "landed")))
    rounds = _rounds(history)
    retried = [identity(history.named[e.id]) for e in history.entries if isinstance(e.event, events.Retried)]
    reports = []
    for state, task_status in listed:
        spans, key = history.spans_of(state), identity(state)
        seconds, usage = history.seconds(spans), history.usage_of(spans)
        reports.append(TaskReport(state, task_status, spans, seconds, usage, rounds[key], retried.count(key)))
    _add_changes(reports, MaskedDiffs(history.project), rendered)
    return reports


def _landings(spans: list[Span]) -> list[tuple[Work, str]]:
    """Each piece of work that made a commit. A task that was reworded after it landed has several."""
    return [
        (span.step.work, span.outcome.tip.commit)
        for span in spans
        if isinstance(span.step, steps.Land) and isinstance(span.outcome, steps.Landed)
        if span.outcome.tip != span.step.tip
    ]


def _add_changes(reports: list[TaskReport], masked_diffs: MaskedDiffs, rendered: RenderedDiffs) -> None:
    wanted: list[tuple[TaskReport, Work, str | None]] = []
    for report in reports:
        wanted += [(report, work, commit) for work, commit in _landings(report.spans)]
        if report.state.status != "landed" and report.state.work and report.state.work.patch_hash:
            wanted.append((report, report.state.work, None))
    pairs = [(work.base.tree, work.head.tree) for _, work, _ in wanted]
    for outdated in rendered.keys() - set(pairs):
        del rendered[outdated]
    diffs = masked_diffs.of_pairs([pair for pair in pairs if pair not in rendered])
    renderer = DiffRenderer(max(len(wanted), len(reports)))
    for (report, work, commit), pair in zip(wanted, pairs, strict=True):
        diff = diffs.get(pair)
        if isinstance(diff, str):
            rendered[pair] = renderer.files(diff), renderer.limit
        files, limit = rendered.get(pair, ([], 0))
        reason = diff.reason if isinstance(diff, NoDiff) else ""
        report.changes.append(TaskChange(work, commit, files, limit, reason))


def _rounds(history: History) -> dict[object, list[RoundLine]]:
    """By the identity of the task, in the order of the journal."""
    lines: dict[object, list[RoundLine]] = defaultdict(list)
    for entry in history.entries:
        if isinstance(entry.event, events.Started):
            span = history.spans[entry.event.step.key]
            line = _step_line(span)
            if line.result or isinstance(span.step, steps.AgentStep):
                lines[identity(span.owner)].append(line)
        elif entry.id in history.named and (text := narration.about_the_cycle(history, entry)):
            lines[identity(history.named[entry.id])].append(RoundLine(text))
        for stop in history.stops.get(entry.id, ()):
            lines[identity(stop.owner)].append(RoundLine(narration.stopped(stop)))
    return lines


def _step_line(span: Span) -> RoundLine:
    what, outcome = wording.doing(span.step), span.outcome
    result = wording.result(span.step, outcome) if outcome else "not ended"
    match outcome:
        case steps.Edited():
            summary = outcome.summary if outcome.status.startswith("done") else ""  # else it is in the result
            return RoundLine(what, result, summary, outcome.faults, is_step=True)
        case steps.Reviewed():
            return RoundLine(what, result, findings=outcome.findings, is_step=True)
        case steps.TriedOut():
            return RoundLine(what, result, findings=tuple(tryouts.findings_of(outcome)), is_step=True)
        case steps.Checked() if outcome.check.is_red:
            return RoundLine(what, result, failed_check=outcome.check, is_step=True)
    return RoundLine(what, result, is_step=True)
