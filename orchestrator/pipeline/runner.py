"""Take a cycle through its phases, until it is complete or the user is needed."""

import os
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Literal

from orchestrator.core import advice, events
from orchestrator.core.advice import Command
from orchestrator.core.dispatch import ProviderWait
from orchestrator.core.errors import (
    Interrupted,
    Misconfigured,
    OrchestrateError,
    Refused,
    RunPaused,
    Waiting,
)
from orchestrator.core.events import Question
from orchestrator.core.text import clip, printable
from orchestrator.pipeline.phases import takeover
from orchestrator.pipeline.run import Run, Steered
from orchestrator.system import diagnostic_log

NotifyEvent = Literal["done", "waiting", "blocked", "error", "quota"]
_NOTIFY_SECONDS = 30

log = diagnostic_log.logger(__name__)


def run_phases(run: Run) -> None:
    """For an open cycle, or a handoff in mid-flight that we did not write."""
    cycle = run.cycle
    if found := takeover.find(cycle):
        _offer_takeover(run, found)
    if cycle.progress.paused or cycle.progress.running:
        cycle.record(events.Resumed())
    log.info(
        "A run begins in %s, in the state %s, with %s.", cycle.project.root, cycle.progress.state, run.options
    )
    run.on_long_wait(lambda wait: _notify_of_wait(run, wait))
    try:
        with run:
            while True:
                with suppress(Steered):  # the cycle has changed, so the phase begins again
                    _through_the_phases(run)
                    break
    except (KeyboardInterrupt, Interrupted):
        interrupted = Interrupted("Stopped, and nothing is lost.", advice.resume())
        _record_pause(run, interrupted)
        raise interrupted from None
    except OrchestrateError as error:
        _record_pause(run, error)
        notify(run, _notify_event(error), run.cycle.wording.message(error.cause, error.advice))
        raise
    partial = "The plan is approved." if run.options.plan_only else "One task is done."
    notify(run, "done", cycle.progress.closed.text if cycle.progress.closed else partial)


def _through_the_phases(run: Run) -> None:
    # Imported here, so that `next` with nothing to do does not load git and the agents.
    from orchestrator.pipeline import gates
    from orchestrator.pipeline.phases import execute, finish, preflight, write_plan, write_spec

    progress = run.cycle.progress
    while not progress.closed:
        run.carry_out_requests()
        if progress.state == "design":
            write_spec.write_spec(run)
        elif progress.state == "spec":
            write_plan.write_plan(run)
            if run.options.plan_only:
                run.user.tell(run.cycle.wording.message("The plan is approved.", advice.resume()))
                return
        elif progress.state == "plan":
            write_plan.require_approved_plan(run)
            preflight.preflight(run)
        elif not execute.execute(run):
            run.user.tell("Stopped after one task, as `--step` asks.")
            return
        elif run.carry_out_requests():
            continue  # there may be a new task
        elif progress.state == "executing":
            gates.advance(run.cycle)
        else:
            finish.offer_finish(run)


def _offer_takeover(run: Run, found: takeover.Takeover) -> None:
    question = Question(
        key="takeover", kind="consent", text=found.describe(), recommended="yes", choices=("yes", "no")
    )
    answer = "yes" if run.options.yes else run.user.ask(question)
    if answer is None:
        choices = advice.Advice(commands=(Command("approve"),), resume=True, otherwise=takeover.ARCHIVE)
        raise Waiting(f"{question.text}\n", choices)
    if answer != "yes":
        raise Refused("The handoff is left as it is.", advice.run(takeover.ARCHIVE))
    found.take_over(automatic=run.options.yes)


def _record_pause(run: Run, error: OrchestrateError) -> None:
    log.info("The run stops (%s): %s", error.kind, error)
    if isinstance(error, Waiting) and not isinstance(error, RunPaused):
        return  # its question is on record already
    paused = events.Paused(
        kind=error.kind,
        text=run.cycle.wording.message(error.cause, error.advice),
        waiting=isinstance(error, Waiting),
        cause=error.cause,
        advice=error.advice,
    )
    # The disk may be full.
    with diagnostic_log.ignoring(OrchestrateError, OSError, doing="recording the pause"):
        run.cycle.record(paused)


def _notify_event(error: OrchestrateError) -> NotifyEvent:
    if isinstance(error, Waiting):
        return "waiting"
    return "error" if isinstance(error, Misconfigured) else "blocked"


def _notify_of_wait(run: Run, wait: ProviderWait) -> None:
    until = time.strftime("%d %b %H:%M", time.localtime(wait.until))
    meanwhile = ", and uses `models.fallback` meanwhile" if run.config.models.fallback else ""
    message = (
        f"{wait.model} cannot be used, because {wait.cause}. The run tries it again on {until}{meanwhile}.\n"
        f"The provider says: {wait.message}"
    )
    # The caller is an agent's thread, which must not wait for the user's command.
    threading.Thread(target=notify, args=(run, "quota", message)).start()


def notify(run: Run, event: NotifyEvent, message: str) -> None:
    """Run the user's `notify` command, if they have one."""
    if not run.config.notify:
        return
    from orchestrator.system import processes  # `next` with nothing to do has no need of it

    root = run.cycle.project.root
    env = {
        **os.environ,
        "ORCHESTRATE_EVENT": event,
        "ORCHESTRATE_PROJECT": root,
        "ORCHESTRATE_MESSAGE": clip(printable(message), 4000),
    }
    result = processes.run(["/bin/sh", "-c", run.config.notify], Path(root), _NOTIFY_SECONDS, env)
    if result.code:
        run.user.tell(f"The `notify` command failed: {clip(result.output.strip(), 300)}")
