"""`orchestrate completion`, and what it completes."""

import click

from orchestrator.core.errors import OrchestrateError
from orchestrator.system.project import locate

_PROGRAM = "orchestrate"


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that completes commands, options and task ids in your shell.

    \b
    Examples:
      orchestrate completion bash > ~/.orchestrate.bash && echo '. ~/.orchestrate.bash' >> ~/.bashrc
      orchestrate completion zsh > ~/.orchestrate.zsh && echo '. ~/.orchestrate.zsh' >> ~/.zshrc
      orchestrate completion fish > ~/.config/fish/completions/orchestrate.fish
    """
    from click.shell_completion import get_completion_class  # `status` imports this module too

    completer = get_completion_class(shell)
    assert completer
    # The script calls us back with this variable set, which click looks for by the program's name.
    click.echo(completer(context.find_root().command, {}, _PROGRAM, f"_{_PROGRAM.upper()}_COMPLETE").source())


def task_ids(_context: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    from orchestrator.pipeline import api  # every command with a TASK imports this module

    try:
        progress = api.read(locate()).require_cycle()
    except OrchestrateError:
        return []
    ids = [member.id for state in progress.tasks.values() for member in state.task.members]
    if progress.branch_review:
        ids.append(progress.branch_review.id)
    return [each for each in ids if each.startswith(typed)]
