"""The databases in which OpenCode keeps our agents' sessions, and how the user opens one."""

import os
import shlex
from pathlib import Path

from orchestrator.core.dispatch import Dispatch
from orchestrator.opencode import binary
from orchestrator.system import app_folders


def database(cycle_id: str, major: int) -> Path:
    return _folder() / f"{cycle_id}-v{major}.db"


def delete(cycle_id: str) -> None:
    """Delete a cycle's databases, with the files that SQLite keeps beside them."""
    for file in _folder().glob(f"{cycle_id}-v*.db*"):
        file.unlink(missing_ok=True)


def _folder() -> Path:
    return app_folders.data() / "sessions"


def how_to_open(dispatch: Dispatch) -> str:
    """The command, or why there is none. OpenCode shows a session whether or not its worktree is left."""
    here = not dispatch.database or os.path.exists(dispatch.database)
    if not here and not dispatch.worker:
        return f"none of this cycle's can be opened, since {dispatch.database} is gone"
    standalone = dispatch.database.endswith("-v2.db")  # or 2.x asks its service, which has another database
    options = shlex.join([*(["--standalone"] if standalone else []), "--session", dispatch.session])
    variable = f"OPENCODE_DB={shlex.quote(dispatch.database)} " if dispatch.database else ""
    where = f"  # on {dispatch.worker}" if dispatch.worker else ""
    return f"{variable}{binary.user_command() if here else 'opencode'} {options}{where}"
