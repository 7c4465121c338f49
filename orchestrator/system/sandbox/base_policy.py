"""The rules that are the same for every folder of a run."""

import os
from collections.abc import Iterator
from pathlib import Path

from orchestrator.core import config
from orchestrator.core.errors import Misconfigured
from orchestrator.system import app_folders, reaper
from orchestrator.system.sandbox import home, installations, sandbox_exec, seatbelt, variables
from orchestrator.system.sandbox.enforcers import Enforcer
from orchestrator.system.sandbox.policy import CONNECT, HIDDEN, READ, WRITE, Policy
from orchestrator.system.sandbox.user_settings import UserSettings, has_tokens_in_home_folder
from orchestrator.toolchains.registry import HOME_FILES, SOUGHT_UPWARDS

_UMASK = os.umask(0o077)
os.umask(_UMASK)

# Nothing allows these by default. They are listed so that they stay hidden under `sandbox.read: ["~"]`.
_CREDENTIALS = """
    .ssh .gnupg .password-store .vault-token .aws .azure .kube .oci .docker .terraform.d .claude.json
    .claude/.credentials.json .codex/auth.json .gemini/oauth_creds.json Library/Keychains .config/gcloud
    .config/gh .config/hub .config/glab-cli .config/doctl .config/github-copilot .local/share/keyrings
"""


def build(enforcer: Enforcer | None, checkout: Path, settings: UserSettings, run_state: Path) -> Policy:
    policy = Policy(enforcer.name if enforcer else None, "")
    policy.umask = _UMASK
    policy.passed_on_prefix = reaper.MARKER_PREFIX
    policy.user_home = str(Path.home())
    if not enforcer:
        return policy
    policy.enforcer_program = enforcer.program
    for path in installations.system(checkout):
        policy.set_rule(path, READ)
    for folder in (
        Path.home(),
        checkout,
        run_state.parent,
        app_folders.data(),
        *installations.projects_among_system_folders(),
    ):
        if folder != Path("/"):
            policy.set_rule(folder, HIDDEN)
    for needed in dict.fromkeys(_toolchains(checkout, settings)):
        policy.set_rule(needed, READ)
    for path in installations.NAME_SERVICES:
        policy.set_rule(path, CONNECT)
    if enforcer.name != "bubblewrap":
        # The home folder is above the worktree. A tool sees that such a file is there, and must be able to read it.
        for name in SOUGHT_UPWARDS:
            policy.set_rule(Path.home() / name, HIDDEN if has_tokens_in_home_folder(name) else READ)
    if enforcer.name == "seatbelt":
        for path in seatbelt.system_temp_folders():
            policy.set_rule(path, WRITE)
    for name in home.SETTINGS:
        file = home.users_path(name)
        policy.set_rule(file, HIDDEN if settings.has_tokens(name) else READ)
        if settings.has_tokens(name):
            policy.token_files.append(os.path.realpath(file))
    for_publishing = (name for toolchain in HOME_FILES for name in toolchain.publishing_logins)
    for name in (*home.LOGINS, *for_publishing, *_CREDENTIALS.split(), home.GIT_CONFIG, ".config/git/config"):
        policy.set_rule(home.users_path(name), HIDDEN)
    if os.geteuid() == 0:
        for path in installations.ROOT_ONLY:
            policy.set_rule(path, HIDDEN)
    policy.drop_repeats()
    return policy


def opened_by_user(settings: config.SandboxSettings, checkout: Path) -> list[tuple[Path, str]]:
    """The paths under `sandbox` in the config, each with its access. A missing folder to write to is created."""
    opened = []
    for key, access in (("read", READ), ("sockets", CONNECT), ("write", WRITE)):
        for written in getattr(settings, key):
            path = Path(os.path.normpath(checkout / os.path.expanduser(written)))
            problem = ""
            if os.path.expanduser(written).startswith("~"):
                problem = f"but no account has that home folder. For a folder in yours, write ~/{written[1:]}"
            elif path == Path("/"):
                problem = "which is everything. Name a folder, or set `sandbox.enabled: false`"
            elif access == WRITE and not os.path.exists(path):
                try:
                    path.mkdir(parents=True)
                except OSError as error:
                    problem = f"which cannot be created ({error.strerror}). Correct it"
            if problem:
                raise Misconfigured(f"`sandbox.{key}` names {written}, {problem} in .skillful/config.yaml.")
            opened.append((path, access))
    return opened


def _toolchains(checkout: Path, settings: UserSettings) -> Iterator[Path]:
    yield Path(sandbox_exec.COMMAND_SERVER)
    yield from installations.our_python()
    for entry in os.get_exec_path():
        yield from installations.for_path_entry(Path(entry))
    for path in (
        *variables.named_paths(),
        *(Path(os.path.expanduser(each)) for each in settings.files_named()),
    ):
        # PYTHONPATH may name the checkout's sources, and the tests must not pass on those.
        elsewhere = not path.is_relative_to(checkout) and not installations.holds_more_than_a_toolchain(path)
        if elsewhere or os.path.isfile(path):
            yield path
            yield from installations.for_program(path)
    for toolchain in HOME_FILES:
        yield from map(home.users_path, toolchain.installed)
