"""One run: a cycle, the user who is asked about it, and the workspace, which starts when first needed."""

import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from functools import cache, partial
from typing import TYPE_CHECKING, Protocol

from orchestrator.core import advice, events, guidance
from orchestrator.core.dispatch import ProviderWait
from orchestrator.core.errors import Refused, Waiting
from orchestrator.core.events import Question
from orchestrator.core.next_step import RoleModels
from orchestrator.core.text import count
from orchestrator.pipeline import base_branch
from orchestrator.pipeline.cycle import Cycle
from orchestrator.plans.model import Plan

# A run that has nothing to do, or only a question to ask, must end quickly. So the modules that start
# OpenCode, run git and read plans are imported only by the methods that need them.
if TYPE_CHECKING:
    from orchestrator.core.config import Config
    from orchestrator.pipeline.executor import Executor
    from orchestrator.pipeline.steps.context import StepContext
    from orchestrator.pipeline.workspace import Workspace


class User(Protocol):
    """The person whom a run talks to, through whichever front end."""

    def tell(self, text: str) -> None: ...

    def draw(self, plan: Plan) -> str:
        """The plan's graph, as text."""

    def ask(self, question: Question, while_waiting: Callable[[], None] | None = None) -> str | None:
        """None where nobody is there to answer. `while_waiting` is called often, and may raise."""

    def confirm(self, text: str) -> str | None:
        """A line that the user types or pipes in."""

    def watching(self) -> AbstractContextManager[object]:
        """Show the agents at work."""


@dataclass(frozen=True)
class RunOptions:
    """The command-line options of a run."""

    yes: bool = False
    finish: str | None = None
    jobs: int | None = None
    step: bool = False
    accept_red: bool = False
    plan_only: bool = False
    """Stop once the plan is approved."""


class Steered(Exception):
    """A command from elsewhere has changed the cycle, so the current phase must look at it afresh."""


class Run(ExitStack):
    """What the phases of one run share. Leaving its `with` block closes the workspace."""

    def __init__(
        self, cycle: Cycle, config: "Config", options: RunOptions, user: User, stop: threading.Event
    ) -> None:
        super().__init__()
        self.cycle = cycle
        self.config = config
        self.options = options
        self.user = user
        self.stop = stop
        self.started = time.time()
        self.tell_once = cache(user.tell)
        self._workspace: Workspace | None = None
        self._models: RoleModels | None = None
        self._has_told_size = False
        self._long_wait_listeners: list[Callable[[ProviderWait], None]] = []

    def on_long_wait(self, listener: Callable[[ProviderWait], None]) -> None:
        """Call `listener` whenever a provider's quota is spent, or it has been failing for long."""
        self._long_wait_listeners.append(listener)

    def open_workspace(self) -> "Workspace":
        """The first call starts OpenCode."""
        if self._workspace is None:
            from orchestrator.agents import design_roles
            from orchestrator.pipeline.steps import registry
            from orchestrator.pipeline.workspace import Workspace

            cycle, opened = self.cycle, self.cycle.progress.opened
            roles = registry.task_roles()
            if opened.imported:
                roles += (design_roles.IMPORTER,)
            elif not opened.plan and not opened.fixes_bugs:
                roles += design_roles.DESIGN
            users_commit = partial(base_branch.users_commit, cycle)
            workspace = Workspace(cycle.project, self.config, roles, cycle.journal, opened.id, users_commit)
            self._workspace = self.enter_context(workspace)
            for listener in self._long_wait_listeners:
                workspace.runtime.dispatches.on_long_wait(listener)
            self.callback(self.stop.set)  # first, so that background work ends rather than restarts OpenCode
        return self._workspace

    def open_step_context(self) -> "StepContext":
        return self.open_workspace().step_context(self.stop)

    def announce_models(self) -> RoleModels:
        """Call this before any model request. It shows the models and the budget, and again once there is a plan."""
        size = self._size()
        if self._models is None or (size and not self._has_told_size):
            self._models = self._models or self.choose_models()
            self._has_told_size = bool(size)
            self._tell_models_and_budget(self._models, size)
        return self._models

    # A run on a cluster overrides these four, and asks its workers instead.

    def choose_models(self) -> RoleModels:
        return self.open_workspace().runtime.models.choose()

    def is_priced(self, model: str) -> bool:
        return self.open_workspace().runtime.models.is_priced(model)

    def tools_needing_consent(self) -> list[str]:
        return self.open_workspace().runtime.models.tools_needing_consent()

    def open_executor(self) -> "Executor":
        from orchestrator.pipeline.executor import LocalExecutor

        workspace = self.open_workspace()
        return LocalExecutor(
            lambda control: workspace.step_context(control.stop, late_notes=control.late_notes),
            workspace.pool,
            workspace.runtime.dispatches,
            partial(workspace.prepare_spare_worktree, stop=self.stop),
            self.config.jobs,
        )

    def carry_out_requests(self) -> bool:
        """Act on the commands that the user has given elsewhere. Returns whether any changed the cycle."""
        from orchestrator.pipeline import requests

        return requests.carry_out_queued(self.cycle, self.config)

    def restart_if_steered(self) -> None:
        if self.carry_out_requests():
            raise Steered

    def ask(self, question: Question) -> tuple[str, bool]:
        """The answer, and whether `--yes` gave it. Raises Waiting where it has to come later."""
        if question != self.cycle.progress.question:
            self.cycle.record(events.Asked(question=question))
        needs_person = question.needs_person or (
            question.kind == "approval" and self._is_designing_an_issue()
        )
        if self.options.yes and question.recommended and not needs_person:
            self.user.tell(f"{question.headline} → {question.recommended} (--yes)")
            return question.recommended, True
        if (text := self.user.ask(question, self.restart_if_steered)) is None:
            raise Waiting(f"{guidance.with_recommendation(question)}\n", guidance.how_to_answer(question))
        return text, False

    def ask_once(self, question: Question) -> str:
        """The answer is recorded, so each key is asked once in a cycle, however often the run is stopped."""
        answers = self.cycle.progress.answers
        if question.key not in answers:
            text, automatic = self.ask(question)
            self.cycle.record(events.Answered(key=question.key, text=text, automatic=automatic))
        return answers[question.key].text

    def require_tool_consent(self) -> tuple[str, ...]:
        """The tools that the user's OpenCode always asks about, once the user has let this cycle use them."""
        if not (tools := self.tools_needing_consent()):
            return ()
        answers = self.cycle.progress.answers.values()
        refusals = sum(answer.text == "no" for answer in answers if answer.key.startswith("waive"))
        question = Question(
            key=f"waive {' '.join(tools)} {refusals}",
            kind="consent",
            text=f"Your OpenCode config asks before every use of {', '.join(tools)}, and nobody can answer in "
            "mid-run. May agents use them without asking in this cycle? Your specific rules stay in force.",
            recommended="yes",
            choices=("yes", "no"),
        )
        if self.ask_once(question) != "yes":
            raise Refused(
                "Agents cannot work without these tools, so you will be asked again.", advice.resume()
            )
        return tuple(tools)

    def _tell_models_and_budget(self, models: RoleModels, size: str) -> None:
        from orchestrator.agents.budget import describe_run

        fallback = self.config.models.fallback
        roles = f"{' → '.join(models.ladder)}; reviewer {models.reviewer}; judge {models.judge}"
        if models.tester != models.judge:
            roles += f"; tester {models.tester}"
        self.user.tell(f"Models: {roles}; fallback {', '.join(fallback)}" if fallback else f"Models: {roles}")
        unpriced = [name for name in dict.fromkeys((*models.all(), *fallback)) if not self.is_priced(name)]
        for line in describe_run(size, self.config.budget, unpriced, self.cycle.usage()):
            self.user.tell(line)

    def _is_designing_an_issue(self) -> bool:
        """Anyone can write an issue, so `--yes` approves nothing that is designed from one."""
        return self.cycle.progress.opened.issue is not None and self.cycle.progress.plan is None

    def _size(self) -> str:
        """Empty until there is a plan."""
        tasks = sum(not state.finished for state in self.cycle.progress.tasks.values())
        if not tasks:
            return ""
        return (
            f"{count(tasks, 'task')} to do. An agent builds each and another reviews it, and a fix round repeats "
            f"both. One agent makes up to {self.config.limits.turns} model requests."
        )
