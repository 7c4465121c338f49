"""Eight independent tasks on a real project whose suite is slow, here and at another commit.

    python benchmarks/slow_suite.py PROJECT CHECKOUT [--verify COMMAND] [--turn SECONDS] [--major 1]

PROJECT is a Python repository with no dependencies, whose tests are in `tests/` and run under unittest, such as
more-itertools. It is cloned, and never changed. CHECKOUT is a checkout of another commit, with its own .venv.
Each task adds a module and its test. The scripted model takes --turn seconds for each reply.
"""

import argparse
import shutil
from dataclasses import replace
from pathlib import Path

from benchmarks.stage import ORCHESTRATE, measure, run_plan, stage
from tests.world import VERIFY, diligent, plan

TASKS = range(1, 9)


def cloned(world, options):
    shutil.rmtree(world.root)
    world.root.mkdir()
    world.git("clone", "--quiet", str(options.project.resolve()), ".")
    world.configure(setup="", verify=options.verify)
    return world


def play(options, program):
    with stage(options.major) as world:
        cloned(world, options).script(lambda request: replace(diligent(request), seconds=options.turn))
        done = run_plan(world, plan(*[[]] * len(TASKS)), program=program)
        assert all(f"m{task}.py" in world.landed_files() for task in TASKS)
        return done


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("project", type=Path)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--verify", default=VERIFY)
    parser.add_argument("--turn", type=float, default=3)
    parser.add_argument("--major", default="1", choices="12")
    options = parser.parse_args()
    with stage(options.major) as world:
        suite = measure(["sh", "-c", options.verify], cloned(world, options).root)
    assert suite.code == 0, suite.output
    print(f"The suite alone: {suite.wall:.1f} s, {suite.cpu:.1f} s of CPU")
    ours = play(options, ORCHESTRATE)
    other = play(options, str(options.checkout.resolve() / ".venv/bin/orchestrate"))
    for name, done in (("Here", ours), (options.checkout, other)):
        print(f"{name}: {done.wall:.1f} s, {done.cpu:.1f} s of CPU")
    print(f"{other.wall / ours.wall:.2f}x as fast (scripted model)")


if __name__ == "__main__":
    main()
