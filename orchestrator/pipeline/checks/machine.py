"""Build the parts on this machine that set projects up and run their checks."""

import threading
from collections.abc import Callable
from pathlib import Path

from orchestrator.core.config import Config
from orchestrator.core.work import Commit
from orchestrator.pipeline.checks.clean_room import CleanRoom
from orchestrator.pipeline.checks.planner import CheckPlanner
from orchestrator.pipeline.checks.runner import CheckRunner, EvidenceStore
from orchestrator.pipeline.checks.turns import Turns
from orchestrator.pipeline.setup.installer import DependencyInstaller, InstallAttempts
from orchestrator.pipeline.setup.shell import WorktreeShell
from orchestrator.pipeline.setup.worktrees import WorktreeSetup
from orchestrator.system import host
from orchestrator.system.copies import Copies
from orchestrator.system.git.repository import Repository
from orchestrator.system.git.worktree_pool import WorktreePool
from orchestrator.system.installed import InstallStore
from orchestrator.system.sandbox.runner import Sandbox


class CheckMachine:
    """Holds what all steps share: installed dependencies, evidence, and whose turn it is. It needs no OpenCode."""

    def __init__(
        self,
        repository: Repository,
        pool: WorktreePool,
        sandbox: Sandbox,
        copies: Copies,
        run_folder: Path,
        config: Config,
        users_commit: Callable[[], Commit | None],
    ) -> None:
        """`users_commit` gives the only code that may run with the user's package tokens."""
        self._users_commit = users_commit
        self._planner = CheckPlanner(repository)
        self._repository = repository
        self._pool = pool
        self._sandbox = sandbox
        self._copies = copies
        self._installs = InstallStore(pool.store / "installed")
        self._install_attempts = InstallAttempts()
        self._tools_folder = host.uv_folder(run_folder)
        self._time_limit = config.limits.test_seconds
        self._turns = Turns()
        self._evidence = EvidenceStore(pool.store / "evidence")

    def worktrees(self, stop: threading.Event) -> WorktreeSetup:
        """`stop` interrupts its commands. Likewise for `runner`."""
        repository, sandbox, copies = self._repository, self._sandbox, self._copies
        shell = WorktreeShell(repository, sandbox, copies, self._tools_folder, self._time_limit, stop)
        installer = DependencyInstaller(
            repository,
            self._planner,
            sandbox,
            self._installs,
            self._install_attempts,
            shell,
            self._users_commit,
        )
        return WorktreeSetup(self._pool, self._planner, sandbox, copies, shell, installer)

    def runner(self, stop: threading.Event) -> CheckRunner:
        room = CleanRoom(self.worktrees(stop), self._planner, self._turns)
        return CheckRunner(self._planner, room, self._evidence)
