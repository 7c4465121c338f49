"""When tests exist and no rule gets them running, an agent works out the commands, and we prove them."""

from collections.abc import Callable
from pathlib import Path

from orchestrator.agents.replies import ScoutReport
from orchestrator.core.stored import Stored
from orchestrator.core.text import clip, printable
from orchestrator.core.work import FROM_SCOUT, Check, Commands, Commit, Scouted
from orchestrator.pipeline.checks import baseline
from orchestrator.pipeline.checks.planner import CheckPlan
from orchestrator.pipeline.checks.runner import CheckRunner
from orchestrator.system import files
from orchestrator.system.git.repository import Repository
from orchestrator.system.project import Project
from orchestrator.toolchains import commands as shell_commands
from orchestrator.toolchains import registry

TRIES = 2
_NO_LANGUAGE = "}{ )( this is not valid in any language\n"


class ScoutMemory(Stored):
    """What the scout found for a set of manifests. None if it found nothing that works."""

    manifests: str
    scouted: Scouted | None

    @classmethod
    def load(cls, project: Project, manifests: str) -> "ScoutMemory | None":
        try:
            memory = cls.from_json(_memory_file(project).read_bytes())
        except (FileNotFoundError, ValueError):
            return None  # the scout is simply asked again
        return memory if memory.manifests == manifests else None

    def save(self, project: Project) -> None:
        _memory_file(project).parent.mkdir(parents=True, exist_ok=True)
        files.write_text(_memory_file(project), self.to_json())


def _memory_file(project: Project) -> Path:
    return Path(project.record("scout.json"))


def has_tests(plan: CheckPlan) -> bool:
    """Whether the project has tests of its own, going by what detection saw."""
    found = plan.detection
    has_runner = any(check.kind == "test" for check in found.checks)
    return bool(found.unreached_tests) or (has_runner and plan.has_test_files)


def is_needed(plan: CheckPlan, check: Check) -> bool:
    """Whether some tests exist that the baseline did not get running."""
    if not has_tests(plan):
        return False
    tests = [part for part in check.parts if part.kind == "test"]
    working = {part.folder for part in tests if part.outcome == "passed" or part.passed}
    not_working = [part for part in tests if part.is_red or part.outcome == "excluded"]
    setup_failed = any(part.kind == "setup" for part in check.parts)
    return (
        not working
        or setup_failed
        or bool(check.unreached_tests)
        or any(part.folder not in working for part in not_working)
    )


def search(
    repository: Repository,
    runner: CheckRunner,
    commit: Commit,
    commands: Commands,
    ask: Callable[[int, str], ScoutReport | None],
) -> tuple[Scouted, Check] | None:
    """`ask` is given the number of the try, and why the last one was refused."""
    refusal = ""
    for number in range(TRIES):
        report = ask(number, refusal)
        verify = tuple(filter(None, (printable(each).strip() for each in report.verify))) if report else ()
        setup = printable(report.setup or "").strip() if report else ""
        if not verify and not setup:
            return None
        scouted = Scouted(setup=setup or None, verify=verify)
        proved = _prove(repository, runner, commit, commands.replace(scouted=scouted))
        if isinstance(proved, Check):
            return scouted, proved
        refusal = proved
    return None


def _prove(repository: Repository, runner: CheckRunner, commit: Commit, commands: Commands) -> Check | str:
    """The baseline with the scout's commands, or why they are refused."""
    assert commands.scouted
    plan = runner.planner.plan(commit, commands)
    for command in filter(None, (commands.scouted.setup, *commands.scouted.verify)):
        if shell_commands.publishes_or_rewrites(command, plan.top):
            return f"`{command}` publishes something or rewrites files."
    check = baseline.prove(runner, commit, commands)
    own = [part for part in check.parts if part.origin == FROM_SCOUT]
    # Some failing tests beside passing ones are the project's red baseline, not the command's fault.
    if check.outcome == "broken" or any(part.is_red and not (part.passed and part.failures) for part in own):
        return f"On a fresh checkout it fails:\n{clip(check.transcript, 3000)}"
    if not check.ran_tests:
        return "No test ran."
    for part in own:
        if part.kind == "test" and not part.passed and not _can_fail(repository, runner, plan.only([part])):
            return f"`{part.command}` passes even when every test file is damaged, so it does not run them."
    return check


def _can_fail(repository: Repository, runner: CheckRunner, plan: CheckPlan) -> bool:
    """For a runner whose results we cannot read, this is the only sign that it runs the tests at all."""
    tests = list(filter(registry.is_test, plan.top.files))
    damaged = repository.with_files(
        plan.commit.tree, dict.fromkeys(tests, repository.write_blob(_NO_LANGUAGE))
    )
    run = runner.room.run(plan, repository.checkpoint(damaged, plan.commit))
    return any(part.is_red for part in run.parts)
