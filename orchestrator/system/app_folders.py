"""The folders in which orchestrate keeps its own files on this machine."""

import contextlib
import os
from pathlib import Path

import platformdirs

_NAME = "skillful"
_OUTSIDE_HOME = Path("/var/tmp")
_PACKAGE = Path(__file__).resolve().parent.parent


def cache() -> Path:
    return platformdirs.user_cache_path(_NAME)


def data() -> Path:
    return platformdirs.user_data_path(_NAME)


def worktrees(project_name: str, outside_home: bool = False) -> Path:
    """The folder for one project's worktrees.

    A space in its path breaks Make and node-gyp, and the data folder on macOS is in "Application Support".
    Worktrees stay where they are until their cycle ends, because they may hold unfinished work.
    """
    in_data = data() / "worktrees" / project_name
    usual = (
        Path.home() / ".local/share" / _NAME / "worktrees" / project_name if " " in str(in_data) else in_data
    )
    outside = _OUTSIDE_HOME / f"{_NAME}-{os.getuid()}"
    if outside_home:
        with contextlib.suppress(OSError):  # the usual place must do
            outside.mkdir(mode=0o700, exist_ok=True)
    # Any account can create a folder there.
    is_ours = os.path.isdir(outside) and not outside.is_symlink() and outside.stat().st_uid == os.getuid()
    places = [in_data, usual, *([outside / project_name] if is_ours else [])]
    return next(filter(Path.exists, places), places[-1] if outside_home else usual)


def make_private(folder: Path) -> None:
    """Create `folder` if it is missing, and close it to other accounts."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.chmod(0o700)


def make_all_private() -> None:
    """Call this before agents or checks run. Their worktrees and sessions are kept in these folders."""
    make_private(data())
    make_private(cache())


def bundled(name: str) -> Path:
    """`skills` or `_shared`: inside the package in a wheel, beside it in a checkout."""
    packed = _PACKAGE / "_bundled" / name
    return packed if packed.is_dir() else _PACKAGE.parent / name
