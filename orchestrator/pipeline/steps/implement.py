"""An implementer does a task, or one round of fixes."""

import re

from orchestrator.agents.roles import IMPLEMENTER
from orchestrator.core.steps import Edited, Implement, RebaseConflict
from orchestrator.core.work import Commit, Stack, Work
from orchestrator.pipeline import plan_ticks
from orchestrator.pipeline.jobs import Job
from orchestrator.pipeline.steps import edit_session, quoting, read_session
from orchestrator.pipeline.steps.context import StepContext
from orchestrator.skills.skill import Skill

_MATCHED_SKILLS = 2
_SUBJECTS_SHOWN = 10
_MOST_QUOTED_CHARACTERS = 24_000
_IN_SYSTEM_PROMPT = "test-driven-development"


def perform(context: StepContext, job: Job, step: Implement) -> Edited | RebaseConflict:
    start = step.start
    if isinstance(start, Stack):
        if not (base := plan_ticks.build(start, job, context.repository)):
            return RebaseConflict()
        start = Work(base=base, head=base)
    is_first_attempt = not step.tried and not step.earlier_work
    skills = _skills_for(context, job)
    verify = context.checks.planner.plan(start.head, job.cycle.commands).command

    def message(resumed: bool) -> str:
        return context.prompts.render(
            "implement",
            resumed=resumed,
            cycle=job.cycle,
            task=job.task,
            step=step,
            skills=skills,
            verify=verify,
            diff=None if job.task or resumed else read_session.branch_diff(context, job, start),
            subjects=context.repository.recent_subjects(job.cycle.review_from)[:_SUBJECTS_SHOWN],
            files=_task_files(context, job, start.head) if is_first_attempt and not resumed else {},
        )

    return edit_session.run(context, job, step, IMPLEMENTER, start, message, skills)


def _task_files(context: StepContext, job: Job, commit: Commit) -> dict[str, str]:
    """The task's files, and then those that it mentions."""
    paths = (*job.files, *re.findall(r"`([^`\s]+)`", job.brief))
    return quoting.files_that_fit(context, commit, paths, _MOST_QUOTED_CHARACTERS, already_shown=job.brief)


def _skills_for(context: StepContext, job: Job) -> list[Skill]:
    """Those that the plan names for the task, or else the best matches."""
    if job.task is None:
        return []
    names = job.task.skills or context.skills.suggest(job.task.brief)[:_MATCHED_SKILLS]
    return [skill for skill in context.prompts.skills(names) if skill.name != _IN_SYSTEM_PROMPT]
