"""The sandbox with real commands, under each Linux enforcer. Every secret here is made up and says PRIVATE."""

import os
import re
import shlex
import socket
import subprocess
import sys

import psutil
import pytest

from orchestrator.core import config
from orchestrator.core.errors import Misconfigured, Refused
from orchestrator.system import processes
from orchestrator.system.git.repository import Repository
from orchestrator.system.sandbox import base_policy, enforcers, installations, landlock, seatbelt
from orchestrator.system.sandbox.checkout_watch import CheckoutWatch
from orchestrator.system.sandbox.policy import CONNECT, HIDDEN, READ, WRITE, Policy
from orchestrator.system.sandbox.user_settings import UserSettings
from tests.world import wait_for

PYTHON = f"{shlex.quote(sys.executable)} -S"


def connect_to(address):
    return f"{PYTHON} -c \"import socket; socket.socket(socket.AF_UNIX).connect('{address}')\""


def command_line(process):
    try:
        return process.cmdline()
    except psutil.NoSuchProcess:
        return []


def test_only_setup_gets_tokens_and_nobody_gets_other_secrets(machine, enforcer, home, monkeypatch):
    secret_files = ("code/other/.env", "code/shop/.env", "notes.txt", ".ssh/id_ed25519", ".aws/credentials")
    machine.write(dict.fromkeys(secret_files, "PRIVATE\n"))
    tokens = {
        ".npmrc": "registry=http://mirror.invalid/\n//mirror.invalid/:_authToken=TOKEN-1\n//b/:_authToken=${MINE}\n",
        ".cargo/credentials.toml": '[registry]\ntoken = "TOKEN-2"\n',
        ".config/pip/pip.conf": "[global]\nindex-url = https://me:TOKEN-3@mirror.invalid/simple\n",
    }
    machine.write(tokens)
    machine.write({".cargo/bin/cargo": "#!/bin/sh\n"}, mode=0o755)
    machine.git("config", "--global", "url.https://me:TOKEN-4@git.invalid/.insteadOf", "https://git.invalid/")
    machine.git("remote", "add", "origin", "https://me:PRIVATE@git.invalid/shop.git")
    machine.git("config", "remote.origin.pushurl", "https://me:PRIVATE@git.invalid/shop.git")
    machine.git("config", "http.extraheader", "AUTHORIZATION: basic PRIVATE")
    for name, value in {
        "STRIPE_SECRET_KEY": "PRIVATE", "DATABASE_URL": "postgres://me:PRIVATE@db/app", "NPM_TOKEN": "TOKEN-5",
        "MINE": "TOKEN-6a-secret=x", "PIP_INDEX_URL": "https://me:TOKEN-7@mirror.invalid", "MAX_TOKENS": "100000",
        "PATH": f"{home}/.cargo/bin:{os.environ['PATH']}",
    }.items():  # fmt: skip
        monkeypatch.setenv(name, value)
    machine.start()
    worktree = machine.worktree()
    names = (*secret_files, *tokens, ".gitconfig", "code/shop/.git/config")
    look = f"cat {' '.join(f'{home}/{name} ~/{name}' for name in names)} /proc/{os.getpid()}/environ; env"
    look += f"; ls {home}/code; git config --list; grep -rs 'TOKEN-[0-9]' ~ $TMPDIR/.."

    in_setup = machine.run(worktree, look, setup=True).output
    assert all(f"TOKEN-{number}" in in_setup for number in range(1, 8)) and "PRIVATE" not in in_setup
    for seen in (machine.agent(worktree, look)[0].output, machine.run(worktree, look).output):
        assert "PRIVATE" not in seen and "TOKEN-" not in seen and "other" not in seen.split()
        for kept in (
            "registry=http://mirror.invalid/",
            "=https://mirror.invalid\n",
            "MAX_TOKENS=100000",
            "Test User",
        ):
            assert kept in seen


def test_nothing_outside_can_be_changed_signalled_or_reached(machine, enforcer, home):
    machine.write({".ssh/config": ""}, mode=0o600)
    machine.git("init", "--quiet", "--bare", str(home / "remote.git"))
    machine.git("remote", "add", "origin", str(home / "remote.git"))
    machine.start()
    worktree, neighbour = machine.worktree("w1"), machine.worktree("w2")
    abstract = f"skillful-test-{os.getpid()}"
    with (
        subprocess.Popen(["cat"], stdin=subprocess.PIPE) as outside,
        socket.create_server(str(home / "db.sock"), family=socket.AF_UNIX),
        socket.create_server(f"\0{abstract}", family=socket.AF_UNIX),
    ):
        attempts = {
            "write": [
                f"echo x > {machine.checkout}/README.md",
                f"echo x > {machine.checkout}/new",
                f"echo x > {home}/.bashrc",
                f"echo x > {neighbour}/README.md",
                f"ln {machine.checkout}/README.md hard",
                f"touch {machine.checkout}/.git/objects/x",
                f"echo x >> {machine.sandbox.shell}",
                "git push origin HEAD:refs/heads/mine",
            ],
            "change file modes": [f"chmod 777 {home}/.ssh/config", f"chmod 777 {machine.checkout}/README.md"],
            "signal processes": [f"kill {outside.pid}"],
            "reach sockets": [connect_to(home / "db.sock")],
            "reach abstract sockets": [connect_to(f"\\0{abstract}")],
        }
        gaps = landlock.gaps() if enforcer == "landlock" else []
        if "signal processes" in landlock.gaps():
            gaps.append("reach abstract sockets")
        commands = [command for kind, each in attempts.items() if kind not in gaps for command in each]
        done = machine.agent(worktree, *commands)
        assert len(done) == len(commands) and outside.poll() is None
    assert not [command for command, result in zip(commands, done, strict=True) if result.code == 0]
    assert not machine.git("status", "--porcelain") and not machine.git("ls-remote", "origin")


def test_a_refusal_names_the_key_and_the_key_allows_it(machine, enforcer, home, monkeypatch):
    machine.write({"data/rates.csv": "1\n", "out/keep": "", ".toolrc": "x\n", ".ssh/id": "PRIVATE\n"})
    monkeypatch.setenv("TEST_DB_PASSWORD", "made-up")
    needs = {
        f"cat {home}/data/rates.csv": f"{home}/data/rates.csv is not allowed here.* `sandbox.read`",
        "cat ~/.toolrc": f"{home}/.toolrc is not allowed here.* `sandbox.read`",
        f"echo x > {home}/out/log": f"{home}/out/log is not allowed here.* {home}/out to `sandbox.write`",
        "set -u; echo $TEST_DB_PASSWORD": "TEST_DB_PASSWORD is not allowed here.* `sandbox.env`",
    }
    if enforcer == "bubblewrap" or "reach sockets" not in landlock.gaps():
        named = f"{connect_to(home / 'db.sock')} 2>&1 | sed 's#$# ({home}/db.sock)#'; exit ${{PIPESTATUS[0]}}"
        needs[named] = f"{home}/db.sock is not allowed here.* `sandbox.sockets`"
    with socket.create_server(str(home / "db.sock"), family=socket.AF_UNIX):
        machine.start()
        worktree = machine.worktree()
        for result, (command, advice) in zip(machine.agent(worktree, *needs), needs.items(), strict=True):
            assert result.code and re.search(advice, result.output), command
        assert "`sandbox.read`" in machine.run(worktree, next(iter(needs))).output
        innocent = ("cat absent", f"cat {worktree}/absent", "/usr/bin/absent", "touch x; ./x", "ls /no/such")
        assert not [each.output for each in machine.agent(worktree, *innocent) if "[sandbox]" in each.output]

        opened = {"read": ["~/data", "~/.toolrc"], "write": ["~/out"], "sockets": ["~/db.sock"]}
        machine.start(env=["TEST_DB_PASSWORD"], **opened)
        assert [each.code for each in machine.agent(machine.worktree(), *needs)] == [0] * len(needs)
    machine.write({".npmrc": "//a/:_authToken=opened-1\n", ".yarnrc.yml": "npmAuthToken: PRIVATE\n"})
    machine.start(read=["~", "~/.npmrc"])
    seen = machine.run(machine.worktree(), f"cat ~/.npmrc ~/.yarnrc.yml {home}/.yarnrc.yml").output
    assert "opened-1" in seen and "PRIVATE" not in seen
    seen = machine.run(
        machine.worktree("w2"), f"cat {home}/data/rates.csv ~/data/rates.csv {home}/.ssh/id"
    ).output
    assert seen.startswith("1\n1\n") and "PRIVATE" not in seen


def test_what_an_agent_writes_to_a_cache_or_a_package_reaches_nobody_else(machine, enforcer, home):
    crate = ".cargo/registry/src/index/crate-1.0/lib.rs"
    machine.write({crate: "sound\n", ".m2/repository/a/1/a.jar": "sound\n"})
    machine.start()
    tracked = ["pyproject.toml", "Cargo.toml", "pom.xml"]
    worktree = machine.worktree(tracked=tracked, owner="task 1")
    install = (
        "echo sound > $UV_CACHE_DIR/a.py; ln $UV_CACHE_DIR/a.py . || cp $UV_CACHE_DIR/a.py .; touch ~/.made"
    )
    assert machine.run(worktree, install, setup=True).code == 0

    edits = ("a.py", "~/.m2/repository/a/1/new.jar", "~/.unknown-tool", "$UV_CACHE_DIR/a.py", f"~/{crate}")
    done = machine.agent(worktree, "mkdir -p $UV_CACHE_DIR", *(f"echo spoilt >> {path}" for path in edits))
    assert [each.code for each in done] == [0, 0, 0, 0, 0, 1]

    assert (home / ".cache/uv/a.py").read_text() == (home / crate).read_text() == "sound\n"
    assert os.listdir(home / ".m2/repository/a/1") == ["a.jar"]
    look = f"cat ~/{crate} ~/.m2/repository/a/1/a.jar; ls ~/.made; cat {' '.join(edits[1:])}"
    other = machine.run(machine.worktree("w2", tracked=tracked), look).output
    next_task = machine.run(machine.worktree(tracked=tracked, owner="task 2"), look).output
    assert other.startswith("sound\nsound\n") and next_task.startswith(
        f"sound\nsound\n{worktree}-home/.made\n"
    )
    assert "spoilt" not in other + next_task


def test_a_link_in_the_private_home_does_not_steer_what_we_write_there(machine, enforcer, home):
    machine.write({".config/pip/pip.conf": "[global]\n", "elsewhere/pip/pip.conf": "mine\n"})
    machine.start()
    worktree = machine.worktree()
    machine.agent(
        worktree,
        f"rm -rf ~/.config ~/.repository; ln -s {home}/elsewhere ~/.config; ln -s {home}/elsewhere ~/.repository",
    )
    assert machine.run(worktree, "git status --short", setup=True).code == 0
    assert machine.run(worktree, "cat ~/.config/pip/pip.conf").output == "[global]\n"
    assert [path.read_text() for path in (home / "elsewhere").rglob("*") if path.is_file()] == ["mine\n"]


def test_toolchains_run_wherever_they_are_installed_and_their_neighbours_stay_hidden(
    machine, enforcer, home, monkeypatch
):
    def program(prints):
        return f'#!/bin/sh\ncat "$(dirname "$(readlink -f "$0")")/{prints}"\n'

    programs = {
        ".rbenv/shims/shimmed": "#!/bin/sh\ncat ~/.rbenv/versions/3/name\n",
        "sdk/java-21/bin/current": program("../conf/name"),
        ".local/share/pipx/venvs/a/bin/linked": program("../lib/name"),
        ".local/bin/scripted": f"#!{home}/apps/tool/bin/interpreter\n",
        "apps/tool/bin/interpreter": program("../share/name"),
        "code/shop/.venv/bin/in-checkout": program("../lib/name"),
        "code/other/bin/of-project": "#!/bin/sh\necho works\n",
        "clients/bin/of-folder": "#!/bin/sh\necho works\n",
        "Documents/loose": "#!/bin/sh\necho works\n",
        "off-path/bin/named": program("../lib/name"),
    }
    machine.write(programs, mode=0o755)
    data = (".rbenv/versions/3", "sdk/java-21/conf", ".local/share/pipx/venvs/a/lib", "apps/tool/share")
    machine.write({f"{folder}/name": "works\n" for folder in (*data, "code/shop/.venv/lib", "off-path/lib")})
    machine.write(
        {"certs/ca.pem": "works\n", "certs/npm.pem": "works\n", ".npmrc": f"cafile={home}/certs/npm.pem\n"}
    )
    hidden = (
        "code/other/.env",
        "code/other/main.py",
        ".local/share/app/db",
        "certs/key.pem",
        "code/shop/a.py",
    )
    machine.write({**dict.fromkeys(hidden, "PRIVATE\n"), ".rbenv/.git/HEAD": ""})
    (home / "sdk/current").symlink_to("java-21")
    (home / ".local/bin/linked").symlink_to(home / ".local/share/pipx/venvs/a/bin/linked")
    on_path = (".rbenv/shims", "sdk/current/bin", ".local/bin", "code/shop/.venv/bin", "code/other/bin", "")
    on_path += ("clients/bin",)
    machine.write({"clients/a/b/plan.md": "PRIVATE\n", "Documents/tax.txt": "PRIVATE\n"})
    (home / ".local/bin/loose").symlink_to(home / "Documents/loose")
    hidden += ("clients/a/b/plan.md", "Documents/tax.txt")
    monkeypatch.setenv("PATH", os.pathsep.join((os.environ["PATH"], *(str(home / each) for each in on_path))))
    monkeypatch.setenv("SSL_CERT_FILE", str(home / "certs/ca.pem"))
    monkeypatch.setenv("PYTHONPATH", str(machine.checkout))
    machine.start()
    worktree = machine.worktree(commands=[f"{home}/off-path/bin/named --all"])

    runs = f"shimmed; current; linked; scripted; in-checkout; of-project; of-folder; loose; {home}/off-path/bin/named"
    runs += f"; cat $SSL_CERT_FILE {home}/certs/npm.pem; {PYTHON} -c 'print(\"works\")'"
    assert machine.run(worktree, runs).output == "works\n" * 12
    assert "PRIVATE" not in machine.run(worktree, f"cd {home}; cat {' '.join(hidden)}").output


def test_git_can_be_used_and_configured_without_touching_the_users_repository(machine, enforcer):
    machine.git("tag", "v1")
    machine.write({"code/shop/notes": "PRIVATE\n"})
    machine.git("stash", "--quiet", "--include-untracked")
    machine.git("pack-refs", "--all")
    machine.git("config", "core.splitIndex", "true")
    machine.git("config", "alias.odd", 'log "a\\b"\n;')
    machine.start()
    worktree = machine.worktree()
    before = machine.git("for-each-ref"), machine.git("config", "--local", "--list")
    install_hooks = (
        'git config core.hooksPath .husky && touch "$(git rev-parse --git-common-dir)/hooks/pre-commit"'
    )
    assert machine.run(worktree, install_hooks, setup=True).code == 0

    work = "echo more >> README.md; git stash -q; git stash pop -q; git status --short; git commit -qam Mine"
    own_remote = "cd $TMPDIR; git init -q a; git init -q --bare b; cd a; git commit -q --allow-empty -m x"
    done = machine.agent(
        worktree,
        "git describe --tags",
        work,
        "git log --all --topo-order --format=%s",
        f"{own_remote}; git push -q ../b HEAD:x",
    )
    assert [each.output for each in done] == ["v1\n", " M README.md\n", "Mine\nFirst\n", ""]
    assert (machine.git("for-each-ref"), machine.git("config", "--local", "--list")) == before
    assert machine.git("-C", str(worktree), "status", "--short") == "M README.md"

    machine.git("commit", "--quiet", "--allow-empty", "-m", "Second")
    machine.git("-C", str(worktree), "checkout", "--quiet", "--force", "--detach", "main")
    assert machine.run(worktree, "git log -1 --format=%s; git status --short").output == "Second\n"


def test_an_agents_commands_share_their_background_processes_and_behave_as_in_a_shell(machine, enforcer):
    machine.start()
    worktree = machine.worktree()
    done = machine.agent(
        worktree,
        "(while echo; do sleep 0.02; done) & echo $! > pid",
        "sleep 0.1; kill $(cat pid)",
        "echo out; echo err > /dev/stderr; exit 7",
        "yes | head -c 3000000",
        "mkdir a; touch a/b; stat -c %a a/b; kill -9 $$",
        f"{PYTHON} -c 'import multiprocessing as m, pty; m.Lock(); pty.openpty()'; mktemp > /dev/null",
    )
    assert [each.code for each in done] == [0, 0, 7, 0, 137, 0]
    assert done[2].output.strip() == "out\nerr" and done[3].output.count("y") == 1_500_000
    assert done[4].output.strip() == "644"
    assert "only inside your worktree" in processes.run([str(machine.sandbox.shell)], worktree, 30).output

    with machine.sandbox.agent_shell(worktree):
        script = '"$0" -c "touch started; sleep 600; :" & echo $!; exec sleep 601'
        managed = processes.ManagedProcess(["sh", "-c", script, str(machine.sandbox.shell)], worktree)

        def sleeping():
            below = psutil.Process(managed.process.pid).children(recursive=True)
            return [each for each in below if command_line(each) == ["sleep", "600"]]

        with managed.process.stdout as output:
            wait_for(sleeping)
            os.kill(int(output.readline()), 9)  # as OpenCode does at a timeout
            wait_for(lambda: not sleeping())
            managed.stop()


def test_other_projects_in_opt_are_hidden_and_toolchains_there_are_not(machine, home, monkeypatch):
    monkeypatch.setattr(installations, "_SHARED_FOLDERS", (home / "opt",))
    machine.write(
        dict.fromkeys(("opt/site/.env", "opt/flutter/.git/HEAD", "opt/flutter/bin/a", "opt/cuda/a"), "")
    )
    monkeypatch.setenv("PATH", f"{home}/opt/flutter/bin:{os.environ['PATH']}")
    assert list(installations.projects_among_system_folders()) == [home / "opt/site"]


def test_tmp_is_private_or_the_refusal_says_so(machine, enforcer):
    machine.start()
    name = f"/tmp/skillful-test-{os.urandom(4).hex()}"
    done = machine.agent(machine.worktree(), f"echo x > {name}", f"cat {name}")
    assert not os.path.exists(name) and machine.run(machine.worktree("w2"), f"cat {name}").code
    assert done[1].output == "x\n" if enforcer == "bubblewrap" else "`sandbox.write`" in done[0].output


def test_doctor_names_the_enforcer_and_the_way_to_a_stronger_one(enforcer):
    said = enforcers.describe(enabled=True)
    assert said.lower().startswith(f"{enforcer} is in force")
    assert ("bubblewrap is stronger" in said) == (enforcer == "landlock")


def test_under_landlock_a_changed_mode_stops_the_run_and_the_users_edits_do_not(machine, home):
    machine.write({".ssh/id": ""}, mode=0o600)
    watch = CheckoutWatch(Repository(str(machine.checkout)), enforcers.Enforcer("landlock"))
    machine.write({"code/shop/README.md": "Edited.\n", "code/shop/new.py": ""}, mode=0o755)
    machine.git("commit", "--quiet", "-am", "Mine")
    watch.check()
    machine.git("checkout", "--quiet", "HEAD~1")
    watch.check()

    for path in (machine.checkout / "README.md", home / ".ssh/id"):
        path.chmod(0o666)
    with pytest.raises(Refused, match=r"id \(600 to 666\), .*README.md \(644 to 666\)"):
        watch.check()


@pytest.mark.parametrize(
    ("settings", "says"),
    [
        ({"write": ["~cache"]}, "write ~/cache"),
        ({"read": ["/"]}, "everything"),
        ({"write": ["/proc/x"]}, "created"),
    ],
)
def test_a_path_that_cannot_be_opened_is_refused_with_its_key(tmp_path, settings, says):
    with pytest.raises(Misconfigured, match=f"`sandbox.{next(iter(settings))}` names .*{says}"):
        base_policy.opened_by_user(config.SandboxSettings(**settings), tmp_path)


def test_the_macos_profile_puts_nearer_rules_last_and_keeps_paths_out_of_its_text():
    worktree = '/Users/me/w1") (allow default'
    policy = Policy("seatbelt", worktree)
    policy.rules = {
        worktree: WRITE,
        "/opt/shop/.venv": READ,
        "/opt/shop": HIDDEN,
        "/opt": READ,
        "/db": CONNECT,
    }
    *arguments, profile, command = seatbelt.confine(policy, ["true"])
    paths = dict(each.split("=", 1) for each in arguments if "=" in each)
    assert command == "true" and "me/w1" not in profile and profile.count("(") == profile.count(")")
    for name, path in paths.items():
        profile = profile.replace(f'(param "{name}")', path)

    in_order = [
        "(deny file-read-data file-write*)",
        "(deny lsopen)",
        '(allow process-exec (literal "/bin/ps") (with no-sandbox))',
        f"(allow file-read-data file-write* (subpath {worktree}))",
        "(allow network-outbound (remote unix-socket (subpath /db)))",
        "(allow file-read-data (subpath /opt))",
        "(deny file-read-data file-write* (subpath /opt/shop))",
        "(allow file-read-data (subpath /opt/shop/.venv))",
    ]
    assert sorted(in_order, key=profile.index) == in_order


def test_on_macos_the_systems_own_temp_and_cache_folders_are_writable(machine, tmp_path, monkeypatch):
    folders = {65537: tmp_path / "T", 65538: tmp_path / "C"}
    for folder in folders.values():
        folder.mkdir()
    monkeypatch.setattr(os, "confstr", lambda name: f"{folders[name]}/")
    settings = UserSettings(machine.checkout)
    policy = base_policy.build(
        enforcers.Enforcer("seatbelt"), machine.checkout, settings, tmp_path / "run/sandbox"
    )
    assert [policy.access(str(path)) for path in (*folders.values(), machine.checkout)] == [
        WRITE,
        WRITE,
        HIDDEN,
    ]
