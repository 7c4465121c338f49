"""The HTTP API of OpenCode 1.x."""

import threading
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from orchestrator.core.dispatch import ErrorKind, ErrorResponse
from orchestrator.core.errors import ServerError
from orchestrator.core.models import ModelRef
from orchestrator.opencode.client import (
    Client,
    ListedSkill,
    PermissionRequest,
    Retry,
    Session,
    TurnResult,
    turn_result,
)
from orchestrator.opencode.connection import HttpConnection
from orchestrator.opencode.providers import ProviderListing, listing_v1
from orchestrator.opencode.tools import Rule
from orchestrator.system import diagnostic_log

_KIND_BY_ERROR_NAME: dict[str, ErrorKind] = {
    "ProviderAuthError": "login",
    "ContextOverflowError": "overflow",
    "ContentFilterError": "refusal",
}


class V1(Client):
    """The client for OpenCode 1.x."""

    events_path = "/global/event"
    loads_in_background = hides_denied_skills = False

    def __init__(self, connection: HttpConnection) -> None:
        super().__init__(connection)
        self._listing = threading.Lock()
        self._listed: set[Path] = set()

    def read_event(self, event: dict[str, Any]) -> Retry | PermissionRequest | None:
        kind, details = event["payload"]["type"], event["payload"].get("properties", {})
        if kind == "permission.asked":
            subject = f"{details['permission']} {', '.join(details['patterns'])}"
            return PermissionRequest(details["sessionID"], details["id"], event["directory"], subject)
        if kind == "session.status" and details["status"]["type"] == "retry":
            error = ErrorResponse(message=details["status"]["message"])
            return Retry(details["sessionID"], error, details["status"]["next"] / 1000)
        return None

    def load(self, directory: Path) -> None:
        with self._listing:
            if directory not in self._listed:
                self._list_worktrees(directory)
        self.call("GET", "/path", directory)

    def _list_worktrees(self, directory: Path) -> None:
        """Have OpenCode list the linked worktrees. Otherwise each new directory runs four git commands in every
        other one, and the cost grows with the square of their number."""
        self._listed = {directory, *directory.parent.iterdir()}
        # The route is experimental, and only saves time.
        with diagnostic_log.ignoring(ServerError, doing="having OpenCode list the worktrees"):
            if (project := self.call("GET", "/project/current", directory) or {}).get("vcs"):
                self.call("POST", f"/experimental/project/{project['id']}/copy/refresh", directory)

    def rules(self, directory: Path, agent: str, wait: bool = True) -> list[Rule]:
        rules = self._agents(directory).get(agent, {}).get("permission", [])
        return [Rule(rule["permission"], rule["pattern"], rule["action"]) for rule in rules]

    def agent_names(self, directory: Path) -> list[str]:
        return list(self._agents(directory))

    def skills(self, directory: Path) -> list[ListedSkill]:
        found = self.call("GET", "/skill", directory)
        return [ListedSkill(each["name"], each["name"], Path(each["location"])) for each in found]

    def providers(self, directory: Path) -> ProviderListing:
        return listing_v1(self.call("GET", "/config/providers", directory)["providers"])

    def configured_model(self, directory: Path) -> ModelRef | None:
        name = self.call("GET", "/config", directory).get("model")
        return ModelRef.parse(name) if name else None

    def compaction_model(self, directory: Path) -> ModelRef | None:
        model = self._agents(directory).get("compaction", {}).get("model")
        return ModelRef(model["providerID"], model["modelID"]) if model else None

    def _agents(self, directory: Path) -> dict[str, dict[str, Any]]:
        return {agent["name"]: agent for agent in self.call("GET", "/agent", directory)}

    def create(self, directory: Path, agent: str, model: str, title: str, rules: Sequence[Rule]) -> Session:
        body = {"title": title, "permission": [asdict(rule) for rule in rules]}
        return Session(self.call("POST", "/session", directory, body)["id"], directory, agent, model)

    def set_rules(self, session: Session, rules: Sequence[Rule]) -> None:
        body = {"permission": [asdict(rule) for rule in rules]}
        self.call("PATCH", f"/session/{session.id}", session.directory, body)

    def send_message(self, session: Session, text: str) -> None:
        ref = ModelRef.parse(session.model)
        body = {
            "parts": [{"type": "text", "text": text}],
            "agent": session.agent,  # left out, it would become `build`, with every tool
            "model": {"providerID": ref.provider, "modelID": ref.model},
            **({"variant": ref.variant} if ref.variant else {}),
        }
        self.call("POST", f"/session/{session.id}/message", session.directory, body, seconds=None)

    def last_message(self, session: Session) -> TurnResult:
        messages = self.call("GET", f"/session/{session.id}/message?limit=1", session.directory)
        if not messages:
            return TurnResult()
        info, parts = messages[-1]["info"], messages[-1]["parts"]
        if error := info.get("error"):
            return TurnResult(info["id"], error=_error_response(error))
        # A compaction's summary is not the agent's reply.
        return turn_result(info["id"], None if info.get("summary") is True else info.get("finish"), parts)

    def replies(self, session: Session) -> list[tuple[str | None, list[dict[str, Any]]]]:
        messages = self.call("GET", f"/session/{session.id}/message", session.directory) or []
        return [
            (each["info"].get("finish"), each["parts"])
            for each in messages
            if each["info"]["role"] == "assistant"
        ]

    def children(self, session: Session) -> list[dict[str, Any]]:
        return self.call("GET", f"/session/{session.id}/children", session.directory) or []

    def info(self, session: str, directory: Path | str = "") -> dict[str, Any] | None:
        found: dict[str, Any] | None = self.call("GET", f"/session/{session}", directory)
        return found

    def abort(self, session: Session) -> None:
        self.call("POST", f"/session/{session.id}/abort", session.directory, seconds=5)

    def reject(self, request: PermissionRequest, message: str) -> None:
        body = {"reply": "reject", "message": message}
        self.call("POST", f"/permission/{request.id}/reply", request.directory, body)

    def dispose(self, directory: Path) -> None:
        self.call("POST", "/instance/dispose", directory)


def _error_response(error: dict[str, Any]) -> ErrorResponse:
    details = error.get("data", {})
    return ErrorResponse(
        status=details.get("statusCode"),
        headers=details.get("responseHeaders") or {},
        body=details.get("responseBody") or "",
        message=details.get("message", error["name"]),
        suspected=_KIND_BY_ERROR_NAME.get(error["name"]),
    )
