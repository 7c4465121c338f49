"""Gather all the evidence about one piece of work: its checks, what it loses, and whether a bug fix is tested."""

import posixpath
import time
from collections.abc import Mapping
from dataclasses import replace

from orchestrator.core.steps import Checked, Verify
from orchestrator.core.text import clip
from orchestrator.core.work import Check, Work
from orchestrator.pipeline.checks.comparison import BaseComparison
from orchestrator.pipeline.checks.evidence import TreeRun
from orchestrator.pipeline.checks.mixed_trees import MixedTrees
from orchestrator.pipeline.checks.runner import Background, CheckRunner
from orchestrator.system.git.repository import LINK, Entry, Repository
from orchestrator.toolchains import registry


def verify(repository: Repository, runner: CheckRunner, step: Verify) -> Checked:
    work = step.work
    if links := _links_leaving_the_tree(repository, work):
        lines = (
            f"{path} is a link to {target}, which a fresh clone would not have." for path, target in links
        )
        return Checked(check=Check(outcome="broken", output="\n".join(lines)))
    if step.one_at_a_time:
        runner.room.turns.one_at_a_time = True
    is_change = work.base.tree != work.head.tree
    background = Background(step.known, work.base if is_change else None, step.flaky, step.was_made_flaky)
    if step.quick_against and (quick := _quickly(repository, runner, step)):
        return quick
    check, run = runner.run(work.head, step.commands, background)
    if check.is_red and not check.no_worse_than(step.known):
        return Checked(check=check, unproven="Tests fail." if step.prove else "")
    unproven = _why_unproven(repository, runner, step, check) if step.prove else ""
    if unproven and check.ran_tests and _is_cured_by_another_fix(repository, runner, step, check):
        unproven = ""
    if not is_change:
        return Checked(check=check, unproven=unproven)
    comparison = BaseComparison(
        repository, runner, work, step.commands, run, runner.evidence(work.base, step.commands)
    )
    try_new_tests = step.is_new_change and not step.prove
    return Checked(
        check=check,
        unproven=unproven,
        losses=comparison.losses(step.red_attempts, run_old_tests=step.is_new_change),
        passing_without_change=comparison.passing_without_the_change() if try_new_tests else (),
        fails_without_change=try_new_tests and comparison.fails_without_the_change(),
    )


def _quickly(repository: Repository, runner: CheckRunner, step: Verify) -> Checked | None:
    """Run the checks other than tests, and the work's own tests. None if only the whole suite can tell."""
    assert step.quick_against
    began, work, commands = time.monotonic(), step.work, step.commands
    plan, base_plan = (runner.planner.plan(commit, commands) for commit in (work.head, work.base))
    own = MixedTrees(repository, work, base_plan).own_tests()
    fast = plan.only([check for check in plan.checks if check.kind != "test"])
    run = runner.room.run(fast) if fast.checks else TreeRun()
    if run.new_failures(None) and run.overlapped:
        run = runner.room.run(fast, alone=True)
    if own and not run.new_failures(None):
        narrow = replace(plan.only_tests(), commit=own.commit)
        tests = runner.run_once(narrow, commands)
        if failed := tests.new_failures(None):
            # Without named failures beside passes, the cause may be the test files that were left out.
            if not all(part.failures and part.passed for part in failed):
                return None
            if not runner.run_once(narrow.only(failed), commands, alone=True).new_failures(None):
                return None
        run = TreeRun(runs=(*run.runs, *(each for each in tests.runs if each.part.kind != "build")))
    check = run.summary(plan).replace(quick=True, seconds=round(time.monotonic() - began, 3))
    if check.is_red:
        return Checked(check=check)
    # The base may be work that has had only quick checks itself.
    base = runner.store.get(base_plan) or runner.evidence(step.quick_against, commands)
    comparison = BaseComparison(repository, runner, work, commands, run, base)
    return Checked(
        check=check,
        losses=comparison.losses_in_changed_files(),
        passing_without_change=comparison.passing_without_the_change(),
        fails_without_change=comparison.fails_without_the_change(),
    )


def _links_leaving_the_tree(repository: Repository, work: Work) -> list[tuple[str, str]]:
    """Each link that the work adds to something outside the repository, with its target."""
    found = []
    for path, (mode, blob) in repository.written_files(work.base.tree, work.head.tree).items():
        if mode == LINK:
            target = repository.read_blob(blob).rstrip("\n")
            resolved = posixpath.normpath(posixpath.join(posixpath.dirname(path), target))
            if f"{resolved}/".startswith(("/", "../")):
                found.append((path, target))
    return found


def _why_unproven(repository: Repository, runner: CheckRunner, step: Verify, with_fix: Check) -> str:
    """Empty if we see a test fail without the fix that passes with it."""
    if not with_fix.ran_tests:
        return "No test ran. Add one that fails without the fix."
    trees = MixedTrees(repository, step.work, runner.planner.plan(step.work.base, step.commands))
    only_tests = trees.new_tests_on_old_code(narrow=False)
    # On a red branch, a test that already fails may be the one that catches the bug.
    if not only_tests and not (step.known and step.known.outcome == "failed"):
        return "No test file was added or changed. Add a test that fails without the fix."
    plan = runner.planner.plan(
        only_tests.commit if only_tests else step.work.base, step.commands
    ).only_tests()
    without_fix = runner.room.run(plan).summary(plan)
    newly_passing = set(without_fix.failures) - set(with_fix.failures)
    if without_fix.is_red and (with_fix.outcome == "passed" or newly_passing):
        return ""
    output = clip(without_fix.output, 1500)
    return f"Without the fix the tests give the same result, so they do not catch the bug:\n{output}"


def _is_cured_by_another_fix(repository: Repository, runner: CheckRunner, step: Verify, now: Check) -> bool:
    """Whether a test that this task wrote passes now, and fails on the code from before all of the cycle's fixes."""
    start, own = step.before_other_fixes, step.own_work
    if not start or not own or start.tree == step.work.base.tree:
        return False
    before = repository.files(own.base.tree)
    after = repository.written_files(own.base.tree, own.without_ticks().head.tree)
    tests = list(filter(registry.is_for_tests, after))

    def on_old_code(versions: Mapping[str, Entry]) -> Check:
        tree = repository.with_files(start.tree, {path: versions.get(path) for path in tests})
        plan = runner.planner.plan(repository.checkpoint(tree, start), step.commands).only_tests()
        return runner.room.run(plan).summary(plan)

    if not tests or (with_tests := on_old_code(after)).outcome != "failed":
        return False
    # Those files may also hold the other fix's tests, which prove nothing about this bug.
    without = on_old_code(before)
    if without.outcome != "failed" and now.outcome == "passed":
        return True
    return bool(set(with_tests.failures) - set(without.failures) - set(now.failures))
