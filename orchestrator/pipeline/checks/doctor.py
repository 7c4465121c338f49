"""The part of `doctor` that says what will and will not be checked, and that tries it."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from orchestrator.agents.runtime import hidden_paths
from orchestrator.core import check_report
from orchestrator.core.config import AUTO, Config
from orchestrator.core.errors import Misconfigured
from orchestrator.core.stated_commands import stated_commands
from orchestrator.core.text import clip, count, one_line
from orchestrator.core.work import FROM_CONFIG, CheckPart, Commands, Commit
from orchestrator.pipeline.checks import baseline, scout
from orchestrator.pipeline.checks.machine import CheckMachine
from orchestrator.pipeline.checks.planner import CheckPlan, CheckPlanner
from orchestrator.system import app_folders, processes, run_folder
from orchestrator.system.copies import Copies
from orchestrator.system.git.repository import Repository
from orchestrator.system.git.worktree_pool import WorktreePool
from orchestrator.system.project import Project
from orchestrator.system.sandbox.runner import BASH, Sandbox
from orchestrator.toolchains import commands as shell_commands

_NONE_FOUND = "none found, so work would land unverified until there are some"
_SCOUT_FIRST = (
    "A run will ask a scout how to run them, and stop if no test can run. Or set `verify` yourself."
)


class _TrialProject(Project):
    """The same checkout with a record of its own, so that a trial shares no worktree with a run."""

    def record(self, *names: str) -> str:
        return super().record("doctor", *names)


def describe(project: Project, config: Config) -> str:
    """Raises Misconfigured where it is plain, without running anything, that no test would run."""
    repository = Repository(project.root)
    if not (head := project.git_dir and repository.resolve("HEAD")):
        return _NONE_FOUND
    Copies(repository, config.copied)  # refuses a `copy` that names nothing
    planner = CheckPlanner(repository)
    plan = planner.plan(head, _commands(project, config, planner, head))
    if not plan.setup:
        _require_programs(plan, Path(project.root))
    lines = [f"{'set-up':7}{each.shell}" for each in plan.setup]
    lines += [f"{check.kind:7}{check.command}  (from {check.origin})" for check in plan.checks]
    lines += [f"Not checked: {line}" for line in _not_planned(plan)]
    if (
        not plan.is_written
        and scout.has_tests(plan)
        and not any(check.kind == "test" for check in plan.checks)
    ):
        raise Misconfigured("\n".join(("no known command runs this project's tests", *lines, _SCOUT_FIRST)))
    if not plan.checks:
        return "\n".join((_NONE_FOUND, *lines))
    heading = f"{count(len(plan.checks), 'check')}, not tried yet: `orchestrate doctor --run` tries them"
    return "\n".join((heading, *lines))


def try_out(project: Project, config: Config) -> str:
    """Prove the checks on the last commit, as a run would. Raises Misconfigured where a run would stop."""
    repository = Repository(project.root)
    if not (head := project.git_dir and repository.resolve("HEAD")):
        return _NONE_FOUND
    with trial_machine(project, config) as machine:
        runner = machine.runner(threading.Event())
        commands = _commands(project, config, runner.planner, head)
        check, plan = baseline.prove(runner, head, commands), runner.planner.plan(head, commands)
    lines = [_result(part) for part in check.with_outcome("passed", "failed", "empty", "broken")]
    lines += [f"Not checked: {line}" for line in (*check_report.not_checked(check), *_not_adopted(plan))]
    if not plan.is_written and scout.is_needed(plan, check):
        lines.append(f"Some tests did not run. {_SCOUT_FIRST}")
    if check.outcome in ("failed", "broken"):
        raise Misconfigured(
            "\n".join(("they fail on your last commit", *lines, clip(check.transcript, 2000)))
        )
    if not plan.is_written and scout.has_tests(plan) and not check.ran_tests:
        raise Misconfigured("\n".join(("no test ran", *lines)))
    return "\n".join(("they pass on your last commit" if check.outcome == "passed" else _NONE_FOUND, *lines))


@contextmanager
def trial_machine(project: Project, config: Config) -> Iterator[CheckMachine]:
    """Runs checks as a cycle would, with no OpenCode, in worktrees that are removed afterwards."""
    repository = Repository(project.root)
    app_folders.make_all_private()
    with run_folder.temporary() as folder:
        sandbox = Sandbox(
            folder, config.sandbox, repository.root, hidden=hidden_paths(repository.root, config)
        )
        trial, outside_home = (
            _TrialProject(project.root, project.git_dir),
            sandbox.hides_settings_above_worktrees(),
        )
        pool = WorktreePool(trial, repository, folder, config.jobs, outside_home)
        try:
            copies, head = Copies(repository, config.copied), repository.resolve("HEAD")
            yield CheckMachine(repository, pool, sandbox, copies, folder, config, lambda: head)
        finally:
            pool.clear()


def _commands(project: Project, config: Config, planner: CheckPlanner, head: Commit) -> Commands:
    memory = None if config.verify else scout.ScoutMemory.load(project, planner.manifests_hash(head))
    return stated_commands(config, None).replace(scouted=memory.scouted if memory else None)


def _result(part: CheckPart) -> str:
    words = {"empty": "found no tests", "broken": "could not run"}.get(part.outcome, part.outcome)
    tests = f", {count(part.passed, 'test')}" if part.passed and part.outcome == "passed" else ""
    return f"{part.kind:7}{part.command}: {words}{tests}"


def _not_planned(plan: CheckPlan) -> Iterator[str]:
    yield from (f"{command}: `verify` leaves it out" for command in plan.left_out)
    if not plan.is_written:
        yield from (
            f"the tests in {folder}/: no known command runs them" for folder in plan.detection.unreached_tests
        )
    yield from _not_adopted(plan)


def _not_adopted(plan: CheckPlan) -> Iterator[str]:
    yield from plan.detection.damaged_files
    for each in plan.detection.not_adopted:
        yield f"{one_line(each.command, 100)} (from {each.origin}): {each.reason}"


def _require_programs(plan: CheckPlan, root: Path) -> None:
    """With no set-up to install it, the program that a written command starts must be there already."""
    for check in plan.checks:
        first = next(iter(shell_commands.programs(check.command, plan.top)), None)
        if check.origin != FROM_CONFIG or not first or not first.typed.words:
            continue
        program = first.typed.words[0]
        look_up = [BASH, "-c", 'command -v -- "$0"', program]
        if re.fullmatch(r"[\w.-]+", program) and program != "uv" and processes.run(look_up, root, 10).code:
            raise Misconfigured(
                f"`verify` runs {program}, which is not on PATH. Correct it in .skillful/config.yaml, "
                f"or add `setup: {AUTO}` if the project's packages bring it."
            )
