"""Check one commit, and make sure of a failure before anybody is blamed for it."""

import hashlib
import threading
import time
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from orchestrator.core.work import FROM_PLAN, Check, CheckPart, Commands, Commit
from orchestrator.pipeline.checks.clean_room import CleanRoom
from orchestrator.pipeline.checks.evidence import MOST_FAILURES, CheckRun, TreeRun
from orchestrator.pipeline.checks.planner import CheckPlan, CheckPlanner
from orchestrator.system import files

REPEATS = 3
"""How often checks that are in doubt are run again, alone, before we call them steady."""
Confirmed = tuple[TreeRun, dict[str, object]]
"""The run that counts, and the fields of its `Check` that say why it is not the first."""


@dataclass(frozen=True)
class Background:
    """What is known beforehand, that bears on whose fault a failure is."""

    known: Check | None = None
    """The branch's accepted failures."""
    base: Commit | None = None
    """What the commit is a change to."""
    flaky: Collection[str] = ()
    """Tests that have been flaky through no task's fault."""
    was_made_flaky: bool = False
    """An earlier try of the same task made a test flaky, so one pass shows nothing."""


class EvidenceStore:
    """Each test's outcome in the runs on this machine, by plan. It is too large for the journal."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._locks: dict[Path, threading.Lock] = defaultdict(threading.Lock)

    def lock(self, plan: CheckPlan) -> threading.Lock:
        """Held while the plan runs, so that work which is stacked on it waits rather than runs it again."""
        return self._locks[self._file(plan)]

    def get(self, plan: CheckPlan) -> TreeRun | None:
        file = self._file(plan)
        return TreeRun.from_json(file.read_bytes()) if file.exists() else None

    def put(self, plan: CheckPlan, run: TreeRun) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        files.write_text(self._file(plan), run.to_json())

    def _file(self, plan: CheckPlan) -> Path:
        key = ascii((plan.commit.tree, plan.setup, plan.command, plan.stated.without_port))
        return self._folder / f"{hashlib.sha256(key.encode()).hexdigest()[:24]}.json"


class CheckRunner:
    """Runs a commit's checks in a clean room."""

    def __init__(self, planner: CheckPlanner, room: CleanRoom, store: EvidenceStore) -> None:
        self.planner = planner
        self.room = room
        self.store = store

    def run(self, commit: Commit, commands: Commands, background: Background) -> tuple[Check, TreeRun]:
        began = time.monotonic()
        plan = self.planner.plan(commit, commands)
        with self.store.lock(plan):
            first = self.run_once(plan, commands)
            run, remarks = self.confirm(plan, commands, first, background)
            self.store.put(plan, run)
        remarks["seconds"] = round(time.monotonic() - began, 3)
        return run.summary(plan).replace(**remarks), run

    def run_once(self, plan: CheckPlan, commands: Commands, alone: bool = False) -> TreeRun:
        return _with_pending(self.room.run(plan, alone=alone), plan, commands)

    def evidence(self, commit: Commit, commands: Commands) -> TreeRun:
        """From an earlier run on this machine, if there was one."""
        plan = self.planner.plan(commit, commands)
        with self.store.lock(plan):
            run = self.store.get(plan)
            if run is None or run.setup_failed:
                run, _ = self.confirm(plan, commands, self.run_once(plan, commands), Background())
                self.store.put(plan, run)
        return run

    def confirm(
        self, plan: CheckPlan, commands: Commands, first: TreeRun, background: Background
    ) -> Confirmed:
        """Repeat what failed with no other check running, to learn whether the commit is at fault."""
        failed = first.new_failures(background.known)
        if not failed and background.was_made_flaky:
            again = self._first_failure(plan.only_tests(), commands, background.known)
            if again and not self._is_flaky_on_base(again, commands, background):
                return first.updated(again), {"made_flaky": True}
        tests_failed = any(part.kind == "test" and part.outcome == "failed" for part in failed)
        if not failed or not (tests_failed or first.overlapped):
            return first, {}
        doubtful = plan if first.setup_failed else plan.only(failed)
        names = {name for part in failed for name in part.failures}
        is_known_flaky = all(part.failures for part in failed) and names <= {*background.flaky}
        for _ in range(REPEATS if is_known_flaky else 1):
            second = self.run_once(doubtful, commands, alone=True)
            if not second.new_failures(background.known):
                break
        else:
            return first.updated(second), {}
        if is_known_flaky:
            return _flaky(first, second)
        return self._explain_unsteady(doubtful, commands, first, second, background)

    def _explain_unsteady(
        self, plan: CheckPlan, commands: Commands, red: TreeRun, green: TreeRun, background: Background
    ) -> Confirmed:
        """The plan failed and then passed. Either two runs collided, or its tests are flaky, perhaps by the work."""
        turns = self.room.turns
        # Runs that were under way when a collision was found need not each prove it again.
        is_explained = red.overlapped and turns.one_at_a_time and not background.was_made_flaky
        again = None if is_explained else self._first_failure(plan, commands, background.known, REPEATS - 1)
        if again is None and red.overlapped:
            turns.one_at_a_time = True
            return red.updated(green), {"collided": True}
        if again is None or self._is_flaky_on_base(again, commands, background):
            return _flaky(red, green)
        return red.updated(again), {"made_flaky": True}

    def _first_failure(
        self, plan: CheckPlan, commands: Commands, known: Check | None, runs: int = REPEATS
    ) -> TreeRun | None:
        for _ in range(runs):
            run = self.run_once(plan, commands, alone=True)
            if run.new_failures(known):
                return run
        return None

    def _is_flaky_on_base(self, red: TreeRun, commands: Commands, background: Background) -> bool:
        if background.base is None:
            return True
        failed = red.new_failures(background.known)
        names = {name for part in failed for name in part.failures}
        plan = self.planner.plan(background.base, commands).only(failed)
        on_base = self._first_failure(plan, commands, background.known, REPEATS + 1)
        return on_base is not None and (not names or bool(names & on_base.tests("failed")))


def _flaky(red: TreeRun, green: TreeRun) -> Confirmed:
    run = red.updated(green)
    return run, {
        "flaky": True,
        "flaky_tests": tuple(sorted(red.tests("failed") - run.tests("failed")))[:MOST_FAILURES],
    }


def _with_pending(run: TreeRun, plan: CheckPlan, commands: Commands) -> TreeRun:
    """A command that has never worked may fail until there are tests, and the plan's while it fails alike."""
    pending = {part.command: part for part in commands.waived if part.outcome == "pending"}

    def marked(each: CheckRun) -> CheckRun:
        before = pending.get(each.part.command)
        if not before or each.part.outcome != "failed" or each.part.passed:
            return each
        is_unchanged = before.origin == FROM_PLAN and _failure(each.part) == _failure(before)
        return (
            each.with_outcome("pending", before.reason) if is_unchanged or not plan.has_test_files else each
        )

    return run.replace(runs=tuple(map(marked, run.runs)))


def _failure(part: CheckPart) -> tuple[int, tuple[str, ...]]:
    return part.code, part.failures
