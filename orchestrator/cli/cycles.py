"""Several cycles in one checkout: the `--cycle` option, and `orchestrate list`."""

import os
import re

import click

from orchestrator.core.errors import Misconfigured
from orchestrator.system import project as projects

OPENING_COMMANDS = ("start", "fix", "import")


def cycle_option() -> click.Option:
    return click.Option(
        ["--cycle"],
        metavar="NAME",
        envvar=projects.CYCLE_VARIABLE,
        help="Which cycle, if there are several side by side. A command that opens one takes a new name.",
        is_eager=True,
        expose_value=False,
        callback=_select,
    )


def _select(context: click.Context, _option: click.Parameter, typed: str | None) -> None:
    """The choice goes in the environment, where `locate` and a background run find it."""
    if typed is None or context.resilient_parsing:
        return
    from orchestrator.core import advice  # `--help` must start quickly

    name = typed.strip().lower()
    if not re.fullmatch(projects.CYCLE_NAME, name):
        raise click.BadParameter("use up to 40 letters, digits, hyphens and underscores")
    os.environ[projects.CYCLE_VARIABLE] = name
    project = projects.locate()
    may_be_new = context.parent is None or context.info_name in OPENING_COMMANDS
    if project.cycle and not may_be_new and project.cycle not in project.cycle_names():
        raise Misconfigured(
            f"There is no cycle named {name}.", advice.run(advice.Command("list", purpose="to see them all"))
        )


@click.command("list")
@click.option("--json", "as_json", is_flag=True, help="Print them as JSON.")
def list_cycles(as_json: bool) -> None:
    """List this checkout's cycles. Any other command picks one with --cycle NAME.

    \b
    Example:
      orchestrate fix --cycle urgent "checkout crashes" --yes --detach && orchestrate list
    """
    import json  # every command imports this module, and `--help` must start quickly

    from orchestrator.core.advice import Wording
    from orchestrator.pipeline import api
    from orchestrator.views import cycles

    records = api.list_cycles(projects.locate())
    click.echo(
        json.dumps(cycles.as_data(records), indent=2) if as_json else cycles.as_text(records, Wording())
    )
