import os
import shutil
import subprocess
import threading
from contextlib import ExitStack
from dataclasses import replace

import pytest

from orchestrator.core import config
from orchestrator.system import processes, run_folder
from orchestrator.system.sandbox import enforcers
from orchestrator.system.sandbox.runner import PackageAccess, Sandbox, SandboxedFolder


class Machine:
    """A user's home and checkout, with worktrees in which commands run as an agent, a check or set-up."""

    def __init__(self, home):
        self.home, self.checkout = home, home / "code/shop"
        self._run_folders = ExitStack()
        self.write({"code/shop/README.md": "A shop.\n", "code/shop/.gitignore": ".env\n"})
        self.git("init", "--quiet")
        self.git("add", ".")
        self.git("commit", "--quiet", "-m", "First")

    def write(self, files, mode=0o644):
        for name, text in files.items():
            (self.home / name).parent.mkdir(parents=True, exist_ok=True)
            (self.home / name).write_text(text)
            (self.home / name).chmod(mode)

    def git(self, *args):
        return subprocess.check_output(["git", *args], cwd=self.checkout, text=True).strip()

    def start(self, **settings):
        """Begin a run, with the variables and files that the user has by now."""
        self._run_folder = self._run_folders.enter_context(run_folder.temporary())
        self.sandbox = Sandbox(self._run_folder, config.SandboxSettings(**settings), self.checkout)

    def worktree(self, name="w1", **more):
        path = self.home / ".local/share/skillful/worktrees/shop" / name
        if not path.exists():
            self.git("worktree", "add", "--quiet", "--detach", str(path))
        scratch = self._run_folder / name
        scratch.mkdir(exist_ok=True)
        git_dir = self.checkout / ".git/worktrees" / name
        folder = SandboxedFolder(path, scratch, path.with_name(f"{name}-home"), git_dir=git_dir)
        self.sandbox.admit(replace(folder, **more))
        return path

    def run(self, worktree, command, setup=False):
        return self.sandbox.run(
            command, worktree, 120, threading.Event(), access=PackageAccess(setup, is_download=setup)
        )

    def agent(self, worktree, *commands):
        """What each command prints when it is run as OpenCode runs an agent's, one after the other."""
        script = 'for command; do "$0" -c "$command"; printf "\\0%s\\0" $?; done'
        with self.sandbox.agent_shell(worktree):
            done = processes.run(["sh", "-c", script, str(self.sandbox.shell), *commands], worktree, 120)
        parts = done.output.split("\0")
        return [
            processes.ProcessResult(int(code), text)
            for text, code in zip(parts[::2], parts[1::2], strict=False)
        ]

    def close(self):
        self._run_folders.close()


@pytest.fixture(params=["bubblewrap", "landlock"])
def enforcer(request, tmp_path, monkeypatch):
    """Each Linux enforcer in turn. Landlock is chosen as on a real machine: because bubblewrap fails."""
    if request.param == "landlock" and shutil.which("bwrap"):
        (tmp_path / "broken").mkdir()
        (tmp_path / "broken/bwrap").write_text("#!/bin/sh\necho no user namespaces >&2; exit 1\n")
        (tmp_path / "broken/bwrap").chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path / 'broken'}:{os.environ['PATH']}")
    chosen = enforcers.strongest()
    if not chosen or chosen.name != request.param:
        assert not os.environ.get("CI"), f"{request.param} does not work on this machine"
        pytest.skip(f"{request.param} does not work on this machine")
    return request.param


@pytest.fixture
def machine(home):
    made = Machine(home)
    yield made
    made.close()
