"""Does each tiny project get its owner's checks with no configuration, and is each bad edit stopped?

    python -m benchmarks.projects PROJECTS.jsonl

Each line has a `name` and `files`, and may have these shell commands: `make`, run before the first commit;
`setup`, run in the checkout if `used` is set; `break_test` and `break_check`, edits that must not land; and
`task1`, after which nothing but manifests may land. A sound edit must land in every project.
"""

import json
import subprocess
from pathlib import Path

from benchmarks import edit_trials
from orchestrator.toolchains import registry

NOTE = "note1.txt"


def create(world, project):
    """Returns the output of a command of the owner's that failed, or None."""
    world.write(project["files"])
    world.git("init", "--quiet")
    commands = [project.get("make"), "git add --all && git commit --quiet --message Start"]
    for command in filter(None, [*commands, project.get("used") and project["setup"]]):
        done = subprocess.run(command, shell=True, cwd=world.root, capture_output=True, text=True)
        if done.returncode:
            return f"{command}: {(done.stdout + done.stderr).strip()[-200:]}"
    return None


def main():
    parser = edit_trials.parser(__doc__)
    parser.add_argument("projects", type=Path)
    options, results = parser.parse_args(), []
    for project in map(json.loads, options.projects.read_text("utf-8").splitlines()):
        name = project["name"]
        if options.only and name not in options.only:
            continue
        bad = {edit: project[edit] for edit in ("break_test", "break_check") if edit in project}
        sound = f"{project.get('task1', 'true')} && echo A note. > {NOTE}"
        with edit_trials.empty_project(options) as (world, variables):
            if failure := create(world, project):
                print(f"cannot run here {name}: {failure}")
                continue
            trial = edit_trials.try_edits(world, variables, {"sound": sound, **bad}, creates=NOTE)
        stray = [path for path in trial.new_files - {NOTE} if not registry.affects_install(path)]
        expected = {"sound": "landed", **dict.fromkeys(bad, "stopped")}
        results.append(edit_trials.report(name, trial, expected, options.verbose) and not stray)
        if stray:
            print(f"FAILED {name}: stray files landed: {', '.join(stray[:5])}")
    print(f"{sum(results)} of {len(results)} projects (scripted model)")


if __name__ == "__main__":
    main()
