"""`orchestrate eval`."""

import click

from orchestrator.cli.lazy_group import LazyGroup

_COMMANDS = {
    "generate": ("evals_descriptions:generate", "Draft trigger queries, and a page to edit them on."),
    "trigger": ("evals_descriptions:trigger", "See which queries load the skill, among your other skills."),
    "improve": ("evals_descriptions:improve", "Propose one new description from the failures of `trigger`."),
    "optimize": (
        "evals_descriptions:optimize_command",
        "Measure and rewrite the description in turn, and pick the best.",
    ),
    "report": ("evals_descriptions:report", "Write an optimisation's report as one HTML page."),
    "run": ("evals_tasks:run", "Do and grade the skill's tasks, with it and with a baseline."),
    "aggregate": ("evals_tasks:aggregate", "Sum graded runs up in benchmark.json and benchmark.md."),
    "review": ("evals_tasks:review_command", "Read outputs side by side in a browser, and leave feedback."),
    "bench": ("evals_bench:bench_command", "Score how agents find and follow a skill."),
}


@click.group("eval", cls=LazyGroup, table=_COMMANDS)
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
