"""Serve a page on loopback to one user: its address holds a secret, and requests from other sites are refused."""

import html
import os
import secrets
import socket
import time
import webbrowser
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from orchestrator.core.errors import Misconfigured, OrchestrateError, Refused
from orchestrator.system import app_folders, diagnostic_log, files

MAX_BODY_BYTES = 50 * files.MEGABYTE
T = TypeVar("T")


@dataclass(frozen=True)
class PageResponse:
    """The answer to one request."""

    text: str
    content_type: str = "text/html"
    status: int = 200


Routes = Mapping[str, Callable[[bytes], PageResponse]]
"""By method and path below the secret, such as "GET /" or "POST /api/feedback".

Each is given the body of a POST, or the query of a GET. A route that raises Refused answers 400, with the error's
message. A page must use relative addresses.
"""


def parse_request(body: bytes, kind: type[T]) -> T:
    """What one of our pages has sent."""
    try:
        return TypeAdapter(kind).validate_json(body)
    except ValidationError as error:
        raise Refused(f"The request is not valid: {error.errors()[0]['msg']}.") from None


def listen(port: int = 0, or_any: bool = False) -> socket.socket:
    """A socket on 127.0.0.1. With port 0, or with `or_any` if the port is taken, the system picks the port."""
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        if or_any:
            return listen()
        raise Misconfigured(
            f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}. Choose another, or leave it out."
        ) from None


def open_in_browser(address: str) -> None:
    """Goes through a private file, because other accounts can read a browser's command line."""
    app_folders.make_private(app_folders.data())
    redirect = app_folders.data() / "open-page.html"
    files.write_text(redirect, f'<meta http-equiv="refresh" content="0;url={html.escape(address)}">', 0o600)
    webbrowser.open(redirect.as_uri())


class PageServer(ThreadingHTTPServer):
    """Answers `routes` below `address`, whose secret is new for each server.

    Call `serve_until_idle`, or `serve_forever` on a thread and then `shutdown`.
    """

    def __init__(self, listener: socket.socket, routes: Routes) -> None:
        super().__init__(listener.getsockname(), _Handler, bind_and_activate=False)
        self.socket.close()
        self.socket = listener
        self.routes = routes
        self.secret = secrets.token_urlsafe(24)
        self.hosts = [f"{name}:{listener.getsockname()[1]}" for name in ("127.0.0.1", "localhost")]
        self.address = f"http://{self.hosts[0]}/{self.secret}/"
        self.last_used = time.monotonic()

    def serve_until_idle(self, seconds: float) -> None:
        """Returns once no request has had the secret for this long."""
        while (seconds_left := self.last_used + seconds - time.monotonic()) > 0:
            self.timeout = seconds_left
            self.handle_request()


class _Handler(BaseHTTPRequestHandler):
    server: PageServer
    timeout = 30

    def log_message(self, format: str, *args: Any) -> None:
        """Logs nothing: the path holds the secret."""

    def do_GET(self) -> None:
        try:
            response = self._answer()
        except (OrchestrateError, OSError) as error:
            response = _error(400 if isinstance(error, Refused) else 500, str(error))
        except Exception as error:
            response = _error(500, diagnostic_log.describe_bug(error))
        body = response.text.encode(errors="replace")
        self.send_response(response.status)
        self.send_header("content-type", f"{response.content_type}; charset=utf-8")
        self.send_header("content-length", str(len(body)))
        self.send_header("cache-control", "no-store")
        self.send_header("referrer-policy", "same-origin")
        self.send_header("x-content-type-options", "nosniff")
        self.send_header("x-frame-options", "DENY")
        with suppress(ConnectionError):  # the user has closed or reloaded the page
            self.end_headers()
            self.wfile.write(body)

    def do_POST(self) -> None:
        self.do_GET()

    def _answer(self) -> PageResponse:
        host = self.headers["host"]
        # Another site reaches us under its own name by DNS rebinding, or under ours with its own origin.
        if host not in self.server.hosts or self.headers["origin"] not in (None, f"http://{host}"):
            return _error(403, "Requests from other sites are refused.")
        address, _, query = self.path.partition("?")
        secret, slash, path = address.removeprefix("/").partition("/")
        if not slash or not secrets.compare_digest(secret.encode(), self.server.secret.encode()):
            return _error(
                403, "This address is incomplete or has expired. Run the command again for a new one."
            )
        self.server.last_used = time.monotonic()
        if not (route := self.server.routes.get(f"{self.command} /{path}")):
            return _error(404, "There is no such page.")
        if self.command == "GET":
            return route(query.encode())
        length = self.headers["content-length"] or ""
        if self.headers.get_content_type() != "application/json":
            return _error(415, "Send application/json.")
        if not length.isdecimal() or int(length) > MAX_BODY_BYTES:
            return _error(413, f"Send {MAX_BODY_BYTES // files.MEGABYTE} MB at most, and state the length.")
        return route(self.rfile.read(int(length)))


def _error(status: int, text: str) -> PageResponse:
    return PageResponse(text, "text/plain", status)
