"""Install a project's dependencies once for each set of manifests, and copy them into worktrees.

Only the download gets the user's package caches and tokens. It runs in an emptied clean room, with the user's own
code. Whatever can run an agent's code comes afterwards, with neither.
"""

import shlex
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from orchestrator.core.work import Commit
from orchestrator.pipeline.checks.planner import CheckPlan, CheckPlanner
from orchestrator.pipeline.setup import download_source
from orchestrator.pipeline.setup.download_source import DownloadSource
from orchestrator.pipeline.setup.shell import WorktreeShell
from orchestrator.system import installed, processes
from orchestrator.system.files import is_inside
from orchestrator.system.git.repository import Repository
from orchestrator.system.git.worktree import Worktree
from orchestrator.system.installed import Installation, InstallStore
from orchestrator.system.sandbox.runner import PackageAccess, Sandbox
from orchestrator.toolchains import commands as shell_commands
from orchestrator.toolchains import downloads, registry
from orchestrator.toolchains.model import SetupCommand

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
class InstallAttempts:
    """What lets threads share one install."""

    locks: dict[str, threading.Lock] = field(default_factory=lambda: defaultdict(threading.Lock))
    """By the key of the installation."""
    failures: dict[tuple[str, str], tuple[float, SetupFailure]] = field(default_factory=dict)
    """When the last install failed, so that those who waited for it do not each try again. An install runs the
    tree's own scripts, so this is by the tree as well as the key."""


class DependencyInstaller:
    """Runs the set-up commands of a plan of checks."""

    def __init__(
        self,
        repository: Repository,
        planner: CheckPlanner,
        sandbox: Sandbox,
        installs: InstallStore,
        attempts: InstallAttempts,
        shell: WorktreeShell,
        users_commit: Callable[[], Commit | None],
    ) -> None:
        self._users_commit = users_commit
        self._repository = repository
        self._planner = planner
        self._sandbox = sandbox
        self._installs = installs
        self._attempts = attempts
        self._shell = shell

    def installation(self, room: Worktree, plan: CheckPlan) -> Installation | SetupFailure:
        """The plan's dependencies from the store, after installing them in `room` if they are not there."""
        key = plan.install_key
        if not any(_may_install(each, plan) for each in plan.setup):
            return _NOTHING_INSTALLED
        asked_at = time.monotonic()
        with self._attempts.locks[key]:
            installation, *from_download = (
                self._installs.get(key + end) for end in ("", _CACHES, _DOWNLOADED)
            )
            if installation and all(from_download):
                return installation
            failed_at, failure = self._attempts.failures.get((key, plan.commit.tree), (0.0, None))
            if failure and failed_at > asked_at:
                return failure
            result = self._install_anew(room, plan)
            if isinstance(result, SetupFailure):
                self._attempts.failures[key, plan.commit.tree] = time.monotonic(), result
            return result

    def build(self, worktree: Worktree, plan: CheckPlan, installation: Installation) -> SetupFailure | None:
        """Copy the dependencies in, and run the set-up that depends on the sources."""
        worktree.touched()
        if installation.paths:
            self._installs.copy_into(plan.install_key, installation, worktree.path)
            self._shell.admit(worktree, plan)
        return self._run_setup(worktree, plan, (each for each in plan.setup if not each.only_dependencies))

    def _install_anew(self, room: Worktree, plan: CheckPlan) -> Installation | SetupFailure:
        """Download with the user's code. Unless the commit is the user's too, install it afterwards without tokens."""
        installs, _ = _installs_and_builds(plan)
        source = download_source.of(self._repository, plan.commit, self._users_commit())
        try:
            if source.users == plan.commit and not any(each.by_model for each in installs):
                return self._download_for_user(room, plan)
            is_exact = self._download_for_agent(room, plan, source)
        finally:
            self._sandbox.forget_everything(room.path)  # a tool may have saved its login at home
        if installs:
            self._shell.reset_room(room, plan, plan.commit, [])
            if is_exact:
                self._copy_downloaded(room, plan, plan.install_key)
        return self._run_setup(room, plan, installs) or self._keep_installed(room, plan)

    def _download_for_user(self, room: Worktree, plan: CheckPlan) -> Installation | SetupFailure:
        """The builds run too, so that the caches hold what they will need on later commits."""
        installs, builds = _installs_and_builds(plan)
        self._empty(room, plan, plan.commit)
        if failure := self._download(room, plan, installs):
            return failure
        installation = self._keep_installed(room, plan)
        if builds or self._sandbox.has_tokens:
            self._installs.copy_into(plan.install_key, installation, room.path)
        if (failure := self._download(room, plan, builds)) and not failure.command.by_model:
            return failure
        self._keep_downloaded(room, plan, with_packages=self._sandbox.has_tokens)
        return installation

    def _download_for_agent(self, room: Worktree, plan: CheckPlan, source: DownloadSource) -> bool:
        """True if it got just the packages that the agent's commit needs."""
        is_complete = self._download_lists(room, plan, source)
        if self._sandbox.has_tokens:
            # Set-up that only the agent's commit calls for, such as pytest for a first test, may quote its files.
            own = self._planner.plan(source.with_agents_lists or source.users, plan.stated).setup
            further = (each for each in plan.setup if each.only_dependencies and each not in own)
            self._download(room, plan, [replace(each, by_model=True) for each in further])
        # A package of the project's own was installed from the user's sources, so its copy may be out of date.
        manifests = filter(registry.is_manifest, plan.top.files)
        is_exact = is_complete and not any(any(registry.local_packages(plan.top, path)) for path in manifests)
        # With tokens the packages are kept as a last resort too, because pip cannot install from its cache alone.
        self._keep_downloaded(room, plan, with_packages=is_exact or self._sandbox.has_tokens)
        return is_exact

    def _download_lists(self, room: Worktree, plan: CheckPlan, source: DownloadSource) -> bool:
        """True if it got just what the agent's lists ask for. If not, the install may still fetch the rest."""
        if source.with_agents_lists:
            self._empty(room, plan, source.with_agents_lists)
            failure = self._download_commit(room, plan, source.with_agents_lists, without_code=True)
            if not failure or not self._sandbox.has_tokens:
                self._uninstall_removed(room, plan, source.with_agents_lists)
                return not failure
        self._empty(room, plan, source.users)
        users_key = self._planner.plan(source.users, plan.stated).install_key
        if self._installs.get(users_key):
            self._copy_downloaded(room, plan, users_key)
            self._copy_caches(room, users_key)
        else:
            self._download_commit(room, plan, source.users, without_code=False)
        self._uninstall_removed(room, plan, source.users)
        if source.with_agents_lists:  # it may have failed on a package of the user's, which is now built
            room.restore(source.with_agents_lists, [*room.dependency_folders(), *room.notes.copied])
            self._download_commit(room, plan, source.with_agents_lists, without_code=True)
        return False

    def _download_commit(
        self, room: Worktree, plan: CheckPlan, commit: Commit, without_code: bool
    ) -> SetupFailure | None:
        """Run the set-up of the commit that is in the room, and not the plan's, which may be an agent's."""
        installs, builds = _installs_and_builds(self._planner.plan(commit, plan.stated))
        return self._download(room, plan, [*installs, *builds], without_code)

    def _uninstall_removed(self, room: Worktree, plan: CheckPlan, installed_for: Commit) -> None:
        """Installing over the download would leave a package that the agent has removed, for the checks to find."""
        removed = downloads.removed_names(self._planner.top(installed_for.tree), plan.top)
        for folder in room.dependency_folders() if removed else []:
            for pattern, uninstall in downloads.UNINSTALLERS.items():
                present = {downloads.installed_name(path.name) for path in (room.path / folder).glob(pattern)}
                names = sorted(removed & present)
                if names and self._shell.run(room, shlex.join([*uninstall, f"./{folder}", *names])).code:
                    installed.remove(room.path / folder)

    def _download(
        self, room: Worktree, plan: CheckPlan, commands: Iterable[SetupCommand], without_code: bool = False
    ) -> SetupFailure | None:
        """Run commands with the user's caches and tokens. The room must hold nothing that an agent wrote."""
        for command in commands:
            line = downloads.plain_installs(command.shell) if command.by_model else command.shell
            if line:
                self._shell.admit(room, plan)
                variables = downloads.WITHOUT_CODE if without_code or command.by_model else {}
                if variables:  # an older uv on the user's PATH would ignore them
                    variables = {**variables, "PATH": self._shell.search_path(room, our_tools_first=True)}
                not_shared = () if command.only_dependencies else registry.SLOW_TO_LINK
                access = PackageAccess(is_download=True, not_shared=not_shared)
                if (done := self._shell.run(room, line, variables, access)).code:
                    return SetupFailure(command, done)
        return None

    def _keep_installed(self, room: Worktree, plan: CheckPlan) -> Installation:
        has_installs = any(each.only_dependencies for each in plan.setup)
        return self._installs.take(
            plan.install_key, room.path, room.dependency_folders() if has_installs else []
        )

    def _keep_downloaded(self, room: Worktree, plan: CheckPlan, with_packages: bool) -> None:
        caches = [path for path in registry.SLOW_TO_LINK if is_inside(room.home / path, room.home)]
        self._installs.take(
            plan.install_key + _CACHES, room.home, [p for p in caches if (room.home / p).is_dir()]
        )
        folders = room.dependency_folders() if with_packages else []
        kept = [path for path in folders if not set(path.split("/")) & set(registry.REINSTALLED_FOLDERS)]
        self._installs.take(plan.install_key + _DOWNLOADED, room.path, kept)

    def _copy_downloaded(self, worktree: Worktree, plan: CheckPlan, key: str) -> None:
        if downloaded := self._installs.get(key + _DOWNLOADED):
            self._installs.copy_into(key + _DOWNLOADED, downloaded, worktree.path)
            self._shell.admit(worktree, plan)

    def _copy_caches(self, worktree: Worktree, key: str) -> None:
        if caches := self._installs.get(key + _CACHES):
            self._installs.copy_into(key + _CACHES, caches, self._sandbox.home_for_owner(worktree.path))

    def _empty(self, room: Worktree, plan: CheckPlan, commit: Commit) -> None:
        self._shell.reset_room(room, plan, commit, [])
        self._sandbox.forget_everything(room.path)

    def _run_setup(
        self, worktree: Worktree, plan: CheckPlan, setup: Iterable[SetupCommand]
    ) -> SetupFailure | None:
        for command in setup:
            if _may_install(command, plan):
                done = self._install_from_caches(worktree, plan, command)
            else:
                done = self._shell.run(worktree, command.shell)
            self._shell.admit(worktree, plan)  # it may have made a virtual environment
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
        run = partial(self._shell.run, worktree, command.shell)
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


def _may_install(command: SetupCommand, plan: CheckPlan) -> bool:
    return command.only_dependencies or shell_commands.may_install(command.shell, plan.top)


def _installs_and_builds(plan: CheckPlan) -> tuple[list[SetupCommand], list[SetupCommand]]:
    """The commands that only install dependencies; and the others, up to the last that may install any."""
    numbers = (number for number, each in enumerate(plan.setup, 1) if _may_install(each, plan))
    builds = [each for each in plan.setup[: max(numbers, default=0)] if not each.only_dependencies]
    return [each for each in plan.setup if each.only_dependencies], builds
