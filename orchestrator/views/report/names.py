"""What the report calls a task."""

from orchestrator.core.progress import Progress
from orchestrator.core.task_state import BranchReview, WorkState


def label(progress: Progress, state: WorkState) -> str:
    if isinstance(state, BranchReview):
        return state.title
    return (
        f"{state.id} · {state.title}" if anchor(progress, state) else f"{state.title} (no longer in the plan)"
    )


def anchor(progress: Progress, state: WorkState) -> str | None:
    """The id of its row in the page, which holds no text from the plan. None if it has left the plan."""
    if isinstance(state, BranchReview):
        return "task-final" if progress.branch_review else None
    if progress.tasks.get(state.id) is not state:
        return None
    return f"task-{list(progress.tasks).index(state.id)}"
