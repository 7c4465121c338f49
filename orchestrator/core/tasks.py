"""A task, as the scheduler hands it to one agent."""

from typing import Literal

from orchestrator.core.planned_code import PlannedCode
from orchestrator.core.stored import Stored
from orchestrator.core.work import Commit, Finding, Work

FINAL = "final"
"""What commands and the journal call the whole-branch review, in the place of a task's id."""


class TaskMember(Stored):
    """One entry of the plan. Tiny entries are grouped, so a task may have several."""

    id: str
    title: str
    digest: str = ""
    """Hash of what the entry asks. Ticking its boxes or renumbering the plan does not change it."""
    done: bool = False
    """Whether it was finished before this plan was approved."""
    requirements: tuple[str, ...] = ()


class Task(Stored):
    """The work that one agent does in one worktree, and that lands as one commit."""

    id: str
    """Its members' ids, joined by commas."""
    title: str
    members: tuple[TaskMember, ...]
    brief: str
    """The members' own text, and nothing of other tasks."""
    interfaces: str = ""
    """What its prerequisites say they produce."""
    produces: str = ""
    """What it says that it produces itself, for the tasks that depend on it."""
    files: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()
    """Ids of its prerequisites. They all come before it in a list of tasks."""
    skills: tuple[str, ...] = ()
    tier: float = 0.0
    """Where on the ladder it starts: 0 is the weakest model, 1 the strongest."""
    kind: Literal["task", "bug", "findings", "undo", "sync", "feedback", "pull"] = "task"
    """`feedback` answers a pull request's comments or checks. `pull` merges what others pushed to its branch."""
    code: PlannedCode | None = None
    """The plan's code that we put in place before any agent starts."""
    added: bool = False
    """Whether the user added it beside the plan. Its dependencies are unknown, so it waits for all earlier tasks."""
    reverts: Work | None = None
    """For an undo: the landed change to take back."""
    undoes: tuple[str, ...] = ()
    """For an undo: the digests of the task that made that change."""
    merges: Commit | None = None
    """For a sync: the commit of the base branch to merge in. For a pull: the commit that others pushed."""
    fixes: tuple[Finding, ...] = ()
    """For findings: those that it is to fix."""
    addresses: tuple[str, ...] = ()
    """For feedback: the ids of the comments and checks that it answers, so that none is acted on twice."""

    @property
    def starts_without_agent(self) -> bool:
        """Whether its change is a revert or a merge, which we make ourselves."""
        return self.kind in ("undo", "sync", "pull")

    @property
    def done(self) -> bool:
        return all(member.done for member in self.members)

    @property
    def digests(self) -> tuple[str, ...]:
        """Equal for two tasks that ask the same, whatever their ids."""
        return tuple(member.digest for member in self.members)
