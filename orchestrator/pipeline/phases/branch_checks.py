"""Check a commit that is no task's work: the baseline, the user's own commits, or a merge."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from orchestrator.core import advice, check_report, events
from orchestrator.core.advice import Command
from orchestrator.core.config import AUTO
from orchestrator.core.errors import Misconfigured, Refused
from orchestrator.core.events import Question
from orchestrator.core.text import clip, one_line
from orchestrator.core.work import Check, Commit, Scouted
from orchestrator.pipeline.run import Run

# `approve` and a run with nothing to do load this module, and must be quick. So what runs git and commands
# is imported by the functions that need it.
if TYPE_CHECKING:
    from orchestrator.agents.replies import ScoutReport

_WORKTREE_OWNER = "the scout"
_NOTHING_INSTALLED = (
    f"Since the config sets `verify`, no packages were installed first. `setup: {AUTO}` installs them."
)


@dataclass(frozen=True)
class ProvenBaseline:
    """The result of trying every check on a commit."""

    check: Check
    scouted: Scouted | None
    needs_scout: bool = False
    has_tests: bool = False

    damaged_files: tuple[str, ...] = ()


def check_commit(run: Run, commit: Commit) -> Check:
    """Run the checks that the cycle has adopted on a commit."""
    from orchestrator.pipeline.checks.runner import Background

    results = run.cycle.progress.checks
    background = Background(results.known_red, flaky=results.flaky_tests)
    return run.open_step_context().checks.run(commit, results.commands, background)[0]


def prove(run: Run, commit: Commit) -> ProvenBaseline:
    """Try every check, with what the scout found for these manifests before. No model is asked."""
    from orchestrator.pipeline.checks import baseline, scout

    runner, stated = run.open_step_context().checks, run.cycle.progress.checks.stated
    memory = None
    if not stated.verify:
        memory = scout.ScoutMemory.load(run.cycle.project, runner.planner.manifests_hash(commit))
    commands = stated.replace(scouted=memory.scouted if memory else None)
    check, plan = baseline.prove(runner, commit, commands), runner.planner.plan(commit, commands)
    if stated.verify:
        return ProvenBaseline(check, None)
    # A scout that found nothing is asked again only if the run cannot go on without it.
    may_ask = memory is None or (not memory.scouted and not check.ran_tests) or check.outcome == "broken"
    is_expected = run.cycle.progress.opened.fixes_bugs and bool(check.failures)
    written_setup_failed = check.outcome == "broken" and bool(stated.setup)
    needs_scout = may_ask and not is_expected and not written_setup_failed and scout.is_needed(plan, check)
    return ProvenBaseline(
        check, commands.scouted, needs_scout, scout.has_tests(plan), plan.detection.damaged_files
    )


def adopt(run: Run, commit: Commit, found: ProvenBaseline, when: str) -> events.Tested:
    """Send the scout if need be, say what will be checked, and return once work may build on the commit."""
    for line in found.damaged_files:
        run.user.tell(f"Not checked: {line}")
    if found.needs_scout:
        found = _with_scout(run, commit, found)
    run.open_step_context().check_machine()
    check = found.check
    runner_works = any(part.kind == "test" and part.outcome == "empty" for part in check.parts)
    if found.has_tests and not check.ran_tests and not runner_works and check.outcome != "broken":
        lines = ["This project has tests, and nothing could run them.", *check_report.not_checked(check)]
        raise Misconfigured(
            "\n".join(lines),
            advice.resume("Install what they need, or set `setup` and `verify` in .skillful/config.yaml"),
        )
    require_usable(run, commit, check, when)
    for line in check_report.announcement(check):
        run.user.tell(line)
    return events.Tested(tip=commit, check=check, scouted=found.scouted)


def require_usable(run: Run, commit: Commit, check: Check, when: str) -> None:
    """Return if work may build on this commit."""
    output = clip(check.transcript, 3000)
    progress = run.cycle.progress
    if check.outcome == "broken":
        raise Misconfigured(
            f"The tests could not run {when}:\n{output}",
            advice.resume("Fix that, or set `setup`, `verify` or `copy` in .skillful/config.yaml"),
        )
    # Bugs explain a red baseline, but not a branch that turns red later.
    expected = progress.opened.fixes_bugs and not progress.began
    allowed = expected or run.options.accept_red or check.no_worse_than(progress.checks.known_red)
    if check.outcome == "failed" and not allowed:
        text = f"The tests fail {when}:\n{output}"
        question = Question(
            key=f"red {commit.tree}",
            kind="consent",
            text=f"{text}\nGo on anyway? Work then lands if it breaks nothing more.",
            recommended="no",
            choices=("yes", "no"),
        )
        if run.options.yes or run.user.ask(question) != "yes":
            unprepared = run.config.setup is None and progress.checks.commands.setup == ""
            raise Refused(
                f"{text}\n{_NOTHING_INSTALLED}" if unprepared else text,
                advice.resume(
                    "Commit a fix, or correct `verify` or `setup` in .skillful/config.yaml",
                    otherwise=Command("next", "--accept-red", "to let work land if it breaks nothing more"),
                ),
            )
    for part in check.parts:
        if part.is_red and not part.names_all_failures:
            run.user.tell(
                f"`{part.command}` fails in a way that could hide new failures. Work lands only if it passes."
            )


def _with_scout(run: Run, commit: Commit, found: ProvenBaseline) -> ProvenBaseline:
    from orchestrator.pipeline.checks import scout

    context, stated = run.open_step_context(), run.cycle.progress.checks.stated
    run.user.tell("This project has tests that no rule gets running. A scout is working out the commands …")
    manifests = context.checks.planner.manifests_hash(commit)
    result = scout.search(
        context.repository,
        context.checks,
        commit,
        stated,
        lambda number, refusal: _ask_scout(run, commit, found.check, number, refusal),
    )
    scout.ScoutMemory(manifests=manifests, scouted=result[0] if result else None).save(run.cycle.project)
    if result is None:
        return found
    scouted, check = result
    commands = [f"Set-up: {scouted.setup}"] if scouted.setup else []
    commands += [f"Tests: {command}" for command in scouted.verify]
    run.user.tell(
        "\n  ".join(("The scout's commands work, and are kept until the manifests change.", *commands))
    )
    return ProvenBaseline(check, scouted, has_tests=True)


def _ask_scout(run: Run, commit: Commit, check: Check, number: int, refusal: str) -> "ScoutReport | None":
    from orchestrator.agents.conversation import AgentRequest
    from orchestrator.agents.roles import SCOUT
    from orchestrator.agents.supervisor import AgentFailure

    context, progress = run.open_step_context(), run.cycle.progress
    commands = progress.checks.stated
    key = f"{progress.opened.id}-scout-{commit.tree[:12]}"
    values = {"check": check, "plan": context.checks.planner.plan(commit, commands), "refusal": refusal}
    with context.worktrees.use(_WORKTREE_OWNER, commit) as worktree:
        context.worktrees.prepare(worktree, commit, commands)
        worktree.touched()
        try:
            report = context.agents.ask(
                AgentRequest(
                    key=f"{key}-{number}",
                    role=SCOUT,
                    model=run.announce_models().judge,
                    allowed_paths=context.allowed_paths(worktree),
                    message=lambda resumed: context.prompts.render("scout", resumed=resumed, **values),
                    round=number,
                    resumes=f"{key}-{number - 1}" if number else None,
                    consented_tools=run.require_tool_consent(),
                )
            )
        finally:
            context.worktrees.wipe(worktree, commit)
    context.worktrees.release(_WORKTREE_OWNER)
    if isinstance(report, AgentFailure):
        run.user.tell(f"The scout gave no answer: {one_line(report.reason, 400)}")
        return None
    if report.notes:
        run.user.tell(f"The scout says: {one_line(report.notes, 600)}")
    return report
