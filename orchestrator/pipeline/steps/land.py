"""Commit tested, reviewed work to the cycle's branch."""

import re

from orchestrator.core import advice, events
from orchestrator.core.commit_messages import CommitStyle, default_subject
from orchestrator.core.errors import Refused
from orchestrator.core.steps import Land, Landed, Lost
from orchestrator.core.task_state import TaskState
from orchestrator.core.tasks import Task
from orchestrator.pipeline.cycle import Cycle
from orchestrator.system.git import operations


def land(cycle: Cycle, step: Land) -> None:
    """Commit the work, and record that. Safe to repeat after a crash between the two."""
    repository, branch = cycle.repository, cycle.began.branch
    tip = repository.branch_tip(branch)
    state = cycle.progress.state_of(step.task)
    task = state.task if isinstance(state, TaskState) else None
    merged = task.merges if task else None
    landed = tip and tip.tree == step.work.head.tree and step.tip in (tip, repository.parent(tip))
    if merged and tip == step.tip:
        landed = False  # a merge needs its commit even if it changes no file
    if not tip or (not landed and tip != step.tip):
        cycle.record(events.Finished(key=step.key, outcome=Lost(reason="the branch moved")))
        raise Refused(f"{branch} was moved by someone else, so it has to be tested again.", advice.resume())
    if not landed:
        require_not_checked_out(cycle)
        parents = [step.tip, merged] if merged else [step.tip]
        tip = repository.commit(step.work.head.tree, parents, _message(cycle, step, task))
        repository.move_branch(branch, tip, step.tip)
    cycle.record(events.Finished(key=step.key, outcome=Landed(tip=tip)))


def require_not_checked_out(cycle: Cycle) -> None:
    """Moving a branch that is checked out would make that checkout look changed."""
    branch = cycle.began.branch
    operations.require_none(cycle.project.root, branch, None, advice.resume())
    if place := cycle.repository.checked_out_at(branch):
        raise Refused(
            f"{branch} is checked out in {place}, so no work can land on it.",
            advice.resume("Leave it there with `git switch -` or `git switch --detach`"),
        )


def _message(cycle: Cycle, step: Land, task: Task | None) -> str:
    trailers = [f"Skillful-Task: {name}" for name in step.task.split(",")]
    if not step.verified:
        trailers.append("Skillful-Tests: none yet")
    text = step.message.strip() or default_subject(
        CommitStyle.of(cycle.repository.recent_subjects(step.tip)), task
    )
    body, _, last_paragraph = text.rpartition("\n\n")
    has_trailers = body and all(re.match(r"[\w-]+: ", line) for line in last_paragraph.split("\n"))
    separator = "\n" if has_trailers else "\n\n"
    return text + separator + "\n".join(trailers)
