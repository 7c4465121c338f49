"""What we know of each chat session."""

import json
import threading
import time
from dataclasses import dataclass, field

from orchestrator.core.errors import Refused
from orchestrator.system import app_folders, diagnostic_log, files

_KEPT_SECONDS = 90 * 24 * 3600


@dataclass
class SessionMemory:
    """The part that is kept on disk, since a session outlives the OpenCode process."""

    bootstrap: str = ""
    """The note on the project's state that goes with each model request."""
    anchor: str = ""
    """The message that carries the bootstrap."""
    turn: str = ""
    """The latest message when the state was last read."""
    suggested: list[str] = field(default_factory=list)
    suggestions: dict[str, str] = field(default_factory=dict)
    """By the message that prompted them."""
    loaded: dict[str, list[str]] = field(default_factory=dict)
    """By skill name: its folder, and the tool call that loaded it."""
    shown: dict[str, str] = field(default_factory=dict)
    """By the fingerprint of the question last shown here: that of the documents at the time."""
    designing: dict[str, str] = field(default_factory=dict)
    """By cycle name: the id of the cycle that this session is designing, so that its edits are refused."""
    unlocked: list[str] = field(default_factory=list)
    """The ids of the cycles for which the user has allowed this session to edit before the plan is approved."""


class ChatSession:
    """One conversation in OpenCode."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.model = ""
        """The model that the user has picked here, as provider/model#variant."""
        self.has_unanswered_news = False
        """Whether a run has reported here since the user's latest message."""
        self._path = app_folders.cache() / "chat" / f"{name.encode().hex()}.json"
        self.memory = self._load()
        self._saved = json.dumps(vars(self.memory))
        self._saving = threading.Lock()

    def save(self) -> None:
        # If it cannot be written, it still holds for as long as this OpenCode runs.
        with self._saving, diagnostic_log.ignoring(OSError, doing="saving a chat's state"):
            if (now := json.dumps(vars(self.memory))) != self._saved:
                self._saved = now
                files.write_text(self._path, now, mode=0o600)

    def _load(self) -> SessionMemory:
        memory = SessionMemory()
        if self._path.exists():
            with diagnostic_log.ignoring(Refused, ValueError, TypeError, doing="reading a chat's state"):
                stored = dict(json.loads(files.read_text(self._path)))
                for name, default in vars(memory).items():
                    if isinstance(stored.get(name), type(default)):  # another release may have written it
                        setattr(memory, name, stored[name])
        return memory


def forget_old() -> None:
    for path in (app_folders.cache() / "chat").glob("*.json"):
        with diagnostic_log.ignoring(OSError, doing="removing an old chat's state"):
            if time.time() - path.stat().st_mtime > _KEPT_SECONDS:
                path.unlink()
