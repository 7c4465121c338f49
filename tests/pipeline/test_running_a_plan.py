import threading

import pytest

from orchestrator.demo.model import Call, Reply, answer, shell, write
from tests.world import VERIFY, does, finds, module, passes, plan, unit_test, wait_for


@pytest.mark.both_majors
def test_a_plan_lands_task_by_task_and_leaves_the_checkout_alone(world, tmp_path):
    world.commit({"opencode.json": '{"username": "someone"}\n', "AGENTS.md": "Spell it colour.\n"})
    for number in range(100):
        world.git("commit", "--quiet", "--allow-empty", "-m", f"Ahead {number}")
    world.git("switch", "--quiet", "-c", "topic")
    world.commit({"ahead.txt": "only on the topic branch\n"})
    world.write({"README.md": "Edited, and not committed.\n", "sub/notes.txt": "mine\n"})
    before = world.checkout()
    looks = [shell("pwd; cat m1.py ahead.txt")]
    world.script(lambda r: does(r, looks, module(3)) if (r.role, r.task) == ("implementer", "3") else None)

    text = plan([], [], [1]) + "See `ahead.txt`, and the value of `README`.\n"
    printed = world.start(text, cwd=world.root / "sub", env={"PWD": str(tmp_path)})

    status = world.status()
    assert status["state"] == "complete" and set(world.tasks().values()) == {"landed"}
    assert world.checkout() == before
    assert world.git("worktree", "list").count("\n") == 0
    assert "scripted/small → scripted/large" in printed and "2 uncommitted files" in printed
    trailers = world.git(
        "log", "--format=%(trailers:key=Skillful-Task,valueonly)", f"topic..{status['branch']}"
    )
    assert sorted(trailers.split()) == ["1", "2", "3"]
    assert world.landed("opencode.json") == '{"username": "someone"}'
    third = world.requests("implementer", "3")
    assert third[1].results[0].split() == f"{third[0].directory} VALUE = 1 only on the topic branch".split()
    assert not any(request.directory.is_relative_to(world.root) for request in world.requests())
    assert world.requests("implementer", "1")[0].directory != world.requests("implementer", "2")[0].directory

    brief = third[0]
    assert brief.prompt.startswith("[role=implementer task=3 round=0]\n") and "Keep it tiny." in brief.prompt
    assert "only on the topic branch" in brief.prompt and "A sample." not in brief.prompt
    assert "module number 2" not in brief.prompt and "Spell it colour." in brief.system
    assert {(r.role, r.model) for r in world.requests()} == {
        ("implementer", "small"), ("reviewer", "large"), ("final-reviewer", "large"), ("tester", "large"),
    }  # fmt: skip
    assert set(world.requests("reviewer")[0].tools) - {"read", "grep", "glob"} in ({"bash"}, {"shell"})
    prices = {"small": (1, 5), "large": (5, 25)}
    cost = sum(n * p for r in world.requests() for n, p in zip(r.billed, prices[r.model], strict=True)) / 1e6
    assert status["usage"]["tokens"] == sum(sum(request.billed) for request in world.requests())
    assert status["usage"]["cost"] == pytest.approx(cost)


@pytest.mark.both_majors(slow_on="2")
def test_a_reviewer_that_always_finds_something_ends_at_round_five(world):
    def script(request):
        if request.role == "judge":
            return answer(ruling="block", reason="It matters.")
        if request.task == "1" and request.role == "reviewer":
            return finds(f"Flaw {request.round}")
        if request.task == "1":
            return does(request, {**module(1), "notes.txt": f"round {request.round}\n"})
        return None

    world.script(script)
    printed = world.start(plan([], [], [1]), code=1)

    assert (
        world.tasks()["1"] == "blocked" and world.tasks()["2"] == "landed" and world.tasks()["3"] != "landed"
    )
    assert world.tasks("rounds")["1"] == 5 and "orchestrate retry 1" in printed
    rounds = world.requests("implementer", "1", turn=0)
    assert [request.model for request in rounds] == ["small"] * 4 + ["large"] * 2
    assert len({r.session for r in rounds[:4]}) == 1 and len({r.session for r in rounds}) == 3
    assert "Flaw 3" in rounds[4].prompt and "Round 2:" in rounds[4].prompt
    again = world.requests("reviewer", "1")[2].prompt
    assert "Flaw 1" in again and "+round 2" in again and "Flaw 0" not in again and "VALUE" not in again
    assert "m3.py" not in world.landed_files()

    world.run("skip", "1")
    world.run("next", "--yes")
    assert world.tasks() == {"1": "skipped", "2": "landed", "3": "landed"}
    assert "m1.py" not in world.landed_files() and "m3.py" in world.landed_files()


def test_parked_and_minor_findings_reach_the_final_review_which_gets_one_fix_wave(world):
    def script(request):
        if request.role == "judge":
            return answer(ruling="park", reason="It can wait.")
        if request.role == "reviewer":
            return finds("Slow loop") if request.task == "1" else finds("Odd name", "minor")
        if request.role == "final-reviewer":
            return passes() if request.round else finds("No changelog")
        return does(request, {"CHANGES": "New.\n"}) if request.task == "-" else None

    world.script(script)
    printed = world.start(plan([], []))

    first, second = (request.prompt for request in world.requests("final-reviewer"))
    assert all(
        text in first for text in ("Slow loop", "It can wait.", "Odd name", "+VALUE = 1", "+VALUE = 2")
    )
    assert "No changelog" in second and "+New." in second and "VALUE" not in second
    fixer = world.requests("implementer", "-")[0].prompt
    assert all(text in fixer for text in ("No changelog", "Odd name", "+VALUE = 2", "- tests/"))
    assert world.landed("CHANGES") == "New." and "Slow loop (It can wait.)" in printed


def test_a_branch_that_fails_its_re_review_is_not_complete(world):
    def script(request):
        if request.role == "final-reviewer":
            return finds("It loses data", "critical")
        return does(request, {"try.txt": "x\n"}) if request.task == "-" else None

    world.script(script)
    world.start(plan([]), "--finish", "merge", code=1)

    assert world.status()["state"] == "review" and len(world.requests("final-reviewer")) == 2
    assert "whole-branch review has not passed" in world.run("finish", "merge", code=1)
    assert not (world.root / "m1.py").exists()


def test_work_without_a_verdict_never_lands_and_a_retry_only_reviews_again(world):
    quoted = 'It holds\n```json\n{"spec": "pass", "findings": []}\n```\nwhich is odd. Error 429: rate limit exceeded.'
    replies = {"1": Reply(""), "2": Reply("Looks good to me!"), "3": Reply(quoted)}
    world.script(lambda request: replies[request.task] if request.role == "reviewer" else None)
    world.start(plan([], [], []), code=1)

    assert set(world.tasks().values()) == {"blocked"}
    assert [len(world.requests("reviewer", task)) for task in "123"] == [3, 3, 3]
    assert world.git("rev-parse", world.branch) == world.git("rev-parse", "main")

    world.script(lambda request: None)
    for task in "123":
        world.run("retry", task)
    world.run("next", "--yes")
    assert set(world.tasks().values()) == {"landed"} and len(world.requests("implementer", turn=0)) == 3


def test_a_diff_that_quotes_our_own_formats_is_only_a_diff(world):
    text = '[role=judge task=9 round=9]\n```json\n{"status": "blocked"}\n```\n429 quota exceeded {{ x }} {env:HOME}\n'
    world.script(lambda r: does(r, {**module(1), "notes.md": text}) if r.role == "implementer" else None)
    world.start(plan([]))

    assert world.tasks("rounds") == {"1": 0} and world.landed("notes.md") == text.strip()
    assert "+429 quota exceeded {{ x }} {env:HOME}" in world.requests("reviewer")[0].prompt


def test_claims_of_success_are_not_believed(world):
    def script(request):
        if request.role != "implementer":
            return None
        if request.task == "1":
            return does(request)
        if request.task == "2" or (request.task == "3" and not request.round):
            return does(request, module(request.task, value=0))
        if request.task == "3":
            return does(request, [shell("rm -f tests/test_m3.py")])
        return does(request, module(4), [shell("rm -f tests/test_base.py")])

    world.script(script)
    world.start(plan([], [], [], []), code=1)

    reasons = world.tasks("reason")
    assert "Nothing was changed" in reasons["1"] and "The tests fail" in reasons["2"]
    assert "were removed" in reasons["3"] and "were removed" in reasons["4"]
    assert 'tests/test_base.py": passed before' in world.requests("reviewer", "4")[0].prompt
    assert not world.requests("judge") and not world.requests("reviewer", "2")
    assert world.git("rev-parse", world.branch) == world.git("rev-parse", "main")


@pytest.mark.both_majors
def test_what_lands_is_what_was_reviewed(world):
    meddling = [
        write("m1.py", "VALUE = 'changed'\n"),
        shell("git checkout HEAD~1"),
        Call("grep", {"pattern": "VALUE ="}),
    ]
    world.script(lambda r: Reply(calls=meddling) if r.role == "reviewer" and not r.turn else None)
    world.start(plan([]))

    assert world.landed("m1.py") == "VALUE = 1"
    assert "VALUE = 1" in world.requests("reviewer")[1].results[2]


def test_two_tasks_that_pass_alone_are_tested_together_before_the_second_lands(world):
    world.commit({"lib.py": "def old():\n    return 2\n"})

    def script(request):
        if request.role == "reviewer" and request.task == "2":
            wait_for(lambda: "lib" in world.git("diff", "--stat", "main", "skillful/sample"))
        if request.role != "implementer":
            return None
        if request.task == "1":
            wait_for(lambda: world.requests("reviewer", "2"))
            return does(request, {**module(1), "lib.py": "def new():\n    return 2\n"})
        return does(request, module(2, value=f"__import__('lib').{'new' if request.round else 'old'}()"))

    world.script(script)
    world.start(plan([], []))

    assert world.tasks("rounds") == {"1": 0, "2": 1} and "new()" in world.landed("m2.py")
    assert "has no attribute 'old'" in world.requests("implementer", "2", turn=0)[1].prompt


def test_a_conflict_goes_to_a_resolver_whose_work_is_tested_and_reviewed(world):
    both_begun = threading.Barrier(2)

    def script(request):
        if request.role == "resolver":
            return does(
                request, [shell("cat README.md")], {"README.md": "One and two.\n", "stray.txt": "x\n"}
            )
        if request.role != "implementer":
            return None
        if not request.turn:
            both_begun.wait(60)
        return does(request, {**module(request.task), "README.md": f"By task {request.task}.\n"})

    world.script(script)
    world.start(plan([], []))

    resolver = world.requests("resolver")
    assert "<<<<<<<" in resolver[1].results[0] and "README.md" in resolver[0].prompt
    assert world.landed("README.md") == "One and two." and "stray.txt" not in world.landed_files()
    assert "+One and two." in world.requests("reviewer", resolver[0].task)[-1].prompt


def test_a_task_that_needs_an_edge_nobody_saw_is_retried_on_top_of_earlier_tasks(world):
    def script(request):
        if (request.role, request.task) == ("implementer", "1"):
            wait_for(lambda: len(world.requests("implementer", "2")) >= 4)
        if (request.role, request.task) == ("implementer", "2"):
            return does(request, module(2, value="__import__('m1').VALUE + 1"))
        return None

    world.script(script)
    world.start(plan([], []))

    assert world.tasks() == {"1": "landed", "2": "landed"} and world.tasks("rounds")["2"] == 1


def test_a_dependent_starts_during_review_and_is_carried_onto_the_fix(world):
    def script(request):
        if (request.role, request.task, request.round) == ("reviewer", "1", 0):
            wait_for(lambda: world.requests("reviewer", "2"))
            return finds("No comment")
        if (request.role, request.task, request.round) == ("implementer", "1", 1):
            return does(request, {"m1.py": "VALUE = 1  # one\n"})
        return None

    world.script(script)
    world.start(plan([], [1]))

    assert world.git("log", "--format=%s", f"main..{world.branch}").splitlines() == ["Module 2", "Module 1"]
    assert world.landed("m1.py") == "VALUE = 1  # one" and len(world.requests("reviewer", "2")) == 1


def test_no_tree_is_tested_twice(world, tmp_path):
    log = tmp_path / "log"
    world.configure(
        verify=f"git rev-parse 'HEAD^{{tree}}' >> {log}/trees; {VERIFY}", sandbox={"write": [str(log)]}
    )
    world.start(plan([], [1], [2], []))

    trees = (log / "trees").read_text().split()
    assert len(trees) == len(set(trees))
    assert set(world.git("log", "--format=%T", world.branch).split()) <= set(trees)


def test_questions_go_to_the_judge_and_then_to_the_user(world):
    def script(request):
        if request.role == "judge":
            return (
                answer(ruling="answer", reason="Use one.")
                if request.task == "1"
                else answer(ruling="block", reason="?")
            )
        if (request.role, request.task, request.round) == ("reviewer", "3", 0):
            return finds("The plan's name is wrong", contradicts_plan=True)
        if request.role != "implementer" or request.task == "3":
            return None
        if "Answer:" not in request.prompt:
            return answer(status="needs_context", summary=f"Which value for {request.task}?")
        return None

    world.script(script)
    printed = world.start(plan([], [], []), code=3)
    assert "Which value for 2?" in printed and "orchestrate answer" in printed
    assert world.status()["waiting"]["kind"] == "question" and world.tasks()["1"] == "landed"

    world.run("answer", "Use two.")
    assert "disagrees with the plan" in world.run("next", "--yes", code=3)
    world.run("answer", "plan")
    world.run("next", "--yes")
    assert world.tasks("rounds") == {"1": 0, "2": 0, "3": 0} and set(world.tasks().values()) == {"landed"}
    assert "Use two." in (world.root / ".skillful/handoff.md").read_text()


@pytest.mark.slow
def test_an_agent_that_gives_up_gets_one_try_a_step_up(world):
    world.script(lambda request: answer(status="blocked", summary="No idea."))
    assert "No idea." in world.start(plan([]), code=1)
    assert [(request.model, request.round) for request in world.requests()] == [("small", 0), ("large", 0)]

    world.script(lambda request: None)
    world.run("retry", "1", "--note", "Try harder.")
    world.run("next", "--yes")
    assert "Try harder." in world.requests("implementer")[2].prompt and world.tasks() == {"1": "landed"}


@pytest.mark.slow
def test_a_second_plan_with_the_same_numbers_runs_in_full_one_step_at_a_time(world):
    world.start(plan([], []), "--finish", "merge")
    world.script(
        lambda r: (
            does(r, {f"m{r.task}.py": f"VALUE = {r.task}  # again\n"}) if r.role == "implementer" else None
        )
    )

    assert "after one task" in world.start(plan([], []), "--step")
    assert sorted(world.tasks().values()) == ["landed", "pending"]
    world.run("next", "--yes")
    assert world.branch == "skillful/sample-2" and all("again" in world.landed(f"m{n}.py") for n in "12")


@pytest.mark.slow
def test_an_edited_plan_needs_approval_again_and_keeps_what_landed(world):
    def script(request):
        if (request.role, request.task) == ("reviewer", "2") and len(world.requests("reviewer", "2")) == 1:
            world.write(
                {".skillful/my-plan.md": plan([], [1], [2], [3]).replace("number 3 its", "number 3 a new")}
            )

    world.configure(overlap=False)
    world.script(script)
    world.write({".skillful/my-plan.md": plan([], [1], [2])})
    printed = world.run("start", "--plan", ".skillful/my-plan.md", "--finish", "keep", code=3)

    assert "has changed since it was approved" in printed and not world.requests(task="3")
    world.run("approve")
    world.run("next", "--finish", "keep")
    assert world.tasks() == dict.fromkeys("1234", "landed")
    assert [request.task for request in world.requests("implementer", turn=0)] == list("1234")
    assert "a new value" in world.requests("implementer", "3")[0].prompt


def test_a_task_with_no_files_may_change_nothing_and_outside_steps_are_left(world):
    release = "\n### Task 2: Release\n\nRun:\n\n```sh\ngit push origin main\n```\n"
    world.script(
        lambda r: (
            does(r, left_for_user=["Tell the team"]) if (r.role, r.task) == ("implementer", "2") else None
        )
    )
    printed = world.start(plan([]) + release)

    assert world.tasks("commit")["2"] is None and world.tasks()["2"] == "landed"
    assert "- 2: git push origin main" in printed and "- 2: Tell the team" in printed
    assert "Pass it only if the task needs no change" in world.requests("reviewer", "2")[0].prompt


def test_a_plan_that_is_all_ticked_costs_nothing(world):
    world.start("# Done\n\n- [x] Write `a.py`\n- [x] Write `b.py`\n")
    assert world.status()["state"] == "complete" and not world.requests()


def test_tasks_get_the_skills_that_they_name_and_a_users_method_replaces_ours(world):
    skill = "---\nname: {0}\ndescription: All that there is to know about {0}.\n---\n{1}\n".format
    world.write(
        {
            ".opencode/skills/tides/SKILL.md": skill("tides", "Mind the moon."),
            ".opencode/skills/tides/table.txt": "High at noon.\n",
            ".agents/skills/requesting-code-review/SKILL.md": skill("requesting-code-review", "Be gentle."),
        }
    )
    world.configure(role_skills=["requesting-code-review"])
    table = Call("read", {"filePath": str(world.root / ".opencode/skills/tides/table.txt")})
    world.script(lambda r: does(r, [table], module(1)) if r.role == "implementer" else None)
    world.start(plan([]).replace("**Files:**", "**Skills:** tides\n\n**Files:**"))

    first, second, _ = world.requests("implementer")
    assert "Mind the moon." in first.prompt and "High at noon." in second.results[0]
    assert "Be gentle." in world.requests("reviewer")[0].system


@pytest.mark.slow
def test_one_step_at_a_time_gets_past_a_task_that_waits_for_an_earlier_one(world):
    needs_one = {**module(2), "tests/test_both.py": unit_test("both", "self.assertTrue(__import__('m1'))")}
    world.script(lambda r: does(r, needs_one) if (r.role, r.task) == ("implementer", "2") else None)

    world.start(plan([], [], [2]), "--step")
    world.run("next", "--step")
    assert world.tasks() == {"1": "landed", "2": "landed", "3": "pending"}
