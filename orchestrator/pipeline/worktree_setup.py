"""Make a worktree ready for work: its files, its dependencies and its sandbox."""

import hashlib
import os
import threading
import time
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

from orchestrator.core.work import Commands, Commit
from orchestrator.pipeline import setup_tokens
from orchestrator.pipeline.checks.planner import CheckPlan, CheckPlanner
from orchestrator.system import installed, processes, pythons
from orchestrator.system.copies import Copies
from orchestrator.system.git.repository import Repository
from orchestrator.system.git.worktree import Worktree
from orchestrator.system.git.worktree_pool import WorktreePool
from orchestrator.system.installed import Installation, InstallStore
from orchestrator.system.sandbox.runner import Sandbox, SandboxedFolder
from orchestrator.toolchains import commands as shell_commands
from orchestrator.toolchains.model import SetupCommand
from orchestrator.toolchains.registry import INSTALLED_PACKAGES, PROGRAM_FOLDERS

# Below the range that Linux hands out by itself.
_FIRST_PORT, _PORTS_EACH, _PORT_RANGES = 20_000, 20, 600
_NOTHING_INSTALLED = Installation(origin="", paths=[], naming_origin=[])


class SetupFailure(NamedTuple):
    """The set-up command that failed, and how."""

    command: SetupCommand
    result: processes.ProcessResult


@dataclass
class SetupResources:
    """What every `WorktreeSetup` of a workspace shares."""

    repository: Repository
    pool: WorktreePool
    sandbox: Sandbox
    copies: Copies
    planner: CheckPlanner
    installs: InstallStore
    tools_folder: Path
    time_limit: float
    install_locks: dict[str, threading.Lock] = field(default_factory=lambda: defaultdict(threading.Lock))
    failed_installs: dict[str, tuple[float, SetupFailure]] = field(default_factory=dict)
    """By key, when the last install failed. Those who were waiting for it do not each try it again."""


class WorktreeSetup:
    """Hands out worktrees, sets the project up in them, and runs commands in their sandbox.

    Dependencies are installed once for each set of manifests, in a clean room, and copied from there.
    """

    def __init__(self, resources: SetupResources, stop: threading.Event) -> None:
        self.mask = resources.copies.mask
        self._resources = resources
        self._repository = resources.repository
        self._pool = resources.pool
        self._sandbox = resources.sandbox
        self._copies = resources.copies
        self._installs = resources.installs
        self._stop = stop

    @contextmanager
    def use(self, owner: str | None, commit: Commit, editing: str | None = None) -> Iterator[Worktree]:
        """The owner's worktree, showing `commit`; or as it was left, if the step `editing` began there."""
        with self._pool.use(owner, commit) as worktree:
            if not editing or worktree.notes.editing != editing:
                self._pool.rescue(worktree)
                worktree.show(commit)
            yield worktree

    def rescue_draft(self, ref: str) -> None:
        self._pool.rescue_draft(ref)

    def release(self, owner: str) -> None:
        self._pool.release(owner)

    def prepare(self, worktree: Worktree, commit: Commit, commands: Commands) -> None:
        """Set up an agent's worktree, unless it has been for these manifests. If that fails, the agent finds out."""
        notes, plan = worktree.notes, self._resources.planner.plan(commit, commands)
        notes.copied = self._copies.paths
        self._copies.put_into(worktree.path)
        self._admit(worktree, plan)
        files = self._repository.files(commit.tree)
        # An editable install records which top-level packages there are.
        packages = [path for path in files if path.endswith("/__init__.py") and path.count("/") == 1]
        wanted = hashlib.sha256(ascii((plan.install_key, plan.setup, packages)).encode()).hexdigest()
        is_untouched = notes.setup_used_by in (None, notes.owner) and notes.packages == _packages(worktree)
        notes.setup_used_by = notes.owner
        if not plan.setup or (notes.setup == wanted and is_untouched):
            return
        notes.setup = None
        with self.clean_room(commit) as room:
            installation = self._installation(room, plan)
        if isinstance(installation, Installation):
            # What an agent installed by hand, or a manifest no longer asks for, would mislead the next one.
            kept = {*notes.copied, *installation.paths, *(path.partition("/")[0] for path in files)}
            for name in INSTALLED_PACKAGES.keys() - kept:
                installed.remove(worktree.path / name)
            notes.setup = None if self._build(worktree, plan, installation) else wanted
        notes.provided = sorted({*notes.provided, *worktree.untracked()} - {*notes.copied, *files})
        worktree.show(commit)
        notes.ignored, notes.packages = worktree.ignored(), _packages(worktree)
        worktree.save_notes()

    def wipe(self, worktree: Worktree, commit: Commit) -> None:
        """Throw away all that an agent and set-up have made in a worktree."""
        worktree.restore(commit, kept=())
        worktree.notes.setup = None
        worktree.save_notes()

    def apply_sandbox(self, worktree: Worktree, commit: Commit, commands: Commands) -> None:
        """Let commands run in a worktree that an earlier run prepared."""
        self._admit(worktree, self._resources.planner.plan(commit, commands))

    def clean_room(self, commit: Commit) -> AbstractContextManager[Worktree]:
        return self._pool.clean_room(commit)

    def prepare_clean_room(self, room: Worktree, plan: CheckPlan, commit: Commit) -> SetupFailure | None:
        """Leave nothing in the room but `commit`, the `copy` files, and what the plan's set-up makes."""
        installation = self._installation(room, plan)
        if isinstance(installation, SetupFailure):
            return installation
        self._restore(room, plan, commit, installation.paths)
        return self._build(room, plan, installation)

    def variables(self, worktree: Worktree, plan: CheckPlan) -> dict[str, str]:
        """Give commands in the worktree their own ports, and the worktree's own programs and code."""
        name = worktree.path.name
        place = zlib.crc32(os.fsencode(self._pool.folder)) + 2 * int(name[1:]) + int(name.startswith("w"))
        port = _FIRST_PORT + _PORTS_EACH * (place % _PORT_RANGES)
        env = {"ORCHESTRATE_PORTS": f"{port}-{port + _PORTS_EACH - 1}"}
        if not plan.without_port:
            env["PORT"] = str(port)
        own_programs = [str(worktree.path / folder) for folder in PROGRAM_FOLDERS]
        users_path = os.environ.get("PATH", os.defpath)
        env["PATH"] = os.pathsep.join((*own_programs, users_path, str(self._resources.tools_folder)))
        if (worktree.path / ".venv").is_dir():
            env["VIRTUAL_ENV"] = str(worktree.path / ".venv")
        has_python = any(path.endswith(".py") for path in plan.top.files)
        if has_python and (roots := pythons.import_roots(self._repository.root, plan.command)):
            # The user's editable install would have the tests import their checkout. Ours goes first.
            ours = [str(worktree.path / root.relative_to(self._repository.root)) for root in roots]
            env["PYTHONPATH"] = os.pathsep.join((*ours, *filter(None, [os.environ.get("PYTHONPATH")])))
        return env

    def run(
        self,
        worktree: Worktree,
        command: str,
        variables: Mapping[str, str] | None = None,
        installs: bool = False,
        tokens: bool = False,
    ) -> processes.ProcessResult:
        """A failure anywhere in a pipe fails the command. One that `installs` gets the user's package caches."""
        worktree.touched()
        seconds = self._resources.time_limit
        done = self._sandbox.run(
            f"set -o pipefail; {command}",
            worktree.path,
            seconds,
            self._stop,
            setup=installs,
            tokens=tokens,
            env=variables,
        )
        late = f"\nStopped after {seconds / 60:g} minutes (limits.test_minutes)." if done.timed_out else ""
        return processes.ProcessResult(done.code, self.mask(done.output) + late, done.timed_out)

    def _installation(self, room: Worktree, plan: CheckPlan) -> Installation | SetupFailure:
        """The plan's dependencies from the store, after installing them in `room` if they are not there."""
        installs, key = [each for each in plan.setup if each.only_dependencies], plan.install_key
        if not installs:
            return _NOTHING_INSTALLED
        asked_at = time.monotonic()
        with self._resources.install_locks[key]:
            if installation := self._installs.get(key):
                return installation
            failed_at, failure = self._resources.failed_installs.get(key, (0.0, None))
            if failure and failed_at > asked_at:
                return failure
            self._restore(room, plan, plan.commit, [])
            if failure := self._run_setup(room, plan, installs):
                self._resources.failed_installs[key] = time.monotonic(), failure
                return failure
            return self._installs.take(key, room.path, room.dependency_folders())

    def _restore(self, room: Worktree, plan: CheckPlan, commit: Commit, dependencies: list[str]) -> None:
        room.notes.copied = self._copies.paths
        room.restore(commit, [*dependencies, *self._copies.paths])
        installed.remove(room.scratch)
        room.scratch.mkdir()
        self._copies.restore_in(room.path)
        self._admit(room, plan)
        self._sandbox.forget_earlier_commands(room.path)

    def _build(self, worktree: Worktree, plan: CheckPlan, installation: Installation) -> SetupFailure | None:
        """Copy the dependencies in, and run the set-up that depends on the sources."""
        worktree.touched()
        if installation.paths:
            self._installs.copy_into(plan.install_key, installation, worktree.path)
            self._admit(worktree, plan)
        return self._run_setup(worktree, plan, (each for each in plan.setup if not each.only_dependencies))

    def _run_setup(
        self, worktree: Worktree, plan: CheckPlan, setup: Iterable[SetupCommand]
    ) -> SetupFailure | None:
        for command in setup:
            installs = command.only_dependencies or shell_commands.may_install(command.shell, plan.top)
            if installs and self._sandbox.has_tokens:
                run = partial(self._install, worktree, command.shell)
                done = setup_tokens.install(worktree, self._resources.planner, command.only_dependencies, run)
            else:
                done = self.run(worktree, command.shell, installs=installs)
            self._admit(worktree, plan)  # it may have made a virtual environment
            if done.code:
                return SetupFailure(command, done)
        return None

    def _install(
        self, worktree: Worktree, command: str, tokens: bool, variables: Mapping[str, str]
    ) -> processes.ProcessResult:
        return self.run(worktree, command, variables, installs=True, tokens=tokens)

    def _admit(self, worktree: Worktree, plan: CheckPlan) -> None:
        hooks = self._repository.hooks
        self._sandbox.admit(
            SandboxedFolder(
                worktree.path,
                worktree.scratch,
                worktree.home,
                # A new owner gets a new home, whose caches show the packages that were installed meanwhile.
                owner=f"{worktree.notes.owner or ''} {plan.install_key}",
                git_dir=worktree.git_dir,
                tracked=plan.top.files,
                env=self.variables(worktree, plan),
                # Husky's hooks are in `.husky/_`, and run the scripts in the folder above.
                read=[hooks.parent if hooks.name == "_" else hooks],
                commands=[*(each.shell for each in plan.setup), plan.command],
            )
        )


def _packages(worktree: Worktree) -> list[str]:
    globs = (f"{folder}/{glob}" for folder, glob in INSTALLED_PACKAGES.items())
    return sorted(path.name for glob in globs for path in worktree.path.glob(glob))
