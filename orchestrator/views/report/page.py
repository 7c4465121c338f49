"""`orchestrate report`: gather the sections, and fill in the page."""

import time
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import jinja2
from markupsafe import Markup

from orchestrator.core import ledger
from orchestrator.core.text import clip, count, printable
from orchestrator.pipeline.api import Pending
from orchestrator.system import pages
from orchestrator.views import status, wording
from orchestrator.views.history import History
from orchestrator.views.report import (
    costs,
    diff_view,
    findings,
    layout,
    names,
    requirements,
    tasks,
    tester,
    timeline,
)
from orchestrator.views.task_status import overview, task_statuses

_TEMPLATES = Path(__file__).with_name("templates")
_CONDITIONS = {
    "running": ("Running", "live"),
    "waiting": ("Waiting for you", "warn"),
    "blocked": ("Blocked", "bad"),
    "stopped": ("Stopped", "warn"),
}
_ENDINGS = {
    "merge": ("Merged", "good"),
    "pr": ("Pushed for a pull request", "good"),
    "keep": ("Kept on its branch", "good"),
    "discard": ("Discarded", "plain"),
    "abandon": ("Abandoned", "plain"),
}


@dataclass(frozen=True)
class LiveState:
    """What the served page shows or needs beyond the cycle's record."""

    cycle: str
    version: str
    cycles: dict[str, History]
    """All of the checkout, by name."""
    pending: Pending | None
    """The question or approval that the page has a form for."""
    last_lines: str
    """What a background run printed, if that is all that says why it stopped."""
    held: frozenset[str]
    """The keys of the diffs and screenshots that the browser has already, and is not sent again."""


def render(
    history: History, live: LiveState | None = None, rendered: tasks.RenderedDiffs | None = None
) -> str:
    progress = history.require_cycle()
    statuses = task_statuses(progress, history.running)
    reports = tasks.task_reports(history, statuses, {} if rendered is None else rendered)
    scripts = [_TEMPLATES / "page.js", *([pages.CLIENT_SCRIPT, _TEMPLATES / "live.js"] if live else [])]
    cycles = live.cycles if live else {}
    return pages.render(
        _environment().get_template("page.html"),
        scripts,
        live=live,
        held=live.held if live else (),
        cycle_links=[
            (name, each.require_cycle().opened.title, _status_badge(each), each is history)
            for name, each in cycles.items()
        ],
        comment_command=partial(tasks.comment_command, progress) if live else lambda _state: None,
        label=partial(names.label, progress),
        anchor=partial(names.anchor, progress),
        progress=progress,
        history=history,
        verdict=_status_badge(history),
        news=_news(history, live),
        next_step=history.wording.sentence(history.status().next_action),
        overview=overview(progress, statuses),
        tests_line=ledger.tests_line(progress),
        caveats=ledger.caveats(progress),
        reports=reports,
        tasks={report.state.id: report for report in reports[: len(progress.all_work)]},
        landed_files=[
            file for report in reports for change in report.changes if change.commit for file in change.files
        ],
        file_limit=diff_view.FILE_LIMIT,
        graph=layout.GraphLayout({state.id: state.needs for state in progress.tasks.values()}),
        row_height=layout.ROW_HEIGHT,
        timeline=timeline.Timeline(history),
        costs=costs.costs(history),
        findings=findings.histories(history),
        resolutions=findings.RESOLUTIONS,
        tester=tester.evidence(history),
        traces=requirements.traces(progress),
    )


@cache
def _environment() -> jinja2.Environment:
    environment = pages.templates(_TEMPLATES, _without_control_characters)
    environment.filters.update(
        clip=clip,
        counted=count,
        short=wording.short_commit,
        tested=wording.tested,
        duration=partial(wording.duration, exact=True),
        date=lambda at: time.strftime("%Y-%m-%d %H:%M", time.localtime(at)),
    )
    return environment


def _without_control_characters(value: object) -> object:
    """Escaping leaves control characters in, and those that reverse the direction of text."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _news(history: History, live: LiveState | None) -> list[str]:
    """Why the run stopped, what it asks, or how it ended."""
    *news, _next_step = status.outcome(history, history.wording)
    question = history.require_cycle().question
    if question and question.kind == "finish" and news == [question.text]:
        # The rest of the question sums the cycle up, which the page does too.
        return [question.headline]
    if live and live.pending:
        return [text for text in news if live.pending.text not in text]  # the form has the question
    return [*news, live.last_lines] if live and live.last_lines else news


def _status_badge(history: History) -> tuple[str, str]:
    """The cycle's status in a few words, and the CSS class that colours it."""
    progress = history.require_cycle()
    if progress.closed:
        return _ENDINGS[progress.closed.how]
    if history.running and progress.question:  # at a terminal's prompt, or while other tasks go on
        return _CONDITIONS["waiting"]
    return _CONDITIONS[history.status().condition]
