"""Run a function on a background thread."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from orchestrator.core.errors import Interrupted, Waiting
from orchestrator.system import diagnostic_log

T = TypeVar("T")


def in_background(work: Callable[[], T]) -> Future[T]:
    """It uses a daemon thread, because the threads of a ThreadPoolExecutor would delay our exit."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            if not isinstance(error, Interrupted | Waiting):  # nobody may ever read the future
                diagnostic_log.logger(__name__).warning("Work in the background failed.", exc_info=error)
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future
