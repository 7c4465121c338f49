from orchestrator.core import deferred_findings, events, ledger, steps
from orchestrator.core.dispatch import Usage
from orchestrator.core.scheduler import Capacity
from orchestrator.core.work import Finding
from orchestrator.pipeline import briefing
from tests.simulation import Simulation, planned_task

TYPO, GAP = (Finding(severity="minor", title=title) for title in ("Typo", "Gap"))


def run(world, **verdicts):
    """Perform all due steps, with these verdicts by task. Returns the reviews."""
    reviews = []

    def outcome(step):
        if not isinstance(step, steps.Review):
            return None
        reviews.append(step)
        return verdicts.get(step.task)

    world.run(Capacity(2, 2), lambda step: 1, outcome)
    return reviews


def with_findings(*findings):
    world = Simulation([planned_task("a")])
    run(world, a=steps.Reviewed(spec="pass", findings=findings))
    return world


def add(world, name, *fixes):
    world.record(events.Moved(state="executing"))
    world.record(events.TaskAdded(task=planned_task(name).replace(added=True, fixes=fixes)))


def test_what_a_findings_task_has_fixed_is_listed_nowhere_and_the_rest_stands():
    world = with_findings(TYPO, GAP)
    add(world, "fixer", TYPO)
    assert deferred_findings.left_to_fix(world.progress) == [GAP]
    assert "Typo" in ledger.markdown(world.progress, Usage()), "the task has not landed yet"

    run(world)
    world.record(events.Moved(state="review"))
    (final,) = run(world)

    progress = world.progress
    assert deferred_findings.left_to_fix(progress) == [GAP]
    for text in (
        ledger.markdown(progress, Usage()),
        str(final.deferred),
        str(briefing.minor_findings(progress)),
    ):
        assert "Gap" in text and "Typo" not in text


def test_a_finding_stands_if_its_fix_is_skipped_or_its_reviewer_finds_it_again():
    world = with_findings(TYPO)
    add(world, "skipped", TYPO)
    world.record(events.Skipped(task="skipped"))
    assert deferred_findings.left_to_fix(world.progress) == [TYPO]

    add(world, "fixer", TYPO)
    run(world, fixer=steps.Reviewed(spec="pass", findings=(TYPO,)))
    assert deferred_findings.left_to_fix(world.progress) == [TYPO]


def test_what_the_branch_review_saw_fixed_stays_fixed_when_the_branch_is_changed_again():
    world = with_findings(TYPO, GAP)
    world.record(events.Moved(state="review"))
    run(world, final=steps.Reviewed(spec="pass", findings=(), fixed=("Typo",)))
    add(world, "change")
    assert deferred_findings.left_to_fix(world.progress) == [GAP]
