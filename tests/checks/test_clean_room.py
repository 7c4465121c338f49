"""Checks run on the commit's files and on what set-up makes of them, and on nothing else."""

import json
import os
import random
import shutil
import subprocess
import threading

import pytest

from orchestrator.system.installed import InstallStore
from tests.checks.projects import UNITTEST, Link, cases, fault

needs_node = pytest.mark.skipif(not shutil.which("npm"), reason="npm is not installed")


def node_project(installs_log):
    """It has one dependency, which is copied in from a folder, and it notes each install."""
    scripts = {"test": "node --test", "dependencies": f"echo x >> {installs_log}"}
    return {
        "package.json": json.dumps({"scripts": scripts, "dependencies": {"one": "file:vendor/one"}}),
        ".npmrc": "install-links=true\n",
        "vendor/one/package.json": '{"name": "one", "version": "1.0.0"}',
        "vendor/one/index.js": "module.exports = 1\n",
        "a.test.js": "require('node:test')('one', () => require('assert').equal(require('one'), 1))\n",
    }


@needs_node
def test_dependencies_are_installed_once_and_no_edit_of_them_reaches_a_check(project, tmp_path):
    log = tmp_path / "log/installs"
    assert project.begin(node_project(log), sandbox={"write": [str(log.parent)]}).passed == 1
    worktrees = project.machine.worktrees(threading.Event())
    with worktrees.use("an agent", project.start) as worktree:
        worktrees.prepare(worktree, project.start, project.commands)
        patched = worktree.path / "node_modules/one/index.js"
        assert patched.stat().st_nlink == 1
        patched.write_text("module.exports = 2\n")
        (worktree.path / "node_modules/by-hand.js").write_text("")
    worktrees.release("an agent")

    assert "Cannot find module 'by-hand'" in fault(project.attempt({"b.test.js": "require('by-hand')\n"}))
    spoils = "process.on('exit', () => require('fs').writeFileSync('node_modules/mark.js', ''))\n"
    assert "Cannot find module 'mark'" in fault(project.attempt({"c.test.js": f"{spoils}require('mark')\n"}))
    with worktrees.use("the next agent", project.start) as worktree:
        worktrees.prepare(worktree, project.start, project.commands)
        assert patched.read_text() == "module.exports = 1\n" and not patched.with_name("by-hand.js").exists()
    assert log.read_text() == "x\n"

    assert "The tests fail" in fault(project.attempt({"vendor/one/index.js": "module.exports = 3\n"}))
    assert log.read_text() == "x\nx\n"


def test_a_copied_environment_names_its_own_tree_and_is_restored(tmp_path):
    first, second, store = tmp_path / "c1", tmp_path / "w2", InstallStore(tmp_path / "store")
    (first / ".venv/bin").mkdir(parents=True)
    second.mkdir()
    (first / ".venv/bin/tool").write_text(f"#!{first}/.venv/bin/python\n")
    (first / ".venv/bin/tool").chmod(0o755)
    (first / ".venv/library.py").write_text("old")
    (first / ".venv/sources").symlink_to(first / "src")
    installation = store.take("key", first, [".venv"])

    for _ in range(2):
        store.copy_into("key", installation, second)
        assert (second / ".venv/bin/tool").read_text() == f"#!{second}/.venv/bin/python\n"
        assert (
            os.access(second / ".venv/bin/tool", os.X_OK)
            and (second / ".venv/library.py").read_text() == "old"
        )
        assert (second / ".venv/sources").readlink() == second / "src"
        assert sorted(os.listdir(second / ".venv")) == ["bin", "library.py", "sources"]
        (second / ".venv/library.py").write_text("newer")
        (second / ".venv/extra").mkdir()
        shutil.rmtree(second / ".venv/bin")
        (second / ".venv/bin").symlink_to(tmp_path)
    assert not (tmp_path / "tool").exists()


def test_only_installations_that_are_long_unused_are_removed(tmp_path):
    store = InstallStore(tmp_path)
    for number in range(12):
        store.take(str(number), tmp_path / "tree", [])
    for number in range(12):
        os.utime(tmp_path / f"{number}/installed.json", (number, number))
    store.get("0")
    store.take("new", tmp_path / "tree", [])
    assert sorted(os.listdir(tmp_path)) == sorted(["0", *map(str, range(4, 12)), "new"])


def random_edit(rng, number, outside):
    """Sound edits, broken ones, and ones that would pass only on what an earlier run left behind."""
    value, module = rng.choice("12"), f"m{rng.randrange(3)}"
    uses = {f"tests/test_{number}.py": cases(it=f"import {module}")}
    return rng.choice(
        [
            {f"src/{module}.py": f"VALUE = {number}\n", **uses},
            {f"src/{module}.py": None},
            uses,
            {"src/core.py": f"VALUE = {value}  # {number}\n"},
            {"src/core.py": f"VALUE = 2  # {number}\n", "check.sh": f"# {number}\n{UNITTEST} | cat\n"},
            {"build.sh": f"# {number}\nmkdir -p out\n"},
            {f"src/{module}.py": Link(str(outside)), **uses},
            {f"tests/test_{number}.py": cases(it="open('out/left', 'a'); open('left', 'a')")},
            {f"tests/test_{number}.py": cases(it=f"open('{rng.choice(['out/left', 'left'])}')")},
        ]
    )


@pytest.mark.parametrize("seed", range(3))
def test_whatever_lands_passes_the_same_checks_in_a_fresh_clone(project, tmp_path, seed):
    rng, outside = random.Random(seed), tmp_path / "outside/module.py"
    outside.parent.mkdir()
    outside.write_text("")
    setup, verify = "sh build.sh", "PYTHONPATH=out sh check.sh"
    files = {
        "build.sh": "mkdir -p out && cp src/*.py out\n",
        "check.sh": f"{UNITTEST}\n",
        ".gitignore": "out\nleft\n",
        "src/core.py": "VALUE = 1\n",
        "tests/test_core.py": cases(core="self.assertEqual(__import__('core').VALUE, 1)"),
    }
    project.begin(files, setup=setup, verify=verify, sandbox={"read": [str(outside.parent)]})
    for wave in range(4):
        project.run({str(n): [random_edit(rng, n, outside)] for n in (2 * wave, 2 * wave + 1)}, jobs=2)
        outside.rename(outside.with_name("moved"))
        clone = project.fresh_clone(tmp_path / "clone")
        done = subprocess.run(
            f"{setup} && PYTHONPATH=out {UNITTEST}", shell=True, cwd=clone, capture_output=True
        )
        assert done.returncode == 0, done.stderr
        outside.with_name("moved").rename(outside)
    assert {state.status for state in project.progress.tasks.values()} == {"landed", "skipped"}
