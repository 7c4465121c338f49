"""Record the outcome of a step, or a command of the user's, and fire the trigger that it stands for."""

from orchestrator.core import steps
from orchestrator.core.events import Question
from orchestrator.core.task_machine import Stage, fire
from orchestrator.core.task_state import WorkState
from orchestrator.core.text import clip, one_line
from orchestrator.core.work import Finding, Loss, RedAttempt, critical

KEEP_PLAN = "plan"
"""The answer with which the user sides with the plan against a reviewer."""


def implemented(state: WorkState, step: steps.Implement, outcome: steps.Edited) -> None:
    _take_edit(state, step.key, outcome)
    state.next_attempt = None
    state.round = step.round
    state.has_unread_note = len(step.notes) + outcome.late_notes < len(state.notes)
    so_far = state.implementation
    so_far.model = step.model
    so_far.last_step = step.key
    so_far.summary = outcome.summary
    so_far.has_concerns = outcome.status == "done_with_concerns"
    so_far.own_work = outcome.work
    so_far.may_be_empty = step.landed_before
    so_far.attempts.append(f"Round {step.round}: {clip(one_line(outcome.summary, 5000), 900)}")
    so_far.left_for_user += [each for each in outcome.left if each not in so_far.left_for_user]
    if outcome.obstacle:
        _cannot_land(state, outcome.obstacle)
    elif outcome.status == "blocked":
        earlier = (fault for fault in state.faults if fault.kind != "gave_up")
        state.faults = (*earlier, critical("The last agent did not finish", outcome.summary, kind="gave_up"))
        fire(state, "gave_up")
    elif outcome.status == "needs_context":
        so_far.open_question = outcome.summary or "The implementer needs more context, and did not say what."
        fire(state, "asked")
        _pass_question_to_user(state, step.key)
    else:
        _accept_or_reject(state, outcome.faults or _empty_diff(state))


def applied(state: WorkState, step: steps.Apply, outcome: steps.Edited) -> None:
    """The plan's code is in place. An implementer follows if anything is left, or if the user has sent a note."""
    _take_edit(state, step.key, outcome)
    so_far = state.implementation
    so_far.from_plan, so_far.remaining = outcome.from_plan, outcome.remaining
    so_far.summary = outcome.summary
    so_far.left_for_user += [each for each in outcome.left if each not in so_far.left_for_user]
    if outcome.remaining or state.notes:
        state.faults = outcome.faults
        state.repeat_round()
        fire(state, "changed")
    else:
        _accept_or_reject(state, outcome.faults or _empty_diff(state))


def resolved(state: WorkState, step: steps.Resolve, outcome: steps.Edited) -> None:
    _take_edit(state, step.key, outcome)
    if outcome.obstacle:
        _cannot_land(state, outcome.obstacle)
    elif outcome.status in ("blocked", "needs_context"):
        title = f"Resolve the merge conflicts in {', '.join(step.conflicts)}"
        reject(state, critical(title, outcome.summary))
    else:
        _accept_or_reject(state, outcome.faults or _empty_diff(state))


def rebased(state: WorkState, outcome: steps.Rebased) -> None:
    state.work = outcome.work
    state.base.conflicts = tuple(dict.fromkeys((*state.base.conflicts, *outcome.conflicts)))
    known = {each.path for each in state.base.unmarked}
    state.base.unmarked += tuple(each for each in outcome.unmarked if each.path not in known)
    if set(outcome.clashes) - set(state.base.clashes):
        state.withdraw_approval()  # its reviewer has not seen them
    state.base.clashes = outcome.clashes
    state.implementation.may_be_empty |= outcome.is_on_base
    state.implementation.commit_message = outcome.message or state.implementation.commit_message
    if outcome.conflicts:
        fire(state, "conflicted")
    else:
        _accept_or_reject(state, outcome.faults or (() if state.attempt_is_due else _empty_diff(state)))


def checks_failed(state: WorkState, fault: Finding, attempt: RedAttempt) -> None:
    # One red run may be a slip. A second, on a base that lacks earlier work, may be a missing dependency.
    if state.round > 0 and state.can_wait:
        fire(state, "suspect_missing_dependency")
    else:
        state.testing.red_attempts.append(attempt)
        reject(state, fault)


def reviewed(
    state: WorkState, step: steps.Review, outcome: steps.Reviewed | steps.Unanswered, at: int
) -> None:
    """`at` is the outcome's position in the journal."""
    if isinstance(outcome, steps.Unanswered):
        state.faults = ()
        state.explain_block(f"the reviewer gave no verdict: {outcome.reason}")
        fire(state, "no_verdict")
        return
    reviews = state.reviews
    overruled = {finding.title for finding, _ in reviews.parked if finding.contradicts_plan}
    blocking = [each for each in outcome.findings if each.blocks and each.title not in overruled]
    if outcome.spec == "fail":
        title = "The reviewer found that the work does not do what the task asks"
        blocking.append(critical(title, kind="failed_verdict"))
    reviews.accepted_losses |= {loss.key: loss for loss in step.losses if loss.name in outcome.accepted}
    if refused := [loss for loss in step.losses if loss.name not in outcome.accepted]:
        blocking.append(_lost_tests(refused))
    reviews.minor += [each for each in outcome.findings if not each.blocks and each not in reviews.minor]
    reviews.fixed = {*reviews.fixed, *outcome.fixed} - {each.title for each in outcome.findings}
    reviews.last_reviewed = step.work
    reviews.open = tuple(blocking)
    reviews.all_blocking += blocking
    if disputed := [each for each in blocking if each.contradicts_plan]:
        if step.unattended:
            reviews.for_judge = tuple(disputed)
        else:
            state.question = _plan_question(state, step.key, disputed)
        fire(state, "plan_disputed")
    else:
        _act_on_open_findings(state, at)


def judged(state: WorkState, step: steps.Judge, outcome: steps.Ruled | steps.Unanswered, at: int) -> None:
    ruling = outcome.ruling if isinstance(outcome, steps.Ruled) else None
    if step.disputes_plan:
        _settle_dispute(state, step, ruling, outcome.reason, at)
    elif step.question and ruling == "answer":
        state.implementation.questions_answered += 1
        _answer_implementer(state, outcome.reason)
    elif step.question:
        fire(state, "judge_cannot_answer")
        _pass_question_to_user(state, step.key)
    elif ruling == "park":
        _park(state, state.reviews.open, outcome.reason)
        _act_on_open_findings(state, at)
    else:
        state.explain_block(f"the judge would not park what is left: {outcome.reason}")
        fire(state, "judge_refused")


def user_answered(state: WorkState, text: str, at: int) -> None:
    state.question = None
    if state.implementation.open_question:
        _answer_implementer(state, text)
        return
    disputed = tuple(each for each in state.reviews.open if each.contradicts_plan)
    if text.strip().lower() == KEEP_PLAN:
        state.notes.append(f"The user keeps the plan as written, despite: {disputed[0].title}")
        _park(state, disputed, "The user chose to keep what the plan says.")
    else:
        state.notes.append(f"On “{disputed[0].title}”, the user overrules the plan: {text}")
    _act_on_open_findings(state, at)


def user_told(state: WorkState, note: str) -> None:
    """Work that is past its implementer goes back to it. The caller has dropped any step of those stages."""
    state.notes.append(f"From the user: {note}")
    state.has_unread_note = True
    if state.is_being_checked:
        fire(state, "told")


def user_retried(state: WorkState, note: str) -> None:
    """Work that was blocked only because its reviewer gave no verdict is just reviewed again."""
    only_the_review_failed = state.stage is Stage.BLOCKED and not state.faults and not note
    state.begun = True
    state.blocked_reason = ""
    state.question = None
    state.implementation.open_question = ""
    state.reviews.approved_patch = None
    state.reviews.for_judge = ()
    if note:
        state.notes.append(f"From the user: {note}")
    fire(state, "review_again" if only_the_review_failed else "retried")


def reject(state: WorkState, *faults: Finding) -> None:
    """The work cannot land as it is."""
    state.faults = faults
    state.reviews.approved_patch = None
    fire(state, "rejected")


def _take_edit(state: WorkState, key: str, outcome: steps.Edited) -> None:
    state.work = outcome.work
    state.base.conflicts = outcome.conflicts
    state.base.unmarked = outcome.unmarked
    state.base.choices |= {choice.path: choice for choice in outcome.choices}
    state.base.clashes = outcome.clashes
    state.implementation.last_edit = key
    state.implementation.left_out = outcome.left_out
    state.implementation.has_edited = True
    state.implementation.learned = list(dict.fromkeys((*state.implementation.learned, *outcome.learned)))
    state.reviews.approved_patch = None
    state.implementation.commit_message = outcome.message or state.implementation.commit_message


def _cannot_land(state: WorkState, obstacle: str) -> None:
    state.faults = (critical("The work cannot land", obstacle),)
    state.explain_block(obstacle)
    fire(state, "cannot_land")


def _accept_or_reject(state: WorkState, faults: tuple[Finding, ...]) -> None:
    if faults:
        reject(state, *faults)
    else:
        fire(state, "changed")


def _lost_tests(losses: list[Loss]) -> Finding:
    lines = [f"{loss.name}: {loss.description}\n{loss.output}".strip() for loss in losses]
    lines.append("The task does not call for this. Restore them, and make the code pass.")
    return critical("Tests or checks were removed, skipped or weakened", "\n".join(lines))


def _empty_diff(state: WorkState) -> tuple[Finding, ...]:
    """A finding if the work changes nothing although it must."""
    assert state.work
    if state.work.patch_hash or state.implementation.may_be_empty or not (state.files or state.is_bug_fix):
        return ()
    detail = f"The task calls for changes to {', '.join(state.files) or 'the code'}, but the diff is empty."
    if state.is_bug_fix:
        detail += " If another fix on this branch has cured this bug too, add a test for this bug."
    return (critical("Nothing was changed", detail, kind="empty_diff"),)


def _act_on_open_findings(state: WorkState, at: int) -> None:
    if state.reviews.open:
        reject(state, *state.reviews.open)
    else:
        state.reviews.approved_at = at
        fire(state, "approved")


def _settle_dispute(state: WorkState, step: steps.Judge, ruling: str | None, reason: str, at: int) -> None:
    """Only the user can let a critical finding stand."""
    disputed, title = step.findings, step.findings[0].title
    state.reviews.for_judge = ()
    if ruling == "answer":
        state.notes.append(f"On “{title}”, the judge overrules the plan: {reason}")
        state.reviews.plan_overruled.append(f"{title} ({reason})")
    elif ruling == "park" and all(each.severity != "critical" for each in disputed):
        state.notes.append(f"The judge keeps the plan as written, despite: {title}")
        _park(state, disputed, reason)
    else:
        state.question = _plan_question(state, step.key, list(disputed))
        fire(state, "plan_disputed")
        return
    _act_on_open_findings(state, at)


def _park(state: WorkState, findings: tuple[Finding, ...], reason: str) -> None:
    state.reviews.parked += [(finding, reason) for finding in findings]
    state.reviews.open = tuple(each for each in state.reviews.open if each not in findings)


def _answer_implementer(state: WorkState, answer: str) -> None:
    state.notes.append(f"Asked: {state.implementation.open_question}\nAnswer: {answer}")
    state.implementation.open_question = ""
    fire(state, "answered")


def _pass_question_to_user(state: WorkState, key: str) -> None:
    """Word the implementer's question for the user, if the table has sent it to them."""
    if state.stage is Stage.ASKING_USER:
        asked = state.implementation.open_question
        state.question = Question(
            key=key,
            text=f"Task {state.id} ({state.title}) needs to know:\n{asked}",
            decision=f"Task {state.id}, on “{one_line(asked, 80)}”",
        )


def _plan_question(state: WorkState, key: str, disputed: list[Finding]) -> Question:
    findings = "\n".join(f"- {each.title}: {each.detail}" for each in disputed)
    return Question(
        key=key,
        text=f"Task {state.id}: the reviewer disagrees with the plan itself.\n{findings}\n"
        f"Answer `{KEEP_PLAN}` to keep what the plan says, or say what to do instead.",
        decision=f"Task {state.id}, on “{one_line(disputed[0].title, 80)}”",
    )
