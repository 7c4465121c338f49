"""The lock file, which records the installed skills and their sources."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from orchestrator.core.errors import Misconfigured
from orchestrator.core.text import one_line
from orchestrator.skills import names
from orchestrator.skills.sources import SkillSource
from orchestrator.system.files import read_text, write_text

NAME = "skillful-lock.json"
NPX_NAME = "skills-lock.json"
VERSION = 1


@dataclass(frozen=True)
class LockEntry:
    """Where one installed skill came from, and the hash of its files."""

    source: SkillSource
    path: str
    """The skill's folder in the source."""
    commit: str | None
    hash: str

    def came_from(self, source: SkillSource, key: str) -> bool:
        """Whether `source`, with any folder or skill that it names, includes this entry."""
        named = source.skill is None or names.canonical(source.skill) == key
        return named and self.source.is_same_as(source) and Path(self.path).is_relative_to(source.inside)


class LockFile:
    """A `skillful-lock.json` in memory. Saving it keeps the keys that we do not know."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._data: dict[str, Any] = _read(path) if path.exists() else {"version": VERSION, "skills": {}}
        self._changed = False
        if self._data.get("version") != VERSION:
            raise Misconfigured(
                f"{path} has version {one_line(json.dumps(self._data.get('version')))}, and we read "
                f"version {VERSION}. Upgrade orchestrate, or restore the file."
            )
        self.entries = {key: self._parse_entry(key, entry) for key, entry in self._data["skills"].items()}

    def set(self, key: str, entry: LockEntry) -> None:
        address = entry.source.public_address
        if Path(entry.source.address).is_relative_to(self.path.parent):  # a relative path works in any clone
            address = os.path.join(".", os.path.relpath(entry.source.address, self.path.parent))
        old = self._data["skills"].get(key, {})
        new = {"source": address, "type": entry.source.kind, "ref": entry.source.ref, "path": entry.path}
        self._data["skills"][key] = {**old, **new, "commit": entry.commit, "hash": entry.hash}
        self._changed |= self._data["skills"][key] != old
        self.entries[key] = entry

    def drop(self, key: str) -> None:
        if self.entries.pop(key, None):
            del self._data["skills"][key]
            self._changed = True

    def save(self) -> None:
        if not self._changed:
            return
        self._data["skills"] = dict(sorted(self._data["skills"].items()))
        if self._data == {"version": VERSION, "skills": {}}:
            self.path.unlink(missing_ok=True)
        else:
            write_text(self.path, json.dumps(self._data, indent=2) + "\n")

    def _parse_entry(self, key: str, entry: Any) -> LockEntry:
        # The lock is shared through git, so its keys are checked before they name any folder.
        if not (
            key
            and key == names.canonical(key)
            and isinstance(entry, dict)
            and entry.get("type") in ("bundled", "local", "git")
            and all(_is_text(entry.get(field)) for field in ("source", "path", "hash"))
            and all(entry.get(field) is None or _is_text(entry[field]) for field in ("ref", "commit"))
        ):
            raise Misconfigured(
                f"The entry {one_line(key)} in {self.path} is not valid. "
                "Restore the file from git, or delete the entry and add the skill again."
            )
        address = entry["source"]
        if address.startswith("./"):
            address = os.path.normpath(self.path.parent / address)
        source = SkillSource(entry["type"], address, entry.get("ref"))
        return LockEntry(source, entry["path"], entry.get("commit"), entry["hash"])


def npx_entries(folder: Path) -> dict[str, str]:
    """Each skill in the lock of `npx skills`, with its source as `add` takes it. That file is only read."""
    path = folder / NPX_NAME
    found = {}
    for name, entry in _read(path)["skills"].items() if path.exists() else ():
        if isinstance(entry, dict) and _is_text(address := entry.get("sourceUrl") or entry.get("source")):
            short = entry.get("sourceType") == "github" and ":" not in str(address)
            ref = f"#{entry['ref']}" if _is_text(entry.get("ref")) else ""
            found[name] = f"{'github:' if short else ''}{address}{ref}"
    return found


def _is_text(value: object) -> bool:
    return isinstance(value, str) and value.isprintable()


def _read(path: Path) -> dict[str, Any]:
    advice = "Resolve any merge conflict in it, or restore it from git."
    try:
        data = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise Misconfigured(f"{path}:{error.lineno} is not valid JSON: {error.msg}. {advice}") from None
    except (ValueError, RecursionError):
        data = None
    if not isinstance(data, dict) or not isinstance(data.setdefault("skills", {}), dict):
        raise Misconfigured(f"{path} is not a lock of skills. {advice}")
    return data
