"""Kill orchestrate, or its OpenCode server, at random moments, and check that nothing is lost or paid twice.

    python -m benchmarks.kills [--kills 200] [--seed 0] [--major 1] [--keep FOLDER]

Each run has parallel tasks, a dependent, a red test, a finding and a conflict, and is resumed at once after each
kill. Meanwhile `tell`, `add` and `sync` are typed, and each that was accepted must have its effect.

Moments are drawn evenly over a run's progress, which is its count of journal events and model requests, and then
put off by a random part of a second. So they fall in every stage, however slow the machine is. One kill in ten
comes while orchestrate starts.

A turn is repeated if the model is asked again for an answer that it has sent. That is counted apart if the answer
may still have been on its way into OpenCode's database: nothing had followed it in its session, and a kill came
within GRACE seconds. On an overloaded machine GRACE is multiplied by the load per core.
"""

import argparse
import os
import random
import shutil
import signal
import tempfile
import time
import traceback
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import psutil

from benchmarks.stage import stage
from orchestrator.core import events
from orchestrator.demo.model import Reply, shell, write
from orchestrator.system.journal import Journal
from orchestrator.system.project import locate
from orchestrator.system.threads import in_background
from tests.world import does, finds, module, passes, plan, wait_for

GRACE = 0.5
MODEL_SECONDS = 0.1
KILLS_PER_RUN = 20
PATIENCE = 600
"""Seconds after which a run that has made no progress counts as hung."""
PLAN = plan([], [], [1], [])
NOTE = "Keep the value as it is."
# Whenever these come, the tree ends the same. `add` and `sync` reopen a cycle that has ended.
STEERING = (("tell", "3", NOTE), ("add", "Add a note"), ("sync",))
FAULTS = ("failed runs", "wrong trees", "notes lost", "turns repeated", "processes left", "temp files left")


def writes(request, files):
    """Like a real model, it writes again what a cut-off tool call did not, and then runs a command."""
    on_disk = {path: file.read_text() for path in files if (file := request.directory / path).exists()}
    if on_disk != files:
        return Reply(calls=[write(*item) for item in files.items()])
    return does(request) if request.turn > 1 else Reply(calls=[shell("sleep 0.2")])


def script(request):
    match request.role, request.task, request.round:
        case "implementer", "1", 0:
            reply = writes(request, module(1, value=0))
        case "implementer", "2", 1:
            reply = writes(request, {"m2.py": "VALUE = 2  # explained\n"})
        case "implementer", ("2" | "4") as task, 0:
            reply = writes(request, {**module(task), "shared.txt": f"{task}\n"})
        case "implementer", task, _ if task.startswith("+"):
            reply = writes(request, {"note.txt": "A note.\n"})
        case "implementer", task, _:
            reply = writes(request, module(task))
        case "resolver", _, _:
            reply = writes(request, {"shared.txt": "2\n4\n"})
        case "reviewer", "2", 0:
            reply = finds("Explain it")
        case _:
            reply = passes()
    return replace(reply, seconds=MODEL_SECONDS)


def survivors():
    """The processes under the run's home, or a private home inside it, whose orchestrate has exited."""
    home, us, found = os.environ["HOME"], psutil.Process(), set()
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get("HOME", "").startswith(home) and us not in (process, *process.parents()):
                found.add(process)
    return found


def temp_files(project):
    """What is in the temp folder, worktrees that were not removed, half-written files and git's locks."""
    data = Path(os.environ["HOME"], ".local/share/skillful/worktrees")
    in_project = {*project.rglob("*.unfinished"), *project.glob(".git/worktrees/*"), *project.rglob("*.lock")}
    in_project.discard(project / ".git/skillful/worktrees.lock")  # a `flock`, which the kernel has freed
    return [*Path(os.environ["TMPDIR"]).iterdir(), *data.glob("*/*"), *in_project]


def what_lasts(find):
    """What `find` still returns after two seconds, or longer on an overloaded machine."""
    deadline = time.monotonic() + 2 * slowdown()
    while (found := find()) and time.monotonic() < deadline:
        time.sleep(0.05)
    return found


def slowdown():
    return max(1, os.getloadavg()[0] / os.cpu_count())


class DisturbedRun:
    """One cycle, which is killed `kills` times and steered on the way. `length` is its expected progress."""

    def __init__(self, world, draw, kills, length):
        self.tally, self.places, self.log = Counter(), Counter(), []
        self.tree = None
        self._world, self._draw = world, draw
        self._journal = locate(str(world.root)).record("journal.db")
        self._kills_at = sorted(draw.uniform(0, length) for _ in range(kills))
        self._commands_at = sorted(draw.uniform(0, length) for _ in STEERING)
        self._kills = []
        """The time of each, and its grace."""
        self._last_entry = self._events = 0

    @property
    def progress(self):
        return self._events + len(self._world.model.requests)

    def run(self):
        world = self._world
        world.script(script)
        world.write({".skillful/p.md": PLAN})
        steering, dying = in_background(self._steer), set()
        while not (is_steered := steering.done()) or not world.status().get("ended"):
            if (status := world.status()).get("ended") and not is_steered:
                time.sleep(0.1)  # a later command opens the cycle again
                continue
            command = ("next",) if status["tasks"] else ("start", "--plan", ".skillful/p.md")
            process = world.spawn(*command, "--yes")
            was_hit = self._disturb(process)
            output = process.communicate(timeout=PATIENCE)[0]
            self._note(f"{command[0]} exited with {process.returncode}:\n{output}")
            # A steering command holds the run lock for a moment, if no run has it.
            is_refused = not is_steered and "holds this run" in output
            is_hit = was_hit and process.returncode in (130, -signal.SIGKILL, -signal.SIGINT)
            assert process.returncode == 0 or is_hit or is_refused, output
            # Those of the run before have had as long as this one took.
            self.count("processes left", what_lasts(lambda: dying & survivors()))  # noqa: B023
            dying = survivors()
        steering.result()
        self.count("processes left", what_lasts(survivors))
        assert world.tasks("rounds") == {"1": 1, "2": 1, "3": 0, "4": 0, "+1": 0, "+2": 0}, world.run("log")
        # After a kill the last message only says to go on, so the whole conversation is searched.
        is_heard = all(
            any(NOTE in text for request in world.requests(role, "3") for text in request.texts("user"))
            for role in ("implementer", "reviewer")
        )
        self.tally["notes lost"] += bool(self.tally["notes"]) and not is_heard
        self._count_repeated_turns()
        self.tree = world.git("rev-parse", f"{world.branch}^{{tree}}")

    def _disturb(self, process):
        """Returns when the process has exited, or with True when it has been sent a signal."""
        draw, began_at = self._draw, self.progress
        while self._kills_at:
            if self.progress == began_at and draw.random() < 0.1:
                time.sleep(draw.uniform(0.2, 1.5) * slowdown())
            else:
                self._wait_until(max(self._kills_at[0], self.progress + 1), process)
                time.sleep(draw.uniform(0, 0.2) * slowdown())
            if process.poll() is not None:
                return False
            how = draw.choice(["kill", "kill", "interrupt", "server"])
            try:
                if how == "server":
                    children = psutil.Process(process.pid).children(recursive=True)
                    next(child for child in children if child.name() == "opencode").kill()
                else:
                    process.send_signal(signal.SIGKILL if how == "kill" else signal.SIGINT)
            except (psutil.Error, StopIteration):
                continue
            self._kills.append((time.monotonic(), GRACE * slowdown()))
            self._kills_at.pop(0)
            self._read_journal()
            places = self._places() if self.progress > began_at else {"start-up"}
            self._note(f"{how} during {', '.join(places)}")
            self.tally.update(["kills", how])
            self.places.update(places)
            if how != "server":
                return True
        self._wait_until(float("inf"), process)
        return False

    def _wait_until(self, progress, process):
        seen, seen_at = self.progress, time.monotonic()
        while self.progress < progress and process.poll() is None:
            if self.progress > seen:
                seen, seen_at = self.progress, time.monotonic()
            assert time.monotonic() < seen_at + PATIENCE, "the run hangs"
            time.sleep(0.04)
            self._read_journal()

    def _read_journal(self):
        for entry in Journal(self._journal).entries(after=self._last_entry):
            self._last_entry = entry.id
            self._events += not isinstance(entry.event, events.Resumed | events.Paused)

    def _places(self):
        """The kinds of step that are under way, or else the cycle's state."""
        cycle = Journal(self._journal).progress()
        steps = {type(step).__name__.lower() for step in cycle.running.values()}
        return steps or {"clean-up" if cycle.closed else f"state {cycle.state}"}

    def _steer(self):
        """Type each command once, from another terminal."""
        world = self._world
        wait_for(lambda: time.sleep(0.3) or world.status().get("branch"), PATIENCE)
        world.commit({"later.txt": "Committed by the user meanwhile.\n"})
        for command, progress in zip(STEERING, self._commands_at, strict=True):
            while self.progress < progress and not world.status().get("ended"):
                time.sleep(0.5)
            typed = world.spawn(*command)
            output = typed.communicate()[0]
            self._note(f"{command[0]} exited with {typed.returncode}:\n{output}")
            # A task that has landed takes no more notes.
            assert typed.returncode == 0 or command[0] == "tell", output
            self.tally["steering commands"] += not typed.returncode
            self.tally["notes"] += command[0] == "tell" and not typed.returncode

    def _count_repeated_turns(self):
        requests, answered = self._world.requests(), defaultdict(list)
        for request in requests:
            name = f"{request.role} {request.task} round {request.round} turn {request.turn}"
            self._note(f"{name} in {request.session}, billed {request.billed}", request.at)
            if any(request.billed):
                # A second review or resolution, after a rebase, is new work and has a session of its own.
                # So is an implementer's turn for a note, and all that a reopened cycle does on the whole branch.
                own = NOTE in request.prompt if request.role == "implementer" else request.session
                answered[name, own].append(request)
        for (name, _), asked in answered.items():
            for first, again in pairwise(asked):
                is_followed = any(
                    other.session == first.session and other.turn > first.turn
                    for other in requests
                    if first.at < other.at < again.at
                )
                is_near = any(abs(at - first.at - MODEL_SECONDS) < grace for at, grace in self._kills)
                self.count(
                    "answers lost in flight" if is_near and not is_followed else "turns repeated", [name]
                )

    def count(self, name, found):
        self.tally[name] += len(found)
        if found:
            self._note(f"{name}: {found}")

    def _note(self, text, at=None):
        self.log.append(f"{at or time.monotonic():.2f} {text}")


def one_run(options, draw, kills, reference):
    """With a `reference` run to compare with. The folders of a run with a fault are kept."""
    with stage(options.major) as world, tempfile.TemporaryDirectory(dir="/tmp") as temp:
        os.environ["TMPDIR"] = temp
        run = DisturbedRun(world, draw, kills, reference.progress if reference else 0)
        try:
            run.run()
            run.count("temp files left", what_lasts(lambda: temp_files(world.root)))
            run.tally["wrong trees"] += bool(reference) and run.tree != reference.tree
        except Exception:
            run.tally["failed runs"] += 1
            run.log.append(traceback.format_exc())
        if any(run.tally[name] for name in FAULTS):
            kept = Path(tempfile.mkdtemp(prefix=f"kills-{options.seed}-", dir=options.keep))
            (kept / "log.txt").write_text("\n".join(sorted(run.log)))
            world.close()
            with suppress(shutil.Error):  # sockets cannot be copied
                shutil.copytree(world.root.parent, kept, symlinks=True, dirs_exist_ok=True)
            shutil.move(temp, kept / "temp")
            print(f"A run has a fault: see {kept}/log.txt")
    return run


def listed(tally, names):
    return ", ".join(f"{name} {tally[name]}" for name in names)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--major", default="1", choices="12")
    parser.add_argument(
        "--keep", help="where to keep the files of a run with a fault (default: the temp folder)"
    )
    options = parser.parse_args()
    # In the background of a script SIGINT is ignored, and the runs would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    draw, total, places = random.Random(options.seed), Counter(), Counter()
    reference = one_run(options, draw, 0, None)
    if not reference.tree:
        return 1
    while (left := options.kills - total["kills"]) > 0:
        run = one_run(options, draw, min(left, KILLS_PER_RUN), reference)
        total.update({**run.tally, "runs": 1})
        places.update(run.places)
        print(listed(total, ("runs", "kills", *FAULTS)), flush=True)
    print(listed(total, ("kill", "interrupt", "server", "steering commands", "answers lost in flight")))
    print("Under way at the kills:", listed(places, dict(places.most_common())))
    return any(total[name] for name in FAULTS)


if __name__ == "__main__":
    raise SystemExit(main())
