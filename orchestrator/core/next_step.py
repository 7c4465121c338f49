"""Build the step that a task's stage calls for."""

from collections.abc import Iterator

from orchestrator.core import deferred_findings, steps
from orchestrator.core.progress import Progress
from orchestrator.core.stored import Stored
from orchestrator.core.task_machine import REBASING_STAGES, Stage, ladder_index
from orchestrator.core.task_state import BranchReview, WorkState
from orchestrator.core.text import one_line
from orchestrator.core.work import Stack

_ATTEMPTS_SHOWN = 8


class RoleModels(Stored):
    """The model for each role, with every default filled in."""

    ladder: tuple[str, ...]
    reviewer: str
    judge: str
    tester: str

    def all(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.ladder, self.reviewer, self.judge, self.tester)))


def next_step(
    progress: Progress, state: WorkState, stack: Stack, models: RoleModels, unattended: bool
) -> steps.Step | None:
    """The next step for work that is not in the merge queue.

    Returns None if the step needs `stack` and its layers conflict, or if a verdict is waiting for the tester's.
    """
    can_build = stack.signature != state.base.conflicting_signature
    if state.stage is Stage.APPLYING:
        return steps.Apply(task=state.id, onto=stack) if can_build else None
    if state.stage is Stage.IMPLEMENTING:
        return _implement(state, stack, models) if state.work or can_build else None
    if state.stage is Stage.RESOLVING:
        return _resolve(state, models)
    if state.stage is Stage.JUDGING:
        return _judge(state, models)
    if state.stage is Stage.REVIEWING:
        waits_for_tester = isinstance(state, BranchReview) and state.tryouts.waiting_verdict
        return None if waits_for_tester else _review(progress, state, models, unattended)
    assert state.work
    # Work is rebased before it is tested, because the tree on the newest base is the likeliest to land.
    is_fresh = stack.signature in (state.base.signature, (state.work.base.tree,))
    if state.stage in REBASING_STAGES or not is_fresh:
        return rebase(state, stack) if can_build else None
    return verify(progress, state)


def tryout(review: BranchReview, models: RoleModels) -> steps.TryOut | None:
    """The tester's step, if it is due. It runs beside the review's own step."""
    if review.stage is not Stage.REVIEWING or review.tryouts.running or review.tryouts.awaits_review:
        return None
    if isinstance(review.running, steps.Review) and not review.running.with_tester:
        return None  # begun by a release that had no tester
    assert review.work
    return steps.TryOut(
        task=review.id,
        round=review.round,
        model=models.tester,
        notes=tuple(review.notes),
        work=review.work.without_ticks(),
        open=review.reviews.open,
    )


def rebase(state: WorkState, onto: Stack) -> steps.Rebase:
    assert state.work
    return steps.Rebase(task=state.id, round=state.round, work=state.work, onto=onto)


def verify(progress: Progress, state: WorkState) -> steps.Verify:
    assert state.work
    among_bugs = state.is_bug_fix and len(progress.tasks) > 1
    return steps.Verify(
        task=state.id,
        round=state.round,
        work=state.work,
        commands=progress.checks.commands,
        known=progress.checks.known_for(state.work),
        prove=state.is_bug_fix and state.testing.proven_patch != state.work.patch_hash,
        quick_against=progress.tip if _quick_checks_will_do(progress, state) else None,
        before_other_fixes=progress.began.review_from if among_bugs and progress.began else None,
        own_work=state.implementation.own_work if among_bugs else None,
        is_new_change=state.testing.compared_patch != state.work.patch_hash,
        red_attempts=tuple(state.testing.red_attempts),
        flaky=tuple(sorted(progress.checks.flaky_tests)),
        was_made_flaky=state.testing.was_made_flaky,
        one_at_a_time=progress.checks.collided,
    )


def _quick_checks_will_do(progress: Progress, state: WorkState) -> bool:
    """Where the suite is slow, it is left to the merge queue, which tests the very tree that lands."""
    assert state.work
    results = progress.checks
    is_task = not isinstance(state, BranchReview) and not state.is_bug_fix
    is_first_try = is_task and state.stage is Stage.TESTING and not state.testing.red_attempts
    return is_first_try and state.work.head.tree not in results.by_tree and results.suite_is_slow


def _implementer_model(state: WorkState, models: RoleModels) -> str:
    round = state.next_attempt.round if state.next_attempt else state.round
    return models.ladder[ladder_index(state.tier, round, state.implementation.escalated, len(models.ladder))]


def _implement(state: WorkState, stack: Stack, models: RoleModels) -> steps.Implement:
    attempt, so_far = state.next_attempt, state.implementation
    assert attempt
    return steps.Implement(
        task=state.id,
        round=attempt.round,
        model=_implementer_model(state, models),
        notes=tuple(state.notes),
        message=so_far.commit_message,
        start=state.work.without_ticks() if state.work else stack,
        resumes=so_far.last_step if attempt.continues_session else None,
        faults=state.faults,
        tried=tuple(so_far.attempts[-_ATTEMPTS_SHOWN:]),
        conflicts=state.base.conflicts,
        unmarked=state.base.unmarked,
        left_out=so_far.left_out,
        draft_key=state.draft_key,
        earlier_work=None if state.work else so_far.earlier_work,
        from_plan=so_far.from_plan,
        remaining=so_far.remaining,
        landed_before=so_far.landed_before,
    )


def _resolve(state: WorkState, models: RoleModels) -> steps.Resolve:
    assert state.work
    return steps.Resolve(
        task=state.id,
        round=state.round,
        model=_implementer_model(state, models),
        notes=tuple(state.notes),
        message=state.implementation.commit_message,
        work=state.work.without_ticks(),
        conflicts=state.base.conflicts,
        unmarked=state.base.unmarked,
        left_out=state.implementation.left_out,
        draft_key=state.draft_key,
    )


def _judge(state: WorkState, models: RoleModels) -> steps.Judge:
    assert state.work
    question = state.implementation.open_question
    return steps.Judge(
        task=state.id,
        round=state.round,
        model=models.judge,
        notes=tuple(state.notes),
        work=state.work.without_ticks(),
        findings=() if question else state.reviews.for_judge or state.reviews.open,
        disputes_plan=state.dispute_is_for_judge,
        question=question,
        tried=tuple(state.implementation.attempts[-_ATTEMPTS_SHOWN:]),
    )


def _review(progress: Progress, state: WorkState, models: RoleModels, unattended: bool) -> steps.Review:
    assert state.work
    check = progress.checks.for_work(state)
    assert check
    whole_branch = isinstance(state, BranchReview)
    open_findings = state.reviews.open
    return steps.Review(
        task=state.id,
        round=state.round,
        role=state.review_roles[state.reviews.roles_passed],
        model=models.judge if whole_branch else models.reviewer,
        notes=tuple(state.notes),
        work=state.work.without_ticks(),
        previous=state.reviews.last_reviewed if open_findings else None,
        open=open_findings,
        report=state.implementation.summary,
        check=check,
        losses=state.unaccepted_losses,
        passing_without_change=state.testing.passing_without_change,
        left_out=state.implementation.left_out,
        choices=tuple(state.base.choices.values()),
        clashes=state.base.clashes,
        deferred=tuple(_deferred_lines(progress)) if whole_branch and not open_findings else (),
        unattended=unattended,
        with_tester=whole_branch,
    )


def _deferred_lines(progress: Progress) -> Iterator[str]:
    """What the tasks' reviews let through, for the whole-branch review to weigh again."""
    for state in progress.tasks.values():
        if state.stage is Stage.SKIPPED:
            yield f"{state.name} ({state.title}) was skipped by the user. Its absence is not a fault."
            continue
        for finding, reason in deferred_findings.parked(progress, state):
            yield f"{state.name}, parked: “{finding.title}”. {one_line(finding.detail, 400)} Ruling: {reason}"
        for finding in deferred_findings.minor(progress, state):
            yield f"{state.name}, minor: “{finding.title}”. {one_line(finding.detail, 400)}"
