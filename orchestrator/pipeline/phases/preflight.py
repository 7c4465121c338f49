"""The `plan` state: make sure that a run can work before anything is spent on it."""

import time
from concurrent import futures

from orchestrator.core import advice, events
from orchestrator.core.errors import Refused
from orchestrator.core.stated_commands import stated_commands
from orchestrator.core.text import count, one_line, slug
from orchestrator.core.work import Commit, TickedPlan
from orchestrator.pipeline import documents, gates, plan_ticks
from orchestrator.pipeline.phases import branch_checks, branch_documents, hook_trial
from orchestrator.pipeline.run import Run
from orchestrator.plans.parse import taskmaster
from orchestrator.plans.parse.source import PlanSource
from orchestrator.system.git.branch_names import BranchNames
from orchestrator.system.threads import in_background

_QUICK_SECONDS = 1


def preflight(run: Run) -> None:
    cycle = run.cycle
    progress, repository = cycle.progress, cycle.repository
    if not progress.began:
        workspace = run.open_workspace()
        head = repository.resolve("HEAD")
        fork = repository.branch_tip(progress.opened.start_at) if progress.opened.start_at else head
        if not head or not fork:
            raise Refused("The commit to start from is gone.", advice.run(advice.ABANDON))
        if (commands := stated_commands(run.config, progress)) != progress.checks.stated:
            cycle.record(events.CommandsFixed(commands=commands))
        paths = branch_documents.choose_paths(run, fork)
        tip = branch_documents.first_commit(run, fork, paths)
        # All of this happens while OpenCode starts.
        baseline = in_background(lambda: branch_checks.prove(run, tip))
        starters = sum(not state.finished and not state.needs for state in progress.tasks.values())
        for _ in range(min(starters, run.config.jobs) - workspace.pool.spares()):
            in_background(lambda: workspace.prepare_spare_worktree(tip, commands, run.stop))
        run.announce_models()
        run.require_tool_consent()
        _mention_the_checkout(run)
        if not futures.wait([baseline], _QUICK_SECONDS).done:
            run.user.tell("Installing dependencies, and running the checks before any work …")
        tested = branch_checks.adopt(run, tip, baseline.result(), "before any work")
        proven = commands.replace(scouted=tested.scouted)
        hook_trial.require_passing_hooks(run, proven, fork)
        wanted = run.config.branch.replace("{name}", slug(progress.title, "work"))
        name = BranchNames(repository).reserve(progress.opened.id, wanted)
        inherited = progress.opened.start_at and _start_of_inherited_work(run, fork)
        cycle.record(tested)
        base = repository.current_branch()
        cycle.record(
            events.Began(
                branch=name,
                base_branch=base,
                fork=fork,
                review_from=inherited or tip,
                ticked_plan=_ticked_plan(run, fork),
                plan_file=paths.get("plan"),
            )
        )
    gates.advance(cycle)


def _ticked_plan(run: Run, fork: Commit) -> TickedPlan | None:
    """None unless the plan is a file of the user's that is committed as it was approved."""
    progress = run.cycle.progress
    if not (run.config.tick_plan and progress.opened.plan and progress.plan):
        return None
    tag = PlanSource.unpack(progress.plan.text).beside.get(taskmaster.STATE_FILE, "")
    plan = TickedPlan(
        path=progress.opened.plan, tag=tag, time=time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    )
    if not (committed := plan_ticks.source_in(run.cycle.repository, plan, fork.tree)):
        return None
    if documents.digest(committed.normalised().pack()) != progress.plan.digest:
        # `finish merge` would have to overwrite those changes.
        run.user.tell(
            f"{plan.path} has changes that are not committed, so its tasks are not ticked as they land."
        )
        return None
    return plan


def _mention_the_checkout(run: Run) -> None:
    cycle = run.cycle
    documents_given = {cycle.progress.opened.plan, cycle.progress.opened.spec, cycle.progress.opened.imported}
    if dirty := [path for path in cycle.repository.uncommitted() if path not in documents_given]:
        run.user.tell(
            f"Agents start from your last commit, without your {count(len(dirty), 'uncommitted file')} "
            f"({one_line(', '.join(dirty[:20]), 100)})."
        )
    if not run.open_workspace().runtime.sandbox.enforcer:
        run.user.tell("No sandbox is in force, so the run stops if your checkout or refs change meanwhile.")


def _start_of_inherited_work(run: Run, fork: Commit) -> Commit | None:
    repository = run.cycle.repository
    trunk = repository.branch_tip("main") or repository.branch_tip("master")
    return repository.merge_base(trunk, fork) if trunk else None
