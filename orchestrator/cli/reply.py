"""The commands that steer a cycle. A run that is under way acts on each, and otherwise `next` does."""

import click

from orchestrator.chat import consent
from orchestrator.cli.completion import task_ids
from orchestrator.cli.terminal import show, tell
from orchestrator.core.text import decoded
from orchestrator.pipeline import api
from orchestrator.system.project import locate


def _joined(words: tuple[str, ...]) -> str:
    return decoded(" ".join(words))


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("text", nargs=-1, required=True)
def answer(text: tuple[str, ...]) -> None:
    """Answer the pending question.

    \b
    Example:
      orchestrate answer "SQLite, in the user's data folder" && orchestrate next
    """
    show(api.answer(locate(), _joined(text), tell, lambda: consent.require_human("This answer")))


@click.command()
def approve() -> None:
    """Approve the spec or plan as it now reads, or take the recommended answer to a question.

    \b
    Example:
      orchestrate approve && orchestrate next
    """
    consent.require_human("`approve`")
    show(api.approve(locate(), tell))


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("note", nargs=-1)
@click.option("--findings", is_flag=True, help="Fix the minor and parked findings.")
def revise(note: tuple[str, ...], findings: bool) -> None:
    """Ask for a change: to the spec or plan that awaits approval, or else to the branch, even a kept one.

    \b
    Example:
      orchestrate revise "leave tables out of the first version" && orchestrate next
    """
    if bool(note) == findings:
        raise click.UsageError('Give either a "NOTE" or --findings.')
    show(api.fix_findings(locate(), tell) if findings else api.revise(locate(), _joined(note), tell))


@click.command("tell", context_settings={"ignore_unknown_options": True})
@click.argument("task", shell_complete=task_ids)
@click.argument("note", nargs=-1, required=True)
def tell_task(task: str, note: tuple[str, ...]) -> None:
    """Send TASK a NOTE. A working agent reads it at its next turn, and the reviewer sees it too.

    \b
    Example:
      orchestrate tell 3 "store the dates in UTC"
    """
    show(api.tell_task(locate(), task, _joined(note), tell))


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("task", nargs=-1, required=True)
def add(task: tuple[str, ...]) -> None:
    """Add a TASK to the cycle, in your own words. It starts once the tasks before it have ended.

    \b
    Example:
      orchestrate add "log each export, with the number of rows"
    """
    show(api.add(locate(), _joined(task), tell))


@click.command()
@click.argument("task", shell_complete=task_ids)
def undo(task: str) -> None:
    """Revert a landed TASK, and check what is left.

    \b
    Example:
      orchestrate undo 3 && orchestrate next
    """
    consent.require_human("`undo`")
    show(api.undo(locate(), task, tell))


@click.command()
def sync() -> None:
    """Merge in the branch that the cycle started from. Conflicts are resolved, checked and reviewed.

    \b
    Example:
      git pull && orchestrate sync && orchestrate next
    """
    show(api.sync(locate(), tell))


@click.command()
@click.argument("task", shell_complete=task_ids)
@click.option("--note", default="", metavar="TEXT", help="A hint for the agent.")
def retry(task: str, note: str) -> None:
    """Give a blocked TASK a fresh session and five new fix rounds. Its work so far is kept.

    \b
    Example:
      orchestrate retry 3 --note "dates are UTC" && orchestrate next
    """
    show(api.retry(locate(), task, decoded(note), tell))


@click.command()
@click.argument("task", shell_complete=task_ids)
def skip(task: str) -> None:
    """Leave TASK out of the branch. Its dependents are tested again without it.

    \b
    Example:
      orchestrate skip 3 && orchestrate next
    """
    consent.require_human("`skip`")
    show(api.skip(locate(), task, tell))


@click.command()
def abandon() -> None:
    """Archive the open cycle. Its branch and unfinished work are kept.

    \b
    Example:
      orchestrate abandon && orchestrate start --plan better-plan.md
    """
    consent.require_human("`abandon`")
    from orchestrator.cluster import setup  # the other commands here have no need of a run's modules

    show(api.abandon(locate(), tell, setup.delete_remote_refs))
