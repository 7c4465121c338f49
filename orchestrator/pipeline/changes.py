"""The changes that a cycle has made so far, unfinished work included."""

from dataclasses import dataclass

from orchestrator.core import guidance
from orchestrator.core.progress import Progress
from orchestrator.core.task_state import BranchReview, WorkState
from orchestrator.pipeline import jobs
from orchestrator.system.git import live_draft
from orchestrator.system.project import Project


@dataclass(frozen=True)
class Change:
    """The difference between two trees, and whose it is."""

    title: str
    old_tree: str
    new_tree: str


def of_cycle(project: Project, progress: Progress) -> list[Change]:
    """What has landed, and then the work of each task that has not."""
    if not progress.began or not progress.tip:
        return []
    landed = Change(f"Landed on {progress.began.branch}", progress.began.review_from.tree, progress.tip.tree)
    unfinished = (_of_work(project, progress, state) for state in progress.all_work if not state.finished)
    return [change for change in (landed, *unfinished) if change and change.old_tree != change.new_tree]


def of_task(project: Project, progress: Progress, task: str) -> list[Change]:
    change = _of_work(project, progress, guidance.require_task(progress, task))
    return [change] if change and change.old_tree != change.new_tree else []


def _of_work(project: Project, progress: Progress, state: WorkState) -> Change | None:
    title = state.name if isinstance(state, BranchReview) else f"{state.name}: {state.title}"
    owner = jobs.worktree_owner(progress.opened.id, state.id)
    if not state.finished and (draft := live_draft.unsaved_trees(project, owner)):
        started_from, now = draft
        return Change(f"{title} (unfinished)", state.work.base.tree if state.work else started_from, now)
    if state.work is None:
        return None
    remark = state.status if state.finished else "not landed"
    return Change(f"{title} ({remark})", state.work.base.tree, state.work.head.tree)
