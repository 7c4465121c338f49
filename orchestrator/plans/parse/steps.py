"""Plans written as prose with numbered steps, phases or milestones, as the Plan modes of coding agents write.

Such a document also numbers its components, options and checks. Where more than one reading is likely, none is
chosen.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from orchestrator.plans.model import PlanWarning, UnclearWork
from orchestrator.plans.parse import headings, ids
from orchestrator.plans.parse.headings import GROUP_WORD, STEP_HEADING, STEP_WORD, TaskHeading
from orchestrator.plans.parse.markdown import Line, box_ticks, plain
from orchestrator.plans.parse.outline import Outline, RawTask, text_outside
from orchestrator.plans.parse.sections import Purpose

_SEQUENCE_WORD = re.compile(rf"(?:implementation )?(?:{STEP_WORD}|{GROUP_WORD}|m)")
_TASK_WORD = re.compile(r"slice|story|ticket|pr|commit|item|work item|workstream|todo|t|task|fix|change")
_CHOICE_WORD = re.compile(r"option|alternative|approach|example|scenario|risk|question|decision|ac|方案")
_LATER = re.compile(r"[(\[—–] ?(?:future|deferred|out of scope|post-mvp)(?: work| phase)?(?:[)\]]|$)", re.I)
_MAX_SERIES = 8


@dataclass(frozen=True, slots=True)
class _Series:
    """Headings with one word and level, such as every `## Phase N`, read as if they were the tasks."""

    word: str
    starts: list[TaskHeading]
    tasks: list[RawTask]
    covered: frozenset[int]
    """The numbers of the lines in its tasks."""

    @property
    def repeats_ids(self) -> bool:
        return len({start.id for start in self.starts}) < len(self.starts)

    @property
    def lists_files(self) -> bool:
        """Whether most of its sections have a list of files or boxes of steps, as tasks do."""
        return 2 * sum(map(_has_task_shape, self.tasks)) >= len(self.tasks)

    def holds(self, other: "_Series") -> bool:
        return self is not other and other.starts[0].line.number in self.covered


def parse(lines: list[Line], purposes: Mapping[int, Purpose], warnings: list[PlanWarning]) -> Outline | None:
    """None if no headings look like the work, or if they only group a checklist."""
    candidates = _candidates(lines, purposes)
    outermost = [series for series in candidates if not any(other.holds(series) for other in candidates)]
    if not outermost:
        return None
    chosen = _choose(outermost, purposes)
    inner = [series for series in candidates if _divides(chosen, series)]
    chosen = min(inner, key=lambda series: series.starts[0].level, default=chosen)
    if _groups_boxes(chosen, purposes):
        return None
    if chosen.repeats_ids:
        raise UnclearWork(chosen.starts[0].line.number, "the numbers of the headings from here on repeat.")
    outline = headings.split(lines, chosen.starts, warnings)
    outline.format = "steps"
    outline.in_order = not _TASK_WORD.fullmatch(chosen.word)
    if outline.in_order or not chosen.lists_files:
        outline.context = text_outside(outline.outside)
    for task in outline.tasks:
        if task.status == "open" and _LATER.search(task.title):
            task.status = "deferred"
    if not _read_tracker(outline):
        _require_known_progress(outline, purposes)
    headings.report_misspelt(lines, chosen.starts, warnings)
    return outline


def _candidates(lines: list[Line], purposes: Mapping[int, Purpose]) -> list[_Series]:
    eligible = [line for line in lines if line.level and purposes[line.number] in ("work", "unknown")]
    if eligible and eligible[0].level == 1 and sum(line.level == 1 for line in eligible) == 1:
        eligible = eligible[1:]  # the title
    grouped: dict[tuple[str, int], list[TaskHeading]] = {}
    for start in headings.matching(headings.NUMBERED, eligible):
        word = start.word or re.split(r"[^a-z]", start.id.lower())[0]
        grouped.setdefault((word, start.level), []).append(start)
    found = []
    for (word, _), starts in sorted(grouped.items(), key=lambda item: -len(item[1]))[:_MAX_SERIES]:
        series = _series(word, starts, lines)
        in_work = [start for start in starts if purposes[start.line.number] == "work"]
        is_named = _SEQUENCE_WORD.fullmatch(word) or _TASK_WORD.fullmatch(word)
        if in_work and series.repeats_ids and not series.lists_files:
            series = _series(word, in_work, lines)  # the others give an overview, or describe the design
        is_placed = not word and len(in_work) == len(series.starts)
        if not _CHOICE_WORD.fullmatch(word) and (
            series.lists_files or (len(series.starts) > 1 and (is_named or is_placed))
        ):
            found.append(series)
    return found


def _series(word: str, starts: list[TaskHeading], lines: list[Line]) -> _Series:
    tasks = headings.split(lines, starts, []).tasks
    return _Series(word, starts, tasks, frozenset(line.number for task in tasks for line in task.lines))


def _has_task_shape(task: RawTask) -> bool:
    has_steps = any(line.ticked is not None and STEP_HEADING.match(line.content) for line in task.lines)
    return has_steps or headings.lists_files(task.lines)


def _choose(separate: list[_Series], purposes: Mapping[int, Purpose]) -> _Series:
    """Of series in different parts of the document, the only one that is marked as the work."""
    if len(separate) == 1:
        return separate[0]
    marked = [each for each in separate if each.lists_files or purposes[each.starts[0].line.number] == "work"]
    if len(marked) == 1:
        return marked[0]
    first, second = sorted(series.starts[0].line.number for series in separate)[:2]
    raise UnclearWork(first, f"the work may be the headings from here on, or those from line {second} on.")


def _divides(outer: _Series, inner: _Series) -> bool:
    """Whether the outer headings only group the inner ones, so that nothing is lost by running those."""
    is_group = outer.holds(inner) and re.fullmatch(GROUP_WORD, outer.word)
    if not is_group or not inner.lists_files or inner.repeats_ids:
        return False
    for task in outer.tasks:
        own = [line for line in task.lines[1:] if line.number not in inner.covered]
        is_undivided = len(own) == len(task.lines) - 1
        is_done_as_a_whole = task.status != "open" and not any(line.ticked for line in task.lines)
        if is_undivided or is_done_as_a_whole or any(line.level or line.ticked is not None for line in own):
            return False
    return True


def _groups_boxes(series: _Series, purposes: Mapping[int, Purpose]) -> bool:
    """Whether each section is little more than a list of boxes, which are then the tasks."""
    if series.lists_files:
        return False
    for task in series.tasks:
        body = [line for line in task.lines if not (line.blank or line.level)]
        boxes = [line for line in body if line.ticked is not None and purposes[line.number] != "not_work"]
        prose = [line for line in body if line.ticked is None and not line.indent]
        if not boxes or len(prose) > len(boxes) + 1:
            return False
    return True


def _read_tracker(outline: Outline) -> bool:
    """Take the status from a list outside the tasks that has exactly one box for each: `- [x] Phase 2: Title`."""
    entry = re.compile(
        rf"(?:\([^()]*+\) )?{re.escape(outline.word)} ?({ids.OWN_ID})(?: ?[:—–]| - |\. |$)", re.I
    )
    boxes = [
        (match[1], line)
        for line in outline.outside
        if line.ticked is not None and (match := entry.match(plain(line.content)))
    ]
    if not outline.word or [name for name, _ in boxes] != [task.id for task in outline.tasks]:
        return False
    for task, (_, box) in zip(outline.tasks, boxes, strict=True):
        task.status = "done" if box.ticked else task.status
        # The tracker is ticked in place of the heading.
        task.ticks = (*(tick for tick in task.ticks if tick.line != task.line), *box_ticks([box]))
    tracker = {box.number for _, box in boxes}
    outline.outside = [line for line in outline.outside if line.number not in tracker]
    return True


def _require_known_progress(outline: Outline, purposes: Mapping[int, Purpose]) -> None:
    """Ticks in a log of progress mean that some of the work is done, but not which tasks."""
    if all(task.status != "open" for task in outline.tasks):
        return
    mention = ids.mention_pattern([task.id for task in outline.tasks], outline.word)
    ticked = [line for line in outline.outside if line.ticked]
    logged = [line for line in ticked if purposes[line.number] in ("progress", "work")]
    # A log's first entry usually says only that the plan was written.
    if found := logged[1:] or [line for line in ticked if mention.search(line.content)]:
        raise UnclearWork(
            found[0].number, "this ticked box is outside every task, so it is unclear which are done."
        )
