import random
import signal
import subprocess
from collections import Counter

import psutil
import pytest

from benchmarks import kills
from orchestrator.demo.model import Reply, read, shell
from orchestrator.system.processes import ManagedProcess
from tests.world import World, does, module, plan, wait_for


def started(world, text):
    world.write({".skillful/p.md": text})
    return world.spawn("start", "--plan", ".skillful/p.md", "--yes")


def alive(processes):
    return [each for each in processes if each.is_running() and each.status() != psutil.STATUS_ZOMBIE]


def repeated(world):
    """Turns that the model finished more than once."""
    turns = Counter((r.role, r.task, r.round, len(r.results)) for r in world.requests() if any(r.billed))
    return [turn for turn, times in turns.items() if times > 1]


@pytest.mark.both_majors(slow_on="1")
@pytest.mark.parametrize("how", ["kill", "stop"])
def test_when_we_die_so_does_everything_and_next_carries_on(world, how):
    stuck = [True]

    def script(request):
        if (request.role, request.task) == ("implementer", "1"):
            return does(request, module(1), [shell("setsid sleep 601 & sleep 602")])
        if (request.role, request.task) == ("reviewer", "2") and stuck:
            return Reply("never sent", seconds=600)
        return None

    world.script(script)
    run = started(world, plan([], []))
    wait_for(lambda: world.requests("reviewer", "2"))
    us = psutil.Process(run.pid)
    wait_for(lambda: sum(child.name() == "sleep" for child in alive(us.children(recursive=True))) == 2)
    children = us.children(recursive=True)
    assert f"pid {run.pid}" in world.run("next", code=1)

    if how == "kill":
        run.kill()
    else:
        world.run("stop")
    assert run.wait() == (-signal.SIGKILL if how == "kill" else 130)
    wait_for(lambda: not alive(children), seconds=10)

    stuck.clear()
    world.run("next", "--yes")
    assert world.tasks() == {"1": "landed", "2": "landed"} and world.tasks("rounds") == {"1": 0, "2": 0}
    assert not repeated(world)
    assert len({request.session for request in world.requests("implementer", "1")}) == 1


@pytest.mark.both_majors
def test_a_dead_server_is_started_again(world, home, major):
    """On one of the major versions it dies twice, and then fails to start once."""
    (launcher,) = home.glob(".launcher/*/opencode")
    launcher.write_text(launcher.read_text().replace("\n", f"\nrm 2> /dev/null {home}/fails && exit 1\n", 1))

    def script(request):
        if request.role == "implementer" and request.results and len(killed) < int(major):
            if killed:
                (home / "fails").touch()
            killed.append(
                next(c for c in psutil.Process(run.pid).children(recursive=True) if c.name() == "opencode")
            )
            killed[-1].kill()
            return Reply(seconds=600)
        return None

    killed = []
    world.script(script)
    run = started(world, plan([]))

    assert run.wait() == 0, run.stdout.read()
    assert killed and world.tasks("rounds") == {"1": 0} and not repeated(world)


@pytest.mark.both_majors(slow_on="2")
def test_the_budget_pauses_the_run_with_true_totals_until_it_is_raised(world):
    world.configure(budget={"cost": 0.025}, jobs=2)
    assert "budget of $0.025" in world.start(plan([], [], [], []), code=3)

    status, prices = world.status(), {"small": (1, 5), "large": (5, 25)}
    costs = [
        sum(n * p for n, p in zip(r.billed, prices[r.model], strict=True)) / 1e6 for r in world.requests()
    ]
    assert status["waiting"]["kind"] == "budget" and status["usage"]["cost"] == pytest.approx(sum(costs))
    # Each of the two agents may have one request under way, and a slow one need not be among the last sent.
    assert sum(sorted(costs)[:-2]) < 0.025 <= sum(costs)
    world.run("next", "--yes", code=3)
    assert len(world.requests()) == len(costs)

    world.configure(budget={"cost": 5})
    world.run("next", "--yes")
    assert set(world.tasks().values()) == {"landed"} and not repeated(world)
    assert world.status()["usage"]["tokens"] == sum(sum(request.billed) for request in world.requests())


@pytest.mark.both_majors(slow_on="1")
def test_a_cut_stream_silence_and_a_full_context_cost_no_round(world):
    faults = {
        "1": [Reply("Half a sen", cut=True)],
        "2": [Reply(seconds=600)],
        "3": [Reply("This model's maximum context length is 9 tokens", status=400)],
    }

    def script(request):
        if not request.tools:
            return Reply("## Objective\nTask 3.")
        if request.role == "implementer" and faults[request.task]:
            return faults[request.task].pop()
        if request.role in ("implementer", ""):
            return does(request, module(request.task if request.role else 3))
        return None

    world.configure(limits={"silence_minutes": 0.1})
    world.script(script)
    printed = world.start(plan([], [], []))

    assert set(world.tasks().values()) == {"landed"} and set(world.tasks("rounds").values()) == {0}
    assert "went silent" in printed


@pytest.mark.slow
def test_lasting_provider_faults_pause_the_run(world):
    lasting = {
        "opencode auth login": Reply("Invalid key", status=401),
        "stream": Reply("Half", cut=True),
    }
    world.configure(limits={"wait_minutes": 0.04, "quota_hours": 0})
    world.write({".skillful/p.md": plan([])})
    command = ("start", "--plan", ".skillful/p.md")
    for expected, fault in lasting.items():
        world.script(lambda request, fault=fault: fault)
        assert expected in world.run(*command, "--yes", code=3).rpartition("Paused")[2]
        command = ("next",)
    assert len(world.requests()) < 10 and world.status()["waiting"]["kind"] == "provider"

    world.script(lambda request: does(request, module(1)) if request.role == "implementer" else None)
    world.configure(models={"ladder": ["scripted/large"]})
    world.run("next", "--yes")
    assert world.tasks("rounds") == {"1": 0} and world.tasks("model") == {"1": "scripted/large"}


@pytest.mark.both_majors(slow_on="2")
def test_runaways_are_stopped_at_the_limits(world):
    world.configure(limits={"turns": 5, "minutes": 0.1})
    calls = {"1": read("README.md"), "2": shell("sleep 600")}
    world.script(lambda r: Reply(calls=[calls[r.task]]) if r.task == "1" or r.model == "small" else None)
    world.start(plan([], []), code=1)

    assert "limit of 5 turns, last calling `read README.md`" in world.tasks("reason")["1"]
    assert "same call" in world.requests(task="1")[4].results[-1]
    assert [request.model for request in world.requests(task="1")] == ["small"] * 5 + ["large"] * 5
    assert world.tasks()["2"] == "landed" and "0.1 minutes" in world.requests("implementer", "2")[1].prompt


def test_abandon_saves_unfinished_work_and_spares_the_users_own_worktree(world, tmp_path):
    theirs = tmp_path / "their worktree"
    world.git("worktree", "add", "--quiet", str(theirs), "-b", "theirs")
    (theirs / "draft.txt").write_text("theirs\n")
    world.script(
        lambda request: Reply(seconds=600) if request.turn else does(request, {"half.py": "half done\n"})
    )
    run = started(world, plan([]))
    wait_for(lambda: world.requests(turn=1))
    run.send_signal(signal.SIGINT)
    assert run.wait() == 130

    ref = world.run("abandon").partition("git show ")[2].split()[0]
    assert world.git("show", f"{ref}:half.py") == "half done" and (theirs / "draft.txt").exists()
    assert len(world.git("worktree", "list").splitlines()) == 2
    assert world.status()["state"] == "complete" and world.git("branch", "--list", "skillful/*")
    assert "Nothing is in flight" in world.run("next")


@pytest.mark.slow
def test_a_full_disk_stops_the_run_and_costs_no_round(model, cli, tmp_path, monkeypatch):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", disk], capture_output=True
    ).returncode:
        pytest.skip("a small disk cannot be mounted here")
    try:
        monkeypatch.setenv("XDG_DATA_HOME", str(disk / "data"))
        world = World(disk / "project", model, cli)

        def fill_it(request):
            if request.turn:
                subprocess.run(["cp", "/dev/zero", disk / "filler"], capture_output=True)

        world.script(fill_it)
        assert "space" in world.start(plan([]), code=2)
        (disk / "filler").unlink()
        world.script(lambda request: None)
        world.run("next", "--yes")
        assert world.tasks("rounds") == {"1": 0} and len(world.requests("implementer", turn=0)) == 1
    finally:
        subprocess.run(["umount", "-l", disk], check=True)


def test_a_detached_run_outlives_its_command_and_notifies(world, tmp_path):
    note = tmp_path / "note"
    world.configure(
        notify=f'printf "%s: %s" "$ORCHESTRATE_EVENT" "$ORCHESTRATE_MESSAGE" > {note}.tmp; mv {note}.tmp {note}'
    )
    assert "in the background" in world.start(plan([]), "--detach")

    wait_for(note.exists)
    assert note.read_text().startswith("done: Kept skillful/sample") and world.tasks() == {"1": "landed"}


@pytest.mark.slow
def test_many_tasks_reuse_a_few_worktrees_beside_the_users_own_opencode(world, tmp_path):
    theirs = ManagedProcess(["opencode", "serve", "--port", "0"], tmp_path)
    try:
        world.configure(jobs=8)
        world.start(plan(*[[]] * 8, *([n] for n in range(1, 43))).replace("Module", "M"), "--jobs", "8")
    finally:
        theirs.stop()
    assert Counter(world.tasks().values()) == {"landed": 50} and set(world.tasks("rounds").values()) == {0}
    assert len({request.directory for request in world.requests()}) <= 32


@pytest.mark.both_majors(slow_on="2")
def test_a_sample_of_random_kills_ends_in_the_same_files(world, major):
    run = kills.DisturbedRun(world, random.Random(int(major)), kills=3, length=100)
    run.run()

    assert run.tally["kills"] and not any(run.tally[name] for name in kills.FAULTS), "\n".join(run.log)
    assert world.landed("shared.txt") == "2\n4" and world.landed("m2.py") == "VALUE = 2  # explained"
    assert world.landed_files() == {
        "README.md",
        "tests/test_base.py",
        "shared.txt",
        "note.txt",
        "later.txt",
    }.union(*map(module, range(1, 5)))
