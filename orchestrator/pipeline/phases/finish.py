"""End a cycle: merge, open a pull request, keep, discard or abandon."""

import shlex
from typing import Literal

from orchestrator.core import advice, deferred_findings, events, guidance, ledger, phases, tryouts
from orchestrator.core.advice import Advice, Command
from orchestrator.core.errors import Refused, Waiting
from orchestrator.core.events import FIX_FINDINGS, Question
from orchestrator.core.text import count, one_line
from orchestrator.pipeline import added_tasks, base_branch, gates, jobs
from orchestrator.pipeline.cycle import Cycle
from orchestrator.pipeline.phases.merge import MERGE, merge
from orchestrator.pipeline.phases.pull_request import open_pull_request
from orchestrator.pipeline.run import Run
from orchestrator.system import run_folder
from orchestrator.system.git import operations
from orchestrator.system.git.repository import OUR_REFS
from orchestrator.system.git.worktree_pool import WorktreePool

CHOICES = ("merge", "pr", "keep", "discard")
_FINDINGS_SHOWN = 10
Ending = Literal["merge", "pr", "keep", "discard", "abandon"]


def offer_finish(run: Run) -> None:
    """The branch is reviewed: finish as the options say, or ask."""
    cycle, options = run.cycle, run.options
    check = cycle.progress.tip_check
    question = Question(
        key="finish",
        kind="finish",
        text=_finish_screen(cycle),
        offers_fix=bool(deferred_findings.left_to_fix(cycle.progress)),
        recommended="keep",
        choices=CHOICES,
    )
    if options.yes and options.finish == "merge" and check and check.outcome == "empty":
        cycle.record(events.Asked(question=question))
        raise Waiting(
            f"{summary_of(cycle)}\n--yes never merges a branch that has no tests.",
            Advice("Look it over", (MERGE,)),
        )
    reply = options.finish or ("keep" if options.yes else run.ask(question)[0])
    if reply in CHOICES:
        finish(run, reply)
    elif reply == FIX_FINDINGS:
        run.user.tell(added_tasks.fix_findings(cycle))
    else:
        run.user.tell(added_tasks.request_changes(cycle, reply))


def _finish_screen(cycle: Cycle) -> str:
    progress = cycle.progress
    assert progress.tip
    lines = [summary_of(cycle), cycle.repository.diffstat(cycle.began.review_from.tree, progress.tip.tree)]
    if titles := list(dict.fromkeys(each.title for each in deferred_findings.left_to_fix(progress))):
        lines.append("Findings that are not fixed:")
        lines += [f"- {one_line(title)}" for title in titles[:_FINDINGS_SHOWN]]
        if len(titles) > _FINDINGS_SHOWN:
            lines.append(f"- and {len(titles) - _FINDINGS_SHOWN} more, which are in the ledger")
    lines.append(f"What do you want to do with {cycle.began.branch}?")
    return "\n".join(filter(None, lines))


def finish(run: Run, how: str, confirmation: str | None = None) -> None:
    """End the cycle. One that was kept can still be merged, sent as a pull request or discarded later."""
    cycle = run.cycle
    progress, branch = cycle.progress, cycle.began.branch
    if how == "discard":
        _discard(run, confirmation)
        return
    if not progress.closed:
        if_refused = None if progress.question else guidance.next_action(progress)
        phases.advance(progress.state, "complete", gates.evidence(cycle, finish_chosen=True), if_refused)
    elif progress.closed.is_final:
        raise Refused(f"The last cycle ended with {progress.closed.how}, so there is nothing to finish.")
    elif cycle.repository.branch_tip(branch) != progress.tip:
        raise Refused(f"{branch} has changed since it was tested and reviewed.", advice.resume())
    if how == "merge":
        close(cycle, "merge", merge(run))
        _delete_merged_branch(cycle)
    elif how == "pr":
        base_branch.require_nothing_dropped(cycle, "a pull request would publish them")
        if sent := open_pull_request(cycle):
            close(cycle, "pr", sent)
    else:
        close(cycle, "keep", f"Kept {branch}.")


def _delete_merged_branch(cycle: Cycle) -> None:
    """Delete the cycle's branch, unless the user is on it or has added to it."""
    repository, branch = cycle.repository, cycle.began.branch
    is_in_use = repository.checked_out_at(branch) or operations.under_way(cycle.project.root, branch, None)
    if not is_in_use and repository.branch_tip(branch) == cycle.progress.tip:
        repository.delete_refs([f"refs/heads/{branch}"])


def _discard(run: Run, confirmation: str | None) -> None:
    cycle = run.cycle
    repository, branch = cycle.repository, cycle.began.branch
    tip = repository.branch_tip(branch)
    operations.require_none(cycle.project.root, branch, None, advice.run(Command("finish", "discard")))
    if place := repository.checked_out_at(branch):
        raise Refused(f"{branch} is checked out in {place}. Switch to another branch there, then try again.")
    text = f"This deletes {branch} and all the work on it. Type `discard` to confirm."
    typed = confirmation or run.user.confirm(text)
    if typed is None:
        raise Waiting(
            f"{text}\n",
            advice.run(Command("finish", "discard --confirm discard", "to confirm without a terminal")),
        )
    if typed.strip().lower() != "discard":
        raise Refused(f"Nothing was discarded. {branch} is as it was.")
    undo = (
        f" `git branch {shlex.quote(branch)} {tip.commit[:12]}` brings it back for some weeks." if tip else ""
    )
    close(cycle, "discard", f"Discarded {branch}.{undo}")
    repository.delete_refs(
        [f"refs/heads/{branch}", *repository.refs(f"{OUR_REFS}/{cycle.progress.opened.id}/")]
    )


def abandon(cycle: Cycle) -> None:
    began = cycle.progress.began
    kept = f" Its work stays on {began.branch}." if began else ""
    close(cycle, "abandon", f"Abandoned the cycle.{kept} Its files are in .skillful/archive/.")
    cycle.archive_drafts()
    cycle.restore_handoff(quietly=True)


def close(cycle: Cycle, how: Ending, text: str) -> None:
    progress = cycle.progress
    keeps_the_work = how in ("merge", "pr", "keep")
    summary = summary_of(cycle) if keeps_the_work and not progress.question and not progress.closed else ""
    with run_folder.temporary() as scratch:
        saved = WorktreePool(cycle.project, cycle.repository, scratch, 0).clear()
    if not progress.closed:
        saved += cycle.repository.refs(jobs.drafts_folder(progress.opened.id))
    cycle.record(events.Closed(how=how, text=text))
    landed = (state.id for state in progress.all_work if state.status == "landed")
    cycle.repository.delete_refs(jobs.work_ref(progress.opened.id, name) for name in landed)
    lines = (summary, *(f"Unfinished work is saved: git show {ref}" for ref in dict.fromkeys(saved)), text)
    cycle.tell("\n".join(filter(None, lines)))


def summary_of(cycle: Cycle) -> str:
    """A few lines about the finished branch: its tasks, tests, cost and caveats."""
    progress, usage = cycle.progress, cycle.usage()
    has_landed = [(state.status == "landed") for state in progress.tasks.values() for _ in state.task.members]
    lines = [
        f"{sum(has_landed)} of {count(len(has_landed), 'task')} done on {cycle.began.branch}.",
        f"Tests: {ledger.tests_line(progress)}",
        f"In use: {tryouts.summary(progress.branch_review)}",
        f"Spent: {usage.price}, {count(usage.tokens, 'token')}",
    ]
    for heading, entries in ledger.caveats(progress).items():
        lines += [f"{heading}:", *(f"- {entry}" for entry in entries)]
    return "\n".join(lines)
