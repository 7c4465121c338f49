"""OpenCode's own providers, with the logins and settings that users have. Only their servers are scripted."""

import json
import re
import subprocess
import time
from urllib.parse import parse_qs

import pytest

from orchestrator.core import config
from orchestrator.demo.model import Call, edit
from orchestrator.opencode import binary, model_catalog
from tests.opencode_setup import API_KEY, LADDERS, OAUTH, write_auth_file
from tests.world import does, module, plan

SONNET, OPUS = LADDERS["anthropic"]
GPT = LADDERS["openai"][0]


def pick_in_opencode(home, *models, variants=None):
    recent = [dict(zip(("providerID", "modelID"), name.split("/", 1), strict=True)) for name in models]
    (home / ".local/state/opencode").mkdir(parents=True, exist_ok=True)
    state = {"recent": recent, "variant": variants or {}}
    (home / ".local/state/opencode/model.json").write_text(json.dumps(state))


def set_opencode_config(monkeypatch, settings):
    monkeypatch.setenv("OPENCODE_CONFIG_CONTENT", json.dumps(settings))


@pytest.fixture
def no_login(world, sign_in, monkeypatch):
    """Every built-in provider is enabled, none is set up, and our config names no model."""
    sign_in({})
    local = {name: each for name, each in world.model.config()["provider"].items() if name != "scripted"}
    set_opencode_config(monkeypatch, {"provider": local, "disabled_providers": list(local)})
    world.configure(models={})


@pytest.mark.both_majors
def test_a_run_on_two_providers_with_variants_and_an_expired_token(world, sign_in, major):
    refreshes, copilot_listings = [], []

    def refresh(body):
        """Each refresh token is good for one use."""
        [token] = parse_qs(body.decode())["refresh_token"]
        refreshes.append(token)
        time.sleep(1)  # so that the other worktrees find the token expired too
        renewed = {"access_token": "new-access", "refresh_token": "new-refresh", "id_token": ""}
        return (200, renewed) if refreshes.count(token) == 1 else (401, {"error": "refresh_token_reused"})

    def implementer(request):
        malformed = [Call("read", '{"filePath": "READ')]
        correction = [edit(f"m{request.task}.py", "VALUE = 0", f"VALUE = {request.task}")]
        return does(request, malformed, module(request.task, 0), correction)

    world.model.services["/oauth/token"] = refresh
    world.model.services["/models"] = lambda body: (404, copilot_listings.append(body))
    unused = {"github-copilot": OAUTH} if major == "1" else {}  # 1.x loads every stored login
    sign_in({"anthropic": API_KEY, "openai": {**OAUTH, "expires": 1}}, unused)
    world.configure(models={"ladder": [f"{GPT}#low"], "reviewer": f"{OPUS}#max", "judge": SONNET})
    world.commit(
        {"opencode.json": '{"instructions": ["docs/**/*.md"]}', "docs/a/style.md": "Indent by four."}
    )
    world.script(lambda request: implementer(request) if request.role == "implementer" else None)
    world.start(plan([], [], []))

    assert world.tasks("rounds") == {"1": 0, "2": 0, "3": 0}
    assert refreshes == [OAUTH["refresh"]]
    assert not copilot_listings  # so the catalog stayed trimmed, and the unused login was not loaded
    implementing = world.requests("implementer")
    assert {(r.key, r.body["reasoning"]["effort"]) for r in implementing} == {("new-access", "low")}
    reviewing = world.requests("reviewer")
    # What a provider can cache across tasks: the tools, and a first block that is marked for it.
    assert len({r.directory for r in reviewing}) > 1
    assert len({json.dumps([r.body["tools"], r.body["system"][0]]) for r in reviewing}) == 1
    assert (
        "cache_control" in reviewing[0].body["system"][0]
        and "## Verdict" in reviewing[0].body["system"][0]["text"]
    )
    assert (
        len({(json.dumps(r.body["tools"]), r.system.partition(str(r.directory))[0]) for r in implementing})
        == 1
    )
    assert not re.search("session_move|temporary directories", reviewing[0].system)
    assert {(r.key, r.body["output_config"]["effort"]) for r in reviewing} == {(API_KEY["key"], "max")}
    assert "output_config" not in world.requests("final-reviewer")[0].body
    assert re.search("JSON pars|parsed as JSON", implementing[-1].results[0])
    assert all(request.system.count("Indent by four.") == 1 for request in world.requests())


@pytest.fixture(scope="session")
def deepseek(programs):
    entry = model_catalog.trimmed(binary.fetch(binary.PINNED), ["deepseek"], {})["deepseek"]
    return next(
        (name, model["cost"]) for name, model in entry["models"].items() if model.get("status") is None
    )


@pytest.mark.both_majors
def test_with_no_config_a_run_uses_the_last_picked_model_with_its_login_and_prices(
    world, no_login, home, major, deepseek
):
    name, cost = deepseek
    (home / ".config/opencode").mkdir(parents=True)
    (home / ".config/opencode/opencode.jsonc").write_text('{"username": "me", /* mine */}')
    settings = {"provider": {"deepseek": {"options": {"baseURL": "{file:url.txt}"}}}}
    world.write({"opencode.json": json.dumps(settings), "url.txt": world.model.url})
    # On 2.x too, as for a user who has just moved from 1.x.
    write_auth_file(home, {"deepseek": {"type": "api", "key": "my-login"}, "openai": API_KEY})
    pick_in_opencode(home, f"deepseek/{name}", GPT, variants={f"deepseek/{name}": "default"})
    world.start(plan([]))

    assert {(request.model, request.key) for request in world.requests()} == {(name, "my-login")}
    assert world.status()["usage"]["cost"] > 0
    if major == "1":
        billed = [sum(each) for each in zip(*(request.billed for request in world.requests()), strict=True)]
        assert world.status()["usage"]["cost"] == pytest.approx(
            (billed[0] * cost["input"] + billed[1] * cost["output"]) / 1e6
        )
    assert json.loads((world.root / "opencode.json").read_text()) == settings


@pytest.mark.parametrize("major", ["2"])
def test_an_oauth_login_survives_the_move_from_1_to_2(world, no_login, home, programs):
    write_auth_file(home, {"openai": OAUTH})
    create_database = [f"{programs['1'][0]}/opencode", "db", "SELECT 1"]
    subprocess.run(create_database, cwd=home, input=b"", capture_output=True, check=True)
    pick_in_opencode(home, GPT, variants={GPT: "high"})

    assert f"judge {GPT}#high" in world.run("doctor")


@pytest.mark.both_majors
def test_with_several_providers_the_user_chooses_among_sensible_ladders(world, no_login):
    keys = ("ANTHROPIC", "OPENAI", "GEMINI", "AZURE", "OPENROUTER", "GROQ", "XAI", "DEEPSEEK", "MISTRAL")
    env = {f"{name}_API_KEY": "made-up" for name in keys}
    env |= {
        "AZURE_RESOURCE_NAME": "made-up",
        "AWS_BEARER_TOKEN_BEDROCK": "made-up",
        "GITHUB_TOKEN": "meant-for-gh",
    }
    printed = world.run("doctor", env=env, code=2)

    ladders = dict(re.findall(r"(?m)^ +([\w-]+): (\1/.*)$", printed))
    assert set(ladders) == {name.lower() for name in keys} - {"gemini"} | {"google", "amazon-bedrock"}
    assert re.fullmatch(r"\S+sonnet\S+ → \S+opus\S+", ladders["anthropic"])
    assert not re.search("image|audio|live|whisper|voxtral|guard|-fast", " ".join(ladders.values()))
    assert "init --provider" in printed and not world.requests()


def test_init_takes_the_provider_that_is_named(world, no_login, home):
    write_auth_file(home, {"anthropic": API_KEY, "github-copilot": OAUTH})
    pick_in_opencode(home, OPUS)
    world.run("init", "--force", "--provider", "github-copilot")

    ladder = config.parse((world.root / ".skillful/config.yaml").read_text(), "config").models.ladder
    assert len(ladder) == 2 and all(name.startswith("github-copilot/claude-") for name in ladder)


def test_a_free_hosted_model_is_used_only_if_chosen_and_then_with_a_warning(world, no_login):
    printed = world.run("doctor", code=2, env={"GITHUB_TOKEN": "meant-for-gh"})
    assert "free hosted model" in printed and "auth login" in printed

    assert "as provider/model" in world.run("doctor", env={"ORCHESTRATE_MODEL": "big-pickle"}, code=2)
    printed = world.run("doctor", env={"ORCHESTRATE_MODEL": "opencode/big-pickle"})
    assert "judge opencode/big-pickle" in printed and "may refuse its free models" in printed


@pytest.mark.parametrize(
    ("name", "message"),
    [("scripted/small#hihg", "has no variant `hihg`"), ("scripted/large", "cannot call tools")],
)
def test_a_model_that_cannot_do_the_work_is_refused_before_any(world, monkeypatch, name, message):
    settings = world.model.config()
    settings["provider"]["scripted"]["models"]["large"]["tool_call"] = False
    set_opencode_config(monkeypatch, settings)
    world.configure(models={"ladder": [name]})

    assert message in world.start(plan([]), code=2) and not world.requests()


@pytest.mark.parametrize("major", ["2"])
def test_a_slow_local_server_is_waited_for(world, monkeypatch):
    def tags(_):
        time.sleep(0.6)
        details = dict.fromkeys(("format", "family", "parameter_size", "quantization_level"), "x")
        entry = {"name": "q", "model": "q", "modified_at": "", "size": 1, "digest": "d", "details": details}
        return 200, {"models": [entry]}

    world.model.services["/api/tags"] = tags
    world.model.services["/api/show"] = lambda _: (200, {"capabilities": ["completion", "tools"]})
    set_opencode_config(monkeypatch, world.model.config("ollama"))
    world.configure(models={})

    assert "judge ollama/q" in world.run("doctor")


@pytest.mark.parametrize("major", ["1"])
def test_trouble_with_the_trimmed_catalog_falls_back_on_the_whole_one(world, sign_in):
    sign_in({"anthropic": API_KEY})
    world.configure(models={"ladder": [OPUS]})
    unforeseen = {"OPENCODE_AUTH_CONTENT": json.dumps({"anthropic": API_KEY, "openai": API_KEY})}

    assert f"judge {OPUS}" in world.run("doctor", env=unforeseen)


def test_an_unknown_price_is_unknown_and_not_zero(world, monkeypatch):
    settings = world.model.config()
    del settings["provider"]["scripted"]["models"]["large"]["cost"]
    set_opencode_config(monkeypatch, settings)
    world.configure(budget={"cost": 5})

    printed = world.start(plan([]))
    assert "The price of scripted/large is unknown" in printed and "+ unknown" in printed
    assert world.status()["usage"]["cost"] is None
