"""How cost grows with agents, tasks and files, and how long each quick command takes afterwards.

python benchmarks/scale.py [--major 1]
"""

import argparse
import re
import statistics
import sys
from dataclasses import replace

from benchmarks.stage import ORCHESTRATE, measure, run_plan, stage
from tests.world import diligent, plan

# A suite that grew with the plan would hide our own growth behind its own.
CONSTANT_SUITE = f"{sys.executable} -S -m unittest discover -s tests -p test_base.py"
COMMANDS = (
    "--help",
    "hook session-start",
    "status",
    "status --json",
    "handoff show",
    "next",
    "plan show .skillful/my-plan.md",
    "log",
    "log 1",
    "list",
    "diff",
    "diff 1",
    "report --output .skillful/report.html",
    # These change the cycle, so they come last. N is the number of the try.
    "add Note-N",
    "tell +N Note",
    "revise Change-N",
    "undo N",
)


def run(major, tasks, agents=4, files=0, seconds=0, then=None):
    with stage(major) as world:
        world.write({f"src/{number % 500}/{number}.txt": f"{number}\n" for number in range(files)})
        world.git("add", ".")
        world.git("commit", "--quiet", "--allow-empty", "-m", "Files")
        world.configure(verify=CONSTANT_SUITE, jobs=agents)
        world.script(lambda request: replace(diligent(request), seconds=seconds))
        needs = [[task - 10] if task > 10 and not seconds else [] for task in range(1, tasks + 1)]
        done = run_plan(world, plan(*needs), memory=bool(seconds))
        if then:
            then(world)
        return done


def time_commands(world):
    def median(*command):
        tries = [[re.sub(r"\bN\b", str(n), word) for word in command] for n in range(1, 10)]
        results = [measure(words, world.root) for words in tries]
        assert not any(done.code for done in results), results
        return statistics.median(done.wall for done in results)

    bare = median(sys.executable, "-c", "pass")
    print(f"After {len(world.tasks())} tasks, over a bare Python start of {1000 * bare:.0f} ms:")
    for command in COMMANDS:
        print(f"  {command:40}{median(ORCHESTRATE, *command.split()) / bare:5.1f}x")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--major", default="1", choices="12")
    major = parser.parse_args().major
    pairs = {
        "3 and 32 agents at once, 2 s a turn": [{"tasks": n, "agents": n, "seconds": 2} for n in (3, 32)],
        "20 and 200 tasks": [{"tasks": n, "then": time_commands} for n in (20, 200)],
        "5,000 and 50,000 files, 8 tasks": [{"tasks": 8, "files": n} for n in (5_000, 50_000)],
    }
    for name, cases in pairs.items():
        small, large = (run(major, **case) for case in cases)
        memory = f"; peak {small.megabytes:.0f} and {large.megabytes:.0f} MB" if small.megabytes else ""
        print(
            f"{name}: wall {small.wall:.1f} and {large.wall:.1f} s; "
            f"CPU {small.cpu:.1f} and {large.cpu:.1f} s, {large.cpu / small.cpu:.1f}x{memory}"
        )


if __name__ == "__main__":
    main()
