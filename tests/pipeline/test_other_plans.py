"""Plans of other tools run to the end and are ticked as they land, and any other document is imported."""

import json
import re

import pytest

from orchestrator.core.errors import Refused
from orchestrator.demo.model import Reply, answer, write
from orchestrator.pipeline import api
from orchestrator.pipeline.record import CycleRecord
from orchestrator.system.project import locate
from tests.plans.formats import GSD
from tests.world import does, module, plan

TASKS = ".taskmaster/tasks/tasks.json"
STEPS = "# Plan: Pond\r\n\r\nFrogs come first.\r\n\r\n## Step 1: Dig\r\nDeep.\r\n## Step 2: Fill\r\nFull.\r\n"
STORIES = [
    {"id": n, "title": "Dig", "acceptanceCriteria": ["Deep"], "priority": -n, "passes": n == 3}
    for n in (1, 2, 3)
]


def checked_trees(world):
    return set(CycleRecord(locate(str(world.root))).progress.checks.by_tree)


def test_parallel_tasks_tick_one_line_without_conflict_and_a_second_run_does_nothing(world):
    rows = [[], [], [1, 2], []]
    tasks = [
        {"id": n, "title": f"Part {n}", "status": "pending", "dependencies": needs}
        for n, needs in enumerate(rows, 1)
    ]
    text = json.dumps({"master": {"tasks": tasks}})
    world.commit({TASKS: text})

    def script(request):
        if (request.role, request.task) == ("implementer", "4"):
            return does(request)  # there is nothing to change
        if (request.role, request.task, request.round) == ("implementer", "2", 0):
            return does(request, module(2, value=0))
        return None

    world.script(script)
    before = world.checkout()
    world.run("start", "--plan", TASKS, "--yes")
    assert world.checkout() == before and not world.requests("resolver")
    assert not any('"done"' in each.prompt.partition("diff --git")[2] for each in world.requests("reviewer"))
    for commit in world.git("rev-list", f"HEAD..{world.branch}").split():
        done = [
            {
                each["id"]
                for each in json.loads(world.git("show", f"{at}:{TASKS}"))["master"]["tasks"]
                if each["status"] == "done"
            }
            for at in (f"{commit}^", commit)
        ]
        assert done[1] - done[0] == {
            int(world.git("log", "-1", "--format=%(trailers:key=Skillful-Task,valueonly)", commit))
        }
        assert world.git("rev-parse", f"{commit}^{{tree}}") in checked_trees(world)

    world.run("finish", "merge")
    assert world.status()["state"] == "complete"
    assert (world.root / TASKS).read_text() == text.replace("pending", "done")
    asked = len(world.requests())
    assert "4 of 4 are done" in world.run("start", "--plan", TASKS, "--yes")
    assert len(world.requests()) == asked and world.status()["state"] == "complete"


@pytest.mark.slow
def test_stories_run_by_priority_and_merged_ticks_do_not_void_the_approval(world):
    text = json.dumps({"description": "Frogs come first.", "userStories": STORIES}, indent=2)
    world.commit({"prd.json": text})
    world.run("start", "--plan", "prd.json", "--step")
    world.git("merge", "--quiet", world.branch)
    assert (world.root / "prd.json").read_text().count("true") == 2
    world.run("next", "--finish", "merge")
    briefs = world.requests("implementer", turn=0)
    assert [each.task for each in briefs] == ["2", "1"]
    assert (
        len(checked_trees(world)) == 3
    )  # the baseline and one for each task: ticks cost no run of their own
    assert all("Frogs come first." in each.prompt for each in briefs)
    assert world.status()["state"] == "complete"
    assert (world.root / "prd.json").read_text() == text.replace("false", "true")


@pytest.mark.parametrize("committed", [False, True])
@pytest.mark.slow
def test_a_plan_mode_file_that_is_edited_in_mid_run_keeps_the_edit_and_gets_its_ticks(world, committed):
    path, edited = ".opencode/plans/pond.md", STEPS.replace("Full.", "Half full.")
    world.commit({path: STEPS})
    world.run("start", "--plan", path, "--step")
    (world.commit if committed else world.write)({path: edited})
    world.run("next", "--yes", "--finish", "merge")
    assert "Frogs come first." in world.requests("implementer", "2")[0].prompt
    assert world.status()["state"] == "complete"
    assert (world.root / path).read_bytes().decode() == re.sub(r"(Dig|Fill)\r", "\\1 ✅\r", edited)
    assert (world.root / "m2.py").exists()


@pytest.mark.slow
def test_a_gsd_phase_gets_its_summary_unless_ticks_are_off(world):
    folder = ".planning/phases/01-pond"
    world.commit({f"{folder}/01-01-PLAN.md": GSD})
    world.script(
        lambda request: does(request, module(request.task[-1])) if request.role == "implementer" else None
    )
    world.run("start", "--plan", folder, "--yes", "--finish", "keep")
    assert "Add fish" in world.landed(f"{folder}/01-01-SUMMARY.md")
    assert "SUMMARY" not in world.git("ls-tree", "-r", f"{world.branch}^")
    world.configure(tick_plan=False)
    world.run("start", "--plan", folder, "--yes", "--finish", "keep")
    assert f"{folder}/01-01-SUMMARY.md" not in world.landed_files()


def test_a_named_cycle_refuses_to_import_the_file_that_it_would_overwrite(world):
    project = locate(str(world.root)).with_cycle("pond")
    world.write({".skillful/cycles/pond/plan.md": "Dig a pond.\n"})
    with pytest.raises(Refused, match="where the imported plan is written"):
        api.start_from_import(project, world.root / ".skillful/cycles/pond/plan.md", print)


@pytest.mark.both_majors(slow_on="2")
def test_an_unclear_document_is_imported_and_nothing_is_dropped_silently(world):
    notes = "# Pond\n\nFirst dig a hole.\n\nAlso add fish.\n\nIt rained on Monday.\n"
    world.commit({"notes.md": notes})
    first = plan([]) + "\n**Source:** line 3\n"

    def script(request):
        if request.role != "importer":
            return None
        if request.turn:
            return answer(summary="Done.")
        target = re.search(r"^Write to: (.+)", request.prompt, re.M)[1]
        if request.round == 0:
            return Reply(calls=[write(target, first), write("README.md", "Mine now.")])
        cited = "3, 5" if "the fish too" in request.prompt else "3"
        return Reply(
            calls=[
                write(target, first.replace("line 3", f"lines {cited}") + "## Left out\n- line 7: a diary\n")
            ]
        )

    world.script(script)
    shown = world.run("start", "--plan", "notes.md", "--yes", code=3)
    assert "Wave 1" in shown and "line 7: a diary" in shown and "lines 5-5 (“Also add fish.”)" in shown
    opening, second = world.requests("importer", turn=0)[:2]
    assert "3: First dig a hole." in opening.prompt and not {"bash", "shell"} & set(opening.tools)
    assert "You may write only to" in "".join(second.results) and "drops lines 5-7" in second.prompt

    world.run("revise", "Cite the fish too")
    assert "Left out of the plan: line 7" in world.run("next", "--yes", "--finish", "merge")
    assert "First dig a hole.\nAlso add fish." in world.requests("implementer")[0].prompt
    assert (world.root / "notes.md").read_text() == notes and world.status()["state"] == "complete"

    built = len(world.requests("implementer"))
    world.commit({"notes.md": "# Pond\n\nFirst dig a hole.\n"})
    assert "The plan is approved" in world.run("plan", "import", "notes.md", "--yes", "--cycle", "pond")
    assert re.search(r"default +complete.*\npond +plan", world.run("list"))
    assert len(world.requests("implementer")) == built
