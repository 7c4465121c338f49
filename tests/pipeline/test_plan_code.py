"""A plan's own code is put in place without an agent, and still passes every gate."""

from orchestrator.core import events, steps
from orchestrator.core.planned_code import FileEdit, PlannedCode
from orchestrator.core.scheduler import Capacity
from orchestrator.core.work import Loss
from tests.simulation import PASSED, Simulation, planned_task
from tests.world import does, module, passes, task_with_code, unit_test

SECRET = "cheddar-0123456789abcdef"


def test_only_proven_and_complete_code_skips_the_implementer(world, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (world.root / "link").symlink_to(outside)
    world.git("add", "link")
    world.commit({"old.py": "OLD = 'kept'\n", ".gitignore": ".env\n"})
    world.write({".env": f"API_TOKEN={SECRET}\n"})
    world.configure(copy=[".env"])
    world.write({".git/hooks/pre-commit": "#!/bin/sh\n! git diff --cached | grep -q '^+.*REFUSED'\n"})
    (world.root / ".git/hooks/pre-commit").chmod(0o755)
    commit = '- [ ] **Step 1: Commit**\n\n```bash\ngit commit -m "Add the first module"\n```\n'
    text = "".join(
        (
            task_with_code(1, module(1), commit),
            task_with_code(2, module(2) | {"tests/test_m2.py": unit_test("m2", "pass")}),
            task_with_code(3, module(3, value=0)),
            task_with_code(4, module(4) | {"old.py": "OLD = 'lost'\n", "link/new.py": "NEW = 1\n"}),
            task_with_code(5, module(5) | {"m5.py": f"VALUE = 5\nKEY = '{SECRET}'\n"}),
            task_with_code(6, module(6) | {"m6.py": "VALUE = 6  # REFUSED\n"}),
        )
    )
    world.script(
        lambda request: (
            passes()
            if request.role != "implementer"
            else does(request, *([module(request.task)] if request.round else []))
        )
    )
    output = world.start(f"# Modules\n\n{text}")

    briefs = {request.task: request for request in world.requests("implementer", turn=0)}
    assert {name: request.round for name, request in briefs.items()} == {
        "2": 0,
        "3": 1,
        "4": 0,
        "5": 1,
        "6": 1,
    }
    said = {name: request.messages[-1].text for name, request in briefs.items()}
    assert "No test has shown" in said["2"]
    assert "- m4.py: created" in said["4"] and "the plan's code for old.py" in said["4"]
    assert "OLD = 'kept'" in said["4"]
    assert "holds a secret value" in said["5"] and SECRET not in said["5"]
    assert "hook" in said["6"]
    assert {request.task for request in world.requests("reviewer")} == set("123456")
    assert world.landed("old.py").strip() == "OLD = 'kept'" and not list(outside.iterdir())
    assert "Add the first module" in world.git("log", "--format=%s", world.branch)
    assert "No agent has worked on it" not in world.git("log", "--format=%b", world.branch)
    assert "Task 1: all code from the plan: m1.py: created" in output
    assert "From the plan" in world.run("log", "1")


def steps_taken(outcome, note=None):
    code = PlannedCode((FileEdit("create", "a", "A\n"),))
    world, taken = Simulation([planned_task("a").replace(code=code)]), []
    if note:
        world.record(events.Told(task="a", note=note))
    world.run(Capacity(1, 1), lambda step: taken.append(step) or 1, outcome)
    return taken


def test_a_note_or_a_lost_test_is_never_passed_over():
    loss = Loss(name="test_old", kind="vanished")
    proven = steps.Checked(check=PASSED, fails_without_change=True)

    def checked(result):
        return lambda step: result if step.type == "verify" else None

    assert [step.type for step in steps_taken(checked(proven))] == ["apply", "verify", "review", "land"]
    assert steps_taken(checked(proven), note="Mind the rind.")[1].type == "implement"
    review, fix = steps_taken(checked(proven.replace(losses=(loss,))))[2:4]
    assert review.losses == (loss,) and fix.type == "implement"


def test_no_more_tasks_are_applied_at_once_than_may_be_checked():
    code = PlannedCode((FileEdit("create", "a", "A\n"),))
    world = Simulation([planned_task(name).replace(code=code) for name in "abcde"])
    assert [step.type for step in world.start_due(Capacity(4, 2))] == ["apply", "apply"]
    assert not world.start_due(Capacity(4, 2))
