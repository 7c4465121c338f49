"""What a cycle is waiting for, and what the user can do next."""

from typing import NamedTuple

from orchestrator.core import advice
from orchestrator.core.advice import Advice, Command
from orchestrator.core.errors import Refused
from orchestrator.core.events import Question
from orchestrator.core.progress import Progress
from orchestrator.core.task_machine import Stage
from orchestrator.core.task_state import WorkState
from orchestrator.core.text import one_line

AFTER_KEEP = advice.run(
    Command("finish", "merge", "to merge it"), Command("finish", "pr", "to open a pull request")
)
FOLLOW_OR_STOP = advice.run(
    Command("status", "--watch", "to follow the run"), Command("stop", purpose="to end it")
)


class WaitingFor(NamedTuple):
    """The question or the pause that holds a cycle up."""

    kind: str
    text: str


def waiting_for(progress: Progress) -> WaitingFor | None:
    if progress.paused and progress.paused.waiting:
        return WaitingFor(progress.paused.kind, progress.paused.text)
    question = progress.question
    return WaitingFor(question.kind, question.text) if question else None


def next_action(progress: Progress | None, running: bool = False) -> Advice:
    if progress is None or progress.closed:
        return advice.NEW_CYCLE
    if running:
        return FOLLOW_OR_STOP
    if progress.question and not (progress.paused and progress.paused.waiting):
        return how_to_answer(progress.question)
    if blocked := next((state for state in progress.all_work if state.stage is Stage.BLOCKED), None):
        return Advice(
            commands=(advice.retry_with_hint(blocked.handle), Command.on_task("skip", blocked.handle)),
            resume=True,
            otherwise=Command.on_task("log", blocked.handle, "to see what went wrong"),
        )
    return advice.resume()


def how_to_answer(question: Question) -> Advice:
    if question.kind == "finish":
        findings = ", or with --findings to fix the findings" if question.offers_fix else ""
        change = Command.with_text("revise", f"to ask for a change{findings}")
        return Advice(commands=tuple(Command("finish", how) for how in question.choices), otherwise=change)
    if question.kind == "approval" and not question.recommended:
        return advice.resume("Edit the file", otherwise=Command.with_text("revise", "to have it rewritten"))
    if question.kind == "approval":
        return advice.run(Command("approve"), Command.with_text("revise"), resume=True)
    commands = [Command("answer", choice) for choice in question.choices] or [Command.with_text("answer")]
    if question.recommended:
        commands.append(Command("approve", purpose="to take the recommended answer"))
    return advice.run(*commands, resume=True)


def refuse_placeholder(command: str, text: str) -> None:
    """Our advice may have been pasted as it is, and no agent should be put to work on the word NOTE."""
    if text.strip() == advice.PLACEHOLDERS.get(command):
        raise Refused(f"Nothing was done. Put your own words in place of {text.strip()}.")


def with_recommendation(question: Question) -> str:
    if question.following:
        together = (question.replace(following=()), *question.following)
        numbered = (f"{number}. {with_recommendation(each)}" for number, each in enumerate(together, 1))
        return "\n\n".join((*numbered, "Each reply answers one question, in this order."))
    if question.recommended and question.kind in ("question", "consent"):
        return f"{question.text}\nRecommended: {question.recommended}"
    return question.text


def no_such_task(progress: Progress, task: str) -> str:
    known = one_line(", ".join(state.id for state in progress.all_work), 200) or "none yet"
    return f"There is no task {one_line(task)}. The tasks are: {known}."


def require_task(progress: Progress, typed: str) -> WorkState:
    if not (state := progress.find(typed)):
        raise Refused(no_such_task(progress, typed))
    return state
