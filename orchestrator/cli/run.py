"""The commands that run a cycle: start, fix, next, finish and stop."""

import os
import shlex
import sys
from pathlib import Path
from typing import Any

import click

from orchestrator.chat import consent
from orchestrator.cli import together
from orchestrator.cli.terminal import Terminal, show, stop_on_signal, tell
from orchestrator.cluster import setup
from orchestrator.core import guidance
from orchestrator.core.errors import Misconfigured
from orchestrator.core.text import decoded
from orchestrator.pipeline import api
from orchestrator.pipeline.cycle import display_path
from orchestrator.pipeline.run import RunOptions
from orchestrator.system.project import Project, locate

_IDEA_LIMIT = 100_000


_run_options = together(
    click.option(
        "-y", "--yes", is_flag=True, help="Take recommended answers, and approve the spec and plan."
    ),
    click.option("--finish", type=click.Choice(["merge", "pr", "keep"]), help="What to do with the branch."),
    click.option("-j", "--jobs", type=click.IntRange(1, 256), metavar="N", help="Agents at once."),
    click.option("--step", is_flag=True, help="Stop after each task."),
    click.option("--detach", is_flag=True, help="Run in the background."),
    click.option("--accept-red", is_flag=True, help="Go on although tests fail before any work."),
)


@click.command()
@click.argument("idea", nargs=-1)
@click.option("--spec", type=click.Path(path_type=Path), metavar="FILE", help="Start from your own spec.")
@click.option("--plan", type=click.Path(path_type=Path), metavar="FILE", help="Start from your own plan.")
@click.option("--issue", type=click.IntRange(1), metavar="N", help="Take the idea from a GitHub issue.")
@_run_options
def start(
    idea: tuple[str, ...], spec: Path | None, plan: Path | None, issue: int | None, **options: Any
) -> None:
    """Open a cycle from an IDEA, an issue, a spec or a plan, then go on as `next`. Giving a file approves it.

    \b
    Examples:
      orchestrate start "a CLI that turns Markdown into HTML"
      orchestrate start --plan plan.md --yes --finish pr
    """
    text = _checked_text(" ".join(idea))
    if sum(map(bool, (text, spec, plan, issue))) != 1:
        raise click.UsageError('Give one of "IDEA", --issue N, --spec FILE and --plan FILE.')
    if text.endswith((".md", ".json", ".jsonl")) and os.path.isfile(text):
        file = shlex.quote(text)
        raise click.UsageError(f"{text} is a file. Give it as --plan {file} or --spec {file}.")
    require_human_for(options)
    approved = not consent.in_chat()
    if plan:
        project = api.start_from_plan(locate(), Path(os.path.realpath(plan)), tell, approved)
    elif spec:
        project = api.start_from_spec(locate(), Path(os.path.realpath(spec)), tell, approved)
    elif issue:
        project = api.start_from_issue(locate(), issue, tell)
    else:
        project = api.start_from_idea(locate(), text, tell)
    run_cycle(project, **options)


@click.command()
@click.argument("bugs", nargs=-1, required=True, metavar='"BUG"...')
@_run_options
def fix(bugs: tuple[str, ...], **options: Any) -> None:
    """Fix each BUG with an agent of its own. A fix lands only if we see a test fail without it.

    \b
    Example:
      orchestrate fix "totals are a cent off" "export crashes on an empty list"
    """
    texts = [_checked_text(bug) for bug in bugs]
    if not all(texts) or (len(texts) > 2 and not any(" " in text for text in texts)):
        raise click.UsageError("Describe each bug in one pair of quotes.")
    require_human_for(options)
    run_cycle(api.start_from_bugs(locate(), texts, tell), **options)


@click.command("next")
@_run_options
def resume(**options: Any) -> None:
    """Go on until the cycle is complete or needs you. This is also how everything resumes.

    \b
    Examples:
      orchestrate next
      orchestrate next --yes --detach
    """
    require_human_for(options)
    run_cycle(locate(), **options)


@click.command()
@click.argument("how", type=click.Choice(["merge", "pr", "keep", "discard"], case_sensitive=False))
@click.option("--confirm", metavar="discard", help="Confirm a discard without a terminal.")
@click.option("--follow", is_flag=True, help="With pr: then fix its failed checks and review comments.")
def finish(how: str, confirm: str | None, follow: bool) -> None:
    """Merge the reviewed branch, open a pull request for it, keep it or discard it.

    \b
    Examples:
      orchestrate finish merge
      orchestrate finish pr --follow
    """
    if follow and how != "pr":
        raise click.UsageError("--follow goes with `finish pr`.")
    consent.require_human("`finish`")
    project = locate()
    if follow:
        show(api.follow_pull_request(project, _caller(project)))
    elif result := api.finish(project, how, _caller(project), confirm):
        show(result)


@click.command()
def stop() -> None:
    """Stop the run and its agents. Nothing is lost: `orchestrate next` carries on."""
    show(api.stop(locate()))


def run_cycle(project: Project, detach: bool = False, **options: Any) -> None:
    """Run the open cycle, here or in the background. `options` are those of `RunOptions`."""
    if not detach:
        if result := api.resume(project, RunOptions(**options), _caller(project)):
            show(result)
        return
    run = api.resume_in_background(project, RunOptions(**options))
    if run.exit_code is not None:
        click.echo(run.output)
        sys.exit(run.exit_code)
    started = (
        f"Running in the background (pid {run.pid}), with its output in {display_path(run.log, project)}.\n"
    )
    show(api.CommandResult(started, guidance.FOLLOW_OR_STOP))


def require_human_for(options: dict[str, Any]) -> None:
    for flag in ("yes", "finish", "accept_red"):
        if options.get(flag):
            consent.require_human(f"`--{flag.replace('_', '-')}`")


def _caller(project: Project) -> api.Caller:
    return api.Caller(Terminal(project), stop_on_signal(interrupt=True), setup.make_run)


def _checked_text(argument: str) -> str:
    if len(argument) > _IDEA_LIMIT:
        raise Misconfigured(
            f"That is over {_IDEA_LIMIT:,} characters. Put it in a file, and use --spec FILE."
        )
    return decoded(argument).strip()
