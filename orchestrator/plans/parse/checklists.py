"""Plans whose tasks are boxes: spec-kit, OpenSpec, Kiro and plain lists."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from orchestrator.plans.model import PlanWarning, Status, UnclearWork
from orchestrator.plans.parse import ids
from orchestrator.plans.parse.markdown import Line, box_ticks, plain
from orchestrator.plans.parse.outline import OpenSections, Outline, RawTask, text_outside
from orchestrator.plans.parse.sections import Purpose

_NUMBERED = re.compile(
    rf"[^\w`\"'#$(]{{0,8}}(?:\[P\] )?\[?(?:{ids.TASK_WORD} ?(?=\d))?"
    rf"(?!(?:v|utf|sha|ipv|es|s|ec|i|k|h)-?\d)({ids.OWN_ID})"
    r"(?:([\]*]{0,3}[.:：)、]|\]|\*\*)(?!\d)|(?=\s|$|[^\x00-\x7f]))(.*)",
    re.I,
)
_PARALLEL = re.compile(r"\[P\]|\(P\)", re.I)
_TAGS = re.compile(r"(?:[\s:：—–-]|\[(?:P|US ?\d{1,3}[a-z]?)\]|\(P\))*+", re.I)
_MAX_INTRODUCTION = 10
"""Lines of prose that a plain checklist may have, besides one for each box."""
_BOX_DEPTH = 10
"""Parent boxes nest inside headings of every level."""


@dataclass(slots=True)
class _Item:
    id: str
    title: str
    lines: list[Line]
    parent: "_Item | None" = None
    children: list["_Item"] = field(default_factory=list)

    @property
    def depth(self) -> int:
        return self.parent.depth + 1 if self.parent else _BOX_DEPTH

    def groups(self, other: "_Item") -> bool:
        """Whether the other's number extends this one's. An indented 2.1 also extends 2.0."""
        indented = other.lines[0].indent > self.lines[0].indent
        stem = self.id.removesuffix(".0") if indented else self.id
        return other.id != self.id and other.id.startswith(f"{stem}.")


def work_boxes(lines: list[Line], purposes: Mapping[int, Purpose]) -> list[Line]:
    """The boxes that are not checks, logs or notes. One numbered like T004 or 2.1 is work in any section."""
    return [
        line
        for line in lines
        if line.ticked is not None
        and (
            purposes[line.number] in ("work", "unknown")
            or re.match(r"[Tt]-?\d|\d+\.\d", id_and_title(line)[0])
        )
    ]


def numbered(boxes: list[Line]) -> list[Line]:
    return [line for line in boxes if id_and_title(line)[0]]


def id_and_title(line: Line) -> tuple[str, str]:
    """Split a box's text into its id (empty if it has none) and its title."""
    match = _NUMBERED.match(line.content)
    # In "3 retries at most" and "OAuth2 login" the first word is no id.
    if match:
        name, separator, title = match.groups()
        looks_like_id = re.match(r"\d+[a-z]?\.|[Tt]-?\d|[A-Z]+-?\d+[\d.]", name)
        if separator or looks_like_id or not title or re.match(rf"\W*{ids.TASK_WORD}", line.content, re.I):
            return name, title
    return "", line.content


def parse(lines: list[Line], purposes: Mapping[int, Purpose], warnings: list[PlanWarning]) -> Outline:
    boxes = work_boxes(lines, purposes)
    margin = min((line.indent for line in boxes), default=0)
    use_ids = 3 * len(numbered(boxes)) > sum(line.indent <= margin + 1 for line in boxes)
    outline = split(lines, boxes, use_ids, warnings)
    prose = [line for line in outline.outside if not (line.blank or line.level) and line.ticked is None]
    if outline.tasks and not use_ids and len(prose) > len(boxes) + _MAX_INTRODUCTION:
        # This is a design with some boxes in it. They are the work only if a heading says so.
        if unsure := [task for task in outline.tasks if purposes[task.line] != "work"]:
            raise UnclearWork(unsure[0].line, "most of the document is prose, and these boxes may be checks.")
        outline.context = text_outside(outline.outside)
    return outline


def split(lines: list[Line], boxes: list[Line], use_ids: bool, warnings: list[PlanWarning]) -> Outline:
    """With `use_ids`, the numbered boxes are the tasks. Otherwise the outermost are."""
    items = _items(lines, {line.number for line in boxes}, use_ids)
    _find_parents(items, warnings)
    outline = Outline("checklist", checklist=True, in_order=True)
    nesting = OpenSections()
    begins = {item.lines[0].number: item for item in items}
    owned = {line.number for item in items for line in item.lines}
    for line in lines:
        if item := begins.get(line.number):
            nesting.close(item.depth)
            if item.children:
                nesting.open(item.depth, line)
                for detail in item.lines[1:]:
                    nesting.note(detail)
                continue
            words = plain(item.title)
            tags = _TAGS.match(words)
            title = words[tags.end() if tags else 0 :] or item.id
            parallel = bool(_PARALLEL.search(line.content))
            status: Status = "done" if line.ticked else "open"
            ticks = box_ticks(item.lines)
            outline.add(RawTask(item.id, title, item.lines, status, nesting.sections(), parallel, ticks))
        elif line.number not in owned:
            outline.outside.append(line)
            if line.level:
                nesting.open(line.level, line)
            else:
                nesting.note(line)
    return outline


def _items(lines: list[Line], boxes: set[int], use_ids: bool) -> list[_Item]:
    """Every box that is a task or a parent of tasks, with the lines under it."""
    items: list[_Item] = []
    current: _Item | None = None
    gap = False
    for line in lines:
        name, title = id_and_title(line) if line.number in boxes else ("", "")
        inside = current is not None and _continues(line, current.lines, gap)
        if use_ids and name and not (inside and current and _is_step(name, current.id)):
            items.append(current := _Item(name, title, []))
        elif line.number in boxes and not (use_ids or inside):
            items.append(current := _Item(str(len(items) + 1), line.content, []))
        elif not inside:
            current = None
        if current:
            current.lines.append(line)
        gap = line.blank
    return items


def _is_step(name: str, under: str) -> bool:
    """A nested "1." under task 2.3 or T004 counts that task's steps."""
    return name.isdigit() and not (under.isdigit() and int(name) > int(under))


def _continues(line: Line, item: list[Line], gap: bool) -> bool:
    if line.level:
        return False
    if line.blank or line.indent > item[0].indent:
        return True
    if line.code:
        return line.language != "comment"
    # Markdown lets a paragraph run on without indenting. Details are also written as a flat list.
    return not gap and line.ticked is None and not line.text.startswith(("---", "**Checkpoint"))


def _find_parents(items: list[_Item], warnings: list[PlanWarning]) -> None:
    """A box is a parent when the boxes after it extend its number, indented or not."""
    chain: list[_Item] = []
    for item in items:
        while chain and not chain[-1].groups(item):
            chain.pop()
        if chain:
            parent = item.parent = chain[-1]
            parent.children.append(item)
            is_first = len(parent.children) == 1
            is_indented = item.lines[0].indent > parent.lines[0].indent
            if is_first and not is_indented and not re.search(r"\.[01a]$", item.id):
                message = (
                    f"box {parent.id} is read as the heading of {item.id}, "
                    "not as a task. If it is work of its own, renumber one of them."
                )
                warnings.append(PlanWarning(parent.lines[0].number, "unread_work", message))
        chain.append(item)
