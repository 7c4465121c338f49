"""The `eval` commands about whether a skill helps."""

import shlex
import sys
from pathlib import Path
from typing import Any

import click

from orchestrator.cli import evals_options
from orchestrator.cli.evals_options import FILE, FOLDER
from orchestrator.cli.output import json_option, say, show_path
from orchestrator.core.errors import Refused
from orchestrator.core.text import count, one_line
from orchestrator.evals import benchmark, eval_run, experiment, review, tasks, viewer
from orchestrator.evals import workspace as workspaces
from orchestrator.evals.benchmark import Benchmark
from orchestrator.system import files, page_server
from orchestrator.views import columns

_name_option = click.option("--skill-name", help="Default: as the workspace has it.")


@click.command()
@evals_options.skill_argument
@click.option("--evals", "source", type=FILE, help="Default: the skill's evals/evals.json.")
@click.option(
    "--baseline",
    default="none",
    metavar="none|previous|SKILL",
    help="No skill (the default), the version last run in this workspace, or another folder.",
)
@click.option(
    "--with", "companions", multiple=True, metavar="SKILL", help="A skill for both sides. Repeatable."
)
@evals_options.runs_option(3, "eval on each side")
@click.option("--no-compare", is_flag=True, help="Leave out the blind comparison.")
@evals_options.timeout_option(None)
@evals_options.model_option
@evals_options.judge_option
@evals_options.agent_option
@evals_options.yes_option
@evals_options.eval_run_options
@evals_options.workspace_option
@json_option
def run(
    skill: str,
    source: Path | None,
    baseline: str,
    companions: tuple[str, ...],
    no_compare: bool,
    workspace: Path | None,
    json: bool,
    **given: Any,
) -> int:
    """Do and grade the skill's tasks, with it and with a baseline.

    \b
    Examples:
      orchestrate eval run ./my-skill
      orchestrate eval run ./my-skill --baseline previous
    """

    subject, options = evals_options.find(skill), evals_options.options(given)
    source = source or subject.skill.folder / "evals" / "evals.json"
    listed = [
        (task, tasks.inputs(task, [subject.skill.folder, source.parent])) for task in tasks.read(source)
    ]
    others = [evals_options.find(each) for each in companions]
    if any(each.name == subject.name for each in others):
        raise Refused("--with names the skill under test, which the baseline must not have. Leave it out.")
    workspace = subject.make_workspace(workspace).absolute()
    old, hidden = None, [source.absolute()]
    if baseline == "previous":
        old = experiment.previous_version(subject, workspace)
    elif baseline != "none":
        older = evals_options.find(baseline)
        old, hidden = older.copy(), [*hidden, older.skill.folder]
    if old == subject.copy():
        raise Refused(
            "The baseline is the same as the skill. Give an older version, or leave --baseline out."
        )
    design = experiment.Experiment(
        subject,
        listed,
        workspace,
        old,
        [each.copy() for each in others],
        hidden,
        compare=not no_compare,
        **given,
    )
    runs = 2 * design.runs * len(listed)
    with eval_run.opened("run", str(subject.skill.folder), options, f"{runs} runs, each graded") as running:
        folder = experiment.run_experiment(running, design)
        result = benchmark.write(benchmark.compute(workspaces.read(folder)), folder / benchmark.FILE_NAME)
    _show(result, json)
    say(f"To read the outputs: orchestrate eval review {shlex.quote(show_path(folder))}", err=json)
    return int(bool(running.failed) or len(result.runs) < runs)


@click.command()
@click.argument("workspace", type=FOLDER)
@_name_option
@click.option("--skill-path", help="To record in the benchmark.")
@click.option("-o", "--output", type=FILE, help="Default: benchmark.json in the iteration's folder.")
@click.option("--markdown", type=FILE, help="Default: beside it, as .md.")
@json_option
def aggregate(
    workspace: Path,
    skill_name: str | None,
    skill_path: str | None,
    output: Path | None,
    markdown: Path | None,
    json: bool,
) -> None:
    """Sum graded runs up in benchmark.json and benchmark.md.

    WORKSPACE is an iteration's folder, or the one above for its latest. It may be opencode-skill-creator's.

    \b
    Example:
      orchestrate eval aggregate ./my-skill-workspace
    """

    iteration = workspaces.read(workspace)
    output = output or iteration.folder / benchmark.FILE_NAME
    _show(benchmark.write(benchmark.compute(iteration, skill_name, skill_path), output, markdown), json)
    say(f"Written to {show_path(output)}.", err=json)


@click.command("review")
@click.argument("workspace", type=FOLDER, required=False)
@click.option("--static", type=FILE, help="Write the page to this file, and serve nothing.")
@click.option("--stop", is_flag=True, help="End the viewer of WORKSPACE, or all of yours.")
@click.option("--port", type=click.IntRange(0, 65535), help="Default: 3117, or any that is free.")
@click.option("--previous", "--previous-workspace", type=FOLDER, help="Default: the iteration before.")
@click.option(
    "--benchmark", "benchmark_path", type=FILE, help="Default: the iteration's, made if there is none."
)
@click.option("--allow-partial", is_flag=True, help="Show runs that have nothing to be compared with.")
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@_name_option
def review_command(
    workspace: Path | None,
    static: Path | None,
    stop: bool,
    port: int | None,
    previous: Path | None,
    benchmark_path: Path | None,
    allow_partial: bool,
    no_browser: bool,
    skill_name: str | None,
) -> None:
    """Read outputs side by side in a browser, and leave feedback.

    \b
    Examples:
      orchestrate eval review ./my-skill-workspace
      orchestrate eval review --stop
    """
    if static and (stop or port is not None):
        raise click.UsageError("--static serves nothing, so it goes with neither --stop nor --port.")

    if stop:
        ended = viewer.stop(workspace)
        say(f"Stopped {count(ended, 'viewer')}." if ended else "No viewer is running.")
        return
    if not workspace:
        raise click.UsageError("Give the WORKSPACE to review.")
    shown = review.prepare(workspace, skill_name, previous, benchmark_path, allow_partial)
    if static:
        files.write_text(static, review.page(shown, served=False))
        say(f"Written to {show_path(static)}.")
        return
    address = viewer.start(shown, shown.folder, port)
    feedback = show_path(shown.folder / "feedback.json")
    say(f"The review is at {address}\nFeedback goes to {feedback}. `orchestrate eval review --stop` ends it.")
    if sys.stdout.isatty() and not no_browser:
        page_server.open_in_browser(address)


def _show(result: Benchmark, json: bool) -> None:

    notes = [f"- {one_line(note, 1000)}" for note in result.notes]
    say(evals_options.in_json(result) if json else "\n".join([columns.table(result.table()), *notes]))
