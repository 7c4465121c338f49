"""Hand out worktrees that are ready for an agent or for checks."""

import hashlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from orchestrator.core.work import Commands, Commit
from orchestrator.pipeline.checks.planner import CheckPlan, CheckPlanner
from orchestrator.pipeline.setup.installer import DependencyInstaller, SetupFailure
from orchestrator.pipeline.setup.shell import WorktreeShell
from orchestrator.system import installed
from orchestrator.system.copies import Copies
from orchestrator.system.git.worktree import Worktree
from orchestrator.system.git.worktree_pool import WorktreePool
from orchestrator.system.installed import Installation
from orchestrator.system.sandbox.runner import Sandbox
from orchestrator.toolchains import registry


class WorktreeSetup:
    """Hands out worktrees, sets the project up in them, and runs commands in their sandbox."""

    def __init__(
        self,
        pool: WorktreePool,
        planner: CheckPlanner,
        sandbox: Sandbox,
        copies: Copies,
        shell: WorktreeShell,
        installer: DependencyInstaller,
    ) -> None:
        self.mask = copies.mask
        self.run = shell.run
        self.variables = shell.variables
        self._pool = pool
        self._planner = planner
        self._sandbox = sandbox
        self._copies = copies
        self._shell = shell
        self._installer = installer

    @contextmanager
    def use(self, owner: str | None, commit: Commit, editing: str | None = None) -> Iterator[Worktree]:
        """The owner's worktree, showing `commit`; or as it was left, if the step `editing` began there."""
        with self._pool.use(owner, commit) as worktree:
            if not editing or worktree.notes.editing != editing:
                self._pool.rescue(worktree)
                worktree.show(commit)
            yield worktree

    def rescue_draft(self, ref: str) -> None:
        self._pool.rescue_draft(ref)

    def release(self, owner: str) -> None:
        self._pool.release(owner)

    def prepare(self, worktree: Worktree, commit: Commit, commands: Commands) -> None:
        """Set up an agent's worktree, unless it has been for these manifests. If that fails, the agent finds out."""
        notes, plan = worktree.notes, self._planner.plan(commit, commands)
        notes.copied = self._copies.paths
        self._copies.put_into(worktree.path)
        self._shell.admit(worktree, plan)
        files = worktree.repository.files(commit.tree)
        recorded = registry.recorded_by_install(files)
        wanted = hashlib.sha256(ascii((plan.install_key, plan.setup, recorded)).encode()).hexdigest()
        is_untouched = notes.setup_used_by in (None, notes.owner) and notes.packages == worktree.packages()
        has_draft = notes.owner is not None and notes.setup_used_by == notes.owner
        notes.setup_used_by = notes.owner
        if not plan.setup or (notes.setup == wanted and is_untouched):
            return
        notes.setup = None
        with self.clean_room(commit) as room:
            installation = self._installer.installation(room, plan)
        if isinstance(installation, Installation):
            # What an agent installed by hand, or a manifest no longer asks for, would mislead the next one.
            kept = {*notes.copied, *installation.paths, *(path.partition("/")[0] for path in files)}
            for name in registry.INSTALLED_PACKAGES.keys() - kept:
                installed.remove(worktree.path / name)
            notes.setup = None if self._installer.build(worktree, plan, installation) else wanted
        if has_draft:  # this set-up ran the task's own code
            self._sandbox.keep_nothing_for_next_owner(worktree.path)
        notes.provided = sorted({*notes.provided, *worktree.untracked()} - {*notes.copied, *files})
        worktree.show(commit)
        notes.ignored, notes.packages = worktree.ignored(), worktree.packages()
        worktree.save_notes()

    def wipe(self, worktree: Worktree, commit: Commit) -> None:
        """Throw away all that an agent and set-up have made in a worktree."""
        worktree.restore(commit, kept=())
        worktree.notes.setup = None
        worktree.save_notes()

    def apply_sandbox(self, worktree: Worktree, commit: Commit, commands: Commands) -> None:
        """Let commands run in a worktree that an earlier run prepared."""
        self._shell.admit(worktree, self._planner.plan(commit, commands))

    def clean_room(self, commit: Commit) -> AbstractContextManager[Worktree]:
        return self._pool.clean_room(commit)

    def prepare_clean_room(self, room: Worktree, plan: CheckPlan, commit: Commit) -> SetupFailure | None:
        """Leave nothing in the room but `commit`, the `copy` files, and what the plan's set-up makes."""
        installation = self._installer.installation(room, plan)
        if isinstance(installation, SetupFailure):
            return installation
        self._shell.reset_room(room, plan, commit, installation.paths)
        return self._installer.build(room, plan, installation)
