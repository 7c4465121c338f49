"""`orchestrate plan`: look at a plan, or make one from another document, without running it."""

import json
import os

import click

from orchestrator.cli.cycles import cycle_option
from orchestrator.core import advice
from orchestrator.core.errors import Refused
from orchestrator.core.planned_code import PlannedCode
from orchestrator.plans.batches import batches, critical_path, is_chain_by_default
from orchestrator.plans.code.tasks import planned_code
from orchestrator.plans.model import Plan
from orchestrator.plans.reader import import_command, read
from orchestrator.system.plan_files import read_plan
from orchestrator.views.graph import draw


@click.group()
def plan() -> None:
    """Show a plan's tasks and graph, or import one."""


@plan.command()
@click.argument("file", type=click.Path())
@click.option("--json", "as_json", is_flag=True, help="Print every task, in document order, as JSON.")
def show(file: str, as_json: bool) -> None:
    """Show the tasks of FILE, or of a GSD phase's folder, what each waits for, and why.

    \b
    Examples:
      orchestrate plan show plan.md
      orchestrate plan show specs/001-login/tasks.md --json
    """
    try:
        found = read(read_plan(file), file)
    except Refused as refusal:
        if as_json:
            click.echo(json.dumps({"tasks": [], "warnings": [str(refusal)]}, indent=2))
        raise
    click.echo(json.dumps(_as_data(found), indent=2) if as_json else draw(found))
    if not as_json and is_chain_by_default(batches(found)):
        cause = "This plan does not say which tasks are independent, so they would run one at a time."
        click.echo("\n" + advice.Wording().message(cause, advice.run(import_command(file))))


@plan.command("import", params=[cycle_option()])
@click.argument("file", type=click.Path())
@click.option("-y", "--yes", is_flag=True, help="Approve the plan, if it accounts for all of FILE.")
def import_(file: str, yes: bool) -> None:
    """Have an agent turn any document of work into a plan, with files and dependencies, for you to approve.

    This opens a cycle, and `orchestrate next` then builds the plan. FILE is not changed.

    \b
    Example:
      orchestrate plan import notes/rewrite.md
    """
    # `plan show` must start quickly, and these load the whole pipeline.
    from pathlib import Path

    from orchestrator.cli import run, terminal
    from orchestrator.pipeline import api
    from orchestrator.system.project import locate

    run.require_human_for({"yes": yes})
    project = api.start_from_import(locate(), Path(os.path.realpath(file)), terminal.tell)
    run.run_cycle(project, yes=yes, plan_only=True)


def _as_data(found: Plan) -> dict[str, object]:
    work, code = batches(found), planned_code(found)
    return {
        "title": found.title,
        "format": found.format,
        "verify": found.verify,
        "setup": found.setup,
        "constraints": found.constraints,
        "tasks": [
            {
                "id": task.id,
                "title": task.title,
                "files": task.files,
                "depends_on": task.depends_on,
                "done": task.done,
                "status": task.status,
                "line": task.line,
                "reasons": {edge.id: str(edge.reason) for edge in task.edges},
                "skills": task.skills,
                "tier": task.tier,
                "requirements": task.requirements,
                "code": _code_as_data(code[task.id]) if task.id in code else None,
            }
            for task in found.tasks
        ],
        "units": [batch.id for batch in work if not batch.done],
        "critical_path": [work[index].id for index in critical_path(work)],
        "warnings": [str(warning) for warning in found.warnings],
    }


def _code_as_data(code: PlannedCode) -> dict[str, object]:
    edits = [{"kind": edit.kind, "path": edit.path} for edit in code.edits]
    return {"edits": edits, "remaining": code.remaining}
