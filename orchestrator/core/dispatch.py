"""The record of one request to an agent, and what it cost."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, Literal

from orchestrator.core.stored import Serializable, Stored

COMMAND_LIMIT = 4000
"""How many characters of a command are recorded."""
_AMOUNTS = ("cost", "input", "output", "reasoning", "cache_read", "cache_write")

ErrorKind = Literal["rate_limit", "outage", "quota", "credit", "login", "overflow", "refusal", "rejected"]
"""`overflow`: too large for the context. `refusal`: the content is refused. `rejected`: any other bad request."""


class Usage(Stored):
    """Tokens, and their cost in dollars."""

    cost: float = 0.0
    input: int = 0
    output: int = 0
    reasoning: int = 0
    cache_read: int = 0
    cache_write: int = 0
    unpriced: bool = False
    """Some of these tokens went to a model whose price is unknown."""

    @property
    def tokens(self) -> int:
        return self.input + self.output + self.reasoning + self.cache_read + self.cache_write

    @property
    def known_cost(self) -> float | None:
        return None if self.unpriced else round(self.cost, 9)

    @property
    def price(self) -> str:
        amount = f"${self.cost:.{2 if self.cost >= 0.1 or not self.cost else 3}f}"
        if self.unpriced:
            return f"{amount} + unknown" if self.cost else "unknown"
        return amount

    def plus(self, other: "Usage", sign: int = 1) -> "Usage":
        amounts = {name: getattr(self, name) + sign * getattr(other, name) for name in _AMOUNTS}
        return Usage(**amounts, unpriced=self.unpriced or other.unpriced)


def total(usages: Iterable[Usage]) -> Usage:
    return reduce(Usage.plus, usages, Usage())


@dataclass(frozen=True)
class ErrorResponse:
    """All that is known of a failed model request, before it is classified."""

    status: int | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    body: str = ""
    message: str = ""
    """OpenCode's words for the error."""
    suspected: ErrorKind | None = None
    """What OpenCode takes it for."""


class ProviderWait(Stored):
    """Why a model cannot be asked at present, and when it is tried again."""

    model: str
    kind: ErrorKind
    message: str
    until: float
    is_long: bool
    """Whether it is a spent quota, or another failure that has outlasted `limits.wait_minutes`."""

    @property
    def cause(self) -> str:
        return {"quota": "its quota is spent", "credit": "its credit is out"}.get(
            self.kind, "it keeps failing"
        )


class CommandRun(Stored):
    """A shell command that we saw an agent run, and what it printed."""

    command: str
    output: str


class Dispatch(Serializable, frozen=False):
    """One request to an agent. It is updated as the agent works, for views and for a resumed run."""

    key: str
    role: str
    task: str = "-"
    round: int = 0
    model: str
    stands_in_for: str = ""
    """The model that was asked for, if `model` is a fallback."""
    directory: str = ""
    worker: str = ""
    session: str = ""
    database: str = ""
    """OpenCode's database, where the session is not in the user's own."""
    started: float = 0.0
    ended: float | None = None
    seconds: float = 0.0
    """Time spent working: without pauses and provider waits."""
    turns: int = 0
    activity: str = ""
    waiting: str = ""
    """The provider's error, for as long as the dispatch waits because of it."""
    provider_wait: ProviderWait | None = None
    """The details of that wait, or of the one for which a fallback stands in."""
    usage: Usage = Usage()
    usage_before: Usage = Usage()
    """The session's total when this dispatch began."""
    marker: str | None = None
    """Id of the message that our latest one follows in the session. None until we send the first."""
    pending: str = ""
    """Our latest message, if that was a request to reply again or a note from the user."""
    notes_sent: int = 0
    """How many of the user's late notes the session has been sent."""
    used_shell: bool = False
    commands: tuple[CommandRun, ...] = ()
    """Kept only for the roles whose commands are evidence."""
    reasked: int = 0
    reply: dict[str, Any] | None = None
    failure: str = ""
    """Why there is no reply."""
