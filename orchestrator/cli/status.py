"""The commands that read the record: status, log and diff.

They must start quickly, so each imports only the views that it needs.
"""

import contextlib
import gc
import json
import os
import time
from typing import TYPE_CHECKING, Any

import click

from orchestrator.cli.completion import task_ids
from orchestrator.core.errors import Interrupted
from orchestrator.system.project import locate

if TYPE_CHECKING:
    from orchestrator.pipeline.record import CycleRecord

_STYLES: dict[str, dict[str, Any]] = {
    "heading": {"bold": True},
    "label": {"fg": "cyan"},
    "added": {"fg": "green"},
    "removed": {"fg": "red"},
}


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print it as JSON.")
@click.option("--watch", is_flag=True, help="Follow the run until it ends. With --json, only wait for that.")
def status(as_json: bool, watch: bool) -> None:
    """Show the state, each task, the cost and the next step. With no open cycle, show the last one.

    \b
    Examples:
      orchestrate status
      orchestrate next --yes --detach && orchestrate status --watch
    """
    if not watch:
        gc.disable()  # garbage collection would take a fifth of the time, and free nothing
    from orchestrator.pipeline import api
    from orchestrator.views import status as view

    record = api.read(locate())
    followed = watch and record.running
    if followed:
        _follow(record, quietly=as_json)
    if as_json:
        click.echo(json.dumps(view.as_data(record), indent=2))
    else:
        click.echo(view.as_text(record, record.wording, tasks=not followed))
    gc.freeze()  # Python collects once more as it exits


def _follow(record: "CycleRecord", quietly: bool) -> None:
    from orchestrator.cli.terminal import watching
    from orchestrator.core import guidance
    from orchestrator.views.history import History
    from orchestrator.views.polling import POLL_SECONDS

    try:
        with contextlib.nullcontext() if quietly else watching(History(record.project), other_process=True):
            while record.is_running():
                time.sleep(POLL_SECONDS)
    except KeyboardInterrupt:
        raise Interrupted("Stopped watching. The run goes on.", guidance.FOLLOW_OR_STOP) from None
    record.refresh()


@click.command()
@click.argument("task", required=False, shell_complete=task_ids)
@click.option("--full", is_flag=True, help="Show every brief, and cut nothing short.")
def log(task: str | None, full: bool) -> None:
    """Tell a TASK's story: briefs, replies, diffs, test output, findings and rulings, with the command that
    opens each session in OpenCode. `final` is the whole-branch review. With no TASK, tell the run's.

    \b
    Examples:
      orchestrate log
      orchestrate log 3
      orchestrate log final --full | less
    """
    from orchestrator.views.history import History
    from orchestrator.views.story import Story

    history = History(locate())
    story = Story(history, full, history.wording)
    for text, part in story.of_run() if task is None else story.of_task(task):
        _echo(text, part)


@click.command()
@click.argument("task", required=False, shell_complete=task_ids)
def diff(task: str | None) -> None:
    """Show what has landed, and then the work of each unfinished task. With a TASK, show only its change.
    What an agent is writing at this moment is included.

    \b
    Examples:
      orchestrate diff
      orchestrate diff 3 | less
    """
    from orchestrator.views import changes

    for text, style in changes.diff_lines(locate(), task):
        _echo(text, style)


def _echo(text: str, style: str) -> None:
    coloured = style and not os.environ.get("NO_COLOR")
    click.echo(click.style(text, **_STYLES[style]) if coloured else text)
