"""A step together with all that is needed to perform it, on this machine or another."""

import threading
import zlib
from dataclasses import dataclass, field

from orchestrator.core.steps import Step, TryOut
from orchestrator.core.stored import Stored
from orchestrator.core.tasks import Task
from orchestrator.core.text import slug
from orchestrator.core.work import Commands, Commit, TickedPlan
from orchestrator.system.git.repository import OUR_REFS


class Briefing(Stored):
    """What an agent is told beside its task. `briefing.py` works it out."""

    layout: tuple[str, ...] = ()
    conventions: str = ""
    decisions: tuple[str, ...] = ()
    """The user's settled answers."""
    requirements: tuple[str, ...] = ()
    interfaces: tuple[str, ...] = ()
    """Those of prerequisites at any depth that the task does not carry itself."""
    learned: tuple[str, ...] = ()
    """The concerns and facts that earlier tasks' agents reported."""


class CycleContext(Stored):
    """What a step is told about its cycle."""

    id: str
    title: str
    constraints: str
    commands: Commands
    review_from: Commit
    consented_tools: tuple[str, ...] = ()
    """Tools that the user's OpenCode always asks about, and that the user has allowed for this cycle."""
    ticked_plan: TickedPlan | None = None
    check_output: tuple[str, ...] = ()
    """What the checks leave in the tree when they run on the branch as it stands."""
    briefing: Briefing = Briefing()
    # Only the judge and the agents that work on the whole branch are given these.
    spec: str = ""
    plan: str = ""
    task_titles: tuple[str, ...] = ()
    task_ids: tuple[str, ...] = ()
    """Those that deliver something to try, unlike a merge or a revert."""
    minor_findings: tuple[str, ...] = ()


class Job(Stored):
    """A step, its task and its cycle."""

    step: Step
    task: Task | None
    """None for a step that concerns the whole branch."""
    cycle: CycleContext
    ref_prefix: str = ""
    """Keeps a worker's refs apart from those of a coordinator in the same clone."""

    @property
    def worktree_owner(self) -> str:
        """The tester works beside the reviewer, so it has a worktree of its own."""
        return worktree_owner(
            self.cycle.id, "the tester" if isinstance(self.step, TryOut) else self.step.task
        )

    @property
    def ref(self) -> str:
        return work_ref(self.ref_prefix + self.cycle.id, self.step.task)

    @property
    def task_label(self) -> str:
        """The task as the first line of a message to an agent names it."""
        return self.task.id if self.task else "-"

    @property
    def brief(self) -> str:
        return self.task.brief if self.task else ""

    @property
    def files(self) -> tuple[str, ...]:
        return self.task.files if self.task else ()


@dataclass(frozen=True)
class JobControl:
    """How the task loop reaches a job that is under way."""

    stop: threading.Event = field(default_factory=threading.Event)
    late_notes: list[str] = field(default_factory=list)
    """The user's notes that came after the step began. The loop appends to this while the agent works."""


def work_ref(cycle_id: str, task_id: str) -> str:
    """The ref that holds a task's latest work until it lands."""
    return f"{OUR_REFS}/{cycle_id}/task-{slug(task_id, 'x')}-{zlib.crc32(task_id.encode()) % 4096:03x}"


def draft_ref(job: Job, draft_key: str) -> str:
    """The ref for edits that no step has finished."""
    return f"{drafts_folder(job.ref_prefix + job.cycle.id)}{slug(draft_key, 'x')}"


def drafts_folder(cycle_id: str) -> str:
    """Apart from the cycle's other refs, which a worker deletes when the cycle ends."""
    return f"{OUR_REFS}/unfinished/{cycle_id}/"


def left_out_ref(job: Job, saved: Commit) -> str:
    return f"{OUR_REFS}/{job.ref_prefix}{job.cycle.id}/left-out/{saved.commit[:12]}"


def screenshots_ref(cycle_id: str, step_key: str) -> str:
    return f"{OUR_REFS}/{cycle_id}/screenshots-{step_key}"


def worktree_owner(cycle_id: str, task_id: str) -> str:
    """The name under which a task holds its worktree."""
    return f"{task_id} of {cycle_id}"
