import os
import shutil
import subprocess
import sys

import pytest

from orchestrator.demo.model import shell
from orchestrator.demo.sample import writes_document
from tests.world import World, does, module, plan, unit_test


def hook(world, name, script):
    path = world.root / ".git/hooks" / name
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


def test_a_linked_detached_worktree_with_odd_paths_and_no_identity(model, cli, tmp_path, home, monkeypatch):
    main = World(tmp_path / "déjà vu %41", model, cli)
    main.git("worktree", "add", "--quiet", "--detach", str(tmp_path / "côté b"))
    main.root = tmp_path / "côté b"
    main.configure()
    (home / ".gitconfig").write_text("[user]\nuseConfigOnly = true\n")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "mes données"))
    main.script(
        lambda r: does(r, {**module(1), "é dir/-ü.txt": "ça va\n"}) if r.role == "implementer" else None
    )
    main.start(
        plan([], title="Café: `x` $(y)"), "--finish", "merge", env={"GIT_DIR": "/nowhere", "LC_ALL": "C"}
    )

    assert (main.root / "é dir/-ü.txt").read_text("utf-8") == "ça va\n"
    assert main.git("log", "-1", "--format=%an") == "orchestrate" and not main.git("status", "--short")


def test_commit_hooks_run_before_review_and_commits_are_signed(world, tmp_path):
    key = tmp_path / "key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    for name, value in {"gpg.format": "ssh", "user.signingKey": str(key), "commit.gpgSign": "true"}.items():
        world.git("config", name, value)
    hook(
        world,
        "pre-commit",
        "git diff --cached | grep -q '^+.*DEBUG' && { echo 'No DEBUG, please'; exit 1; }\n"
        "git stash create >/dev/null && { grep -q tidy m1.py || echo '# tidy' >> m1.py; } && git add m1.py",
    )
    hook(world, "commit-msg", 'printf "\\nChecked-by: hook\\n" >> "$1"')
    world.script(
        lambda r: does(r, module(1, "1" if r.round else "1  # DEBUG")) if r.role == "implementer" else None
    )
    world.start(plan([]))

    assert "No DEBUG, please" in world.requests("implementer", turn=0)[1].prompt
    assert "+# tidy" in world.requests("reviewer")[0].prompt and world.landed("m1.py").endswith("# tidy")
    commit = world.git("cat-file", "commit", world.branch)
    assert "BEGIN SSH SIGNATURE" in commit and commit.endswith(
        "Module 1\n\nDone.\n\nChecked-by: hook\nSkillful-Task: 1"
    )


def test_a_spec_edited_late_revises_the_plan_and_both_pass_the_hooks(world):
    hook(world, "commit-msg", "grep -qE '^(feat|docs): ' \"$1\"")
    spec = "# Sample\n\n- **R1** Module 1 has a value.\n"
    planned = plan([]).replace("**Files:**", "**Requirements:** R1\n\n**Files:**")
    world.script(lambda request: writes_document(request, planned) if request.role == "planner" else None)
    world.write({"spec.md": spec})
    world.run("start", "--spec", "spec.md", code=3)
    asked = len(world.requests("planner", turn=0))

    world.write({"spec.md": spec.replace("a value", "the value one")})
    assert "You have edited spec.md" in world.run("next", "--yes")
    assert "+- **R1** Module 1 has the value one" in world.requests("planner", turn=0)[asked].prompt
    assert world.git("log", "--format=%s", f"main..{world.branch}") == "feat: module 1\ndocs: add the plan"
    assert world.tasks("rounds") == {"1": 0}


@pytest.mark.slow
def test_tests_get_their_env_file_dependency_folder_submodule_and_large_files(world, model, cli, tmp_path):
    library = World(tmp_path / "library", model, cli)
    world.git(
        "-c", "protocol.file.allow=always", "submodule", "--quiet", "add", str(library.root), "vendor/library"
    )
    shutil.rmtree(library.root)
    needs = [".env", "deps/a/x.txt", "vendor/library/README.md", "made/by-setup"]
    if shutil.which("git-lfs"):
        world.git("lfs", "install", "--local")
        world.commit({".gitattributes": "*.bin filter=lfs -text\n", "big.bin": "the real content"})
        needs.append("big.bin")
    world.write({".env": "A=1\n", "deps/a/x.txt": "x"})
    check = f"self.assertEqual([p for p in {needs} if 'git-lfs' in open(p).read()], [])"
    world.commit({".gitignore": ".env\ndeps/\n", "tests/test_needs.py": unit_test("needs", check)})

    world.configure(copy=[".env", "gone.txt"])
    assert "`copy` names gone.txt" in world.start(plan([], []), code=2)
    world.configure(copy=[".env", "deps"], setup="echo no network >&2; exit 7")
    assert "no network" in world.run("next", code=2)
    assert not world.requests()

    world.configure(copy=[".env", "deps"], setup="mkdir -p made && touch made/by-setup")
    before = world.checkout()
    world.script(
        lambda r: (
            does(r, {**module(1), "new.bin": "more"}) if (r.role, r.task) == ("implementer", "1") else None
        )
    )
    world.run("next", "--yes")
    assert world.tasks("rounds") == {"1": 0, "2": 0} and "made/by-setup" not in world.landed_files()
    assert world.checkout() == before and (world.root / "vendor/library/README.md").exists()
    assert world.git("worktree", "list").count("\n") == 0
    assert ("git-lfs" in world.landed("new.bin")) == ("big.bin" in needs)


@pytest.mark.both_majors(slow_on="1")
def test_nothing_is_spent_on_an_unknown_model_or_a_red_baseline(world):
    world.configure(models={"ladder": ["scripted/small"], "reviewer": "scripted/larg"})
    assert "Nearest: scripted/large" in world.start(plan([]), code=2)

    world.configure(models={})
    world.commit({"tests/test_old.py": unit_test("old", "self.fail('long broken')")})
    assert "long broken" in world.run("next", "--yes", code=1)
    assert (
        not world.requests()
        and world.status()["state"] == "plan"
        and not world.git("branch", "--list", "skillful/*")
    )

    world.run("next", "--yes", "--accept-red")
    assert world.tasks() == {"1": "landed"} and {request.model for request in world.requests()} == {"small"}


def test_the_worktrees_code_is_what_runs_despite_an_editable_install(world, tmp_path, monkeypatch):
    world.commit({"src/shop/__init__.py": "PRICE = 1\n", "src/extra/__init__.py": ""})
    world.commit(
        {"tests/test_shop.py": unit_test("shop", "import extra, shop; self.assertEqual(shop.PRICE, 1)")}
    )
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    (next((tmp_path / "env").glob("lib/*/site-packages")) / "shop.pth").write_text(f"{world.root / 'src'}\n")
    monkeypatch.setenv("PATH", f"{tmp_path / 'env/bin'}:{os.environ['PATH']}")
    world.configure(verify="python -m unittest discover -s tests")

    def script(request):
        rounds = (
            "echo PRICE = 2 > src/shop/__init__.py",
            "echo PRICE = 1 > src/shop/__init__.py; rm -r src/extra",
            "mkdir src/extra; touch src/extra/__init__.py",
        )
        return (
            does(request, module(1), [shell(rounds[request.round])])
            if request.role == "implementer"
            else None
        )

    world.script(script)
    world.start(plan([]))
    prompts = [request.prompt for request in world.requests("implementer", turn=0)]
    assert "2 != 1" in prompts[1] and "The tests fail" in prompts[2] and world.tasks("rounds") == {"1": 2}


PYPROJECT = """
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"
[project]
name = "calc"
version = "1"
"""
NODE_TEST = """
const two = 1 + require('is-number')(1)
require('node:test')('two', () => require('assert').equal(two, WANTED))
"""
GO_TEST = """package calc
import "testing"
func TestTwo(t *testing.T) { if Two != WANTED { t.Fail() } }
"""
PROJECTS = {
    "python3": (
        {"pyproject.toml": PYPROJECT, "src/calc/__init__.py": "TWO = 2\n"},
        {"tests/test_calc.py": "from calc import TWO\n\ndef test_two():\n    assert TWO == WANTED\n"},
    ),
    "npm": (
        {"package.json": '{"scripts": {"test": "node --test"}, "dependencies": {"is-number": "7.0.0"}}'},
        {"a.test.js": NODE_TEST},
    ),
    "cargo": (
        {
            "Cargo.toml": '[package]\nname = "calc"\nedition = "2021"\n',
            "src/lib.rs": "pub const TWO: u8 = 2;\n",
        },
        {"tests/two.rs": "#[test]\nfn two() { assert_eq!(calc::TWO, WANTED); }\n"},
    ),
    "go": (
        {"go.mod": "module calc\n\ngo 1.19\n", "calc.go": "package calc\n\nconst Two = 2\n"},
        {"calc_test.go": GO_TEST},
    ),
    "make": ({"Makefile": "all:\n\ttrue\n"}, {"Makefile": "test:\n\ttest 2 = WANTED\n"}),
}


@pytest.mark.parametrize("tool", PROJECTS)
def test_a_project_that_task_one_creates_is_set_up_and_tested_in_the_sandbox(
    tool, model, cli, tmp_path, monkeypatch, real_home
):
    if not shutil.which(tool):
        pytest.skip(f"{tool} is not installed")
    monkeypatch.delenv("npm_config_offline")
    monkeypatch.setenv("RUSTUP_HOME", os.environ.get("RUSTUP_HOME", str(real_home / ".rustup")))
    world = World(tmp_path / "new", model, cli)
    shutil.rmtree(world.root)
    world.root.mkdir()
    world.configure(verify=None)
    scaffold, tests = PROJECTS[tool]

    def script(request):
        written = {
            path: text.replace("WANTED", "2" if request.round else "3") for path, text in tests.items()
        }
        return (
            does(request, scaffold if request.task == "1" else written)
            if request.role == "implementer"
            else None
        )

    world.script(script)
    tasks = [
        f"### Task {n}: Part\n\n**Depends on:** {'none' if n == 1 else 'Task 1'}\n\n**Files:** `{'`, `'.join(files)}`\n"
        for n, files in ((1, scaffold), (2, tests))
    ]
    world.start("\n".join(tasks))

    assert world.tasks("verified") == {"1": False, "2": True} and world.tasks("rounds") == {"1": 0, "2": 1}
    assert world.landed_files() == {*scaffold, *tests}


def test_a_merge_waits_for_uncommitted_work_and_tests_a_base_that_moved(world):
    world.write({".skillful/p.md": plan([])})
    assert "`orchestrate finish merge`, `orchestrate finish pr`" in world.run(
        "start", "--plan", ".skillful/p.md", code=3
    )
    assert world.status()["waiting"]["kind"] == "finish"

    world.write({"m1.py": "mine\n"})
    assert "m1.py" in world.run("finish", "merge", code=1) and (world.root / "m1.py").read_text() == "mine\n"
    (world.root / "m1.py").unlink()
    world.commit(
        {"tests/test_none.py": unit_test("none", "self.assertRaises(ImportError, __import__, 'm1')")}
    )
    assert "fail on the merged tree" in world.run("finish", "merge", code=1)

    world.commit({"tests/test_none.py": "", "later.txt": "later\n"})
    world.write({"README.md": "Still editing.\n"})
    hook(world, "commit-msg", "grep -q '^chore: ' \"$1\"")
    world.run("finish", "merge")
    assert world.git("log", "-1", "--format=%s") == "chore: merge branch 'skillful/sample'"
    assert (world.root / "m1.py").exists() and world.git("status", "--short") == "M README.md"
    assert len(world.git("log", "-1", "--format=%p").split()) == 2 and world.status()["state"] == "complete"


def test_a_merge_waits_for_the_users_rebase_and_leaves_out_what_they_dropped(world, home):
    world.commit({"regretted.txt": "x\n"}, "A mistake")
    world.git("config", "filter.git-crypt.smudge", "git-crypt smudge")
    assert "git-crypt" in world.start(plan([]), code=2) and not world.requests()
    world.git("config", "--remove-section", "filter.git-crypt")
    world.start(plan([], []))
    main = world.git("rev-parse", "main")

    world.git("-c", "sequence.editor=sed -i.old s/^pick/edit/", "rebase", "--interactive", "HEAD~")
    assert "middle of a `git rebase`" in world.run("finish", "merge", code=1)
    assert world.git("rev-parse", "main") == main
    world.git("rebase", "--continue")

    world.git("reset", "--quiet", "--hard", "HEAD~")
    assert "A mistake" in world.run("sync", code=1) and "would publish" in world.run("finish", "pr", code=1)
    assert "without what you have dropped" in world.run("finish", "merge")
    assert (world.root / "m2.py").exists() and not (world.root / "regretted.txt").exists()
    assert sorted(world.git("log", "--format=%s").splitlines()) == ["By the user", "Module 1", "Module 2"]

    assert not world.git("for-each-ref", "refs/heads/skillful", "refs/skillful")
    sessions = list(home.rglob("skillful/sessions/*"))
    hook(world, "pre-commit", "no-such-linter")
    asked = len(world.requests())
    assert "no-such-linter" in world.start(plan([], title="Next"), code=2) and len(world.requests()) == asked
    assert sessions and not any(file.exists() for file in sessions)


def test_commits_and_tasks_that_the_user_adds_before_finishing_are_not_passed_over(world):
    first = plan([]).replace("**Files:**", "**Skills:** no-such-skill\n\n**Files:**")
    world.write({".skillful/p.md": first})
    assert "runs without it: no-such-skill" in world.run("start", "--plan", ".skillful/p.md", code=3)
    world.write({".skillful/p.md": plan([], [])})
    assert "the plan has changed" in world.run("finish", "merge", code=1)
    world.write({".skillful/p.md": first})
    world.git("switch", "--quiet", "skillful/sample")
    world.commit({"extra.txt": "by hand\n"})
    world.git("switch", "--quiet", "main")

    assert "tests are not green" in world.run("finish", "keep", code=1)
    world.run("next", "--finish", "keep")
    assert "+by hand" in world.requests("final-reviewer")[1].prompt


def test_a_kept_branch_can_be_offered_as_a_pull_request_and_then_discarded(world, tmp_path):
    world.start(plan([], title="Closes #1 <b>"))
    assert "no remote" in world.run("finish", "pr", code=2)
    world.git("init", "--quiet", "--bare", str(tmp_path / "remote.git"))
    world.git("remote", "add", "origin", "https://me:token@git.example.com/team/app.git")
    world.git(
        "config", f"url.{tmp_path / 'remote.git'}.insteadOf", "https://me:token@git.example.com/team/app.git"
    )
    branch = world.branch

    assert f"https://git.example.com/team/app/compare/main...{branch}?expand=1" in world.run("finish", "pr")
    assert (
        branch in world.git("ls-remote", "origin")
        and "<b>" not in (world.root / ".skillful/ledger.md").read_text()
    )

    world.run("finish", "discard", code=3)
    world.run("finish", "discard", input="yes\n", code=1)
    assert world.git("branch", "--list", branch)
    world.run("finish", "discard", input="discard\n")
    assert not world.git("for-each-ref", "refs/heads/skillful", "refs/skillful")


def test_yes_never_merges_a_branch_without_tests(world):
    world.git("rm", "--quiet", "-r", "tests")
    world.git("commit", "--quiet", "-m", "No tests")
    world.script(
        lambda request: does(request, {"m1.py": "VALUE = 1\n"}) if request.role == "implementer" else None
    )

    assert "never merges a branch that has no tests" in world.start(plan([]), "--finish", "merge", code=3)
    assert world.tasks("verified") == {"1": False} and not (world.root / "m1.py").exists()
