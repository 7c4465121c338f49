"""Perform an eval run's jobs on workers."""

import contextlib
import sys
import threading
from pathlib import Path
from typing import Self

from orchestrator.agents.dispatch_log import DispatchLog
from orchestrator.cluster import machine, payloads
from orchestrator.cluster.coordinator.spending import WorkerSpending
from orchestrator.cluster.coordinator.worker_pool import MAX_LOST_WORKERS, ClusterJob, WorkerPool
from orchestrator.cluster.protocol import EvalAssignment, Handshake, RunSettings
from orchestrator.core import advice
from orchestrator.core.errors import Misconfigured
from orchestrator.core.secrets import Masker
from orchestrator.core.text import printable
from orchestrator.evals.executor import EvalContext
from orchestrator.evals.jobs import EvalJob, EvalOutcome, SkillSet, Trial
from orchestrator.system import app_folders, config_file
from orchestrator.system.git.repository import Repository
from orchestrator.system.project import locate


class ClusterEvalExecutor(contextlib.ExitStack):
    """The EvalExecutor that sends jobs to workers. Outside git, any worker of the namespace may get them."""

    def __init__(self, context: EvalContext, jobs_option: int | None) -> None:
        super().__init__()
        self._context = context
        is_in_config = "jobs" in config_file.load(locate(str(context.project))).model_fields_set
        self._max_agents = context.config.jobs if jobs_option or is_in_config else None
        self._under_way: set[str] = set()
        dispatches = DispatchLog(context.journal, context.cycle, Masker(()))  # workers mask their own secrets
        self._spending = WorkerSpending(
            dispatches, context.journal, context.config.budget, lambda key: key in self._under_way
        )
        self._skill_sets: dict[str, str] = {}
        self._wrapping = threading.Lock()

    def __enter__(self) -> Self:
        context, settings = self._context, self._context.config.cluster
        assert settings
        # Eval runs go on side by side in one checkout, so each counts as a checkout of its own.
        checkout = machine.machine_unique_id(str(app_folders.data() / "cluster-id"), context.cycle)
        in_git = locate(str(context.project)).git_dir is not None
        run_settings = RunSettings.of(context.config, checkout, context.cycle)
        run_settings = run_settings.model_copy(update={"is_eval": True, "through_git": in_git})
        repository = Repository(context.project) if in_git else None
        self._transport = (
            payloads.transport(repository, settings, checkout, context.cycle) if repository else None
        )
        with contextlib.ExitStack() as opening:
            if self._transport:
                opening.callback(payloads.delete_refs, self._transport, _tell)
            self._pool = WorkerPool(
                settings, context.project, run_settings, self._transport, self._spending, _tell, context.stop
            )
            opening.callback(self._pool.close, clear=True)
            profiles = self._pool.discover(Handshake())
            self.role_models = next(profile.role_models for profile in profiles if profile.role_models)
            self.unpriced = sorted({model for profile in profiles for model in profile.unpriced})
            self._pool.admit(lambda worker: None, self._max_agents)
            self.push(opening.pop_all())
        return self

    @property
    def slots(self) -> int:
        return max(self._pool.slots // 2, 1) if self.waiting_for else self._pool.slots

    @property
    def waiting_for(self) -> str:
        dispatches = filter(None, map(self._spending.dispatches.get, list(self._under_way)))
        return next((each.waiting for each in dispatches if each.waiting), "")

    def run(self, job: EvalJob) -> EvalOutcome:
        assignment = self._assignment(job)
        text, commits = assignment.model_dump_json(), [assignment.skill_set] if assignment.skill_set else []
        for _ in range(MAX_LOST_WORKERS):
            self._under_way.add(key := self._pool.new_key())
            try:
                answered = self._pool.perform(ClusterJob(key, text, commits))
            finally:
                self._under_way.discard(key)
            if answered.answer is not None:
                return EvalOutcome.model_validate_json(answered.answer)
        raise Misconfigured(
            f"A run has lost its worker {MAX_LOST_WORKERS} times.", advice.resume("See why the workers stop")
        )

    def _assignment(self, job: EvalJob) -> EvalAssignment:
        if not self._transport:
            return EvalAssignment(job=job)
        root = self._context.project
        if isinstance(job, Trial):
            inside = (
                str(path.relative_to(root)) for path in map(Path, job.hidden) if path.is_relative_to(root)
            )
            job = job.model_copy(update={"hidden": (*job.hidden, *inside)})
        with self._wrapping:
            if (digest := job.skill_set.digest) not in self._skill_sets:
                wrapped = self._transport.wrap(job.skill_set.model_dump_json())
                self._transport.send([wrapped])
                self._skill_sets[digest] = wrapped
        return EvalAssignment(
            job=job.model_copy(update={"skill_set": SkillSet()}), skill_set=self._skill_sets[digest]
        )


def _tell(text: str) -> None:
    print(printable(text), file=sys.stderr)  # standard output may be a result in JSON
