"""File locks that the kernel frees when their holder dies."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from orchestrator.core.errors import Refused


class LockIsHeld(Refused):
    """Another process holds the run lock."""


@contextmanager
def exclusive(path: Path) -> Iterator[None]:
    """Wait for the lock at `path`. Threads exclude each other too."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


@contextmanager
def sole_writer(path: str, refusal: str = "") -> Iterator[None]:
    """Take a lock, or say who has it. `refusal` is for any but the run lock, and `{pid}` in it is the holder."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "a+") as file:
        # `holder` takes the lock for an instant, so a single refusal does not show that a run holds it.
        for _ in range(6):
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                time.sleep(0.02)
        else:
            raise Refused(refusal.format(pid=holder(path))) if refusal else _run_is_under_way(path)
        file.truncate(0)
        print(os.getpid(), file=file, flush=True)
        yield


def _run_is_under_way(path: str) -> LockIsHeld:
    from orchestrator.core.advice import Command, run  # the session hook imports this module

    since = time.strftime("%H:%M", time.localtime(os.path.getmtime(path)))
    return LockIsHeld(
        f"Another orchestrate (pid {holder(path)}, running since {since}) holds this run.",
        run(Command("status", "--watch", "to follow it"), Command("stop", purpose="to end it")),
    )


def holder(path: str) -> int | None:
    """The process that holds the run lock, if any does."""
    if not os.path.exists(path):
        return None
    with open(path) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return int(file.read() or 0) or None
    return None
