"""Put the plugin and the entry skill where OpenCode looks, and take them away again."""

import contextlib
import hashlib
import json
import os
import re
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from orchestrator.chat.plugins import plugin_path
from orchestrator.core.errors import Refused
from orchestrator.skills.install import Installer
from orchestrator.skills.install_dir import InstallDir
from orchestrator.skills.sources import BUNDLED
from orchestrator.skills.transaction import InstallOutcome
from orchestrator.system import files

# The plugin offers the other bundled skills itself. This one also serves a chat in which the plugin fails.
ENTRY_SKILL = "using-skillful"
_SETTINGS = re.compile(r"(?m)^const SETTINGS = (\{.*\})$")
# The seal is a hash of the file as we wrote it. It marks the file as ours, and shows whether it was edited.
_SEAL = re.compile(r"(?m)^// orchestrate seal: (\w+)\n")


class PluginFiles:
    """Our files in OpenCode's folders: for the project around `folder`, or with `user` for all projects."""

    def __init__(self, folder: Path, user: bool) -> None:
        self.plugin = plugin_path(None if user else folder)
        self._files = {
            "plugin.js": self.plugin,
            "toasts.js": self.plugin.with_name("orchestrate-toasts") / "tui.js",
        }
        """Where each of our JavaScript files goes."""
        self._scope = "global" if user else "project"
        # A separate lock file keeps our skill apart from those that the user added, and out of the project's root.
        lock_path = self.plugin.parents[1] / "orchestrate-lock.json"
        self._skills = Installer(folder, replace(InstallDir.of(folder, user), lock_path=lock_path))

    def settings(self) -> dict[str, Any]:
        """The settings of the installed plugin. Empty if it is not installed."""
        found = _SETTINGS.search(_read_ours(self.plugin) or "")
        with contextlib.suppress(ValueError):
            return dict(json.loads(found[1])) if found else {}
        return {}

    def install(self, **options: bool | None) -> Iterator[str]:
        """An option that is None stays as it was."""
        for path in self._files.values():
            if _read_ours(path) is None and os.path.lexists(path):
                raise Refused(
                    f"{path} is not orchestrate's file. Rename it, then run `orchestrate install` again."
                )
        before = self.settings()
        chosen = {name: bool(before.get(name) if value is None else value) for name, value in options.items()}
        settings = json.dumps({"python": sys.executable, "scope": self._scope, **chosen})
        outcome = "unchanged"
        for template, path in self._files.items():
            source = files.read_text(Path(__file__).with_name(template))
            body = _SETTINGS.sub(lambda _: f"const SETTINGS = {settings}", source)
            old, new = _read_ours(path), f"{body}// orchestrate seal: {_digest(body)}\n"
            if new != old:
                outcome = "updated" if before else "installed"
                yield from _keep_edits(path, old)
                files.write_text(path, new)
        yield f"Plugin {outcome}: {self.plugin}"
        place = self._skills.install_dir.skill_folder(ENTRY_SKILL)
        if ENTRY_SKILL not in self._skills.installed() and os.path.lexists(place):
            yield f"Skill kept, since it is your own: {place}"
        else:
            yield from map(_describe, self._skills.add(BUNDLED, [ENTRY_SKILL]))

    def uninstall(self) -> Iterator[str]:
        found = {path: text for path in self._files.values() if (text := _read_ours(path))}
        for path, text in found.items():
            yield from _keep_edits(path, text)
            path.unlink()
        if found:
            yield f"Plugin removed: {self.plugin}"
        if ours := list(self._skills.installed()):
            yield from map(_describe, self._skills.remove(ours, only_from=BUNDLED))
        if found:
            for folder in (self._files["toasts.js"].parent, *self.plugin.parents[:2]):
                with contextlib.suppress(OSError):  # unless something else is in it
                    folder.rmdir()


def _read_ours(path: Path) -> str | None:
    """The file's text, or None unless `install` wrote it."""
    try:
        text = files.read_text(path)
    except Refused:
        return None
    return text if _SEAL.search(text) else None


def _keep_edits(path: Path, text: str | None) -> Iterator[str]:
    if text and (seal := _SEAL.search(text)) and seal[1] != _digest(_SEAL.sub("", text)):
        aside = path.with_name(f"{path.name}.edited-{_digest(text)[:8]}")
        files.write_text(aside, text)
        yield f"You had edited the plugin. Your version is kept as {aside}, which OpenCode does not load."


def _describe(outcome: InstallOutcome) -> str:
    if outcome.status == "refused":
        raise Refused(" ".join((f"The skill {outcome.name} could not be installed.", *outcome.notes)))
    reason = ", since you have edited it or have another of its name" if outcome.status == "kept" else ""
    return f"Skill {outcome.status}{reason}: {outcome.folder}"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
