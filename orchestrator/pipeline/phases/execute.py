"""The `executing` and `review` states: run the task graph, and say why it stopped if it did."""

import shlex

from orchestrator.core import advice, events, guidance, steps
from orchestrator.core.advice import Command
from orchestrator.core.errors import Refused
from orchestrator.core.progress import Progress
from orchestrator.core.readiness import readiness
from orchestrator.core.stated_commands import stated_commands
from orchestrator.core.text import count
from orchestrator.pipeline import documents, jobs
from orchestrator.pipeline.cycle import Cycle
from orchestrator.pipeline.phases import branch_checks, branch_documents, write_plan
from orchestrator.pipeline.plan_edits import PlanEdits
from orchestrator.pipeline.run import Run
from orchestrator.pipeline.steps import land


def execute(run: Run) -> bool:
    """Returns True once all work has finished, and False after one task of `--step`."""
    cycle, progress = run.cycle, run.cycle.progress
    for step in list(progress.running.values()):
        if isinstance(step, steps.Land):
            land.land(cycle, step)
    while True:
        run.carry_out_requests()
        write_plan.require_approved_plan(run)
        _adopt_the_plans_commands(run)
        _take_in_users_commits(run)
        branch_documents.commit_edited_plan(run)
        if all(state.finished for state in progress.all_work):
            return True
        events_before, blocked_before = progress.length, _blocked_ids(progress)
        if progress.running or _can_work(progress):
            _run_task_loop(run)
            if run.options.step and _blocked_ids(progress) - blocked_before:
                raise _blocked(cycle)
            if run.options.step and _can_work(progress):
                return False
        if progress.length == events_before and not documents.plan_was_edited(cycle):
            if progress.question:
                run.ask_once(progress.question)
            elif not write_plan.replan_blocked_task(run):
                raise _blocked(cycle)


def _run_task_loop(run: Run) -> None:
    land.require_not_checked_out(run.cycle)
    models, consented_tools = run.announce_models(), run.require_tool_consent()
    from orchestrator.pipeline.task_loop import TaskLoop  # a blocked run ends without loading the agents

    loop = TaskLoop(
        run.cycle,
        run.open_executor(),
        models,
        consented_tools,
        run.open_workspace().runtime.dispatches.provider_is_failing,
        run.carry_out_requests,
        PlanEdits(run.cycle, approve_automatically=run.options.yes),
        run.stop,
        overlap=run.config.overlap,
        one_task=run.options.step,
        unattended=run.options.yes,
    )
    with run.user.watching():
        loop.run()


def _adopt_the_plans_commands(run: Run) -> None:
    """Use an edited plan's Verify and Setup commands. They were shown when the plan was approved."""
    progress = run.cycle.progress
    fixed, now = progress.checks.stated, stated_commands(run.config, progress)
    planned = {"planned_verify": now.planned_verify, "planned_setup": now.planned_setup}
    if (commands := fixed.replace(**planned)) != fixed:
        run.cycle.record(events.CommandsFixed(commands=commands))


def _take_in_users_commits(run: Run) -> None:
    """Commits that the user made on the cycle's branch are tested, and then built on."""
    cycle = run.cycle
    progress, repository, branch = cycle.progress, cycle.repository, cycle.began.branch
    assert progress.tip
    if stated_commands(run.config, progress) != progress.checks.stated:
        changed = "`verify` or `setup` has changed since this run began, and the old commands still hold."
        run.tell_once(
            cycle.wording.message(changed, advice.run(Command("approve", purpose="to adopt the new ones")))
        )
    tip = repository.branch_tip(branch)
    if tip is None:
        tip = progress.tip
        repository.move_branch(branch, tip, None)
    if tip == progress.tip and progress.tip_check:
        if progress.tip_check.outcome == "failed" and not progress.tip_check.parts:
            # The first release named the accepted failures differently, so they are read again.
            cycle.record(events.Tested(tip=tip, check=branch_checks.check_commit(run, tip)))
        return
    lost = [
        state.id
        for state in progress.tasks.values()
        if state.landed_commit and not repository.contains(tip.commit, state.landed_commit)
    ]
    if lost:
        put_back = f"Put it back with `git branch -f {shlex.quote(branch)} {progress.tip.commit[:12]}`"
        raise Refused(
            f"{branch} no longer holds the commits of these landed tasks: {', '.join(lost)}.",
            advice.resume(put_back, otherwise=advice.ABANDON),
        )
    when = f"on {branch} at its latest commit"
    if progress.tip_check is None:  # the commands have changed
        cycle.record(branch_checks.adopt(run, tip, branch_checks.prove(run, tip), when))
        return
    check = progress.checks.by_tree.get(tip.tree) or branch_checks.check_commit(run, tip)
    branch_checks.require_usable(run, tip, check, when)
    cycle.record(events.Tested(tip=tip, check=check, scouted=progress.checks.commands.scouted))


def _can_work(progress: Progress) -> bool:
    return bool(readiness(progress).unlanded_dependencies)


def _blocked_ids(progress: Progress) -> set[str]:
    return {state.id for state in progress.all_work if state.status == "blocked"}


def _blocked(cycle: Cycle) -> Refused:
    progress = cycle.progress
    landed = sum(state.status == "landed" for state in progress.tasks.values())
    lines = [
        f"Blocked, with {landed} of {count(len(progress.tasks), 'task')} landed on {cycle.began.branch}."
    ]
    blocked_by = readiness(progress).blocked_by
    for state in progress.all_work:
        if state.status != "blocked":
            continue
        lines.append(f"- {state.name} is blocked: {state.blocked_reason}")
        dependents = (progress.tasks[each] for each, blockers in blocked_by.items() if state.id in blockers)
        if held_back := [each.id for each in dependents if not each.finished]:
            lines.append(f"  It holds back: {' '.join(held_back)}")
        if state.work and state.work.patch_hash:
            lines.append(f"  Its work is kept: git show {jobs.work_ref(progress.opened.id, state.id)}")
        if left_out := state.implementation.left_out:
            lines += [f"  Not committed: {line}" for line in left_out.lines]
    return Refused("\n".join(lines), guidance.next_action(progress))
