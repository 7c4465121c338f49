"""ralph's `prd.json`: user stories, done in order of priority."""

import math
import re

from orchestrator.plans.model import PlanError, PlanWarning
from orchestrator.plans.parse.json_text import JsonObject
from orchestrator.plans.parse.outline import Outline, RawTask, from_fields, labelled, status_of

_STORY_KEYS = ("userStories", "stories")
_DEPENDENCY_KEYS = ("dependsOn", "dependencies", "blockedBy")
_KNOWN = "id title description acceptanceCriteria priority passes status " + " ".join(_DEPENDENCY_KEYS)


def parse(root: JsonObject, warnings: list[PlanWarning]) -> Outline | None:
    keys = [key for key in _STORY_KEYS if root.get(key)]
    tasks = root.objects("tasks") if not keys and isinstance(root.get("tasks"), list) else []
    if any(task.get("passes") is not None for task in tasks):
        keys = ["tasks"]
    stories = [story for key in keys for story in root.objects(key)]
    if not any(story.get("passes") is not None or story.text("status") for story in stories):
        return None
    context = labelled(root.other_fields(" ".join([*keys, "branchName"])))
    title = root.text("branchName").removeprefix("ralph/") or root.text("title", "name", "project")
    outline = Outline("ralph", in_order=True, has_fields=False, title=title, context=context)
    for story in sorted(stories, key=_priority):
        outline.add(_task(story, warnings))
    return outline


def _priority(story: JsonObject) -> float:
    """1 or "P1" comes first. Stories with no number keep their order, after the others."""
    number = re.fullmatch(r"[Pp]?(-?\d{1,9}(?:\.\d+)?)", story.text("priority"))
    return float(number[1]) if number else math.inf


def _task(story: JsonObject, warnings: list[PlanWarning]) -> RawTask:
    parts = {
        "Story": story.text("description"),
        "Acceptance criteria, all of which must hold": story.text("acceptanceCriteria"),
        **story.other_fields(_KNOWN),
    }
    task = from_fields(story.text("id"), story.text("title"), story.line, parts)
    task.files = "\n".join(filter(None, map(story.text, ("files", "filesToCreate", "filesToModify"))))
    passes = story.text("passes").lower()
    if passes not in ("true", "false", ""):
        raise PlanError(story.line, f'"passes" of story {task.id} must be true or false. Correct it.')
    if passes or not story.text("status"):
        task.status, task.ticks = "done" if passes == "true" else "open", (story.tick("passes", "true"),)
    else:
        task.status = status_of(story.text("status"), story.line, warnings)
        task.ticks = (story.tick("status", '"done"'),)
    for key in _DEPENDENCY_KEYS:
        if story.get(key) is not None:
            task.needs = (*(task.needs or ()), *story.names(key))
    return task
