"""`orchestrate eval`."""

import click

from orchestrator.cli.evals_bench import bench_command
from orchestrator.cli.evals_descriptions import generate, improve, optimize_command, report, trigger
from orchestrator.cli.evals_tasks import aggregate, review_command, run


class _InOrderOfUse(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    "eval",
    cls=_InOrderOfUse,
    commands=[
        generate,
        trigger,
        improve,
        optimize_command,
        report,
        run,
        aggregate,
        review_command,
        bench_command,
    ],
)
def evals() -> None:
    """Measure and improve a skill. SKILL is its folder, or the name of an installed one.

    \b
    Does it load when it should?
      orchestrate eval generate ./my-skill
      orchestrate eval trigger ./my-skill
      orchestrate eval optimize ./my-skill --apply

    \b
    Does it help?
      orchestrate eval run ./my-skill
      orchestrate eval review ./my-skill-workspace

    \b
    Has it got worse?
      orchestrate eval bench --skill ./my-skill --mode both --runs 3
    """
