"""The folders in which orchestrate keeps its own files on this machine."""

from pathlib import Path

import platformdirs

_NAME = "skillful"
_PACKAGE = Path(__file__).resolve().parent.parent


def cache() -> Path:
    return platformdirs.user_cache_path(_NAME)


def data() -> Path:
    return platformdirs.user_data_path(_NAME)


def worktrees(project_name: str) -> Path:
    """The folder for one project's worktrees.

    A space in its path breaks Make and node-gyp, and the data folder on macOS is in "Application Support".
    Worktrees that are already there stay there until their cycle ends, because they may hold unfinished work.
    """
    in_data = data() / "worktrees" / project_name
    if " " not in str(in_data) or in_data.exists():
        return in_data
    return Path.home() / ".local/share" / _NAME / "worktrees" / project_name


def make_private(folder: Path) -> None:
    """Create `folder` if it is missing, and close it to other accounts."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.chmod(0o700)


def bundled(name: str) -> Path:
    """`skills` or `_shared`: inside the package in a wheel, beside it in a checkout."""
    packed = _PACKAGE / "_bundled" / name
    return packed if packed.is_dir() else _PACKAGE.parent / name
