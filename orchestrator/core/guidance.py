"""What a cycle is waiting for, and what the user can do next."""

import shlex
from typing import NamedTuple

from orchestrator.core import advice
from orchestrator.core.advice import Advice, Command
from orchestrator.core.errors import Refused
from orchestrator.core.events import Question
from orchestrator.core.progress import Progress
from orchestrator.core.task_machine import Stage
from orchestrator.core.task_state import WorkState
from orchestrator.core.text import one_line

REVISE = Command("revise", '"NOTE"')
AFTER_KEEP = advice.run(Command("finish", "merge"), Command("finish", "pr", "to take it further"))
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
        task = shlex.quote(blocked.handle)
        return Advice(
            commands=(Command("retry", f'{task} --note "HINT"'), Command("skip", task)),
            resume=True,
            otherwise=Command("log", task, "to see what went wrong"),
        )
    return advice.resume()


def how_to_answer(question: Question) -> Advice:
    if question.kind == "finish":
        findings = ", or with --findings to have those fixed" if question.offers_fix else ""
        change = Command("revise", '"NOTE"', f"to ask for a change{findings}")
        return Advice(commands=(Command("finish", "|".join(question.choices)),), otherwise=change)
    if question.kind == "approval" and not question.recommended:
        return advice.resume("Edit the file", otherwise=Command("revise", '"NOTE"', "to have it rewritten"))
    if question.kind == "approval":
        return advice.run(Command("approve"), REVISE, resume=True)
    answer = "|".join(question.choices) or '"YOUR ANSWER"'
    if question.recommended:
        approve = Command("approve", purpose="to take the recommended one")
        return advice.run(Command("answer", answer, "to give an answer"), approve, resume=True)
    return advice.run(Command("answer", answer), resume=True)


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
