"""What the `eval` commands that call a model share: their options, their progress, and where jobs run."""

import math
import signal
import sys
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import click

from orchestrator.chat import consent
from orchestrator.cli import Decorator, together
from orchestrator.cli.output import say
from orchestrator.evals.documents import dumps
from orchestrator.evals.eval_run import EvalOptions
from orchestrator.evals.executor import EvalContext, EvalExecutor, LocalEvalExecutor
from orchestrator.evals.subject import SkillUnderTest
from orchestrator.opencode.tools import DEFAULT_AGENT

FILE = click.Path(dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)


class Amount(click.FloatRange):
    """A finite number in a range. click's own type lets `nan` through."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not math.isfinite(number := super().convert(value, param, ctx)):
            self.fail(f"{value} is not a finite number.", param, ctx)
        return number


skill_argument = click.argument("skill", metavar="SKILL")
model_option = click.option("--model", metavar="PROVIDER/MODEL", help="Default: OpenCode's own default.")
judge_option = click.option(
    "--judge", metavar="PROVIDER/MODEL", help="Writes and grades. Default: your config's judge, else --model."
)
writer_option = click.option(
    "--model",
    "judge",
    metavar="PROVIDER/MODEL",
    help="Default: your config's judge, else OpenCode's default.",
)
agent_option = click.option(
    "--agent", default=DEFAULT_AGENT, help=f"The OpenCode agent. Default: {DEFAULT_AGENT}."
)
alone_option = click.option("--alone", is_flag=True, help="Leave your other skills out of the listing.")
yes_option = click.option(
    "--yes", "has_consent", is_flag=True, help="Allow tools that your OpenCode always asks about."
)
workspace_option = click.option("--workspace", type=FOLDER, help="Where results go. Default: NAME-workspace.")
budget_option = click.option("--budget", type=Amount(0), metavar="DOLLARS", help="Pause at this cost.")
eval_run_options = together(
    click.option(
        "-j", "--jobs", "--workers", type=click.IntRange(1, 256), help="Runs at once. Default: `jobs`, or 4."
    ),
    budget_option,
    click.option("--fresh", is_flag=True, help="Forget the runs of an unfinished eval run."),
)


def runs_option(default: int, of: str) -> Decorator:
    help = f"Runs of each {of}. Default: {default}."
    return click.option("-r", "--runs", type=click.IntRange(1, 1000), default=default, help=help)


def timeout_option(default: float | None) -> Decorator:
    help = f"For one run, which then counts as an error. Default: {default or '`limits.minutes`'}."
    return click.option("--timeout", "seconds", type=Amount(1), default=default, metavar="SECONDS", help=help)


def _open_executor(context: EvalContext, jobs: int | None) -> AbstractContextManager[EvalExecutor]:
    """`jobs` is the command's option. Plugins run outside the sandbox, so an eval with any stays on this machine."""

    if not context.config.cluster or context.plugins:
        return LocalEvalExecutor(context)
    from orchestrator.cluster.coordinator.eval_executor import ClusterEvalExecutor  # needs the optional extra

    return ClusterEvalExecutor(context, jobs)


def find(skill: str) -> SkillUnderTest:

    return SkillUnderTest.find(skill, Path.cwd())


def in_json(value: object) -> str:
    return dumps(value, escaped=True)


def options(given: dict[str, Any]) -> EvalOptions:
    """Removes the shared options from `given`, and returns them."""

    if given.get("has_consent"):
        consent.require_human("`--yes`")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    model = given.pop("model", None) or ()
    jobs, progress = given.pop("jobs", None), _Progress()
    return EvalOptions(
        models=(model,) if isinstance(model, str) else model,
        judge=given.pop("judge", None),
        jobs=jobs,
        budget=given.pop("budget", None),
        fresh=given.pop("fresh", False),
        tell=progress.tell,
        progress=progress.advance,
        open_executor=lambda context: _open_executor(context, jobs),
    )


class _Progress:
    """One line that is rewritten on a terminal; elsewhere, a line for each quarter."""

    def __init__(self) -> None:
        self._live = sys.stderr.isatty()
        self._open = False
        click.get_current_context().call_on_close(self._clear)

    def tell(self, message: str) -> None:
        self._clear()
        say(message, err=True)

    def advance(self, label: str, done: int, of: int) -> None:
        if self._live:
            self._clear()
            filled = 20 * done // of
            say(f"{label} {'█' * filled}{'·' * (20 - filled)} {done}/{of}", err=True, nl=done == of)
            self._open = done < of
        elif of == 1:
            if not done:
                say(f"{label} …", err=True)
        elif 4 * done // of > 4 * (done - 1) // of:
            say(f"{label}: {done}/{of}", err=True)

    def _clear(self) -> None:
        if self._open:
            click.echo("\r\x1b[K", err=True, nl=False)
        self._open = False
