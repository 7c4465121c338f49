"""A queue of the user's commands for whichever process holds the run lock.

There is one writer of the journal. A command that finds the lock taken leaves a request here as a file, and
the writer carries it out and leaves a reply. A request outlives a crash of either process.
"""

import os
import time
from pathlib import Path
from typing import Literal

from msgspec import field

from orchestrator.core.advice import Advice
from orchestrator.core.errors import Misconfigured
from orchestrator.core.stored import Stored
from orchestrator.system import files
from orchestrator.system.project import Project

RequestName = Literal[
    "tell", "add", "skip", "retry", "answer", "approve", "revise", "fix_findings", "undo", "sync"
]
_UNREAD_REPLY_SECONDS = 3600


def _new_id() -> str:
    """Ids sort in the order in which they were made."""
    return f"{time.time_ns()}-{os.urandom(4).hex()}"


class UserRequest(Stored):
    """One command of the user's."""

    id: str = field(default_factory=_new_id)
    command: RequestName
    task: str = ""
    text: str = ""
    seen: str | None = None
    """For a queued answer or approval: what was being asked, so that it cannot apply to something else."""


class RequestReply(Stored):
    """What became of a request."""

    message: str
    advice: Advice | None = None
    refused: bool = False


class RequestQueue:
    """The requests and replies of one cycle, in a folder beside its journal."""

    def __init__(self, project: Project) -> None:
        self._folder = Path(project.record("requests"))

    def put(self, request: UserRequest) -> None:
        files.write_text(self._folder / f"{request.id}.request", request.to_json())

    def waiting(self) -> list[UserRequest]:
        """Oldest first."""
        return [self._read(path) for path in sorted(self._folder.glob("*.request"))]

    def reply(self, request: UserRequest, reply: RequestReply) -> None:
        """Also takes the request off the queue, and deletes old replies that nobody waited for."""
        for old in self._folder.glob("*.reply"):
            if time.time_ns() - int(old.name.partition("-")[0]) > _UNREAD_REPLY_SECONDS * 10**9:
                old.unlink(missing_ok=True)
        files.write_text(self._folder / f"{request.id}.reply", reply.to_json())
        (self._folder / f"{request.id}.request").unlink()

    def take_reply(self, request: UserRequest) -> RequestReply | None:
        path = self._folder / f"{request.id}.reply"
        if not path.exists():
            return None
        reply = RequestReply.from_json(path.read_bytes())
        path.unlink()
        return reply

    def _read(self, path: Path) -> UserRequest:
        try:
            return UserRequest.from_json(path.read_bytes())
        except ValueError:
            raise Misconfigured(
                f"{path} holds a command that this version of orchestrate cannot read. Upgrade, or delete it."
            ) from None
