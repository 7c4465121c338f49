"""Answer the guard plugin, which asks before every model request and every tool call."""

import json
import os
import secrets
import socket
import socketserver
import sys
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any, Protocol

from orchestrator.core.dispatch import ErrorResponse
from orchestrator.core.errors import OrchestrateError
from orchestrator.core.secrets import Masker
from orchestrator.system import diagnostic_log

# OpenCode's own descriptions are 9 KB a request, and tell the model how to commit.
_SHELL = (
    "Run a bash command in the working directory. It has no terminal, and is stopped after `timeout` "
    "milliseconds (default 120000). Long output is cut, and saved to a file that only "
    "the read and grep tools can open. The tool calls of one message may run at the same time."
)
_DESCRIPTIONS = {
    "bash": _SHELL,
    "shell": _SHELL,
    "read": "Read a file, with `N: ` before each line, or list a folder. Use offset and limit on long files.",
    "write": "Create or overwrite a file. Folders are made as needed.",
    "edit": "Replace exact text in a file. oldString must match once, indentation included "
    "and line numbers left out, unless replaceAll is set.",
    "grep": "Search file contents with a regular expression. Gives paths, line numbers and lines.",
    "glob": "Find files by a pattern such as `src/**/*.ts`.",
}
_ALWAYS_OFFERED = ("opencode_worktree_remove",)  # by 2.x, whatever the permissions say

log = diagnostic_log.logger(__name__)


class SessionWatcher(Protocol):
    """Follows one session and its children. A returned string refuses, with that reason."""

    def before_request(self) -> str | None: ...

    def before_tool(self, tool: str, arguments: dict[str, Any]) -> str | None: ...

    def on_command(self, command: str, output: str) -> None:
        """A shell command has run."""

    def on_error_response(self, response: ErrorResponse) -> bool:
        """A provider has answered with an error. True makes OpenCode retry at once: `before_request` then waits."""

    def on_retry(self, response: ErrorResponse, at: float) -> None:
        """OpenCode will send a failed request again at this time."""

    def on_activity(self) -> None:
        """Something has arrived from the model, if only a ping."""


class GuardServer(socketserver.ThreadingUnixStreamServer):
    """The server, on a private socket, that the guard plugin sends its questions to."""

    daemon_threads = True
    request_queue_size = 256

    def __init__(
        self, watcher: Callable[[str], SessionWatcher | None], mask: Masker, lean: bool, folder: Path
    ) -> None:
        self.path = str(folder / "guard.sock")
        super().__init__(self.path, _GuardHandler)
        os.chmod(self.path, 0o600)
        self.token = secrets.token_hex(16)
        self.guarded: set[str] = set()
        """Directories in which the plugin has loaded."""
        self._watcher = watcher
        self._mask = mask
        self._lean = lean
        self._closing = False
        self._acceptor = threading.Thread(target=self._accept_until_closed, daemon=True)
        self._acceptor.start()

    def _accept_until_closed(self) -> None:
        while not self._closing:
            self.handle_request()

    def server_close(self) -> None:
        # The thread must end first. Left polling a closed descriptor, it could hold open a pipe that is later
        # given the same number, and whoever read that pipe would wait for ever.
        self._closing = True
        with socket.socket(socket.AF_UNIX) as waker:
            woken = waker.connect_ex(self.path) == 0
        if woken:
            self._acceptor.join()
        super().server_close()
        Path(self.path).unlink(missing_ok=True)

    def handle_error(self, request: Any, client_address: Any) -> None:
        """With no answer, the plugin refuses. It hangs up by itself when its session is stopped."""
        if not isinstance(sys.exception(), ConnectionError):
            log.exception("The guard plugin got no answer.")

    def answer(self, question: dict[str, Any]) -> dict[str, Any]:
        if question["hook"] == "hello":
            self.guarded.add(question["directory"])
            return {
                "masks": bool(self._mask),
                "lean": self._lean,
                "descriptions": _DESCRIPTIONS if self._lean else {},
                "hidden": _ALWAYS_OFFERED,
            }
        if question["hook"] == "output":
            return {"text": self._mask(question["text"])}
        watcher = self._watcher(question["session"])
        if question["hook"] == "ran":  # it is too late to refuse
            if watcher:
                watcher.on_command(str(question.get("command") or ""), str(question.get("output") or ""))
            return {}
        if watcher is None or question.get("tool") in _ALWAYS_OFFERED:
            return {"refuse": "orchestrate did not ask for this."}
        if question["hook"] == "activity":
            watcher.on_activity()
            return {}
        if question["hook"] == "error":
            response = ErrorResponse(question["status"], question["headers"], question["body"])
            return {"retry": watcher.on_error_response(response)}
        if question["hook"] == "request":
            return {"refuse": watcher.before_request()}
        arguments = question.get("args")
        return {
            "refuse": watcher.before_tool(question["tool"], arguments if isinstance(arguments, dict) else {})
        }


class _GuardHandler(BaseHTTPRequestHandler):
    server: GuardServer
    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are not logged: their path holds the token."""

    def do_POST(self) -> None:
        question = self.rfile.read(int(self.headers["content-length"]))
        try:
            known = secrets.compare_digest(self.path.rpartition("/")[2], self.server.token)
            answer = self.server.answer(json.loads(question)) if known else {"refuse": "Unknown caller."}
        except OrchestrateError as error:
            log.warning("The guard plugin was told to refuse: %s", error)
            answer = {"refuse": str(error)}
        body = json.dumps(answer).encode()
        self.send_response(200)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
