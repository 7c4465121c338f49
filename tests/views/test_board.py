import re

import pytest
from rich.cells import cell_len

from orchestrator.core import events
from orchestrator.core.config import Budget
from orchestrator.core.dispatch import Dispatch, Usage
from orchestrator.core.scheduler import Capacity
from orchestrator.core.steps import Checked
from orchestrator.views.board import LiveFrame
from tests.simulation import FAILED
from tests.views.journals import HOSTILE, Recorded, many, task


def text(board, width=80, height=23, last=False):
    return ["".join(piece for piece, _ in line) for line in board.frame(width, height, last)]


def test_a_running_task_shows_its_step_round_model_worker_and_tool_call(tmp_path):
    run = Recorded(tmp_path, [task("1"), task("2", "1")])
    run.play(
        lambda step: step.type == "verify" and Checked(check=FAILED), lambda: run.step_of("1").round == 2
    )
    run.dispatch(run.step_of("1"), worker="kiln", activity="bash make test", usage=Usage(cost=0.5, input=9))

    shown = text(LiveFrame(run.view(), Budget(cost=2, tokens=5000)))

    assert shown[0].split() == ["executing", "Simulated", "2m10s"]
    assert shown[1].endswith("0 of 2 landed, 1 running, 1 waiting")
    assert [" ".join(line.split()) for line in shown[3:]] == [
        "▸ 1 Title 1 fixing 2 small 2m10s $0.52",
        "[kiln] bash make test",
        "· 2 Title 2 waits for 1",
        "Spent $0.52 of $2.00 · 2,009 of 5,000 tokens",
    ]


@pytest.mark.parametrize("agents", [4, 40])
def test_two_hundred_tasks_fit_any_window_and_every_one_is_accounted_for(tmp_path, agents):
    tasks = [*many(150), *(task(f"x{n}", title=f"在庫 {HOSTILE}\n" * 9) for n in range(50))]
    run = Recorded(tmp_path, tasks)
    board = LiveFrame(view := run.view(), Budget(cost=None))
    run.play(until=lambda: run.progress.length > 500, capacity=Capacity(agents, agents))
    for step in run.progress.running.values():
        run.dispatch(step, activity=HOSTILE * 5, waiting=HOSTILE if step.task.startswith("x") else "")
    view.refresh()

    for width, height in ((80, 23), (200, 60), (60, 10), (56, 3)):
        shown = text(board, width, height)
        assert len(shown) <= height and max(map(cell_len, shown)) <= width
        assert not re.search("[\x00-\x1f\u202e]", "".join(shown))
    shown = text(board)
    rows = [line for line in shown if line[0] in "▸·✓"]
    hidden = sum(map(int, re.findall(r"\d+", next(line for line in shown if "not shown" in line))))
    assert len(rows) + hidden == 200 and shown[-1].startswith("Spent")
    assert sum(line[0] == "▸" for line in rows) == min(len(run.progress.running), len(rows))


def test_the_last_frame_does_not_claim_that_stopped_steps_run(tmp_path):
    run = Recorded(tmp_path, [task("1"), task("2", "1")])
    run.play(until=lambda: run.progress.tasks["1"].finished)

    shown = "\n".join(text(LiveFrame(run.view(), None), last=True))

    assert "1 of 2 landed, 1 unfinished" in shown and "begun" in shown
    assert "▸" not in shown and "Title 1" not in shown


def test_design_agents_are_shown_and_each_leaves_one_line(tmp_path):
    run = Recorded(tmp_path, [])
    run.journal.append([("d", events.Opened(id="d", title="An idea", state="design"))])
    triage = Dispatch(key="t", role="triage", model="p/large", ended=1, seconds=75, reply={})
    run.journal.save("d", triage)
    board = LiveFrame(view := run.view(), Budget(cost=None))
    grill = Dispatch(key="g", role="grill", model="p/free", activity="read a.py")
    run.journal.save("d", grill)
    view.refresh()
    assert re.search(r"triage +done +large +1m15s.*▸ grill +working +free.* read a.py", " ".join(text(board)))

    ended = {"ended": 1, "seconds": 3, "reply": {}, "usage": Usage(input=5, unpriced=True)}
    run.journal.save("d", grill.replace(**ended))
    view.refresh()
    assert [line.split() for line in text(board, last=True)] == [
        ["✓", "grill", "done", "free", "3s", "unknown"]
    ]


def test_steps_that_ran_side_by_side_are_timed_once(tmp_path):
    history = Recorded(tmp_path, [task("1"), task("2")]).play().view()
    implementing = [span for span in history.spans.values() if span.step.type == "implement"]

    assert [history.seconds([span]) for span in implementing] == [60, 60]
    assert history.seconds(implementing) == 60
