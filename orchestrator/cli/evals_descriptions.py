"""The `eval` commands about a skill's description."""

import shlex
import sys
from pathlib import Path
from typing import Any

import click

from orchestrator.cli import evals_options, together
from orchestrator.cli.evals_options import FILE, Amount
from orchestrator.cli.output import json_option, say, show_path
from orchestrator.core.errors import Refused
from orchestrator.core.text import one_line
from orchestrator.evals import actions, descriptions, documents, drafts, eval_run, optimize, queries, viewer
from orchestrator.evals.query_editor import QueryEditor
from orchestrator.evals.subject import SkillUnderTest
from orchestrator.evals.trigger import TriggerResult, TriggerSettings
from orchestrator.system import files, page_server

_RESULTS = "trigger.json"
_OPTIMIZED = "optimize.json"
_trigger_options = together(
    click.option("--queries", type=FILE, help="Default: the skill's evals/triggers.json."),
    click.option("--description", help="Try this in place of the skill's own."),
    evals_options.runs_option(3, "query"),
    click.option(
        "--threshold",
        type=Amount(0, 1, min_open=True),
        default=0.5,
        help="The share of runs that must load it for a query to trigger. Default: 0.5.",
    ),
    click.option(
        "--max-calls",
        "patience",
        type=click.IntRange(1),
        default=20,
        help="Tool calls in which a run may load it. Default: 20.",
    ),
    evals_options.timeout_option(300),
    evals_options.model_option,
    evals_options.agent_option,
    evals_options.alone_option,
    evals_options.eval_run_options,
    evals_options.workspace_option,
    json_option,
)


_apply_option = click.option("--apply", is_flag=True, help="Write the description into SKILL.md.")
_library_option = click.option(
    "--no-library", is_flag=True, help="Neither read nor add to your library of good descriptions."
)


@click.command()
@evals_options.skill_argument
@click.option("-n", "--count", "size", type=click.IntRange(2, 200), default=20, help="Default: 20.")
@click.option("-o", "--output", type=FILE, help="Default: the skill's evals/triggers.json.")
@click.option("--force", is_flag=True, help="Replace queries that are there; they move to the workspace.")
@click.option(
    "--edit/--no-edit", default=None, help="Serve a page that saves in place. Default: in a terminal."
)
@evals_options.writer_option
@evals_options.budget_option
@evals_options.workspace_option
def generate(
    skill: str,
    size: int,
    output: Path | None,
    force: bool,
    edit: bool | None,
    workspace: Path | None,
    **given: Any,
) -> None:
    """Draft trigger queries, and a page to edit them on.

    Where there are queries already, it only gives you the page.

    \b
    Example:
      orchestrate eval generate ./my-skill
    """

    subject = evals_options.find(skill)
    output = output or queries.default_path(subject.skill.folder)
    workspace = subject.make_workspace(workspace)
    if output.exists() and not force:
        listed = queries.read(output)
        say(f"{show_path(output)} has {len(listed)} queries already. --force replaces them.")
    else:
        options = evals_options.options(given)
        with eval_run.opened(
            "generate", str(subject.skill.folder), options, f"1 list of {size} queries"
        ) as running:
            listed = drafts.generate(running, subject, size)
            if output.exists():
                backup = workspace / f"queries-{documents.now().replace(':', '')}.json"
                backup.write_bytes(output.read_bytes())
                say(f"The old queries are in {show_path(backup)}.")
            documents.write(output, listed)
        wanted = sum(each.should_trigger for each in listed)
        say(
            f"Wrote {wanted} queries that should load it, and {size - wanted} near misses, to {show_path(output)}."
        )
    editor = QueryEditor(
        path=output.absolute(), skill_name=subject.name, description=subject.skill.description
    )
    files.write_text(workspace / "queries.html", editor.page(served=False))
    then = f"then run `orchestrate eval trigger {shlex.quote(skill)}`"
    if edit is None:
        edit = sys.stdout.isatty()
    if not edit:
        say(f"Check their labels, there or in {show_path(workspace / 'queries.html')}, {then}.")
        say("Add --edit for a page that saves in place.")
        return
    address = viewer.start(editor, workspace)
    say(f"Check their labels at {address}\nSave, {then}. `orchestrate eval review --stop` ends the page.")
    if sys.stdout.isatty():
        page_server.open_in_browser(address)


@click.command()
@evals_options.skill_argument
@_trigger_options
@click.option("-o", "--output", type=FILE, help=f"Default: {_RESULTS} in the workspace.")
@click.option("--check", is_flag=True, help="Exit 1 unless every query passes.")
def trigger(
    skill: str,
    queries: Path | None,
    description: str | None,
    workspace: Path | None,
    output: Path | None,
    json: bool,
    check: bool,
    **given: Any,
) -> int:
    """See which queries load the skill, among your other skills.

    \b
    Example:
      orchestrate eval trigger ./my-skill --runs 5
    """

    subject, options = evals_options.find(skill), evals_options.options(given)
    output = output or subject.make_workspace(workspace) / _RESULTS
    result = actions.measure(subject, queries, TriggerSettings(**given), options, description, output)
    say(evals_options.in_json(result) if json else f"{_table(result)}\nWritten to {show_path(output)}.")
    return int(bool(result.summary.undecided or (check and result.summary.failed)))


@click.command()
@evals_options.skill_argument
@click.option("--results", type=FILE, help=f"What `trigger` wrote. Default: {_RESULTS} in the workspace.")
@click.option("--history", type=FILE, help="What `optimize` wrote: attempts not to repeat.")
@_apply_option
@_library_option
@evals_options.writer_option
@evals_options.budget_option
@evals_options.workspace_option
@json_option
def improve(
    skill: str,
    results: Path | None,
    history: Path | None,
    apply: bool,
    no_library: bool,
    workspace: Path | None,
    json: bool,
    **given: Any,
) -> None:
    """Propose one new description from the failures of `trigger`.

    \b
    Example:
      orchestrate eval improve ./my-skill
    """

    subject = _to_rewrite(skill, apply)
    results = results or (workspace or subject.workspace) / _RESULTS
    description = actions.improve(subject, results, history, evals_options.options(given), not no_library)
    say(
        evals_options.in_json({"description": description, "charCount": len(description)})
        if json
        else description
    )
    if apply:
        _apply(subject, description)
    else:
        say(
            "It is untested. `trigger --description TEXT` measures it, and `optimize` does both in turn.",
            err=True,
        )


@click.command("optimize")
@evals_options.skill_argument
@_apply_option
@click.option(
    "--iterations", "--max-iterations", type=click.IntRange(1, 50), default=5, help="At most. Default: 5."
)
@click.option(
    "--holdout",
    type=Amount(0, 1, max_open=True),
    default=0.4,
    help="The share kept to choose by. Default: 0.4.",
)
@click.option("--last", is_flag=True, help="Take the result in the workspace, and run nothing.")
@click.option("--seed", type=int, default=42, help="For the split. Default: 42.")
@_library_option
@evals_options.judge_option
@_trigger_options
def optimize_command(
    skill: str,
    apply: bool,
    last: bool,
    no_library: bool,
    queries: Path | None,
    description: str | None,
    workspace: Path | None,
    json: bool,
    **given: Any,
) -> None:
    """Measure and rewrite the description in turn, and pick the best.

    The rewriter sees only the training queries, and the pick is made on the rest.

    \b
    Example:
      orchestrate eval optimize ./my-skill --apply
    """

    subject, options = _to_rewrite(skill, apply), evals_options.options(given)
    search = optimize.SearchSettings(
        given.pop("iterations"), given.pop("holdout"), given.pop("seed"), library=not no_library
    )
    output = subject.make_workspace(workspace) / _OPTIMIZED
    page = output.with_suffix(".html")
    if not last:
        result = actions.optimize(
            subject, queries, TriggerSettings(**given), search, options, description, output, page
        )
    elif (result := optimize.read(output)).skill_name != subject.name:
        raise Refused(f"{show_path(output)} is about another skill. Leave --last out.")
    if json:
        say(evals_options.in_json(result))
    else:
        for title, each in (("Original", result.history[0]), ("Best", result.best)):
            score = f"test {each.test_score}" if each.test_score else f"train {each.train_score}"
            say(f"{title}: {score}, {each.rate}\n  {one_line(each.description, 2000)}")
        say("\n".join([optimize.why_best(result), *result.warnings, f"The report is {show_path(page)}."]))
    if result.best_description == subject.skill.description:
        say("The skill has the best description already.", err=True)
    elif apply:
        _apply(subject, result.best_description)
    else:
        say("SKILL.md is unchanged. To take the best without running again, add --last --apply.", err=True)


@click.command()
@click.argument("results", type=click.Path(path_type=Path))
@click.option("-o", "--output", type=FILE, help="Default: beside RESULTS, as .html.")
@click.option("--skill-name", help="For the title.")
@click.option("--auto-refresh", is_flag=True, help="Have the page load itself again every few seconds.")
def report(results: Path, output: Path | None, skill_name: str | None, auto_refresh: bool) -> None:
    """Write an optimisation's report as one HTML page.

    RESULTS is the JSON that `optimize` wrote, or the workspace that holds it.

    \b
    Example:
      orchestrate eval report ./my-skill-workspace -o report.html
    """

    results = results / _OPTIMIZED if results.is_dir() else results
    page = optimize.report_page(optimize.read(results), skill_name, auto_refresh)
    output = output or results.with_suffix(".html")
    if output.resolve() == results.resolve():
        raise Refused("That would write the page over its own results. Give another --output.")
    files.write_text(output, page)
    say(f"Written to {show_path(output)}.")


def _to_rewrite(skill: str, apply: bool) -> SkillUnderTest:
    subject = evals_options.find(skill)
    if apply and subject.skill.scope == "bundled":
        raise Refused(
            f"{subject.name} is bundled with orchestrate, and an upgrade would undo the change. "
            f"Install your own copy with `orchestrate skills add skillful:{subject.name}`."
        )
    return subject


def _apply(subject: SkillUnderTest, description: str) -> None:

    if description == subject.skill.description:
        say("The skill has this description already.", err=True)
        return
    descriptions.apply(subject.skill, description)
    old = one_line(subject.skill.description, 4000)
    say(f"Changed the description in {show_path(subject.skill.path)}. It was: {old}", err=True)


def _table(result: TriggerResult) -> str:
    lines = [f"{'':5} {'should':6} {'loaded':>7}  {'95% interval':12}  query"]
    for each in result.results:
        verdict = {True: "pass", False: "FAIL", None: "ERROR"}[each.verdict]
        interval = "{:.0%} to {:.0%}".format(*each.interval) if each.interval else ""
        loaded = f"{each.triggers}/{each.measured}"
        should = "load" if each.should_trigger else "not"
        lines.append(f"{verdict:5} {should:6} {loaded:>7}  {interval:12}  {one_line(each.query, 74)}")
        if each.taken_by and each.should_trigger:
            rivals = ", ".join(f"{name} ({times})" for name, times in each.taken_by.items())
            lines.append(f"{'':36}taken by {one_line(rivals)}")
    summary = result.summary
    undecided = f", {summary.undecided} undecided" if summary.undecided else ""
    lines.append(
        f"\n{summary.passed} of {summary.total} queries pass{undecided}. "
        f"Precision {summary.precision or 'unknown'}, recall {summary.recall or 'unknown'}."
    )
    return "\n".join([*lines, *result.warnings])
