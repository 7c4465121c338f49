"""The page on which a person corrects a skill's trigger queries."""

import hashlib
import threading
from pathlib import Path

from pydantic import JsonValue

from orchestrator.core.errors import Refused
from orchestrator.evals import documents, pages, queries
from orchestrator.evals.documents import Record
from orchestrator.system.page_server import PageResponse, Routes, parse_request


class _Edit(Record):
    digest: str
    """Of the file as the page last saw it."""
    queries: JsonValue


class QueryEditor(Record):
    """The editor of one file of queries, whose path is absolute."""

    path: Path
    skill_name: str
    description: str

    def page(self, served: bool) -> str:
        return pages.render(
            "queries",
            editor=self,
            path=self.path,
            digest=self._digest(),
            queries=queries.read(self.path),
            limits={"queries": queries.QUERY_LIMIT, "characters": documents.TEXT_LIMIT},
            served=served,
        )

    def routes(self) -> Routes:
        saving = threading.Lock()

        def save(body: bytes) -> PageResponse:
            edit = parse_request(body, _Edit)
            edited = queries.check(edit.queries, self.path)
            with saving:
                if edit.digest != self._digest():
                    raise Refused("The file has changed since this page was loaded. Reload the page.")
                documents.write(self.path, edited)
                return PageResponse(self._digest(), "text/plain")

        return {"GET /": lambda _: PageResponse(self.page(served=True)), "POST /api/queries": save}

    def _digest(self) -> str:
        return hashlib.sha256(self.path.read_bytes()).hexdigest()
