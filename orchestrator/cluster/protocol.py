"""The messages that travel through Temporal. None has a field for a key, a login or a `copy` file."""

from typing import Annotated, Literal

from pydantic import Field

from orchestrator.core.advice import Advice
from orchestrator.core.config import Config, Limits, Models
from orchestrator.core.dispatch import Dispatch
from orchestrator.core.errors import Interrupted, Misconfigured, OrchestrateError, Refused, RunPaused, Waiting
from orchestrator.core.next_step import RoleModels
from orchestrator.core.text import clip
from orchestrator.core.value import Value
from orchestrator.evals.jobs import EvalJob
from orchestrator.pipeline.jobs import Job

DISCOVERY_QUEUE = "skillful-workers"
"""Every worker polls this queue, and nothing is sent to it: its list of pollers says who is there."""

# These become parts of paths and refs.
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,79}$")]
CommitId = Annotated[str, Field(pattern=r"^[0-9a-f]{40,64}$")]
RequestKind = Literal["handshake", "job", "end", "clear"]
"""`end` ends a run's work on a worker; `clear` also removes what it kept for a later run."""


def worker_queue(checkout: str, name: str) -> str:
    return f"skillful-worker:{checkout}:{name}"


class RunSettings(Value):
    """What all the requests of one run have in common."""

    checkout: Name
    cycle: Name
    models: Models
    limits: Limits
    copied: tuple[str, ...] = ()
    """Only the names: a worker copies the files from its own clone."""
    timeout: float
    is_eval: bool
    through_git: bool

    @classmethod
    def of(
        cls, config: Config, checkout: str, cycle: str, is_eval: bool = False, through_git: bool = True
    ) -> "RunSettings":
        assert config.cluster
        return cls(
            checkout=checkout,
            cycle=cycle,
            models=config.models,
            limits=config.limits,
            copied=config.copied,
            timeout=config.cluster.timeout_seconds,
            is_eval=is_eval,
            through_git=through_git,
        )

    def apply(self, own: Config) -> Config:
        """A worker's own config with these settings applied. No request can loosen its sandbox."""
        copied = Config.model_validate({"copy": tuple(dict.fromkeys((*own.copied, *self.copied)))}).copied
        return own.model_copy(update={"models": self.models, "limits": self.limits, "copied": copied})

    @property
    def queue(self) -> str:
        """The queue on which the coordinator answers budget requests."""
        return f"skillful-run:{self.checkout}:{self.cycle}"


class Payload(Value):
    """The body of a request or a response, with the commits that it names."""

    text: str = ""
    wrapped: CommitId | None = None
    """The commit that holds the text, if that is too long to go by itself."""
    commits: tuple[CommitId, ...] = ()
    """To be fetched before the text is read."""


class RequestHeader(Value):
    """The part of a request that every release can read."""

    version: str


class WorkerRequest(RequestHeader):
    """What a coordinator sends to a worker."""

    kind: RequestKind
    key: str
    run_settings: RunSettings
    payload: Payload = Field(default_factory=Payload)


class Handshake(Value):
    """A run's first request to a worker, which names what the worker needs to have."""

    hooks: tuple[str, ...] = ()
    skills: tuple[str, ...] = ()


class WorkerProfile(Value):
    """A worker's answer to a handshake."""

    slots: int = Field(ge=1)
    role_models: RoleModels
    unpriced: tuple[str, ...] = ()
    needing_consent: tuple[str, ...] = ()
    """Tools that its OpenCode asks about every time."""
    missing_skills: tuple[str, ...] = ()
    """The handshake's skills that it does not have."""


class StepAssignment(Value):
    """One step of a cycle, for a worker to perform."""

    job: Job
    released: tuple[str, ...] = ()
    """The owners whose worktrees can be freed. A list of those to keep could be out of date on arrival."""
    models: tuple[str, ...] = ()
    """Only in a worker's admission check: every model that the run will ask for."""


class EvalAssignment(Value):
    """One job of an eval run, for a worker to perform."""

    job: EvalJob
    skill_set: CommitId | None = None
    """The commit that holds the job's skills. Many jobs share them, so they are sent once."""


class WrongRemote(Misconfigured):
    """The worker serves another project."""


class WorkerShuttingDown(Interrupted):
    """The worker is shutting down."""


_ERROR_TYPES: dict[str, type[OrchestrateError]] = {
    "shutting_down": WorkerShuttingDown,
    "stopped": Interrupted,
    "wrong_remote": WrongRemote,
    "refused": Refused,
    "paused": RunPaused,
    "waiting": Waiting,
    "unfit": Misconfigured,
}


class RemoteError(Value):
    """An OrchestrateError, as data that can be sent to another machine."""

    type: str
    kind: str
    cause: str
    advice: Advice | None = None

    @classmethod
    def of(cls, error: OrchestrateError) -> "RemoteError":
        name = next((name for name, each in _ERROR_TYPES.items() if isinstance(error, each)), "unfit")
        return cls(type=name, kind=error.kind, cause=clip(error.cause, 8000), advice=error.advice)

    def error(self, prefix: str = "") -> OrchestrateError:
        if self.type == "paused":
            return RunPaused(self.kind, prefix + self.cause, self.advice)
        return _ERROR_TYPES.get(self.type, Misconfigured)(prefix + self.cause, self.advice)


class JobResult(Value):
    """The text of a response's payload."""

    answer: str | None = None
    dispatch: Dispatch | None = None
    messages: tuple[tuple[str, str], ...] = ()


class WorkerResponse(Value):
    """What a worker sends back for a request."""

    payload: Payload | None = None
    failure: RemoteError | None = None
    dispatch: Dispatch | None = None
    """Reports the spending even if the payload could not be sent."""


class BudgetRequest(Value):
    """A worker sends this before each model request. The answer is empty, or a RemoteError."""

    key: str
    dispatch: Dispatch | None = None
