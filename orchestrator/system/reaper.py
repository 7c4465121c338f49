"""Run one command, and kill every process that it started when it ends or when our parent exits.

Usage: python -IS reaper.py EXIT_PIPE_FD HELD_FD PSUTIL_FOLDER MARKER COMMAND...

The parent holds the other end of the pipe. When that closes, on purpose or by kill -9, the command's whole
tree is killed. A process group or PDEATHSIG is not enough: OpenCode gives each shell command a session of its
own. HELD_FD is only kept open until then, so that others can wait for it to close.

On Linux, MARKER is empty and this process adopts the orphans. macOS cannot do that, so there every descendant
inherits a variable named MARKER, by which it is found. This file runs as a script, once for every command, so
it imports nothing of ours and leaves psutil until there is something to kill.
"""

import os
import select
import signal
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from psutil import Process

MARKER_PREFIX = "SKILLFUL_STARTED_BY_"
_PR_SET_CHILD_SUBREAPER = 36
_POLL_SECONDS = 0.5
_WAITS_FOR_HELPER = 15


def marked_processes(marker: str) -> "set[Process]":
    """The processes that inherited the variable named `marker`."""
    import psutil

    found = set()
    for pid in psutil.pids():
        try:
            process = psutil.Process(pid)
            if marker in process.environ():
                found.add(process)
        except (psutil.Error, OSError):
            continue  # it has exited, or belongs to another account
    return found


def kill(processes: "set[Process]") -> None:
    import contextlib

    import psutil

    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.kill()


def _descendants() -> "set[Process]":
    import psutil

    return set(psutil.Process().children(recursive=True))


def _collect_exited(command: int) -> tuple[int | None, bool]:
    """Returns the command's exit code if it has exited, and whether any child is still running."""
    code = None
    while True:
        try:
            pid, status = os.waitpid(-1, os.WNOHANG)
        except ChildProcessError:
            return code, False
        if pid == 0:
            return code, True
        if pid == command:
            code = os.waitstatus_to_exitcode(status)


def main(exit_pipe: int, held: int, psutil_folder: str, marker: str, argv: list[str]) -> int:
    sys.path.append(psutil_folder)
    os.set_inheritable(exit_pipe, False)
    os.set_inheritable(held, False)
    env = dict(os.environ)
    if marker:
        env[marker] = "1"
    else:
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    signals, signals_writer = os.pipe()
    os.set_blocking(signals_writer, False)
    signal.set_wakeup_fd(signals_writer)
    for number in (signal.SIGCHLD, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    try:
        command = os.posix_spawnp(argv[0], argv, env, setsid=True, setsigdef=(signal.SIGPIPE, signal.SIGXFSZ))
    except OSError as error:
        print(f"Cannot run {argv[0]}: {error.strerror}", file=sys.stderr)
        return 127

    seen: set[Process] = set()  # a descendant that clears its environment has no marker
    code = None
    while code is None:
        ready = select.select([exit_pipe, signals], [], [], _POLL_SECONDS if marker else None)[0]
        if marker:
            seen |= _descendants()
        if exit_pipe in ready or (signals in ready and signal.SIGTERM in os.read(signals, 512)):
            break
        code = _collect_exited(command)[0]
    if marker:
        kill(seen | marked_processes(marker))
    # bubblewrap's own helper exits a moment after the command, which is sooner than psutil would load.
    waits_left = 0 if code is None else _WAITS_FOR_HELPER
    while _collect_exited(command)[1]:
        if (waits_left := waits_left - 1) < 0:
            kill(_descendants())
        select.select([], [], [], 0.002)
    code = -signal.SIGKILL if code is None else code
    return code if code >= 0 else 128 - code


if __name__ == "__main__":
    os._exit(main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3], sys.argv[4], sys.argv[5:]))
