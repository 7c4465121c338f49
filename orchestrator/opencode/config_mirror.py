"""Point OpenCode at mirrors of the user's config folders: folders of links that leave some entries out.

A mirror does two things that no setting does. It hides the user's skills from an eval, since OpenCode picks
either of two skills with one name. And it stops 1.x from installing 64 MB of packages into each config folder,
which it does whenever a plugin is present, and tries again in every directory while it is offline.
"""

import json
import os
from collections.abc import Collection
from pathlib import Path

from orchestrator.opencode import user_config
from orchestrator.system import files


def environment(major: int, private: Path, hide_skills: bool) -> dict[str, str]:
    """Make the mirrors that are needed in the folder `private`, and return the variables that name them."""
    hidden = user_config.SKILL_FOLDERS if hide_skills else ()

    def has_hidden_entries(folder: Path) -> bool:
        return any((folder / name).exists() for name in hidden)

    env = {}
    real, home, extra = user_config.global_folder(), Path.home(), os.environ.get("OPENCODE_CONFIG_DIR")
    if has_hidden_entries(real) or (major == 1 and not _needs_npm_install(real)):
        env["XDG_CONFIG_HOME"] = _mirror(real.parent, private / "config", [real.name])
        _mirror_config(real, private / "config" / real.name, hidden)
    if has_hidden_entries(home / ".opencode") or (major > 1 and has_hidden_entries(home / ".agents")):
        env["OPENCODE_TEST_HOME"] = _mirror(home, private / "home", [".opencode", ".agents"])
        _mirror_config(home / ".opencode", private / "home/.opencode", hidden)
    if extra and has_hidden_entries(Path(extra)):
        env["OPENCODE_CONFIG_DIR"] = _mirror_config(Path(extra).absolute(), private / "extra", hidden)
    return env


def _needs_npm_install(folder: Path) -> bool:
    """Whether the user has plugins or tools of their own that import packages."""
    if any((folder / name).exists() for name in ("node_modules", "package.json", "tool", "tools")):
        return True
    plugins = folder.glob(user_config.PLUGIN_FILES)
    return any("@opencode-ai/plugin" in plugin.read_text(errors="replace") for plugin in plugins)


def _mirror_config(real: Path, mirror: Path, without: Collection[str]) -> str:
    """Mirror a config folder. Unless it needs its packages, make them look installed already."""
    if _needs_npm_install(real):
        return _mirror(real, mirror, without)
    _mirror(real, mirror, [*without, "package-lock.json"])
    (mirror / "node_modules").mkdir(exist_ok=True)
    lock = {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}
    files.write_text(mirror / "package-lock.json", json.dumps(lock))
    return str(mirror)


def _mirror(real: Path, mirror: Path, without: Collection[str]) -> str:
    if not mirror.exists():
        mirror.mkdir(parents=True)
        for entry in real.glob("*"):
            if entry.name not in without:
                (mirror / entry.name).symlink_to(entry)
    return str(mirror)
