"""The collaborators that every step is given."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from orchestrator.agents.conversation import AgentRequest
from orchestrator.agents.replies import R
from orchestrator.agents.roles import Role
from orchestrator.agents.runner import AgentRunner
from orchestrator.agents.supervisor import AgentFailure
from orchestrator.agents.templates import Prompts
from orchestrator.core import steps
from orchestrator.core.secrets import Masker
from orchestrator.core.work import Commit
from orchestrator.opencode.api import AllowedPaths
from orchestrator.pipeline.checks.runner import CheckRunner
from orchestrator.pipeline.jobs import Job
from orchestrator.pipeline.setup.worktrees import WorktreeSetup
from orchestrator.pipeline.skill_chooser import SkillChooser
from orchestrator.skills.skill import Skill
from orchestrator.system.git.repository import Repository
from orchestrator.system.git.worktree import Worktree


@dataclass(frozen=True)
class StepContext:
    """What a step is performed with. `Workspace.step_context` makes one."""

    repository: Repository
    worktrees: WorktreeSetup
    checks: CheckRunner
    agents: AgentRunner
    prompts: Prompts
    skills: SkillChooser
    mask: Masker
    check_machine: Callable[[], None]
    """Raises if an outcome cannot be trusted, as when the disk is full."""
    late_notes: Sequence[str]
    """The user's notes that came after the step began. It grows while the step runs."""

    def allowed_paths(
        self, worktree: Worktree, skills: Sequence[Skill] = (), readable: Sequence[Path] = ()
    ) -> AllowedPaths:
        return AllowedPaths(
            worktree.path, worktree.scratch, (*self.skills.readable_folders(skills), *readable)
        )

    @contextmanager
    def throwaway_copy(self, job: Job, commit: Commit) -> Iterator[Worktree]:
        """A worktree that is set up for a shell. If the job's agent uses that, all it left is wiped afterwards."""
        with self.worktrees.use(job.worktree_owner, commit) as worktree:
            self.worktrees.prepare(worktree, commit, job.cycle.commands)
            try:
                yield worktree
            finally:
                if self.agents.used_shell(job.step.key):
                    worktree.touched()
                    self.worktrees.wipe(worktree, commit)

    def ask(
        self,
        job: Job,
        role: Role[R],
        worktree: Worktree,
        message: Callable[[bool], str],
        skills: Sequence[Skill] = (),
        readable: Sequence[Path] = (),
    ) -> R | AgentFailure:
        """Dispatch the job's agent. `message` is told whether an earlier session goes on."""
        step = job.step
        assert isinstance(step, steps.AgentStep)
        return self.agents.ask(
            AgentRequest(
                key=step.key,
                role=role,
                model=step.model,
                allowed_paths=self.allowed_paths(worktree, skills, readable),
                message=message,
                task=job.task_label,
                round=step.round,
                resumes=step.resumes if isinstance(step, steps.Implement) else None,
                consented_tools=job.cycle.consented_tools,
                late_notes=self.late_notes,
            )
        )
