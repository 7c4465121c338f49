from orchestrator.agents.templates import Prompts
from orchestrator.core import events, steps
from orchestrator.core.scheduler import Capacity
from orchestrator.core.work import Commands, Finding, critical
from orchestrator.pipeline import briefing
from orchestrator.pipeline.jobs import CycleContext
from orchestrator.plans import reader
from orchestrator.plans.scheduling import scheduler_tasks
from tests.simulation import Simulation, planned_task

REQUIREMENTS = {"R1": "It counts bees.", "R2": "It counts wasps.", "R10": "It is quiet."}


def chain(length):
    return scheduler_tasks(
        reader.read(
            "# Plan\n\n"
            + "\n".join(
                f"### Task {n}: Part {n}\n\n**Depends on:** {f'Task {n - 1}' if n > 1 else 'none'}\n"
                f"**Requirements:** R{n}\n**Files:** `p{n}.py`\n**Produces:** `part_{n}()`\n\nBuild it.\n"
                for n in range(1, length + 1)
            ),
            "plan.md",
        )
    )


def finished(tasks, **said):
    """A run in which the implementer of each task says the same."""
    world = Simulation(tasks)

    def outcome(step):
        if isinstance(step, steps.Review):
            return steps.Reviewed(
                spec="pass", findings=(Finding(severity="minor", title=f"Nit {step.task}"),)
            )
        return world.success(step).replace(**said) if isinstance(step, steps.Implement) else None

    world.run(Capacity(2, 2), lambda step: 1, outcome)
    return world


def brief_of(world, task, folder, paths=()):
    state = world.progress.tasks[task]
    told = briefing.briefing(world.progress, state, REQUIREMENTS, paths)
    cycle = CycleContext(
        id="c", title="", constraints="", commands=Commands(), review_from=world.progress.tip, briefing=told
    )
    return Prompts(folder).render("_task", cycle=cycle, task=state.task)


def test_a_task_is_told_its_requirements_the_answers_and_what_came_before_at_any_depth(tmp_path):
    world = finished(chain(10), status="done_with_concerns", summary="Ids repeat.", learned=("Use UTC.",))
    world.record(events.Asked(question=events.Question(key="q", text="Which?", decision="Colour")))
    world.record(events.Answered(key="q", text="Green"))

    text = brief_of(world, "10", tmp_path, ["setup.py", "src/bees/count.py", "src/main.py"])

    assert "R10: It is quiet." in text and "counts bees" not in text
    assert text.count("`part_1()`") == 1 and text.count("`part_9()`") == 1
    assert "Task 1 had a concern: Ids repeat." in text and "Task 1: Use UTC." in text
    assert text.index("- src/ (bees/)") < text.index("Colour: Green") < text.index("# The task")
    assert "part_3" not in brief_of(world, "2", tmp_path)
    assert briefing.minor_findings(world.progress)[0] == "“Nit 10”:"


def test_a_requirement_that_other_tasks_also_cite_names_them(tmp_path):
    tasks = chain(3)
    shared = tasks[2].replace(members=(tasks[2].members[0].replace(requirements=("r2", "R10")),))
    text = brief_of(finished([*tasks[:2], shared]), "3", tmp_path)
    assert "wasps. (Parts of this belong to Task 2.)" in text and "It is quiet.\n" in text


def test_a_failed_verdict_is_listed_only_where_no_finding_explains_it(tmp_path):
    verdict, cause = (
        critical("Not as asked", kind="failed_verdict"),
        Finding(severity="important", title="Typo"),
    )
    prompts = Prompts(tmp_path)
    assert prompts.render("_findings", findings=(cause, verdict)) == "## 1. Typo (important)"
    assert prompts.render("_findings", findings=(verdict,)) == "## 1. Not as asked (critical)"


def test_nothing_is_added_where_there_is_nothing_to_say(tmp_path):
    assert brief_of(finished([planned_task("a"), planned_task("b", "a")]), "b", tmp_path) == "# The task\n\nb"


def test_a_skipped_prerequisite_offers_no_interface(tmp_path):
    world = Simulation(chain(3))
    world.record(events.Skipped(task="1"))
    assert "part_1" not in brief_of(world, "3", tmp_path)


def test_the_brief_has_a_fixed_size_and_keeps_the_nearest_prerequisite(tmp_path):
    world = finished(chain(30), learned=tuple(f"{n} " + "x" * 390 for n in range(5)))
    text = brief_of(world, "30", tmp_path, [f"folder{n}/inner/file" for n in range(5000)])
    assert len(text) < 8000 and "Task 29: 4 x" in text and "more left out" in text
