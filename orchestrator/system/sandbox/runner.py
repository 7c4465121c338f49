"""Run agents' shells, set-up and checks in the sandbox."""

import os
import shlex
import shutil
import sys
import threading
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path

from orchestrator.core import config
from orchestrator.system import files, installed, processes
from orchestrator.system.sandbox import (
    base_policy,
    enforcers,
    home,
    installations,
    private_repository,
    refusals,
    sandbox_exec,
    variables,
)
from orchestrator.system.sandbox.policy import HIDDEN, READ, WRITE, Policy, file_name
from orchestrator.system.sandbox.user_settings import UserSettings, has_tokens_in_home_folder
from orchestrator.toolchains.home_files import HomeFiles, PackageCache
from orchestrator.toolchains.registry import FIXED_VARIABLES, SOUGHT_UPWARDS, home_files_in_use

BASH = shutil.which("bash") or "/bin/sh"
_SANDBOX_EXEC = (sys.executable, "-IS", "-Xutf8", sandbox_exec.__file__)


@dataclass(frozen=True)
class SandboxedFolder:
    """A folder that commands may work in, with all that they get there."""

    path: Path
    scratch: Path
    """Its TMPDIR."""
    home: Path
    """Its HOME. Set-up leaves things there that builds need, so it must last as long as the installed packages."""
    owner: str = ""
    """When this changes, all that was written to the home folder since set-up is removed."""
    dependencies: str = ""
    """When this changes, the home folder is emptied, so that its caches show the packages downloaded meanwhile."""
    git_dir: Path | None = None
    """Its git folder, if it is a linked worktree."""
    tracked: Collection[str] = ()
    """The project's files, which show the toolchains whose caches it needs."""
    env: Mapping[str, str] = field(default_factory=dict)
    read: Sequence[Path] = ()
    hidden: Sequence[Path] = ()
    """To be hidden even where a folder above is readable."""
    commands: Sequence[str] = ()
    """The project's commands. A program that one names by its full path is readable, like those on PATH."""


@dataclass(frozen=True)
class PackageAccess:
    """What a command gets of the user's packages, beyond reading those that builds use in place."""

    is_setup: bool = True
    linked: Sequence[PackageCache] = ()
    """The private caches that are made anew for it, from read-only links to the user's."""
    is_download: bool = False
    """It may write to the user's caches and has their tokens, so it must run nothing that an agent wrote."""
    not_shared: Collection[str] = ()
    """The paths of the caches that stay private even in a download."""


NO_SETUP = PackageAccess(is_setup=False)


class Sandbox:
    """Runs commands under a policy for each folder. Safe to share between threads.

    Only the download gets the user's package caches and tokens. What any other command writes to a cache stays
    in its folder's private home.
    """

    def __init__(
        self,
        run_folder: Path,
        settings: config.SandboxSettings,
        checkout: Path,
        hidden: Iterable[Path] = (),
    ) -> None:
        """`hidden` paths stay hidden whatever the settings open above them, and so does `run_folder`."""
        self.enforcer = enforcers.strongest() if settings.enabled else None
        self.provider_keys: set[str] = set()
        """Variables that hold the user's provider keys, whatever they are called."""
        self.hidden = list(hidden)
        self.user_settings = UserSettings(checkout)
        self.shell = run_folder / "bash"
        """The program that OpenCode runs shell commands through. OpenCode picks a syntax by its name."""
        self._settings = settings
        self._checkout = checkout
        self._opened = base_policy.opened_by_user(settings, checkout)
        self._state = run_folder / "sandbox"
        self._state.mkdir(parents=True, exist_ok=True)
        self._folders: dict[Path, SandboxedFolder] = {}
        self._base: Policy | None = None
        self._home_links: dict[str, Path] = {}
        self._lock = threading.Lock()
        command = shlex.join([*_SANDBOX_EXEC, "shell", str(self._state), BASH])
        files.write_text(self.shell, f'#!/bin/sh\nexec {command} "$@"\n', mode=0o700)

    @cached_property
    def has_tokens(self) -> bool:
        """Whether a command with the package managers' tokens gets anything that one without them does not."""
        settings = self.user_settings
        inherited = partial(variables.inherited, self._settings.env, (), settings.variables_named())
        return (
            inherited(True) != inherited(False)
            or settings.git_config(with_logins=True) != settings.git_config(with_logins=False)
            or any(map(settings.has_tokens, home.SETTINGS))
            or any(home.users_path(name).exists() for name in home.LOGINS)
        )

    def admit(self, folder: SandboxedFolder) -> None:
        """Say what commands in a folder get from now on."""
        self._folders[folder.path] = folder

    def hides_settings_above_worktrees(self) -> bool:
        """Landlock cannot hide that a file exists. Yarn and cargo stop at one above them that they cannot read."""
        is_landlock = self.enforcer is not None and self.enforcer.name == "landlock"
        return is_landlock and any(map(has_tokens_in_home_folder, SOUGHT_UPWARDS))

    @contextmanager
    def agent_shell(self, directory: Path, readable: Sequence[Path] = ()) -> Iterator[None]:
        """While this lasts, `shell` runs commands in the admitted folder that holds `directory`."""
        folder = next(
            self._folders[each] for each in (directory, *directory.parents) if each in self._folders
        )
        policy = self._policy(folder, readable, NO_SETUP)
        policy.server_folder = str(directory)
        policy.server_socket = str(self._state / os.urandom(4).hex())
        saved = self._state / file_name(folder.path)
        policy.save(str(saved))
        try:
            yield
        finally:
            for path in (saved, Path(policy.server_socket), Path(f"{policy.server_socket}.log")):
                path.unlink(missing_ok=True)
            private_repository.stop_using(policy)

    def run(
        self,
        command: str,
        directory: Path,
        seconds: float,
        stop: threading.Event,
        *,
        access: PackageAccess = NO_SETUP,
        env: Mapping[str, str] | None = None,
    ) -> processes.ProcessResult:
        """Run a check or a set-up command in an admitted folder.

        If it fails because the sandbox refused something, the output ends with the setting that would allow it.
        """
        folder = self._folders[directory]
        policy = self._policy(folder, (), access)
        policy.variables |= env or {}
        saved = self._state / os.urandom(8).hex()
        try:
            policy.save(str(saved))
            private_repository.use(policy)
            argv = [*_SANDBOX_EXEC, "run", str(saved), BASH, "-c", command]
            done = processes.run(argv, directory, seconds, stop=stop)
        finally:
            saved.unlink(missing_ok=True)
            private_repository.stop_using(policy)
            if access.is_setup:
                self._after_setup(folder, access)
        advice = refusals.explain(done.output[-50_000:], policy, failed=True) if done.code else ""
        return processes.ProcessResult(done.code, done.output + advice, done.timed_out)

    def forget_earlier_commands(self, directory: Path) -> None:
        """Remove what an admitted folder's commands left in /tmp and at home, apart from the tools' caches."""
        folder = self._folders[directory]
        home.PrivateHome(folder.home).keep_only_caches()
        installed.remove(self._private_tmp(folder))

    def forget_everything(self, directory: Path) -> None:
        """Empty an admitted folder's /tmp and home."""
        folder = self._folders[directory]
        home.PrivateHome(folder.home).empty()
        installed.remove(self._private_tmp(folder))

    def home_for_owner(self, directory: Path) -> Path:
        """An admitted folder's home, cleared of what its next command would clear. What is put there now stays."""
        folder = self._folders[directory]
        home.PrivateHome(folder.home).hand_to(folder.owner, folder.dependencies)
        return folder.home

    def keep_nothing_for_next_owner(self, directory: Path) -> None:
        """Have an admitted folder's home emptied when its owner changes, even of what set-up left there."""
        home.PrivateHome(self._folders[directory].home).forget_end_of_setup()

    def _private_tmp(self, folder: SandboxedFolder) -> Path:
        return self._state / f"tmp-{hash((folder.path, folder.owner, folder.dependencies)):x}"

    def _after_setup(self, folder: SandboxedFolder, access: PackageAccess) -> None:
        private = home.PrivateHome(folder.home)
        private.remove_caches(cache for cache in access.linked if not cache.used_in_place)
        # A hard link cannot be made from a read-only cache, nor with bubblewrap from another mount.
        if not self.enforcer or (access.is_download and self.enforcer.name != "bubblewrap"):
            home.copy_hard_links(folder.path)
            home.copy_hard_links(folder.home)
        private.note_end_of_setup()

    def _policy(self, folder: SandboxedFolder, readable: Sequence[Path], access: PackageAccess) -> Policy:
        """Build the policy, and make the private home match it."""
        with self._lock:
            if self._base is None:
                self._base = base_policy.build(self.enforcer, self._checkout, self.user_settings, self._state)
                self._home_links = home.links_to(self._base, [path for path, _ in self._opened])
            policy = self._base.copy()
        policy.folder = str(folder.path)
        in_settings = self.user_settings.variables_named()
        policy.variables, policy.withheld = variables.inherited(
            self._settings.env, self.provider_keys, in_settings, access.is_download
        )
        if self.enforcer:
            variables.move_home(policy.variables, folder.home, folder.scratch, folder.path, folder.tracked)
            toolchains = home_files_in_use(folder.tracked)
            self._add_rules(policy, folder, readable)
            if self.enforcer.name != "bubblewrap":  # which has a private /tmp
                for path in (Path(path) for toolchain in toolchains for path in toolchain.fixed_temp):
                    path.mkdir(exist_ok=True)
                    if not path.is_symlink():  # another account could have planted one
                        policy.set_rule(path, WRITE)
            if access.is_download:
                self._prepare_for_download(policy, folder, toolchains, access.not_shared)
            else:
                self._prepare_with_own_caches(policy, folder, toolchains, access.linked)
            policy.set_rule(folder.home, WRITE)
        else:
            policy.variables |= variables.against_pushing()
        policy.variables |= dict.fromkeys(("TMPDIR", "TMP", "TEMP"), str(folder.scratch))
        policy.variables |= FIXED_VARIABLES
        policy.variables |= {"GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0", **folder.env}
        policy.variables.setdefault("CI", "true")
        return policy

    def _add_rules(self, policy: Policy, folder: SandboxedFolder, readable: Sequence[Path]) -> None:
        writable = (folder.path, folder.scratch, folder.home)
        # A link that an agent has made must not widen what it may read.
        entries = map(Path, {*folder.env.get("PATH", "").split(os.pathsep)} - {*os.get_exec_path()})
        outside = [entry for entry in entries if not any(map(entry.is_relative_to, writable))]
        named = (Path(word.strip("'\";()")) for command in folder.commands for word in command.split())
        programs = [
            path for path in named if path.is_absolute() and not any(map(path.is_relative_to, writable))
        ]
        needed = [path for entry in outside for path in installations.for_path_entry(entry)]
        needed += [path for program in programs for path in installations.for_program(program)]
        if folder.git_dir:
            policy.git_dir = str(folder.git_dir)
            policy.git_config = self.user_settings.repository_config()
            needed += map(Path, private_repository.borrowed(policy.git_dir))
        for path in dict.fromkeys(needed):
            policy.set_rule(path, READ)
        for path in self.hidden:
            policy.set_rule(path, HIDDEN)
        for path in {*readable, *folder.read} - {self._checkout}:
            policy.set_rule(path, READ)
        for path, access in self._opened:
            policy.set_rule(path, access)
        for path in folder.hidden:
            policy.set_rule(path, HIDDEN)
        for path in (folder.path, folder.scratch):
            policy.set_rule(path, WRITE)
        policy.private_tmp = str(self._private_tmp(folder))

    def _prepare_for_download(
        self,
        policy: Policy,
        folder: SandboxedFolder,
        toolchains: list[HomeFiles],
        not_shared: Collection[str],
    ) -> None:
        shared = {
            name: path
            for name, path in home.shared_for_download(toolchains).items()
            if name not in not_shared
        }
        with_tokens = {name: home.users_path(name) for name in (*home.SETTINGS, *home.LOGINS)}
        with_tokens = {name: path for name, path in with_tokens.items() if os.path.isfile(path)}
        with_tokens[home.GIT_CONFIG] = git_config = self._state / "gitconfig"
        with self._lock:  # Landlock's rule for a running download would not cover a replacement of the file
            if not git_config.exists():
                files.write_text(git_config, self.user_settings.git_config(with_logins=True))
        private = home.PrivateHome(folder.home)
        private.hand_to(folder.owner, folder.dependencies)
        private.prepare("download", {**self._home_links, **with_tokens, **shared}, {}, ())
        for paths, access in ((with_tokens.values(), READ), (shared.values(), WRITE)):
            for path in paths:
                policy.set_rule(path, access)

    def _prepare_with_own_caches(
        self,
        policy: Policy,
        folder: SandboxedFolder,
        toolchains: list[HomeFiles],
        anew: Sequence[PackageCache],
    ) -> None:
        caches = [*anew, *(cache for each in toolchains for cache in each.caches if cache.used_in_place)]
        private = home.PrivateHome(folder.home)
        private.hand_to(folder.owner, folder.dependencies)
        private.remove_caches(anew)
        state = ascii((self._state, [cache.path for cache in caches]))
        if anew or not private.is_prepared_for(state):
            private.prepare(state, self._home_links, self.user_settings.without_tokens(), caches)
        for path in (home.users_path(cache.path) for cache in caches):
            if policy.access(os.path.realpath(path)) == HIDDEN:
                policy.set_rule(path, READ)
