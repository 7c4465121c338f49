from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.core import events, ledger, steps
from orchestrator.core.progress import Progress
from orchestrator.core.readiness import readiness
from orchestrator.core.scheduler import Capacity
from orchestrator.core.work import Check, CheckPart, Finding, critical
from tests.simulation import FAILED, PASSED, Simulation, changes, planned_task, work_on

FOUR = Capacity(agents=4, checks=4)
IMPORTANT = Finding(severity="important", title="Mind this")
EMPTY = Check(outcome="empty")
SLOW = Check(outcome="passed", passed=1, parts=(CheckPart(command="test", outcome="passed", seconds=60),))


@st.composite
def graphs(draw):
    names = [f"t{number}" for number in range(draw(st.integers(1, 7)))]
    return [
        planned_task(name, *(each for each in names[:i] if draw(st.integers(0, 2)) == 0)).replace(
            kind=draw(st.sampled_from(["task", "task", "bug"]))
        )
        for i, name in enumerate(names)
    ]


def any_outcome(world, step, rng):
    good = world.success(step)
    bad = [] if isinstance(step, steps.Land) else [steps.Lost()]
    match step:
        case steps.Implement() | steps.Resolve():
            bad += [good.replace(status=status) for status in ("blocked", "needs_context")]
            bad += [
                steps.Edited(work=work_on(good.work.base, "")),
                good.replace(faults=(critical("Hook"),)),
            ]
        case steps.Rebase() if good.work.base != step.work.base:
            changed = work_on(good.work.base, f"{step.task}@{step.key}")
            bad += [steps.Rebased(work=changed), steps.Rebased(work=changed, conflicts=("f",))]
            bad += [steps.RebaseConflict()] if len(step.onto.signature) > 1 else []
        case steps.Verify():
            checks = (FAILED, FAILED, EMPTY, Check(outcome="broken"), *([PASSED] if step.prove else []))
            bad += [steps.Checked(check=check, unproven="No." if step.prove else "") for check in checks]
        case steps.Review():
            disputed = IMPORTANT.replace(contradicts_plan=True, title=step.key)
            bad += [
                steps.Reviewed(spec="pass", findings=(each,))
                for each in (IMPORTANT, IMPORTANT, critical("No"), disputed)
            ]
            bad += [steps.Reviewed(spec="fail"), steps.Unanswered(reason="silence")]
        case steps.Judge():
            bad += [steps.Ruled(ruling=ruling) for ruling in ("block", "answer", "park")]
    return rng.choice(bad) if bad and rng.random() < world.trouble else good


@settings(max_examples=400)
@given(
    graphs(),
    st.randoms(use_true_random=True),
    st.integers(1, 4),
    st.booleans(),
    st.sampled_from([0.1, 0.3, 0.6]),
    st.sampled_from([PASSED, SLOW]),
)
def test_nothing_lands_red_unreviewed_or_early_in_any_order_of_events(
    tasks, rng, agents, overlap, trouble, passed
):
    world, capacity = Simulation(tasks, passed), Capacity(agents, agents, overlap)
    world.trouble = trouble
    progress = world.progress
    green, verdicts, ruled, landed, skipped = {""}, {}, set(), [], set()
    verified = Counter()

    def ancestors(name):
        return {each for need in progress.tasks[name].needs for each in (need, *ancestors(need))}

    for _ in range(5000):
        world.start_due(capacity)
        assert sum(isinstance(step, steps.AgentStep) for step in progress.running.values()) <= agents
        if not progress.running:
            held = readiness(progress).blocked_by
            unfinished = [state for state in progress.all_work if not state.finished]
            assert all(state.needs_user or state.id in held for state in unfinished), "it stalled"
            if not (stuck := [state for state in unfinished if state.needs_user]):
                break
            state = rng.choice(stuck)
            if state.question:
                text = rng.choice(["plan", "do it my way"])
                ruled |= {state.work.patch_hash} if text == "plan" else set()
                world.record(events.Answered(key=state.question.key, text=text))
            elif rng.random() < 0.5:
                skipped.add(state.id)
                world.record(events.Skipped(task=state.id))
            else:
                world.record(events.Retried(task=state.id))
                verified.clear()
            continue
        step = rng.choice(list(progress.running.values()))
        outcome = any_outcome(world, step, rng)
        assert step.round <= 5
        if isinstance(outcome, steps.Checked):
            check = passed if outcome.check == PASSED else outcome.check
            outcome = outcome.replace(check=check.replace(quick=bool(step.quick_against)))
        if isinstance(outcome, steps.Checked) and passed is PASSED:
            verified[step.task, step.work.head.tree] += 1
            assert verified[step.task, step.work.head.tree] == 1, "it tests one tree over and over"
        if isinstance(outcome, steps.Checked) and outcome.check == passed:
            green.add(step.work.head.tree)
        elif isinstance(outcome, steps.Reviewed):
            verdicts[step.work.patch_hash] = outcome
        elif isinstance(outcome, steps.Ruled) and outcome.ruling == "park" and not step.question:
            ruled.add(step.work.patch_hash)
        elif isinstance(outcome, steps.Landed):
            work, verdict = step.work, verdicts[step.work.patch_hash]
            assert work.patch_hash and work.head.tree in green and step.tip == progress.tip
            assert changes(work.head) == changes(progress.tip) | {work.patch_hash}
            assert verdict.spec == "pass" and all(each.severity != "critical" for each in verdict.findings)
            assert not verdict.findings or work.patch_hash in ruled
            assert ancestors(step.task) <= {*landed, *skipped} and step.task not in landed
            landed.append(step.task)
        world.finish(step, outcome)
    else:
        raise AssertionError("it never ended")
    assert {change.partition("@")[0] for change in changes(progress.tip)} == set(landed)
    assert Progress.of(world.history) == progress


def test_the_longest_remaining_chain_goes_first():
    world = Simulation(
        [
            planned_task("a"),
            planned_task("b"),
            planned_task("c"),
            planned_task("d", "c"),
            planned_task("e", "d"),
        ]
    )
    assert [step.task for step in world.start_due(Capacity(1, 1))] == ["c"]


def test_the_last_tasks_do_not_end_up_running_alone():
    world = Simulation([planned_task(name) for name in "abc"])
    assert world.run(Capacity(2, 2), lambda step: {"implement": 2, "review": 1}.get(step.type, 0)) == 5


@given(st.randoms(use_true_random=True))
@settings(max_examples=30)
def test_equal_tasks_keep_every_agent_busy_to_the_end(rng):
    world, seconds = (
        Simulation([planned_task(str(number)) for number in range(10)]),
        {"implement": 15, "review": 5},
    )
    took = world.run(FOUR, lambda step: seconds.get(step.type, 0.02) * rng.uniform(1, 1.1))
    assert took <= 1.1 * 10 * (15 + 5) / 4 + 0.5


def test_uneven_tasks_end_with_their_critical_path():
    lengths = {"a": 9, "b": 1, "c": 1, "d": 2, "e": 3, "f": 1}
    world = Simulation(
        [
            planned_task("a"),
            planned_task("b"),
            planned_task("c", "b"),
            planned_task("d", "c"),
            planned_task("e", "d"),
            planned_task("f", "a", "e"),
        ]
    )
    took = world.run(Capacity(3, 3), lambda s: {"implement": lengths[s.task], "review": 1}.get(s.type, 0))
    assert took == 9 + 1 + 1


def test_a_slow_suite_is_run_for_the_whole_queue_at_once():
    world = Simulation([planned_task(name) for name in "abcd"])
    took = world.run(FOUR, lambda step: {"implement": 3, "review": 1, "verify": 30}.get(step.type, 0))
    assert took == 3 + 30 + 1 + 30
    assert all(state.status == "landed" for state in world.progress.tasks.values())


def test_work_in_the_queue_is_not_blamed_for_what_is_ahead_of_it():
    def outcome(step):
        together = {change[0] for change in changes(step.work.head)} if step.type == "verify" else set()
        return steps.Checked(check=FAILED) if {"a", "b"} <= together else None

    world = Simulation([planned_task(name) for name in "abc"])
    world.run(FOUR, lambda step: 0 if step.type in ("carry", "land") else 1, outcome)
    assert [(state.status, state.round) for state in world.progress.tasks.values()] == [
        ("landed", 0),
        ("blocked", 5),
        ("landed", 0),
    ]


def test_rounds_resume_three_times_and_then_climb_the_ladder():
    world = Simulation([planned_task("a")])
    world.run(
        FOUR,
        lambda _: 1,
        lambda s: steps.Reviewed(spec="pass", findings=(IMPORTANT,)) if s.type == "review" else None,
    )
    tries = [e.step for e in world.history if isinstance(e, events.Started) and e.step.type == "implement"]
    assert [(step.model[2:], bool(step.resumes)) for step in tries] == [
        ("small", False), ("small", True), ("small", True), ("small", True), ("medium", False), ("large", False),
    ]  # fmt: skip
    assert world.progress.tasks["a"].reviews.parked == [(IMPORTANT, "So be it.")]


def test_work_lands_unverified_only_until_the_branch_has_tests():
    results = {"a": EMPTY, "b": PASSED, "c": EMPTY}
    world = Simulation([planned_task("a"), planned_task("b", "a"), planned_task("c", "b")], baseline=EMPTY)
    world.run(
        FOUR, lambda _: 1, lambda s: steps.Checked(check=results[s.task]) if s.type == "verify" else None
    )
    assert [(state.status, state.landed_check) for state in world.progress.tasks.values()] == [
        ("landed", EMPTY), ("landed", PASSED), ("blocked", None),
    ]  # fmt: skip
    assert world.progress.checks.commands.verify == ("test",)


def test_on_a_red_baseline_only_known_failures_are_let_through():
    def red(passed, *names):
        return Check(outcome="failed", passed=passed, failures=names)

    results = {
        "same": red(6, "old"),
        "worse": red(6, "old", "new"),
        "unnamed": red(6),
        "unloaded": red(0, "old"),
    }
    world = Simulation([planned_task(name) for name in results], baseline=red(5, "old"))
    world.run(
        FOUR, lambda _: 1, lambda s: steps.Checked(check=results[s.task]) if s.type == "verify" else None
    )
    assert [state.id for state in world.progress.tasks.values() if state.status == "landed"] == ["same"]


def test_work_is_not_blamed_for_an_old_failure_that_was_mended_meanwhile():
    old = Check(outcome="failed", passed=5, failures=("old",))

    def outcome(step):
        mended = step.type == "verify" and any(each.startswith("a@") for each in changes(step.work.head))
        return steps.Checked(check=PASSED if mended else old) if step.type == "verify" else None

    world = Simulation([planned_task("a"), planned_task("b")], baseline=old)
    world.run(FOUR, lambda step: 9 if (step.task, step.type) == ("b", "verify") else 1, outcome)
    assert [(state.status, state.round) for state in world.progress.tasks.values()] == [
        ("landed", 0),
        ("landed", 0),
    ]


def test_a_set_up_that_failed_is_tried_again_although_nothing_changed():
    results = iter([Check(outcome="broken"), PASSED])

    def outcome(step):
        if step.type == "implement" and step.round:
            return steps.Edited(work=step.start)
        return steps.Checked(check=next(results)) if step.type == "verify" else None

    world = Simulation([planned_task("a")])
    world.run(FOUR, lambda _: 1, outcome)
    assert [(state.status, state.round) for state in world.progress.tasks.values()] == [("landed", 1)]


def test_a_skipped_branch_review_leaves_its_findings_open_and_can_be_retried():
    world = Simulation([planned_task("a")])
    world.run(FOUR, lambda _: 1)
    world.record(events.Moved(state="review"))
    outcomes = {
        "review": steps.Reviewed(spec="pass", findings=(critical("Injection"),)),
        "verify": steps.Checked(check=FAILED),
    }
    world.run(FOUR, lambda _: 1, lambda step: outcomes.get(step.type))
    world.record(events.Skipped(task="final"))
    assert ledger.caveats(world.progress)["Still open"] == ["final: Injection"]

    world.record(events.Asked(question=events.Question(key="finish", kind="finish", text="What now?")))
    world.record(events.Retried(task="final"))
    assert world.progress.question is None


def slow_suite_outcome(step):
    return (
        steps.Checked(check=SLOW.replace(quick=bool(step.quick_against))) if step.type == "verify" else None
    )


def slow_suite_seconds(step):
    return {"review": 20, "verify": 0 if getattr(step, "quick_against", None) else 60}.get(step.type, 0)


def whole_suite_runs(world):
    started = (event.step for event in world.history if isinstance(event, events.Started))
    return sum(step.type == "verify" and not step.quick_against for step in started)


@pytest.mark.parametrize(
    ("tasks", "seconds"),
    [
        ([planned_task("a")], 60),
        ([planned_task("a"), planned_task("b", "a"), planned_task("c", "b")], 60),
        ([planned_task("a"), planned_task("b"), planned_task("c")], 80),
    ],
)
def test_a_slow_suite_runs_beside_the_review_only_of_a_tree_that_will_land(tasks, seconds):
    world = Simulation(tasks, SLOW)
    assert world.run(Capacity(4, 4), slow_suite_seconds, slow_suite_outcome) == seconds
    assert whole_suite_runs(world) == len(tasks)
    assert all(state.landed_check == SLOW for state in world.progress.tasks.values())


@pytest.mark.parametrize("suite_ends_first", [True, False])
@pytest.mark.parametrize(("approves", "is_green"), [(True, True), (True, False), (False, True)])
def test_work_lands_only_if_both_the_review_and_the_suite_beside_it_pass(
    suite_ends_first, approves, is_green
):
    world = Simulation([planned_task("a")], SLOW)
    while len(world.progress.running) < 2:
        for step in world.start_due(Capacity(4, 4)):
            if not slow_suite_seconds(step):
                world.finish(step, slow_suite_outcome(step))
    review, suite = world.progress.running.values()
    ends = [
        (review, steps.Reviewed(spec="pass" if approves else "fail")),
        (suite, steps.Checked(check=SLOW if is_green else FAILED)),
    ]
    for step, outcome in reversed(ends) if suite_ends_first else ends:
        assert not [each for each in world.start_due(Capacity(4, 4)) if each.type == "land"]
        world.finish(step, outcome)
    world.start_due(Capacity(4, 4))
    assert [step.type for step in world.progress.running.values()] == [
        "land" if approves and is_green else "implement"
    ]
