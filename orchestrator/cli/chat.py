"""`orchestrate install`, `uninstall` and `hook`."""

from contextlib import suppress
from pathlib import Path

import click

from orchestrator.chat import bootstrap, plugins
from orchestrator.chat.install import PluginFiles
from orchestrator.cli.output import say
from orchestrator.opencode import binary

_scope = click.option(
    "--global/--project", "user", default=True, help="For all projects (the default), or for this one."
)


@click.command()
@_scope
@click.option("--skill-tools/--no-skill-tools", default=None, help="Offer a skills_NAME tool for each skill.")
@click.option(
    "--eval-tools/--no-eval-tools", default=None, help="Offer the skill_* tools that measure skills."
)
def install(user: bool, skill_tools: bool | None, eval_tools: bool | None) -> None:
    """Add the pipeline to OpenCode's chat: a plugin, and the bundled skills. Run it again after an upgrade.

    \b
    Examples:
      orchestrate install
      orchestrate install --project --skill-tools
    """

    installation = PluginFiles(Path.cwd(), user)
    for line in installation.install(skill_tools=skill_tools, eval_tools=eval_tools):
        with suppress(OSError):  # a closed pipe must not leave it half installed
            say(line)
    for warning in plugins.clash_warnings(Path.cwd(), installation.settings()["eval_tools"]):
        say(f"Warning: {warning}")
    say(f"Start or restart OpenCode with `{binary.user_command()}`.")
    say('Then say "let\'s build …" or "where were we?", or type /orchestrate.')


@click.command()
@_scope
def uninstall(user: bool) -> None:
    """Remove what `install` added, and nothing else. Cycles and their branches stay.

    \b
    Example:
      orchestrate uninstall --project
    """

    scope, other = ("for all projects", "--project") if user else ("in this project", "--global")
    say("\n".join(PluginFiles(Path.cwd(), user).uninstall()) or f"Nothing was installed {scope}.")
    if (elsewhere := PluginFiles(Path.cwd(), not user)).settings():
        say(f"{elsewhere.plugin} is still there. `orchestrate uninstall {other}` removes it.")


@click.group()
def hook() -> None:
    """Print the project's state for a new agent session."""


@hook.command("session-start")
def session_start() -> None:
    """Print the project, state, last action, decisions, any pending question and the next step.

    It changes nothing and always exits 0, so it suits any agent's session-start hook.

    \b
    Example:
      orchestrate hook session-start
    """

    bootstrap.session_start()
