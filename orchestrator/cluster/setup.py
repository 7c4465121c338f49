"""What a front end does differently when the config names a cluster. Temporal is imported only then."""

import threading
from typing import TYPE_CHECKING

from orchestrator.core.errors import Misconfigured
from orchestrator.pipeline.cycle import Cycle
from orchestrator.pipeline.run import Run, RunOptions, User
from orchestrator.system import diagnostic_log

# Whatever needs the config is imported late: pydantic would double the time of a `next` with nothing to do.
if TYPE_CHECKING:
    from orchestrator.core.config import Config


def make_run(cycle: Cycle, config: "Config", options: RunOptions, user: User, stop: threading.Event) -> Run:
    if not config.cluster:
        return Run(cycle, config, options, user, stop)
    from orchestrator.cluster.coordinator.run import ClusterRun  # a run without a cluster must start quickly

    return ClusterRun(cycle, config, options, user, stop)


def delete_remote_refs(cycle: Cycle) -> None:
    """For a cycle that is being abandoned, which a faulty config must not prevent."""
    from orchestrator.system import config_file

    with diagnostic_log.ignoring(Misconfigured, doing="deleting a cluster's refs"):
        if (config := config_file.load(cycle.project)).cluster:
            from orchestrator.cluster import payloads

            payloads.delete_remote_refs(cycle, config)
