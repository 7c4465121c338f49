"""What we need of an OpenCode server, whichever its major version."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from orchestrator.core.dispatch import ErrorResponse, Usage
from orchestrator.core.models import ModelRef
from orchestrator.opencode.providers import ProviderListing
from orchestrator.opencode.tools import Rule

if TYPE_CHECKING:
    from orchestrator.opencode.connection import HttpConnection

_CONTENT_FILTER = ErrorResponse(message="the reply was stopped by a content filter", suspected="refusal")


@dataclass(frozen=True)
class Session:
    """One conversation in OpenCode, with the agent and the model that its next message goes to."""

    id: str
    directory: Path
    agent: str
    model: str


@dataclass(frozen=True)
class TurnResult:
    """The last message of a session."""

    id: str = ""
    finished: bool = False
    """Whether the model has stopped and left a closing message."""
    text: str = ""
    reached_output_limit: bool = False
    error: ErrorResponse | None = None


@dataclass(frozen=True)
class Retry:
    """OpenCode's notice that a model request failed, and that it will send it again at the time `at`."""

    session: str
    error: ErrorResponse
    at: float


@dataclass(frozen=True)
class PermissionRequest:
    """OpenCode asks for permission."""

    session: str
    id: str
    directory: str
    subject: str


@dataclass(frozen=True)
class ListedSkill:
    """A skill that OpenCode has found."""

    id: str
    """What the skill tool takes: the name in 1.x, the folder's name in 2.x."""
    name: str
    path: Path

    @property
    def built_in(self) -> bool:
        return not self.path.is_file()


@dataclass(frozen=True)
class TranscriptEntry:
    """Something that the agent said, or a tool call and what came back."""

    text: str
    tool: str = ""
    arguments: object = None
    failed: bool = False


class Client(ABC):
    """The calls that we make to an OpenCode server. Each major version has its own subclass."""

    events_path: str
    loads_in_background: bool
    """Whether a directory's skills and local models may be listed only some time after it is loaded."""
    hides_denied_skills: bool
    """Whether a skill is left out of the listing of a session that may not load it."""

    def __init__(self, connection: "HttpConnection") -> None:
        self.call = connection.call

    @abstractmethod
    def read_event(self, event: dict[str, Any]) -> Retry | PermissionRequest | None:
        """What an event of the server asks of us, if anything."""

    @abstractmethod
    def load(self, directory: Path) -> None:
        """Have the server start its plugins for a directory."""

    @abstractmethod
    def rules(self, directory: Path, agent: str, wait: bool = True) -> list[Rule]:
        """An agent's rules: OpenCode's defaults and the user's own. `wait` allows time for the agent to load."""

    @abstractmethod
    def agent_names(self, directory: Path) -> list[str]: ...

    @abstractmethod
    def skills(self, directory: Path) -> list[ListedSkill]: ...

    @abstractmethod
    def providers(self, directory: Path) -> ProviderListing: ...

    @abstractmethod
    def configured_model(self, directory: Path) -> ModelRef | None:
        """The `model` in the user's config. Only the server has read every source and filled in variables."""

    def compaction_model(self, directory: Path) -> ModelRef | None:
        """The model that summarises a long session, if the user has named one. Only 1.x needs to be asked."""
        return None

    @abstractmethod
    def create(
        self, directory: Path, agent: str, model: str, title: str, rules: Sequence[Rule]
    ) -> Session: ...

    @abstractmethod
    def set_rules(self, session: Session, rules: Sequence[Rule]) -> None:
        """Put these rules in force. They must begin with one that matches everything, since 1.x appends them."""

    @abstractmethod
    def send_message(self, session: Session, text: str) -> None:
        """Send a message, and wait until the agent stops."""

    @abstractmethod
    def last_message(self, session: Session) -> TurnResult: ...

    @abstractmethod
    def replies(self, session: Session) -> list[tuple[str | None, list[dict[str, Any]]]]:
        """Each of the model's messages: why it ended, and its parts."""

    @abstractmethod
    def info(self, session: str, directory: Path | str = "") -> dict[str, Any] | None: ...

    @abstractmethod
    def children(self, session: Session) -> list[dict[str, Any]]: ...

    @abstractmethod
    def abort(self, session: Session) -> None: ...

    @abstractmethod
    def reject(self, request: PermissionRequest, message: str) -> None: ...

    @abstractmethod
    def dispose(self, directory: Path) -> None: ...

    def usage(self, session: Session) -> Usage | None:
        """The session's total; None if there is no such session."""
        if not (info := self.info(session.id, session.directory)):
            return None
        tokens = info.get("tokens", {})
        counts = {name: tokens.get(name, 0) for name in ("input", "output", "reasoning")}
        cached = {f"cache_{name}": tokens.get("cache", {}).get(name, 0) for name in ("read", "write")}
        return Usage(cost=info.get("cost", 0), **counts, **cached)

    def session_tree(self, session: Session) -> list[Session]:
        """The session and all its descendants. OpenCode leaves a child's tokens out of its parent's total."""
        below = (self.session_tree(replace(session, id=child["id"])) for child in self.children(session))
        return [session, *(each for branch in below for each in branch)]

    def transcript(self, session: Session) -> list[TranscriptEntry]:
        return [_entry(part) for _, parts in self.replies(session) for part in parts if _has_content(part)]

    def was_cut(self, session: Session) -> bool:
        """Whether a reply broke off midway. OpenCode then has the model go on from the piece that arrived."""
        return any(
            finish in (None, "unknown", "error") and any(map(_has_content, parts))
            for finish, parts in self.replies(session)
        )


def turn_result(message_id: str, finish: str | None, parts: Sequence[dict[str, Any]]) -> TurnResult:
    """Read a message that has no error. `finish` is the reason that the model gave for stopping."""
    if finish == "content-filter":
        return TurnResult(message_id, error=_CONTENT_FILTER)
    if finish in (None, "tool-calls", "unknown", "error"):
        return TurnResult(message_id)
    text = "\n".join(part["text"] for part in parts if part["type"] == "text")
    return TurnResult(message_id, finished=True, text=text, reached_output_limit=finish == "length")


def _has_content(part: dict[str, Any]) -> bool:
    return bool(part["type"] == "tool" or (part["type"] == "text" and part["text"]))


def _entry(part: dict[str, Any]) -> TranscriptEntry:
    if part["type"] == "text":
        return TranscriptEntry(part["text"])
    state = part["state"]
    error = state.get("error")
    text = (
        (error.get("message") if isinstance(error, dict) else error)
        or state.get("output")
        or "\n".join(each.get("text", "") for each in state.get("content", []))
    )
    return TranscriptEntry(str(text), part.get("tool") or part["name"], state.get("input"), bool(error))
