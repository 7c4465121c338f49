"""A real Temporal server and real workers on loopback, each worker with a home and a clone of its own."""

import contextlib
import os
import signal
import socket
import subprocess
import sys

import psutil

from tests.world import wait_for


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def git(folder, *args):
    return subprocess.run(
        ["git", *args], cwd=folder, check=True, capture_output=True, text=True
    ).stdout.strip()


class Server:
    def __init__(self, program, folder):
        self.program, self.folder, self.port = program, folder, free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.env = {"HOME": str(folder), "TEMPORAL_VERSION_CHECK_DISABLED": "1"}

    def start(self, database="temporal.db"):
        options = ("--ip=127.0.0.1", f"--port={self.port}", "--headless", "--log-level=never")
        storage = (f"--db-filename={self.folder / database}", "--sqlite-pragma=synchronous=OFF")
        command = [self.program, "server", "start-dev", *options, *storage]
        self.process = subprocess.Popen(command, env=self.env, stdout=subprocess.PIPE, text=True)
        assert any(self.address.partition(":")[2] in line for line in self.process.stdout), "it did not start"
        return self

    def kill(self):
        self.process.kill()
        self.process.communicate()

    def cli(self, *args):
        command = [self.program, *args, f"--address={self.address}"]
        return subprocess.run(command, env=self.env, check=True, capture_output=True, text=True).stdout


class Worker:
    def __init__(self, name, folder, remote):
        self.name, self.home, self.clone = name, folder / "home", folder / "clone"
        self.log, self.process = folder / "log", None
        self.home.mkdir(parents=True)
        git(folder, "clone", "--quiet", str(remote), "clone")

    def start(self, *options, env=None):
        command = [sys.executable, "-m", "orchestrator", "worker", "--name", self.name, *map(str, options)]
        env = {**os.environ, "HOME": str(self.home), **(env or {})}
        with self.log.open("w") as log:
            self.process = subprocess.Popen(command, cwd=self.clone, env=env, stdout=log, stderr=log)
        return self

    def ready(self):
        wait_for(lambda: "is ready" in self.said or self.process.poll() is not None)
        assert self.process.poll() is None, self.said
        return self

    @property
    def said(self):
        return self.log.read_text()

    def made(self, request):
        """Whether a model request came from this worker."""
        return request.directory.is_relative_to(self.home.resolve())

    def children(self):
        """All but the shell that waits to remove its temporary folder."""
        found = psutil.Process(self.process.pid).children(recursive=True)
        return [
            each for each in found if "rm -rf" not in " ".join(each.as_dict(["cmdline"])["cmdline"] or ())
        ]

    def freeze(self):
        self._frozen = [psutil.Process(self.process.pid), *self.children()]
        self._signal(signal.SIGSTOP)

    def thaw(self):
        self._signal(signal.SIGCONT)

    def kill(self):
        self.thaw()
        self.process.kill()
        self.process.wait()

    def _signal(self, number):
        for process in getattr(self, "_frozen", ()):
            with contextlib.suppress(psutil.NoSuchProcess):
                process.send_signal(number)


def share(root, remote):
    """Give a checkout an `origin`."""
    git(root, "clone", "--quiet", "--bare", ".", str(remote))
    git(root, "remote", "add", "origin", str(remote))
