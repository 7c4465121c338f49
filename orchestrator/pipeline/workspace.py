"""Build the parts on this machine that steps are performed with, and close them afterwards."""

import shutil
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Self

from orchestrator.agents.replies import AgentReply
from orchestrator.agents.roles import Role
from orchestrator.agents.runtime import AgentRuntime
from orchestrator.core import advice
from orchestrator.core.config import Config
from orchestrator.core.errors import Misconfigured, OrchestrateError
from orchestrator.core.work import Commands, Commit
from orchestrator.pipeline.checks.machine import CheckMachine
from orchestrator.pipeline.skill_chooser import SkillChooser
from orchestrator.system import diagnostic_log
from orchestrator.system.copies import Copies
from orchestrator.system.files import MEGABYTE
from orchestrator.system.git.repository import Repository
from orchestrator.system.git.worktree_pool import WorktreePool
from orchestrator.system.journal import Journal
from orchestrator.system.project import Project
from orchestrator.system.sandbox.checkout_watch import CheckoutWatch
from orchestrator.system.threads import in_background

if TYPE_CHECKING:
    from orchestrator.pipeline.steps.context import StepContext

_WORKTREES_PER_JOB = 4
_FULL_DISK = 2 * MEGABYTE


class Workspace:
    """One cycle's worktrees and agent runtime. Making one starts OpenCode, so use it in a `with` block."""

    def __init__(
        self,
        project: Project,
        config: Config,
        roles: Sequence[Role[AgentReply]],
        journal: Journal,
        cycle_id: str,
        users_commit: Callable[[], Commit | None],
    ) -> None:
        self._config = config
        self._repository = Repository(project.root)
        self._copies = Copies(self._repository, config.copied)
        self.runtime = AgentRuntime(Path(project.root), config, roles, journal, cycle_id, self._copies.mask)
        most_worktrees = _WORKTREES_PER_JOB * config.jobs
        outside_home = self.runtime.sandbox.hides_settings_above_worktrees()
        self.pool = WorktreePool(
            project, self._repository, self.runtime.private, most_worktrees, outside_home
        )
        self._skills = SkillChooser(self.runtime.prompts)
        self._checks = CheckMachine(
            self._repository,
            self.pool,
            self.runtime.sandbox,
            self._copies,
            self.runtime.private,
            config,
            users_commit,
        )
        self._checkout_watch = CheckoutWatch(self._repository, self.runtime.sandbox.enforcer)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *raised: object) -> None:
        self.runtime.close()

    def step_context(
        self,
        stop: threading.Event,
        budget_check: Callable[[], None] | None = None,
        late_notes: Sequence[str] = (),
    ) -> "StepContext":
        """Collaborators that `stop` interrupts. A cluster's worker passes a check that asks the coordinator."""
        from orchestrator.pipeline.steps.context import StepContext  # httpx loads while OpenCode starts

        worktrees = self._checks.worktrees(stop)
        return StepContext(
            repository=self._repository,
            worktrees=worktrees,
            checks=self._checks.runner(stop),
            agents=self.runtime.runner(stop, budget_check),
            prompts=self.runtime.prompts,
            skills=self._skills,
            mask=self.runtime.mask,
            check_machine=self._check_machine,
            late_notes=late_notes,
        )

    def prepare_spare_worktree(self, commit: Commit, commands: Commands, stop: threading.Event) -> None:
        """Have a worktree ready before a task asks for one. An error here will show again when one does."""
        worktrees = self._checks.worktrees(stop)
        with (
            diagnostic_log.ignoring(OrchestrateError, OSError, doing="preparing a spare worktree"),
            worktrees.use(None, commit) as worktree,
        ):
            loading = in_background(lambda: self.runtime.server.require_guard(worktree.path))
            worktrees.prepare(worktree, commit, commands)
            loading.result()

    def _check_machine(self) -> None:
        """A full disk fails tests too, and that is no fault of the code."""
        for folder in (self.pool.folder, self.runtime.private):
            if folder.exists() and shutil.disk_usage(folder).free < _FULL_DISK:
                raise Misconfigured(
                    f"The disk that holds {folder} is full.", advice.resume("Free some space")
                )
        self._checkout_watch.check()
