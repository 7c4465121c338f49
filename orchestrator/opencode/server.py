"""Keep one `opencode serve` running for all agents, and start it again if it exits."""

import contextlib
import json
import re
import secrets
import socket
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from orchestrator.core import advice
from orchestrator.core.errors import Interrupted, Misconfigured
from orchestrator.core.secrets import Masker
from orchestrator.core.text import clip, one_line
from orchestrator.opencode import launch as launching
from orchestrator.opencode.binary import Binary, user_command
from orchestrator.opencode.client import Client, PermissionRequest, Retry
from orchestrator.opencode.guard_server import GuardServer, SessionWatcher
from orchestrator.system import diagnostic_log
from orchestrator.system.processes import ManagedProcess

_START_SECONDS = 120
_MAX_EXITS_AN_HOUR = 10
_SESSION = re.compile(r'"sessionID":"(\w+)"')
_OF_INTEREST = re.compile(r'"type":"(permission\.asked|retry|session\.retry\.scheduled)"')
_REFUSAL = (
    "`{}` needs a person's permission, and nobody is watching this run. Stay inside your working directory "
    "and find another way; if there is none, list the step as left for the user."
)

log = diagnostic_log.logger(__name__)


class Server:
    """An OpenCode server of ours. Making one starts it, without waiting until it is ready."""

    def __init__(self, binary: Binary, launch: launching.Launch, private: Path, mask: Masker) -> None:
        self.binary = binary
        self.idle = private / "idle"
        """An empty directory, for requests that concern no worktree."""
        self.idle.mkdir(exist_ok=True)
        self._launch = launch
        self._catalog = launching.trimmed_catalog(binary, launch)
        self._private = private
        self._watchers: dict[str, SessionWatcher] = {}
        self._guard = GuardServer(self._watcher, mask, launch.lean_tools, private)
        self._lock = threading.RLock()
        self._exit_times: list[float] = []
        self._failed_starts = 0
        self._closed = False
        self._spawn()

    def client(self) -> Client:
        """Wait until the server is ready, starting it again if it has exited."""
        with self._lock:
            if self._closed:
                raise Interrupted("Stopped.")
            while not self._client or not self._is_alive():
                if self._is_alive():
                    self._connect()
                else:
                    self._restart()
            return self._client

    def require_guard(self, directory: Path) -> None:
        """No agent may start in a directory where its tool calls would go unchecked."""
        client = self.client()
        if str(directory) not in self._guard.guarded:
            client.load(directory)
        deadline = time.monotonic() + 30
        while str(directory) not in self._guard.guarded:
            if time.monotonic() > deadline:
                raise Misconfigured(
                    f"OpenCode {self.binary.version} did not load our guard plugin, so no agent was started.",
                    advice.run(advice.Command("doctor", purpose="and report this with its output")),
                )
            time.sleep(0.005)
            if self.client() is not client:
                return self.require_guard(directory)
        return None

    @contextlib.contextmanager
    def watched(self, session: str, watcher: SessionWatcher) -> Iterator[None]:
        self._watchers[session] = watcher
        try:
            yield
        finally:
            del self._watchers[session]

    def dispose(self, directory: Path) -> None:
        """Free what the server holds for a directory that no session will use again."""
        if str(directory) in self._guard.guarded:
            self._guard.guarded.discard(str(directory))
            self.client().dispose(directory)

    def kill_processes_in(self, directory: Path) -> None:
        """Kill what an agent left running in its directory."""
        self._process.kill_within(directory)

    def use_whole_catalog(self) -> bool:
        """If the model catalog was trimmed, start again with OpenCode's own. Returns whether it did."""
        with self._lock:
            if self._catalog is None:
                return False
            log.info("Starting OpenCode again with its whole model catalog.")
            self._catalog = None
            self._process.stop()
            self._spawn()
            return True

    @property
    def is_trimmed(self) -> bool:
        """Whether the server knows only the providers that it was started for."""
        return self._catalog is not None

    def close(self) -> None:
        self._closed = True
        self._process.stop()
        self._guard.server_close()

    def _spawn(self) -> None:
        self._client: Client | None = None
        self._guard.guarded.clear()
        self._password = secrets.token_urlsafe(24)
        env = launching.environment(self.binary, self._launch, self._private, self._catalog)
        self.database = env.get("OPENCODE_DB", "")
        env |= dict.fromkeys(("OPENCODE_SERVER_PASSWORD", "OPENCODE_PASSWORD"), self._password)
        env |= {
            launching.GUARD_VARIABLE: self._guard.path,
            f"{launching.GUARD_VARIABLE}_TOKEN": self._guard.token,
        }
        # With `--port 0`, 1.x takes 4096, which the user's own OpenCode expects to be free.
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = str(probe.getsockname()[1])
        command = [str(self.binary.path), "serve", "--hostname", "127.0.0.1", "--port", port]
        log.info("Starting OpenCode %s at %s.", self.binary.version, self.binary.path)
        with (self._private / "server.log").open("wb") as output:
            self._process = ManagedProcess(command, self.idle, env, stdout=output, private_files=True)

    def _connect(self) -> None:
        # These load httpx, which is slow, so they are imported while the server starts.
        from orchestrator.opencode.connection import HttpConnection
        from orchestrator.opencode.v1 import V1
        from orchestrator.opencode.v2 import V2

        deadline = time.monotonic() + _START_SECONDS
        while not (url := re.search(r"listening on (http://127\.0\.0\.1:\d+)\s", self._output())):
            if not self._is_alive():
                return
            if time.monotonic() > deadline:
                raise Misconfigured(
                    f"OpenCode did not start in {_START_SECONDS} s:\n{self._output()}",
                    advice.run(advice.DOCTOR),
                )
            time.sleep(0.01)
        connection = HttpConnection(url[1], self._password)
        client = self._client = V1(connection) if self.binary.major == 1 else V2(connection)
        listening = threading.Event()

        def listen() -> None:
            while client is self._client and not self._closed and self._is_alive():
                for line in connection.events(client.events_path):
                    listening.set()
                    # Without this thread no permission request is answered, so no event may end it.
                    with diagnostic_log.ignoring(Exception, doing="handling an event of OpenCode"):
                        self._handle_event(client, line)
                time.sleep(0.05)
            listening.set()

        threading.Thread(target=listen, daemon=True).start()
        listening.wait(10)

    def _is_alive(self) -> bool:
        return self._process.process.poll() is None

    def _restart(self) -> None:
        log.warning(
            "OpenCode exited with %s. It last printed:\n%s", self._process.process.poll(), self._output()
        )
        now = time.monotonic()
        self._exit_times = [*(at for at in self._exit_times if now - at < 3600), now]
        self._process.stop()
        self._failed_starts = 0 if self._client else self._failed_starts + 1
        if self._closed or len(self._exit_times) > _MAX_EXITS_AN_HOUR or self._failed_starts > 2:
            raise Misconfigured(
                f"The OpenCode server keeps exiting. It last printed:\n{self._output()}",
                advice.resume(f"Check that `{user_command()}` itself starts"),
            )
        if not self._client:  # it never came up, and the trimmed catalog may be why
            self._catalog = None
        self._spawn()

    def _output(self) -> str:
        return clip((self._private / "server.log").read_text(errors="replace"), 2000)

    def _handle_event(self, client: Client, line: str) -> None:
        if (session := _SESSION.search(line)) and (watcher := self._watchers.get(session[1])):
            watcher.on_activity()
        notice = client.read_event(json.loads(line)) if _OF_INTEREST.search(line) else None
        if isinstance(notice, PermissionRequest):
            client.reject(notice, _REFUSAL.format(one_line(notice.subject)))
        elif isinstance(notice, Retry) and (watcher := self._watcher(notice.session)):
            watcher.on_retry(notice.error, notice.at)

    def _watcher(self, session: str) -> SessionWatcher | None:
        if session in self._watchers:
            return self._watchers[session]
        parent = (self.client().info(session, self.idle) or {}).get("parentID")
        return self._watcher(parent) if parent else None
