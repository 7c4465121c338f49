"""What is known of a task, and of the whole-branch review, as each moves through the stages."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar, Literal

from orchestrator.core.events import Question
from orchestrator.core.left_out import ConflictChoice, LeftOut, UnmarkedConflict
from orchestrator.core.steps import Outcome, Review, Reviewed, Step, TriedOut, TryOut, Unanswered, Verify
from orchestrator.core.task_machine import (
    CHECKING_STAGES,
    FIX_ROUNDS,
    JUDGE_ANSWERS,
    REVIEW_ROLES,
    ROUNDS_IN_FIRST_SESSION,
    Stage,
)
from orchestrator.core.tasks import FINAL, Task
from orchestrator.core.text import one_line
from orchestrator.core.work import Check, Finding, Loss, RedAttempt, Work

Status = Literal["pending", "running", "landed", "blocked", "skipped"]
_END_STATUS: dict[Stage, Status] = {
    Stage.LANDED: "landed",
    Stage.BLOCKED: "blocked",
    Stage.SKIPPED: "skipped",
}


@dataclass
class Attempt:
    """An implementer's dispatch that is due."""

    round: int = 0
    continues_session: bool = False


@dataclass
class Implementation:
    """What the implementers have done and said so far."""

    has_edited: bool = False
    """Whether the work holds anything but the revert or merge that the user asked for."""
    from_plan: tuple[str, ...] = ()
    """A line on each of the plan's edits that we put in place."""
    remaining: tuple[str, ...] = ()
    """What those edits left for the first implementer."""
    model: str | None = None
    last_step: str | None = None
    """Key of the last implementer's step, whose session a fix round may continue."""
    escalated: bool = False
    """Whether an implementer has given up, so that the next stronger model has taken over."""
    summary: str = ""
    has_concerns: bool = False
    """Whether the last implementer finished with doubts, which its summary gives."""
    commit_message: str = ""
    attempts: list[str] = field(default_factory=list)
    """A line on each round, for a fresh session and for the judge."""
    left_for_user: list[str] = field(default_factory=list)
    learned: list[str] = field(default_factory=list)
    last_edit: str = ""
    """Key of the last step in which an implementer or a resolver finished."""
    own_work: Work | None = None
    """As the last implementer left it, before any rebase."""
    left_out: LeftOut | None = None
    earlier_work: Work | None = None
    """What was done for an earlier wording of the task, and has not landed."""
    landed_before: bool = False
    """Whether an earlier wording of the task has landed."""
    may_be_empty: bool = False
    """Whether there is evidence that the branch already has what the task asks for."""
    open_question: str = ""
    questions_answered: int = 0


@dataclass
class Base:
    """What the work is built on. A signature is that of a `Stack`."""

    signature: tuple[str, ...] = ()
    conflicting_signature: tuple[str, ...] | None = None
    """A stack whose layers conflict with each other, so that nothing can be built on it."""
    conflicts: tuple[str, ...] = ()
    unmarked: tuple[UnmarkedConflict, ...] = ()
    choices: dict[str, ConflictChoice] = field(default_factory=dict)
    """By path, how unmarked conflicts were settled."""
    clashes: tuple[str, ...] = ()
    lacks_earlier_work: bool = False
    has_waited: bool = False
    """Whether the task has used its one wait for all earlier tasks."""


@dataclass
class Testing:
    """How the checks of the work have gone. The results themselves are kept by tree, in `Progress`."""

    last_green: Work | None = None
    """Dependents may start on this."""
    red_attempts: list[RedAttempt] = field(default_factory=list)
    proven_patch: str | None = None
    """Hash of the bug fix whose tests we saw fail without it."""
    compared: tuple[str, str] | None = None
    """The trees of the base and the head that `losses` is about."""
    compared_patch: str | None = None
    losses: tuple[Loss, ...] = ()
    passing_without_change: tuple[str, ...] = ()
    fails_without_change: bool = False
    was_made_flaky: bool = False
    beside_review: Verify | None = None
    """The merge queue's run of a slow suite, begun early. It counts only if the review approves the work."""
    early_outcome: Outcome | None = None


@dataclass
class Reviews:
    """What reviewers have found, and what became of it."""

    roles_passed: int = 0
    """How many of the reviewing roles have passed the work on its way to approval."""
    last_reviewed: Work | None = None
    open: tuple[Finding, ...] = ()
    all_blocking: list[Finding] = field(default_factory=list)
    minor: list[Finding] = field(default_factory=list)
    fixed: set[str] = field(default_factory=set)
    """The titles of minor and parked findings that a reviewer has since seen fixed."""
    parked: list[tuple[Finding, str]] = field(default_factory=list)
    """Each with the reason why it may stand."""
    for_judge: tuple[Finding, ...] = ()
    """Open findings that contradict the plan, on which the judge is due to rule."""
    plan_overruled: list[str] = field(default_factory=list)
    """The judge's rulings that went against the plan."""
    accepted_losses: dict[tuple[str, str], Loss] = field(default_factory=dict)
    approved_patch: str | None = None
    """Hash of the change that a reviewer passed, or that a ruling let through."""
    approved_at: int = 0
    """Position of the approval in the journal, which orders the merge queue."""


@dataclass
class Tryouts:
    """The tester's part in the whole-branch review. Whichever of the two agents ends first waits for the other."""

    running: TryOut | None = None
    results: list[TriedOut] = field(default_factory=list)
    """Oldest first."""
    awaits_review: bool = False
    """Whether the last result has yet to be acted on."""
    waiting_verdict: tuple[Review, Reviewed | Unanswered] | None = None


@dataclass(kw_only=True)
class WorkState(ABC):
    """Work on its way to the branch. `task_machine.MOVES` says how its stage changes."""

    last_round: ClassVar[int]
    first_round: ClassVar[int]
    review_roles: ClassVar[tuple[str, ...]]

    stage: Stage = Stage.IMPLEMENTING
    begun: bool = False
    origin: str = ""
    """Key of its first step. Unlike its id and its text, this stays the same when the plan is edited."""
    running: Step | None = None
    round: int = 0
    next_attempt: Attempt | None = field(default_factory=Attempt)
    work: Work | None = None
    faults: tuple[Finding, ...] = ()
    """What the next fix round must put right."""
    notes: list[str] = field(default_factory=list)
    """Answers and instructions from the judge and the user."""
    has_unread_note: bool = False
    """Whether the user has sent a note that no implementer has seen."""
    question: Question | None = None
    blocked_reason: str = ""

    implementation: Implementation = field(default_factory=Implementation)
    base: Base = field(default_factory=Base)
    testing: Testing = field(default_factory=Testing)
    reviews: Reviews = field(default_factory=Reviews)

    landed_commit: str | None = None
    landed_check: Check | None = None

    @property
    @abstractmethod
    def id(self) -> str: ...

    @property
    @abstractmethod
    def title(self) -> str: ...

    @property
    @abstractmethod
    def name(self) -> str:
        """How a sentence refers to it."""

    @property
    @abstractmethod
    def handle(self) -> str:
        """What the user types for it in a command."""

    @property
    @abstractmethod
    def tier(self) -> float: ...

    @property
    def needs(self) -> tuple[str, ...]:
        return ()

    @property
    def files(self) -> tuple[str, ...]:
        """The files that the plan says it changes."""
        return ()

    @property
    def is_bug_fix(self) -> bool:
        return False

    @property
    def starts_without_agent(self) -> bool:
        return False

    @property
    def current_step(self) -> Step | None:
        """The step to show as under way."""
        return self.running

    @property
    def is_exactly_as_asked(self) -> bool:
        """Whether the work is a revert or a merge that the user asked for, and that no agent has edited."""
        return False

    @property
    def status(self) -> Status:
        return _END_STATUS.get(self.stage) or ("running" if self.begun else "pending")

    @property
    def finished(self) -> bool:
        return self.stage in (Stage.LANDED, Stage.SKIPPED)

    @property
    def draft_key(self) -> str:
        """It changes with each finished edit, so that an older draft is never taken for the newest work."""
        last_edit = self.implementation.last_edit
        return f"after-{last_edit}" if last_edit else self.origin

    @property
    def needs_user(self) -> bool:
        return self.stage is Stage.BLOCKED or self.question is not None

    @property
    def is_being_checked(self) -> bool:
        return self.stage in CHECKING_STAGES

    @property
    def unaccepted_losses(self) -> tuple[Loss, ...]:
        if self.work is None or self.work.patch_hash != self.testing.compared_patch:
            return ()
        if self.is_exactly_as_asked:
            return ()
        return tuple(loss for loss in self.testing.losses if loss.key not in self.reviews.accepted_losses)

    # The conditions of the table.

    @property
    def has_work(self) -> bool:
        return self.work is not None

    @property
    def attempt_is_due(self) -> bool:
        return self.next_attempt is not None

    @property
    def is_same_as_approved(self) -> bool:
        return self.work is not None and self.work.patch_hash == self.reviews.approved_patch

    @property
    def is_unproven_plan_code(self) -> bool:
        """The plan's code goes to review without an implementer only if its tests fail without it."""
        has_no_implementer = bool(self.implementation.from_plan) and self.implementation.last_step is None
        return has_no_implementer and not self.testing.fails_without_change

    @property
    def another_review_is_due(self) -> bool:
        return self.reviews.roles_passed + 1 < len(self.review_roles)

    @property
    def has_rounds_left(self) -> bool:
        return self.round < self.last_round

    @property
    def has_no_critical_fault(self) -> bool:
        return all(fault.severity != "critical" for fault in self.faults)

    @property
    def can_escalate(self) -> bool:
        return not self.implementation.escalated

    @property
    def can_wait(self) -> bool:
        return self.base.lacks_earlier_work and not self.base.has_waited

    @property
    def should_wait_before_fix(self) -> bool:
        """Before the last fix round, or when a fix round has left the diff empty."""
        last_round_is_next = self.round == self.last_round - 1
        still_empty = self.round > 0 and self.faults[0].kind == "empty_diff"
        return self.has_rounds_left and self.can_wait and (last_round_is_next or still_empty)

    @property
    def dispute_is_for_judge(self) -> bool:
        return bool(self.reviews.for_judge)

    @property
    def judge_may_answer(self) -> bool:
        return self.implementation.questions_answered < JUDGE_ANSWERS

    # The actions of the table.

    def next_round(self) -> None:
        self.next_attempt = Attempt(self.round + 1, continues_session=self.round < ROUNDS_IN_FIRST_SESSION)

    def repeat_round(self) -> None:
        self.next_attempt = Attempt(self.round)

    def continue_session(self) -> None:
        self.next_attempt = Attempt(self.round, continues_session=True)

    def continue_for_note(self) -> None:
        """A note costs no fix round. The faults of earlier rounds have been worked on already."""
        self.faults = ()
        self.reviews.roles_passed = 0
        self.reviews.approved_patch = None
        self.continue_session()

    def escalate(self) -> None:
        self.implementation.escalated = True
        self.repeat_round()

    def start_waiting(self) -> None:
        self.base.has_waited = True

    def next_review(self) -> None:
        self.reviews.roles_passed += 1

    def approve(self) -> None:
        assert self.work
        self.reviews.roles_passed = 0
        self.faults = ()
        self.reviews.approved_patch = self.work.patch_hash

    def withdraw_approval(self) -> None:
        self.reviews.approved_patch = None

    def reset_rounds(self) -> None:
        self.reviews.roles_passed = 0
        self.round = 0
        self.next_attempt = Attempt(self.first_round)
        self.implementation.escalated = False
        self.implementation.questions_answered = 0
        self.base.has_waited = False
        self.testing.red_attempts = []

    def explain_open_fault(self) -> None:
        worst = next(fault for fault in self.faults if fault.severity == "critical")
        self.explain_block(f"still open after fix round {self.round}: {worst.title}")

    def explain_giving_up(self) -> None:
        self.explain_block(f"the implementer could not finish: {self.faults[-1].detail}")

    def explain_block(self, reason: str) -> None:
        self.blocked_reason = one_line(reason, 400)


@dataclass
class TaskState(WorkState):
    """The progress of one task of the plan."""

    last_round = FIX_ROUNDS
    first_round = 0
    review_roles = REVIEW_ROLES

    task: Task

    @classmethod
    def of(cls, task: Task) -> "TaskState":
        """The state of a task that has not begun."""
        if task.starts_without_agent or task.code:
            return cls(task, stage=Stage.APPLYING, next_attempt=None)
        return cls(task)

    def continue_from(self, earlier: "TaskState") -> None:
        """Take over the draft and the history of an earlier wording of this task."""
        self.origin = earlier.origin
        if self.task.code:  # an implementer must reconcile it with what was done already
            self.stage, self.next_attempt = Stage.IMPLEMENTING, Attempt()
        mine, theirs = self.implementation, earlier.implementation
        mine.left_out = theirs.left_out
        mine.last_edit = theirs.last_edit
        mine.landed_before = earlier.status == "landed" or theirs.landed_before
        if not earlier.finished:
            mine.earlier_work = earlier.work.without_ticks() if earlier.work else theirs.earlier_work

    @property
    def id(self) -> str:
        return self.task.id

    @property
    def title(self) -> str:
        return self.task.title

    @property
    def name(self) -> str:
        return f"Task {self.task.id}"

    @property
    def handle(self) -> str:
        return self.task.members[0].id

    @property
    def tier(self) -> float:
        return self.task.tier

    @property
    def needs(self) -> tuple[str, ...]:
        return self.task.needs

    @property
    def files(self) -> tuple[str, ...]:
        return self.task.files

    @property
    def is_bug_fix(self) -> bool:
        return self.task.kind == "bug"

    @property
    def starts_without_agent(self) -> bool:
        return self.task.starts_without_agent

    @property
    def is_exactly_as_asked(self) -> bool:
        return self.task.kind in ("undo", "sync") and not self.implementation.has_edited


@dataclass
class BranchReview(WorkState):
    """The review of the whole branch, once every task has finished.

    It starts with a review rather than with an implementer. What it finds gets one fix round on the strongest
    model, and that fix goes through the same checks and merge queue as a task's work.
    """

    last_round = 1
    first_round = 1
    review_roles = ("final-reviewer",)

    lacks_skipped_tasks: bool = False
    tryouts: Tryouts = field(default_factory=Tryouts)

    @classmethod
    def of(cls, work: Work, branch_is_unchanged: bool) -> "BranchReview":
        """`work` is empty, and stands on the branch's tip. A branch that changes nothing needs no review."""
        review = cls(stage=Stage.TESTING, begun=True, next_attempt=None, work=work)
        if branch_is_unchanged:
            review.stage = Stage.MERGE_QUEUE
            review.approve()
        return review

    @property
    def current_step(self) -> Step | None:
        return self.running or self.tryouts.running

    @property
    def id(self) -> str:
        return FINAL

    @property
    def title(self) -> str:
        return "Whole-branch review"

    @property
    def name(self) -> str:
        return "The whole-branch review"

    @property
    def handle(self) -> str:
        return FINAL

    @property
    def tier(self) -> float:
        return 1.0
