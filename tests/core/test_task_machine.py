import pytest
from transitions import MachineError

from orchestrator.core import advice, design, events, steps
from orchestrator.core.advice import Advice, Command, Wording
from orchestrator.core.design import DesignState
from orchestrator.core.errors import Refused
from orchestrator.core.readiness import readiness
from orchestrator.core.scheduler import Capacity
from orchestrator.core.task_machine import MOVES, Stage, fire, ladder_index
from orchestrator.core.task_state import TaskState
from orchestrator.core.work import Finding
from tests.simulation import FAILED, Simulation, planned_task


def test_the_table_names_only_conditions_and_actions_that_exist():
    state = TaskState(planned_task("a"))
    assert all(isinstance(getattr(state, move.when), bool) for move in MOVES if move.when)
    assert all(callable(getattr(TaskState, action)) for move in MOVES for action in move.then)


def test_every_stage_can_be_reached():
    assert {move.target for move in MOVES} == set(Stage)


@pytest.mark.parametrize("stage", sorted(set(Stage) - {Stage.MERGE_QUEUE}))
def test_work_lands_only_from_the_merge_queue(stage):
    with pytest.raises(MachineError):
        fire(TaskState(planned_task("a"), stage=stage), "landed")


@pytest.mark.parametrize(
    ("tier", "round", "gave_up", "index"),
    [(0, 0, False, 0), (0, 3, False, 0), (0, 4, False, 1), (0, 5, False, 2), (0, 0, True, 1), (0, 5, True, 3),
     (0.5, 0, False, 1), (1, 0, False, 3), (1, 5, True, 3)],
)  # fmt: skip
def test_escalation_climbs_the_ladder_and_stops_at_its_top(tier, round, gave_up, index):
    assert ladder_index(tier, round, gave_up, ladder_length=4) == index


def test_a_task_is_held_back_by_each_of_its_blocked_prerequisites():
    world = Simulation(
        [planned_task("a"), planned_task("b"), planned_task("c", "a", "b"), planned_task("d", "c")]
    )
    world.run(
        Capacity(4, 4), lambda _: 1, lambda s: steps.Checked(check=FAILED) if s.type == "verify" else None
    )
    assert readiness(world.progress).blocked_by == {"c": ["a", "b"], "d": ["a", "b"]}


def test_the_design_state_reads_back_what_was_recorded():
    state, occasion = DesignState(), design.approval_key("spec", 0, "abc123")
    for fact in (
        *design.triaged("A summary", "Python", "", "", "pytest"),
        *design.skills_chosen(["law"], []),
        design.skills_offered([("a/b", 3)]),
        design.drafted("spec", "# Spec"),
        design.attempt_written("spec", "first", 0),
        design.attempt_written("spec", "first", 1),
        design.drafting_done("spec", "first"),
        design.attempt_written("spec", occasion, 0),
    ):
        state.apply(fact)
    state.apply_answer(events.Answered(key=occasion, text="Shorter"))
    state.apply_answer(events.Answered(key="grill 0", text="Yes"))

    spec = state.documents["spec"]
    assert (state.summary, state.verify, state.planning_skills) == ("A summary", "pytest", ["law"])
    assert state.skill_offers == [("a/b", 3)] and state.documents["plan"].draft is None
    assert spec.attempts_written == 3 and spec.drafting("first").done and not spec.drafting(occasion).done
    assert [note.text for note in spec.revisions] == ["Shorter"]


def test_each_front_end_words_the_same_advice_for_itself():
    class Slash(Wording):
        def command(self, command):
            return f"/{command.name}"

        def resume(self, advice):
            return ""

    choices = Advice(commands=(Command("retry", "3"), Command("skip", "3")), resume=True)
    assert (
        Wording().sentence(choices)
        == "Run `orchestrate retry 3` or `orchestrate skip 3`, then `orchestrate next`."
    )
    assert Slash().sentence(choices) == "Run /retry or /skip."
    error = Refused("The disk is full.", advice.resume("Free some space"))
    assert str(error) == "The disk is full. Free some space, then run `orchestrate next`."
    assert Slash().message(error.cause, error.advice) == "The disk is full. Free some space."


def test_a_second_reviewing_role_is_never_skipped_and_rechecks_its_own_findings(monkeypatch):
    monkeypatch.setattr(TaskState, "review_roles", ("reviewer", "security-reviewer"))

    def outcome(step):
        if step.type != "review":
            return None
        objects = (
            step.role == "reviewer" if step.task == "parked" else step.role != "reviewer" and not step.round
        )
        return steps.Reviewed(
            spec="pass", findings=(Finding(severity="important", title="Mind"),) if objects else ()
        )

    world = Simulation([planned_task("parked"), planned_task("fixed")])
    world.run(Capacity(4, 4), lambda _: 1, outcome)
    reviews = [e.step for e in world.history if isinstance(e, events.Started) and e.step.type == "review"]
    assert [step.role for step in reviews if step.task == "parked"] == ["reviewer"] * 6 + [
        "security-reviewer"
    ]
    assert [(step.role, len(step.open)) for step in reviews if step.task == "fixed"] == [
        ("reviewer", 0), ("security-reviewer", 0), ("security-reviewer", 1),
    ]  # fmt: skip
    assert all(state.status == "landed" for state in world.progress.all_work)
