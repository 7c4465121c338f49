"""Temporary folders that are removed however the program ends.

They all lie in one folder for the whole process. A shell removes that folder once this process and all that it
started have exited, so nothing is left that could make it again.
"""

import atexit
import contextlib
import fcntl
import itertools
import os
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

from orchestrator.system import installed, processes

_PREFIX = "skillful-tmp-"
# A socket's path has room for about 100 bytes, and the TMPDIR that macOS sets takes 57 of them.
_LONGEST_TEMP_PATH = 24
# A git command that is just ending may add a file meanwhile. `rm` cannot empty a read-only folder, such as Go's.
_REMOVE_AT_END_OF_INPUT = """
read _
for try in 1 2 3; do
    rm -rf -- "$@" && break
    sleep 0.3
    chmod -R u+rwX -- "$@"
done
"""


class _ProcessFolder:
    """This process's folder. A lock on it tells other runs that it is in use."""

    def __init__(self, parent: Path) -> None:
        self.path = parent / f"{_PREFIX}{os.urandom(4).hex()}"
        # It gets its name only once it is locked, so that no other run takes it for abandoned.
        unlocked = self.path.with_name(f".{self.path.name}")
        self._remover = start_remover([unlocked, self.path], after_end_of=processes.EVERYTHING_EXITED)
        unlocked.mkdir(mode=0o700)
        fcntl.flock(os.open(unlocked, os.O_RDONLY), fcntl.LOCK_EX)
        unlocked.rename(self.path)
        atexit.register(shutil.rmtree, self.path, ignore_errors=True)  # so that it is gone when we return


_process_folders: list[_ProcessFolder] = []
_making = threading.Lock()
_numbers = itertools.count(1)


@contextlib.contextmanager
def temporary() -> Iterator[Path]:
    """A folder that only the user can open, with a path that is short and has no space."""
    folder = _process_folder() / str(next(_numbers))
    folder.mkdir(mode=0o700)
    try:
        yield folder
    finally:
        with contextlib.suppress(OSError):  # a thread that was cut short still writes; the remover follows
            installed.remove(folder)


def start_remover(folders: list[Path], after_end_of: int = subprocess.DEVNULL) -> subprocess.Popen[bytes]:
    """Remove folders in a process that outlives us. It first waits for the end of input on `after_end_of`."""
    return subprocess.Popen(
        ["/bin/sh", "-c", _REMOVE_AT_END_OF_INPUT, "sh", *folders],
        cwd="/",
        env={"PATH": os.pathsep.join((os.defpath, os.environ.get("PATH", "")))},
        stdin=after_end_of,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )


def _process_folder() -> Path:
    with _making:
        # The system may have cleared it away under a program that runs for weeks.
        if not _process_folders or not _process_folders[-1].path.is_dir():
            parent = _temp_root()
            _remove_abandoned(parent)
            _process_folders.append(_ProcessFolder(parent))
        return _process_folders[-1].path


def _temp_root() -> Path:
    preferred = os.path.realpath(tempfile.gettempdir())
    suitable = len(os.fsencode(preferred)) <= _LONGEST_TEMP_PATH and " " not in preferred
    return Path(preferred if suitable or not os.access("/tmp", os.W_OK) else os.path.realpath("/tmp"))


def _remove_abandoned(parent: Path) -> None:
    """Remove the folders of runs whose remover died with them, as in a power cut."""
    for folder in parent.glob(f"{_PREFIX}*"):
        with contextlib.suppress(OSError), contextlib.ExitStack() as opened:  # it is in use, or is gone
            lock = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            opened.callback(os.close, lock)
            if os.fstat(lock).st_uid == os.getuid():
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                installed.remove(folder)
