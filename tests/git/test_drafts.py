"""An agent goes on from the draft of the one before it, and work that is done already is seen to be."""

import pytest

from orchestrator.core import events
from tests.checks.projects import UNITTEST, cases
from tests.git.editing import Stopped, task

DRAFT = "echo half > half.py; chmod +x half.py; rm a.txt; mkdir -p lib; echo x > lib/ignored.py"


@pytest.mark.parametrize("then", ["retry", "reword", "renumber", "move"])
def test_a_draft_outlives_its_step(project, then):
    project.begin("echo a > a.txt; echo lib > .gitignore", verify="test ! -e red")
    with pytest.raises(Stopped):
        project.run(
            lambda request: (f"rm red; {DRAFT}", {"stop": True}) if request.round else "touch red round0.py",
            task("1", title="First"),
        )
    origin, name = project.progress.tasks["1"].origin, "2" if then == "renumber" else "1"
    if then == "retry":
        project.progress.apply(events.Retried(task="1"))
    elif then == "reword":
        project.plan(task("1", "Do it otherwise."))
    elif then == "renumber":
        project.plan(task("1", title="New"), task("2", title="First"))
    else:
        old_worktrees = project.pool.folder
        project.root = project.root.rename(project.root.with_name("moved"))
    project.open()

    def agent(request):
        return (
            "test -x half.py -a -e lib/ignored.py" if request.task == name else "test ! -e half.py; touch new"
        )

    assert project.run(agent)[name][0] == "landed" and project.progress.tasks[name].origin == origin
    assert project.landed() - {"new"} == {".gitignore", "half.py", "round0.py"}
    assert "An earlier draft" in project.prompts["implementer", name][-1]
    assert project.saved(name).keys() == {"ignored/lib/ignored.py"}
    assert project.pool.clear() == [] and not project.git("for-each-ref refs/skillful/unfinished")
    assert then != "move" or not old_worktrees.exists()


def test_a_reworded_task_keeps_its_finished_rounds_and_a_landed_one_may_need_nothing(project):
    project.begin(verify="test ! -e red")
    scripts = {"1": "touch one.py", "2": "touch two.py red", "3": ""}
    ended = project.run(lambda request: scripts[request.task], *map(task, scripts))
    assert [status for status, _ in ended.values()] == ["landed", "blocked", "blocked"]

    scripts = {"1": "", "2": "rm red", "3": ""}
    ended = project.run(lambda request: scripts[request.task], *(task(name, "Reworded.") for name in scripts))
    assert ended == {"1": ("landed", 0), "2": ("landed", 0), "3": ("blocked", 5)}
    assert "two.py" in project.landed() and "The diff is empty" in project.prompts["reviewer", "1"][-1]


@pytest.mark.parametrize(
    ("jobs", "second_test", "lands"),
    [(2, "first", True), (1, "second", True), (1, "passes_anyway", False)],
)
def test_two_bugs_with_one_cause(project, jobs, second_test, lands):
    project.begin(
        f"echo N = 0 > n.py; mkdir tests; echo '{cases(old='pass')}' > tests/test_old.py", verify=UNITTEST
    )

    def agent(request):
        name = "first" if request.task == "1" else second_test
        if request.round:
            return "", {"status": "blocked"}
        body = "pass" if name == "passes_anyway" else 'assert __import__("n").N'
        return f"echo N = 1 > n.py; echo '{cases(**{name: body})}' > tests/test_{name}.py"

    needs = ("1",) if jobs == 1 else ()
    ended = project.run(agent, task("1", kind="bug"), task("2", kind="bug", needs=needs), jobs=jobs)
    assert ended == {"1": ("landed", 0), "2": ("landed", 0) if lands else ("blocked", 1)}


def test_only_our_own_half_deleted_worktree_is_cleared(project):
    project.begin()
    project.sh(
        "mkdir -p .git/worktrees; cd .git/worktrees; mkdir w8 w9 theirs; touch w8/HEAD w9/locked theirs/HEAD"
    )
    project.open()
    left = {path.name for path in (project.root / ".git/worktrees").iterdir()}
    assert "w8" not in left and {"w9", "theirs"} <= left
