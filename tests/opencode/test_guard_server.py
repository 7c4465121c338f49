import tempfile
import threading
from pathlib import Path

from orchestrator.core.secrets import Masker
from orchestrator.opencode.guard_server import GuardServer


def test_closing_ends_the_thread_that_polls_the_socket():
    """One that was left could keep a later command's output pipe open, and so hang the run."""
    with tempfile.TemporaryDirectory() as folder:  # tmp_path may be too long for a socket
        before = set(threading.enumerate())
        hooks = GuardServer(lambda session: None, Masker(set()), True, Path(folder))
        [polling] = set(threading.enumerate()) - before
        hooks.server_close()

    assert not polling.is_alive()
