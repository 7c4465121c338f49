"""The journal's entries. They are stored, so a field may be added with a default but never changed."""

from typing import Literal

from msgspec import field

from orchestrator.core.advice import Advice
from orchestrator.core.steps import Outcome, Step
from orchestrator.core.stored import Stored, Tagged
from orchestrator.core.tasks import Task
from orchestrator.core.work import Check, Commands, Commit, Scouted, TickedPlan

APPROVE = "approve"
"""The answer that approves a spec or a plan. Any other answer is a note on what to change."""
FIX_FINDINGS = "fix"
"""The answer to the finish question that has the remaining findings fixed."""


class Opened(Tagged, tag="opened"):
    """A new cycle begins."""

    id: str
    title: str
    state: str
    idea: str = ""
    spec: str | None = None
    """Path of the user's own spec, if they gave one. Likewise `plan`."""
    plan: str | None = None
    imported: str | None = None
    """Path of the document that the importer turns into the plan."""
    imported_text: str = ""
    issue: str | None = None
    """The GitHub issue that the idea comes from, as `owner/project#number`."""
    fixes_bugs: bool = False
    inherited: tuple[str, ...] = ()
    """Ids of tasks that the Skillful plugin finished."""
    start_at: str | None = None
    """The branch that holds the plugin's work."""


class Moved(Tagged, tag="moved"):
    """The cycle has entered another of the six states."""

    state: str


class Question(Stored):
    """Something that only the user can decide."""

    key: str
    kind: Literal["question", "approval", "consent", "finish"] = "question"
    text: str
    recommended: str | None = None
    """What `--yes` answers. Without one, it has to wait too."""
    needs_person: bool = False
    """`--yes` does not answer it, although it has a recommended answer."""
    choices: tuple[str, ...] = ()
    offers_fix: bool = False
    """For the finish question: whether there are findings that the user could have fixed."""
    form: str = ""
    """Where there are too many choices to list: a pattern that the answer must match."""
    decision: str = ""
    """If set, the answer is kept as a key decision under this heading."""
    following: "tuple[Question, ...]" = ()
    """The questions that were asked together with this one. Answering it opens the first of them."""

    @property
    def headline(self) -> str:
        """The question in one line. An approval or a finish question shows its subject first, and asks last."""
        lines = self.text.strip().split("\n")
        return lines[-1] if self.kind in ("approval", "finish") else lines[0]


class Asked(Tagged, tag="asked"):
    """A question was put to the user."""

    question: Question


class Answered(Tagged, tag="answered"):
    """The user, or `--yes`, answered a question."""

    key: str
    text: str
    automatic: bool = False


class Noted(Tagged, tag="noted"):
    """A fact of the design phase. `design.py` reads and writes these."""

    key: str
    text: str


class SpecApproved(Tagged, tag="spec-approved"):
    """The spec with this text is approved."""

    digest: str
    text: str
    automatic: bool = False


class PlanApproved(Tagged, tag="plan-approved"):
    """The plan with this text is approved, and these are its tasks."""

    digest: str
    text: str
    tasks: tuple[Task, ...] = field(name="units")
    order: tuple[str, ...] = ()
    """Task ids as the document has them."""
    constraints: str = ""
    commands: Commands
    """As the plan states them."""
    automatic: bool = False


class CommandsFixed(Tagged, tag="commands-fixed"):
    """From here on, the cycle sets up and tests with these commands."""

    commands: Commands


class Began(Tagged, tag="began"):
    """The preflight passed."""

    branch: str
    base_branch: str | None
    fork: Commit
    review_from: Commit
    """Where the whole-branch diff starts: after our spec and plan, and before any inherited work."""
    ticked_plan: TickedPlan | None = None
    plan_file: str | None = None
    """Where we committed the plan that our agents wrote."""


class PlanCommitted(Tagged, tag="plan-committed"):
    """The branch holds the plan as it was last approved."""


class Tested(Tagged, tag="tested"):
    """The branch stands at `tip`, which no task of ours landed, and this is how its tests went."""

    __test__ = False

    tip: Commit
    check: Check
    scouted: Scouted | None = None


class Started(Tagged, tag="started"):
    """A step has begun."""

    step: Step


class Finished(Tagged, tag="finished"):
    """The step with this key has an outcome."""

    key: str
    outcome: Outcome


class Retried(Tagged, tag="retried"):
    """The user gave a task a fresh start."""

    task: str = field(name="unit")
    note: str = ""


class Skipped(Tagged, tag="skipped"):
    """The user left a task out."""

    task: str = field(name="unit")


class Told(Tagged, tag="told"):
    """The user sent a task a note."""

    task: str
    note: str


class TaskAdded(Tagged, tag="task-added"):
    """The user added a task beside those of the plan."""

    task: Task


class RequestDone(Tagged, tag="request-done"):
    """The events just before this one carried out the queued command with this id."""

    id: str


class Resumed(Tagged, tag="resumed"):
    """A run has picked up where an earlier one stopped."""


class Paused(Tagged, tag="paused"):
    """A run stopped short of the end, for a reason other than a question."""

    kind: str
    text: str
    """The cause and the advice, as the terminal words them."""
    waiting: bool = False
    cause: str | None = None
    advice: Advice | None = None


class PullRequestSent(Tagged, tag="pull-request-sent"):
    """We have pushed `commit` to `remote`, and opened or updated this pull request."""

    host: str
    repository: str
    number: int
    url: str
    remote: str
    title: str
    """The title that we would give it. If it has another, somebody else wrote that."""
    commit: str


class Closed(Tagged, tag="closed"):
    """The cycle is over."""

    how: Literal["merge", "pr", "keep", "discard", "abandon"]
    text: str = ""

    @property
    def is_final(self) -> bool:
        """A branch that was kept, or offered as a pull request, can still be changed or finished another way."""
        return self.how not in ("keep", "pr")


Event = (
    Opened
    | Moved
    | Asked
    | Answered
    | Noted
    | SpecApproved
    | PlanApproved
    | CommandsFixed
    | Began
    | PlanCommitted
    | Tested
    | Started
    | Finished
    | Retried
    | Skipped
    | Told
    | TaskAdded
    | RequestDone
    | Resumed
    | Paused
    | PullRequestSent
    | Closed
)
