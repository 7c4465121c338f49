"""Run commands in a worktree's sandbox."""

import os
import threading
import zlib
from collections.abc import Mapping
from pathlib import Path

from orchestrator.core.work import Commit
from orchestrator.pipeline.checks.planner import CheckPlan
from orchestrator.system import installed, processes
from orchestrator.system.copies import Copies
from orchestrator.system.git.repository import Repository
from orchestrator.system.git.worktree import Worktree
from orchestrator.system.sandbox.runner import NO_SETUP, PackageAccess, Sandbox, SandboxedFolder
from orchestrator.toolchains import registry

# Below the range that Linux hands out by itself.
_FIRST_PORT, _PORTS_EACH, _PORT_RANGES = 20_000, 20, 600


class WorktreeShell:
    """Runs set-up, checks and hooks in a worktree, with its own ports and programs. `stop` interrupts them."""

    def __init__(
        self,
        repository: Repository,
        sandbox: Sandbox,
        copies: Copies,
        tools_folder: Path,
        time_limit: float,
        stop: threading.Event,
    ) -> None:
        self._repository = repository
        self._sandbox = sandbox
        self._copies = copies
        self._tools_folder = tools_folder
        self._time_limit = time_limit
        self._stop = stop

    def run(
        self,
        worktree: Worktree,
        command: str,
        variables: Mapping[str, str] | None = None,
        access: PackageAccess = NO_SETUP,
    ) -> processes.ProcessResult:
        """A failure anywhere in a pipe fails the command."""
        worktree.touched()
        seconds = self._time_limit
        done = self._sandbox.run(
            f"set -o pipefail; {command}", worktree.path, seconds, self._stop, access=access, env=variables
        )
        late = f"\nStopped after {seconds / 60:g} minutes (limits.test_minutes)." if done.timed_out else ""
        return processes.ProcessResult(done.code, self._copies.mask(done.output) + late, done.timed_out)

    def variables(self, worktree: Worktree, plan: CheckPlan) -> dict[str, str]:
        """Give commands in the worktree their own ports, and the worktree's own programs and code."""
        name = worktree.path.name
        place = zlib.crc32(os.fsencode(worktree.path.parent)) + 2 * int(name[1:]) + int(name.startswith("w"))
        port = _FIRST_PORT + _PORTS_EACH * (place % _PORT_RANGES)
        env = {"ORCHESTRATE_PORTS": f"{port}-{port + _PORTS_EACH - 1}"}
        if not plan.stated.without_port:
            env["PORT"] = str(port)
        env["PATH"] = self.search_path(worktree)
        folders = {variable: worktree.path / name for variable, name in registry.FOLDER_VARIABLES.items()}
        env |= {variable: str(folder) for variable, folder in folders.items() if folder.is_dir()}
        # The user's editable install would have the tests import their checkout. Ours goes first.
        for variable, roots in registry.users_imports(plan.top, str(self._repository.root), plan.command):
            ours = [str(worktree.path / root) for root in roots]
            env[variable] = os.pathsep.join((*ours, *filter(None, [os.environ.get(variable)])))
        return env

    def search_path(self, worktree: Worktree, our_tools_first: bool = False) -> str:
        own_programs = [str(worktree.path / folder) for folder in registry.PROGRAM_FOLDERS]
        users, ours = os.environ.get("PATH", os.defpath), str(self._tools_folder)
        return os.pathsep.join(
            (ours, *own_programs, users) if our_tools_first else (*own_programs, users, ours)
        )

    def admit(self, worktree: Worktree, plan: CheckPlan) -> None:
        """Tell the sandbox what commands in the worktree need for this plan."""
        hooks = self._repository.hooks
        self._sandbox.admit(
            SandboxedFolder(
                worktree.path,
                worktree.scratch,
                worktree.home,
                owner=worktree.notes.owner or "",
                dependencies=plan.install_key,
                git_dir=worktree.git_dir,
                tracked=plan.top.files,
                env=self.variables(worktree, plan),
                # Husky's hooks are in `.husky/_`, and run the scripts in the folder above.
                read=[hooks.parent if hooks.name == "_" else hooks],
                commands=[*(each.shell for each in plan.setup), plan.command],
            )
        )

    def reset_room(self, room: Worktree, plan: CheckPlan, commit: Commit, dependencies: list[str]) -> None:
        """Leave nothing in a clean room but `commit`, the `copy` files and the `dependencies` folders."""
        room.notes.copied = self._copies.paths
        room.restore(commit, [*dependencies, *self._copies.paths])
        installed.remove(room.scratch)
        room.scratch.mkdir()
        self._copies.restore_in(room.path)
        self.admit(room, plan)
        self._sandbox.forget_earlier_commands(room.path)
