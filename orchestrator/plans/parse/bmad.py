"""BMAD stories. Only the section "Tasks / Subtasks" is work; the story, its criteria and its notes are context."""

import re
from collections.abc import Iterator

from orchestrator.plans.model import PlanWarning, UnclearWork
from orchestrator.plans.parse import checklists, headings
from orchestrator.plans.parse.markdown import Line, box_ticks, plain
from orchestrator.plans.parse.outline import Outline, RawTask, text_outside

_TASKS_AND_SUBTASKS = re.compile(r"[\W\d]*+tasks? ?(?:/|&|and) ?sub-?tasks?\b", re.I)
_TASKS = re.compile(r"[\W\d]*+(?:(?:implementation|technical|development|dev) )?tasks\W*+$", re.I)
_BROKEN_BOX = re.compile(r" ?[^\s\[]{0,3} {0,2}\[.{0,2}\](?![(\[])|\S{0,3}.{0,4}Task \d++:")
_STORY_TITLE = re.compile(r"\W*+(?:user )?story\b", re.I)
_RECORDS = re.compile(
    r"[\W\d]*+(?:dev agent record|qa results|change ?log|file list|senior developer review)", re.I
)
_STATUS_DONE = re.compile(r"^[#* ]*+status[\s:*]*+\W{0,3}(?:done|completed?)\b", re.I | re.M)


def parse(lines: list[Line], warnings: list[PlanWarning]) -> Outline | None:
    titles = [line for line in lines if line.level]
    is_story = bool(titles and _STORY_TITLE.match(titles[0].content))
    section = list(_sections(lines, _TASKS_AND_SUBTASKS))
    if is_story and not section:
        section = list(_sections(lines, _TASKS))
    if not section:
        return None
    starts = headings.named(section)
    outline = headings.split(section, starts, warnings) if starts else _from_boxes(section, warnings)
    if not outline.tasks:
        raise UnclearWork(section[0].number, "this section has no boxes and no task headings.")
    starts_at = {task.line for task in outline.tasks}
    for line in section:
        is_prose = line.number not in starts_at and line.ticked is None and not line.code
        if is_prose and _BROKEN_BOX.match(line.text):
            message = "this line starts no task. If it is one, write `- [ ] Title`."
            warnings.append(PlanWarning(line.number, "unread_work", message))
    left_out = {line.number for task in outline.tasks for line in task.lines}
    left_out.update(line.number for line in _sections(lines, _RECORDS))
    outline.format, outline.in_order, outline.has_fields = "bmad", True, False
    outline.title = plain(titles[0].content) if titles[0].level == 1 else ""
    outline.context = text_outside(line for line in lines if line.number not in left_out)
    still_open = [task for task in outline.tasks if task.status == "open"]
    if still_open and _STATUS_DONE.search("\n".join(line.text for line in lines[: section[0].number])):
        message = f"the story's status is done, but task {still_open[0].id} is not ticked, so it is run."
        warnings.append(PlanWarning(still_open[0].line, "status", message))
    return outline


def _sections(lines: list[Line], name: re.Pattern[str]) -> Iterator[Line]:
    """The lines of every section whose heading matches."""
    level = 0
    for line in lines:
        if line.level and (not level or line.level <= level):
            level = line.level if name.match(plain(line.content)) else 0
        if level:
            yield line


def _from_boxes(section: list[Line], warnings: list[PlanWarning]) -> Outline:
    boxes = [line for line in section if line.ticked is not None]
    outline = checklists.split(section, boxes, False, warnings)
    tasks: list[RawTask] = []
    for task in outline.tasks:
        name, title = checklists.id_and_title(task.lines[0])
        if tasks and name.startswith(f"{tasks[-1].id}."):  # a subtask that is not indented
            tasks[-1].lines += task.lines
            tasks[-1].ticks += box_ticks(task.lines)
            continue
        task.id = name or str(len(tasks) + 1)
        task.title = plain(title).lstrip(" :—–-") or task.title
        tasks.append(task)
    outline.tasks = tasks
    return outline
