"""`orchestrate init` and `doctor`."""

import os
import sys
from pathlib import Path

import click

from orchestrator.agents.models import ProviderNotChosen
from orchestrator.cli.output import say
from orchestrator.core import advice
from orchestrator.core.config import Cluster
from orchestrator.core.errors import Misconfigured, Refused
from orchestrator.pipeline.doctor import examine, propose_config, save_config
from orchestrator.system import config_file, diagnostic_file
from orchestrator.system.git.repository import Repository
from orchestrator.system.project import locate


@click.command()
@click.option("--force", is_flag=True, help="Replace an existing config, keeping a copy of it.")
@click.option("--provider", help="Take the models from this provider. Default: that of your current model.")
def init(force: bool, provider: str | None) -> None:
    """Write .skillful/config.yaml, with a ladder from your OpenCode models.

    \b
    Example:
      orchestrate init && orchestrate doctor
    """
    project = locate()
    path = project.skillful(config_file.NAME)
    if os.path.exists(path) and not force:
        raise Refused(f"{path} exists, and is left as it is. `orchestrate init --force` replaces it.")
    try:
        text = propose_config(project, provider)
    except ProviderNotChosen as undecided:
        if not sys.stdin.isatty():
            raise
        say(undecided.cause)
        provider = click.prompt(
            "Which provider should agents use?", type=click.Choice(list(undecided.ladders))
        )
        text = propose_config(project, provider)
    save_config(project, text)
    say(f"Wrote {path}:\n\n{text}")
    click.echo(f"Look it over, and run `orchestrate doctor`. {advice.Wording().sentence(advice.NEW_CYCLE)}")


@click.command()
@click.option(
    "--run", "run_checks", is_flag=True, help="Also install the project and run its checks, in a copy."
)
def doctor(run_checks: bool) -> int:
    """Check git, OpenCode, the sandbox, your config and your models, and list the project's checks.

    No model is called.
    """

    def reach_cluster(settings: Cluster) -> str:
        from orchestrator.cluster import payloads, temporal  # needs the optional extra

        temporal.TemporalConnection(settings, Path(project.root), "doctor")
        payloads.transport(Repository(project.root), settings).require_remote()
        return f"Temporal answers at {settings.address}; the remote is {settings.remote}"

    project, healthy = locate(), True
    for subject, ok, found in examine(project, reach_cluster, run_checks):
        healthy &= ok
        say(f"{'ok' if ok else 'FAULT':6}{subject:10}{found}".replace("\n", "\n" + " " * 16))
    say(f"{'':6}{'logs':10}{diagnostic_file.folder()} holds one for each run")
    return 0 if healthy else Misconfigured.exit_code
