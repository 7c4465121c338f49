"""The chat's commands, through the real backend with no chat server."""

from threading import Event

import pytest

from orchestrator.chat.wording import ChatWording
from orchestrator.core import advice, events, guidance
from orchestrator.core.advice import Advice, Command
from orchestrator.core.errors import Refused
from orchestrator.core.handoff import Handoff
from orchestrator.demo.model import answer
from orchestrator.pipeline import api
from orchestrator.pipeline.cycle import writing
from orchestrator.system.project import locate
from tests.world import does, plan, wait_for


def test_advice_names_chat_commands():
    retry = Advice(commands=(Command("retry", '3 --note "HINT"'),), resume=True)
    assert ChatWording("hot").sentence(retry) == "Run `/orchestrate retry 3 HINT --cycle hot`."
    assert ChatWording().sentence(advice.resume("Free some space")).endswith("then run `/orchestrate next`.")
    assert ChatWording().sentence(advice.run(advice.DOCTOR, resume=True)) == (
        "Run `orchestrate doctor` in a terminal, then `/orchestrate next`."
    )
    assert "`/orchestrate status` to follow" in ChatWording().sentence(guidance.FOLLOW_OR_STOP)


def test_an_unreadable_handoff_and_a_plan_that_is_one_chain_get_the_chats_advice(world):
    with pytest.raises(Refused) as refusal:
        Handoff("**state:** dancing\n").state()
    assert "`/orchestrate abandon` to archive it" in ChatWording().error(refusal.value)

    body = "Dig. " * 100  # tiny tasks would be grouped into one
    world.write({"p.md": "".join(f"### Task {number}: Dig\n\n{body}\n\n" for number in (1, 2, 3))})
    api.start_from_plan(
        locate(str(world.root)), world.root / "p.md", (told := []).append, True, ChatWording()
    )
    assert "`orchestrate plan import p.md` in a terminal" in told[-1]


def test_only_a_yes_at_our_prompt_is_consent(world, backend):
    world.write({"plan.md": plan([])})
    chat = backend(world.root).say("approve")
    chat.act("start", "--plan plan.md")
    chat.posted("a draft is waiting for your approval")
    assert "has not replied" in chat.act("approve", answers=[True])
    chat.say("approve")
    decisions = [("approve", None), ("next", "--yes"), ("abandon", None), ("unlock", None)]
    for action, text in decisions:
        assert "the user said no" in chat.act(action, text, answers=[False])
        assert f"They can type `/orchestrate {action}" in chat.act(action, text)
    assert "the user said no" in chat.act("revise", "shorter", answers=[False], agent="plan")
    assert "Only the user's own session" in chat.act("approve", answers=[True], child=True)
    nested = backend(world.root, env={"ORCHESTRATE_CHAT": "1"})
    assert "Not done" in nested.act("approve", answers=[True]) and "Not done" in nested.slash("approve")
    assert world.status()["waiting"]["kind"] == "approval"

    # The gate holds in this session alone, and only for files that agents would work on.
    world.write({".git/info/exclude": "*.log\n", "mine.py": ""})
    assert "`/orchestrate unlock`" in chat.refuses("edit", filePath="README.md")
    assert chat.refuses("bash", command="echo x > new.py")
    assert not any(chat.refuses("write", path=path) for path in ("test.log", "mine.py", "plan.md", "/tmp/x"))
    chat.session = "another"
    assert not chat.refuses("edit", filePath="README.md")
    chat.session = "s"
    chat.slash("unlock")
    assert not chat.refuses("edit", filePath="README.md")


def test_consent_is_for_the_text_that_was_shown(plan_waiting, backend):
    world, chat = plan_waiting, backend(plan_waiting.root)

    def edit_and_agree():
        world.write({"plan.md": plan([], [])})
        return True

    assert "the text changed just now" in chat.act("approve", answers=[edit_and_agree])
    assert "the text changed after the question" in chat.slash("approve")
    assert "Module 2" in chat.posted("waiting for your approval")
    world.configure(verify="true")
    assert "the config changed after the question" in chat.slash("approve")
    assert world.status()["state"] == "spec"
    assert "Approved." in chat.slash("approve")
    chat.slash("stop")
    assert len(world.tasks()) == 2


def test_a_takeover_and_a_consent_question_are_put_to_the_user(world, backend):
    world.write(
        {".skillful/handoff.md": "# Old — Handoff\n**state:** plan\n**Plan:** `p.md`\n", "p.md": plan([])}
    )
    chat = backend(world.root)
    assert "`/orchestrate approve` to take it over" in chat.act("next")
    assert "said no" in chat.act("answer", "yes", answers=[False])
    assert "p.md" in chat.posted("Take it over and continue from there?")
    assert chat.act("approve", answers=[True]).startswith("Taken over.")
    chat.act("stop")
    question = events.Question(key="k", kind="consent", text="Install which?", recommended="none")
    with writing(locate(world.root), print) as cycle:
        cycle.record(events.Asked(question=question))
    assert "said no" in chat.act("answer", "all", answers=[False])
    assert chat.prompts[-1].startswith("Answer “all”") and chat.posted("Install which?")
    assert "Abandoned" in chat.act("abandon", answers=[True])


def test_uncommitted_work_is_named_before_anything_is_spent(world, backend):
    world.write({"new.py": "BROKEN = 1\n", "README.md": "Edited.\n"})
    chat, head = backend(world.root).say("fix the function I just wrote"), world.git("rev-parse", "HEAD")
    assert "said no" in chat.act("fix", "BROKEN is wrong", answers=[False, False])
    assert "without your uncommitted files?" in chat.prompts[0]
    details = chat.posted("cannot see your 2 uncommitted files (README.md, new.py)")
    assert "Models: scripted/small → scripted/large\nBudget: $20" in details
    assert chat.prompts[1].startswith("Commit README.md, new.py, then start")
    assert (world.status()["state"], world.git("rev-parse", "HEAD")) == ("complete", head)

    assert "`/orchestrate next --commit --cycle hot`" in chat.slash("fix --cycle hot BROKEN is wrong")
    assert "hot" in chat.slash("list") and "no cycle named cold" in chat.slash("status --cycle cold")
    assert "Also open, by --cycle: hot" in "".join(chat.notes().values())
    assert "Only the user" in chat.act("next", "--commit --cycle hot") and not world.model.requests

    assert "Committed README.md, new.py." in chat.act("fix", "BROKEN is wrong", answers=[False, True])
    chat.act("stop")
    assert world.git("show", "HEAD:new.py") == "BROKEN = 1" and not world.git("status", "--porcelain")


def test_a_plan_from_the_chat_is_steered_and_outlives_the_chat(world, backend):
    go = Event()

    def agents(request):
        if request.task == "1" and len(world.requests("implementer", task="1")) == 1:
            return answer(status="needs_context", summary="Which value?")
        go.wait()
        if request.role == "implementer" and request.task not in ("1", "2"):
            return does(request, {"extra.txt": "More.\n"})
        return None

    world.script(agents)
    first = backend(world.root)
    assert "has written no plan" in first.slash("start --plan")
    first.last_reply = plan([], [])
    assert "Models: scripted/small" in first.slash("start --plan")
    wait_for(
        lambda: any("0 of 2 done" in toast and "2 Module 2: implementing" in toast for toast in first.toasts)
    )
    assert "`/orchestrate answer" in first.posted("Which value?") and world.status()["running"]
    first.slash("answer 1")
    first.close()

    chat = backend(world.root).say("where were we?")
    assert "a run is under way" in "".join(chat.notes().values())
    assert "said no" in chat.act("skip", "2", answers=[False]) and chat.prompts == ["Skip Task 2 (Module 2)?"]
    assert "REFUSED" not in chat.act("tell", "2 use plain digits") + chat.act("add", "write extra.txt")
    go.set()
    assert "`/orchestrate finish merge`, `/orchestrate finish pr`" in chat.posted("the branch is ready")
    assert any("use plain digits" in request.prompt for request in world.requests("implementer"))
    assert "+More." in chat.act("diff") and "Module 2" in chat.act("log", "2")
    assert "said no" in chat.say("hm").act("undo", "+1", answers=[False]) and "no task 9" in chat.act(
        "undo", "9"
    )
    assert "will take task" in chat.say("take the last one out").act("undo", "+1", answers=[True])
    chat.posted("the branch is ready")
    branch = world.branch
    assert "extra.txt" not in world.git("ls-tree", "--name-only", branch)
    assert "--confirm discard" in chat.slash("finish discard") and world.git("branch", "--list", branch)
    for reply in map(chat.slash, ("finish keep", "status", "log")):
        assert "`/orchestrate finish merge`" in reply and "`orchestrate " not in reply

    # The chat closes while the merge is under way.
    chat.send("command", session="s", child=False, model="", name="orchestrate", text="finish merge")
    wait_for(lambda: chat.is_running("merge"))
    chat.close()
    wait_for(lambda: world.status()["ended"] == "merge")
    assert (world.root / "m2.py").exists()


def test_bad_input_is_explained(plan_waiting, backend):
    chat = backend(plan_waiting.root).say("go")
    assert "Give one of: start" in chat.act("dance") and "Give `action`" in chat.act(None)
    assert "as a string" in chat.act("start", 3) and "needs some text" in chat.act("start", " ")
    assert "null byte" in chat.act("start", "a\0b") and "never closed" in chat.act("start", "--plan 'x")
    assert "100,000 characters" in chat.act("start", "é" * 100_001)
    assert "is still open" in chat.act("start", "--help with \ud83d")
    assert "options are wrong" in chat.act("next", "--jobs many") and "Name a cycle" in chat.slash(
        "log --cycle ../x"
    )
    assert "needs a terminal" in chat.slash("finish pr --follow")
    assert "- finish: merge" in chat.slash("dance") and "Approve it?" in chat.slash("")
