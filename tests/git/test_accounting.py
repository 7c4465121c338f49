"""Whatever an agent makes is committed, or is a known cache, or is saved and named."""

import contextlib
import os
import random
import shlex
import stat
from pathlib import Path

import pytest

from orchestrator.core import events
from orchestrator.core.left_out import short_list
from orchestrator.core.numbered_files import clashes
from orchestrator.system.git import edits
from tests.git.editing import Stopped, sh, task

SUBMODULE = """
git init -q ../library && (cd ../library && echo one > lib.py && git add -A && git commit -qm Library)
git -c protocol.file.allow=always submodule -q add ../library vendor/library
"""
LANDED = ("landed", 0)


def test_ignored_files_and_output_are_saved_and_named_and_caches_are_not(project):
    project.begin(
        "printf 'lib/\\n.env\\n' > .gitignore; echo API_KEY=hunter2-Zx81kQ > .env; mkdir dist; touch dist/own.js",
        verify="touch report.xml; test ! -e a.py -o -e lib/one.py",
        setup="mkdir -p lib && touch lib/from-setup made-by-setup",
        copy=[".env"],
    )
    first = """
    mkdir -p build coverage node_modules/a env __pycache__ cloned
    touch a.py build/tool.py coverage/asked.py dist/new.js report.xml node_modules/a/x.js __pycache__/a.pyc
    touch env/pyvenv.cfg env/python cloned/x.py; git init -q cloned; echo N > lib/one.py; sleep 0.02; echo B=2 >> .env
    """

    def agent(request):
        if not request.round:
            return first
        saved = project.progress.tasks["1"].implementation.left_out.saved.commit[:12]
        assert f"git restore --source={saved}:REASON -- PATH" in project.prompts["implementer", "1"][1]
        return f"git restore --source={saved}:ignored -- lib/one.py; printf 'lib/from-setup\\n.env\\n' > .gitignore"

    assert project.run(agent, task("1", files=("coverage/asked.py",))) == {"1": ("landed", 1)}
    new = {"a.py", "coverage/asked.py", "dist/new.js", "cloned/x.py", "lib/one.py"}
    assert project.landed() == {".gitignore", "dist/own.js", *new}
    saved = project.saved("1")
    assert saved.keys() == {"output/build/tool.py", "output/report.xml", "copied/.env"}
    assert project.git(f"show {saved['copied/.env'][1]}") == "API_KEY=[secret]\nB=2"
    assert "lib/one.py (ignored by git)" in project.prompts["implementer", "1"][1]
    for told in (project.prompts["reviewer", "1"][0], project.caveats()):
        assert "build/tool.py, report.xml (taken for output" in told and "lib/one.py (" not in told
    project.git("gc -q --prune=now")
    assert "output/build/tool.py" in project.sh(project.caveats().splitlines()[-1].rpartition(": ")[2])


def test_an_edit_in_a_submodule_is_saved_and_stops_the_task_at_once(project):
    project.begin(SUBMODULE)
    scripts = {
        "1": "touch a.py; echo two >> vendor/library/lib.py; touch vendor/library/new.py",
        "2": "touch b.py vendor/library/lib.a; mkdir vendor/library/__pycache__; touch vendor/library/__pycache__/a",
        "3": "touch c.py; rm vendor/library/lib.py vendor/library/.git",
    }
    ended = project.run(lambda request: scripts[request.task], *map(task, scripts))

    assert ended == {"1": ("blocked", 0), "2": LANDED, "3": ("blocked", 0)}
    assert "edits a submodule" in project.progress.tasks["1"].blocked_reason
    assert project.git(f"show {project.saved('1')['submodule/vendor/library/lib.py'][1]}") == "one\ntwo"
    assert project.saved("2").keys() == {"submodule/vendor/library/lib.a"}
    assert project.saved("3").keys() == {"not-saved/vendor/library/lib.py"}


def test_a_forgotten_stash_is_saved_and_an_edited_package_reaches_no_other_task(project):
    project.begin(
        "echo a > a.txt; echo node_modules > .gitignore",
        setup="mkdir -p node_modules/a; test -e node_modules/a/x || echo sound > node_modules/a/x",
    )
    scripts = {
        "1": "echo idea | tee a.txt > new.txt; git stash -u; touch one; echo patched > node_modules/a/x",
        "2": 'grep sound node_modules/a/x && test -z "$(git stash list)" && touch two',
    }

    def agent(request):
        project.in_sandbox(request, scripts[request.task])

    project.run(agent, task("1"))
    project.pool.release("1 of c")
    assert project.run(agent, task("1"), task("2")) == {"1": LANDED, "2": LANDED} and len(project.pool) == 1
    ((_, patch),) = project.saved("1").values()
    assert project.git(f"show {patch}").count("+idea") == 2 and "left in a `git stash`" in project.caveats()
    assert not project.saved("2")


@pytest.mark.parametrize("is_stopped", [False, True])
def test_work_that_is_only_in_the_agents_git_folder_lands_or_is_saved(project, is_stopped, home):
    project.begin("echo a | tee a.txt run.sh old.sh local.cfg; chmod +x old.sh")
    script = f"""
    git switch -qc idea; echo on-a-branch > b.txt; git add .; git commit -qm Idea; git switch -q --detach main
    echo stashed > a.txt; git stash -q
    echo staged > a.txt; git add a.txt; echo a > a.txt
    echo first > new.sh; git add new.sh; echo second > new.sh
    git update-index --chmod=+x run.sh new.sh; git update-index --chmod=-x old.sh
    git rm -q --cached local.cfg; echo local.cfg > .gitignore
    git config core.fsmonitor 'touch {home}/escaped'; git config log.showSignature odd
    """

    def agent(request):
        project.in_sandbox(request, script)
        return "", {"stop": is_stopped}

    with contextlib.suppress(Stopped):
        project.run(agent, task("1"))
    if is_stopped:
        project.progress.apply(events.Retried(task="1"))
        project.open()
        project.run(lambda _: "grep -r +stashed .skillful-saved")

    landed = project.repository.files(project.progress.tip.tree)
    assert {path for path, (mode, _) in landed.items() if mode == "100755"} == {"run.sh", "new.sh"}
    assert project.read("new.sh") == "second" and not (home / "escaped").exists()
    assert landed.keys() == {".gitignore", "a.txt", "run.sh", "old.sh", "new.sh"}
    saved = project.sh(project.caveats().splitlines()[-1].rpartition(": ")[2])
    assert all(f"\n++{line}\n" in f"{saved}\n" for line in ("on-a-branch", "stashed", "staged"))


def test_ordinary_use_of_git_leaves_nothing_to_save(project):
    project.begin("echo a | tee a.txt b.txt; git add .; git commit -qm A; git branch mine; git rm b.txt")
    project.git("update-ref refs/heads/mine $(git commit-tree -p mine -m Mine mine^{tree})")
    script = "echo 1 > a.txt; git stash; git stash pop; git switch -c work; git commit -am One; git rm a.txt"
    project.run(
        lambda request: project.in_sandbox(request, f"{script}; touch c; git add c; echo 2 > c"), task("1")
    )
    assert project.landed() == {"c"} and not project.saved("1")


@pytest.mark.parametrize("is_stopped", [False, True])
def test_past_the_limit_sources_go_into_git_and_the_rest_into_a_folder(project, monkeypatch, is_stopped):
    monkeypatch.setattr(edits, "MOST_SAVED_FILES", 2)
    project.begin("printf 'out\\n.env\\n' > .gitignore; echo A=1 > .env", copy=[".env"])
    expired = project.pool.folder.with_name(".left-out") / "old"
    expired.mkdir(parents=True)
    os.utime(expired, (0, 0))
    script = "touch a; mkdir out; echo > out/a.bin; seq 2 > out/b.bin; seq 99 > out/z.py; echo B=2 >> .env"
    with contextlib.suppress(Stopped):
        project.run(lambda _: (script, {"stop": is_stopped}), task("1"))
    if is_stopped:
        project.progress.apply(events.Retried(task="1"))
        project.run(lambda _: "")
    project.pool.clear()

    assert "ignored/out/z.py" in project.saved("1") and not expired.exists()
    shown = project.sh(project.caveats().splitlines()[-1].rpartition(": ")[2])
    folders = {Path(line[1:]) for line in shown.splitlines() if line.startswith("+/")}
    kept = {file.name: file.read_text() for each in folders for file in each.rglob("*") if file.is_file()}
    assert kept.items() >= {("b.bin", "1\n2\n"), (".env", "A=1\nB=2\n")}


@pytest.mark.parametrize("keep", ["landed", "task", "edited"])
def test_a_conflict_without_markers_needs_a_choice(project, keep):
    project.begin("printf 'old\\0' > logo.png")

    def agent(request):
        prompt = project.prompts[request.role.name, request.task][-1]
        if "Conflicts without markers" not in prompt:
            return f"printf '{request.task}\\0' > logo.png; touch {request.task}.py"
        versions = [line.rpartition(": ")[2] for line in prompt.splitlines() if line.startswith("  - ")]
        assert [open(file).read() for file in versions] == ["1\0", "2\0"]  # noqa: SIM115
        if request.role.name == "resolver":
            return "echo stray > notes.txt", {"choices": [{"path": "logo.png", "keep": "edited"}]}
        if keep == "edited":
            return "printf 'both\\0' > logo.png"
        return "", {"choices": [{"path": "logo.png", "keep": keep.title()}]}

    assert project.run(agent, task("1"), task("2")) == {"1": LANDED, "2": ("landed", 1)}
    assert project.read("logo.png") == {"landed": "1\0", "task": "2\0", "edited": "both\0"}[keep]
    assert ("not-chosen/logo.png" in project.saved("2")) == (keep != "task")
    assert "not-in-conflict/notes.txt" in project.saved("2") and "notes.txt" not in project.landed()
    assert "2: logo.png " in project.caveats() and "- logo.png " in project.prompts["reviewer", "2"][-1]


def test_two_migrations_with_one_number_go_to_the_reviewer(project):
    project.begin("mkdir db; touch db/0001_start.sql")
    project.run(lambda request: f"echo {request.task} > db/0002_by_{request.task}.sql", task("a"), task("b"))

    clash = "db/0002_by_b.sql has the same number as db/0002_by_a.sql"
    assert clash in project.caveats() and clash in project.prompts["reviewer", "b"][-1]


@pytest.mark.parametrize(
    ("own", "other", "clash"),
    [
        ("db/V2__a.sql", "db/V2__b.sql", True),
        ("db/002-a.js", "db/0002-b.js", True),
        ("db/0002_a.up.sql", "db/0002_a.down.sql", False),
        ("db/0002_a.py", "other/0002_b.py", False),
        ("db/V2_1__a.sql", "db/V2_2__b.sql", False),
        ("posts/2024-01-05-a.md", "posts/2024-01-05-b.md", False),
    ],
)
def test_what_counts_as_the_same_number(own, other, clash):
    assert bool(clashes([own], [other])) == clash


def test_a_long_list_of_files_is_given_by_folder():
    assert short_list(["b", "a/x"]) == "a/x, b"
    assert short_list(["a.txt", *(f"out/{n}/x" for n in range(9000))]) == "a.txt, out/ (9,000 files)"
    assert short_list([str(n) for n in range(10)]).endswith("7 and 2 more")


def test_a_sparse_checkout_gets_full_worktrees(project):
    project.sh("mkdir in out; touch in/a out/b; git add -A; git commit -qm Both")
    project.git("sparse-checkout set --cone --sparse-index in; git config core.fileMode false")
    project.begin(verify="test -e out/b")

    assert project.run(lambda _: "chmod +x out/b; mkdir new; touch out/c new/d", task("1")) == {"1": LANDED}
    assert project.landed() == {"a.txt", "in/a", "out/b", "out/c", "new/d"} and not project.saved("1")
    assert project.repository.files(project.progress.tip.tree)["out/b"][0] == "100755"
    assert project.pool.clear() == [] and not (project.root / "out").exists()


def test_hand_edits_in_an_idle_worktree_are_saved_even_if_git_status_fails(project):
    project.begin()
    with project.pool.use("idle", project.progress.tip) as worktree:
        (worktree.path / "a.txt").write_text("By hand\n")
    project.git("config status.showUntrackedFiles mistyped")

    (ref,) = project.pool.clear()
    assert project.repository.read(ref, "a.txt").strip() == "By hand"


def test_a_huge_text_file_is_refused_and_thousands_of_files_are_reviewed(project):
    project.begin()
    rounds = (
        "seq 2000000 > big.txt",
        "rm big.txt; mkdir many; for n in {1..1500}; do echo $n > many/$n; done",
    )

    assert project.run(lambda request: rounds[request.round], task("1")) == {"1": ("landed", 1)}
    assert "over 10 MB cannot be reviewed: big.txt" in project.prompts["implementer", "1"][1]
    listed = project.prompts["reviewer", "1"][0].partition("too long to show here")[2]
    assert 1 < listed.count("\n- many/") <= 50


NAMES = ["a.py", "b c.txt", "é\n.bin", '"q"', "-x", "lib/d.py", "build/e.py", "new/deep/f", "x.log", "g.o"]
SHARED = ["text.txt", "image.png", "link", "script.sh"]


def random_script(draw, name):
    lines = []
    for _ in range(6):
        own = draw.choice(NAMES)
        path = f"{os.path.dirname(own) or '.'}/{name}{os.path.basename(own)}"
        path = shlex.quote(draw.choice([path, path, path, draw.choice(SHARED)]))
        text = f"{name}{draw.random()}"
        change = draw.choice(
            [
                f"rm -f {path}; echo {text} > {path}",
                f"rm -f {path}; printf '{text}\\0' > {path}",
                f"rm -f {path}; echo {text} > {path}; chmod +x {path}",
                f"ln -sfn {text} {path}",
                f"if [ -e own{name} ]; then mv own{name} {path}; fi",
                f"rm -f {path}",
            ]
        )
        lines.append(f'mkdir -p -- "$(dirname -- {path})"; {change}')
    if draw.random() < 0.25:
        lines.append(f"echo {name} >> vendor/library/{draw.choice(['lib.py', 'notes'])}")
    return "\n".join((f"echo {name} > done{name}", *lines))


def random_git_script(draw, name):
    """Leaves a line, which it also returns, in the agent's git folder and in no file."""
    line = f"hidden-{name}"
    hide = draw.choice(
        [
            f"echo {line} > hidden; git stash -u",
            f"echo {line} > hidden; git add hidden; rm hidden",
            f"echo {line} >> kept.txt; git add kept.txt; git restore --source=HEAD kept.txt",
            f"git switch -c side; echo {line} > hidden; git add .; git commit -m Side; git switch --detach main",
        ]
    )
    return f"{hide}; git update-index --chmod=+x tool{name}", line


def snapshot(folder):
    """Each file's kind and content, read without git."""
    found = {}
    for file in folder.rglob("*"):
        mode = file.lstat().st_mode
        if ".git" not in file.relative_to(folder).parts and not stat.S_ISDIR(mode):
            content = os.readlink(file) if stat.S_ISLNK(mode) else file.read_text()
            kind = "120000" if stat.S_ISLNK(mode) else "100755" if mode & stat.S_IXUSR else "100644"
            found[str(file.relative_to(folder))] = kind, content
    return found


@pytest.mark.parametrize("seed", range(int(os.environ.get("TEST_SEEDS", "3"))))
def test_random_edits_in_parallel_tasks_land_or_are_saved_and_named(project, seed):
    project.begin(
        f"{SUBMODULE}\nprintf 'lib/\\n*.log\\n' > .gitignore; echo text > text.txt; printf 'png\\0' > image.png\n"
        "ln -s text.txt link; touch kept.txt; echo true > script.sh\n"
        "for n in 1 2 3 4; do seq $n 9$n > own$n; echo $n > tool$n; done"
    )
    draw, made = random.Random(seed), {}
    scripts = {name: random_script(draw, name) for name in "1234"}
    in_git = {name: random_git_script(draw, name) for name in scripts}
    to_stop = {name for name in scripts if draw.random() < 0.3}
    sides = {name: draw.choice(["landed", "task"]) for name in scripts}

    def agent(request):
        folder, state = request.allowed_paths.directory, project.progress.tasks[request.task]
        if request.role.name == "resolver":
            unmarked = [each.path for each in state.base.unmarked]
            marked = [shlex.quote(path) for path in state.base.conflicts if path not in unmarked]
            script = "\n".join(f"sed -i '/^[<=>]\\{{7\\}}/d' {path}" for path in marked)
            return script, {"choices": [{"path": path, "keep": sides[request.task]} for path in unmarked]}
        if request.task in made:
            return None  # it goes on from its draft
        project.in_sandbox(request, in_git[request.task][0])
        before = snapshot(folder)
        sh(folder, scripts[request.task])
        made[request.task] = before, snapshot(folder)
        return "", {"stop": request.task in to_stop}

    project.plan(*map(task, scripts))
    with contextlib.suppress(Stopped):
        project.run(agent)
    for name in to_stop:
        project.progress.apply(events.Retried(task=name))
    ended = project.run(agent)

    repository = project.repository

    def holds(entry, wanted):
        """A text conflict is settled here by keeping the lines of both sides."""
        text = repository.git.attempt("cat-file", "blob", entry[1]).text
        return (entry[0], text) == wanted or (wanted[0] != "120000" and wanted[1] in text)

    for name, (before, after) in made.items():
        state = project.progress.tasks[name]
        assert ended[name] == LANDED or "edits a submodule" in state.blocked_reason
        committed, saved = repository.files(state.work.head.tree), project.saved(name)
        for path, wanted in after.items() - before.items():
            kept = [entry for each, entry in saved.items() if each.partition("/")[2].split("~")[0] == path]
            landed = [entry for each, entry in committed.items() if each.split("~")[0] == path]
            if any(holds(entry, wanted) for entry in kept):
                assert f"{name}: " in project.caveats() and os.path.basename(path)[:2] in project.caveats()
            else:
                assert any(holds(entry, wanted) for entry in landed), (name, path)
        patches = (blob for each, (_, blob) in saved.items() if each.startswith("stashed/"))
        assert any(f"+{in_git[name][1]}\n" in repository.read_blob(blob) for blob in patches), name
        assert committed[f"tool{name}"][0] == "100755"
        for path in before.keys() - after.keys():
            assert path not in committed or path in state.base.choices, (name, path)


def test_what_setup_makes_stays_in_a_worktree_when_its_download_needs_a_token(project, home):
    (home / ".netrc").write_text("machine a password made-up\n")
    fetch = "test -e .venv/x || { test -e ~/.netrc && mkdir -p .venv && touch .venv/x; }"
    project.begin(
        f"echo '{fetch}' > fetch.sh", setup="touch made-$(git ls-files | grep -c .); installer; sh fetch.sh"
    )
    scripts = {"1": "touch one", "2": "test -e made-2 && test -e .venv/x && touch two"}

    project.run(lambda request: scripts[request.task], task("1"))
    assert project.run(lambda request: scripts[request.task], task("1"), task("2")) == {
        "1": LANDED,
        "2": LANDED,
    }
    assert project.landed() == {"fetch.sh", "one", "two"} and not project.saved("2")
