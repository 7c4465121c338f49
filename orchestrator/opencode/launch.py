"""The environment for a server of ours: the user's providers and logins, and little else of their set-up."""

import functools
import json
import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from orchestrator.core.models import ModelRef
from orchestrator.opencode import binary as binaries
from orchestrator.opencode import config_mirror, frontmatter, js_yaml, model_catalog, user_config, user_data
from orchestrator.opencode.binary import Binary
from orchestrator.system import diagnostic_log, files

GUARD_VARIABLE = "ORCHESTRATE_GUARD"
"""Gives the guard plugin our socket. It is set in servers that we start, and nowhere else."""
_GUARD = Path(__file__).with_name("guard")
_SINGLE_REFRESH = Path(__file__).with_name("single_refresh.js")
# Formatters and language servers run a worktree's own code, inside the server and so outside the sandbox.
_FEATURES_OFF = {
    "share": "disabled",
    "snapshot": False,
    "autoupdate": False,
    "formatter": False,
    "lsp": False,
}
_NOT_FROM_THE_PROJECT = ("$schema", "mode", "command", "default_agent", "server")
_SWITCHES = {
    "OPENCODE_DISABLE_PROJECT_CONFIG": "1",
    "OPENCODE_DISABLE_AUTOUPDATE": "1",
    "OPENCODE_DISABLE_EXTERNAL_SKILLS": "1",
    "OPENCODE_DISABLE_CLAUDE_CODE_SKILLS": "1",
    # These three would index or watch every worktree, which only serves a person at the keyboard.
    "OPENCODE_DISABLE_FFF": "1",
    "OPENCODE_DISABLE_FILEWATCHER": "1",
    "OPENCODE_EXPERIMENTAL_DISABLE_FILEWATCHER": "1",
    "OPENCODE_PURE": "0",  # pure mode would leave out the guard plugin
    "OPENCODE_SERVER_USERNAME": "opencode",
    "npm_config_fetch_retries": "0",
}


@dataclass(frozen=True)
class Launch:
    """The settings with which an OpenCode server of ours is started."""

    project: Path
    """The user's checkout. Its OpenCode config applies; a worktree's copy, which agents can edit, never does."""
    agents: Mapping[str, str]
    """System prompt by agent name."""
    shell: Path
    database: Path
    models: Collection[str] | None = None
    """Every model that will be asked for. None if that is not known yet."""
    mcp: Collection[str] = ()
    """The user's MCP servers that stay on."""
    lean_tools: bool = True
    """Whether our short tool descriptions replace OpenCode's long ones."""
    skill_paths: Sequence[str] | None = None
    """Folders, relative to a session's own, whose skills are listed in place of the user's."""
    plugins: Sequence[str] = ()
    """Further plugins, as OpenCode's config names them."""
    project_agents: bool = False
    """Whether the project's own agents, in its config and its Markdown files, can be asked for."""
    env: Mapping[str, str] = field(default_factory=dict)


def key_variables(project: Path) -> set[str]:
    """Variables that the user's providers and MCP servers take their secrets from."""
    config = user_config.load(project, project)
    sections = json.dumps([config.get(key) for key in ("provider", "providers", "mcp")])
    named = set(re.findall(r"\{env:(\w+)\}", sections))
    return {name for name in named if not re.fullmatch("HOME|PATH|USER|PWD|SHELL|XDG_.*", name)}


def trimmed_catalog(binary: Binary, launch: Launch) -> dict[str, Any] | None:
    """The model catalog with only the providers in use. None if OpenCode is to use its own."""
    if binary.major > 1 or not launch.models:
        return None
    config = user_config.load(launch.project, launch.project)
    compaction = config.get("agent", {}).get("compaction", {}).get("model")
    providers = {ModelRef.parse(name).provider for name in (*launch.models, compaction) if name}
    return model_catalog.trimmed(binary, providers, config.get("provider", {}))


def environment(
    binary: Binary, launch: Launch, private: Path, models: dict[str, Any] | None
) -> dict[str, str]:
    """The server's variables. `models` is a trimmed catalog. Files that they name go in `private`."""
    config = _config(binary, launch, private)
    env = {
        **_SWITCHES,
        # Its runtime then collects garbage sooner, which takes a third off the peak at no cost in time.
        "BUN_OPTIONS": os.environ.get("BUN_OPTIONS", "--smol"),
        # The server mostly waits, so its runtime's last stage of compiling costs more time than it saves.
        "BUN_JSC_useFTLJIT": "0",
        "TMPDIR": str(private),  # so that its temporary files are removed with ours
        "PATH": os.pathsep.join((os.environ.get("PATH", os.defpath), str(binaries.ripgrep().parent))),
        **config_mirror.environment(binary.major, private, hide_skills=launch.skill_paths is not None),
    }
    if not _needs_user_database(binary):
        launch.database.parent.mkdir(parents=True, exist_ok=True)
        env["OPENCODE_DB"] = str(launch.database)
    if models is not None:
        files.write_text(private / "models.json", json.dumps(models))
        env |= {"OPENCODE_MODELS_PATH": str(private / "models.json"), "OPENCODE_DISABLE_MODELS_FETCH": "1"}
        config["disabled_providers"] = _providers_to_disable(launch, models)
    return {**os.environ, **env, "OPENCODE_CONFIG_CONTENT": json.dumps(config), **launch.env}


def _config(binary: Binary, launch: Launch, private: Path) -> dict[str, Any]:
    """What goes on top of the user's global config, which OpenCode reads by itself."""
    users = user_config.load(launch.project, launch.project)
    project = _project_config(launch.project)
    if not launch.project_agents:
        project.pop("agent", None)
    layers = (
        project,
        user_config.inline(),
        _keys_left_in_auth_file(binary, users),
        {**_FEATURES_OFF, "shell": str(launch.shell)},
        {"agent": _markdown_agents(launch.project) if launch.project_agents else {}},
        {"agent": {name: _agent(name, prompt, private) for name, prompt in launch.agents.items()}},
        _mcp_off(users.get("mcp", {}), launch.mcp),
    )
    config = functools.reduce(user_config.merge, layers)
    config["plugin"] = [*config.get("plugin", []), *_plugins(binary, launch)]
    if launch.skill_paths is not None:
        config["skills"] = {"paths": list(launch.skill_paths), "urls": []}
    return config


def _agent(name: str, prompt: str, private: Path) -> dict[str, Any]:
    # The prompt goes in a file, since OpenCode would expand `{env:…}` in text that stood in the config itself.
    files.write_text(private / f"{name}.md", prompt)
    return {"mode": "primary", "prompt": f"{{file:{private / name}.md}}", "permission": {"skill": "deny"}}


def _markdown_agents(project: Path) -> dict[str, Any]:
    """The agents in the project's config folder, as config: our servers do not read that folder."""
    agents = {}
    for path in sorted((project / user_config.PROJECT_FOLDER).glob("agent*/*.md")):
        with diagnostic_log.ignoring(frontmatter.SkillLoadError, doing="reading an agent's front matter"):
            document = frontmatter.split(frontmatter.read_text(path))
            plain = {
                key: js_yaml.as_json(value)
                for key, value in document.fields.items()
                if not isinstance(value, list | None)
            }
            prompt = document.body.strip()
            agents[path.stem] = {**plain, "prompt": prompt} if prompt else plain
    return agents


def _plugins(binary: Binary, launch: Launch) -> list[str]:
    if binary.major > 1:  # its config takes folders, and no single file
        return [*launch.plugins, _GUARD.as_uri()]
    # One of the project's own plugins may provide a login.
    own = sorted((launch.project / user_config.PROJECT_FOLDER).glob(user_config.PLUGIN_FILES))
    if any(login.get("type") == "oauth" for login in user_data.auth_file_logins().values()):
        own.append(_SINGLE_REFRESH)
    return [*(file.as_uri() for file in own), *launch.plugins, (_GUARD / "index.js").as_uri()]


def _providers_to_disable(launch: Launch, models: dict[str, Any]) -> list[str]:
    """OpenCode loads every stored login that is not disabled, and fails on one that the catalog lacks."""
    in_use = {*models, *(ModelRef.parse(name).provider for name in launch.models or ())}
    unused = user_data.auth_file_logins().keys() - in_use
    return [*user_config.load(launch.project, launch.project).get("disabled_providers", []), *sorted(unused)]


def _needs_user_database(binary: Binary) -> bool:
    """Whether the user's logins are tied to their own OpenCode database.

    If not, our sessions go in a database of ours, out of the user's session list and clear of its locks.
    Logins cannot be copied there: refreshing a copied token would void the user's.
    """
    tables = user_data.database_tables()
    if tables.get("credential") or tables.get("account"):
        return True
    # 2.x takes over the logins in auth.json when it first opens a database of 1.x.
    upgrading = binary.major > 1 and bool(tables) and "session_v2" not in tables
    return upgrading and bool(user_data.auth_file_logins())


def _keys_left_in_auth_file(binary: Binary, users: dict[str, Any]) -> dict[str, Any]:
    """Config that hands 2.x the API keys in auth.json, which it ignores if it has no database to upgrade."""
    if binary.major == 1 or user_data.database().exists():
        return {}
    configured = users.get("provider", {})
    providers = {
        name: {"options": {"apiKey": login["key"]}}
        for name, login in user_data.auth_file_logins().items()
        if login.get("type") == "api" and "apiKey" not in configured.get(name, {}).get("options", {})
    }
    return {"provider": providers} if providers else {}


def _mcp_off(configured: dict[str, Any], wanted: Collection[str]) -> dict[str, Any]:
    """Config that switches off the MCP servers that are not wanted.

    1.x lists servers directly under `mcp`. 2.x reads that too, and has its own form under `servers`.
    """

    def off(servers: dict[str, Any], **switch: bool) -> dict[str, Any]:
        real = {name: each for name, each in servers.items() if isinstance(each, dict) and "type" in each}
        return {name: {**each, **switch} for name, each in real.items() if name not in wanted}

    newer = off(configured.get("servers", {}), disabled=True)
    section = {**off(configured, enabled=False), **({"servers": newer} if newer else {})}
    return {"mcp": section} if section else {}


def _project_config(project: Path) -> dict[str, Any]:
    """The project's config files, merged. We pass them on as text, because OpenCode rewrites files that it reads."""
    config: dict[str, Any] = {}
    for file in user_config.project_files(project, project):
        folder = json.dumps(str(file.parent))[1:-1].replace("\\", r"\\")
        text = re.sub(r"\{file:(?![/~])", f"{{file:{folder}/", files.read_text(file))
        one = user_config.parse(text, str(file))
        plugins = [_absolute_plugin(plugin, file.parent) for plugin in one.get("plugin", [])]
        config = user_config.merge(config, {**one, "plugin": [*config.get("plugin", []), *plugins]})
    # Instruction files go into our own prompts. Only those at a URL are left for OpenCode to fetch.
    config["instructions"] = [each for each in config.get("instructions", []) if user_config.is_url(each)]
    return {key: value for key, value in config.items() if key not in _NOT_FROM_THE_PROJECT}


def _absolute_plugin(plugin: object, folder: Path) -> object:
    is_relative_path = isinstance(plugin, str) and plugin.startswith(".")
    return (folder / str(plugin)).resolve().as_uri() if is_relative_path else plugin
