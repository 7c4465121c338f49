"""Keep a view up to date from a thread, while the run goes on in this process or another."""

import contextlib
import threading
from collections.abc import Callable, Iterator

from orchestrator.core.errors import OrchestrateError
from orchestrator.system import diagnostic_log

POLL_SECONDS = 0.5


@contextlib.contextmanager
def polling(update: Callable[[], None]) -> Iterator[None]:
    """Call `update` at intervals, and once more at the end."""
    ended = threading.Event()

    def follow() -> None:
        while True:
            last = ended.wait(POLL_SECONDS)
            # The run itself reports a record that cannot be read.
            with diagnostic_log.ignoring(OrchestrateError, OSError, doing="updating the live view"):
                update()
            if last:
                return

    thread = threading.Thread(target=follow, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
