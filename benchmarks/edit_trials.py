"""Try sound and broken edits on a project through `orchestrate start --plan`, with no check configured.

The scripted model makes each edit as one task, gives up when it is sent back, and passes every review. So only
the detected checks can stop an edit.
"""

import argparse
import json
import os
import shutil
from contextlib import contextmanager
from dataclasses import dataclass

from benchmarks.stage import ORCHESTRATE, measure, stage
from orchestrator.demo.model import answer, shell
from tests.toolchain_homes import INSTALLED
from tests.world import LADDER, does, passes

NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "DOTNET_CLI_TELEMETRY_OPTOUT": "1",
    "NEXT_TELEMETRY_DISABLED": "1",
    "YARN_ENABLE_TELEMETRY": "0",
}
ONLY_PYPI_AND_NPM = {
    "CARGO_NET_OFFLINE": "true",
    "COMPOSER_DISABLE_NETWORK": "1",
    "GIT_ALLOW_PROTOCOL": "file",
    "GOPROXY": "off",
    "GOTOOLCHAIN": "local",
    "UV_PYTHON_DOWNLOADS": "never",
}


@dataclass(frozen=True)
class Trial:
    """What became of each edit, by its name: `landed`, `stopped`, or `not tried` if no check judged it."""

    outcomes: dict[str, str]
    findings: dict[str, str]
    """What the agent was told, for each edit that was sent back."""
    new_files: set[str]
    output: str


def parser(description):
    found = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    found.add_argument("--only", nargs="+", metavar="NAME", help="try these alone")
    found.add_argument("--verbose", action="store_true", help="print each run's output and findings")
    found.add_argument(
        "--only-pypi-and-npm", action="store_true", help="keep tools from asking any other host"
    )
    return found


@contextmanager
def empty_project(options):
    """A `World` whose folder is empty, for the caller to fill with a repository."""
    variables = {**NO_TELEMETRY, **INSTALLED, **(ONLY_PYPI_AND_NPM if options.only_pypi_and_npm else {})}
    with stage() as world:
        os.environ.update(variables)
        os.environ.pop("npm_config_offline")  # OpenCode's launcher still sets it for OpenCode
        shutil.rmtree(world.root)
        world.root.mkdir()
        yield world, list(variables)


def try_edits(world, variables, edits, creates=None):
    """`edits` holds a shell command for each name. The plan says that the first one `creates` that file."""
    names = {str(number): name for number, name in enumerate(edits, 1)}
    findings = {}

    def script(request):
        if request.role not in ("implementer", "resolver"):
            return passes()
        name = names[request.task]
        if request.round or request.role == "resolver":
            if request.role == "implementer":
                findings.setdefault(name, request.prompt)
            return answer(status="blocked", summary="I cannot fix it.")
        return does(request, [shell(edits[name])])

    world.script(script)
    settings = {"models": {"ladder": LADDER}, "search_skills": False, "sandbox": {"env": variables}}
    tasks = [f"### Task {task}: Edit {task}\n\n**Depends on:** none\n\nMake edit {task}.\n" for task in names]
    if creates:
        tasks[0] += f"\n**Files:**\n- Create: `{creates}`\n"
    plan = "# Edits\n\n" + "\n".join(tasks)
    world.write({".skillful/config.yaml": json.dumps(settings), ".skillful/plan-of-edits.md": plan})
    world.write({".skillful/.gitignore": "*\n"})
    before = set(world.git("ls-files").splitlines())
    done = measure([ORCHESTRATE, "start", "--plan", ".skillful/plan-of-edits.md", "--yes"], world.root)
    began = bool(world.requests("implementer"))
    statuses = world.tasks() if began else {}
    outcomes = {
        name: "landed" if statuses.get(task) == "landed" else "stopped" if name in findings else "not tried"
        for task, name in names.items()
    }
    return Trial(outcomes, findings, world.landed_files() - before if began else set(), done.output)


def report(name, trial, expected, verbose):
    """Print one line for the project, and say whether every edit met the expected end."""
    is_right = trial.outcomes == expected
    outcomes = ", ".join(f"{edit} {outcome}" for edit, outcome in trial.outcomes.items())
    print(f"{'ok    ' if is_right else 'FAILED'} {name}: {outcomes}", flush=True)
    if verbose or not is_right:
        details = [trial.output, *(f"--- {edit}\n{text[:900]}" for edit, text in trial.findings.items())]
        print("\n".join(f"    {line}" for line in "\n".join(details).splitlines()), flush=True)
    return is_right
