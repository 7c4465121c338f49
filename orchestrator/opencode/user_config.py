"""The user's OpenCode configuration files and folders, read without starting OpenCode."""

import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyjson5

from orchestrator.core.errors import Misconfigured
from orchestrator.opencode.tools import DEFAULT_AGENT
from orchestrator.system.files import config_home, read_text
from orchestrator.system.project import locate

FILE_NAMES = ("opencode.json", "opencode.jsonc")
PROJECT_FOLDER = ".opencode"
SKILL_FOLDERS = ("skills", "skill")
"""Inside a config folder."""
PLUGIN_FILES = "plugin*/*.[jt]s"
"""A pattern for the plugins that OpenCode loads from a config folder."""
SERVER_VARIABLES = (
    *("OPENCODE_SERVER_PASSWORD", "OPENCODE_SERVER_USERNAME", "OPENCODE_PASSWORD", "OPENCODE_PID"),
    *("OPENCODE_CLIENT", "OPENCODE_SESSION_ID", "OPENCODE_PROCESS_ROLE", "OPENCODE_RUN_ID", "OPENCODE"),
)
"""These describe one running server. They are not settings of the user's, as OPENCODE_CONFIG is."""


def global_folder() -> Path:
    return Path(config_home(), "opencode")


def project_folder(folder: Path) -> Path:
    """The config folder at the root of the project around `folder`."""
    return Path(locate(str(folder)).root, PROJECT_FOLDER)


def user_folders() -> list[Path]:
    """The config folders that apply in every project, strongest first."""
    extra = os.environ.get("OPENCODE_CONFIG_DIR")
    named = [Path(extra).absolute()] if extra else []
    return [*named, global_folder(), Path.home() / PROJECT_FOLDER]


def top(folder: Path) -> Path:
    """The highest folder that OpenCode searches: the checkout's root, or `/` outside git."""
    found = locate(str(folder))
    return Path(found.root if found.git_dir else folder.anchor)


def searched_parents(folder: Path) -> list[Path]:
    """`folder` and its parents up to the top, nearest first. The home folder is not a project's."""
    home = Path.home().resolve()
    return [each for each in reversed(_folders_down_to(folder, top(folder))) if each != home]


def config_folders(folder: Path) -> list[Path]:
    """All the config folders that apply in `folder`, strongest first."""
    return [*(each / PROJECT_FOLDER for each in searched_parents(folder)), *user_folders()]


def _folders_down_to(folder: Path, root: Path) -> list[Path]:
    return [each for each in (*reversed(folder.parents), folder) if each.is_relative_to(root)]


def project_files(folder: Path, root: Path) -> list[Path]:
    """The project's config files, weakest first."""
    folders = _folders_down_to(folder, root)
    return _existing([*folders, *(each / PROJECT_FOLDER for each in folders)])


def user_files() -> list[Path]:
    """The config files that apply in every project, weakest first."""
    extra = os.environ.get("OPENCODE_CONFIG_DIR")
    files = [
        global_folder() / "config.json",
        *_existing([global_folder()]),
        Path(os.environ.get("OPENCODE_CONFIG", "")),
        *_existing([Path.home() / PROJECT_FOLDER, *([Path(extra)] if extra else [])]),
    ]
    return [file for file in files if file.is_file()]


def load(folder: Path, root: Path) -> dict[str, Any]:
    """All that applies in `folder`, merged. `{env:…}` and `{file:…}` are left as written."""
    config: dict[str, Any] = {}
    for file in (*user_files(), *project_files(folder, root)):
        config = merge(config, parse(read_text(file), str(file)))
    return merge(config, inline())


def inline() -> dict[str, Any]:
    return parse(os.environ.get("OPENCODE_CONFIG_CONTENT", ""), "OPENCODE_CONFIG_CONTENT")


def instruction_files(project: Path) -> list[Path]:
    """The files that `instructions` names, except those that a server of ours reads by itself."""
    users = [*(parse(read_text(file), str(file)) for file in user_files()), inline()]
    entries = [entry for config in users for entry in config.get("instructions", [])]
    patterns = [entry for entry in entries if not entry.startswith(("/", "~"))]
    for file in project_files(project, project):
        patterns += parse(read_text(file), str(file)).get("instructions", [])
    found = [
        project / name
        for pattern in patterns
        if not is_url(pattern)
        for name in sorted(glob.glob(os.path.expanduser(pattern), root_dir=project, recursive=True))
    ]
    return [file for file in dict.fromkeys(found) if file.is_file()]


def is_url(instruction: str) -> bool:
    return instruction.startswith(("http://", "https://"))


def default_agent_model(config: dict[str, Any]) -> str | None:
    """The model of the agent that the user chats with, which outranks the config's general `model`."""
    agents = {**config.get("agent", {}), **config.get("agents", {})}  # the keys of 1.x and of 2.x
    model = agents.get(config.get("default_agent", DEFAULT_AGENT), {}).get("model")
    return model if isinstance(model, str) and "{" not in model else None


def skill_paths(folder: Path, config: dict[str, Any]) -> Iterator[Path]:
    """The further folders of skills that the config names."""
    skills = config.get("skills")
    paths = skills.get("paths") if isinstance(skills, dict) else skills  # 2.x has a plain list
    for path in paths if isinstance(paths, list) else ():
        if isinstance(path, str):
            path = re.sub(r"\{env:([^}]+)\}", lambda found: os.environ.get(found[1], ""), path)
            if path and "://" not in path:
                yield Path(os.path.normpath(folder / os.path.expanduser(path)))


def plugins_in(file: Path) -> Iterator[str]:
    """The plugins that one config file names. An entry with options is a list in 1.x, and an object in 2.x."""
    config = parse(read_text(file), str(file))
    for entries in (config.get("plugin"), config.get("plugins")):
        for entry in entries if isinstance(entries, list) else ():
            if isinstance(entry, dict):
                yield str(entry.get("package"))
            else:
                yield str(entry[0] if isinstance(entry, list) and entry else entry)


def plugin_package(plugin: str) -> str:
    """A plugin's package or file name, without the folders that a local one lies in."""
    return re.sub(r"/((dist|src|\.opencode|plugins?)/)*(index\.\w+)?$", "", plugin).rpartition("/")[2]


def reads_project_config() -> bool:
    return not _is_disabled("PROJECT_CONFIG")


def reads_external_skills() -> bool:
    """Whether OpenCode looks in the skill folders of other coding agents."""
    return not _is_disabled("EXTERNAL_SKILLS")


def reads_claude_skills() -> bool:
    return (
        reads_external_skills() and not _is_disabled("CLAUDE_CODE") and not _is_disabled("CLAUDE_CODE_SKILLS")
    )


def _is_disabled(feature: str) -> bool:
    return os.environ.get(f"OPENCODE_DISABLE_{feature}", "").lower() in ("1", "true")


def parse(text: str, source: str) -> dict[str, Any]:
    try:
        config = pyjson5.decode(text) if text.strip() else {}
    except pyjson5.Json5Exception as error:
        raise Misconfigured(f"{source} is not valid JSON: {error.message}. Fix it and try again.") from None
    if not isinstance(config, dict):
        raise Misconfigured(f"{source} must hold a JSON object. Fix it and try again.")
    instructions = config.get("instructions", [])
    if not isinstance(instructions, list) or not all(isinstance(entry, str) for entry in instructions):
        raise Misconfigured(f"`instructions` in {source} must be a list of paths. Fix it and try again.")
    return config


def merge(weaker: dict[str, Any], stronger: dict[str, Any]) -> dict[str, Any]:
    merged = dict(weaker)
    for key, value in stronger.items():
        old = merged.get(key)
        merged[key] = merge(old, value) if isinstance(old, dict) and isinstance(value, dict) else value
    return merged


def _existing(folders: list[Path]) -> list[Path]:
    return [folder / name for folder in folders for name in FILE_NAMES if (folder / name).is_file()]
