"""HTTP to an OpenCode server. This module is slow to import, so it is loaded while the server starts."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

import httpx

from orchestrator.core.errors import ServerError
from orchestrator.core.text import one_line
from orchestrator.system import diagnostic_log


class HttpConnection:
    """Sends JSON requests to one server, and reads its event stream. Safe to share between threads."""

    def __init__(self, url: str, password: str) -> None:
        limits = httpx.Limits(max_connections=None, max_keepalive_connections=64, keepalive_expiry=2)
        # Plain HTTP on loopback: no proxy may see it, and loading certificates would only cost time.
        self._http = httpx.Client(
            base_url=url, auth=("opencode", password), trust_env=False, verify=False, limits=limits
        )

    def call(
        self,
        method: str,
        path: str,
        directory: Path | str = "",
        body: Any = None,
        seconds: float | None = 180,
    ) -> Any:
        """The decoded answer, or None for one that is empty or not found."""
        headers = (
            {"x-opencode-directory": quote(str(directory), errors="surrogateescape")} if directory else {}
        )
        try:
            response = self._http.request(method, path, json=body, headers=headers, timeout=seconds)
        except httpx.HTTPError as error:
            raise ServerError(f"The OpenCode server stopped answering ({type(error).__name__}).") from None
        if response.status_code == 404:
            return None
        if response.is_error:
            raise ServerError(
                f"OpenCode answered {response.status_code} to {path}: {one_line(response.text, 600)}"
            )
        return response.json() if response.content else None

    def events(self, path: str) -> Iterator[str]:
        """Each event's JSON, undecoded since most are of no interest. Ends when the server does."""
        try:
            with self._http.stream("GET", path, timeout=None) as response:
                pending = b""  # `iter_lines` would also split at U+2028, which JSON leaves unescaped
                for chunk in response.iter_raw():
                    *lines, pending = (pending + chunk).split(b"\n")
                    yield from (
                        line[5:].decode(errors="replace") for line in lines if line.startswith(b"data:")
                    )
        except httpx.HTTPError as error:  # which is also how it ends when we stop the server
            diagnostic_log.logger(__name__).info("OpenCode's event stream has ended: %r", error)
