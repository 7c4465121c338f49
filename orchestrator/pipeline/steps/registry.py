"""Find the module that performs a step, so that adding a step needs no list to be kept up.

A step is performed by the function `perform(context, job, step)` of the module named after its class, such
as `verify.py` for `Verify`. A review is performed by the module named after its role, such as `reviewer.py`.
"""

import importlib
from typing import TYPE_CHECKING

from orchestrator.agents import roles
from orchestrator.agents.replies import AgentReply, Verdict
from orchestrator.agents.roles import Role
from orchestrator.core import steps
from orchestrator.core.task_machine import REVIEW_ROLES
from orchestrator.pipeline import plan_ticks
from orchestrator.pipeline.jobs import Job

if TYPE_CHECKING:
    from orchestrator.pipeline.steps.context import StepContext  # httpx loads while OpenCode starts


def task_roles() -> tuple[Role[AgentReply], ...]:
    """Every role that a step, or the preflight before them, can dispatch."""
    reviewers = (Role(name, Verdict) for name in REVIEW_ROLES)
    return (
        roles.IMPLEMENTER,
        roles.RESOLVER,
        *reviewers,
        roles.FINAL_REVIEWER,
        roles.TESTER,
        roles.JUDGE,
        roles.SCOUT,
    )


def perform(context: "StepContext", job: Job) -> steps.Outcome:
    """Perform any step but `Land`, which only the task loop does. A cluster's workers call this too."""
    module = importlib.import_module(f"{__package__}.{_module_name(job).replace('-', '_')}")
    outcome: steps.Outcome = module.perform(context, job, job.step)
    if isinstance(outcome, steps.Edited) or not isinstance(job.step, steps.Apply | steps.Rebase):
        context.check_machine()
    return plan_ticks.added_to(outcome, job, context.repository)


def _module_name(job: Job) -> str:
    if not isinstance(job.step, steps.Review):
        return type(job.step).__name__.lower()
    if job.task is None and job.step.role == roles.REVIEWER.name:
        return roles.FINAL_REVIEWER.name  # the first release stored no role with a review
    return job.step.role
