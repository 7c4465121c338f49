"""Perform the jobs of one cycle or eval run on a worker, with the same code as on one machine."""

import contextlib
import os
import shutil
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Generic, Protocol, TypeVar

from orchestrator.agents.runtime import AgentRuntime
from orchestrator.cluster import machine, payloads
from orchestrator.cluster.protocol import (
    EvalAssignment,
    Handshake,
    RunSettings,
    StepAssignment,
    WorkerProfile,
    WorkerRequest,
)
from orchestrator.cluster.worker import pre_push
from orchestrator.core.config import Config
from orchestrator.core.dispatch import Dispatch
from orchestrator.core.errors import Misconfigured
from orchestrator.core.steps import AgentStep, Edited
from orchestrator.core.text import one_line
from orchestrator.evals.executor import EvalContext, EvalJobRunner
from orchestrator.evals.jobs import EvalOutcome, SkillSet, Trial
from orchestrator.pipeline import jobs
from orchestrator.pipeline.steps import registry
from orchestrator.pipeline.workspace import Workspace
from orchestrator.system import run_folder
from orchestrator.system.git.hooks import installed_hooks
from orchestrator.system.git.repository import OUR_REFS, Repository
from orchestrator.system.git.transport import Transport
from orchestrator.system.git.worktree_pool import WorktreePool
from orchestrator.system.journal import Journal
from orchestrator.system.project import Project

_TOO_LARGE = "its output is too large for Temporal alone. Run the eval in a clone of the workers' project"


class HasRuntime(Protocol):
    """What a handler opens in order to run agents: a cycle's workspace, or an eval's job runner."""

    runtime: AgentRuntime

    def __exit__(self, *_: object) -> None: ...


W = TypeVar("W", bound=HasRuntime)


@dataclass(frozen=True)
class ReceivedJob:
    """One unpacked request, with what is needed to perform it."""

    request: WorkerRequest
    text: str
    transport: Transport | None
    stop: threading.Event
    budget_check: Callable[[], None]
    """Asks the coordinator before each model request."""
    slot: Callable[[], AbstractContextManager[None]]
    tell: Callable[[str], None]


class _WorkerProject(Project):
    """The clone, with a separate record folder and worktree pool: the clone may be a coordinator's too."""

    def __init__(self, project: Project, *names: str) -> None:
        super().__init__(project.root, project.git_dir)
        self._names = names

    def record(self, *names: str) -> str:
        return super().record(*self._names, *names)


class JobHandler(ABC, Generic[W]):
    """A worker's state for one cycle or eval run.

    It starts OpenCode when first needed, and its files stay until `clear`.
    """

    def __init__(self, project: Project, own: Config, run_settings: RunSettings) -> None:
        self.clone = project
        self.project = _WorkerProject(project, "worker", run_settings.checkout, run_settings.cycle)
        self.repository = Repository(project.root)
        self.ref_prefix = f"worker/{run_settings.checkout}/"
        self.refs = f"{OUR_REFS}/{self.ref_prefix}{run_settings.cycle}"
        self.drafts = jobs.drafts_folder(self.ref_prefix + run_settings.cycle)
        self.journal = Journal(self.project.record("journal.db"))
        self._own = own
        self._open: tuple[RunSettings, W] | None = None
        self._lock = threading.RLock()

    @staticmethod
    def cycles(project: Project, checkout: str) -> list[str]:
        """The cycles of a coordinator's checkout that have files on this worker."""
        return [path.name for path in Path(project.record("worker", checkout)).glob("*")]

    @abstractmethod
    def open(self, config: Config, cycle: str) -> W: ...

    @abstractmethod
    def perform(self, received: ReceivedJob) -> tuple[str, set[str]]:
        """The answer, and the commits that it names."""

    def environment(self, run_settings: RunSettings, models: Collection[str] = ()) -> W:
        """Start OpenCode for these settings, if need be. Refuses models that this machine cannot reach."""
        with self._lock:
            if self._open and self._open[0] != run_settings:
                self.close()
            if not self._open:
                os.makedirs(self.project.record(), exist_ok=True)
                self._open = run_settings, self.open(run_settings.apply(self._own), run_settings.cycle)
            self._open[1].runtime.models.require(models)
            return self._open[1]

    def find_dispatch(self, key: str) -> Dispatch | None:
        opened = self._open  # read without the lock, which is held while OpenCode starts
        return opened[1].runtime.dispatches.get(key) if opened else None

    def shake_hands(self, run_settings: RunSettings, handshake: Handshake) -> WorkerProfile:
        with self._lock:
            runtime = self.environment(run_settings).runtime
            role_models = runtime.models.choose()
        found = {skill.name for skill in runtime.prompts.skills(handshake.skills)}
        models = {*role_models.all(), *run_settings.models.fallback}
        return WorkerProfile(
            slots=self._own.jobs,
            role_models=role_models,
            unpriced=tuple(model for model in models if not runtime.models.is_priced(model)),
            needing_consent=tuple(runtime.models.tools_needing_consent()),
            missing_skills=tuple(name for name in handshake.skills if name not in found),
        )

    def close(self) -> None:
        with self._lock:
            if self._open:
                environment, self._open = self._open[1], None
                environment.__exit__()

    def clear(self) -> list[str]:
        """Delete its files, after `close`. Returns the refs that hold edits which never reached the coordinator."""
        self.repository.delete_refs(self.repository.refs(f"{self.refs}/"))
        shutil.rmtree(self.project.record(), ignore_errors=True)
        return []


class CycleJobHandler(JobHandler[Workspace]):
    """Performs a cycle's steps, in the worker's own worktrees."""

    def open(self, config: Config, cycle: str) -> Workspace:
        sessions = f"{cycle}-{machine.checkout_id(self.clone)}"  # two workers may share a home
        users_commit = partial(self.repository.resolve, "HEAD")
        return Workspace(self.project, config, registry.task_roles(), self.journal, sessions, users_commit)

    def shake_hands(self, run_settings: RunSettings, handshake: Handshake) -> WorkerProfile:
        if missing := set(handshake.hooks) - set(installed_hooks(self.repository)):
            raise Misconfigured(
                f"its clone lacks the coordinator's commit hooks ({', '.join(sorted(missing))}), so work would "
                "land unchecked. Install them there."
            )
        return super().shake_hands(run_settings, handshake)

    def perform(self, received: ReceivedJob) -> tuple[str, set[str]]:
        assignment = StepAssignment.model_validate_json(received.text)
        job = assignment.job.replace(ref_prefix=self.ref_prefix)
        model = [job.step.model] if isinstance(job.step, AgentStep) else []
        workspace = self.environment(received.request.run_settings, (*assignment.models, *model))
        context = workspace.step_context(received.stop, received.budget_check)
        for owner in workspace.pool.owners().intersection(assignment.released):
            workspace.pool.release(owner)
        with received.slot() if model else contextlib.nullcontext():
            received.tell(
                f"{job.step.type} {job.step.task}: {one_line(job.task.title if job.task else job.cycle.title, 60)}"
            )
            outcome = registry.perform(context, job)
        if assignment.models:  # an admission check, whose worktree can go to the first task
            workspace.pool.release(job.worktree_owner)
        if isinstance(outcome, Edited):
            outcome = pre_push.mask_secrets(context.repository, context.mask, outcome)
        return outcome.to_json(), set(payloads.commits_in(outcome))

    def clear(self) -> list[str]:
        with run_folder.temporary() as scratch:
            saved = WorktreePool(self.project, self.repository, scratch, 0).clear()
        return list(dict.fromkeys((*saved, *self.repository.refs(self.drafts), *super().clear())))


class EvalJobHandler(JobHandler[EvalJobRunner]):
    """Performs an eval run's jobs."""

    def open(self, config: Config, cycle: str) -> EvalJobRunner:
        return EvalJobRunner(
            EvalContext(self.repository.root, config, self.journal, cycle, threading.Event())
        )

    def perform(self, received: ReceivedJob) -> tuple[str, set[str]]:
        assignment = EvalAssignment.model_validate_json(received.text)
        job = assignment.job
        if assignment.skill_set and received.transport:
            skill_set = SkillSet.model_validate_json(received.transport.unwrap(assignment.skill_set))
            job = job.model_copy(update={"skill_set": skill_set})
        if isinstance(job, Trial):  # this clone has the answers too
            job = job.model_copy(update={"hidden": tuple(str(self.repository.root / p) for p in job.hidden)})
        runner = self.environment(received.request.run_settings, [job.model])
        agents = runner.runtime.runner(received.stop, received.budget_check)
        with received.slot():
            received.tell(f"eval {job.kind} {job.key[:8]}")
            outcome = runner.perform(agents, job, received.request.key)
        if not received.transport and not payloads.fits(outcome.model_dump_json()):
            outcome = EvalOutcome(error=_TOO_LARGE, usage=outcome.usage)
        return outcome.model_dump_json(), set()
