"""The words that every view uses for steps, outcomes and amounts. All of it is plain text."""

import time

from orchestrator.core import check_report, steps, tryouts
from orchestrator.core.dispatch import Dispatch, Usage
from orchestrator.core.task_state import BranchReview, WorkState
from orchestrator.core.tasks import FINAL
from orchestrator.core.text import count
from orchestrator.core.work import Check

_ACTIONS = {
    "implement": "implementing",
    "resolve": "resolving",
    "apply": "applying",
    "carry": "rebasing",
    "verify": "testing",
    "review": "reviewing",
    "tryout": "trying",
    "judge": "judging",
    "land": "landing",
}
_VERDICTS = {
    "passed": "tests pass",
    "failed": "tests fail",
    "empty": "no tests ran",
    "broken": "tests could not run",
}


def who(state: WorkState) -> str:
    return "Branch" if isinstance(state, BranchReview) else f"Task {state.id}"


def action(step: steps.Step) -> str:
    """What the step does, in one word."""
    return "fixing" if isinstance(step, steps.Implement) and step.round else _ACTIONS[step.type]


def doing(step: steps.Step) -> str:
    """What the step does, with its round and its model."""
    match step:
        case steps.Implement() if step.round:
            fresh = "" if step.resumes else ", fresh session"
            return f"fix round {step.round} ({step.model}{fresh})"
        case steps.Implement():
            return f"implementing ({step.model})"
        case steps.Resolve():
            return f"resolving conflicts in {', '.join(step.conflicts)} ({step.model})"
        case steps.Review():
            return f"{'re-review' if step.open else 'review'} ({step.model})"
        case steps.TryOut():
            return f"trying it as a user ({step.model})"
        case steps.Judge():
            return f"judging ({step.model})"
    return action(step)


def result(step: steps.Step, outcome: steps.Outcome) -> str | None:
    """The outcome in a few words. None for one that is not worth a line."""
    match outcome:
        case steps.Edited() if isinstance(step, steps.Apply) and not outcome.faults:
            placed = "; ".join(outcome.from_plan) or "none of it fits the files"
            return f"{'part of the' if outcome.remaining else 'all'} code from the plan: {placed}"
        case steps.Edited() if not outcome.status.startswith("done"):
            return f"{'not finished' if outcome.status == 'blocked' else 'needs context'}: {outcome.summary}"
        case steps.Edited() if outcome.faults:
            return outcome.faults[0].title
        case steps.Edited() if not outcome.work.patch_hash:
            return "nothing was changed"
        case steps.Rebased() if outcome.conflicts:
            return f"conflicts in {', '.join(outcome.conflicts)}"
        case steps.Checked(check=check):
            unproven = "; no test shows the bug" if outcome.unproven and check.outcome == "passed" else ""
            return tested(check) + unproven
        case steps.Reviewed():
            blocking = [finding.title for finding in outcome.findings if finding.blocks]
            if blocking:
                return f"{count(len(blocking), 'finding')}: {'; '.join(blocking)}"
            return "review passed" if outcome.spec == "pass" else "review failed on the spec"
        case steps.TriedOut():
            return f"in use: {tryouts.describe(outcome)}"
        case steps.Ruled():
            return f"the judge rules {outcome.ruling}: {outcome.reason}"
        case steps.Unanswered() | steps.Lost():
            return f"no result: {outcome.reason}"
        case steps.Landed() if isinstance(step, steps.Land) and outcome.tip != step.tip:
            return f"landed as {short_commit(outcome.tip.commit)}{'' if step.verified else ', unverified'}"
        case steps.Landed() if step.task != FINAL:
            return "done, with nothing to commit"
    return None


def tested(check: Check) -> str:
    failures = check.distinct_failures
    failing = f": {', '.join(failures[:3])}" if failures else ""
    if check.quick and not check.is_red:
        return "quick checks pass"
    if check.collided:
        return f"{_VERDICTS[check.outcome]} alone. {check_report.COLLIDED}"
    if red := [part.command for part in check.with_outcome("failed") if part.kind != "test"]:
        return f"checks fail: {', '.join([*red, *failures][:3])}"
    return _VERDICTS[check.outcome] + failing + (" at the second try" if check.flaky else "")


def provider_wait(dispatch: Dispatch) -> str:
    """What the agent does about a failing provider. Empty if there is none."""
    wait = dispatch.provider_wait
    model = wait.model if wait else dispatch.model
    if not (wait and wait.is_long):
        return f"waiting for {model}: {dispatch.waiting}" if dispatch.waiting else ""
    until = time.strftime("%a %H:%M", time.localtime(wait.until))
    if dispatch.waiting:
        return f"waiting for {model} until {until}, because {wait.cause}: {wait.message}"
    if not dispatch.stands_in_for:
        return ""  # it is about to change to the fallback
    return f"using {dispatch.model} in place of {model} until {until}, because {wait.cause}: {wait.message}"


def short_commit(commit: str) -> str:
    return commit[:10]


def spent(usage: Usage) -> str:
    return f"{usage.price}, {count(usage.tokens, 'token')}"


def duration(seconds: float, exact: bool = False) -> str:
    """At most six characters. `exact` gives tenths of a short time, which a ticking clock should not."""
    if exact and seconds < 10:
        return f"{seconds:.1f}s"
    minutes, rest = divmod(int(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours >= 100:
        return f"{hours // 24}d"
    if hours:
        return f"{hours}h{minutes:02}m"
    return f"{minutes}m{rest:02}s" if minutes else f"{rest}s"
