import json
import os
import pty
import re
import select
import subprocess
import sys
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlparse

import pytest

from orchestrator.demo import sample
from orchestrator.demo.model import Reply, answer, edit, read, shell, write
from tests.world import VERIFY, World, does, plan, unit_test


@pytest.fixture
def empty(world):
    """An empty folder, and the demo's model."""
    subprocess.run(["rm", "-r", ".git", "README.md", "tests"], cwd=world.root, check=True)
    world.configure(verify=None, setup="none")
    world.script(lambda request: sample.script(request, pace=0))
    return world


def turns(world):
    return Counter((r.role, r.round, r.turn) for r in world.requests() if r.task == "-")


@pytest.mark.both_majors(slow_on="1")
def test_the_demo_goes_through_all_six_states(model, cli, tmp_path, monkeypatch):
    (tmp_path / "no-pytest").mkdir()
    (tmp_path / "no-pytest/pytest.py").write_text("raise SystemExit('No module named pytest')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "no-pytest"))
    done = cli("demo", "--folder", tmp_path / "demo")

    assert done.returncode == 0, done.stdout + done.stderr
    assert "The model is scripted" in done.stdout and not model.requests
    assert "There are no tests to run yet" in done.stdout
    assert re.findall(r"State: \w+ → (\w+)", done.stdout) == ["spec", "plan", "executing", "review"]
    status = json.loads(cli("status", "--json", cwd=tmp_path / "demo").stdout)
    assert status["state"] == "complete"
    assert [(task["rounds"], task["model"][9:]) for task in status["tasks"]] == [
        (1, "small"),
        (4, "large"),
        (0, "small"),
        (0, "small"),
    ]
    page = subprocess.run(
        [sys.executable, "-m", "mdhtml"], cwd=tmp_path / "demo", input="*<b>*", capture_output=True, text=True
    )
    assert "<p><em>&lt;b&gt;</em></p>" in page.stdout
    assert len(list((tmp_path / "demo").glob("docs/skillful/*/*.md"))) == 2


@pytest.mark.slow
def test_the_interview_by_commands_asks_nothing_twice_and_repeats_no_turn(empty):
    world, handoff = empty, empty.root / ".skillful/handoff.md"

    def script(request):
        if request.role == "triage" and not request.round and not request.turn:
            return Reply(
                calls=[write("main.py", "x"), write(str(handoff), "**state:** review"), shell("touch y")]
            )
        if request.role == "planner" and not request.round:
            return sample.writes_document(
                request, "# Plan\n\n### Task 1: All of it\n\n**Files:** `a.py`\n\nDetails: TBD\n"
            )
        if request.role == "spec-writer" and request.round == 2:
            return sample.writes_document(
                request, (world.root / ".skillful/spec.md").read_text().replace("Lists, links", "Links")
            )
        return sample.script(request, pace=0)

    world.script(script)
    first = world.run("start", sample.IDEA, code=3)
    assert "Which language" in first and "Recommended: Python" in first and "orchestrate answer" in first
    assert "or `orchestrate approve` to take the recommended answer" in first
    assert (
        sorted(os.listdir(world.root)) == [".git", ".skillful"]
        and world.git("rev-list", "--count", "HEAD") == "1"
    )

    handoff.write_text(
        handoff.read_text().replace("**state:** design", "**state:** executing") + "\nMy own note.\n"
    )
    again = world.run("next", code=3)
    assert "restored it to design" in again and "Which language" in again and "Models:" not in again
    assert "the spec as it now reads is not approved" in world.run("handoff", "advance", "spec", code=1)

    world.run("answer", "Python 3.11")
    assert "raw HTML" in world.run("next", code=3)
    world.run("approve")
    assert "Approve it?" in world.run("next", code=3) and world.status()["waiting"]["kind"] == "approval"
    world.run("revise", "lists are in scope")
    world.run("next", code=3)
    assert "lists are in scope" in world.requests("spec-writer", turn=0)[2].prompt

    spec = world.root / ".skillful/spec.md"
    text = spec.read_text()
    assert "Links and tables" in text and "raw HTML is escaped" in text
    spec.write_text(text + "\nLimits: TBD\n")
    assert "placeholder" in world.run("approve", code=1)
    spec.write_text(text + "\nEdited by hand.\n")
    world.run("approve")
    assert "Critical path" in world.run("next", code=3)
    assert "Edited by hand." in world.requests("planner")[0].prompt
    assert all(
        fault in world.requests("planner", turn=0)[1].prompt
        for fault in ("placeholder", "No task covers R1", "**Verify:**")
    )

    world.run("approve")
    world.run("next", "--finish", "keep")
    assert set(turns(world).values()) == {1}
    assert "My own note." in handoff.read_text() and "Python 3.11" in handoff.read_text()
    first_commit = world.git("log", "--reverse", "--format=%H", f"main..{world.branch}").split()[0]
    assert [
        path.split("/")[2] for path in world.git("show", "--format=", "--name-only", first_commit).split()
    ] == ["plans", "specs"]


def converse(world, args, *exchanges):
    """Run a command on a real terminal, typing each reply once its prompt shows."""
    pid, terminal = pty.fork()
    if not pid:
        os.chdir(world.root)
        os.execv(sys.executable, [sys.executable, "-m", "orchestrator", *args])
    screen, seen, waiting = b"", 0, list(exchanges)
    while select.select([terminal], [], [], 120)[0]:
        try:
            screen += os.read(terminal, 65536)
        except OSError:
            break
        if waiting and screen[seen:].endswith(waiting[0][0].encode()):
            seen = len(screen)
            os.write(terminal, waiting.pop(0)[1].encode())
    os.close(terminal)
    assert not waiting, screen.decode()
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), screen.decode()


def test_the_interview_on_a_terminal_can_be_interrupted_at_every_question(empty):
    question, approval, finish, ctrl_c = "recommended]: ", "what to change: ", "[Enter: keep]: ", "\x03"
    visits = [
        converse(empty, ["start", sample.IDEA], (question, ctrl_c)),
        converse(empty, ["next"], (question, "\n"), (question, ctrl_c)),
        converse(empty, ["next"], (question, "Escape it, always\n"), (approval, ctrl_c)),
        converse(empty, ["next"], (approval, "yes\n"), (approval, ctrl_c)),
        converse(empty, ["next"], (approval, "y\n"), (finish, ctrl_c)),
        converse(empty, ["next"], (finish, "merge\n")),
    ]

    assert [code for code, _ in visits] == [130] * 5 + [0]
    shown = [
        [
            asked
            for asked in ("Which language", "What becomes", "The spec in", "The plan in")
            if asked in screen
        ]
        for _, screen in visits
    ]
    assert Counter(asked for each in shown for asked in each) == dict.fromkeys(
        Counter(a for s in shown for a in s), 2
    )
    assert set(turns(empty).values()) == {1} and (empty.root / "mdhtml/page.py").exists()
    assert "Escape it, always" in empty.requests("spec-writer", turn=0)[1].prompt


def test_a_small_fix_takes_one_approval_and_the_same_tests_and_review(world):
    world.commit({"price.py": "VAT = 19\n"})
    fix = {"file": "price.py", "test_file": "tests/test_price.py", "change": "Make the rate 20."}

    def script(request):
        if request.role == "triage":
            return answer(
                title="Raise VAT",
                small_fix={**fix, "change": "Make it 21."} if "21" in request.prompt else fix,
            )
        check = unit_test("vat", "self.assertEqual(__import__('price').VAT, 21)")
        return (
            does(request, {"price.py": "VAT = 21\n", fix["test_file"]: check})
            if request.role == "implementer"
            else None
        )

    world.script(script)
    assert "This is a small fix" in world.run("start", "VAT is now 20", code=3)
    world.run("revise", "no, 21")
    assert "Make it 21." in world.run("next", code=3)
    world.run("approve")
    world.run("next", "--finish", "keep")

    assert [r.role for r in world.requests(turn=0) if r.role != "tester"] == [
        "triage",
        "triage",
        "implementer",
        "reviewer",
        "final-reviewer",
    ]
    assert world.git("diff", "--name-only", "main", world.branch).split() == [
        "price.py",
        "tests/test_price.py",
    ]


def test_triage_stops_at_five_questions_and_a_new_file_is_no_small_fix(empty):
    def script(request):
        if request.role == "triage":
            questions = [{"text": f"Question {2 * request.round + n}?", "recommended": "Yes"} for n in (0, 1)]
            return answer(questions=questions, small_fix={"file": "new.py", "change": "Write it."})
        return Reply("I give up.")

    empty.script(script)
    assert "The spec-writer agent did not finish" in empty.run("start", "anything", "--yes", code=1)
    assert re.findall(r"Question (\d)\? Yes \(automatic\)", empty.run("handoff", "show")) == list("01234")
    assert len(empty.requests("triage")) == 4


@pytest.mark.parametrize(
    ("second", "triage_turns"), [("Blue", 1), pytest.param("Yes, but darker", 2, marks=pytest.mark.slow)]
)
def test_questions_that_come_together_are_answered_with_no_run_between(empty, second, triage_turns):
    questions = [{"text": "Size?", "recommended": "Big"}, {"text": "Colour?", "recommended": "Blue"}]
    triage = answer(questions=[*questions, questions[0]], final=True)
    empty.script(lambda request: triage if request.role == "triage" else Reply("I give up."))

    printed = empty.run("start", "anything", code=3)
    assert "1. Size?" in printed and "2. Colour?" in printed and "3. " not in printed
    assert "Colour?\nRecommended: Blue" in empty.run("approve")
    empty.run("answer", second)
    empty.run("next", code=1)

    assert len(empty.requests("triage")) == triage_turns
    context = "" if second == "Blue" else " (in reply to the recommendation: Blue)"
    assert f"- Size? Big\n- Colour? {second}{context}\n" in empty.requests("spec-writer")[0].prompt


def test_a_search_sends_only_technology_names_and_installs_only_with_consent(
    empty, model, cli, tmp_path, monkeypatch, home
):
    world, queries = empty, []
    source = World(tmp_path / "hub/acme/kit.git", model, cli)
    skill = (
        "---\nname: looks\ndescription: Frontend design for a calm user interface.\n---\nUse wide margins.\n"
    )
    source.commit({"skills/looks/SKILL.md": skill})
    with (home / ".gitconfig").open("a") as config:
        config.write(f'[url "{tmp_path}/hub/"]\ninsteadOf = https://github.com/\n')

    class Directory(BaseHTTPRequestHandler):
        def do_GET(self):
            queries.extend(parse_qs(urlparse(self.path).query)["q"])
            self.send_response(200)
            self.end_headers()
            self.wfile.write(
                json.dumps(
                    {"skills": [{"id": "x", "name": "looks", "source": "acme/kit", "installs": 9}]}
                ).encode()
            )

    server = HTTPServer(("127.0.0.1", 0), Directory)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    monkeypatch.setenv("SKILLS_API_URL", f"http://127.0.0.1:{server.server_port}")
    own = "---\nname: brainstorming\ndescription: Mine.\n---\nSketch on a napkin.\n"
    world.write({".agents/skills/brainstorming/SKILL.md": own})
    world.configure(search_skills=True, role_skills=["brainstorming"])
    triage = answer(keywords=["React", "Project Falcon", "Node.js"], concerns=["ui", "security"])
    world.script(lambda request: triage if request.role == "triage" else Reply("No."))

    world.run("start", "Project Falcon, a secret dashboard", "--yes", code=1)
    assert not queries
    world.run("abandon")
    assert "acme/kit@looks" in world.run("start", "Project Falcon, a secret dashboard", code=3)
    assert queries == ["frontend design", "react", "node"] and not (world.root / ".opencode").exists()
    server.shutdown()

    assert "Give their numbers" in world.run("answer", "not 1", code=1)
    world.run("answer", "1")
    printed = world.run("next", code=1)
    assert "Skills for planning: security, looks" in printed and "Skills for implementing: looks" in printed
    assert "Use wide margins." in world.requests("spec-writer")[-3].prompt
    assert "Sketch on a napkin." in world.requests("spec-writer")[-3].prompt


def test_the_users_own_spec_goes_straight_to_planning_and_a_revision_sends_only_an_outline(empty):
    spec = sample._text("spec.md").strip()
    empty.write({"spec.md": spec})
    assert "The plan in .skillful/plan.md is ready" in empty.run("start", "--spec", "spec.md", code=3)
    [first] = empty.requests(turn=0)
    assert first.role == "planner" and spec in first.prompt and empty.status()["state"] == "spec"

    def reviser(request):
        background = re.search(r"written from, in (.+)\.", request.prompt)[1]
        calls = [read(background), edit(request.file_to_write, "### Task 1: ", "### Task 1: First, ")]
        return answer() if request.turn else Reply(calls=calls)

    empty.script(reviser)
    empty.run("revise", "rename the first task")
    assert "+### Task 1: First, " in empty.run("next", code=3)
    asked, done = empty.requests()[-2:]
    assert re.search(r"- \d+: Task 1: ", asked.prompt) and len(asked.system + asked.prompt) < 3500
    assert "**R1**" in done.results[0] and "Split by behaviour" in done.results[0]


def test_the_planner_corrects_a_blocked_task_once_and_knows_what_has_landed(world):
    first = plan([], [1], [1], title=f"Numbers\n\n**Verify:** `{VERIFY}`")
    first = first.replace("**Files", "**Requirements:** R1\n\n**Files")
    corrected = first.replace("number 2 its value", "number 2 the value two")

    def script(request):
        if request.role == "planner":
            return sample.writes_document(request, corrected if request.round else first)
        stuck = "number 2 its value" in request.prompt or request.task == "3"
        return answer(status="blocked", summary="Which?") if request.role == "implementer" and stuck else None

    world.script(script)
    world.write({"spec.md": "# Numbers\n\n- **R1** Each module has a value.\n"})
    assert "Task 3 is blocked" in world.run("start", "--spec", "spec.md", "--yes", code=1)

    assert world.tasks() == {"1": "landed", "2": "landed", "3": "blocked"}
    _, about_two, about_three = (request.prompt for request in world.requests("planner", turn=0))
    assert "Task 2 is blocked" in about_two and "Task 1 (landed)" in about_two and "Which?" in about_two
    assert "Task 3 is blocked" in about_three and "Give module" not in about_three
