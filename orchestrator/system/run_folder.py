"""The temporary folder of one run, which is removed however the run ends."""

import contextlib
import fcntl
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from orchestrator.system import app_folders

_PREFIX = "skillful-run-"
_LOCK = "lock"
# A socket's path has room for about 100 bytes, and the TMPDIR that macOS sets takes 57 of them.
_LONGEST_TEMP_PATH = 24
# The pipe closes when we exit, even by kill -9. Our other children may take a moment to stop writing.
# Go's module cache, for one, has read-only folders, which `rm` cannot empty.
_REMOVE_AT_END_OF_INPUT = """
read _ || killed=yes
for try in 1 2 3; do
    rm -rf -- "$0" && break
    sleep 0.3
    chmod -R u+rwX -- "$0"
done
# After a kill, a server that is still starting may make the folder again before it is ended.
[ -z "$killed" ] || for pause in 0.5 1; do sleep $pause; rm -rf -- "$0"; done
"""


class RunFolder:
    """A folder that only the user can open, with a path that is short and has no space."""

    def __init__(self) -> None:
        for folder in (app_folders.data(), app_folders.cache()):
            app_folders.make_private(folder)
        parent = _temp_root()
        _remove_abandoned(parent)
        self.path = parent / f"{_PREFIX}{os.urandom(5).hex()}"
        self._remover = _start_remover(self.path)  # first, so that no kill can come between the two
        self.path.mkdir(mode=0o700)
        # The lock gets its name only once it is held, so that no other run finds it free.
        self._lock = (self.path / f"{_LOCK}.new").open("w")
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        os.rename(self._lock.name, self.path / _LOCK)

    def close(self, is_still_in_use: bool = False) -> None:
        """Threads that were cut short may make it again as we exit. It is then removed later too, as after a kill."""
        if is_still_in_use and self._remover.stdin:
            shutil.rmtree(self.path, ignore_errors=True)
            self._remover.stdin.close()
        else:
            self._remover.communicate(b"\n")
        self._lock.close()


@contextlib.contextmanager
def temporary() -> Iterator[Path]:
    """Unlike `tempfile.TemporaryDirectory`, this folder is removed after kill -9 too."""
    with contextlib.closing(RunFolder()) as folder:
        yield folder.path


def _temp_root() -> Path:
    preferred = os.path.realpath(tempfile.gettempdir())
    suitable = len(os.fsencode(preferred)) <= _LONGEST_TEMP_PATH and " " not in preferred
    return Path(preferred if suitable or not os.access("/tmp", os.W_OK) else os.path.realpath("/tmp"))


def _start_remover(folder: Path) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        ["/bin/sh", "-c", _REMOVE_AT_END_OF_INPUT, folder],
        cwd="/",
        env={"PATH": os.pathsep.join((os.defpath, os.environ.get("PATH", "")))},
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )


def _remove_abandoned(parent: Path) -> None:
    """Remove the folders of runs whose remover died with them, as in a power cut."""
    for folder in parent.glob(f"{_PREFIX}*"):
        with contextlib.suppress(OSError):  # it is in use, or has just been removed
            if folder.lstat().st_uid == os.getuid():
                with (folder / _LOCK).open() as lock:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    _start_remover(folder).communicate(b"\n")
