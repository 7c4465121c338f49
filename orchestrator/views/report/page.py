"""`orchestrate report`: gather the sections, and fill in the page."""

import time
from functools import partial
from pathlib import Path

from markupsafe import Markup

from orchestrator.core import ledger
from orchestrator.core.advice import TERMINAL
from orchestrator.core.text import clip, count, printable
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


def render(history: History) -> str:
    progress = history.require_cycle()
    found = task_statuses(progress, history.running)
    reports = tasks.task_reports(history, found)
    environment = pages.templates(_TEMPLATES, _harmless)
    environment.filters.update(
        clip=clip,
        counted=count,
        short=wording.short,
        tested=wording.tested,
        duration=partial(wording.duration, exact=True),
        date=lambda at: time.strftime("%Y-%m-%d %H:%M", time.localtime(at)),
        label=partial(names.label, progress),
        anchor=partial(names.anchor, progress),
    )
    return pages.render(
        environment.get_template("page.html"),
        [_TEMPLATES / "page.js"],
        progress=progress,
        history=history,
        verdict=_verdict(history),
        news=_news(history),
        next_step=TERMINAL.sentence(history.status().next_action),
        overview=overview(progress, found),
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
        cases=findings.cases(history),
        fates=findings.FATES,
        tester=tester.evidence(history),
        traces=requirements.traces(progress),
    )


def _harmless(value: object) -> object:
    """Escaping leaves control characters in, and those that reverse the direction of text."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _news(history: History) -> list[str]:
    """Why the run stopped, what it asks, or how it ended."""
    *news, _next_step = status.outcome(history)
    question = history.require_cycle().question
    if question and question.kind == "finish" and news == [question.text]:
        # It sums the cycle up, as the page does, and asks last.
        return question.text.strip().split("\n")[-1:]
    return news


def _verdict(history: History) -> tuple[str, str]:
    """Where the cycle stands, and the tone to say it in."""
    progress = history.require_cycle()
    if progress.closed:
        return _ENDINGS[progress.closed.how]
    return _CONDITIONS[history.status().condition]
