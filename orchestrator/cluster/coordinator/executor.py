"""Perform a cycle's jobs on workers."""

import threading
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path

from orchestrator.agents.runtime import AgentRuntime
from orchestrator.cluster import machine, payloads
from orchestrator.cluster.coordinator.spending import WorkerSpending
from orchestrator.cluster.coordinator.worker_pool import (
    MAX_LOST_WORKERS,
    ClusterJob,
    ClusterProfile,
    WorkerPool,
)
from orchestrator.cluster.coordinator.worker_registry import RemoteWorker
from orchestrator.cluster.protocol import Handshake, RunSettings, StepAssignment
from orchestrator.core import advice, steps
from orchestrator.core.config import Config
from orchestrator.core.errors import Misconfigured
from orchestrator.core.next_step import RoleModels
from orchestrator.core.steps import AgentStep, Outcome
from orchestrator.core.stored import decoder
from orchestrator.core.text import clip
from orchestrator.core.work import Commands, Commit, Work
from orchestrator.pipeline.cycle import Cycle
from orchestrator.pipeline.jobs import CycleContext, Job, JobControl, left_out_ref, worktree_owner
from orchestrator.pipeline.steps import registry
from orchestrator.pipeline.steps.context import StepContext
from orchestrator.system.git.hooks import installed_hooks
from orchestrator.system.threads import in_background


class ClusterExecutor:
    """The Executor that sends a cycle's jobs to workers. Call `discover`, then `admit`, before starting jobs."""

    def __init__(
        self,
        cycle: Cycle,
        config: Config,
        runtime: AgentRuntime,
        context: StepContext,
        tell: Callable[[str], None],
        stop: threading.Event,
        max_agents: int | None,
    ) -> None:
        assert config.cluster
        self._tell = tell
        self._runtime = runtime
        self._context = context
        self._progress = cycle.progress
        self._begun = set(self._progress.running)
        self._last_worker: dict[str, str] = {}
        """By task: the worker that last changed or tested its files."""
        self._losses: Counter[str] = Counter()
        self._released: tuple[str, ...] = ()
        self._admitted = False
        root, checkout = Path(cycle.project.root), machine.checkout_id(cycle.project)
        run_settings = RunSettings.of(config, checkout, self._progress.opened.id)
        transport = payloads.transport(cycle.repository, config.cluster, checkout, run_settings.cycle)
        spending = WorkerSpending(
            runtime.dispatches, cycle.journal, config.budget, lambda key: key in cycle.progress.running
        )
        self._pool = WorkerPool(
            config.cluster, root, run_settings, transport, spending, tell, stop, max_agents
        )

    def discover(self) -> ClusterProfile:
        named = [name for state in self._progress.tasks.values() for name in state.task.skills]
        skills = tuple(skill.name for skill in self._runtime.prompts.skills(named))
        return self._pool.discover(Handshake(hooks=installed_hooks(self._context.repository), skills=skills))

    def admit(self, role_models: RoleModels, consented: tuple[str, ...]) -> None:
        if not self._admitted:
            self._pool.admit(lambda worker: self._run_admission_check(worker, role_models, consented))
        self._admitted = True

    def close(self) -> None:
        resumable = any(state.status == "running" for state in self._progress.all_work)
        self._pool.close(clear=not resumable)

    @property
    def slots(self) -> int:
        return self._pool.slots

    def start(self, job: Job, control: JobControl) -> Future[Outcome]:
        """A worker needs no `control`: it stops once the coordinator refuses its next model request."""
        released = self._released
        is_undo_or_sync = isinstance(job.step, steps.Apply) and job.task and job.task.starts_without_agent
        if is_undo_or_sync or isinstance(job.step, steps.Rebase):  # done sooner than it could be sent
            return in_background(lambda: registry.perform(self._context, job))
        return in_background(lambda: self._perform(StepAssignment(job=job, released=released)))

    def keep_worktrees_of(self, owners: set[str]) -> None:
        cycle, states = self._progress.opened.id, self._progress.all_work
        begun = {worktree_owner(cycle, state.id) for state in states if state.status != "pending"}
        self._released = tuple(begun - owners)

    def prepare_for(self, pending_tasks: int, tip: Commit, commands: Commands) -> None:
        """Does nothing: a task's worker is not known until a slot is free."""

    def _perform(self, assignment: StepAssignment) -> Outcome:
        job, step = assignment.job, assignment.job.step
        resumed = (
            self._runtime.dispatches.get(step.resumes or "") if isinstance(step, steps.Implement) else None
        )
        request = ClusterJob(
            step.key,
            assignment.model_dump_json(),
            set(payloads.commits_in(job)),
            agent=isinstance(step, AgentStep),
            required_worker=resumed.worker if resumed else "",
            preferred_worker=self._last_worker.get(step.task, ""),
            begun=step.key in self._begun,
        )
        answered = self._pool.perform(request)
        if answered.answer is None:
            self._losses[step.task] += 1
            if self._losses[step.task] >= MAX_LOST_WORKERS:
                raise Misconfigured(
                    f"Task {job.task_label} has lost its worker {MAX_LOST_WORKERS} times.",
                    advice.resume("See why the workers stop (it may be memory)"),
                )
            return steps.Lost(reason=f"worker {answered.worker} was lost")
        outcome: Outcome = decoder(Outcome).decode(answered.answer)
        if isinstance(outcome, steps.Edited | steps.Checked):
            self._last_worker[step.task] = answered.worker
        if isinstance(outcome, steps.Edited):
            self._context.repository.keep(job.ref, outcome.work.head)
            if left_out := outcome.left_out:
                self._context.repository.keep(left_out_ref(job, left_out.saved), left_out.saved)
        return outcome

    def _run_admission_check(
        self, worker: RemoteWorker, role_models: RoleModels, consented: tuple[str, ...]
    ) -> None:
        """Run the branch's checks on a worker. Where good code fails them, fix rounds would be wasted."""
        assert worker.profile
        if tools := set(worker.profile.needing_consent) - set(consented):
            raise Misconfigured(
                f"its OpenCode asks before every use of {', '.join(sorted(tools))}. The next run asks you about that."
            )
        if missing_skills := ", ".join(worker.profile.missing_skills):
            self._tell(f"Worker {worker.name} does without these skills, which it lacks: {missing_skills}")
        progress, tip = self._progress, self._progress.tip
        assert tip
        if any(dispatch.worker == worker.name for dispatch in self._runtime.dispatches.all()):
            return  # it has passed once in this cycle
        ours, commands = progress.checks.by_tree[tip.tree], progress.checks.commands
        step = steps.Verify(
            key=self._pool.new_key(),
            task="trial",
            work=Work(base=tip, head=tip),
            commands=commands,
            known=ours if ours.outcome == "failed" else None,
        )
        cycle_context = CycleContext(
            id=progress.opened.id, title="", constraints="", commands=commands, review_from=tip
        )
        assignment = StepAssignment(
            job=Job(step=step, task=None, cycle=cycle_context),
            models=role_models.all(),
        )
        request = ClusterJob(step.key, assignment.model_dump_json(), [tip.commit])
        theirs = steps.Checked.from_json(self._pool.run_admission_check(worker, request)).check
        more_failures = set(theirs.failures) - set(ours.failures)
        if theirs.outcome not in ("passed", ours.outcome) or more_failures:
            raise Misconfigured(
                f"the branch's tests give another result there than here:\n$ {theirs.command}\n"
                f"{clip(theirs.output, 2000)}\nInstall what they need on that machine, or give its config the "
                "`sandbox` settings that they need."
            )
