"""Which of the user's environment variables a sandboxed command gets."""

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from orchestrator.core import secrets
from orchestrator.system.sandbox import home
from orchestrator.toolchains.registry import HOME_FILES, SHARED_OUTPUT_VARIABLES

# These lead to a login or a session of the user's, or are ours.
_NEVER = re.compile(
    r"OPENCODE.*|ORCHESTRATE_.*|TEMPORAL_.*|SSH_(AUTH_SOCK|AGENT_PID|ASKPASS)|GIT_(ASKPASS|SSH|SSH_COMMAND)"
    r"|GIT_CONFIG_(COUNT|KEY_\d+|VALUE_\d+|PARAMETERS)|DBUS_SESSION_BUS_ADDRESS|VSCODE_GIT_.*|PYTHONHOME|(OLD)?PWD"
)
_OF_PACKAGE_MANAGERS = re.compile(
    "|".join(each.token_variables for each in HOME_FILES if each.token_variables)
)
_NAMING_PATHS = re.compile("|".join(each.path_variables for each in HOME_FILES if each.path_variables))
_NO_PUSH = {"credential.helper": "", "url.pushing-is-left-to-the-user:///.pushInsteadOf": ""}


def inherited(
    allowed: Collection[str], provider_keys: Collection[str], in_settings: Collection[str], tokens: bool
) -> tuple[dict[str, str], list[str]]:
    """The variables that a command gets, and the names of those withheld as secrets.

    `in_settings` are the variables that the package managers' settings files take their tokens from.
    """
    kept, withheld = {}, []
    for name, value in os.environ.items():
        for_packages = name in in_settings or _OF_PACKAGE_MANAGERS.fullmatch(name)
        if name in allowed:
            kept[name] = value
        elif _NEVER.fullmatch(name) or name in SHARED_OUTPUT_VARIABLES:
            continue
        elif name in provider_keys and name not in in_settings:
            withheld.append(name)
        elif (tokens and for_packages) or not secrets.is_secret_variable(name, value):
            kept[name] = value
        else:
            withheld.append(name)
            address = secrets.without_url_logins(value)
            if for_packages and not secrets.is_secret_variable(name, address):
                kept[name] = address  # a mirror or a proxy may answer without the login
            elif name in in_settings:
                kept[name] = ""  # yarn and pnpm reject a settings file that names an unset variable
    return kept, withheld


def move_home(
    variables: dict[str, str], private_home: Path, temp: Path, folder: Path, tracked: Collection[str]
) -> None:
    """Make the tools look in the private home for all that they would keep in the user's."""
    cache_variables = {
        cache.variable
        for cache in home.CACHES
        if not cache.no_variable_with or cache.no_variable_with not in tracked
    }
    for relative, variable in home.MOVED_BY.items():
        spellings = [name for name in variables if name.lower() == variable.lower()]
        for name in spellings:
            del variables[name]
        # A cache's variable is always set, since a settings file could name another place.
        if variable in cache_variables or (spellings and relative not in home.XDG_FOLDERS):
            variables[variable] = str(private_home / relative)
    for name in ("XDG_RUNTIME_DIR", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "BASH_ENV"):
        variables.pop(name, None)
    variables |= {"HOME": str(private_home), "GIT_CONFIG_NOSYSTEM": "1"}
    for toolchain in HOME_FILES:
        for name, template in toolchain.variables.items():
            value = template.format(
                value=variables.get(name, ""), home=private_home, temp=temp, folder=folder
            )
            variables[name] = value.strip()


def against_pushing() -> dict[str, str]:
    """With no enforcer, git can read the user's logins. These settings keep it from using them."""
    variables = {"GIT_CONFIG_COUNT": str(len(_NO_PUSH))}
    for number, (key, value) in enumerate(_NO_PUSH.items()):
        variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return variables


def named_paths() -> Iterator[Path]:
    """The certificates, libraries and toolchains that the user's variables point to."""
    for name, value in os.environ.items():
        if _NAMING_PATHS.fullmatch(name):
            yield from (Path(part) for part in (value, *re.split(r"[: ]", value)) if part.startswith("/"))
