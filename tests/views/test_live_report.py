"""`report --serve` in a real browser."""

import re
import signal
import subprocess
from contextlib import contextmanager
from threading import Event

import httpx
from playwright.sync_api import expect

from orchestrator.core import events, steps
from orchestrator.core.work import Commit, Work
from orchestrator.demo import sample
from orchestrator.demo.model import Reply, answer, write
from orchestrator.system import locks
from orchestrator.system.git.repository import Repository
from orchestrator.system.journal import Journal
from orchestrator.system.project import locate
from orchestrator.views.report.server import TEXT_LIMIT
from tests.screens import assert_fits_every_screen
from tests.simulation import FAILED
from tests.views.journals import HOSTILE, Recorded, command, many, task
from tests.world import does, module, plan, wait_for

expect.set_options(timeout=60_000)
SPEC = "# Modules\n\n- **R1** There is a module. <img src=x onerror=alert(1)>\n- **R2** It has a value.\n"


@contextmanager
def served(folder, *options):
    """The address of the page. Ctrl-C must end the server quietly."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command("report", "--serve", *options), cwd=folder, **pipes) as server:
        try:
            yield re.search(r"http://\S+", server.stdout.readline())[0]
        finally:
            server.send_signal(signal.SIGINT)
        assert "Traceback" not in server.stdout.read() and server.wait() == 0


def test_an_idea_is_answered_approved_and_corrected_from_the_page(world, page):
    page.set_default_timeout(60_000)
    has_commented = Event()

    def script(request):
        match request.role, request.task:
            case "triage", _:
                return sample.script(request, pace=0)
            case "spec-writer", _:
                return sample.writes_document(request, SPEC)
            case "grill", _:
                return answer(questions=[])
            case "planner", _:
                text = plan([]).replace("**Files:**", "**Requirements:** R1, R2, R3\n\n**Files:**")
                note = "Say so.\n" if "Say so" in request.prompt else ""
                return sample.writes_document(request, text + note)
            case "implementer", "1" if "line 1 of m1.py" in request.prompt:
                is_done = (
                    "UNIT" in (request.directory / "m1.py").read_text()
                )  # it is still in its first session
                return does(request) if is_done else Reply(calls=[write("m1.py", "VALUE = 1\nUNIT = 'kg'\n")])
            case "implementer", "1":
                return does(request, module(1))
            case "reviewer", "1":
                has_commented.wait(120)
            case "implementer", "+1" if "line 2 of m1.py" in request.prompt:
                return does(request, {"m1.py": "VALUE = 1\nUNIT = 'g'\n"})
        return None

    world.script(script)
    world.run("start", "a module", code=3)
    reply, notice, spec_file = (
        page.locator("#reply"),
        page.locator("#notice"),
        world.root / ".skillful/spec.md",
    )
    with served(world.root) as address:
        page.goto(address)
        expect(reply).to_contain_text("Which language should it be in?")
        assert_fits_every_screen(page, "question")
        page.get_by_label("Your answer").fill("Python 3")
        page.keyboard.press("Control+Enter")

        expect(page.locator("#spec-text")).to_contain_text("<img src=x onerror=alert(1)>")
        assert "Python 3" in world.requests("spec-writer")[0].prompt and not page.locator("img").count()
        assert_fits_every_screen(page, "spec")
        spec_file.write_text(SPEC + "- **R3** Slipped in.\n")
        expect(page.locator("#spec-text")).to_contain_text("Slipped in.")
        page.get_by_role("button", name="Approve the spec").click()
        expect(reply).to_contain_text("this has changed since it was first shown")
        assert world.status()["state"] == "design"
        page.get_by_role("button", name="Approve the spec").click()

        expect(page.locator("#plan-text")).to_contain_text("Give module number 1 its value.")
        reply.locator("textarea").fill("Say so in the task.")
        page.get_by_role("button", name="Approve the plan").click()
        expect(reply).to_contain_text("your note would be lost")
        assert_fits_every_screen(page, "plan")
        page.get_by_role("button", name="Send back").click()
        expect(page.locator("#plan-text")).to_contain_text("Say so.")
        page.get_by_role("button", name="Approve the plan").click()

        # With the keyboard alone, on a task that has not landed.
        page.locator('#task-0 [data-key="m1.py"] .diff').focus()
        for key in ("ArrowDown", "Enter"):
            page.keyboard.press(key)
        page.keyboard.type("Add its unit.")
        expect(page.locator("#next")).to_contain_text("Module 1 reviewing")
        expect(page.locator("#comment .main")).to_have_text("Send to its agent")
        page.keyboard.press("Control+Enter")
        expect(notice).to_contain_text("Task 1 has your note")
        has_commented.set()

        expect(page.locator("#change")).to_be_visible()
        wait_for(lambda: not world.status()["running"])
        page.locator("#task-0 ins", has_text="UNIT = 'kg'").click()
        page.keyboard.type("Use grams.")
        assert_fits_every_screen(page, "comment")
        with locks.sole_writer(
            locate(str(world.root)).record("lock")
        ):  # like a run that is slow to shut down
            page.get_by_role("button", name="Have this changed").click()
            expect(page.locator(".sent")).to_have_text("Use grams.")
        expect(page.locator('[data-task="+1"][data-command=revise] ins')).to_have_text("UNIT = 'g'")
        wait_for(lambda: not world.status()["running"])

    assert "UNIT = 'g'" in world.landed("m1.py") and world.tasks("title")["+1"] == "Use grams."
    expect(page.locator("#offline")).to_contain_text("no longer updated")


def with_diffs(run, folder):
    """Gives each task's edit a real diff."""
    repository, record = Repository(folder), run.record

    def commit(files):
        return Commit(commit="1" * 40, tree=repository.tree_of(files))

    def record_with_trees(event):
        if isinstance(event, events.Started) and event.step.type == "land" and int(event.step.task) % 10 == 1:
            code = "".join(f"value_{line} = {event.step.task}  # {HOSTILE}\n" for line in range(60))
            work = Work(base=commit({"a.py": b"old\n"}), head=commit({"a.py": code.encode()}))
            event = events.Started(step=event.step.replace(work=work))
        record(event)

    run.record = record_with_trees
    return run


def test_an_update_keeps_the_readers_place_sorting_and_half_typed_comment(page, tmp_path):
    run = with_diffs(Recorded(tmp_path, many(30)), tmp_path)
    run.play(until=lambda: run.progress.tasks["11"].finished)
    sent = []
    page.on("requestfinished", lambda request: sent.append(request))
    with served(tmp_path) as address, run.running():
        page.goto(address)
        assert_fits_every_screen(page, "thirty")
        page.set_viewport_size({"width": 390, "height": 800})
        for _ in ("ascending", "descending"):
            page.click("#tasks-section th:has-text('Task') button")
        page.click("#task-10 summary")
        page.click("#task-10 [data-key=rounds] summary")
        line = page.locator("#task-10 ins").nth(30)
        line.click()
        page.keyboard.type("Half a tho")
        top, scrolled = line.bounding_box()["y"], page.evaluate("scrollY")

        run.play(until=lambda: run.progress.tasks["21"].finished)
        expect(page.locator("#task-20 ins")).to_have_count(60)
        page.keyboard.type("ught.")

        assert abs(line.bounding_box()["y"] - top) < 2 and page.evaluate("scrollY") != scrolled
        assert page.input_value("#comment-text") == "Half a thought."
        assert page.inner_text("#comment label") == "a.py, line 31"
        assert page.is_visible("#task-10 .rounds") and not page.is_visible("#task-20 .diff")
        assert page.inner_text(".tasks tbody b").startswith("30 ")
        assert not page.locator("img").count() and "<img src=x" in line.inner_text()
        updates = [each.response().text() for each in sent if each.method == "POST"]
        assert not any('= <span class="literal">11<' in html for html in updates)
        assert any('= <span class="literal">21<' in html for html in updates)
        page.fill("#comment-text", "")


def test_cycles_are_listed_and_a_request_that_is_out_of_place_changes_nothing(cli, page, tmp_path):
    run = Recorded(tmp_path, [task("1"), task("2"), task("3")])
    run.play(lambda step: step.type == "verify" and step.task != "1" and steps.Checked(check=FAILED))
    run.record(events.Skipped(task="3"))
    other = Journal(run.project.with_cycle("urgent").record("journal.db"))
    other.append([("u", events.Opened(id="u", title=HOSTILE, state="design"))])
    log = tmp_path / ".skillful/cycles/urgent/run.log"
    log.parent.mkdir(parents=True)
    before = len(run.journal.entries())

    with served(tmp_path) as address, httpx.Client(base_url=address, trust_env=False) as client:
        page.goto(address)
        assert page.inner_text("#cycles").split() == ["Cycles", "default", "Blocked", "urgent", "Stopped"]
        assert page.get_attribute("#task-1", "data-command") == "retry"
        assert_fits_every_screen(page, "blocked")
        log.write_text("orchestrate hit a bug\n")
        page.click("#cycles a:has-text('urgent')")
        expect(page.locator("#next")).to_contain_text("orchestrate next --cycle urgent")
        assert "orchestrate hit a bug" in page.inner_text("#next")
        assert page.is_visible("#resume") and not page.locator("img").count()

        def refusal(headers=None, **action):
            whole = {
                "cycle": "default",
                "cycle_id": run.progress.opened.id,
                "command": "comment",
                "text": "Do.",
            }
            response = client.post("api/action", json={**whole, **action}, headers=headers)
            assert response.is_client_error
            return response.text

        assert "other sites" in refusal(headers={"origin": "http://127.0.0.1:1"})
        assert "other sites" in refusal(headers={"host": "rebound.test"})
        assert "that cycle has ended" in refusal(cycle_id="earlier")
        assert "no cycle named" in refusal(cycle="../urgent")
        assert "was skipped" in refusal(task="3")
        assert "is empty" in refusal(text=" \x00\n")
        assert "100,000 characters" in refusal(text="x" * (TEXT_LIMIT + 1))
        assert "not valid" in refusal(command="finish")
        for reply in ("approve", "answer", "revise"):
            assert "has changed" in refusal(command=reply, text="" if reply == "approve" else "Yes.")
    assert len(run.journal.entries()) == before

    assert "for the user to decide" in cli("report", "--serve", env={"ORCHESTRATE_CHAT": "1"}).stderr
    assert cli("report", "--serve", "--output", "r.html").returncode == 2
