"""`orchestrate demo`."""

import shlex
import tempfile
from pathlib import Path

import click

from orchestrator.cli.run import run_cycle
from orchestrator.core.errors import Misconfigured
from orchestrator.demo import sample
from orchestrator.pipeline import api
from orchestrator.system.project import locate


@click.command()
@click.option(
    "--folder", type=click.Path(path_type=Path), help="A new folder for the sample. Default: a temporary one."
)
def demo(folder: Path | None) -> None:
    """Take a sample idea through all six states, with real OpenCode and a scripted model.

    \b
    Example:
      orchestrate demo --folder sample
    """

    folder = (folder or Path(tempfile.mkdtemp(prefix="orchestrate-demo-"))).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()):
        raise Misconfigured(f"{folder} is not empty. Name a new folder.")
    click.echo(
        "The model is scripted: no account is used, and the costs shown are made up. OpenCode, git and the\n"
        f"tests are real.\n\nIdea: {sample.IDEA}\n"
    )
    with sample.staged(folder):
        run_cycle(api.start_from_idea(locate(), sample.IDEA, click.echo), yes=True, finish="merge")
    click.echo(
        f"\nLook around:\n  cd {shlex.quote(str(folder))}\n  git log --oneline\n  orchestrate log 2\n"
        "  orchestrate report --output report.html\n  echo '# Hello, *world*' | python3 -m mdhtml"
    )
