"""Child processes that end when we exit, when their time is up, or when the run is stopped."""

import contextlib
import importlib.util
import os
import select
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from orchestrator.core.errors import Interrupted
from orchestrator.system import reaper

OUTPUT_LIMIT = 8 * 1024 * 1024
CAN_ADOPT_ORPHANS = sys.platform == "linux"
EVERYTHING_EXITED, _HELD_UNTIL_EXIT = os.pipe()
"""A pipe that we and each of our reapers hold open. Its input ends once we and all our commands have exited."""


class ManagedProcess:
    """A command run under a reaper. Calling `stop`, or our exit, ends it and everything that it started."""

    def __init__(
        self,
        argv: Sequence[str],
        cwd: Path,
        env: Mapping[str, str] | None = None,
        stdout: int | IO[bytes] = subprocess.PIPE,
        stderr: int | IO[bytes] = subprocess.STDOUT,
        private_files: bool = False,
    ) -> None:
        """With `private_files`, other accounts cannot read the files that the command creates."""
        psutil = importlib.util.find_spec("psutil")
        assert psutil and psutil.origin
        psutil_folder = str(Path(psutil.origin).parents[1])
        self._marker = "" if CAN_ADOPT_ORPHANS else reaper.MARKER_PREFIX + os.urandom(6).hex()
        reapers_end, our_end = os.pipe()
        self._exit_pipe = os.fdopen(our_end, "wb")
        try:
            self.process = subprocess.Popen(
                [
                    sys.executable,
                    "-IS",
                    reaper.__file__,
                    str(reapers_end),
                    str(_HELD_UNTIL_EXIT),
                    psutil_folder,
                    self._marker,
                    *argv,
                ],
                cwd=cwd,
                env={**(os.environ if env is None else env), "PWD": str(cwd)},
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                pass_fds=[reapers_end, _HELD_UNTIL_EXIT],
                start_new_session=True,
                umask=0o077 if private_files else -1,
            )
        finally:
            os.close(reapers_end)

    def stop(self) -> int:
        self._exit_pipe.close()
        return self.process.wait()

    def kill_within(self, folder: Path) -> None:
        """Kill the background processes that the command left running in `folder`."""
        import psutil  # slow to import, and most commands never need it

        with contextlib.suppress(psutil.Error):
            the_reaper = psutil.Process(self.process.pid)
            if self._marker:
                orphans = reaper.marked_processes(self._marker) - {*the_reaper.children(recursive=True)}
            else:
                orphans = {*the_reaper.children()}
            for orphan in orphans:
                with contextlib.suppress(psutil.Error):
                    if Path(orphan.cwd()).is_relative_to(folder):
                        reaper.kill({orphan, *orphan.children(recursive=True)})


@dataclass(frozen=True)
class ProcessResult:
    """How a command ended, and what it printed."""

    code: int
    output: str
    """Standard output and error together. Only the last OUTPUT_LIMIT bytes are kept."""
    timed_out: bool = False


def run(
    argv: Sequence[str],
    cwd: Path,
    seconds: float,
    env: Mapping[str, str] | None = None,
    stop: threading.Event | None = None,
) -> ProcessResult:
    """Run a command to its end or its time limit. Raises Interrupted once `stop` is set."""
    managed = ManagedProcess(argv, cwd, env)
    assert managed.process.stdout
    deadline = time.monotonic() + seconds
    output = bytearray()
    with managed.process.stdout as pipe:
        poller = select.poll()
        poller.register(pipe, select.POLLIN)
        try:
            while not (timed_out := time.monotonic() > deadline):
                if stop and stop.is_set():
                    raise Interrupted("Stopped.")
                if poller.poll(100):
                    if not (chunk := os.read(pipe.fileno(), 65536)):
                        break
                    output += chunk
                    del output[:-OUTPUT_LIMIT]
        finally:
            code = managed.stop()
    return ProcessResult(code, output.decode(errors="replace"), timed_out)
