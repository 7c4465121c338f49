"""`orchestrate handoff`."""

import json
import os

import click

from orchestrator.core import advice
from orchestrator.core.errors import Refused
from orchestrator.core.handoff import STATES, Handoff
from orchestrator.core.text import printable
from orchestrator.system import files, handoffs
from orchestrator.system.project import locate


@click.group()
def handoff() -> None:
    """Show the handoff, or advance its state."""


@handoff.command()
@click.option("--json", "as_json", is_flag=True, help="Print its main fields as JSON.")
def show(as_json: bool) -> None:
    """Print the handoff. While a cycle is open, its state is the journal's.

    \b
    Example:
      orchestrate handoff show --json
    """
    project = locate()
    path, ours = project.cycle_file(handoffs.HANDOFF), handoffs.recorded(project)
    found = Handoff(files.read_text(path)) if os.path.exists(path) else None
    if ours and ours.state() != "complete" and (not found or found.get("state") != ours.state()):
        resume = advice.Wording(project.cycle).command(advice.Command("next"))
        notice = f"The handoff was changed or removed by hand. This is the journal's; {resume} restores it."
        click.echo(notice, err=True)
        found = ours
    found = found or ours
    if not found and not as_json:
        raise Refused("There is no handoff here yet.", advice.NEW_CYCLE)
    found = found or Handoff("**state:** complete")
    fields = {
        "state": found.state(f".skillful/{handoffs.HANDOFF}"),
        "last_action": found.get("Last action"),
        "current_branch": found.path("Current branch"),
        "spec": found.path("Spec"),
        "plan": found.path("Plan"),
        "key_decisions": found.items("Key decisions"),
    }
    click.echo(json.dumps(fields, indent=2) if as_json else printable(str(found)).rstrip())


@handoff.command()
@click.argument("state", type=click.Choice(STATES, case_sensitive=False))
def advance(state: str) -> None:
    """Move to the next STATE, if the evidence for it is there. `orchestrate next` does this by itself.

    \b
    Example:
      orchestrate handoff advance spec
    """
    from orchestrator.cli import terminal  # `handoff show` must start quickly, and needs neither
    from orchestrator.pipeline import api

    terminal.show(api.advance(locate(), state, terminal.tell))
