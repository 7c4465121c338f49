"""Record what the user says between runs. Each function returns a sentence that says what it did."""

import re

from orchestrator.core import advice, events, guidance, steps
from orchestrator.core.advice import Command
from orchestrator.core.config import Config
from orchestrator.core.errors import Refused
from orchestrator.core.events import Question
from orchestrator.core.stated_commands import stated_commands
from orchestrator.core.task_state import BranchReview, WorkState
from orchestrator.pipeline import added_tasks, documents
from orchestrator.pipeline.cycle import Cycle
from orchestrator.pipeline.phases import takeover


def normalized_answer(question: Question, text: str) -> str:
    """The answer as it is recorded: one of the question's choices, where it has any."""
    text = text.strip()
    if not text:
        raise Refused("The answer is empty.", guidance.how_to_answer(question))
    matches = [choice for choice in question.choices if choice.startswith(text.lower())]
    if question.choices and len(matches) != 1:
        raise Refused(f"Answer with one of: {', '.join(question.choices)}.")
    if question.form and not re.fullmatch(question.form, text, re.IGNORECASE):
        raise Refused(f"That does not answer the question.\n{question.text}")
    return matches[0] if matches else text


def needs_consent(cycle: Cycle) -> bool:
    """Whether an answer now would allow something: a takeover, an install, the use of a tool."""
    question = cycle.progress.question if cycle.is_open else None
    return question.kind == "consent" if question else takeover.find(cycle) is not None


def answer(cycle: Cycle, text: str) -> str:
    if text.strip().lower() in ("y", "yes") and (found := takeover.find(cycle)):
        return _take_over(found)
    question = _open_question(cycle)
    if question.kind in ("approval", "finish"):
        raise Refused("No question is waiting for an answer.", guidance.how_to_answer(question))
    cycle.record(events.Answered(key=question.key, text=normalized_answer(question, text)))
    if question.following:
        return f"Recorded. The next question:\n{guidance.with_recommendation(question.following[0])}\n"
    return "Recorded."


def approve(cycle: Cycle, config: Config) -> str:
    if found := takeover.find(cycle):
        return _take_over(found)
    progress = cycle.require_open()
    question = progress.question
    if documents.plan_was_edited(cycle) or (question and question.kind == "approval"):
        documents.approve_pending(cycle)
        return "Approved."
    if progress.began and (commands := stated_commands(config, progress)) != progress.checks.stated:
        cycle.record(events.CommandsFixed(commands=commands))
        checks = f"`{' && '.join(commands.verify)}`" if commands.verify else "the detected commands"
        return f"From now on work is checked with {checks}."
    if question and question.recommended and question.kind != "finish":
        return answer(cycle, question.recommended)
    raise Refused("Nothing is waiting for approval.", guidance.next_action(progress))


def revise(cycle: Cycle, note: str) -> str:
    """Send back the draft that awaits approval or, once tasks have run, ask for a change to the branch."""
    question = cycle.progress.question
    if not question or question.kind != "approval":
        if cycle.progress.began:
            return added_tasks.request_changes(cycle, note)
        raise Refused("No draft is waiting for approval.", guidance.next_action(cycle.progress))
    cycle.record(events.Answered(key=question.key, text=normalized_answer(question, note)))
    return "Your note is recorded."


def tell(cycle: Cycle, task: str, note: str) -> str:
    state = _find(cycle, task)
    if not note.strip():
        raise Refused("The note is empty. Say what the agent should know.")
    if isinstance(state, BranchReview) or state.status == "landed":
        change = Command.with_text("revise", "to ask for a change to the branch")
        raise Refused(f"{state.name} has no implementer to tell.", advice.run(change))
    if state.status in ("blocked", "skipped"):
        raise Refused(f"{state.name} is {state.status}.", advice.run(advice.retry_with_hint(state.handle)))
    cycle.record(events.Told(task=state.id, note=note.strip()))
    return f"{state.name} has your note, and its reviewer will see it too."


def retry(cycle: Cycle, task: str, note: str) -> str:
    state = _find(cycle, task)
    between_steps = state.status == "running" and not state.needs_user and not state.running
    if state.status in ("pending", "landed") or between_steps:
        raise Refused(
            f"{state.name} is {state.status}, so there is nothing to retry.",
            guidance.next_action(cycle.progress),
        )
    cycle.record(events.Retried(task=state.id, note=note))
    return f"{state.name} will be tried again."


def skip(cycle: Cycle, task: str) -> str:
    state = _find(cycle, task)
    if state.finished:
        raise Refused(f"{state.name} is already {state.status}.", guidance.next_action(cycle.progress))
    cycle.record(events.Skipped(task=state.id))
    if isinstance(state, BranchReview):
        return f"{state.name} is skipped. What it found stays on the branch."
    return f"{state.name} is skipped. Its dependents go on without its work."


def _take_over(found: takeover.Takeover) -> str:
    found.take_over(automatic=False)
    return "Taken over."


def _open_question(cycle: Cycle) -> Question:
    progress = cycle.require_open()
    if not progress.question:
        raise Refused("Nothing is waiting for an answer.", guidance.next_action(progress))
    return progress.question


def _find(cycle: Cycle, task: str) -> WorkState:
    state = guidance.require_task(cycle.require_open(), task)
    if isinstance(state.running, steps.Land):
        raise Refused(f"{state.name} was landing when the run stopped.", advice.resume())
    return state
