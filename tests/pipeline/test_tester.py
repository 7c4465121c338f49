import re

import pytest

from orchestrator.demo.model import Reply, answer, shell
from orchestrator.system import browser
from tests.world import does, module, plan, wait_for

SPEC = "# Sample\n\n- **R1** `sh app.sh` greets.\n- **R2** It is polite.\n"
GREET = "sh app.sh"
BROWSE = """{python} -I - <<'END'
from playwright.sync_api import sync_playwright
with sync_playwright() as playwright:
    page = playwright.chromium.launch(executable_path="{chromium}").new_page()
    page.set_content("<button onclick='this.innerText = 6 * 7'>Go</button>")
    page.click("button")
    print("The button says", page.inner_text("button"))
    page.screenshot(path="{folder}/page.png")
END"""


@pytest.mark.both_majors
def test_a_fault_that_only_running_shows_is_fixed_and_tried_again_and_nothing_else_lands(world):
    world.commit({"spec.md": SPEC, "Procfile": "web: sh app.sh --serve\n", "README.md": "Run app.sh.\n"})
    world.configure(models={"ladder": ["scripted/large"], "tester": "scripted/small"})

    def tester(request):
        if not request.turn:
            return Reply(calls=[shell(GREET), shell("echo junk > junk.txt; echo spoiled > m1.py")])
        result = "pass" if "Hello" in request.results[0] else "fail"
        tried = [
            {"requirement": "R1", "command": GREET, "result": result},
            {"requirement": "R2", "command": "never run", "result": "pass"},
        ]
        return answer(spec="pass", findings=[], tried=tried)

    def script(request):
        if request.role == "implementer" and request.task == "1":
            return does(request, {**module(1), "app.sh": "echo Crashed; exit 1\n"}, learned=["Use sh."])
        if request.role == "reviewer" and not request.turn:
            return Reply(calls=[shell("cat m1.py; echo junk > junk.txt; echo spoiled > m1.py")])
        if request.role == "final-reviewer" and not request.turn:
            return Reply(calls=[shell("echo junk > junk.txt; echo spoiled > m1.py")])
        if request.role == "implementer":
            return does(request, {"app.sh": "echo Hello\n"})
        return tester(request) if request.role == "tester" else None

    world.script(script)
    printed = world.start(plan([]).replace("\n", "\n\n**Spec:** `spec.md`\n", 1))

    assert all(text in world.requests("tester")[0].prompt for text in ("app.sh --serve", "Run app.sh."))
    assert "In use: R2 untested; R1 tried" in printed and "Unfinished work" not in printed
    assert world.status()["requirements"] == [
        {"id": "R1", "status": "tried"},
        {"id": "R2", "status": "untested"},
    ]
    assert {request.model for request in world.requests("tester")} == {"small"}
    assert "R2: It is polite." in world.requests("implementer", "1")[0].prompt
    fixer = world.requests("implementer", "-")[0].prompt
    assert "$ sh app.sh\nCrashed" in fixer and "Task 1: Use sh." in fixer and "It is polite." in fixer
    assert "VALUE = 1" in world.requests("reviewer", turn=1)[0].results[0]
    assert "junk.txt" not in world.landed_files() and world.landed("m1.py") == "VALUE = 1"


def test_the_tester_drives_a_browser_and_the_report_shows_its_screenshot(world, tmp_path):
    if not (found := browser.find()):
        pytest.skip("Chromium is not on PATH")

    def script(request):
        if request.role != "tester":
            return None
        folder = re.search(r"Save PNG screenshots in (.+)\.", request.prompt)[1]
        command = BROWSE.format(python=found.python, chromium=found.chromium, folder=folder)
        if not request.turn:
            return Reply(calls=[shell(command)])
        tried = [{"requirement": "Task 1", "command": command, "result": "pass"}]
        return answer(spec="pass", findings=[], tried=tried)

    world.script(script)
    world.start(plan([]))

    assert "The button says 42" in world.requests("tester", turn=1)[0].results[0]
    world.run("report", "--output", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "The button says 42" in page and "data:image/png;base64,iVBORw0KGgo" in page


@pytest.mark.both_majors(slow_on="1")
def test_a_tester_that_is_killed_keeps_its_tries_and_is_told_its_new_folders(world):
    stuck = [True]

    def script(request):
        if request.role != "tester":
            return None
        if not request.turn:
            return Reply(calls=[shell("cat m1.py"), shell("echo spoiled > m1.py")])
        if stuck:
            return Reply("never sent", seconds=600)
        if request.turn == 1:
            named = re.search(r"The plan is in (.+)\.", request.prompt)
            return Reply(calls=[shell(f"head -9 m1.py {named[1] if named else ''}")])
        tried = [{"requirement": "Task 1", "command": "cat m1.py", "result": "pass"}]
        return answer(spec="pass", findings=[], tried=tried)

    world.script(script)
    world.write({".skillful/p.md": plan([])})
    run = world.spawn("start", "--plan", ".skillful/p.md", "--yes")
    wait_for(lambda: world.requests("tester", turn=1))
    run.kill()
    run.wait()
    stuck.clear()

    assert "In use: Task 1 tried" in world.run("next", "--yes")
    seen = world.requests("tester")[-1].results[-1]
    assert "VALUE = 1" in seen and "# Sample" in seen
    assert len(world.requests("tester", turn=0)) == 1 and world.landed("m1.py") == "VALUE = 1"
