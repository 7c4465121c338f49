"""Code, test results and findings, as the scheduler sees them."""

import re
from collections.abc import Collection
from itertools import combinations
from typing import TYPE_CHECKING, Literal

import msgspec
from msgspec import field

from orchestrator.core.stored import Stored

OUTPUT_LIMIT = 6000
"""How many characters of a failing command's output are kept."""


class Commit(Stored):
    """A commit. The rules compare trees, since landing gives the same tree a new commit."""

    commit: str
    tree: str


class TickedPlan(Stored):
    """A plan that git tracks, in which each task's commit marks that task as done."""

    path: str
    """Of its file or folder, from the top of the repository."""
    tag: str = ""
    """The task-master tag that is being run."""
    time: str
    """For formats that record when a task was closed. It is fixed, so that the same work gives the same tree."""
    skipped: tuple[str, ...] = ()
    """Ids of the plan's tasks that the user has skipped."""


class Ticks(Stored):
    """What was added to an agent's work to mark it as done in the plan."""

    unticked: Commit
    """The work as the agent left it."""
    entries: tuple[tuple[str, str], ...]
    """The id and title of each of the plan's tasks that it does."""


class Work(Stored):
    """One task's change: everything between `base` and `head`."""

    base: Commit
    head: Commit
    patch_hash: str = field(default="", name="patch")
    """Hash of the changed lines, which a clean rebase keeps. Empty when nothing changed."""
    ticks: Ticks | None = None
    """Ticks are in `head`, so they are tested and land. They are not in `patch_hash`, and no agent sees them."""

    def without_ticks(self) -> "Work":
        return self.replace(head=self.ticks.unticked, ticks=None) if self.ticks else self


class Stack(Stored):
    """What a task builds on: a commit, and work that has not landed yet."""

    tip: Commit
    layers: tuple[Work, ...] = ()

    @property
    def signature(self) -> tuple[str, ...]:
        """Equal for stacks that give the same tree. A single entry is that tree."""
        trees = [self.tip.tree]
        for layer in self.layers:
            if trees == [layer.base.tree]:
                trees = [layer.head.tree]
            elif layer.patch_hash or layer.ticks:
                trees += [layer.base.tree, layer.head.tree]
        return tuple(trees)


CheckOutcome = Literal["passed", "failed", "empty", "broken"]
"""`empty`: no test ran. `broken`: set-up failed or time ran out."""
PartOutcome = Literal[CheckOutcome, "excluded", "pending"]
"""`excluded`: a detected command that failed on the baseline, and does not run. `pending`: a written command
that has not worked yet, and must by the end of the cycle."""
FROM_CONFIG, FROM_PLAN, FROM_SCOUT = "the config", "the plan", "the scout"
"""The origins of commands that somebody wrote. That of a detected command is the file where it was found."""


class CheckPart(Stored):
    """One command of a project's checks and, once it has run, its result."""

    command: str
    kind: Literal["setup", "build", "types", "lint", "format", "test"] = "test"
    origin: str = ""
    folder: str = ""
    outcome: PartOutcome = "empty"
    code: int = 0
    passed: int = 0
    failures: tuple[str, ...] = ()
    names_all_failures: bool = False
    """Whether every test ran and every failure has a name, so that no further failure can be hidden."""
    reason: str = ""
    """Why it is excluded or pending."""
    seconds: float = 0.0

    @property
    def is_red(self) -> bool:
        return self.outcome in ("failed", "broken")

    def failures_repeated_from(self, earlier: "CheckPart") -> set[str]:
        """Those that `earlier` spells differently, as `test_a.Case.test_b` for `tests/test_a.py::Case::test_b`."""
        if self.folder != earlier.folder:
            return set()
        theirs = [self._dotted(name) for name in earlier.failures]
        own = {name: self._dotted(name) for name in self.failures if name not in earlier.failures}
        return {
            name
            for name, ours in own.items()
            if any(ours.endswith(each) or each.endswith(ours) for each in theirs)
        }

    def _dotted(self, name: str) -> str:
        return "." + re.sub(r"\.\w+::|::|/| > ", ".", name.removeprefix(f"{self.folder}/"))

    def is_excused_by(self, known: "Check | None") -> bool:
        """Whether its only failures are those of a red branch that the user accepted."""
        if known is None or not self.names_all_failures:
            return False
        same = next((part for part in known.parts if part.command == self.command), known)
        return set(self.failures) <= set(same.failures)


class Scouted(Stored):
    """The commands that the scout found, and that we then saw work."""

    setup: str | None = None
    verify: tuple[str, ...] = ()


# The first release stored one command, or none.
if TYPE_CHECKING:
    _CommandList = tuple[str, ...]
else:
    _CommandList = tuple[str, ...] | str | None


class Commands(Stored):
    """What decides the set-up and the checks of a tree, apart from the tree's own files."""

    verify: _CommandList = ()
    """Replaces the detected checks."""
    setup: str | None = None
    """Replaces the detected set-up. An empty one means that there is none."""
    planned_verify: str | None = None
    """The plan's Verify, which runs as well. Likewise `planned_setup`."""
    planned_setup: str | None = None
    scouted: Scouted | None = None
    waived: tuple[CheckPart, ...] = ()
    """What is excluded or pending on the branch."""
    without_port: bool = False
    """Whether commands run without the `PORT` that we would set, because the tests expect it to be unset."""

    def __post_init__(self) -> None:
        if not isinstance(self.verify, tuple):
            msgspec.structs.force_setattr(self, "verify", (self.verify,) if self.verify else ())


class Check(Stored):
    """What happened when we ran the checks on one tree."""

    outcome: CheckOutcome
    command: str | None = None
    output: str = ""
    passed: int = 0
    failures: tuple[str, ...] = ()
    """Names of the failing tests, where the runner gives them."""
    parts: tuple[CheckPart, ...] = ()
    """The first release stored none."""
    quick: bool = False
    """Of the tests, only the work's own ran. Nothing lands on such a result."""
    ran: bool = False
    """Stored by the first release: tests ran to their end, although the output may count no pass."""
    left_out: tuple[str, ...] = ()
    """Detected checks that a written `verify` does not run."""
    unreached_tests: tuple[str, ...] = ()
    """Folders with tests that no check runs."""
    output_files: tuple[str, ...] = ()
    """What set-up and the checks left in the tree, that git does not ignore. A folder ends with a slash."""
    flaky: bool = False
    """It failed and then passed, through no fault of the work."""
    flaky_tests: tuple[str, ...] = ()
    made_flaky: bool = False
    """It fails in some runs and passes in others, and the work's base is steady."""
    without_port: bool = False
    """For a baseline: it is better without the `PORT` that we would set, and ran so."""
    collided: bool = False
    """It failed beside the checks of another tree, and passes alone."""
    seconds: float = 0.0

    @property
    def is_red(self) -> bool:
        return self.outcome in ("failed", "broken")

    @property
    def ran_tests(self) -> bool:
        if not self.parts:
            return self.outcome != "empty"
        return any(part.kind == "test" and part.outcome in ("passed", "failed") for part in self.parts)

    @property
    def distinct_failures(self) -> list[str]:
        """For display: a test that two commands report, each in its runner's spelling, is named once."""
        pairs = combinations(self.parts, 2)
        repeats = {name for earlier, later in pairs for name in later.failures_repeated_from(earlier)}
        return [name for name in self.failures if name not in repeats]

    @property
    def transcript(self) -> str:
        """The output, under the command that printed it."""
        has_commands = self.output.startswith("$ ") or not self.command
        return self.output if has_commands else f"$ {self.command}\n{self.output}"

    def with_outcome(self, *outcomes: PartOutcome) -> tuple[CheckPart, ...]:
        return tuple(part for part in self.parts if part.outcome in outcomes)

    def no_worse_than(self, known: "Check | None") -> bool:
        """Whether the only failures are those of a red branch that the user accepted."""
        if known is None or known.outcome != "failed" or self.outcome != "failed":
            return False
        if self.parts:
            return all(part.is_excused_by(known) for part in self.parts if part.is_red)
        named = bool(self.failures) and set(self.failures) <= set(known.failures)
        return named and self.passed >= known.passed and (self.passed > 0 or self.ran)

    def fails_in(self, files: Collection[str]) -> bool:
        """A runner names a test by its path or, as unittest does, by its module."""
        places = {re.split(r"::| > | \[", name)[0] for name in self.failures}
        for name in self.failures:
            if dotted := re.match(r"\w+ \(([\w.]+)\)", name) or re.fullmatch(r"([\w.]+)\.\w+", name):
                places.update(f"{part}.py" for part in dotted[1].split(".") if "test" in part)
        return any(f"/{file}".endswith(f"/{place}") for file in files for place in places)


LossKind = Literal["vanished", "fails", "given_up"]
"""`vanished`: it passed on the base, and no longer runs. `fails`: as the base has it, it fails on the work's
code. `given_up`: it failed in an earlier round of the task, and no longer runs."""


class Loss(Stored):
    """A test or check that a piece of work no longer satisfies. It blocks unless a reviewer accepts it by name."""

    name: str
    kind: LossKind
    output: str = ""

    @property
    def key(self) -> tuple[str, str]:
        return self.name, self.kind

    @property
    def description(self) -> str:
        return {
            "vanished": "passed before this work, and is now removed or skipped",
            "fails": "passed before this work, but its old version fails on the new code",
            "given_up": "failed in an earlier round, and is now removed or skipped",
        }[self.kind]


class RedAttempt(Stored):
    """An earlier try at a task, whose checks were red."""

    work: Work
    failures: tuple[str, ...] = ()
    tests_gained: int = 0
    """How many more tests passed than on its base."""


FindingKind = Literal["empty_diff", "gave_up", "failed_verdict", "other"]
"""Tells apart the findings of ours that the rules treat specially."""


class Finding(Stored):
    """Something wrong with a task's work, found by a reviewer or by our own checks."""

    severity: Literal["critical", "important", "minor"]
    title: str
    detail: str = ""
    contradicts_plan: bool = False
    kind: FindingKind = "other"

    @property
    def blocks(self) -> bool:
        return self.severity != "minor"


def critical(title: str, detail: str = "", kind: FindingKind = "other") -> Finding:
    return Finding(severity="critical", title=title, detail=detail, kind=kind)
