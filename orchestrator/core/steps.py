"""The steps that the scheduler can ask for, and their outcomes.

A step names commits, never folders, so any worktree on any machine can perform it.
"""

from typing import TYPE_CHECKING, Any, Literal

import msgspec
from msgspec import field

from orchestrator.core.left_out import ConflictChoice, LeftOut, UnmarkedConflict
from orchestrator.core.stored import Stored, Tagged
from orchestrator.core.work import Check, Commands, Commit, Finding, Loss, RedAttempt, Stack, Work

# These two are stored with no tag, and msgspec cannot tell records apart without one.
if TYPE_CHECKING:
    _StackOrWork = Stack | Work
else:
    _StackOrWork = Any


class _Step(Tagged):
    key: str = ""
    """Unique in the cycle. Performing a key again picks up where the last try stopped."""
    task: str = field(name="unit")
    """A task's id, or `final` for the whole-branch review."""
    round: int = 0


class _AgentStep(_Step):
    model: str
    notes: tuple[str, ...] = ()
    """Answers and instructions from the judge and the user."""
    message: str = ""
    """The commit message so far."""


class _EditStep(_AgentStep):
    draft_key: str = ""
    """Names the edits that were begun since the task's last finished edit. Empty in the task's first step."""
    conflicts: tuple[str, ...] = ()
    unmarked: tuple[UnmarkedConflict, ...] = ()
    """Those of `conflicts` that need an explicit choice."""
    left_out: LeftOut | None = None


class Implement(_EditStep, tag="implement"):
    """An agent does the task, or one round of fixes."""

    start: _StackOrWork
    resumes: str | None = None
    """Key of the step whose session goes on; None for a fresh one."""
    faults: tuple[Finding, ...] = ()
    tried: tuple[str, ...] = ()
    earlier_work: Work | None = None
    """What was done for an earlier wording of the task, and has not landed."""
    from_plan: tuple[str, ...] = ()
    """A line on each of the plan's edits that the work holds."""
    remaining: tuple[str, ...] = ()
    """What is left to do besides those edits."""
    landed_before: bool = False
    """Whether an earlier wording of the task has landed, so that there may be nothing to change."""

    def __post_init__(self) -> None:
        if isinstance(start := self.start, dict):
            msgspec.structs.force_setattr(
                self, "start", msgspec.convert(start, Stack if "tip" in start else Work)
            )


class Resolve(_EditStep, tag="resolve"):
    """An agent settles the conflicts that a rebase left."""

    work: Work


class Rebase(_Step, tag="carry"):
    """Move a task's work onto a newer base."""

    work: Work
    onto: Stack


class Apply(_Step, tag="apply"):
    """Make a task's first change without an agent.

    The outcome is `Edited` for the plan's code, and that of a rebase for an undo or a sync.
    """

    onto: Stack


class Verify(_Step, tag="verify"):
    """Run the project's checks on a task's work."""

    work: Work
    commands: Commands
    known: Check | None = None
    """The accepted red result of the branch, if it has one."""
    prove: bool = False
    """Also show that the work's tests fail without the rest of it."""
    quick_against: Commit | None = None
    """If set, only the work's own tests need run. This is the branch's tip, whose whole suite has run."""
    before_other_fixes: Commit | None = None
    """Where the cycle began, if it fixes several bugs. Another fix may have cured this bug too."""
    own_work: Work | None = None
    """With `before_other_fixes`: the work as its implementer left it, before any rebase."""
    is_new_change: bool = False
    """Whether its own tests have yet to be tried: the old ones on its code, and its new ones without it."""
    red_attempts: tuple[RedAttempt, ...] = ()
    flaky: tuple[str, ...] = ()
    """Tests that have been flaky through no task's fault."""
    was_made_flaky: bool = False
    one_at_a_time: bool = False
    """Runs of the checks have collided, so none may overlap."""


class Review(_AgentStep, tag="review"):
    """An agent gives a verdict on the work."""

    role: str = "reviewer"
    work: Work
    previous: Work | None = None
    """The work that `open` was found in."""
    open: tuple[Finding, ...] = ()
    report: str = ""
    check: Check
    losses: tuple[Loss, ...] = ()
    """Those that no reviewer has accepted yet."""
    passing_without_change: tuple[str, ...] = ()
    left_out: LeftOut | None = None
    choices: tuple[ConflictChoice, ...] = ()
    clashes: tuple[str, ...] = ()
    deferred: tuple[str, ...] = ()
    unattended: bool = False
    """Whether the run has `--yes`, so that a finding which contradicts the plan goes to the judge first."""
    with_tester: bool = False
    """Whether the verdict takes effect only together with the tester's."""


class TryOut(_AgentStep, tag="tryout"):
    """The tester uses the branch as its user would, beside the whole-branch review."""

    work: Work
    open: tuple[Finding, ...] = ()
    """What the last fix was meant to put right."""


class Judge(_AgentStep, tag="judge"):
    """An agent answers an implementer's question, or rules on findings that no fix round can settle."""

    work: Work
    findings: tuple[Finding, ...] = ()
    disputes_plan: bool = False
    """Whether `findings` contradict the plan, and the judge is to say from the spec which is right."""
    question: str = ""
    tried: tuple[str, ...] = ()


class Land(_Step, tag="land"):
    """Commit approved, tested work to the cycle's branch."""

    work: Work
    tip: Commit
    message: str = ""
    verified: bool = True


AgentStep = Implement | Resolve | Review | TryOut | Judge
Step = AgentStep | Apply | Rebase | Verify | Land


class Edited(Tagged, tag="edited"):
    """An implementer or a resolver has finished, or the plan's code is in place. The work is committed."""

    work: Work
    status: Literal["done", "done_with_concerns", "needs_context", "blocked"] = "done"
    summary: str = ""
    message: str = ""
    """The commit message, as the user's hooks left it."""
    faults: tuple[Finding, ...] = ()
    conflicts: tuple[str, ...] = ()
    """Files whose conflicts are still open."""
    unmarked: tuple[UnmarkedConflict, ...] = ()
    choices: tuple[ConflictChoice, ...] = ()
    clashes: tuple[str, ...] = ()
    """A line for each new file that takes the same number as another task's."""
    left: tuple[str, ...] = ()
    """Manual or outside steps, left for the user."""
    learned: tuple[str, ...] = ()
    """Facts about the project that later tasks need."""
    left_out: LeftOut | None = None
    """From this round and the earlier ones."""
    moved_out: tuple[str, ...] = ()
    """The first release stored these names in the place of `left_out`."""
    obstacle: str = ""
    """Why the work cannot land, whatever a fix round does."""
    from_plan: tuple[str, ...] = ()
    """After `Apply`: a line on each of the plan's edits that the work holds."""
    remaining: tuple[str, ...] = ()
    """After `Apply`: what is left for an implementer."""
    late_notes: int = 0
    """How many of the user's notes reached the agent after its brief."""


class Rebased(Tagged, tag="carried"):
    """The work stands on its new base, with conflict markers in any file of `conflicts`."""

    work: Work
    conflicts: tuple[str, ...] = ()
    unmarked: tuple[UnmarkedConflict, ...] = ()
    clashes: tuple[str, ...] = ()
    is_on_base: bool = False
    """Whether the work has become empty because its new base makes the very same changes."""
    message: str = ""
    """For a change that no agent made: its commit message, as the user's hooks left it."""
    faults: tuple[Finding, ...] = ()


class RebaseConflict(Tagged, tag="clashed"):
    """The layers of a stack conflict with each other, so nothing can be built on it yet."""


class Checked(Tagged, tag="checked"):
    """The checks have run."""

    check: Check
    unproven: str = ""
    """Why the tests do not show that a bug was fixed."""
    losses: tuple[Loss, ...] = ()
    passing_without_change: tuple[str, ...] = ()
    """The work's new tests that pass on its base too."""
    fails_without_change: bool = False
    """Whether a new test that passes on the work was seen not to pass on its base."""


class Reviewed(Tagged, tag="reviewed"):
    """A reviewer's verdict."""

    spec: Literal["pass", "fail"]
    findings: tuple[Finding, ...] = ()
    accepted: tuple[str, ...] = ()
    """The names of the losses that the task calls for."""
    fixed: tuple[str, ...] = ()
    """The titles of the minor and parked findings that the branch no longer has."""
    title: str = ""
    summary: str = ""
    """Like `title`, the final reviewer's words for the pull request."""


class TriedRequirement(Stored):
    """One try at a requirement. Unless it is `untested`, we saw the command run and recorded its output."""

    requirement: str
    result: Literal["pass", "fail", "untested"]
    command: str = ""
    output: str = ""
    problem: str = ""
    """For a failure: the tester's account of the input, what it expected and what happened."""


class TriedOut(Tagged, tag="tried_out"):
    """The tester's verdict, and our record of what it did."""

    spec: Literal["pass", "fail"] = "pass"
    findings: tuple[Finding, ...] = ()
    tried: tuple[TriedRequirement, ...] = ()
    failure: str = ""
    """Why the tester gave no verdict."""
    screenshots: Commit | None = None
    """A commit that holds nothing but the tester's PNG files."""


class Ruled(Tagged, tag="ruled"):
    """The judge's ruling."""

    ruling: Literal["park", "block", "answer"]
    reason: str = ""


class Unanswered(Tagged, tag="unanswered"):
    """A reviewer or judge gave no valid reply."""

    reason: str


class Landed(Tagged, tag="landed"):
    """The branch now stands at `tip`."""

    tip: Commit


class Lost(Tagged, tag="lost"):
    """The step's worker is gone. The scheduler asks again, under a new key."""

    reason: str = ""


Outcome = (
    Edited | Rebased | RebaseConflict | Checked | Reviewed | TriedOut | Ruled | Unanswered | Landed | Lost
)
