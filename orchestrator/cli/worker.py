"""`orchestrate worker`."""

import re
import socket
from typing import Any

import click
from pydantic import ValidationError

from orchestrator.cli.terminal import stop_on_signal, tell
from orchestrator.cluster import machine
from orchestrator.core.config import Cluster
from orchestrator.core.errors import Misconfigured
from orchestrator.core.text import count, slug
from orchestrator.system import config_file, locks
from orchestrator.system.project import locate


@click.command()
@click.option("--address", metavar="HOST:PORT", help="The Temporal server. Default: 127.0.0.1:7233.")
@click.option("--remote", metavar="NAME", help="The git remote shared with the coordinator. Default: origin.")
@click.option("--slots", type=click.IntRange(1, 256), metavar="N", help="Agents at once. Default: `jobs`.")
@click.option("--name", metavar="NAME", help="As `status` shows it. Default: from the host's name.")
@click.option("--namespace", metavar="NAME", help="The Temporal namespace.")
@click.option("--tls", is_flag=True, default=None, help="Use TLS. An API key is read from TEMPORAL_API_KEY.")
def worker(slots: int | None, name: str | None, **flags: Any) -> None:
    """Perform steps for a cluster, from a clone of the project, with this machine's OpenCode and logins.

    What the options leave out is read from `cluster:` in .skillful/config.yaml.

    \b
    Examples:
      orchestrate worker --slots 2
      orchestrate worker --address temporal.example.com:7233 --tls --remote origin
    """

    if name is not None and not re.fullmatch(r"[\w.-]{1,40}", name):
        raise click.UsageError("--name takes up to 40 letters, digits, dots and dashes.")
    project = locate()
    if project.git_dir is None:
        raise Misconfigured(
            "A worker runs in a clone of the project. Run `git clone`, and start it in there."
        )
    own = config_file.load(project)
    cluster = _with_flags(own.cluster, flags)
    config = own.model_copy(update={"cluster": cluster, "jobs": slots or own.jobs})

    from orchestrator.cluster.worker.service import WorkerService  # needs the optional extra

    host = slug(socket.gethostname().partition(".")[0], "worker", 20)
    name = name or f"{host}-{machine.checkout_id(project)[:4]}"
    taken = "A worker (pid {pid}) already runs in this clone. Give it more --slots, or start this one in another clone."
    with locks.sole_writer(project.record("worker.lock"), taken):
        ready = f"Worker {name} is ready at {cluster.address}, with {count(config.jobs, 'slot')}. Ctrl-C stops it."
        stop = stop_on_signal(interrupt=False)
        WorkerService(project, config, name, tell).serve(stop, lambda: tell(ready))
    tell("Stopped. Its steps go on elsewhere.")


def _with_flags(cluster: Cluster | None, flags: dict[str, Any]) -> Cluster:
    given = {name: value for name, value in flags.items() if value is not None}
    try:
        return Cluster.model_validate({**(cluster.model_dump() if cluster else {}), **given})
    except ValidationError as invalid:
        error = invalid.errors()[0]
        problem = error["msg"].removeprefix("Value error, ")
        raise Misconfigured(f"--{error['loc'][0]} is {error['input']!r}: {problem}.") from None
