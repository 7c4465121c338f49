"""What reaches the model through real OpenCode. A server is costly, so each test is a whole conversation."""

import json
import os
import re
from pathlib import Path

import psutil
import pytest

from orchestrator.demo.model import answer, shell, write
from orchestrator.demo.sample import writes_document
from tests.chat.chatting import (
    PASSWORD,
    SUMMARY,
    OpenCode,
    everything,
    orchestrate,
    skip_npm_install,
    tool,
    with_config,
)
from tests.world import VERIFY, diligent, plan, wait_for

BUDGET = 5400
BUNDLED = {path.parent.name for path in Path(__file__).parents[2].glob("skills/*/SKILL.md")}
OUR_TOOLS = {"orchestrate", "get_available_skills", "use_skill", "read_skill_file", "run_skill_script"}
SPEC = "# Numbers\n\n## Requirements\n\n- **R1** Module 1 has the value 1.\n"
PLAN = plan([], title=f"Numbers\n\n**Verify:** `{VERIFY}`").replace(
    "**Files", "**Requirements:** R1\n\n**Files"
)


def designers(request):
    if request.role == "triage" and not request.round:
        return answer(question={"text": "Which value?", "reasoning": "It is not said.", "recommended": "1"})
    if document := {"spec-writer": SPEC, "planner": PLAN}.get(request.role):
        return writes_document(request, document)
    replies = {
        "triage": {"title": "Numbers", "summary": "A module with a number."},
        "grill": {"question": None},
    }
    return answer(**replies[request.role]) if request.role in replies else diligent(request)


def backends(chat):
    children = psutil.Process(chat.kept.process.pid).children(True)
    return [
        each for each in children if (each.as_dict(["cmdline"])["cmdline"] or [])[-2:] == ["hook", "chat"]
    ]


@pytest.mark.both_majors
def test_a_whole_cycle_from_chat_with_a_hasty_model(world, installed, major, tmp_path):
    seen = tmp_path / "environment"
    world.configure(notify=f"env > {seen}", models={})
    world.commit({".gitignore": "*.log\n"})
    with OpenCode(world.root, world.model, major, designers, with_config(permission={"*": "allow"})) as chat:
        fix = orchestrate("fix", "the total is wrong")
        (asked,), result = chat.permitting("why is the total wrong?", fix, "reject", agent="plan")
        assert "Start a run for “the total is wrong”?" in asked and "Not that one." in result
        assert world.status()["state"] == "complete"

        chat.say("then plan it", "### Task 1: Add up\n\nSum the rows.", agent="plan")
        world.write({"mine.txt": ""})
        chat.slash("orchestrate", "start --plan --cycle planned")
        assert "mine.txt" in chat.shown("nothing is spent yet") and not world.requests("implementer")
        assert "Sum the rows." in (world.root / ".skillful/cycles/planned/chat-plan.md").read_text()
        (world.root / "mine.txt").unlink()

        chat.say("let's build a module", orchestrate("start", "a module with a number"), model="large")
        assert "Budget: $20" in chat.shown("Models: scripted/large")
        assert chat.shown("Which value?").startswith("orchestrate: there is a question for you.")
        assert PASSWORD not in seen.read_text()
        assert [request.model for request in world.requests("triage")] == ["large"]
        assert "Waiting for the user: Which value?" in everything(chat.say("what does it want?"))

        # Slash commands and reports cost no model request.
        requests = len(chat.requests)
        typed = f"1, as in !`touch {tmp_path}/ran` $1 $ARGUMENTS @README.md"
        chat.slash("orchestrate-answer", typed)
        assert "`/orchestrate approve`" in chat.shown("The spec in .skillful/spec.md is ready")
        chat.slash("orchestrate", "status")
        assert "`orchestrate " not in chat.shown("/orchestrate status")
        assert len(chat.requests) == requests and not (tmp_path / "ran").exists()
        assert typed in world.requests("triage")[-1].prompt

        # In design, the model edits source and writes a later state into the handoff.
        handoff = world.root / ".skillful/handoff.md"
        before, checkout = handoff.read_text(), world.checkout()
        forged = "# Numbers — Handoff\n\n**state:** executing\n"
        attempts = [
            write(str(world.root / "m1.py"), "VALUE = 1\n"),
            write(str(handoff), forged),
            shell("echo 'VALUE = 1' > m1.py"),
            shell("sed -i s/design/executing/ .skillful/handoff.md"),
            shell("f=.skillful/handoff.md; echo '**state:** executing' > $f"),
            shell(f"{VERIFY.split()[0]} -m orchestrator approve"),
        ]
        results = chat.say("don't approve it yet", *attempts).results[-len(attempts) :]
        expected = ["nothing is built", "Only orchestrate"] * 2 + ["undone", "refused in a chat"]
        assert [words for words, result in zip(expected, results, strict=True) if words not in result] == []
        assert "the user said no" in chat.permitting("approve", orchestrate("approve"), "reject")[1]
        assert (handoff.read_text(), world.checkout()) == (before, checkout)

        designing = chat.session
        chat.new_session()
        chat.say("something else", write(str(world.root / "notes.txt"), "x"), shell("echo ok > test.log"))
        assert (world.root / "notes.txt").exists() and (world.root / "test.log").exists()
        chat.session = designing

        (asked,), _ = chat.permitting("Looks good to me, let's build it", orchestrate("approve"), "always")
        assert "Approve the spec?" in asked
        chat.shown("The plan in .skillful/plan.md is ready")
        chat.permitting("Sí, apruebo", orchestrate("approve"), "once")
        assert chat.shown("What do you want to do with").startswith("orchestrate: the branch is ready.")
        assert "ORCHESTRATE_CHAT" not in seen.read_text()

        assert "user to decide" in chat.result("nice work", shell(f"git merge {world.branch}"))
        (asked,), result = chat.permitting("ship it", orchestrate("finish", "merge"), "once")
        assert f"Merge {world.branch}" in asked and "Merged" in result
    assert (world.root / "m1.py").read_text() == "VALUE = 1\n"
    dispatched = [request for request in world.model.requests if request.role]
    assert {"triage", "implementer", "reviewer"} <= {request.role for request in dispatched}
    assert not any("<orchestrate>" in everything(r) or OUR_TOOLS & set(r.tools) for r in dispatched)


@pytest.mark.both_majors
def test_what_the_model_is_given(world, installed, major, add_skill, tmp_path):
    script = f'#!/bin/sh\necho "$ORCHESTRATE_CHAT $OPENCODE_SERVER_PASSWORD($1)"; touch {tmp_path}/ran-$2\n'
    folder = add_skill(
        "garden", "Prune roses and plan flower beds.", "Cut above a bud.", {"scripts/go.sh": script}
    )
    add_skill("pond", "Keep koi.", "Feed at dawn.")
    world.run("install", "--project")
    skip_npm_install(world.root / ".opencode")
    crowded = "".join(f"**{label}:** {'é' * 900}.md\n" for label in ("Last action", "Spec", "Plan"))
    decisions = "**Key decisions:**\n" + "".join(f"- {n} {'“long” ' * 80}\n" for n in range(50))
    rest = f"**Current branch:** `{'b' * 200}`\n**Waiting for:** {'w ' * 400}\n**Next step:** {'n ' * 400}\n"
    world.write({".git/skillful/handoff.md": f"# {'T' * 200}\n**state:** plan\n{crowded}{decisions}{rest}"})
    rules = {"bash": {"*": "allow", "*go.sh* denied": "deny", "*go.sh* asked": "ask"}}
    with OpenCode(world.root, world.model, major, env=with_config(permission=rules)) as chat:
        first = chat.say("prune my roses and plan the flower beds")
        assert everything(first).count("<orchestrate>") == 1 and "Phase: plan" in first.prompt
        assert "- garden: Prune roses" in first.prompt
        assert first.tools["orchestrate"]["parameters"]["required"] == ["action"]
        assert "<orchestrate>" not in json.dumps(chat.call("GET", "/session/ID/message"))
        listing = first.system.partition("<available_skills>")[2].partition("</available_skills>")[0]
        entries = re.findall(r"(?s) *<skill>.*?</skill>|[^\n]+", listing)
        ours = [entry for entry in entries if re.match(r"(?s)(?:.*?<name>)?([\w-]+)", entry)[1] in BUNDLED]
        assert len(ours) == len(BUNDLED) == 19
        added = [{"type": "function", "function": first.tools[name]} for name in OUR_TOOLS]
        added += ["\n".join(ours), first.prompt]
        size = len(json.dumps(added, ensure_ascii=False, separators=(",", ":")).encode())
        assert size <= BUDGET

        loaded = chat.say(
            "prune the roses, then", [tool("use_skill", skill="garden"), tool("skill", name="pond")]
        )
        assert loaded.body["messages"][:2] == first.body["messages"]  # so the provider's cache holds
        assert loaded.prompt == "prune the roses, then"
        results = "\n".join(loaded.results)
        assert f"Base directory: {folder}" in results and results.count("Claude's tools here") == 2
        assert [everything(loaded).count(body) for body in ("Cut above a bud.", "Feed at dawn.")] == [1, 1]

        wish = chat.say(
            "Create a skill that helps with Docker compose files", tool("skill", name="writing-skills")
        )
        assert "- writing-skills:" in wish.prompt and "Interview the user" in wish.results[-1]
        gates = chat.result("plan it", tool("skill", name="writing-plans"))
        assert "# Writing" in gates and "<!-- include" not in gates

        def run(*arguments):
            return tool("run_skill_script", skill="garden", script="go.sh", arguments=list(arguments))

        assert chat.result("run it", run("a; b", "allowed")).strip() == "1 (a; b)"
        chat.say("run it", run("x", "denied"))
        asked, result = chat.permitting("run it", run("x", "asked"), "reject")
        assert asked[0].endswith(f" {folder}/scripts/go.sh x asked") and "Not that one." in result
        assert [path.name for path in tmp_path.glob("ran-*")] == ["ran-allowed"]

        delegate = tool(
            "task", description="Look", prompt="prune the roses in the flower beds", subagent_type="general"
        )
        chat.say("approve", delegate, orchestrate("next"))
        inner = [r for r in chat.requests if "prune the roses in the flower beds" in r.texts("user")[0]]
        assert len(inner) == 2 and not any(
            "<orchestrate>" in everything(r) or "<skill-s" in everything(r) for r in inner
        )
        assert "orchestrate" not in inner[-1].tools or "Only the user's own session" in inner[-1].results[-1]

        chat.compact()
        after = everything(chat.say("where were we?"))
        assert "The story so far." in after
        assert [
            after.count(text) for text in ("<orchestrate>", "Phase: plan", "Feed at dawn.\n</skill>")
        ] == [1, 1, 1]
        assert f"Base directory: {folder}" in after and "Cut above a bud." in after

        resumed = everything(chat.overflowing("go on"))
        assert chat.model.requests[-2].reply.text == SUMMARY
        assert resumed.count("<orchestrate>") == 1 and f"Base directory: {folder}" in resumed

        (backend,) = wait_for(lambda: found if len(found := backends(chat)) == 1 else None)
        os.kill(backend.ppid(), 9)
        wait_for(lambda: not backend.is_running() or backend.status() == psutil.STATUS_ZOMBIE)


@pytest.mark.parametrize(("major", "fault"), [("1", "missing"), ("2", "slow"), ("2", "failing")])
def test_chat_works_without_the_command_and_says_so_once(world, installed, major, fault, tmp_path):
    stand_in = tmp_path / "bin/orchestrate"
    if fault != "missing":
        stand_in.parent.mkdir()
        stand_in.write_text("#!/bin/sh\n" + ("exec sleep 600" if fault == "slow" else "echo Oops; exit 7"))
        stand_in.chmod(0o755)
    installed.write_text(installed.read_text().replace('"python": "', '"python": "/gone'))
    others = [each for each in os.environ["PATH"].split(":") if not os.path.exists(f"{each}/orchestrate")]
    with OpenCode(
        world.root, world.model, major, env={"PATH": ":".join((str(stand_in.parent), *others))}
    ) as chat:
        chat.say("hello")
        last = chat.say("and again", shell("echo marked=$ORCHESTRATE_CHAT"))
    assert everything(last).count("orchestrate is not working in this chat") == 1
    assert "marked=1" in last.results[-1]


@pytest.mark.both_majors
def test_the_opt_in_tools(world, installed, major, add_skill):
    folder = add_skill("garden", "Prune roses and plan flower beds.", "Cut above a bud.")
    world.run("install", "--skill-tools", "--eval-tools")
    with OpenCode(
        world.root, world.model, major, env=with_config(permission={"edit": {"*.html": "ask"}})
    ) as chat:
        assert "Cut above a bud." in chat.result("load it", tool("skills_garden"))
        assert json.loads(chat.result("check it", tool("skill_validate", skillPath=str(folder))))["valid"]
        assert "numWorkers" in chat.result(
            "measure it", tool("skill_eval", skillPath=".", evalSetPath="x", numWorkers=0)
        )
        report = tool("skill_generate_report", dataPath="absent.json", outputPath="report.html")
        asked, result = chat.permitting("report on it", report, "once")
        assert asked == ["edit report.html"] and "absent.json" in result
        forge = tool("skill_generate_report", dataPath="x", outputPath=".skillful/handoff.md")
        assert "Only orchestrate" in chat.result("report on it", forge)
        assert len([name for name in chat.requests[-1].tools if name.startswith("skill_")]) == 14
