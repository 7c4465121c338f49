from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.core import events, steps
from orchestrator.core.progress import Progress
from orchestrator.core.scheduler import Capacity
from orchestrator.core.task_machine import Stage
from tests.core.test_scheduler import any_outcome, graphs
from tests.simulation import Simulation, planned_task


@settings(max_examples=200)
@given(graphs(), st.randoms(use_true_random=True))
def test_no_work_lands_until_an_implementer_and_a_reviewer_have_seen_every_note(tasks, rng):
    world, capacity = Simulation(tasks), Capacity(3, 3)
    world.trouble, progress = 0.2, world.progress
    told, implemented, reviewed = {}, {}, {}
    for number in range(5000):
        world.start_due(capacity)
        live = [s for s in progress.tasks.values() if s.status in ("pending", "running")]
        live = [state for state in live if not isinstance(state.running, steps.Land)]
        if live and number < 60 and rng.random() < 0.15:
            state = rng.choice(live)
            told.setdefault(state.id, set()).add(f"From the user: note {number}")
            world.record(events.Told(task=state.id, note=f"note {number}"))
        elif number < 60 and rng.random() < 0.03:
            added = planned_task(f"+{number}").replace(added=True)
            world.record(events.TaskAdded(task=added))
        elif progress.running:
            step = rng.choice(list(progress.running.values()))
            outcome = any_outcome(world, step, rng)
            if isinstance(step, steps.Implement) and isinstance(outcome, steps.Edited):
                implemented[step.task] = set(step.notes)
            elif isinstance(outcome, steps.Reviewed):
                reviewed[step.task] = set(step.notes)
            elif isinstance(outcome, steps.Landed):
                assert told.get(step.task, set()) <= implemented[step.task] & reviewed[step.task]
            world.finish(step, outcome)
        elif stuck := [state for state in progress.tasks.values() if state.needs_user]:
            if stuck[0].question:
                world.record(events.Answered(key=stuck[0].question.key, text="plan"))
            else:
                world.record(events.Skipped(task=stuck[0].id))
        else:
            break
    assert all(state.finished for state in progress.tasks.values())
    assert Progress.of(world.history) == progress


def test_a_note_that_reached_the_working_agent_is_not_sent_again():
    for late_notes, stage in ((1, Stage.TESTING), (0, Stage.IMPLEMENTING)):
        world = Simulation([planned_task("a")])
        (step,) = world.start_due(Capacity(1, 1))
        world.record(events.Told(task="a", note="Mind this"))
        world.finish(step, world.success(step).replace(late_notes=late_notes))
        assert (world.progress.tasks["a"].stage, world.progress.tasks["a"].round) == (stage, 0)


def test_an_added_task_waits_for_the_others_and_survives_a_new_plan():
    world = Simulation([planned_task("a")])
    world.record(events.TaskAdded(task=planned_task("+1").replace(added=True)))
    world.record(world.progress.plan.replace(tasks=(planned_task("a"), planned_task("b"))))

    assert [step.task for step in world.start_due(Capacity(4, 4, held=frozenset("b")))] == ["a"]
    assert list(world.progress.tasks) == ["a", "b", "+1"]
