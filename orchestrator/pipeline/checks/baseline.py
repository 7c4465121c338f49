"""Prove the checks before any work: keep those that pass, and set aside those that cannot work here."""

import time

from orchestrator.core.text import one_line
from orchestrator.core.work import FROM_CONFIG, FROM_PLAN, FROM_SCOUT, Check, CheckPart, Commands, Commit
from orchestrator.pipeline.checks.evidence import CheckRun, TreeRun
from orchestrator.pipeline.checks.planner import CheckPlan
from orchestrator.pipeline.checks.runner import Background, CheckRunner
from orchestrator.toolchains import commands as shell_commands

_CANNOT_START = (126, 127)
"""The shell's exit codes for a program that is missing or cannot be run."""


def prove(runner: CheckRunner, commit: Commit, commands: Commands) -> Check:
    """The result's parts say which commands later runs leave out, and which may still fail for a while."""
    check = _prove(runner, commit, commands)
    if check.outcome == "failed" and not commands.without_port and runner.planner.mentions(commit, "PORT"):
        other = _prove(runner, commit, commands.replace(without_port=True))
        if not other.is_red or (other.outcome == "failed" and {*other.failures} < {*check.failures}):
            return other.replace(without_port=True)
    return check


def _prove(runner: CheckRunner, commit: Commit, commands: Commands) -> Check:
    commands = commands.replace(waived=())
    while True:
        began = time.monotonic()
        plan = runner.planner.plan(commit, commands)
        first = runner.room.run(plan, watch_files=not commands.verify)
        first = first.replace(runs=tuple(_classified(each, first, plan) for each in first.runs))
        waived = tuple(part for part in first.parts if part.outcome in ("excluded", "pending"))
        excluded = [part for part in waived if part.outcome == "excluded"]
        rewrote = any(each.changed_files and each.part in excluded for each in first.runs)
        must_run_again = rewrote or any(_affects_others(part, plan) for part in excluded)
        commands = commands.replace(waived=(*plan.excluded, *waived))
        if not must_run_again:
            break
    plan = runner.planner.plan(commit, commands)
    seconds = round(time.monotonic() - began, 3)
    run, remarks = runner.confirm(plan, commands, first, Background())
    runner.store.put(plan, run)
    return run.summary(plan).replace(**remarks, seconds=seconds)


def _affects_others(excluded: CheckPart, plan: CheckPlan) -> bool:
    return excluded.kind in ("setup", "build") or _has_fallback(excluded, plan)


def _has_fallback(part: CheckPart, plan: CheckPlan) -> bool:
    return any(each.fallback and each.shell == part.command for each in plan.detection.checks)


def _classified(run: CheckRun, whole: TreeRun, plan: CheckPlan) -> CheckRun:
    part = run.part
    is_detected = part.origin not in (FROM_CONFIG, FROM_PLAN, FROM_SCOUT)
    if is_detected and run.changed_files and part.kind != "build":
        return run.with_outcome("excluded", "it rewrites files")
    if not part.is_red:
        return run
    if is_detected and _may_exclude(run, whole, plan):
        return run.with_outcome("excluded", _reason(run))
    if part.outcome == "failed" and not part.passed and _awaits_the_tasks(part, plan):
        return run.with_outcome("pending", _reason(run))
    return run


def _may_exclude(run: CheckRun, whole: TreeRun, plan: CheckPlan) -> bool:
    """Failing tests are a red baseline. A test command is dropped only if it cannot start, or has a stand-in."""
    part = run.part
    if part.kind == "setup":
        return bool(part.folder)
    if part.kind != "test":
        return True
    if run.failed and part.passed:
        return False
    beside = (each for each in whole.parts if each.kind == "test" and each.folder == part.folder)
    has_stand_in = _has_fallback(part, plan) or (
        not run.failed and any(each.passed for each in beside if each != part)
    )
    has_stand_in = has_stand_in or any(
        each.origin == FROM_SCOUT and each.kind == "test" for each in plan.checks
    )
    return has_stand_in or part.code in _CANNOT_START


def _awaits_the_tasks(part: CheckPart, plan: CheckPlan) -> bool:
    """A plan's Verify may name tests that its tasks will write. A new project has nothing to run at all."""
    if part.origin == FROM_CONFIG:
        return plan.is_empty_project and not shell_commands.only_runs_utilities(part.command, plan.top)
    return part.origin == FROM_PLAN


def _reason(run: CheckRun) -> str:
    last_line = one_line(run.output.rpartition("\n")[2], 120)
    return f"it fails before any work ({last_line})" if last_line else "it fails before any work"
