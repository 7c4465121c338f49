"""The top-level command, and the one place where an error becomes a message and an exit code."""

import io
import sys
import threading

import click

from orchestrator.cli.cycles import cycle_option
from orchestrator.cli.lazy_group import LazyGroup
from orchestrator.core.errors import Interrupted, Misconfigured, OrchestrateError, Waiting
from orchestrator.core.text import printable
from orchestrator.system import diagnostic_log
from orchestrator.system.project import selected_cycle

COMMANDS = {
    "demo": ("demo:demo", "Run the whole pipeline on a sample project; no account needed."),
    "init": ("setup:init", "Propose a config from your models and your project."),
    "doctor": ("setup:doctor", "Check that a run can work here."),
    "start": ("run:start", "Open a cycle from an idea, a spec or a plan, and run it."),
    "fix": ("run:fix", "Fix bugs side by side, each with a test that fails first."),
    "next": ("run:resume", "Go on until the cycle is complete or needs you."),
    "answer": ("reply:answer", "Answer the pending question."),
    "approve": ("reply:approve", "Approve the spec or plan, or take the recommended answer."),
    "revise": ("reply:revise", "Ask for a change to the spec, the plan or the finished branch."),
    "tell": ("reply:tell_task", "Send a task's agent a note."),
    "add": ("reply:add", "Add a task to the cycle."),
    "retry": ("reply:retry", "Give a blocked task a fresh start."),
    "skip": ("reply:skip", "Leave a task out."),
    "undo": ("reply:undo", "Take a landed task off the branch."),
    "sync": ("reply:sync", "Bring the branch up to date with the one it started from."),
    "stop": ("run:stop", "Stop the run; `next` picks it up."),
    "abandon": ("reply:abandon", "Archive the cycle, and keep its branch."),
    "finish": ("run:finish", "Merge, open a pull request, keep or discard."),
    "status": ("status:status", "Show the state, the tasks and the cost."),
    "list": ("cycles:list_cycles", "List the cycles of this checkout."),
    "log": ("status:log", "Tell one task's story, or the run's."),
    "diff": ("status:diff", "Show the change so far, unfinished work included."),
    "report": ("report:report", "Review the cycle on one page, as a file or live."),
    "handoff": ("handoff:handoff", "Show the handoff, or advance its state."),
    "plan": ("plan:plan", "Show a plan's tasks and graph."),
    "skills": ("skills:skills", "Validate, find, install and match skills."),
    "eval": ("evals:evals", "Measure and improve a skill."),
    "install": ("chat:install", "Add the pipeline to OpenCode's chat."),
    "uninstall": ("chat:uninstall", "Remove what `install` added."),
    "hook": ("chat:hook", "Print the project's state for a new agent session."),
    "worker": ("worker:worker", "Perform steps for a cluster."),
    "completion": ("completion:completion", "Print the tab-completion script for your shell."),
}
_MODULES_ABOUT_A_CYCLE = ("run", "reply", "status", "report", "handoff")


def _add_cycle_option(command: click.Command) -> None:
    if isinstance(command, click.Group):
        for subcommand in command.commands.values():
            _add_cycle_option(subcommand)
    elif not any(parameter.name == "cycle" for parameter in command.params):
        command.params.append(cycle_option())


class _TopLevelGroup(LazyGroup):
    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        command = super().get_command(ctx, cmd_name)
        if command and self.table[cmd_name][0].partition(":")[0] in _MODULES_ABOUT_A_CYCLE:
            _add_cycle_option(command)
        return command


@click.group(
    cls=_TopLevelGroup,
    table=COMMANDS,
    params=[cycle_option()],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="skillful-orchestrator", message="orchestrate %(version)s")
def orchestrate() -> None:
    """Hand OpenCode an idea or a plan, and come back to a tested, reviewed branch.

    \b
    Examples:
      orchestrate demo
      orchestrate start --plan plan.md
      orchestrate start "a CLI that turns Markdown into HTML"
    """


def run() -> None:
    """Run the command, and turn whatever stops it into a message and an exit code."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    threading.excepthook = _report_thread_error
    try:
        sys.exit(orchestrate.main(prog_name="orchestrate", standalone_mode=False) or 0)
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except (click.Abort, KeyboardInterrupt):
        _exit_with(Interrupted("Interrupted. Nothing is lost: run the command again to carry on."))
    except OrchestrateError as error:
        _exit_with(error)
    except OSError as error:
        diagnostic_log.logger(__name__).error("The system refused an operation.", exc_info=error)
        where = f" ({error.filename})" if error.filename else ""
        _exit_with(Misconfigured(f"{error.strerror or error}{where}. Fix that, then run the command again."))
    except Exception as error:
        _exit_with(Misconfigured(diagnostic_log.describe_bug(error)))


def _exit_with(error: OrchestrateError) -> None:
    from orchestrator.core.advice import Wording  # `--help` must start quickly

    message = Wording(selected_cycle()).message(error.cause, error.advice)
    # A question is the command's result, so it goes where results go.
    click.echo(printable(message), err=error.exit_code != Waiting.exit_code)
    sys.exit(error.exit_code)


def _report_thread_error(failure: threading.ExceptHookArgs) -> None:
    if isinstance(failure.exc_value, Exception):
        click.echo(printable(diagnostic_log.describe_bug(failure.exc_value)), err=True)
