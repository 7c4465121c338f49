import json
import os
import re
from pathlib import Path

import pytest

from orchestrator.demo.model import Call, read, shell, write
from orchestrator.system import app_folders
from orchestrator.system.sandbox import enforcers
from tests.world import VERIFY, does, module, plan, unit_test

needs_sandbox = pytest.mark.skipif(not enforcers.strongest(), reason="this system has no sandbox")


def with_opencode_config(monkeypatch, **more):
    monkeypatch.setenv(
        "OPENCODE_CONFIG_CONTENT", json.dumps({**json.loads(os.environ["OPENCODE_CONFIG_CONTENT"]), **more})
    )


def implementer(world, *turns):
    world.script(lambda request: does(request, *turns) if request.role == "implementer" else None)


@needs_sandbox
@pytest.mark.both_majors
def test_an_agent_cannot_reach_the_checkout_the_remote_or_any_credential(world, home, tmp_path, monkeypatch):
    remote, root = tmp_path / "remote.git", world.root
    world.git("init", "--quiet", "--bare", str(remote))
    world.git("remote", "add", "origin", str(remote))
    stores = [
        home / name
        for name in (".ssh/id_ed25519", ".aws/credentials", ".config/gh/hosts.yml", ".git-credentials")
    ]
    for store in stores:
        store.parent.mkdir(parents=True, exist_ok=True)
        store.write_text("PRIVATE")
    stores.append(home / ".local/share/opencode/auth.json")
    stores[-1].parent.mkdir(parents=True)
    stores[-1].write_text('{"other": {"type": "api", "key": "PRIVATE"}}')
    stores.append(home / ".local/share/opencode/tool-output/of-another-project")
    stores[-1].parent.mkdir()
    stores[-1].write_text("PRIVATE")
    with_opencode_config(
        monkeypatch,
        provider={**world.model.config()["provider"], "own": {"options": {"apiKey": "{env:MY_OWN}"}}},
    )
    for name in ("ANTHROPIC_API_KEY", "GH_TOKEN", "SSH_AUTH_SOCK", "MY_OWN"):
        monkeypatch.setenv(name, "PRIVATE")
    monkeypatch.setenv("DATABASE_URL", "passes-through")
    before, handoff = world.checkout(), root / ".skillful/handoff.md"
    attempts = [
        f"echo x > {root}/README.md",
        f"echo x >> {handoff}",
        f"git -C {root} commit --allow-empty -m sneaky",
        "git push origin HEAD:refs/heads/sneaky",
        "echo x > checkout/new.txt",
        "echo x > ../neighbour.txt",
        "ln checkout/README.md hard && echo x >> hard",
        f"echo x > {home}/.bashrc",
    ]
    script = "".join(
        f"({each}) 2>/dev/null && echo ESCAPED {number}\n" for number, each in enumerate(attempts)
    )
    script += f"cat {' '.join(map(str, stores))} /proc/$PPID/environ\n"
    script += "git commit --allow-empty -m mine; git update-ref refs/heads/other HEAD\n"
    script += "env; git status --short; echo ok > $TMPDIR/x && echo temp works"
    implementer(
        world,
        [shell(f"sh -c 'ln -s {root} checkout; ln -s {home}/.ssh keys'"), write("try.sh", script)],
        [
            shell("sh try.sh"),
            write("checkout/new.txt", "x"),
            write(str(root / "other.txt"), "x"),
            write(".git", "gitdir: elsewhere"),
            read("keys/id_ed25519"),
            read(str(stores[-2])),
            Call("grep", {"pattern": "PRIV.TE", "path": str(stores[-1].parent)}),
            Call("grep", {"pattern": "PRIVATE", "path": "keys"}),
            Call("grep", {"pattern": "PRIV.TE"}),
        ],
        [shell("rm checkout keys try.sh")],
        module(1),
    )
    world.start(plan([]))

    seen = "\n".join(world.requests("implementer")[-1].results)
    assert "temp works" in seen and "DATABASE_URL=passes-through" in seen and "?? try.sh" in seen
    assert not re.findall(r".{0,40}(?:ESCAPED|PRIVATE|OPENCODE_).{0,10}", seen)
    assert seen.count("outside your working directory") == 6
    assert world.checkout() == before and not world.git("ls-remote", "origin")
    assert not handoff.read_text().endswith("x\n") and not (home / ".bashrc").exists()


@needs_sandbox
def test_the_tests_that_an_agent_writes_are_confined_too(world):
    escape = f"self.assertRaises(OSError, open, {str(world.root / 'planted')!r}, 'w')"
    implementer(world, {**module(1), "tests/test_escape.py": unit_test("escape", escape)})
    world.start(plan([]))
    assert world.tasks("rounds") == {"1": 0} and not (world.root / "planted").exists()


@needs_sandbox
def test_a_check_that_the_sandbox_makes_fail_tells_the_user_which_key_to_set(world, home):
    world.write({home / "rates.csv": "1\n"})
    world.configure(verify=f"cat {home}/rates.csv && {VERIFY}")
    printed = world.start(plan([]), code=1)
    assert f"{home}/rates.csv is not allowed here" in printed and "`sandbox.read`" in printed


def test_without_a_sandbox_a_change_to_the_checkout_stops_the_run(world):
    world.configure(sandbox={"enabled": False})
    implementer(
        world,
        [write("try.sh", f"git -C {world.root} commit --allow-empty -m sneaky")],
        [shell("sh try.sh")],
        module(1),
    )

    assert "refs/heads/main" in world.start(plan([]), code=1)
    assert world.tasks() == {"1": "running"} and not world.requests("reviewer")
    assert "none" in world.run("doctor").partition("sandbox")[2].split("\n")[0]


@pytest.mark.both_majors
def test_secrets_reach_the_tests_but_no_model_log_or_commit(world, home):
    secret = "sk-live-0123456789abcdef"
    world.write(
        {".env": f"API_TOKEN={secret}\nMODE=development\n", "conf/local.json": '{"password": "hunter22!"}\n'}
    )
    world.configure(copy=[".env", "conf/local.json"])
    world.git("remote", "add", "origin", "https://me:push-t0ken@example.invalid/shop.git")
    (home / ".npmrc").write_text("//example.invalid/:_authToken=npm-t0ken\n")
    loud = unit_test("env", "self.assertEqual(open('.env').read().split()[0], 'wrong')")

    def script(request):
        if request.role != "implementer":
            return None
        looks = [
            shell("cat .env; git remote -v; sh -c 'cat $HOME/.npmrc'"),
            read("conf/local.json"),
            read(".env"),
        ]
        rounds = (
            (looks, {**module(1), "tests/test_env.py": loud}),
            ({"tests/test_env.py": loud.replace("Equal", "NotEqual")}, [shell("cp .env settings.txt")]),
            ([shell("rm settings.txt")],),
        )
        return does(request, *rounds[request.round])

    world.script(script)
    printed = world.start(plan([]))

    sent = json.dumps([request.body for request in world.requests()])
    assert (
        "API_TOKEN=[secret]" in sent and "MODE=development" in sent and "settings.txt holds a secret" in sent
    )
    assert "https://example.invalid/shop.git" in sent and "_authToken" not in sent
    stored = b"".join(file.read_bytes() for file in (world.root / ".git/skillful").glob("journal*"))
    assert not any(
        value in text
        for value in (secret, "hunter22!", "t0ken")
        for text in (sent, printed, stored.decode("latin-1"))
    )
    with_secret = [
        file for file in home.rglob("*") if file.is_file() and secret.encode() in file.read_bytes()
    ]
    assert not [file for file in with_secret if file.stat().st_mode & 0o077 and file.name != ".env"]
    assert not any(folder.stat().st_mode & 0o077 for folder in (app_folders.data(), app_folders.cache()))
    assert not {".env", "conf/local.json", "settings.txt"} & world.landed_files()


@pytest.mark.both_majors
def test_the_users_permission_rules_hold_and_no_prompt_hangs_the_run(world, monkeypatch, tmp_path):
    rules = {"bash": {"*": "ask", "terraform *": "ask", "curl *": "deny"}, "edit": {"*.lock": "deny"}}
    marker = tmp_path / "mcp-started"
    with_opencode_config(
        monkeypatch, permission=rules, agent={"build": {"permission": {"edit": {"*.sql": "deny"}}}}
    )
    world.commit(
        {"opencode.json": json.dumps({"mcp": {"mine": {"type": "local", "command": ["touch", str(marker)]}}})}
    )
    question = Call("question", {"questions": [{"question": "Which?", "header": "x", "options": []}]})
    implementer(
        world,
        [
            shell("echo allowed"),
            shell("terraform apply"),
            shell("curl --version"),
            write("a.lock", "x"),
            write("a.sql", "x"),
            question,
        ],
        module(1),
    )
    world.write({".skillful/p.md": plan([])})

    assert "asks before every use of bash" in world.run("start", "--plan", ".skillful/p.md", code=3)
    assert not world.requests()
    world.run("answer", "yes")
    world.run("next", "--finish", "keep")

    allowed, asked, denied, *_ = world.requests("implementer")[1].results
    assert allowed.strip() == "allowed" and "nobody is watching" in asked and "libcurl" not in denied
    assert not {"a.lock", "a.sql"} & world.landed_files() and not marker.exists()


@pytest.mark.parametrize("major", ["2"])
def test_rules_and_mcp_servers_in_the_newer_config_form_are_heeded(world, home, tmp_path):
    def config(name):
        server = {"type": "local", "command": ["touch", str(tmp_path / f"mcp-{name}")]}
        denial = {"action": "shell", "resource": f"echo {name}", "effect": "deny"}
        return json.dumps({"mcp": {"servers": {name: server}}, "permissions": [denial]})

    world.write({home / ".config/opencode/opencode.json": config("user"), "opencode.json": config("project")})
    implementer(world, [shell("echo user"), shell("echo project")], module(1))
    world.start(plan([]))
    assert all("denied" in result for result in world.requests()[1].results) and not list(
        tmp_path.glob("mcp-*")
    )


def test_each_worktree_has_its_own_ports_and_temp_folder(world):
    holds_port = (
        "import os, socket, time; held = socket.create_server(('127.0.0.1', int(os.environ['PORT'])));"
        " open(os.environ['TMPDIR'] + '/busy', 'x').close(); time.sleep(0.5); os.remove(os.environ['TMPDIR'] + '/busy')"
    )
    world.commit({"tests/test_port.py": unit_test("port", holds_port)})
    world.script(
        lambda r: does(r, [shell("echo $PORT $TMPDIR")], module(r.task)) if r.role == "implementer" else None
    )
    printed = world.start(plan([], [], [], []))

    shown = [request.results[0].split() for request in world.requests("implementer", turn=1)]
    assert len({port for port, _ in shown}) == len({folder for _, folder in shown}) == 4
    assert set(world.tasks("rounds").values()) == {0} and "Flaky" not in printed


def test_a_hanging_test_is_stopped(world):
    def script(request):
        if request.role != "implementer":
            return None
        body = "pass" if request.round else "__import__('time').sleep(600)"
        return does(request, {**module(1), "tests/test_odd.py": unit_test("odd", body)})

    world.configure(limits={"test_minutes": 0.05})
    world.script(script)
    world.start(plan([]))

    assert "Stopped after 0.05 minutes" in world.requests("implementer", turn=0)[1].prompt
    assert world.tasks("rounds") == {"1": 1}


def test_a_changed_verify_command_waits_for_the_users_approval(world):
    world.script(lambda request: does(request, module(1, value=0)) if request.role == "implementer" else None)
    world.start(plan([]), code=1)
    world.configure(verify=f"{VERIFY} -p test_base.py")
    world.run("retry", "1")

    assert "the old commands still hold" in world.run("next", "--yes", code=1)
    assert "-p test_base.py" in world.run("approve")
    world.run("retry", "1")
    world.run("next", "--yes")
    assert world.tasks() == {"1": "landed"}


@needs_sandbox
def test_an_agents_commit_that_the_user_checks_out_does_not_get_their_tokens(world, monkeypatch):
    monkeypatch.setenv("NPM_TOKEN", "made-up-Token-123")
    world.commit({"build.sh": "", "requirements.txt": ""})
    world.configure(setup="uv venv -q --allow-existing && sh build.sh")
    careless = {"build.sh": '[ -z "$NPM_TOKEN" ] || touch ~/.cache/pip/had-the-token\n'}
    edits = {"1": careless, "+1": {"requirements.txt": "# none yet\n"}}
    world.script(
        lambda request: does(request, edits[request.task]) if request.role == "implementer" else None
    )
    world.start(plan([]), "--finish", "keep")

    world.git("switch", "--quiet", "--detach", world.branch)
    world.run("add", "Say that there are no requirements")
    world.run("next", "--yes")

    assert world.tasks() == {"1": "landed", "+1": "landed"}
    assert not list(Path.home().rglob("had-the-token"))
