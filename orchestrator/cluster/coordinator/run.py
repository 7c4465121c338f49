"""A run whose steps are performed by workers. Temporal is loaded only once a step needs it."""

import threading
from typing import TYPE_CHECKING, NamedTuple

from orchestrator.cluster import payloads
from orchestrator.core.config import Config
from orchestrator.core.next_step import RoleModels
from orchestrator.pipeline.cycle import Cycle
from orchestrator.pipeline.run import Run, RunOptions, User

if TYPE_CHECKING:
    from orchestrator.cluster.coordinator.executor import ClusterExecutor
    from orchestrator.cluster.coordinator.worker_pool import ClusterProfile


class _Connected(NamedTuple):
    executor: "ClusterExecutor"
    profile: "ClusterProfile"


class ClusterRun(Run):
    """A Run that sends its steps to workers. It still drafts the spec and plan, and tests the baseline, here."""

    def __init__(
        self, cycle: Cycle, config: Config, options: RunOptions, user: User, stop: threading.Event
    ) -> None:
        # With one job, the preflight prepares no worktrees for agents that will work elsewhere.
        super().__init__(cycle, config.model_copy(update={"jobs": 1}), options, user, stop)
        self._max_agents = config.jobs if "jobs" in config.model_fields_set else None
        self._connected: _Connected | None = None
        self.callback(lambda: payloads.delete_remote_refs(self.cycle, self.config))

    def choose_models(self) -> RoleModels:
        return super().choose_models() if self._is_drafting else self._connect().profile.role_models

    def is_priced(self, model: str) -> bool:
        if self._is_drafting:
            return super().is_priced(model)
        return model not in self._connect().profile.unpriced

    def tools_needing_consent(self) -> list[str]:
        if self._is_drafting:
            return super().tools_needing_consent()
        return self._connect().profile.needing_consent

    def open_executor(self) -> "ClusterExecutor":
        executor = self._connect().executor
        executor.admit(self.announce_models(), self.require_tool_consent())
        return executor

    @property
    def _is_drafting(self) -> bool:
        return self.cycle.progress.state in ("design", "spec")

    def _connect(self) -> _Connected:
        """The first call finds the workers."""
        if self._connected:
            return self._connected
        from orchestrator.cluster.coordinator.executor import ClusterExecutor  # needs the optional extra

        opened = self.cycle.progress.opened
        if opened.plan or opened.fixes_bugs:
            # Nothing can be drafted in such a cycle, so no agent works on this machine.
            self.open_workspace().runtime.server.close()
        executor = ClusterExecutor(
            self.cycle,
            self.config,
            self.open_workspace().runtime,
            self.open_step_context(),
            self.user.tell,
            self.stop,
            self._max_agents,
        )
        self.callback(executor.close)
        self._connected = _Connected(executor, executor.discover())
        return self._connected
