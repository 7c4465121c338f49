"""Make a worktree ready for work: its files, its dependencies and its sandbox."""

import hashlib
import os
import threading
import time
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

from orchestrator.core.work import Commands, Commit
from orchestrator.pipeline import download_source
from orchestrator.pipeline.checks.planner import CheckPlan, CheckPlanner
from orchestrator.pipeline.download_source import DownloadSource
from orchestrator.system import installed, processes
from orchestrator.system.copies import Copies
from orchestrator.system.files import is_inside
from orchestrator.system.git.repository import Repository
from orchestrator.system.git.worktree import Worktree
from orchestrator.system.git.worktree_pool import WorktreePool
from orchestrator.system.installed import Installation, InstallStore
from orchestrator.system.sandbox.runner import NO_SETUP, PackageAccess, Sandbox, SandboxedFolder
from orchestrator.toolchains import commands as shell_commands
from orchestrator.toolchains import downloads, registry
from orchestrator.toolchains.model import SetupCommand

# Below the range that Linux hands out by itself.
_FIRST_PORT, _PORTS_EACH, _PORT_RANGES = 20_000, 20, 600
_NOTHING_INSTALLED = Installation(origin="", paths=[], naming_origin=[])
# Beside each installation, the store has the dependency folders and the small caches that its download made.
_DOWNLOADED, _CACHES = "-downloaded", "-caches"
_WITHOUT_TOKENS = (
    "\n[sandbox] This command had no package tokens, because it can run code that an agent wrote. They serve only "
    "to download packages beforehand. A private package that comes as source or from git must be built, so only "
    "the user can add one, by committing that change in their checkout. If set-up needs a token for more, the user "
    "can add its file to `sandbox.read`, or its variable to `sandbox.env`, in .skillful/config.yaml.\n"
)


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

    Dependencies are installed once for each set of manifests, in a clean room, and copied from there. Only the
    download gets the user's package caches and tokens, and it runs in an emptied room with the user's own code.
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
        recorded = registry.recorded_by_install(files)
        wanted = hashlib.sha256(ascii((plan.install_key, plan.setup, recorded)).encode()).hexdigest()
        is_untouched = notes.setup_used_by in (None, notes.owner) and notes.packages == _packages(worktree)
        has_draft = notes.owner is not None and notes.setup_used_by == notes.owner
        notes.setup_used_by = notes.owner
        if not plan.setup or (notes.setup == wanted and is_untouched):
            return
        notes.setup = None
        with self.clean_room(commit) as room:
            installation = self._installation(room, plan)
        if isinstance(installation, Installation):
            # What an agent installed by hand, or a manifest no longer asks for, would mislead the next one.
            kept = {*notes.copied, *installation.paths, *(path.partition("/")[0] for path in files)}
            for name in registry.INSTALLED_PACKAGES.keys() - kept:
                installed.remove(worktree.path / name)
            notes.setup = None if self._build(worktree, plan, installation) else wanted
        if has_draft:  # this set-up ran the task's own code
            self._sandbox.keep_nothing_for_next_owner(worktree.path)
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
        env["PATH"] = self._search_path(worktree)
        folders = {variable: worktree.path / name for variable, name in registry.FOLDER_VARIABLES.items()}
        env |= {variable: str(folder) for variable, folder in folders.items() if folder.is_dir()}
        # The user's editable install would have the tests import their checkout. Ours goes first.
        for variable, roots in registry.users_imports(plan.top, str(self._repository.root), plan.command):
            ours = [str(worktree.path / root) for root in roots]
            env[variable] = os.pathsep.join((*ours, *filter(None, [os.environ.get(variable)])))
        return env

    def run(
        self,
        worktree: Worktree,
        command: str,
        variables: Mapping[str, str] | None = None,
        access: PackageAccess = NO_SETUP,
    ) -> processes.ProcessResult:
        """A failure anywhere in a pipe fails the command."""
        worktree.touched()
        seconds = self._resources.time_limit
        done = self._sandbox.run(
            f"set -o pipefail; {command}", worktree.path, seconds, self._stop, access=access, env=variables
        )
        late = f"\nStopped after {seconds / 60:g} minutes (limits.test_minutes)." if done.timed_out else ""
        return processes.ProcessResult(done.code, self.mask(done.output) + late, done.timed_out)

    def _installation(self, room: Worktree, plan: CheckPlan) -> Installation | SetupFailure:
        """The plan's dependencies from the store, after installing them in `room` if they are not there."""
        key = plan.install_key
        if not any(_may_install(each, plan) for each in plan.setup):
            return _NOTHING_INSTALLED
        asked_at = time.monotonic()
        with self._resources.install_locks[key]:
            installation, *from_download = (
                self._installs.get(key + end) for end in ("", _CACHES, _DOWNLOADED)
            )
            if installation and all(from_download):
                return installation
            failed_at, failure = self._resources.failed_installs.get(key, (0.0, None))
            if failure and failed_at > asked_at:
                return failure
            result = self._install_anew(room, plan)
            if isinstance(result, SetupFailure):
                self._resources.failed_installs[key] = time.monotonic(), result
            return result

    def _install_anew(self, room: Worktree, plan: CheckPlan) -> Installation | SetupFailure:
        """Download with the user's code. Unless the commit is the user's too, install it afterwards without tokens."""
        last = max(number for number, each in enumerate(plan.setup) if _may_install(each, plan))
        installs = [each for each in plan.setup if each.only_dependencies]
        builds = [each for each in plan.setup[: last + 1] if not each.only_dependencies]
        source = download_source.of(self._repository, plan.commit)
        if source.users == plan.commit and not any(each.by_model for each in installs):
            return self._install_for_user(room, plan, installs, builds)
        is_complete = self._download_for_agent(room, plan, source, [*installs, *builds])
        # A package of the project's own was installed from the user's sources, so its copy may be out of date.
        manifests = list(filter(registry.is_manifest, plan.top.files))
        has_local_packages = any(any(registry.local_packages(plan.top, path)) for path in manifests)
        self._keep_downloaded(room, plan, is_useful=is_complete and not has_local_packages)
        if installs:
            self._restore(room, plan, plan.commit, [])
            self._copy_downloaded(room, plan, plan.install_key)
        return self._run_setup(room, plan, installs) or self._keep_installed(room, plan)

    def _install_for_user(
        self, room: Worktree, plan: CheckPlan, installs: list[SetupCommand], builds: list[SetupCommand]
    ) -> Installation | SetupFailure:
        """The builds run too, so that the caches hold what they will need on later commits."""
        self._empty(room, plan, plan.commit)
        if failure := self._download(room, plan, installs):
            return failure
        installation = self._keep_installed(room, plan)
        if builds or self._sandbox.has_tokens:
            self._installs.copy_into(plan.install_key, installation, room.path)
        if (failure := self._download(room, plan, builds)) and not failure.command.by_model:
            return failure
        self._keep_downloaded(room, plan, is_useful=False)
        return installation

    def _download_for_agent(
        self, room: Worktree, plan: CheckPlan, source: DownloadSource, commands: Sequence[SetupCommand]
    ) -> bool:
        """True if it got just what the agent's lists ask for. If not, the install may still fetch the rest."""
        if source.with_agents_lists:
            self._empty(room, plan, source.with_agents_lists)
            failure = self._download(room, plan, commands, without_code=True)
            if not failure or not self._sandbox.has_tokens:
                return not failure
        self._empty(room, plan, source.users)
        users_key = self._resources.planner.install_key(source.users, plan.setup)
        if self._installs.get(users_key):
            self._copy_downloaded(room, plan, users_key)
            self._copy_caches(room, users_key)
        else:
            self._download(room, plan, commands)
        if source.with_agents_lists:  # it may have failed on a package of the user's, which is now built
            room.restore(source.with_agents_lists, [*room.dependency_folders(), *self._copies.paths])
            self._download(room, plan, commands, without_code=True)
        return False

    def _download(
        self, room: Worktree, plan: CheckPlan, commands: Iterable[SetupCommand], without_code: bool = False
    ) -> SetupFailure | None:
        """Run commands with the user's caches and tokens. The room must hold nothing that an agent wrote."""
        for command in commands:
            line = downloads.plain_installs(command.shell) if command.by_model else command.shell
            if line:
                self._admit(room, plan)
                variables = downloads.WITHOUT_CODE if without_code or command.by_model else {}
                if variables:  # an older uv on the user's PATH would ignore them
                    variables = {**variables, "PATH": self._search_path(room, our_tools_first=True)}
                not_shared = () if command.only_dependencies else registry.SLOW_TO_LINK
                access = PackageAccess(is_download=True, not_shared=not_shared)
                if (done := self.run(room, line, variables, access)).code:
                    return SetupFailure(command, done)
        return None

    def _keep_installed(self, room: Worktree, plan: CheckPlan) -> Installation:
        has_installs = any(each.only_dependencies for each in plan.setup)
        return self._installs.take(
            plan.install_key, room.path, room.dependency_folders() if has_installs else []
        )

    def _keep_downloaded(self, room: Worktree, plan: CheckPlan, is_useful: bool) -> None:
        """With tokens the dependency folders are always kept, because pip cannot install from its cache alone."""
        caches = [path for path in registry.SLOW_TO_LINK if is_inside(room.home / path, room.home)]
        self._installs.take(
            plan.install_key + _CACHES, room.home, [p for p in caches if (room.home / p).is_dir()]
        )
        folders = room.dependency_folders() if is_useful or self._sandbox.has_tokens else []
        kept = [path for path in folders if not set(path.split("/")) & set(registry.REINSTALLED_FOLDERS)]
        self._installs.take(plan.install_key + _DOWNLOADED, room.path, kept)

    def _copy_downloaded(self, worktree: Worktree, plan: CheckPlan, key: str) -> None:
        if downloaded := self._installs.get(key + _DOWNLOADED):
            self._installs.copy_into(key + _DOWNLOADED, downloaded, worktree.path)
            self._admit(worktree, plan)

    def _copy_caches(self, worktree: Worktree, key: str) -> None:
        if caches := self._installs.get(key + _CACHES):
            self._installs.copy_into(key + _CACHES, caches, self._sandbox.home_for_owner(worktree.path))

    def _empty(self, room: Worktree, plan: CheckPlan, commit: Commit) -> None:
        self._restore(room, plan, commit, [])
        self._sandbox.forget_everything(room.path)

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
            if _may_install(command, plan):
                done = self._install_from_caches(worktree, plan, command)
            else:
                done = self.run(worktree, command.shell)
            self._admit(worktree, plan)  # it may have made a virtual environment
            if done.code:
                return SetupFailure(command, done)
        return None

    def _install_from_caches(
        self, worktree: Worktree, plan: CheckPlan, command: SetupCommand
    ) -> processes.ProcessResult:
        """Run a command with no tokens, and with read-only links to the packages that were downloaded."""
        # uv reuses the download's build of a local package, from the user's sources, unless its manifest is newer.
        for manifest in (worktree.path / path for path in plan.top.files if registry.is_manifest(path)):
            if manifest.is_file() and is_inside(manifest, worktree.path):
                manifest.touch()
        run = partial(self.run, worktree, command.shell)
        caches = shell_commands.package_caches(command.shell, plan.top)
        linked = [cache for cache in caches if not cache.is_slow_to_link]
        self._copy_caches(worktree, plan.install_key)
        done = run(downloads.WITH_LINKED_CACHES, PackageAccess(linked=linked))
        if not done.code or done.timed_out:
            return done
        if self._sandbox.has_tokens:
            self._copy_downloaded(worktree, plan, plan.install_key)
            in_use = registry.home_files_in_use(plan.top.files)
            from_all_caches = PackageAccess(linked=[cache for each in in_use for cache in each.caches])
            again = run(downloads.WITH_LINKED_CACHES | downloads.OFFLINE, from_all_caches)
            done = processes.ProcessResult(done.code, done.output + _WITHOUT_TOKENS) if again.code else again
        if done.code and linked:
            again = run({}, PackageAccess())  # the package manager may have had to write through a link
            return done if again.code else again
        return done

    def _search_path(self, worktree: Worktree, our_tools_first: bool = False) -> str:
        own_programs = [str(worktree.path / folder) for folder in registry.PROGRAM_FOLDERS]
        users, ours = os.environ.get("PATH", os.defpath), str(self._resources.tools_folder)
        return os.pathsep.join(
            (ours, *own_programs, users) if our_tools_first else (*own_programs, users, ours)
        )

    def _admit(self, worktree: Worktree, plan: CheckPlan) -> None:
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


def _may_install(command: SetupCommand, plan: CheckPlan) -> bool:
    return command.only_dependencies or shell_commands.may_install(command.shell, plan.top)


def _packages(worktree: Worktree) -> list[str]:
    globs = (f"{folder}/{glob}" for folder, glob in registry.INSTALLED_PACKAGES.items())
    return sorted(path.name for glob in globs for path in worktree.path.glob(glob))
