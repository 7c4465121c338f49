"""Perform an eval run's jobs on workers."""

import contextlib
import sys
import threading
from pathlib import Path

from orchestrator.agents.dispatch_log import DispatchLog
from orchestrator.cluster import machine, payloads
from orchestrator.cluster.coordinator.spending import WorkerSpending
from orchestrator.cluster.coordinator.worker_pool import MAX_LOST_WORKERS, ClusterJob, WorkerPool
from orchestrator.cluster.protocol import EvalAssignment, Handshake, RunSettings
from orchestrator.core import advice
from orchestrator.core.errors import Misconfigured
from orchestrator.core.next_step import RoleModels
from orchestrator.core.secrets import Masker
from orchestrator.core.text import printable
from orchestrator.evals.executor import EvalContext
from orchestrator.evals.jobs import EvalJob, EvalOutcome, SkillSet, Trial
from orchestrator.system import app_folders, config_file
from orchestrator.system.git.repository import Repository
from orchestrator.system.project import locate


class ClusterEvalExecutor(contextlib.ExitStack):
    """The EvalExecutor that sends jobs to workers. Outside git, any worker of the namespace may get them.

    Making one finds the workers, so use it in a `with` block.
    """

    def __init__(self, context: EvalContext, jobs_option: int | None) -> None:
        super().__init__()
        config, project = context.config, locate(str(context.project))
        assert config.cluster
        self._root = context.project
        self._under_way: set[str] = set()
        self._skill_sets: dict[str, str] = {}
        """The commit that holds each skill set that has been sent, by its digest."""
        self._wrapping = threading.Lock()
        dispatches = DispatchLog(context.journal, context.cycle, Masker(()))  # workers mask their own secrets
        self._spending = WorkerSpending(
            dispatches, context.journal, config.budget, lambda key: key in self._under_way
        )
        # Eval runs go on side by side in one checkout, so each counts as a checkout of its own.
        checkout = machine.machine_unique_id(str(app_folders.data() / machine.ID_FILE), context.cycle)
        in_git = project.git_dir is not None
        run_settings = RunSettings.of(config, checkout, context.cycle, is_eval=True, through_git=in_git)
        self._transport = (
            payloads.transport(Repository(self._root), config.cluster, checkout, context.cycle)
            if in_git
            else None
        )
        is_capped = jobs_option or "jobs" in config_file.load(project).model_fields_set
        with contextlib.ExitStack() as opening:
            if self._transport:
                opening.callback(payloads.delete_refs, self._transport, _tell)
            self._pool = WorkerPool(
                config.cluster,
                self._root,
                run_settings,
                self._transport,
                self._spending,
                _tell,
                context.stop,
                max_agents=config.jobs if is_capped else None,
            )
            opening.callback(self._pool.close, clear=True)
            self._profile = self._pool.discover(Handshake())
            self._pool.admit(lambda worker: None)
            self.push(opening.pop_all())

    def choose_models(self) -> RoleModels:
        return self._profile.role_models

    def unpriced_models(self) -> list[str]:
        return self._profile.unpriced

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
        if isinstance(job, Trial):
            # A worker's clone holds the same answers, so it also gets these paths relative to the project.
            inside = (
                str(path.relative_to(self._root))
                for path in map(Path, job.hidden)
                if path.is_relative_to(self._root)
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
