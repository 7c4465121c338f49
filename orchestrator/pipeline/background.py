"""Start a run in a process of its own, which outlives the terminal or the chat that started it."""

import os
import subprocess
import sys
import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from orchestrator.core import advice
from orchestrator.core.errors import Refused
from orchestrator.core.text import clip
from orchestrator.pipeline.cycle import make_folder
from orchestrator.pipeline.run import RunOptions
from orchestrator.system import locks
from orchestrator.system.project import CYCLE_VARIABLE, DEFAULT_CYCLE, Project

LOG = "run.log"


@dataclass(frozen=True)
class BackgroundRun:
    """A run that was started in the background. If it ended at once, its exit code and what it printed."""

    pid: int
    log: Path
    exit_code: int | None = None
    output: str = ""


def start(
    project: Project, options: RunOptions, environment: Mapping[str, str] | None = None
) -> BackgroundRun:
    """Returns once the new process holds the run lock, or has ended."""
    if project.git_dir is None:
        raise Refused("There is no cycle here.", advice.NEW_CYCLE)
    lock, log = project.record("lock"), Path(project.cycle_file(LOG))
    with locks.sole_writer(lock):  # refuses if a run is under way, whose log must not be overwritten
        make_folder(project)
        log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("wb") as output:
        child = subprocess.Popen(
            [sys.executable, "-P", "-m", "orchestrator", "next", *_flags(options)],
            cwd=project.root,
            env={**(environment or os.environ), CYCLE_VARIABLE: project.cycle or DEFAULT_CYCLE},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    while locks.holder(lock) != child.pid:
        if child.poll() is not None:
            return BackgroundRun(child.pid, log, child.returncode, log.read_text("utf-8").strip())
        time.sleep(0.02)
    return BackgroundRun(child.pid, log)


def last_lines(project: Project, since: float) -> str:
    """The end of the log, under a heading. Empty if nothing was written to it after the time `since`."""
    log = Path(project.cycle_file(LOG))
    if not log.is_file() or log.stat().st_mtime < since:
        return ""
    lines = log.read_text("utf-8", errors="replace").splitlines()[-10:]
    return clip("\n".join(("The run's last lines:", *lines)), 2000) if lines else ""


def _flags(options: RunOptions) -> list[str]:
    given = {f"--{name.replace('_', '-')}": value for name, value in asdict(options).items() if value}
    return [flag if value is True else f"{flag}={value}" for flag, value in given.items()]
