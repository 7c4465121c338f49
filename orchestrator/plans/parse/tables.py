"""Plans whose tasks are the rows of tables, such as `| TASK-001 | Description | Completed | Date |`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

from orchestrator.plans.model import PlanWarning, Status, Tick
from orchestrator.plans.parse import front_matter, headings, ids
from orchestrator.plans.parse.markdown import SPAN, Line, plain
from orchestrator.plans.parse.outline import OpenSections, Outline, RawTask, from_fields, text_outside
from orchestrator.plans.parse.sections import Purpose

_COLUMNS = {
    "status": r"completed?\??|done\??|status|state|✓|✅",
    "depends": r"depends(?: on)?|dependenc(?:y|ies)|deps|blocked by|prerequisites?",
    "files": r"files?(?:\(s\))?|paths?",
    "description": r"(?:task )?(?:description|title|name)|task|action|work|what",
    "date": r"date",
}
_ID_HEADER = re.compile(r"task(?: id| #)?|id|#|no\.?|step", re.I)
_ID = re.compile(rf"(?:[a-z]{{1,12}}[-_ ]?){{0,2}}{ids.OWN_ID}", re.I)
_RULE = re.compile(r"[\s|:]*+-[\s|:-]*+")
_DONE = re.compile(
    r"(?:[✅✔✓☑]|\[x\])(?!.*(?:partial|progress|pending))|(?:x|yes|done|completed?)[\W\d]*$", re.I
)
_CANCELLED = re.compile(r"\W*(?:cancell?ed|obsolete|won.?t do)\b", re.I)


@dataclass(frozen=True, slots=True)
class _Header:
    """The names of a table's columns, and the position of each kind that we know."""

    names: list[str]
    columns: dict[str, int]


def parse(lines: list[Line], purposes: Mapping[int, Purpose], warnings: list[PlanWarning]) -> Outline | None:
    outline = Outline("table", checklist=True, in_order=True, has_fields=False)
    sections = OpenSections()
    header = None
    unread: list[Line] = []
    written = [line for line in lines if not line.blank]
    above_rule = {a.number for a, b in pairwise(written) if _RULE.fullmatch(b.text)}
    for line in lines:
        is_row = not line.code and not line.level and "|" in line.text
        if line.level:
            header = None
            sections.open(line.level, line)
        elif is_row and line.number in above_rule and not _ID.fullmatch(_text(line, _cells(line.text)[0])):
            may_be_work = purposes[line.number] != "not_work"
            header = _header(line) if may_be_work else None
            if may_be_work and not header and re.match(r"[\s|*]*+tasks?\b", line.text, re.I):
                unread.append(line)
        elif is_row and header and not _RULE.fullmatch(line.text):
            if task := _task(line, header):
                task.sections = sections.sections()
                outline.add(task)
                continue
            if len(_cells(line.text)) >= len(header.names) - 1:
                message = "this row has no id or no text, so it is not run."
                warnings.append(PlanWarning(line.number, "unread_work", message))
        elif not is_row:
            sections.note(line)
        if not (is_row and header):
            outline.outside.append(line)
    if not outline.tasks:
        return None
    _report_unread_rows(outline, warnings)
    message = "no task is read from this part, so it is not run."
    for line in (*unread, *_phases_without_tasks(outline)):
        warnings.append(PlanWarning(line.number, "unread_work", message))
    outline.context = text_outside(outline.outside)
    if front := front_matter.find("\n".join(line.text for line in lines[:100])):
        outline.title = front.value("goal")
    return outline


def _header(line: Line) -> _Header | None:
    """None unless the table has ids, a description, and either a status or a column named for tasks."""
    names = [_text(line, cell) for cell in _cells(line.text)]
    columns: dict[str, int] = {}
    for position, name in enumerate(names[1:], 1):
        for kind, pattern in _COLUMNS.items():
            if re.fullmatch(pattern, name, re.I):
                columns.setdefault(kind, position)
    names_tasks = any(name.lower().startswith("task") for name in names)
    if _ID_HEADER.fullmatch(names[0]) and "description" in columns and (names_tasks or "status" in columns):
        return _Header(names, columns)
    return None


def _cells(text: str) -> list[tuple[int, int]]:
    """Where each cell starts and ends. A bar that is escaped or in code separates nothing."""
    masked = SPAN.sub(lambda span: "x" * len(span[0]), text.rstrip()).replace("\\|", "xx")
    bars = [-1, *(bar.start() for bar in re.finditer(r"\|", masked)), len(masked)]
    cells = [(left + 1, right) for left, right in pairwise(bars)]
    first = 1 if masked.lstrip().startswith("|") else 0
    return cells[first : -1 if masked.endswith("|") else None] or [(0, 0)]


def _text(line: Line, cell: tuple[int, int]) -> str:
    return plain(line.text[cell[0] : cell[1]])


def _task(line: Line, header: _Header) -> RawTask | None:
    cells, description = _cells(line.text), header.columns["description"]
    if (extra := len(cells) - len(header.names)) > 0:
        # The description holds a bare bar, so the columns after it are counted from the right.
        last = description + extra
        cells[description : last + 1] = [(cells[description][0], cells[last][1])]
    texts = [line.text[start:end].strip() for start, end in cells]
    texts += [""] * (len(header.names) - len(texts))
    name = plain(texts[0]).strip("`")
    if not _ID.fullmatch(name) or not texts[description]:
        return None
    value = {kind: texts[position] for kind, position in header.columns.items()}
    hidden = {0, description, header.columns.get("status"), header.columns.get("date")}
    parts = {header.names[n]: text for n, text in enumerate(texts) if n not in hidden}
    task = from_fields(re.sub(r"(?i)^(?:task|step) ", "", name), texts[description], line.number, parts)
    task.files = value.get("files", "")
    if "depends" in value:
        task.needs = _needs(value["depends"])
    task.status = _status(plain(value.get("status", "")))
    if (position := header.columns.get("status", len(cells))) < len(cells):
        start, end = cells[position]
        mark = "[x]" if value["status"] == "[ ]" else "✅"
        task.ticks = (Tick(line.number, start, line.text[start:end], f" {mark} ".ljust(end - start - 1)),)
    return task


def _needs(cell: str) -> tuple[str, ...] | None:
    """None unless the cell is a plain list of ids. The row then waits for all before it."""
    if re.fullmatch(r"[-—–]|none|n/a|", cell, re.I):
        return ()
    names = [name.strip(" `#") for name in re.split(r"[,;]| and ", plain(cell))]
    is_list = all(_ID.fullmatch(name) and not re.search(r"\d-\w*\d|phase", name, re.I) for name in names)
    return tuple(re.sub(r"(?i)^(?:task|step) ", "", name) for name in names) if is_list else None


def _status(cell: str) -> Status:
    if _DONE.match(cell):
        return "done"
    return "cancelled" if _CANCELLED.match(cell) else "open"


def _phases_without_tasks(outline: Outline) -> list[Line]:
    """Where some phases hold a table of tasks, the others."""
    with_tasks = {section.line for task in outline.tasks for section in task.sections}
    phases = [
        line
        for line in outline.outside
        if line.level and re.search(rf"\b{headings.GROUP_WORD} \d", line.content, re.I)
    ]
    levels = {line.level for line in phases if line.number in with_tasks}
    return [line for line in phases if line.level in levels and line.number not in with_tasks]


def _report_unread_rows(outline: Outline, warnings: list[PlanWarning]) -> None:
    known = {task.id.lower() for task in outline.tasks}
    for line in outline.outside:
        row = re.match(r"[\s|*-]*+(task-\w++)[\s*]*+[|:]", line.text, re.I)
        if row and not line.code and row[1].lower() not in known:
            message = f"{row[1]} is not in a table of tasks, so it is not run."
            warnings.append(PlanWarning(line.number, "unread_work", message))
