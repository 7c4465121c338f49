"""The life of a task: its stages, the table of moves between them, and when its model is escalated.

The table's conditions and actions are properties and methods of `WorkState`, in `task_state.py`.
`task_outcomes.py` turns the outcome of a step into one of the triggers. `check_results.py` fires those that
follow from the results of checks, such as `tested`.
"""

from enum import StrEnum
from functools import cache
from typing import NamedTuple

from transitions import Machine

FIX_ROUNDS = 5
ROUNDS_IN_FIRST_SESSION = 3
"""Later fix rounds each get a fresh session and the next stronger model."""
JUDGE_ANSWERS = 2
"""How many of an implementer's questions the judge answers before the user is asked."""


class Stage(StrEnum):
    """What a task needs next. If that step has started, it is in `WorkState.running`."""

    APPLYING = "applying"
    IMPLEMENTING = "implementing"
    TESTING = "testing"
    REVIEWING = "reviewing"
    MERGE_QUEUE = "merge_queue"
    RESOLVING = "resolving"
    JUDGING = "judging"
    REBASING = "rebasing"
    WAITING_FOR_EARLIER_TASKS = "waiting_for_earlier_tasks"
    ASKING_USER = "asking_user"
    BLOCKED = "blocked"
    SKIPPED = "skipped"
    LANDED = "landed"


REVIEW_ROLES: tuple[str, ...] = ("reviewer",)
"""The roles that must each pass a task's work, in this order. A role rechecks the fixes to its own findings."""

WRITING_STAGES = (Stage.IMPLEMENTING, Stage.RESOLVING)
REBASING_STAGES = (Stage.REBASING, Stage.WAITING_FOR_EARLIER_TASKS)
CHECKING_STAGES = (Stage.TESTING, Stage.REVIEWING, Stage.MERGE_QUEUE)
"""The task has work, and no agent is due to change it or to rule on it."""
_VERDICT_STAGES = (Stage.REVIEWING, Stage.JUDGING, Stage.ASKING_USER)
_CAN_CHANGE = (Stage.APPLYING, *WRITING_STAGES, *REBASING_STAGES, *CHECKING_STAGES)
_CAN_BE_REJECTED = (*_CAN_CHANGE, Stage.JUDGING, Stage.ASKING_USER)
ANY_STAGE = tuple(Stage)


class Move(NamedTuple):
    """One row of the table. Of the rows for a trigger and a stage, the first whose condition holds is taken.

    `when` names the condition, a property of `WorkState`. `then` names the methods to call after the move.
    """

    trigger: str
    source: Stage | tuple[Stage, ...]
    target: Stage
    when: str | None = None
    then: tuple[str, ...] = ()


_WAITING = Stage.WAITING_FOR_EARLIER_TASKS

# A task that keeps failing may need an earlier task that the plan did not mention. So it waits, once, until
# all earlier tasks have landed, and tries again on top of them: those are the rows that lead to _WAITING.
MOVES = (
    # An agent, a rebase or an `Apply` step has produced new work.
    Move(
        "changed", (Stage.APPLYING, Stage.RESOLVING, *REBASING_STAGES), Stage.IMPLEMENTING, "attempt_is_due"
    ),
    Move("changed", _CAN_CHANGE, Stage.IMPLEMENTING, "has_unread_note", ("continue_for_note",)),
    Move("changed", _CAN_CHANGE, Stage.MERGE_QUEUE, when="is_same_as_approved"),
    Move("changed", _CAN_CHANGE, Stage.TESTING),
    Move("conflicted", (Stage.APPLYING, *REBASING_STAGES, *CHECKING_STAGES), Stage.RESOLVING),
    # The checks.
    Move("tested", Stage.TESTING, Stage.IMPLEMENTING, "is_unproven_plan_code", ("repeat_round",)),
    Move("tested", Stage.TESTING, Stage.REVIEWING),
    Move("results_discarded", Stage.REVIEWING, Stage.TESTING),
    Move("lost_tests", Stage.MERGE_QUEUE, Stage.REVIEWING, then=("withdraw_approval",)),
    Move("suspect_missing_dependency", CHECKING_STAGES, _WAITING, then=("start_waiting",)),
    # The review.
    Move("approved", _VERDICT_STAGES, Stage.IMPLEMENTING, "has_unread_note", ("continue_for_note",)),
    Move("approved", _VERDICT_STAGES, Stage.REVIEWING, "another_review_is_due", ("next_review",)),
    Move("approved", _VERDICT_STAGES, Stage.MERGE_QUEUE, then=("approve",)),
    Move("plan_disputed", Stage.REVIEWING, Stage.JUDGING, when="dispute_is_for_judge"),
    Move("plan_disputed", (Stage.REVIEWING, Stage.JUDGING), Stage.ASKING_USER),
    Move("no_verdict", Stage.REVIEWING, Stage.BLOCKED),
    # The fix loop: red checks, findings, an empty diff or a refusing hook.
    Move("rejected", _CAN_BE_REJECTED, _WAITING, "should_wait_before_fix", ("next_round", "start_waiting")),
    Move("rejected", _CAN_BE_REJECTED, Stage.IMPLEMENTING, "has_rounds_left", ("next_round",)),
    Move("rejected", _CAN_BE_REJECTED, Stage.JUDGING, when="has_no_critical_fault"),
    Move("rejected", _CAN_BE_REJECTED, Stage.BLOCKED, then=("explain_open_fault",)),
    Move("judge_refused", Stage.JUDGING, Stage.BLOCKED),
    # The implementer cannot finish.
    Move("cannot_land", WRITING_STAGES, Stage.BLOCKED),
    Move("gave_up", Stage.IMPLEMENTING, _WAITING, "can_wait", ("escalate", "start_waiting")),
    Move("gave_up", Stage.IMPLEMENTING, Stage.IMPLEMENTING, "can_escalate", ("escalate",)),
    Move("gave_up", Stage.IMPLEMENTING, Stage.BLOCKED, then=("explain_giving_up",)),
    # The implementer has a question.
    Move("asked", Stage.IMPLEMENTING, Stage.JUDGING, when="judge_may_answer"),
    Move("asked", Stage.IMPLEMENTING, Stage.ASKING_USER),
    Move("answered", (Stage.JUDGING, Stage.ASKING_USER), Stage.IMPLEMENTING, then=("continue_session",)),
    Move("judge_cannot_answer", Stage.JUDGING, _WAITING, "can_wait", ("repeat_round", "start_waiting")),
    Move("judge_cannot_answer", Stage.JUDGING, Stage.ASKING_USER),
    # The ends, and what the user can do about them.
    Move("landed", Stage.MERGE_QUEUE, Stage.LANDED),
    Move("told", CHECKING_STAGES, Stage.IMPLEMENTING, then=("continue_for_note",)),
    Move("marked_done", ANY_STAGE, Stage.LANDED),
    Move("skipped", ANY_STAGE, Stage.SKIPPED),
    Move("review_again", Stage.BLOCKED, Stage.TESTING),
    Move("retried", ANY_STAGE, Stage.REBASING, "has_work", ("reset_rounds",)),
    Move("retried", ANY_STAGE, Stage.APPLYING, when="starts_without_agent"),
    Move("retried", ANY_STAGE, Stage.IMPLEMENTING, then=("reset_rounds",)),
)


def ladder_index(tier: float, round: int, gave_up_before: bool, ladder_length: int) -> int:
    """The escalation rule: which model of the ladder implements a round.

    The ladder lists the models from weakest to strongest. A task starts at its tier, which is 0 for the weakest
    and 1 for the strongest. Round 0 is the first attempt, and the later rounds are fix rounds.

    The task moves one model up once an implementer has given up, and one more for each fix round after those
    of the first session. It never goes past the strongest model.
    """
    start = int(tier * (ladder_length - 1))
    steps_up = max(round - ROUNDS_IN_FIRST_SESSION, 0)
    if gave_up_before:
        steps_up += 1
    return min(start + steps_up, ladder_length - 1)


def fire(state: object, trigger: str) -> None:
    """Move `state.stage` as the table says. Raises MachineError if the table has no such move."""
    _machine().events[trigger].trigger(state)


@cache
def _machine() -> Machine:
    """One machine serves every task: the stage is kept on the task's own state."""
    machine = Machine(model=None, states=Stage, initial=None, auto_transitions=False, model_attribute="stage")
    for move in MOVES:
        for source in move.source if isinstance(move.source, tuple) else (move.source,):
            machine.add_transition(move.trigger, source, move.target, move.when, after=list(move.then))
    return machine
