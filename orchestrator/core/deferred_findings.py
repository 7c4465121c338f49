"""Which of the findings that let work land, the minor and the parked, have not been fixed since."""

from orchestrator.core.progress import Progress
from orchestrator.core.task_state import WorkState
from orchestrator.core.work import Finding


def is_fixed(progress: Progress, owner: WorkState, finding: Finding) -> bool:
    """Whether a reviewer saw it fixed in work that has landed, or a task that was added to fix it has landed."""
    if owner.status == "landed" and finding.title in owner.reviews.fixed:
        return True
    if owner is progress.branch_review:
        return False  # it was raised after every task had landed
    fixers = (task for task in progress.added_tasks if finding in task.fixes and task.id != owner.id)
    return any(progress.tasks[task.id].status == "landed" for task in fixers)


def minor(progress: Progress, owner: WorkState) -> list[Finding]:
    return [finding for finding in owner.reviews.minor if not is_fixed(progress, owner, finding)]


def parked(progress: Progress, owner: WorkState) -> list[tuple[Finding, str]]:
    """Each with the reason why it may stand."""
    return [(finding, why) for finding, why in owner.reviews.parked if not is_fixed(progress, owner, finding)]


def left_to_fix(progress: Progress) -> list[Finding]:
    """Those in landed work, less any that an unfinished task is already meant to fix."""
    found: list[Finding] = []
    for state in progress.all_work:
        if state.status == "landed":
            found += [finding for finding, _ in parked(progress, state)]
            found += minor(progress, state)
    unfinished = (task for task in progress.added_tasks if not progress.tasks[task.id].finished)
    assigned = {finding for task in unfinished for finding in task.fixes}
    return [finding for finding in dict.fromkeys(found) if finding not in assigned]
