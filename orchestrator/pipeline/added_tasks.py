"""Tasks that the user adds to a cycle: new work, changes to the result, an undo and a sync.

Each goes through the same checks, review and merge queue as a task of the plan. Adding one to a cycle that has
reached its review, or whose branch was kept, moves the cycle back to `executing`.
"""

import hashlib
from pathlib import Path
from typing import Any

from orchestrator.core import advice, deferred_findings, events, guidance, phases
from orchestrator.core.advice import Command
from orchestrator.core.errors import Refused
from orchestrator.core.progress import Progress
from orchestrator.core.task_state import TaskState
from orchestrator.core.tasks import Task, TaskMember
from orchestrator.core.text import count, one_line
from orchestrator.core.work import Commit, Work
from orchestrator.pipeline import base_branch
from orchestrator.pipeline.cycle import Cycle

_TITLE_WIDTH = 64


def add(cycle: Cycle, text: str) -> str:
    task = _add(cycle, text, text)
    return f"Added task {task.id}. It starts once the tasks before it have ended."


def request_changes(cycle: Cycle, note: str) -> str:
    brief = f"The user has looked at this branch, and asks for a change:\n\n{note}"
    task = _add(cycle, note, brief)
    return f"Your note is task {task.id}. It gets the same checks and reviews as the rest."


def fix_findings(cycle: Cycle) -> str:
    """One task for all the minor and parked findings."""
    findings = deferred_findings.left_to_fix(_require_changeable(cycle))
    if not findings:
        raise Refused("No finding is left to fix.", guidance.next_action(cycle.progress))
    listed = "\n".join(f"- {each.title}: {each.detail}" for each in findings)
    brief = f"Reviews of this branch let these findings stand. The user wants them fixed:\n\n{listed}"
    title = f"Fix {count(len(findings), 'review finding')}"
    task = _add(cycle, title, brief, kind="findings", fixes=tuple(findings))
    return f"Added task {task.id}, to fix {count(len(findings), 'finding')}."


def undo(cycle: Cycle, typed: str) -> str:
    progress = _require_changeable(cycle)
    state = progress.find(typed)
    if not isinstance(state, TaskState):
        raise Refused(guidance.no_such_task(progress, typed))
    if not state.finished:
        skip = Command.on_task("skip", state.handle, "to leave it out")
        raise Refused(f"{state.name} has not landed, so there is nothing to undo.", advice.run(skip))
    if any(each.task.undoes == state.task.digests and not each.finished for each in progress.tasks.values()):
        raise Refused(f"{state.name} is already being undone.", guidance.next_action(progress))
    commit = cycle.repository.resolve(state.landed_commit) if state.landed_commit else None
    parent = commit and cycle.repository.parent(commit)
    if state.status != "landed" or not commit or not parent:
        raise Refused(f"{state.name} has no commit on the branch, so there is nothing to undo.")
    if state.task.starts_without_agent:
        raise Refused(f"{state.name} only merged or reverted other work, so it cannot be undone itself.")
    brief = (
        f"The user has taken task {state.id} ({state.title}) off the branch, and we have reverted its commit. "
        "Its code and its tests must stay out, and all other work must keep working without it."
    )
    reverts = Work(base=parent, head=commit)
    task = _add(
        cycle, f'Revert "{state.title}"', brief, kind="undo", reverts=reverts, undoes=state.task.digests
    )
    return f"Task {task.id} will take task {state.id} off the branch, and test what is left."


def sync(cycle: Cycle) -> str:
    progress = _require_changeable(cycle)
    repository, began = cycle.repository, cycle.began
    head = repository.branch_tip(began.base_branch) if began.base_branch else None
    if head is None:
        start = f"{began.base_branch}, which is gone" if began.base_branch else "a detached HEAD"
        raise Refused(f"The cycle started from {start}, so there is no branch to sync with.")
    assert progress.tip
    base_branch.require_nothing_dropped(cycle, "a sync would keep them")
    if repository.contains(progress.tip.commit, head.commit):
        return f"{began.branch} already has all of {began.base_branch}."
    if any(state.task.merges == head and not state.finished for state in progress.tasks.values()):
        return f"A sync with {began.base_branch} is already due."
    brief = (
        f"We have merged the new commits of `{began.base_branch}` into this branch. Those commits are accepted as "
        "they are, with their changes to tests. Their work and the branch's own must both survive the merge."
    )
    task = _add(cycle, f"Merge branch '{began.base_branch}'", brief, kind="sync", merges=head)
    return f"Task {task.id} will merge {began.base_branch} into {began.branch}, and test the result."


def address_feedback(cycle: Cycle, title: str, brief: str, addresses: list[str]) -> str:
    """One task for some of a pull request's comments, or for its failed checks."""
    task = _add(cycle, title, brief, kind="feedback", addresses=tuple(addresses))
    return f"Added task {task.id}: {task.title}"


def merge_pushed(cycle: Cycle, remote: str, theirs: Commit) -> str:
    """Unlike those of a sync, these commits become part of the change, so they are reviewed."""
    branch = cycle.began.branch
    for state in cycle.progress.tasks.values():
        if state.task.merges == theirs and state.status == "skipped":
            raise Refused(
                f"Others have pushed to {branch}, and task {state.id}, which takes their commits in, was skipped.",
                advice.run(Command.on_task("retry", state.id), resume=True),
            )
    brief = (
        "Others have pushed commits to this branch's pull request, and we have merged them in. Their work and the "
        "branch's own must both survive the merge, and must be correct together."
    )
    task = _add(cycle, f"Merge branch '{branch}' of {remote}", brief, kind="pull", merges=theirs)
    return f"Others have pushed to {branch}. Task {task.id} will take their commits in, and check them."


def reopen(cycle: Cycle) -> None:
    """Move a cycle back to `executing`, unless it has yet to leave that state."""
    if cycle.progress.state in phases.CAN_REOPEN:
        cycle.record(events.Moved(state=phases.reopen(cycle.progress.state)))


def reopen_for_users_commits(cycle: Cycle) -> bool:
    """Commits that the user has added to a kept branch go through the checks and the whole-branch review."""
    progress = cycle.last
    if not progress or not progress.closed or progress.closed.is_final or not progress.tip:
        return False
    # Loading git would double the time of a `next` that has nothing to do, so the ref's file is tried first.
    ref_file = Path(cycle.project.common_dir, "refs/heads", cycle.began.branch)
    if ref_file.is_file() and ref_file.read_text().strip() == progress.tip.commit:
        return False
    tip = cycle.repository.branch_tip(cycle.began.branch)
    if tip is None or tip == progress.tip or not cycle.repository.contains(tip.commit, progress.tip.commit):
        return False
    reopen(cycle)
    return True


def _require_changeable(cycle: Cycle) -> Progress:
    progress = cycle.progress
    if progress.closed and progress.closed.is_final:
        raise Refused(
            f"The last cycle ended with {progress.closed.how}, so it cannot be changed.", advice.NEW_CYCLE
        )
    if progress.plan is None or progress.state in ("design", "spec"):
        raise Refused(
            "The plan is not approved yet, so ask for this in the plan.", guidance.next_action(progress)
        )
    return progress


def _add(cycle: Cycle, title: str, brief: str, **fields: Any) -> Task:
    progress = _require_changeable(cycle)
    if not title.strip():
        raise Refused("The text is empty. Say what is to be done.")
    # With a plus sign, no id of a plan can be the same.
    task_id = f"+{len(progress.added_tasks) + 1}"
    title = one_line(title.strip().partition("\n")[0], _TITLE_WIDTH)
    digest = hashlib.sha256(f"{task_id} {brief}".encode(errors="replace")).hexdigest()[:16]
    member = TaskMember(id=task_id, title=title, digest=digest)
    task = Task(id=task_id, title=title, members=(member,), brief=brief, added=True, **fields)
    with cycle.transaction():
        reopen(cycle)
        cycle.record(events.TaskAdded(task=task))
    return task
