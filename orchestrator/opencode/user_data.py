"""What the user's own OpenCode has stored: their logins, and the models that they have picked."""

import json
import os
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

from orchestrator.core.models import ModelRef
from orchestrator.opencode import user_config
from orchestrator.system import diagnostic_log


def database() -> Path:
    return _data_folder() / os.environ.get("OPENCODE_DB", "opencode.db")


def auth_file_logins() -> dict[str, dict[str, Any]]:
    """The logins of OpenCode 1.x, by provider."""
    stored = _read_object(_data_folder() / "auth.json")
    return {provider: login for provider, login in stored.items() if isinstance(login, dict)}


def database_tables() -> dict[str, bool]:
    """The tables of the user's database, and whether each has a row. Empty if there is no readable database."""
    if not database().is_file():
        return {}
    try:
        with closing(sqlite3.connect(f"{database().as_uri()}?mode=ro", uri=True, timeout=10)) as connection:
            names = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
            return {name: bool(connection.execute(f'SELECT 1 FROM "{name}"').fetchone()) for (name,) in names}
    except sqlite3.DatabaseError:
        diagnostic_log.note_ignored("reading OpenCode's database")
        return {}


def recent_models() -> list[ModelRef]:
    """The models that the user has picked in OpenCode, latest first, each with the variant picked for it."""
    state = _read_object(_folder("XDG_STATE_HOME", ".local/state") / "model.json")
    recent, variants = state.get("recent"), state.get("variant")
    picked = []
    for entry in recent if isinstance(recent, list) else []:
        match entry:
            case {"providerID": str(provider), "modelID": str(model)}:
                variant = variants.get(f"{provider}/{model}") if isinstance(variants, dict) else None
                picked.append(ModelRef(provider, model, str(variant or "")))
    return picked


def downloaded_catalog() -> Path:
    return _folder("XDG_CACHE_HOME", ".cache") / "models.json"


def private_paths() -> list[Path]:
    """Where it keeps logins, keys and the user's conversations."""
    return [_data_folder(), user_config.global_folder(), *user_config.user_files()]


def long_output_folders() -> list[Path]:
    """Where it leaves tool output that is too long to show, for the agent to read."""
    return [_data_folder() / "tool-output", _data_folder() / "shell"]


def _data_folder() -> Path:
    return _folder("XDG_DATA_HOME", ".local/share")


def _folder(variable: str, default: str) -> Path:
    """OpenCode uses the XDG folders on every system."""
    return Path(os.environ.get(variable) or Path.home() / default, "opencode")


def _read_object(path: Path) -> dict[str, Any]:
    """Like OpenCode, take a missing or damaged file as empty."""
    try:
        value = json.loads(path.read_bytes())
    except (OSError, ValueError):
        if path.exists():
            diagnostic_log.note_ignored("reading a file of OpenCode's")
        return {}
    return value if isinstance(value, dict) else {}
