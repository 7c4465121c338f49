"""The final reviewer gives a verdict on the whole branch."""

from orchestrator.agents.roles import FINAL_REVIEWER
from orchestrator.core.steps import Review, Reviewed, Unanswered
from orchestrator.pipeline.jobs import Job
from orchestrator.pipeline.steps import reviewer
from orchestrator.pipeline.steps.context import StepContext


def perform(context: StepContext, job: Job, step: Review) -> Reviewed | Unanswered:
    return reviewer.review(context, job, step, FINAL_REVIEWER)
