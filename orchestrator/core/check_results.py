"""The results of a cycle's checks, and the rules for what counts as green."""

from dataclasses import dataclass, field

from orchestrator.core import events, steps, task_outcomes
from orchestrator.core.task_machine import Stage, fire
from orchestrator.core.task_state import BranchReview, WorkState
from orchestrator.core.work import (
    FROM_PLAN,
    Check,
    CheckPart,
    Commands,
    Commit,
    Finding,
    RedAttempt,
    Work,
    critical,
)

SLOW_SUITE_SECONDS = 5.0
_MOST_FAILURES = 20
_IN_A_CLEAN_ROOM = (
    "This ran on a fresh checkout of your work, with only the dependencies that its manifests name."
)


@dataclass
class CheckResults:
    """What the checks have said about each tree of a cycle, and what follows from that for a task."""

    stated: Commands = field(default_factory=Commands)
    """The commands that the config and the plan gave at the last `CommandsFixed` event."""
    commands: Commands = field(default_factory=Commands)
    by_tree: dict[str, Check] = field(default_factory=dict)
    """The results of the whole suite."""
    quick_by_tree: dict[str, Check] = field(default_factory=dict)
    baseline: Check | None = None
    """The result before any work."""
    last_red: Check | None = None
    """The branch's result when it last failed."""
    tip_tree: str = ""
    flaky_tests: set[str] = field(default_factory=set)
    collided: bool = False
    """Whether runs of the checks have disturbed each other, so that they now run one at a time."""

    @property
    def at_tip(self) -> Check | None:
        return self.by_tree.get(self.tip_tree)

    @property
    def known_red(self) -> Check | None:
        """The branch's own failing tests. It only has any where the user accepted a red baseline."""
        return self.at_tip if self.at_tip and self.at_tip.outcome == "failed" else None

    @property
    def suite_is_slow(self) -> bool:
        """Whether running only a task's own tests would save much. A red branch needs whole runs to compare."""
        parts = self.at_tip.parts if self.at_tip and self.at_tip.outcome == "passed" else ()
        tests = sum(part.seconds for part in parts if part.kind == "test")
        others = sum(part.seconds for part in parts if part.kind != "test")
        return not self.last_red and tests > max(SLOW_SUITE_SECONDS, others)

    def for_work(self, state: WorkState) -> Check | None:
        """A quick result is enough for a review, but in the merge queue only the whole suite counts."""
        assert state.work
        tree = state.work.head.tree
        quick = None if state.stage is Stage.MERGE_QUEUE else self.quick_by_tree.get(tree)
        return self.by_tree.get(tree, quick)

    def known_for(self, work: Work) -> Check | None:
        """The result that shows which tests failed before this work, or None if the branch was never red.

        The base's own result is preferred, because the branch may have been fixed since the work began.
        """
        return self.by_tree.get(work.base.tree, self.last_red) if self.last_red else None

    def fault(self, state: WorkState) -> Finding | None:
        """Why the checks of this work are not green. None if they are, or have yet to run."""
        assert state.work
        check = self.for_work(state)
        if check is None:
            return None
        if check.made_flaky:
            detail = "These checks pass in some runs and fail in others. Without the work they are steady."
            return critical("The work makes tests flaky", f"{detail}\n{check.transcript}")
        is_excused = check.no_worse_than(self.known_for(state.work)) and not check.fails_in(state.files)
        if check.is_red and not is_excused:
            return critical(_title(check), f"{check.transcript}\n\n{_IN_A_CLEAN_ROOM}")
        base = self.by_tree.get(state.work.base.tree)
        if base and base.ran_tests and not check.ran_tests and not check.quick:
            return critical("No test ran, although the branch has tests", check.output)
        if pending := self._overdue(state):
            commands = ", ".join(f"`{part.command}`" for part in pending)
            return critical(f"{commands} still fails, although every task has finished", check.output)
        return None

    def _overdue(self, state: WorkState) -> tuple[CheckPart, ...]:
        """The plan's commands that still do not work, once every task of the plan has landed."""
        if not isinstance(state, BranchReview) or state.lacks_skipped_tasks or not state.work:
            return ()
        check = self.by_tree.get(state.work.head.tree)
        return (
            tuple(part for part in check.with_outcome("pending") if part.origin == FROM_PLAN) if check else ()
        )

    def is_tested(self, state: WorkState) -> bool:
        """Whether the checks have given their answer on this work, be it green or red."""
        assert state.work
        work, testing = state.work, state.testing
        if (check := self.for_work(state)) is None:
            return False
        if check.quick:
            return testing.compared_patch == work.patch_hash or self.fault(state) is not None
        # Green work must also be compared with its base, to find lost tests, and a bug fix needs a test that
        # fails without it. Red work needs neither.
        needs_comparing = bool(check.parts) and work.base.tree != work.head.tree
        is_compared = not needs_comparing or testing.compared == (work.base.tree, work.head.tree)
        is_proven = not state.is_bug_fix or testing.proven_patch == work.patch_hash
        return (is_compared and is_proven) or self.fault(state) is not None

    # What the journal's events do to the results.

    def set_commands(self, commands: Commands) -> None:
        self.stated = self.commands = commands
        self.by_tree.clear()
        self.quick_by_tree.clear()

    def record_branch(self, event: events.Tested) -> None:
        self.by_tree[event.tip.tree] = event.check
        self.baseline = self.baseline or event.check
        self.commands = self.commands.replace(
            scouted=event.scouted, without_port=self.commands.without_port or event.check.without_port
        )
        self._note_unsteadiness(event.check)

    def move_tip(self, tip: Commit) -> None:
        self.tip_tree = tip.tree
        self.last_red = self.known_red or self.last_red
        if (check := self.at_tip) is None:
            return
        self.commands = self.commands.replace(waived=check.with_outcome("excluded", "pending"))
        if check.command and check.ran_tests and not check.parts and not self.stated.verify:
            # The first release proved only this command, so a cycle that it began goes on with that one.
            self.commands = self.commands.replace(verify=(check.command,))

    def record_work(self, state: WorkState, step: steps.Verify, outcome: steps.Checked) -> None:
        # A tree that two tasks reached at once keeps its first result: something may have landed on it.
        results = self.quick_by_tree if outcome.check.quick else self.by_tree
        kept = results.setdefault(step.work.head.tree, outcome.check)
        self._note_unsteadiness(outcome.check)
        state.testing.was_made_flaky |= outcome.check.made_flaky
        if not outcome.check.is_red or outcome.check.no_worse_than(step.known):
            _note_comparison(state, step, outcome)
        elif kept is not outcome.check and not self.fault(state):
            # The tree was green for other work, but this run was red and so compared nothing.
            task_outcomes.reject(state, critical(_title(outcome.check), outcome.check.transcript))
            return
        if step.prove and not outcome.unproven:
            state.testing.proven_patch = step.work.patch_hash
        elif step.prove and not self.fault(state):
            task_outcomes.reject(state, critical("No test shows that the bug is fixed", outcome.unproven))

    def forget_all_red(self) -> None:
        """The user may have fixed what made the checks fail, outside the tree."""
        self.quick_by_tree = {tree: check for tree, check in self.quick_by_tree.items() if not check.is_red}
        for tree, check in list(self.by_tree.items()):
            if check.is_red and tree != self.tip_tree:
                del self.by_tree[tree]

    def forget_after_edit(self, work: Work) -> None:
        """Discard a red result, so that the checks run again even if a fix round has changed nothing.

        The failure may have had a temporary cause.
        """
        if (quick := self.quick_by_tree.get(work.head.tree)) and quick.is_red:
            del self.quick_by_tree[work.head.tree]
        check = self.by_tree.get(work.head.tree)
        if not check or work.head.tree == self.tip_tree or check.no_worse_than(self.known_for(work)):
            return
        # The first release kept its failures, and its journals must give the states that it saw.
        if check.outcome == "broken" or (check.outcome == "failed" and check.parts):
            del self.by_tree[work.head.tree]

    def _note_unsteadiness(self, check: Check) -> None:
        self.flaky_tests.update(check.flaky_tests)
        self.collided = self.collided or check.collided

    # What the results do to a task.

    def reject_if_red(self, state: WorkState) -> None:
        """Note green work for its dependents, and send red work back."""
        if state.running or not state.work or not self.is_tested(state):
            return
        fault = self.fault(state)
        if fault is None:
            state.testing.last_green = state.work
            return
        # In the merge queue a red tree may be the fault of the work ahead of it, until that has landed.
        if state.stage is not Stage.MERGE_QUEUE or state.work.base.tree == self.tip_tree:
            check, base = self.for_work(state), self.by_tree.get(state.work.base.tree)
            assert check
            gained = check.passed - base.passed if base else 0
            attempt = RedAttempt(
                work=state.work, failures=check.failures[:_MOST_FAILURES], tests_gained=gained
            )
            task_outcomes.checks_failed(state, fault, attempt)

    def update_stage(self, state: WorkState) -> None:
        """Move a task whose stage no longer matches the results of its checks.

        Results are stored by tree, so they can appear or be discarded when no step of this task has run.
        """
        if state.running:
            return
        if state.stage is Stage.TESTING and self._overdue(state):
            self.reject_if_red(state)
        elif state.stage is Stage.TESTING and self.is_tested(state):
            fire(state, "tested")
        elif state.stage is Stage.REVIEWING and not self.is_tested(state):
            fire(state, "results_discarded")
        elif state.stage is Stage.MERGE_QUEUE and self._has_unaccepted_losses(state):
            fire(state, "lost_tests")

    def _has_unaccepted_losses(self, state: WorkState) -> bool:
        """Approved work may lose tests on a newer base, which its reviewer never saw."""
        return bool(state.unaccepted_losses) and self.is_tested(state) and not self.fault(state)


def _note_comparison(state: WorkState, step: steps.Verify, outcome: steps.Checked) -> None:
    testing = state.testing
    testing.compared = None if outcome.check.quick else (step.work.base.tree, step.work.head.tree)
    testing.compared_patch = step.work.patch_hash
    # The old tests run once for each change, not after each rebase, so what they showed still holds.
    earlier = () if step.is_new_change else [loss for loss in testing.losses if loss.kind == "fails"]
    testing.losses = tuple({loss.key: loss for loss in (*earlier, *outcome.losses)}.values())
    if step.is_new_change:
        testing.passing_without_change = outcome.passing_without_change
        testing.fails_without_change = outcome.fails_without_change


def _title(red: Check) -> str:
    only_tests = all(part.kind == "test" for part in red.parts if part.is_red)
    subject = "The tests" if only_tests else "The checks"
    return f"{subject} could not run" if red.outcome == "broken" else f"{subject} fail"
