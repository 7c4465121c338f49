"""A cycle's status, read from its handoff.

The session hook and the gates use this in place of `pipeline.api`, because importing the journal's reader would make
the hook several times slower.
"""

import os

from orchestrator.core.errors import Refused
from orchestrator.core.handoff import Handoff
from orchestrator.system import files, handoffs
from orchestrator.system.project import Project, locate


class HandoffStatus:
    """The handoff as we last wrote it, or else one in mid-flight that another tool wrote."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.handoff = Handoff("")
        self.state = "complete"
        self.foreign = False
        """Whether it is work in mid-flight that the journal knows nothing of."""
        self.fault: str | None = None
        """Why the handoff cannot be read."""
        try:
            if ours := handoffs.recorded(project):
                self.handoff, self.state = ours, ours.state()
            # While a cycle is open the copy in the checkout is not even read: a model may have edited it.
            if not self.is_open and (theirs := handoffs.in_flight(project)):
                self.handoff, self.state, self.foreign = theirs, theirs.state(), True
        except Refused as refusal:
            self.fault = str(refusal)

    @property
    def is_open(self) -> bool:
        return self.state != "complete"

    @property
    def running(self) -> bool:
        return self.is_open and is_running(self.project)

    def documents(self) -> list[str]:
        """Where its spec and plan are, or will be."""
        named = filter(None, map(self.handoff.path, ("Spec", "Plan")))
        drafts = map(self.project.cycle_file, ("spec.md", "plan.md"))
        return list(dict.fromkeys((*drafts, *(os.path.join(self.project.root, path) for path in named))))


def text_or_error(path: str) -> str | None:
    """None where there is no file; the reason where it cannot be read."""
    try:
        return files.read_text(path) if os.path.lexists(path) else None
    except Refused as refusal:
        return refusal.cause


def is_running(project: Project) -> bool:
    from orchestrator.system import locks  # the hook needs it only for an open cycle

    return locks.holder(project.record("lock")) is not None


def relevant_status(project: Project) -> HandoffStatus:
    """The checkout's own cycle; in a worktree that has none, that of the checkout which it serves."""
    own = HandoffStatus(project)
    if own.is_open or own.fault or own.handoff.name or project.git_dir in (None, project.common_dir):
        return own
    owner = _owner(project)
    theirs = HandoffStatus(owner) if owner else own
    return theirs if theirs.is_open else own


def _owner(worktree: Project) -> Project | None:
    common = worktree.common_dir
    main = Project(os.path.dirname(common), common) if os.path.basename(common) == ".git" else None
    linked = os.path.join(common, "skillful", "linked")
    if not (os.path.exists(f"{worktree.git_dir}/skillful.json") and os.path.isdir(linked)):
        return main
    # One of the pipeline's own worktrees, in a repository where linked checkouts run cycles too.
    checkouts = [main] if main else []
    for name in os.listdir(linked):
        git_dir = os.path.join(common, "worktrees", name)
        if os.path.exists(pointer := os.path.join(git_dir, "gitdir")):
            with open(pointer, "rb") as file:
                dot_git = os.path.join(git_dir, os.fsdecode(file.read()).strip())
            checkouts.append(locate(os.path.dirname(dot_git)))
    busy = [each for each in checkouts if HandoffStatus(each).is_open]
    if len(busy) > 1:
        from orchestrator.system.git.worktree_pool import project_name  # slow, and seldom needed

        busy = [
            each for each in busy if project_name(each) == os.path.basename(os.path.dirname(worktree.root))
        ]
    return busy[0] if busy else None
