"""The record of every cycle: an append-only table of events, and what agents were asked and said."""

import json
import os
import sqlite3
import threading
import time
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import DecodeError

from orchestrator.core import advice
from orchestrator.core.dispatch import Dispatch
from orchestrator.core.errors import Misconfigured
from orchestrator.core.events import Event
from orchestrator.core.progress import Progress
from orchestrator.core.stored import decoder
from orchestrator.system import locks

# Step N takes a journal from version N to N + 1, one statement a line. Add steps; never change one.
MIGRATIONS = (
    """
    CREATE TABLE events (id INTEGER PRIMARY KEY, cycle TEXT NOT NULL, at REAL NOT NULL, body TEXT NOT NULL);
    CREATE INDEX events_by_cycle ON events (cycle);
    CREATE TRIGGER events_stay BEFORE UPDATE ON events BEGIN SELECT RAISE(ABORT, 'append only'); END;
    CREATE TABLE dispatches (key TEXT PRIMARY KEY, cycle TEXT NOT NULL, body TEXT NOT NULL);
    CREATE INDEX dispatches_by_cycle ON dispatches (cycle);
    CREATE TABLE messages (id INTEGER PRIMARY KEY, key TEXT NOT NULL, who TEXT NOT NULL, text TEXT NOT NULL);
    CREATE INDEX messages_by_key ON messages (key);
    """,
)


class Entry(NamedTuple):
    """An event, with its place in the journal and the time at which it was written."""

    id: int
    at: float
    event: Event


class Journal:
    """Safe to share between threads. Reading one that does not exist creates nothing."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = os.fspath(path)
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None

    def last_cycle(self) -> str | None:
        rows = self._read("SELECT cycle FROM events ORDER BY id DESC LIMIT 1")
        return rows[0][0] if rows else None

    def entries(self, cycle: str | None = None, after: int = 0) -> list[Entry]:
        """The events of a cycle, by default the last."""
        query = "SELECT id, at, body FROM events WHERE cycle = ? AND id > ? ORDER BY id"
        rows = self._read(query, cycle or self.last_cycle(), after)
        decode = decoder(Event).decode
        try:
            return [Entry(number, at, decode(body)) for number, at, body in rows]
        except DecodeError:
            raise self._too_new() from None

    def progress(self) -> Progress | None:
        return Progress.of(entry.event for entry in self.entries())

    def append(self, entries: Sequence[tuple[str, Event]]) -> None:
        """Each event with the id of its cycle. It is one statement, so a crash keeps all of them or none."""
        rows = ", ".join("(?, ?, ?)" for _ in entries)
        values = [value for cycle, event in entries for value in (cycle, time.time(), event.to_json())]
        self._run(f"INSERT INTO events (cycle, at, body) VALUES {rows}", *values)

    def dispatches(self, cycle: str) -> list[Dispatch]:
        rows = self._read("SELECT body FROM dispatches WHERE cycle = ? ORDER BY rowid", cycle)
        return [Dispatch.from_json(body) for (body,) in rows]

    def dispatches_since(self, cycle: str, known: int, again: Collection[str]) -> list[Dispatch]:
        """Those after the first `known`, and those whose keys are in `again`."""
        query = """
            SELECT body FROM dispatches WHERE key IN (SELECT value FROM json_each(?))
            OR rowid IN (SELECT rowid FROM dispatches WHERE cycle = ? ORDER BY rowid LIMIT -1 OFFSET ?)
            ORDER BY rowid
        """
        rows = self._read(query, json.dumps(list(again)), cycle, known)
        return [Dispatch.from_json(body) for (body,) in rows]

    def save(self, cycle: str, dispatch: Dispatch) -> None:
        query = "INSERT INTO dispatches VALUES (?, ?, ?) ON CONFLICT (key) DO UPDATE SET body = excluded.body"
        self._run(query, dispatch.key, cycle, dispatch.to_json())

    def add_message(self, key: str, who: str, text: str) -> None:
        """`who` is `sent` or `reply`."""
        self._run("INSERT INTO messages (key, who, text) VALUES (?, ?, ?)", key, who, text)

    def messages(self, key: str) -> list[tuple[str, str]]:
        return self._read("SELECT who, text FROM messages WHERE key = ? ORDER BY id", key)

    def add_tool_call(self, key: str, call: str) -> None:
        self.add_message(f"{key}/tools", "tool", call)

    def tool_calls(self, key: str) -> list[str]:
        return [call for _, call in self.messages(f"{key}/tools")]

    def _read(self, query: str, *values: object) -> list[Any]:
        return self._run(query, *values) if self._connection or os.path.exists(self.path) else []

    def _run(self, query: str, *values: object) -> list[Any]:
        with self._lock:
            try:
                self._connection = self._connection or self._open()
                return self._connection.execute(query, values).fetchall()
            except sqlite3.OperationalError as error:
                raise Misconfigured(
                    f"Cannot use the journal {self.path}: {error}.",
                    advice.resume("Free some disk space or fix its permissions"),
                ) from None
            except sqlite3.DatabaseError as error:
                raise Misconfigured(
                    f"The journal {self.path} is damaged: {error}. Restore it from a backup, or move it "
                    "aside to start afresh; landed work stays on its branch."
                ) from None

    def _open(self) -> sqlite3.Connection:
        os.makedirs(os.path.dirname(self.path), exist_ok=True)
        # It holds the project's code and all that agents were told. SQLite gives its other files the same mode.
        if not os.path.exists(self.path):
            Path(self.path).touch(0o600)
        connection = sqlite3.connect(self.path, timeout=30, isolation_level=None, check_same_thread=False)
        version = connection.execute("PRAGMA user_version").fetchone()[0]
        if version > len(MIGRATIONS):
            raise self._too_new()
        if version < len(MIGRATIONS):
            # SQLite does not wait for another process that is changing the journal mode. It fails at once.
            with locks.exclusive(Path(f"{self.path}-migration")):
                _migrate(connection)
        connection.execute("PRAGMA synchronous = NORMAL")
        return connection

    def _too_new(self) -> Misconfigured:
        return Misconfigured(f"{self.path} was written by a newer orchestrate. Upgrade, then try again.")


def _migrate(connection: sqlite3.Connection) -> None:
    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("BEGIN IMMEDIATE")
    version = connection.execute("PRAGMA user_version").fetchone()[0]  # another may have been first
    for script in MIGRATIONS[version:]:
        for statement in script.strip().split("\n"):
            connection.execute(statement)
    connection.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
    connection.execute("COMMIT")
