"""Where an eval run's jobs are performed: the interface, and the executor for this machine."""

import contextlib
import os
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, Self

from orchestrator.agents.conversation import AgentRequest
from orchestrator.agents.observation import OBSERVED
from orchestrator.agents.runner import AgentRunner
from orchestrator.agents.runtime import AgentRuntime
from orchestrator.agents.supervisor import AgentFailure
from orchestrator.agents.templates import Prompts
from orchestrator.core.config import Config
from orchestrator.core.dispatch import Usage
from orchestrator.core.errors import Misconfigured, ProviderPaused
from orchestrator.core.next_step import RoleModels
from orchestrator.core.text import clip, one_line
from orchestrator.evals import roles
from orchestrator.evals.jobs import EvalJob, EvalOutcome, RoleJob, Trial
from orchestrator.evals.observer import TrialObserver
from orchestrator.evals.scratch_projects import ScratchProjectPool
from orchestrator.opencode import frontmatter
from orchestrator.opencode.api import eval_launch_options
from orchestrator.system.journal import Journal

_TEXT_CHARACTERS = 100_000


@dataclass(frozen=True)
class EvalContext:
    """What the jobs of one eval run share."""

    project: Path
    """The folder whose OpenCode configuration applies."""
    config: Config
    """Its `models.ladder` are the models under test, and `models.judge` serves our own roles."""
    journal: Journal
    """Holds what has been spent, for the budget. OpenCode's sessions are kept beside it."""
    cycle: str
    stop: threading.Event
    plugins: Sequence[str] = ()


class EvalJobRunner:
    """Performs eval jobs on one OpenCode server, from any number of threads. Use it in a `with` block."""

    def __init__(self, context: EvalContext) -> None:
        self._plugins = tuple(context.plugins)
        self.config = context.config
        self.runtime = AgentRuntime(
            context.project,
            context.config,
            list(roles.ROLES.values()),
            context.journal,
            context.cycle,
            prompts=Prompts(context.project, [roles.PROMPTS]),
            **eval_launch_options(Path(context.journal.path).parent, context.cycle, self._plugins),
        )
        self._projects = ScratchProjectPool(self.runtime, context.config.jobs)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.runtime.close()

    def perform(self, agents: AgentRunner, job: EvalJob, attempt: str | None = None) -> EvalOutcome:
        """A failed job is an outcome with an error. Raises only if the whole eval run must stop.

        `attempt` is the key that the dispatch is filed under: by default, a new one.
        """
        if job.plugins != self._plugins:
            raise Misconfigured("This run needs other plugins than the server has. Run it where it was made.")
        self.runtime.models.require([job.model])
        attempt = attempt or f"{job.key}-{os.urandom(4).hex()}"
        try:
            if isinstance(job, Trial):
                return self._observe(agents, job, attempt)
            return self._ask(agents, job, attempt)
        except ProviderPaused as pause:
            if pause.kind != "provider":
                raise
            # It may be this prompt that the provider will not take. The eval run pauses if the rest fail too.
            return self._failed(attempt, one_line(pause.reason, 500))

    def _observe(self, agents: AgentRunner, trial: Trial, attempt: str) -> EvalOutcome:
        with self._projects.borrow(trial) as project:
            observer = TrialObserver(self.runtime.server, self.config, trial, project)
            result = agents.observe(
                AgentRequest(attempt, OBSERVED, trial.model, project.allowed_paths, lambda _: trial.prompt),
                observer,
            )
            dispatch = self.runtime.dispatches.get(attempt)
            assert dispatch
            if isinstance(result, AgentFailure):
                late = trial.seconds and dispatch.seconds > trial.seconds
                return self._failed(
                    attempt, f"it hit the timeout of {trial.seconds:g} s" if late else result.reason
                )
            found: dict[str, Any] = {}
            if trial.goal == "finish":
                found["transcript"], found["failed_calls"] = observer.transcript()
                found["files"], found["left_out"] = project.outputs(trial.files)
            if trial.plugins and (copy := project.copy_of(trial.skill)) and not copy.built_in:
                found["skill_text"] = frontmatter.read_text(copy.path)
            return EvalOutcome(
                usage=dispatch.usage.plus(dispatch.usage_before),  # without sessions that an error cut off
                seconds=dispatch.seconds,
                text=clip(result.text, _TEXT_CHARACTERS),
                calls=tuple(observer.calls),
                cut_short=observer.cut_short,
                **found,
            )

    def _ask(self, agents: AgentRunner, role_job: RoleJob, attempt: str) -> EvalOutcome:
        role = roles.sized(role_job.role, role_job.size)
        message = self.runtime.prompts.render(role.name, **role_job.facts)
        with self._projects.borrow() as project:
            project.reset(role_job.files)
            reply = agents.ask(
                AgentRequest(attempt, role, role_job.model, project.allowed_paths, lambda _: message)
            )
        if isinstance(reply, AgentFailure):
            return self._failed(attempt, reply.reason)
        dispatch = self.runtime.dispatches.get(attempt)
        assert dispatch
        return EvalOutcome(reply=dispatch.reply, usage=dispatch.usage, seconds=dispatch.seconds)

    def _failed(self, attempt: str, reason: str) -> EvalOutcome:
        dispatch = self.runtime.dispatches.get(attempt)
        return EvalOutcome(error=reason, usage=dispatch.usage if dispatch else Usage())


class EvalExecutor(Protocol):
    """Performs an eval run's jobs, on this machine or on a cluster's workers."""

    @property
    def slots(self) -> int:
        """How many jobs to run at once."""

    def choose_models(self) -> RoleModels:
        """The context's models, with defaults filled in. Refuses any that does not exist."""

    def unpriced_models(self) -> list[str]:
        """The models whose price is unknown."""

    @property
    def waiting_for(self) -> str:
        """The provider's error, if a job is waiting to retry after one."""

    def run(self, job: EvalJob) -> EvalOutcome:
        """Blocks, and is called from `slots` threads. Raises Interrupted soon after the context's `stop` is set."""


ExecutorFactory = Callable[[EvalContext], AbstractContextManager[EvalExecutor]]


class LocalEvalExecutor(EvalJobRunner):
    """Performs jobs on this machine, one at a time while the provider is failing."""

    def __init__(self, context: EvalContext) -> None:
        super().__init__(context)
        self._agents = self.runtime.runner(context.stop)
        self._one_at_a_time = threading.Lock()

    @property
    def slots(self) -> int:
        return self.config.jobs

    def choose_models(self) -> RoleModels:
        return self.runtime.models.choose()

    def unpriced_models(self) -> list[str]:
        return [model for model in self.choose_models().all() if not self.runtime.models.is_priced(model)]

    @property
    def waiting_for(self) -> str:
        return next((each.waiting for each in self.runtime.dispatches.all() if each.waiting), "")

    def run(self, job: EvalJob) -> EvalOutcome:
        is_failing = self.runtime.dispatches.provider_is_failing()
        with self._one_at_a_time if is_failing else contextlib.nullcontext():
            return self.perform(self._agents, job)
