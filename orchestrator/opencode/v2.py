"""The HTTP API of OpenCode 2.x."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from orchestrator.core.dispatch import ErrorKind, ErrorResponse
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
from orchestrator.opencode.providers import ProviderListing, listing_v2
from orchestrator.opencode.tools import Rule, name_in, name_in_1x

_PAGE_SIZE = 100
_LOAD_SECONDS = 60
_KIND_BY_ERROR_TYPE: dict[str, ErrorKind] = {
    "provider.auth": "login",
    "provider.content-filter": "refusal",
    "provider.rate-limit": "rate_limit",
    "provider.quota": "quota",
}


class V2(Client):
    """The client for OpenCode 2.x."""

    events_path = "/api/event"
    loads_in_background = hides_denied_skills = True

    def __init__(self, connection: HttpConnection) -> None:
        super().__init__(connection)
        self._model_by_session: dict[str, str] = {}

    def read_event(self, event: dict[str, Any]) -> Retry | PermissionRequest | None:
        details = event.get("data", {})
        if event["type"] == "permission.asked":
            return PermissionRequest(
                details["sessionID"],
                details["id"],
                "",
                f"{details['action']} {', '.join(details['resources'])}",
            )
        if event["type"] == "session.retry.scheduled":
            return Retry(details["sessionID"], _error_response(details["error"]), details["at"] / 1000)
        return None

    def load(self, directory: Path) -> None:
        self.call("GET", "/api/model", directory)

    def rules(self, directory: Path, agent: str, wait: bool = True) -> list[Rule]:
        # A directory loads in the background, and has no agents until it is done.
        deadline = time.monotonic() + (_LOAD_SECONDS if wait else 0)
        self.load(directory)
        while (
            not (found := self._data("GET", f"/api/agent/{agent}", directory)) and time.monotonic() < deadline
        ):
            time.sleep(0.02)
        return [
            Rule(name_in_1x(rule["action"]), rule["resource"], rule["effect"])
            for rule in (found or {}).get("permissions", [])
        ]

    def agent_names(self, directory: Path) -> list[str]:
        return [each["id"] for each in self._list("/api/agent", directory)]

    def skills(self, directory: Path) -> list[ListedSkill]:
        found = self._list("/api/skill", directory)
        return [ListedSkill(each["id"], each["name"], Path(each["path"])) for each in found]

    def providers(self, directory: Path) -> ProviderListing:
        return listing_v2(
            *(self._list(f"/api/{kind}", directory) for kind in ("model", "integration", "provider"))
        )

    def configured_model(self, directory: Path) -> ModelRef | None:
        for source in reversed(self.call("GET", "/api/config", directory)):
            if model := source.get("info", {}).get("model"):
                return ModelRef(model["providerID"], model["model"], model.get("variant", ""))
        return None

    def create(self, directory: Path, agent: str, model: str, title: str, rules: Sequence[Rule]) -> Session:
        body = {
            "title": title,
            "agent": agent,
            "model": _model_field(model),
            "location": {"directory": str(directory)},
            "permissions": _permissions_field(rules),
        }
        session = Session(self._data("POST", "/api/session", body=body)["id"], directory, agent, model)
        self._model_by_session[session.id] = model
        return session

    def set_rules(self, session: Session, rules: Sequence[Rule]) -> None:
        self.call("PATCH", f"/api/session/{session.id}", body={"permissions": _permissions_field(rules)})

    def send_message(self, session: Session, text: str) -> None:
        if self._model_by_session.get(session.id) != session.model:  # in 2.x the model belongs to the session
            self.call("POST", f"/api/session/{session.id}/model", body={"model": _model_field(session.model)})
            self._model_by_session[session.id] = session.model
        self.call("POST", f"/api/session/{session.id}/prompt", body={"text": text})
        self.call("POST", f"/api/experimental/session/{session.id}/wait", seconds=None)

    def last_message(self, session: Session) -> TurnResult:
        messages = self._data("GET", f"/api/session/{session.id}/message?limit=2")
        if not messages:
            return TurnResult()
        newest = messages[0]
        message = messages[-1] if newest["type"] == "idle" else newest
        error = newest.get("error") or message.get("error")
        # 2.x asks a model twice to go on after its output limit, and then reports this error.
        if error and error["type"] != "output-limit":
            return TurnResult(message["id"], error=_error_response(error))
        return turn_result(
            message["id"],
            message.get("finish") if message["type"] == "assistant" else None,
            message.get("content", []),
        )

    def replies(self, session: Session) -> list[tuple[str | None, list[dict[str, Any]]]]:
        messages, query = [], "order=asc"
        while query:
            page = self.call("GET", f"/api/session/{session.id}/message?limit={_PAGE_SIZE}&{query}")
            messages += page["data"]
            query = f"cursor={page['cursor']['next']}" if len(page["data"]) == _PAGE_SIZE else ""
        return [(each.get("finish"), each["content"]) for each in messages if each["type"] == "assistant"]

    def children(self, session: Session) -> list[dict[str, Any]]:
        return self._list(f"/api/session?parentID={session.id}&limit={_PAGE_SIZE}")

    def info(self, session: str, directory: Path | str = "") -> dict[str, Any] | None:
        found: dict[str, Any] | None = self._data("GET", f"/api/session/{session}")
        return found

    def abort(self, session: Session) -> None:
        self.call("POST", f"/api/session/{session.id}/interrupt", seconds=5)

    def reject(self, request: PermissionRequest, message: str) -> None:
        body = {"decision": "reject", "message": message}
        self.call("POST", f"/api/session/{request.session}/permission/{request.id}/reply", body=body)

    def dispose(self, directory: Path) -> None:
        self.call("DELETE", f"/api/debug/location?{urlencode({'location[directory]': directory})}")

    def _data(self, method: str, path: str, directory: Path | str = "", body: Any = None) -> Any:
        return (self.call(method, path, directory, body) or {}).get("data")

    def _list(self, path: str, directory: Path | str = "") -> list[dict[str, Any]]:
        return self._data("GET", path, directory) or []


def _permissions_field(rules: Sequence[Rule]) -> list[dict[str, str]]:
    return [
        {"action": name_in(2, rule.permission), "resource": rule.pattern, "effect": rule.action}
        for rule in rules
    ]


def _model_field(model: str) -> dict[str, str]:
    ref = ModelRef.parse(model)
    variant = {"variant": ref.variant} if ref.variant else {}
    return {"providerID": ref.provider, "id": ref.model, **variant}


def _error_response(error: dict[str, Any]) -> ErrorResponse:
    return ErrorResponse(
        status=error.get("status"),
        body=(error.get("response") or {}).get("body", ""),
        message=error["message"],
        suspected=_KIND_BY_ERROR_TYPE.get(error["type"]),
    )
