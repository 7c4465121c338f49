"""The folders that are searched for skills, in order of precedence."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from orchestrator.core.errors import Refused
from orchestrator.opencode import user_config
from orchestrator.system import app_folders, project
from orchestrator.system.files import read_text

Scope = Literal["project", "user", "bundled"]


@dataclass(frozen=True)
class SkillLocation:
    """A folder that is searched for skills."""

    folder: Path
    scope: Scope
    labels: tuple[str, ...] = ()
    """Further prefixes for its skills."""
    hidden: bool = False
    """Whether folders that begin with a dot are searched."""
    native: bool = True
    """Whether OpenCode itself looks here."""


def search_order(folder: Path, config: dict[str, Any]) -> list[SkillLocation]:
    found = []
    for each in user_config.searched_parents(folder):
        found += [
            *_opencode_locations(each / user_config.PROJECT_FOLDER, "project"),
            *_other_agents_locations(each, "project"),
        ]
    root = project.locate(str(folder)).root
    configured = list(user_config.skill_paths(folder, config))
    found += [SkillLocation(path, "project") for path in configured if path.is_relative_to(root)]
    for each in user_config.user_folders():
        found += _opencode_locations(each, "user")
    found += _other_agents_locations(Path.home(), "user")
    found += [SkillLocation(path, "user") for path in configured if not path.is_relative_to(root)]
    for plugin, path in _claude_plugins(Path.home() / ".claude" / "plugins"):
        found.append(SkillLocation(path, "user", (plugin, "claude-plugins"), native=False))
    return [*found, bundled_location()]


def bundled_location() -> SkillLocation:
    return SkillLocation(app_folders.bundled("skills"), "bundled", ("bundled",), native=False)


def _opencode_locations(config_folder: Path, scope: Scope) -> list[SkillLocation]:
    return [SkillLocation(config_folder / name, scope) for name in user_config.SKILL_FOLDERS]


def _other_agents_locations(base: Path, scope: Scope) -> Iterator[SkillLocation]:
    if user_config.reads_claude_skills():
        yield SkillLocation(base / ".claude" / "skills", scope, (f"claude-{scope}",), hidden=True)
    if user_config.reads_external_skills():
        yield SkillLocation(base / ".agents" / "skills", scope, (f"agents-{scope}",), hidden=True)


def _claude_plugins(plugins: Path) -> Iterator[tuple[str, Path]]:
    """Installed versions come first: the cache also keeps old ones."""
    if not user_config.reads_claude_skills():
        return
    installed = _manifest(plugins / "installed_plugins.json")
    for key, installs in installed.items() if isinstance(installed, dict) else ():
        plugin, _, market = key.partition("@")
        if isinstance(installs, list):
            paths = [install.get("installPath") for install in _items_of_type(installs, dict)]
            yield from ((plugin, Path(path, "skills")) for path in _items_of_type(paths, str))
            continue
        base = plugins / "marketplaces" / market
        for entry in _items_of_type(_manifest(base / ".claude-plugin" / "marketplace.json"), dict):
            if entry.get("name") == plugin:
                yield from ((plugin, base / path) for path in _items_of_type(entry.get("skills"), str))
    yield from ((path.parent.name, path) for path in sorted(plugins.glob("cache/*/skills")))
    versions = sorted(plugins.glob("cache/*/*/*/skills"), key=_version, reverse=True)
    yield from ((path.parts[-3], path) for path in sorted(versions, key=lambda path: path.parts[-4:-2]))


def _version(skills: Path) -> tuple[list[int], str]:
    return [int(number) for number in re.findall(r"[0-9]+", skills.parent.name)], skills.parent.name


def _manifest(path: Path) -> object:
    """Return a Claude manifest's `plugins` value. A broken manifest is not an error: it is not our file."""
    try:
        manifest = json.loads(read_text(path))
    except (Refused, ValueError, RecursionError):
        return None
    return manifest.get("plugins") if isinstance(manifest, dict) else None


def _items_of_type(values: object, kind: type) -> list[Any]:
    return [value for value in values if isinstance(value, kind)] if isinstance(values, list) else []
