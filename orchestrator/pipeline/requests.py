"""Carry out the user's commands: directly, or as requests that were queued while a run held the lock."""

from orchestrator.core import events, guidance
from orchestrator.core.config import Config
from orchestrator.core.errors import Refused
from orchestrator.pipeline import added_tasks, documents, user_input
from orchestrator.pipeline.cycle import Cycle
from orchestrator.system import config_file
from orchestrator.system.requests import RequestQueue, RequestReply, UserRequest


def carry_out(cycle: Cycle, request: UserRequest, config: Config | None = None) -> str:
    """Returns a sentence that says what was done. A run passes the `config` that it was started with."""
    if request.seen is not None and request.seen != what_is_asked(cycle):
        raise Refused("Things have moved on since that question.", guidance.next_action(cycle.last))
    guidance.refuse_placeholder(request.command, request.text)
    match request.command:
        case "tell":
            return user_input.tell(cycle, request.task, request.text)
        case "add":
            return added_tasks.add(cycle, request.text)
        case "skip":
            return user_input.skip(cycle, request.task)
        case "retry":
            return user_input.retry(cycle, request.task, request.text)
        case "answer":
            return user_input.answer(cycle, request.text)
        case "approve":
            return user_input.approve(cycle, config or config_file.load(cycle.project))
        case "revise":
            return user_input.revise(cycle, request.text)
        case "fix_findings":
            return added_tasks.fix_findings(cycle)
        case "undo":
            return added_tasks.undo(cycle, request.task)
        case "sync":
            return added_tasks.sync(cycle)


def what_is_asked(cycle: Cycle) -> str:
    """Changes whenever an answer or an approval would come to mean something else."""
    if not cycle.is_open:
        return ""
    progress = cycle.progress
    shown = (documents.current(cycle, kind) for kind in documents.awaiting_approval(progress))
    return " ".join((progress.question.key if progress.question else "", *(d.digest for d in shown if d)))


def carry_out_queued(cycle: Cycle, config: Config | None = None) -> bool:
    """The caller holds the run lock. Returns whether the journal changed."""
    queue, changed = RequestQueue(cycle.project), False
    for request in queue.waiting():
        # Its id goes in the journal with its effect, so a crash before the reply cannot repeat it.
        if cycle.last and request.id in cycle.last.requests_done:
            queue.reply(request, RequestReply(message="Recorded."))
            continue
        try:
            with cycle.transaction():
                message = carry_out(cycle, request, config)
                cycle.record(events.RequestDone(id=request.id))
        except Refused as refusal:
            cause = f"Your `{request.command}` was refused: {refusal.cause}"
            cycle.tell(cycle.wording.message(cause, refusal.advice))
            queue.reply(request, RequestReply(message=refusal.cause, advice=refusal.advice, refused=True))
        else:
            cycle.tell(message)
            queue.reply(request, RequestReply(message=message))
            changed = True
    return changed
