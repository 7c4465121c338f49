"""The rules for the tester's results: which tries count, what they block, and how each requirement stands."""

import re
from collections.abc import Sequence
from typing import Literal

from orchestrator.core import steps, task_outcomes
from orchestrator.core.dispatch import COMMAND_LIMIT, CommandRun
from orchestrator.core.steps import TriedOut, TriedRequirement
from orchestrator.core.task_machine import Stage
from orchestrator.core.task_state import BranchReview
from orchestrator.core.text import clip, first_few, printable
from orchestrator.core.work import Finding, critical

RequirementStatus = Literal["tried", "failed", "untested"]
_CHANGE_OF_FOLDER = re.compile(r"\Acd \S+ && ")
_END_OF_FIRST_COMMAND = re.compile(r" ?(;|&|\||2>&1)")
_FAILURES_SHOWN = 3
_NAMES_SHOWN = 20


def run_of(claimed: str, seen: Sequence[CommandRun]) -> CommandRun | None:
    """The latest run of a command that the tester names, if we saw one.

    It may leave out a leading `cd`, and whatever followed the first command, such as `; echo $?`. A later part
    alone does not count, since the shell may never have reached it.
    """
    wanted = " ".join(clip(printable(claimed), COMMAND_LIMIT).split())
    if not wanted:
        return None
    runs = [(" ".join(run.command.split()), run) for run in reversed(seen)]
    runs += [(_CHANGE_OF_FOLDER.sub("", text), run) for text, run in runs]
    whole = (run for text, run in runs if text == wanted)
    begun = (
        run
        for text, run in runs
        if text.startswith(wanted) and _END_OF_FIRST_COMMAND.match(text, len(wanted))
    )
    return next(whole, None) or next(begun, None)


def tried_anything(result: TriedOut) -> bool:
    return any(each.result != "untested" for each in result.tried)


def findings_of(result: TriedOut) -> tuple[Finding, ...]:
    """A failed try always blocks. What a tester says without having tried anything is only minor."""
    if not tried_anything(result):
        return tuple(each.replace(severity="minor") for each in result.findings)
    failed = (name for name, status in statuses(result).items() if status == "failed")
    found = (*result.findings, *(_failure(name, result.tried) for name in failed))
    if result.spec == "fail" and not any(each.blocks for each in found):
        return (*found, critical("The tester found that the branch does not do what was asked"))
    return found


def statuses(result: TriedOut) -> dict[str, RequirementStatus]:
    """By requirement. One failed try outweighs any number that passed."""
    found: dict[str, RequirementStatus] = {}
    for each in result.tried:
        before = found.get(each.requirement, "untested")
        if each.result == "fail" or before == "failed":
            found[each.requirement] = "failed"
        else:
            found[each.requirement] = "tried" if each.result == "pass" else before
    return found


def latest(review: BranchReview | None) -> TriedOut | None:
    """The result that describes the branch. Skipping the review drops its fix, and with it the later results."""
    if not review or not review.tryouts.results:
        return None
    return review.tryouts.results[0 if review.status == "skipped" else -1]


def summary(review: BranchReview | None) -> str:
    return describe(latest(review) or TriedOut())


def describe(result: TriedOut) -> str:
    """How the requirements stand, in one line."""
    if not tried_anything(result):
        return f"not tried (the tester gave no verdict: {result.failure})" if result.failure else "not tried"
    found = statuses(result)
    groups = {
        wanted: [name for name, status in found.items() if status == wanted]
        for wanted in ("failed", "untested", "tried")
    }
    return "; ".join(
        f"{first_few(names, _NAMES_SHOWN)} {status}" for status, names in groups.items() if names
    )


def failed_and_not_tried_again(review: BranchReview | None) -> list[str]:
    result = latest(review)
    if not review or not result:
        return []
    now = statuses(result)
    failed = (
        each.requirement for old in review.tryouts.results for each in old.tried if each.result == "fail"
    )
    return [name for name in dict.fromkeys(failed) if now.get(name, "untested") == "untested"]


def act_on_both_verdicts(review: BranchReview, at: int) -> None:
    """Once the reviewer and the tester have both finished, their findings go to one fix round."""
    tryouts = review.tryouts
    if not tryouts.waiting_verdict or not tryouts.awaits_review:
        return
    step, verdict = tryouts.waiting_verdict
    tryouts.waiting_verdict, tryouts.awaits_review = None, False
    if review.stage is not Stage.REVIEWING:  # the results of its checks were discarded meanwhile
        return
    if isinstance(verdict, steps.Reviewed):
        findings = dict.fromkeys((*verdict.findings, *findings_of(tryouts.results[-1])))
        verdict = verdict.replace(findings=tuple(findings))
    task_outcomes.reviewed(review, step, verdict, at)


def _failure(requirement: str, tried: Sequence[TriedRequirement]) -> Finding:
    failed = [each for each in tried if each.requirement == requirement and each.result == "fail"]
    accounts = (
        f"{each.problem}\n$ {each.command}\n{each.output}".strip() for each in failed[:_FAILURES_SHOWN]
    )
    return critical(f"{requirement} fails when it is tried", "\n\n".join(accounts))
