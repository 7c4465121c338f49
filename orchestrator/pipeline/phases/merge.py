"""Merge the reviewed branch into the one that the cycle started from."""

import shlex

from orchestrator.core import advice
from orchestrator.core.advice import Advice, Command
from orchestrator.core.errors import Refused
from orchestrator.core.text import clip
from orchestrator.core.work import Commit, Work
from orchestrator.pipeline import base_branch, commit_hooks, plan_ticks
from orchestrator.pipeline.commit_hooks import ProposedCommit
from orchestrator.pipeline.phases import branch_checks
from orchestrator.pipeline.run import Run
from orchestrator.system.git import operations
from orchestrator.system.git.repository import Repository

MERGE = Command("finish", "merge")


def merge(run: Run) -> str:
    """Returns a sentence that says what was merged."""
    cycle = run.cycle
    repository, began, tip = cycle.repository, cycle.began, cycle.progress.tip
    target = began.base_branch or repository.current_branch()
    head = repository.branch_tip(target) if target else repository.resolve("HEAD")
    assert tip
    if head is None or target == began.branch:
        raise Refused(
            f"There is no branch to merge {began.branch} into.",
            advice.run(Command("finish", "keep", "and merge it with git")),
        )
    into = target or "your detached HEAD"
    if repository.contains(head.commit, tip.commit):
        return f"Merged {began.branch} into {into}."
    _require_idle(run, target)
    dropped = base_branch.dropped_commits(cycle, head)
    if dropped:
        merged = _rebased(run, head, tip, into, dropped)
    else:
        merged = tip if repository.contains(tip.commit, head.commit) else _merge_commit(run, head, tip, into)
    place = _require_idle(run, target)  # again, since the checks take time
    if place is None and target:
        repository.move_branch(target, merged, head)
    elif Repository(place or "").resolve("HEAD") != head:
        raise Refused(f"Nothing was merged: {into} has moved meanwhile.", advice.run(MERGE))
    elif reason := _fast_forward(run, place or "", head, merged):
        raise Refused(
            f"Nothing was merged, and your files are as they were:\n{reason.removesuffix('Aborting').strip()}",
            Advice("Commit or move those files", (MERGE,)),
        )
    without = f", without what you have dropped or rewritten there: {dropped}" if dropped else ""
    return f"Merged {began.branch} into {into}{without}."


def _require_idle(run: Run, target: str | None) -> str | None:
    """Returns the folder in which the target is checked out, if there is one."""
    cycle = run.cycle
    place = cycle.repository.checked_out_at(target) if target else cycle.project.root
    operations.require_none(cycle.project.root, target, place, advice.run(MERGE))
    return place


def _fast_forward(run: Run, checkout: str, head: Commit, merged: Commit) -> str | None:
    if checkout == run.cycle.project.root:
        return plan_ticks.fast_forward(run.cycle, head, merged)
    return Repository(checkout).fast_forward(merged)


def _merge_commit(run: Run, head: Commit, tip: Commit, target: str) -> Commit:
    repository, branch = run.cycle.repository, run.cycle.began.branch
    tree, conflicts = plan_ticks.merge(run.cycle, head, tip)
    how_to_fix = advice.run(Command("sync", purpose="to have an agent fix that"), resume=True)
    if conflicts:
        raise Refused(
            f"Nothing was merged: {target} has moved, and conflicts in {', '.join(conflicts)}.", how_to_fix
        )
    proposed = ProposedCommit([head, tip], tree, f"Merge branch '{branch}'", "chore")
    worktrees, commands = run.open_step_context().worktrees, run.cycle.progress.checks.commands
    result = commit_hooks.check(repository, worktrees, commands, proposed)
    if result.refusal is not None:
        raise Refused(f"Nothing was merged: a hook refuses the merge commit.\n{result.refusal}", how_to_fix)
    merged = repository.commit(result.tree, proposed.parents, result.message)
    _require_green(run, merged, target, how_to_fix)
    return merged


def _rebased(run: Run, head: Commit, tip: Commit, target: str, dropped: str) -> Commit:
    """The cycle's own commits on top of `head`. A merge would bring the dropped commits back."""
    repository, began = run.cycle.repository, run.cycle.began
    start = base_branch.fork_point(run.cycle)
    rebase = f"git rebase --onto {head.commit[:12]} {start.commit[:12]} {shlex.quote(began.branch)}"
    by_hand = Advice(
        f"Move the work yourself with `{rebase}`, merge it with git",
        (Command("abandon", purpose="to close the cycle"),) if not run.cycle.progress.closed else (),
    )
    problem = (
        f"Nothing was merged: {began.branch} is built on commits that {target} no longer has ({dropped})"
    )
    top, parent = head, start
    for commit, message in repository.commits_between(start, tip):
        if repository.parent(commit) != parent or repository.resolve(f"{commit.commit}^2"):
            raise Refused(f"{problem}, and it has a merge commit.", by_hand)
        tree, conflicts = repository.rebase(Work(base=parent, head=commit), top)
        if conflicts:
            raise Refused(f"{problem}, and conflicts without them in {', '.join(conflicts)}.", by_hand)
        top, parent = repository.commit(tree, [top], message), commit
    _require_green(run, top, target, by_hand)
    return top


def _require_green(run: Run, merged: Commit, target: str, how_to_fix: Advice) -> None:
    """The base has moved, so the merged tree is one that nobody has tested."""
    progress = run.cycle.progress
    run.user.tell(f"{target} has moved, so the merged tree is tested first.")
    check = progress.checks.by_tree.get(merged.tree) or branch_checks.check_commit(run, merged)
    before = progress.tip_check
    no_tests_either_way = check.outcome == "empty" and before is not None and before.outcome == "empty"
    is_green = check.outcome == "passed" or no_tests_either_way
    if not is_green and not check.no_worse_than(progress.checks.known_red):
        raise Refused(
            f"Nothing was merged: the tests fail on the merged tree.\n{clip(check.output, 3000)}", how_to_fix
        )
