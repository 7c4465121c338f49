import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from orchestrator.chat.wording import ChatWording
from orchestrator.core import events, steps
from orchestrator.core.dispatch import Dispatch
from orchestrator.core.errors import Refused
from orchestrator.core.work import Commands
from orchestrator.opencode.sessions import how_to_open
from orchestrator.pipeline import api
from orchestrator.system.project import locate
from orchestrator.views import status
from orchestrator.views.narration import Narrator
from tests.simulation import FAILED
from tests.views.journals import HOSTILE, Recorded, command, finding, task
from tests.views.terminals import OnTerminal
from tests.world import wait_for

ROOT = Path(__file__).parents[2]


def always_red(step):
    return steps.Checked(check=FAILED) if (step.type, step.task) == ("verify", "1") else None


def test_status_names_the_worker_and_the_provider_wait_only_while_the_run_is_on(tmp_path, cli):
    run = Recorded(tmp_path, [task("1", title=HOSTILE), task("2", "1")]).play(until=lambda: True)
    run.dispatch(run.step_of("1"), worker="kiln", waiting="429")

    with run.running():
        data, text = json.loads(cli("status", "--json").stdout), cli("status").stdout
    after = cli("status", env={"PYTHONPROFILEIMPORTTIME": "1"})

    assert {"state", "branch", "waiting", "usage", "tasks"} <= data.keys()
    assert [(t["status"], t["rounds"], t["model"], t["step"], t["worker"]) for t in data["tasks"]] == [
        ("running", 0, "p/small", "implement", "kiln"),
        ("pending", 0, None, None, None),
    ]
    assert "running: implementing on kiln" in text and "waits for 1" in text and "\x1b" not in text
    assert "An agent is waiting for p/small: 429" in text
    assert "kiln" not in after.stdout and "ended in the middle" in after.stdout
    imported = {line.rpartition(" ")[2] for line in after.stderr.splitlines()}
    assert "msgspec" in imported and not imported & {"pydantic", "rich", "jinja2", "git", "httpx", "yaml"}


def test_status_says_why_a_run_stopped_until_the_user_has_acted(tmp_path, cli):
    run = Recorded(tmp_path, [task("1")]).play(always_red)
    run.record(events.Paused(kind="blocked", text="The branch was moved."))
    assert "The branch was moved.\nRun `orchestrate retry 1" in cli("status").stdout

    run.record(events.Retried(task="1"))
    printed = cli("status").stdout
    assert "moved" not in printed and printed.endswith("Run `orchestrate next`.\n")


def test_plain_lines_say_once_when_a_task_is_blocked_asks_or_waits(tmp_path):
    run = Recorded(tmp_path, [task("1"), task("2")])
    narrator = Narrator(run.view())
    run.play(until=lambda: True)
    run.dispatch(run.step_of("1"), waiting="429", worker="kiln")
    said = [*narrator.news(), *narrator.news()]
    run.play(lambda s: finding("Odd", contradicts_plan=True) if s.type == "review" else always_red(s))
    said += narrator.news()

    for line in (
        "Task 1: waiting for p/small: 429",
        "Task 1: the implementer runs on kiln",
        "Task 1: fix round 4 (p/medium, fresh session)",
        "Task 1: blocked: still open after fix round 5: The tests fail",
    ):
        assert said.count(line) == 1
    assert sum(line.startswith("Task 2: has a question for you") for line in said) == 1


def test_watch_without_a_terminal_prints_lines_and_ends_with_the_run(tmp_path):
    run = Recorded(tmp_path, [task("1")])
    with run.running():
        watch = subprocess.Popen(
            command("status", "--watch"), cwd=tmp_path, stdout=subprocess.PIPE, text=True
        )
        assert watch.stdout.readline().startswith("Following Simulated")
        run.play(always_red)
    printed = watch.communicate()[0]

    assert watch.returncode == 0 and "Task 1: blocked" in printed and "\x1b" not in printed
    assert "`orchestrate skip 1`, then `orchestrate next`." in printed.splitlines()[-1]


def test_ctrl_c_ends_the_watching_and_says_that_the_run_goes_on(tmp_path):
    run = Recorded(tmp_path, [task("1")]).play(until=lambda: True)
    with run.running(), OnTerminal(command("status", "--watch"), tmp_path) as watch:
        wait_for(lambda: "implementing" in watch.text)
        watch.process.send_signal(signal.SIGINT)
        assert watch.wait() == 130
    assert "The run goes on" in watch.left_on_screen and "▸ 1 Title 1" in watch.left_on_screen


def test_a_story_follows_its_task_through_a_retry_and_a_renumbering(tmp_path, cli):
    one, two = task("1"), task("2")
    run = Recorded(tmp_path, [one, two]).play(always_red)
    run.record(events.Retried(task="1", note="Mind the gap"))
    swapped = (two.replace(id="a"), one.replace(id="b"))
    run.record(events.PlanApproved(digest="", text="", tasks=swapped, commands=Commands()))
    run.play()
    run.record(events.Moved(state="review"))
    run.play(lambda step: finding("No changelog", "minor") if step.type == "review" else None)

    story = cli("log", "b").stdout
    assert story.index("blocked: still open") < story.index("Mind the gap") < story.index("landed as")
    assert "no longer holds these commits" in story and "tests fail" not in cli("log", "a").stdout
    assert "No changelog" in cli("log", "final").stdout


def test_the_run_s_log_holds_the_design_phase(tmp_path, cli):
    run = Recorded(tmp_path, [])
    run.journal.append([("d", events.Opened(id="d", title="An idea", state="design"))])
    reply = {"question": {"text": f"Which? {HOSTILE}"}}
    run.journal.save("d", Dispatch(key="t", role="triage", model="p/large", session="ses_1", reply=reply))
    run.journal.add_message("t", "sent", "The whole brief")
    run.journal.append([("d", events.Asked(question=events.Question(key="q", text="Which language?")))])

    printed = cli("log").stdout

    assert "triage (p/large)" in printed and "│ text: Which? [red]<img" in printed and "\x1b" not in printed
    assert "opencode --session ses_1" in printed and "orchestrate answer" in printed
    assert "The whole brief" not in printed and "The whole brief" in cli("log", "--full").stdout


def test_a_session_that_is_not_on_this_machine_is_not_offered_as_if_it_were():
    gone = Dispatch(key="k", role="r", model="p/m", session="ses_1", database="/no such/c-v2.db")
    assert "is gone" in how_to_open(gone)
    assert how_to_open(gone.replace(worker="kiln")) == (
        "OPENCODE_DB='/no such/c-v2.db' opencode --standalone --session ses_1  # on kiln"
    )


@pytest.mark.parametrize(
    ("args", "code", "said"),
    [
        (("log", "9"), 1, "There is no task 9. The tasks are: 1."),
        (("log", "final"), 1, "has not begun"),
        (("report", "--output", "."), 2, "is a directory"),
        (("report", "--output", "pipe"), 2, "not a regular file"),
        (("report", "--output", ".git/HEAD/page.html"), 2, "Give --output another path"),
        (("completion", "csh"), 2, "'bash', 'zsh', 'fish'"),
    ],
)
def test_bad_input_is_explained(tmp_path, cli, args, code, said):
    Recorded(tmp_path, [task("1")])
    os.mkfifo(tmp_path / "pipe")
    done = cli(*args)
    assert done.returncode == code and said in done.stderr


def test_advice_that_is_pasted_with_its_placeholder_records_nothing(tmp_path):
    run = Recorded(tmp_path, [task("1")])
    project, before = run.project, len(api.read(run.project).entries)
    for pasted in (
        lambda: api.start_from_idea(project, "IDEA", print),
        lambda: api.start_from_bugs(project, ["BUG"], print),
        lambda: api.answer(project, "YOUR ANSWER", print),
        lambda: api.revise(project, "NOTE", print),
        lambda: api.add(project, "TASK", print),
        lambda: api.retry(project, "1", "HINT", print),
    ):
        with pytest.raises(Refused, match="your own words"):
            pasted()
    assert len(api.read(project).entries) == before


def test_a_named_cycles_handoff_names_it_whichever_front_end_wrote_it(tmp_path):
    project = Recorded(tmp_path, [task("1")]).project.with_cycle("hot")
    api.start_from_bugs(project, ["It crashes"], print)
    assert "`orchestrate next --cycle hot`" in Path(project.cycle_file("handoff.md")).read_text()


def test_where_nothing_has_run_the_views_say_so_and_write_nothing(tmp_path, cli):
    for name in ("log", "report"):
        done = cli(name)
        assert done.returncode == 1 and "orchestrate start" in done.stderr
    assert cli("status", "--watch").stdout.startswith("No cycle has run here yet. Run `orchestrate start")
    in_chat = status.as_text(api.read(locate(str(tmp_path))), ChatWording())
    assert in_chat.startswith("No cycle has run here yet. Run `/orchestrate start IDEA`")
    assert not list(tmp_path.iterdir())


def test_bash_completes_commands_options_and_task_ids(tmp_path):
    Recorded(tmp_path, [task("1"), task("12"), task("2")])
    script = """
        eval "$(orchestrate completion bash)"
        offer() {
            COMP_WORDS=(orchestrate "$@") COMP_CWORD=$# COMPREPLY=()
            $(complete -p orchestrate | sed 's/.*-F //; s/ .*//') orchestrate
            echo "${COMPREPLY[*]}"
        }
        offer sta; offer status --w; offer log 1
    """
    env = {**os.environ, "PATH": os.pathsep.join((os.path.dirname(sys.executable), os.environ["PATH"]))}
    done = subprocess.run(["bash", "-c", script], cwd=tmp_path, env=env, capture_output=True, text=True)
    if "older than 4.4" in done.stderr:
        pytest.skip("completion needs bash 4.4")
    assert done.stdout.splitlines() == ["start status", "--watch", "1 12"]


def test_the_command_reference_is_up_to_date():
    done = subprocess.run(
        [sys.executable, ROOT / "docs/generate.py", "--check"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
