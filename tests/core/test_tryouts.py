import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.agents.replies import ReportedTry
from orchestrator.core import deferred_findings, events, ledger, steps, tryouts
from orchestrator.core.dispatch import CommandRun, Usage
from orchestrator.core.progress import Progress
from orchestrator.core.scheduler import Capacity
from orchestrator.core.steps import TriedOut, TriedRequirement
from orchestrator.core.work import Finding, critical
from orchestrator.pipeline.steps.tryout import confirmed
from tests.simulation import Simulation, planned_task

TWO = Capacity(2, 2)


def tried(**results):
    entries = (
        TriedRequirement(requirement=r, result=v, command="app", output="Boom") for r, v in results.items()
    )
    return TriedOut(tried=tuple(entries))


def in_review():
    world = Simulation([planned_task("a")])
    world.run(TWO, lambda step: 1)
    world.record(events.Moved(state="review"))
    return world


def play(world, *results):
    """The tester gives each of `results` in turn. Returns the steps that were performed."""
    queue, seen = list(results), []

    def outcome(step):
        seen.append(step)
        return queue.pop(0) if isinstance(step, steps.TryOut) else None

    world.run(TWO, lambda step: 1, outcome)
    assert not queue
    return seen


@pytest.mark.parametrize(
    ("claimed", "ran", "counts"),
    [
        ("app add 1", "app  add 1\n", True),
        ("app add 1", "cd /work/w1 && app add 1 2>&1; echo $?", True),
        ("app add 1", "app add 12", False),
        ("app add", "app add 1", False),
        ("app add 1", "echo app add 1", False),
        ("app add 1", "false && app add 1", False),
        ("", "; app", False),
    ],
)
def test_a_try_counts_only_if_its_command_ran(claimed, ran, counts):
    assert bool(tryouts.run_of(claimed, [CommandRun(command=ran, output="")])) is counts


def test_every_requirement_gets_a_status_and_one_failure_outweighs_passes():
    claims = [("r1: adding", "a", "pass"), ("R1", "b", "fail"), ("R1", "a", "pass")]
    claims += [("R2", "never run", "pass"), ("3", "a", "pass")]
    reported = [ReportedTry(requirement=r, command=c, result=v) for r, c, v in claims]
    seen = [CommandRun(command=name, output=f"from {name}") for name in "ab"]
    result = TriedOut(tried=tuple(confirmed(reported, seen, ["R1", "R2", "R3", "R4"])))
    assert tryouts.describe(result) == "R1 failed; R2, R4 untested; R3 tried"
    assert [finding.detail for finding in tryouts.findings_of(result)] == ["$ b\nfrom b"]


def test_with_no_spec_each_task_gets_a_status():
    labels = ("task 1: adding", "2", "Task 12")
    reported = [ReportedTry(requirement=label, command="a", result="pass") for label in labels]
    seen = [CommandRun(command="a", output="")]

    def described(expected):
        return tryouts.describe(TriedOut(tried=tuple(confirmed(reported, seen, expected))))

    assert described(["Task 1", "Task 2", "Task +1"]) == "Task +1 untested; Task 1, Task 2, Task 12 tried"
    assert described(["R1"]).startswith("R1 untested; ")
    assert "Task 23 and 7 more untested" in described([f"Task {number}" for number in range(1, 31)])


def test_one_command_may_try_several_requirements_and_a_failure_carries_its_account():
    reported = [
        ReportedTry(requirement=["R1", 2], command="a", result="pass"),
        ReportedTry(requirement=[], command="a", result="fail", problem="0 gives 500, not 404."),
    ]
    result = TriedOut(tried=tuple(confirmed(reported, [CommandRun(command="a", output="…")], ["R1", "R2"])))
    assert tryouts.describe(result) == "Unnamed failed; R1, R2 tried"
    assert tryouts.findings_of(result)[0].detail == "0 gives 500, not 404.\n$ a\n…"


def test_a_failure_goes_to_the_fix_and_is_tried_again():
    world = in_review()
    seen = play(world, tried(R1="fail"), tried(R1="pass"))
    fix = next(step for step in seen if isinstance(step, steps.Implement))
    assert "Boom" in fix.faults[0].detail
    first, second = (step for step in seen if isinstance(step, steps.TryOut))
    assert second.open == fix.faults and second.work.head != first.work.head
    assert world.progress.branch_review.status == "landed" and world.progress.tip == second.work.head
    assert "R1: tried (app)" in ledger.markdown(world.progress, Usage())


def test_a_failure_that_outlasts_the_fix_blocks_and_is_still_shown_after_a_skip():
    world = in_review()
    play(world, tried(R1="fail", R2="pass"), tried(R1="pass", R2="fail"))
    assert "R2 fails when it is tried" in world.progress.branch_review.blocked_reason
    world.record(events.Skipped(task="final"))
    assert tryouts.summary(world.progress.branch_review) == "R1 failed; R2 tried"


def test_a_minor_finding_no_longer_stands_once_the_reviewer_saw_it_fixed():
    world = in_review()
    typo, gap, slow = (Finding(severity="minor", title=title) for title in ("Typo", "Gap", "Slow"))
    reviews = [
        steps.Reviewed(spec="fail", findings=(typo, gap, slow)),
        steps.Reviewed(spec="pass", findings=(slow,), fixed=("Typo", "Slow")),
    ]
    world.run(TWO, lambda step: 1, lambda step: reviews.pop(0) if isinstance(step, steps.Review) else None)
    assert not reviews and deferred_findings.left_to_fix(world.progress) == [gap, slow]


def test_a_tester_that_tried_nothing_blocks_nothing():
    world = in_review()
    play(world, TriedOut(spec="fail", findings=(critical("It looks wrong"),)))
    review = world.progress.branch_review
    assert (review.status, review.round, tryouts.summary(review)) == ("landed", 0, "not tried")
    assert review.reviews.minor == [Finding(severity="minor", title="It looks wrong")]


def test_a_failure_that_is_not_tried_again_is_named():
    world = in_review()
    play(world, tried(R1="fail"), TriedOut(failure="no valid reply"))
    assert ledger.caveats(world.progress)["Failed when tried, and not tried again after the fix"] == ["R1"]


def test_a_review_that_an_earlier_release_began_needs_no_tester():
    world = in_review()
    work = world.progress.branch_review.work
    old = steps.Review(key="old", task="final", model="p/large", work=work, check=world.progress.tip_check)
    world.record(events.Started(step=old))
    assert not world.start_due(TWO)
    world.finish(old)
    assert [step.type for step in play(world)] == ["land"]
    assert tryouts.summary(world.progress.branch_review) == "not tried"


@settings(max_examples=60)
@given(st.randoms(use_true_random=True), st.integers(1, 2))
def test_the_branch_lands_only_as_it_was_last_tried_in_any_order_of_events(rng, agents):
    world = in_review()
    progress, last_try = world.progress, None
    while (review := progress.branch_review).status != "landed":
        world.start_due(Capacity(agents, agents))
        assert sum(isinstance(step, steps.AgentStep) for step in progress.running.values()) <= agents
        if not progress.running:
            assert review.needs_user, "it stalled"
            world.record(events.Retried(task="final"))
            continue
        step, outcome = rng.choice(list(progress.running.values())), None
        if isinstance(step, steps.AgentStep) and rng.random() < 0.1:
            world.record(events.Told(task="final", note="Mind the gap."))
            continue
        if isinstance(step, steps.TryOut):
            outcome = rng.choice([tried(R1="pass"), tried(R1="fail"), steps.Lost()])
            last_try = step.work.head, outcome
        elif isinstance(step, steps.Review):
            outcome = rng.choice([None, None, steps.Lost(), steps.Unanswered(reason="silence")])
        world.finish(step, outcome)
    assert last_try == (progress.tip, tried(R1="pass")) and not progress.running
    assert Progress.of(world.history) == progress
