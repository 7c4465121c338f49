"""A document split into tasks, before their files and dependencies are worked out."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from orchestrator.core.text import clip, one_line, printable
from orchestrator.plans.model import PlanError, PlanWarning, Section, Status, Tick
from orchestrator.plans.parse.markdown import Line, box_ticks, join, plain, scan

MAX_TASKS = 5_000
_LONGEST_INTRO = 4_000
_STATUS_WORDS: dict[Status, str] = {
    "done": r"done|completed?|closed|finished",
    "cancelled": r"cancell?ed|skipped|wont.?(?:do|fix)|obsolete",
    "deferred": r"deferred",
    "open": r"|open|pending|to.?do|in.?progress|blocked|(?:in.?)?review|ready|hooked|not.?started",
}


@dataclass(slots=True)
class RawTask:
    """One task's id, title and lines."""

    id: str
    title: str
    lines: list[Line]
    status: Status = "open"
    sections: tuple[Section, ...] = ()
    parallel: bool = False
    """Marked `[P]`."""
    ticks: tuple[Tick, ...] = ()
    needs: tuple[str, ...] | None = None
    """The ids of all its prerequisites, in a format that has a field for them."""
    files: str = ""
    """Its list of files, in a format that has a field for them."""
    line: int = 0

    def __post_init__(self) -> None:
        self.line = self.line or self.lines[0].number


def from_fields(name: str, title: str, line: int, parts: dict[str, str]) -> RawTask:
    """A task of a format that is not Markdown, with its labelled parts written as Markdown."""
    name, title = clean_id(name), " ".join(title.split())
    if not name or not (title or any(parts.values())):
        raise PlanError(line, f"this task has no {'title or text' if name else 'id'}. Give it one.")
    text = printable(f"### {name}: {title}\n\n{labelled(parts)}")
    return RawTask(name, one_line(title, 200) or name, scan(text, []), line=line)


def labelled(parts: dict[str, str]) -> str:
    return "\n\n".join(f"**{label}:**\n{text}" for label, text in parts.items() if text.strip())


def clean_id(name: str) -> str:
    """Commas, spaces and brackets separate ids in commands and briefs, so an id has none."""
    return re.sub(r"[\s,\[\]]+", "-", one_line(name, 100)).strip("-")


def status_of(word: str, line: int, warnings: list[PlanWarning]) -> Status:
    """The meaning of the value of a status field."""
    for status, words in _STATUS_WORDS.items():
        if re.fullmatch(words, word.strip(), re.I):
            return status
    message = f'the status "{one_line(word, 30)}" is unknown, so this task counts as open.'
    warnings.append(PlanWarning(line, "status", message))
    return "open"


def text_outside(lines: Iterable[Line]) -> str:
    """Lines as context for a brief: without comments, front matter or runs of blank lines."""
    return re.sub(r"\n{3,}", "\n\n", join(line for line in lines if line.language != "comment"))


@dataclass(slots=True)
class Outline:
    """What a format's module returns: the tasks, and the rest of the document."""

    format: str
    checklist: bool = False
    """Whether its tasks are so small that one agent does several."""
    in_order: bool = False
    """A task that states no dependencies waits for all before it. Otherwise they are inferred."""
    title: str = ""
    context: str | None = None
    """What every agent needs besides its task. With None, the plan's rules are picked from `outside`."""
    has_fields: bool = True
    """Lines such as `**Depends on:**` in a task's text have their meaning."""
    word: str = ""
    """What the plan calls a task, where that is not "task": "slice", "step"."""
    tasks: list[RawTask] = field(default_factory=list)
    outside: list[Line] = field(default_factory=list)
    """The lines that belong to no task."""

    def add(self, raw: RawTask) -> None:
        if len(self.tasks) == MAX_TASKS:
            raise PlanError(raw.line, f"the plan has more than {MAX_TASKS:,} tasks. Split it into several.")
        self.tasks.append(raw)


class OpenSections:
    """The sections that are open at a point of the document."""

    def __init__(self) -> None:
        self._open: list[tuple[int, list[Line]]] = []
        self._made: dict[int, Section] = {}

    def close(self, depth: int) -> None:
        while self._open and self._open[-1][0] >= depth:
            self._open.pop()

    def open(self, depth: int, line: Line) -> None:
        self.close(depth)
        # The document's title groups nothing: what follows it is the preamble.
        if depth > 1 or self._made:
            self._open.append((depth, [line]))

    def note(self, line: Line) -> None:
        if self._open and self._open[-1][1][0].number not in self._made and line.language != "comment":
            self._open[-1][1].append(line)

    def sections(self) -> tuple[Section, ...]:
        for _, lines in self._open:
            if (head := lines[0]).number not in self._made:
                self._made[head.number] = Section(
                    head.number, plain(head.content), clip(join(lines), _LONGEST_INTRO), box_ticks([head])
                )
        return tuple(self._made[lines[0].number] for _, lines in self._open)
