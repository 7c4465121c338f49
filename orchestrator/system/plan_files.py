"""Read a plan from disk: a file, or the folder of a GSD phase."""

import json
import os
from contextlib import suppress

from orchestrator.core.errors import Refused
from orchestrator.plans.parse import gsd, taskmaster
from orchestrator.plans.parse.source import PlanSource
from orchestrator.system.files import read_text

MAX_FILES = 200


def read_plan(path: str | os.PathLike[str]) -> str:
    """The text to give to `plans.reader.read`."""
    if os.path.isdir(path):
        return PlanSource("", _phase(os.fspath(path))).pack()
    folder, name = os.path.split(os.path.abspath(path))
    beside = _summary(folder, name)
    if name == "tasks.json" and (tag := _current_tag(folder)):
        beside[taskmaster.STATE_FILE] = tag
    return PlanSource(read_text(path), beside).pack()


def _phase(folder: str) -> dict[str, str]:
    try:
        names = sorted(filter(gsd.is_plan_file, os.listdir(folder)))
    except OSError as error:
        raise Refused(f"Cannot read {folder}: {error.strerror}. Check the path and try again.") from None
    if not 0 < len(names) <= MAX_FILES:
        raise Refused(
            f"{folder} is a folder, but not a GSD phase with 1 to {MAX_FILES} files named like 01-01-PLAN.md. "
            "Give the path of a plan's file."
        )
    files = {}
    for name in names:
        files[name] = read_text(os.path.join(folder, name))
        files |= _summary(folder, name)
    return files


def _summary(folder: str, name: str) -> dict[str, str]:
    """Only that a summary exists matters, not what it says."""
    summary = gsd.summary_name(name)
    return {summary: ""} if gsd.is_plan_file(name) and os.path.isfile(os.path.join(folder, summary)) else {}


def _current_tag(folder: str) -> str:
    """Empty for "master". Like task-master, this falls back to it when the state file cannot be read."""
    with suppress(Refused, ValueError, TypeError, KeyError):
        state = json.loads(read_text(os.path.join(os.path.dirname(folder), taskmaster.STATE_FILE)))
        tag = state["currentTag"]
        if isinstance(tag, str) and tag != "master":
            return tag
    return ""
