"""Where our plugin's file goes, and which other plugins would get in its way."""

import re
from collections.abc import Iterator
from pathlib import Path

from orchestrator.core.errors import OrchestrateError
from orchestrator.core.text import one_line
from orchestrator.opencode import user_config

_CLASHES = {
    "skillful": "runs a second pipeline on the same handoff",
    "opencode-agent-skills": "has tools of the same names as ours, such as use_skill",
    "opencode-skills": "lists every skill a second time; `--skill-tools` gives you the same tools",
    "superpowers": "tells the model to follow another process; its skills work without the plugin",
}
_WITH_EVAL_TOOLS = {"opencode-skill-creator": "has skill_* tools of the same names as ours"}


def plugin_path(folder: Path | None) -> Path:
    """For the project around `folder`; with None, for all projects."""
    home = user_config.project_folder(folder) if folder else user_config.global_folder()
    return home / "plugins" / "orchestrate.js"


def is_overridden(plugin: str, folder: str) -> bool:
    """Where OpenCode loads both, the project's copy works and the global one stays idle."""
    own = plugin_path(Path(folder))
    return own.is_file() and user_config.reads_project_config() and not own.samefile(plugin)


def clash_warnings(folder: Path, eval_tools: bool) -> Iterator[str]:
    clashes = {**_CLASHES, **(_WITH_EVAL_TOOLS if eval_tools else {})}
    named: list[tuple[str, Path]] = []
    for file in (*user_config.user_files(), *user_config.project_files(folder, user_config.top(folder))):
        try:
            named += [(name, file) for name in user_config.plugins_in(file)]
        except OrchestrateError as error:
            yield f"Could not look for clashing plugins: {error}"
    for home in user_config.config_folders(folder):
        named += [(path.name, path.parent) for path in sorted(home.glob(user_config.PLUGIN_FILES))]
    for name, place in dict.fromkeys(named):
        for plugin, harm in clashes.items():
            if re.search(rf"(?i)(?<![a-z]){plugin}(?![a-z])", user_config.plugin_package(name)):
                yield f"The plugin {one_line(name)}, in {place}, {harm}. Remove it from there."
