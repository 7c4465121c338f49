"""What one run of a plan showed, test by test. The journal gets only its summary, a `Check`."""

import posixpath
from collections.abc import Iterable

from msgspec import field

from orchestrator.core.stored import Stored
from orchestrator.core.text import clip
from orchestrator.core.work import FROM_PLAN, OUTPUT_LIMIT, Check, CheckOutcome, CheckPart, PartOutcome
from orchestrator.pipeline.checks.planner import CheckPlan
from orchestrator.system.processes import ProcessResult
from orchestrator.toolchains import commands, registry
from orchestrator.toolchains.reports import Outcome
from orchestrator.toolchains.results import RunResults

MOST_FAILURES = 500
"""More failing tests than this are not compared by name, so that the journal stays small."""


class CheckRun(Stored):
    """One command's result, with the outcome of each test that it named."""

    part: CheckPart
    output: str = ""
    tests: dict[str, Outcome] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    """The file of each test, where the runner names it."""
    failed: int = 0
    names_every_test: bool = False
    changed_files: bool = False
    """Whether it rewrote tracked files. Only a run on the baseline looks."""

    def with_outcome(self, outcome: PartOutcome, reason: str = "") -> "CheckRun":
        part = self.part.replace(outcome=outcome, reason=reason)
        return self.replace(part=part)


class TreeRun(Stored):
    """The results of a plan's commands. If set-up failed, that is the only one."""

    runs: tuple[CheckRun, ...] = ()
    output_files: tuple[str, ...] = ()
    overlapped: bool = False
    """Whether the checks of another tree were running at the same time."""

    @property
    def parts(self) -> tuple[CheckPart, ...]:
        return tuple(run.part for run in self.runs)

    @property
    def setup_failed(self) -> bool:
        return any(part.kind == "setup" and part.is_red for part in self.parts)

    def tests(self, outcome: Outcome) -> set[str]:
        return {name for run in self.runs for name, found in run.tests.items() if found == outcome}

    def new_failures(self, known: Check | None) -> list[CheckPart]:
        return [part for part in self.parts if part.is_red and not part.is_excused_by(known)]

    def updated(self, later: "TreeRun") -> "TreeRun":
        """With the results of the commands that were run again."""
        if later.setup_failed or self.setup_failed:
            return later
        newer = {run.part.command: run for run in later.runs}
        return TreeRun(
            runs=tuple(newer.get(run.part.command, run) for run in self.runs), output_files=self.output_files
        )

    def summary(self, plan: CheckPlan) -> Check:
        ran = [run for run in self.runs if run.part.outcome not in ("excluded", "pending")]
        shown = [run for run in self.runs if run.part.is_red] or [
            r for r in self.runs if r.part.outcome != "excluded"
        ]
        limit = OUTPUT_LIMIT if any(run.part.is_red for run in shown) else OUTPUT_LIMIT // 6
        outputs = [(run.part.command, clip(run.output, limit // len(shown))) for run in shown]
        output = "\n".join(f"$ {command}\n{text}" for command, text in outputs)
        has_own_line = len(ran) == 1 and shown == ran
        # The plan's Verify often repeats the project's tests under another runner, which gives them other names.
        from_plan = [run for run in ran if run.part.origin == FROM_PLAN]
        from_project = [run for run in ran if run.part.origin != FROM_PLAN]
        return Check(
            outcome=_overall(self.parts),
            command=" && ".join(run.part.command for run in ran) or None,
            output=(outputs[0][1] if has_own_line else output)
            or ("" if shown else "There is no check to run."),
            passed=max(_count_passed(from_plan), _count_passed(from_project)),
            failures=tuple(dict.fromkeys(name for run in ran for name in run.part.failures)),
            output_files=self.output_files,
            left_out=plan.left_out,
            unreached_tests=() if plan.is_written else plan.detection.unreached_tests,
            parts=(*self.parts, *(part for part in plan.excluded if part not in self.parts)),
        )


def read_command(plan: CheckPlan, check: CheckPart, done: ProcessResult, found: RunResults) -> CheckRun:
    """A failure that the runner reports is red whatever the exit code says."""
    outcome: PartOutcome = "failed" if done.code or found.failed else "passed"
    if done.timed_out:
        outcome = "broken"
    elif found.nothing_ran and not (done.code and _has_test_files(plan, check.folder)):
        outcome = "empty"  # some runners fail when they find no test
    tests = {_from_top(check, name): each for name, each in found.outcomes.items()}
    failures = [name for name, each in tests.items() if each == "failed"]
    is_complete = (
        outcome == "failed"
        and found.passed > 0  # a suite that dies while loading fails by the same name each time
        and 0 < len(failures) <= MOST_FAILURES
        and not found.has_unnamed_failures
        and commands.runs_all_tests_despite_failures(check.command, plan.top)
    )
    result = {
        "outcome": outcome,
        "code": done.code,
        "passed": found.passed,
        "names_all_failures": is_complete,
    }
    return CheckRun(
        part=check.replace(**result, failures=tuple(failures[:MOST_FAILURES])),
        output=clip(found.output.strip(), OUTPUT_LIMIT),
        tests=tests,
        files={_from_top(check, name): _from_top(check, file) for name, file in found.files.items()},
        failed=found.failed,
        names_every_test=found.evidence == "tests",
    )


def _count_passed(runs: list[CheckRun]) -> int:
    """A test that two commands name alike counts once."""
    unnamed = sum(run.part.passed for run in runs if not run.names_every_test)
    named = TreeRun(runs=tuple(run for run in runs if run.names_every_test)).tests("passed")
    return unnamed + len(named)


def _from_top(check: CheckPart, name: str) -> str:
    return f"{check.folder}/{name}" if check.folder else name


def _has_test_files(plan: CheckPlan, folder: str) -> bool:
    return any(registry.has_test_name(posixpath.basename(name)) for name in plan.top.at(folder).files)


def _overall(parts: Iterable[CheckPart]) -> CheckOutcome:
    """Linters alone do not show that anything works, so without a test or a build the result is `empty`."""
    outcomes = {part.outcome for part in parts if part.is_red or part.kind in ("test", "build")}
    worst_first: tuple[CheckOutcome, ...] = ("broken", "failed", "passed")
    return next((each for each in worst_first if each in outcomes), "empty")
