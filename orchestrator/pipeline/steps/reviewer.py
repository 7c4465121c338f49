"""A reviewer gives a verdict on a task's diff."""

from orchestrator.agents.replies import Verdict
from orchestrator.agents.roles import REVIEWER, Role
from orchestrator.agents.supervisor import AgentFailure
from orchestrator.core.steps import Review, Reviewed, Unanswered
from orchestrator.core.text import clip, one_line
from orchestrator.core.work import Work
from orchestrator.pipeline.jobs import Job
from orchestrator.pipeline.steps import read_session
from orchestrator.pipeline.steps.context import StepContext
from orchestrator.system.git.repository import Repository

_SUBJECTS_SHOWN = 10


def perform(context: StepContext, job: Job, step: Review) -> Reviewed | Unanswered:
    return review(context, job, step, REVIEWER)


def review(context: StepContext, job: Job, step: Review, role: Role[Verdict]) -> Reviewed | Unanswered:
    """A first review is shown the whole change. A re-review is shown only the fix."""
    repository, work = context.repository, step.work
    last_reviewed = _on_present_base(repository, step.previous, work)
    diff = repository.diff(last_reviewed or _tree_before(repository, job, work), work.head.tree)
    subjects = () if job.task else repository.recent_subjects(work.head)[:_SUBJECTS_SHOWN]
    verdict = read_session.run(context, job, step, role, diff, only_the_fix=last_reviewed, subjects=subjects)
    if isinstance(verdict, AgentFailure):
        return Unanswered(reason=verdict.reason)
    findings = [each.as_finding() for each in verdict.findings]
    named = {one_line(name, 300) for name in verdict.accepted}
    accepted = tuple(loss.name for loss in step.losses if loss.name in named)
    return Reviewed(
        spec=verdict.spec,
        findings=tuple(findings),
        accepted=accepted,
        fixed=tuple(one_line(title.strip("“”"), 300) for title in verdict.fixed),
        title=one_line(verdict.title),
        summary=clip(verdict.summary, 4000),
    )


def _tree_before(repository: Repository, job: Job, work: Work) -> str:
    if not job.task:
        return job.cycle.review_from.tree
    if job.task.kind == "sync" and job.task.merges:
        # The base branch's own commits are not under review. What agents did to the merge is.
        return repository.merge(work.base, job.task.merges)[0]
    return work.base.tree


def _on_present_base(repository: Repository, earlier: Work | None, work: Work) -> str | None:
    """The tree that earlier work would give on the present base. None where it does not apply cleanly."""
    if earlier is None:
        return None
    tree, conflicts = repository.rebase(earlier, work.base)
    return None if conflicts else tree
