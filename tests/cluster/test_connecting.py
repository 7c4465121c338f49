import contextlib
import select
import socket
import ssl
import subprocess
import sys
import threading

import pytest

from orchestrator.core import config
from orchestrator.core.errors import Misconfigured
from orchestrator.pipeline.checks import doctor
from orchestrator.system import config_file
from orchestrator.system.project import locate
from orchestrator.system.sandbox import enforcers
from tests.cluster.machines import free_port, git
from tests.world import plan, wait_for

# Whatever the code under test does, it can reach nothing: the SDK cannot load, and sockets are refused.
SEALED = """
import os, sys

def guard(event, args):
    sdk = event == "import" and args[0].startswith("temporalio")
    if sdk or event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname"):
        os._exit(99)

sys.addaudithook(guard)
"""


@pytest.mark.parametrize(
    "host", ["192.0.2.1", "[2001:db8::1]", "0.0.0.0", "127.0.0.1.invalid", "localhost.invalid"]
)
def test_only_loopback_may_go_without_tls(host):
    with pytest.raises(Misconfigured, match="TLS is required"):
        config.parse(f'cluster: {{address: "{host}:7233"}}', "config")
    assert config.parse(f'cluster: {{address: "{host}:7233", tls: true}}', "config").cluster.tls


def test_addresses():
    for good in ("localhost:7233", "127.8.0.1:1", "[::1]:7233"):
        assert config.Cluster(address=good).address == good
    for bad in (
        "localhost",
        "http://localhost:7233",
        "127.0.0.1:7233@x.invalid:1",
        "localhost:0",
        "::1:7233",
    ):
        with pytest.raises(ValueError, match="host:port"):
            config.Cluster(address=bad, tls=True)


@pytest.fixture
def clone(tmp_path):
    git(tmp_path, "init", "--quiet", "clone")
    (tmp_path / "clone/.skillful").mkdir()
    (tmp_path / "clone/plan.md").write_text(plan([]))
    return tmp_path / "clone"


def test_an_open_address_is_refused_before_any_lookup_or_connection(cli, clone, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(SEALED)
    sealed = {"cwd": clone, "env": {"PYTHONPATH": str(tmp_path)}}
    assert cli("worker", "--address", f"127.0.0.1:{free_port()}", **sealed).returncode == 99

    refusals = [cli("worker", "--address", "temporal.invalid:7233", **sealed)]
    (clone / ".skillful/config.yaml").write_text("cluster: {address: 'temporal.invalid:7233'}")
    refusals += [cli("worker", **sealed), cli("start", "--plan", "plan.md", "--yes", **sealed)]
    for done in refusals:
        assert done.returncode == 2 and "TLS is required" in done.stderr


def test_without_a_step_to_send_temporal_is_not_loaded():
    modules = "orchestrator.cluster.coordinator.run, orchestrator.cli.evals_options, orchestrator.pipeline.task_loop"
    code = f"import sys, {modules}; print(sorted(sys.modules))"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "orchestrator.cluster.payloads" in loaded and "temporalio" not in loaded


def link(root, name="me", **settings):
    from orchestrator.cluster.temporal import TemporalConnection

    return TemporalConnection(config.Cluster(**settings), root, name)


def test_no_server_and_no_clone(server, cli, clone, home):
    done = cli("worker", "--address", f"127.0.0.1:{free_port()}", cwd=clone)
    assert done.returncode == 2 and "temporal server start-dev" in done.stderr
    assert "git clone" in cli("worker", cwd=home).stderr


def test_a_server_that_is_mute_or_lacks_the_namespace(server, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as mute, pytest.raises(Misconfigured, match="Cannot connect"):
        link(tmp_path, address=f"127.0.0.1:{mute.getsockname()[1]}", timeout_seconds=1)
    with pytest.raises(Misconfigured, match="no namespace `nope`"):
        link(tmp_path, address=server.address, namespace="nope")


def test_the_roll_call_misses_nobody(server, tmp_path):
    links = {name: link(tmp_path, name, address=server.address) for name in "abcdefghijkl"}
    for each in links.values():
        each.serve("roll", str)
    wait_for(lambda: set(each.pollers("roll")) == set(links), 20)
    for each in links.values():
        each.close(5)


@pytest.fixture
def door(server, tmp_path):
    """Mutual TLS in front of the server. Yields its address, and all that clients have sent through it."""
    for name in ("server", "client"):
        request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
        extensions = f"-addext subjectAltName=DNS:{name}.invalid -addext basicConstraints=critical,CA:FALSE"
        command = f"{request} {extensions} -subj /CN={name} -keyout {name}.key -out {name}.pem"
        subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "server.pem", tmp_path / "server.key")
    context.load_verify_locations(tmp_path / "client.pem")
    context.verify_mode = ssl.CERT_REQUIRED
    context.set_alpn_protocols(["h2"])
    heard = bytearray()

    def relay(plain):
        with (
            contextlib.suppress(OSError),
            context.wrap_socket(plain, server_side=True) as outer,
            socket.create_connection(("127.0.0.1", server.port)) as inner,
        ):
            while True:
                for source in select.select([outer, inner], [], [])[0]:
                    if not (data := source.recv(65536)):
                        return
                    heard.extend(data if source is outer else b"")
                    (inner if source is outer else outer).sendall(data)

    def accept():
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=relay, args=(listener.accept()[0],), daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield f"127.0.0.1:{listener.getsockname()[1]}", heard


def test_tls_and_the_api_key(door, tmp_path, monkeypatch):
    address, heard = door
    right = {"ca_file": "server.pem", "cert_file": "client.pem", "key_file": "client.key"}
    right |= {"address": address, "tls": True, "server_name": "server.invalid"}

    def connect(**changes):
        return link(tmp_path, **right | changes)

    for changes, message in (
        ({"ca_file": "client.pem"}, "Cannot connect"),
        ({"server_name": "other.invalid"}, "Cannot connect"),
        ({"cert_file": None, "key_file": None}, "Cannot connect"),
        ({"key_file": None}, "go together"),
        ({"ca_file": "missing.pem"}, "Cannot read `cluster.ca_file`"),
        ({"tls": False}, "TLS is off"),
    ):
        with pytest.raises(Misconfigured, match=message):
            connect(**changes)
    assert not heard

    # HTTP/2 compresses headers, and spells the digit 0 as five zero bits.
    key_as_sent = bytes(99)
    monkeypatch.delenv("TEMPORAL_API_KEY", raising=False)
    assert connect().pollers("nobody") == [] and key_as_sent not in heard
    monkeypatch.setenv("TEMPORAL_API_KEY", "0" * 160)
    assert connect().pollers("nobody") == [] and key_as_sent in heard


@pytest.mark.skipif(not enforcers.strongest(), reason="this system has no sandbox")
def test_the_projects_commands_cannot_read_the_tls_key(world):
    """Not even on a machine that sends no job, and whose sandbox settings open the key's folder."""
    (keys := world.root.parent / "keys").mkdir()
    for name in ("client.key", "client.pem"):
        (keys / name).write_text(f"Inside {name}\n")
    cluster = {"tls": True, "cert_file": "../keys/client.pem", "key_file": "../keys/client.key"}
    world.configure(cluster=cluster, sandbox={"read": [str(keys)]}, verify=f"cat {keys}/client.*; false")
    world.commit({"README.md": "A project.\n"})
    project = locate(str(world.root))

    with pytest.raises(Misconfigured, match=r"Inside client\.pem") as failed:
        doctor.try_out(project, config_file.load(project))
    assert "Inside client.key" not in str(failed.value)
