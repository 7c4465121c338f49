"""Run a plan once, on a commit, in a worktree that no agent has written to."""

import os
import tempfile
import time
from pathlib import Path

from orchestrator.core.text import clip, printable
from orchestrator.core.work import OUTPUT_LIMIT, CheckPart, Commit
from orchestrator.pipeline.checks import evidence
from orchestrator.pipeline.checks.evidence import CheckRun, TreeRun
from orchestrator.pipeline.checks.planner import CheckPlan, CheckPlanner
from orchestrator.pipeline.checks.turns import Turns
from orchestrator.pipeline.setup.installer import SetupFailure
from orchestrator.pipeline.setup.worktrees import WorktreeSetup
from orchestrator.system import files
from orchestrator.system.git.worktree import Worktree
from orchestrator.toolchains import results

_LARGEST_REPORT = 256 * files.MEGABYTE
_MOST_OUTPUT_FILES = 200


class CleanRoom:
    """Each run starts from the commit's files, the `copy` files, and what set-up makes from those."""

    def __init__(self, worktrees: WorktreeSetup, planner: CheckPlanner, turns: Turns) -> None:
        self._worktrees = worktrees
        self._planner = planner
        self.turns = turns

    def run(
        self, plan: CheckPlan, commit: Commit | None = None, alone: bool = False, watch_files: bool = False
    ) -> TreeRun:
        """With `commit`, that one's files are checked, with the dependencies of the plan's own commit."""
        commit = commit or plan.commit
        if not plan.checks and not plan.setup:
            return TreeRun()
        with self.turns.take(alone) as turn, self._worktrees.clean_room(commit) as room:
            failure = self._worktrees.prepare_clean_room(room, plan, commit)
            # The set-up that a plan states for a new project cannot work until a task has made the project.
            if failure and not plan.is_empty_project:
                runs = [_failed_setup(failure)]
            else:
                runs = [self._timed(room, plan, commit, check, watch_files) for check in plan.checks]
            output_files = tuple(room.untracked()[:_MOST_OUTPUT_FILES])
        return TreeRun(runs=tuple(runs), output_files=output_files, overlapped=turn.overlapped)

    def _timed(
        self, room: Worktree, plan: CheckPlan, commit: Commit, check: CheckPart, watch_files: bool
    ) -> CheckRun:
        began = time.monotonic()
        if check.kind == "test":
            run = self._run_tests(room, plan, commit, check)
        else:
            run = self._run_other(room, check, watch_files)
        part = run.part.replace(seconds=round(time.monotonic() - began, 2))
        return run.replace(part=part)

    def _run_other(self, room: Worktree, check: CheckPart, watch_files: bool) -> CheckRun:
        before = room.modified() if watch_files else []
        done = self._worktrees.run(room, check.command)
        outcome = "broken" if done.timed_out else "failed" if done.code else "passed"
        return CheckRun(
            part=check.replace(outcome=outcome, code=done.code),
            output=clip(printable(done.output).strip(), OUTPUT_LIMIT),
            changed_files=watch_files and room.modified() != before,
        )

    def _run_tests(self, room: Worktree, plan: CheckPlan, commit: Commit, check: CheckPart) -> CheckRun:
        tree = self._planner.top(commit.tree).tree
        folder = Path(tempfile.mkdtemp(prefix="reports-", dir=room.scratch))
        environment = {**os.environ, **self._worktrees.variables(room, plan)}
        request = results.request_reports(check.command, tree.paths, tree.text, str(folder), environment)
        for name, text in request.files.items():
            files.write_text(folder / name, text)
        for report in _matching(room.path, request.tree_reports):
            report.unlink()
        done = self._worktrees.run(room, request.command, request.variables)
        written = [*_matching(folder, ("**/*",)), *_matching(room.path, request.tree_reports)]
        reports = {str(path): self._read_report(path) for path in written}
        found = results.read(printable(done.output), reports, str(room.path))
        asked_for_reports = request.command != check.command or request.variables
        if asked_for_reports and done.code and not done.timed_out and found.evidence == "unreadable":
            # An old runner may have refused our options before it ran anything.
            done = self._worktrees.run(room, check.command)
            found = results.read(printable(done.output), {}, str(room.path))
        return evidence.read_command(plan, check, done, found)

    def _read_report(self, path: Path) -> bytes:
        """A test's name may hold a secret. A report that is cut off reads as damaged."""
        with path.open(encoding="utf-8", errors="surrogateescape", newline="") as report:
            text = report.read(min(path.stat().st_size, _LARGEST_REPORT))
        return self._worktrees.mask(text).encode(errors="surrogateescape")


def _failed_setup(failure: SetupFailure) -> CheckRun:
    command, done = failure
    part = CheckPart(
        command=command.shell, kind="setup", folder=command.folder, outcome="broken", code=done.code
    )
    return CheckRun(part=part, output=clip(printable(done.output).strip(), OUTPUT_LIMIT))


def _matching(folder: Path, patterns: tuple[str, ...]) -> list[Path]:
    """Plain files only: the tests could have left a link to any of the user's."""
    found = (path for pattern in patterns for path in folder.glob(pattern))
    return [path for path in dict.fromkeys(found) if path.is_file() and path.resolve() == path]
