"""Split a plan into lines, and classify each as code, heading, box or text.

A CommonMark parser would lose tasks: plans nest fences of one length, and leave some unclosed.
"""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from orchestrator.core.text import printable
from orchestrator.plans.model import PlanWarning, Tick
from orchestrator.plans.parse import ids

SPAN = re.compile(r"``[^`\n](?:[^`\n]|`(?!`)){0,400}+``|`[^`\n]++`")
SHELLS = ("bash", "sh", "shell", "zsh", "console", "powershell", "pwsh")
"""The languages of blocks that hold commands."""
BULLET = re.compile(r"\s*+(?:[-*+•]|\d{1,4}[.)])\s++")

_FENCE = re.compile(r"\s*+(?:(?:[-*+]|\d{1,3}\.) ++)?(`{3,}+|~{3,}+)\s*+([^`]*+)$")
_HEADING = re.compile(r" {0,3}(#{1,6})(?:\s++|(?=[^\x00-\x7f]|(?i:task|step|phase) ?\d{1,4} ?[:.—–-]))(.*)")
_BOX = re.compile(r"\s*+(?:[-*+]|(\d{1,4})[.)])\s*+\[( {0,2}|[-xX~/>!✓✔✅хХ]| [xX]|[xX] )\](?![(\[])(.*)")
_TASK_LINE = re.compile(rf"[\W_]{{0,12}}{ids.TASK_WORD}\s?({ids.ID})", re.I)
_PROSE_LANGUAGES = ("markdown", "md", "mdx")


@dataclass(slots=True)
class Line:
    """One line of Markdown, and what kind of line it is."""

    number: int
    text: str
    code: bool = False
    """In a fenced block, a comment or front matter, or one of their delimiters."""
    language: str = ""
    level: int = 0
    """A heading's level, or 0."""
    ticked: bool | None = None
    """None unless the line is a box."""
    content: str = ""
    """The words of a heading or box."""

    @property
    def indent(self) -> int:
        start = self.text[: len(self.text) - len(self.text.lstrip())]
        return len(start.expandtabs(4))

    @property
    def blank(self) -> bool:
        return not self.text.strip()

    @property
    def fence(self) -> bool:
        return self.code and bool(_FENCE.match(self.text))


def normalise(text: str) -> str:
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def join(lines: Iterable[Line]) -> str:
    """The lines' text, without the blank lines and rules at its end."""
    texts = [line.text for line in lines]
    while texts and texts[-1].strip() in ("", "---", "***", "___"):
        texts.pop()
    return "\n".join(texts).strip("\n")


def plain(text: str) -> str:
    """A title without its emphasis."""
    return " ".join(text.replace("**", "").replace("~~", "").split())


def without_bullet(text: str) -> str:
    bullet = BULLET.match(text)
    return text[bullet.end() :] if bullet else text


def box_ticks(lines: Iterable[Line]) -> tuple[Tick, ...]:
    """The edits that tick every open box among these lines."""
    boxes = [(line, _BOX.match(line.text)) for line in lines if line.ticked is False]
    return tuple(Tick(line.number, 0, f"[{box[2]}]", "[x]") for line, box in boxes if box)


def scan(text: str, warnings: list[PlanWarning]) -> list[Line]:
    lines = [Line(number, line) for number, line in enumerate(normalise(text).split("\n"), 1)]
    fences = _Fences(lines, warnings)
    comment_ends = [index for index, line in enumerate(lines) if "-->" in line.text]
    index = _mark_as_code(lines, 0, _front_matter(lines), "comment")
    while index < len(lines):
        line = lines[index]
        if index in fences.languages:
            index = _mark_as_code(lines, index, fences.end(index), fences.languages[index])
        elif line.text.lstrip().startswith("<!--") and (end := _next(comment_ends, index - 1)) is not None:
            index = _mark_as_code(lines, index, end + 1, "comment")
        else:
            _classify(line, lines[index + 1].text if index + 1 < len(lines) else "")
            if line.level and index in fences.tasks:
                fences.seen.setdefault(fences.tasks[index], line.level)
            index += 1
    return lines


def _mark_as_code(lines: list[Line], start: int, end: int, language: str) -> int:
    for line in lines[start:end]:
        line.code, line.language = True, language
    return end


def _next(indexes: list[int], after: int) -> int | None:
    place = bisect_right(indexes, after)
    return indexes[place] if place < len(indexes) else None


def _front_matter(lines: list[Line]) -> int:
    if len(lines) > 2 and lines[0].text.strip() == "---" and re.match(r"[\w-]++:", lines[1].text):
        for line in lines[1:200]:
            if line.text.rstrip() == "---":
                return line.number
            if _TASK_LINE.match(line.text) or _BOX.match(line.text):
                break
    return 0


def _classify(line: Line, below: str) -> None:
    # Text pasted from a terminal or a word processor must not hide a task.
    text = line.text = printable(line.text).replace("\xa0", " ").lstrip("\ufeff\u200b")
    if heading := _HEADING.match(text):
        line.level, line.content = len(heading[1]), heading[2].rstrip().removesuffix(f" {heading[1]}")
    elif box := _BOX.match(text):
        line.ticked = box[2].strip() in tuple("xX✓✔✅хХ")
        line.content = re.sub(r"^\\?\*(?!\*)", "", box[3]).strip()  # Kiro stars optional work
    elif below.startswith("===") and text.strip() and not below.strip("= "):
        line.level, line.content = 1, text.strip()
    elif below.startswith("---") and not below.strip("- ") and text[:1].isalpha() and _TASK_LINE.match(text):
        # Under any other line, authors mean three dashes as a rule.
        line.level, line.content = 2, text.strip()


class _Fences:
    """Finds where each fenced block ends, in constant time for each."""

    def __init__(self, lines: list[Line], warnings: list[PlanWarning]) -> None:
        self.lines, self.warnings = lines, warnings
        self.languages: dict[int, str] = {}
        self.tasks: dict[int, str] = {}
        """Lines that would be task headings if they were not code."""
        self.seen: dict[str, int] = {}
        """The ids and levels of the real task headings so far."""
        self._headings_and_boxes: list[int] = []
        runs: dict[str, list[int]] = {}
        for index, line in enumerate(lines):
            if fence := _FENCE.match(line.text):
                self.languages[index] = "".join(fence[2].lower().split()[:1])
                runs.setdefault(fence[1], []).append(index)
            elif line.text.startswith("##") or _BOX.match(line.text):
                self._headings_and_boxes.append(index)
                if line.text[0] == "#" and (task := _TASK_LINE.match(line.text)):
                    self.tasks[index] = task[1]
        self._task_lines = list(self.tasks)
        self._uses = Counter(self.tasks.values())
        self._end_if_nested: dict[int, int | None] = {}
        self._next_bare_fence: dict[int, int | None] = {}
        self._without_partner: set[int] = set()
        """Fences that are followed by an even number of their kind, so that one of them cannot be paired."""
        for run in runs.values():
            self._pair(run)

    def _pair(self, run: list[int]) -> None:
        """A fence that names a language opens an inner block; a bare one closes the innermost."""
        closers: list[int] = []
        nearest = None
        for later, index in enumerate(reversed(run)):
            self._end_if_nested[index] = closers[-1] if closers else None
            self._next_bare_fence[index] = nearest
            if later % 2 == 0:
                self._without_partner.add(index)
            if not self.languages[index]:
                closers.append(nearest := index)
            elif closers:
                closers.pop()

    def end(self, start: int) -> int:
        """The index after the block that opens at `start`."""
        nested, strict = self._end_if_nested[start], self._next_bare_fence[start]
        task = _next(self._task_lines, start)
        if nested is not None:
            if task is None or task > nested:
                return nested + 1
            if strict is not None and strict < task and self._is_next_task(task):
                return strict + 1
            if not self._hides_a_task(start, task):
                return nested + 1
        elif strict is not None and (task is None or strict < task or not self._is_new(task)):
            return strict + 1
        end = task if task is not None else _next(self._headings_and_boxes, start)
        where = "the end of the plan" if end is None else f"line {end}"
        if end is not None or not all(line.blank for line in self.lines[start + 1 :]):
            message = f"unclosed fence, read as ending at {where}. Close it."
            self.warnings.append(PlanWarning(start + 1, "fence", message))
        return len(self.lines) if end is None else end

    def _is_new(self, task: int) -> bool:
        return self.tasks[task] not in self.seen

    def _is_next_task(self, task: int) -> bool:
        """Whether this heading is the only one with the number that should come next."""
        name, text = self.tasks[task], self.lines[task].text
        if not self.seen or self._uses[name] > 1:
            return False
        last = next(reversed(self.seen))
        return ids.follows(last, name) and len(text) - len(text.lstrip("#")) == self.seen[last]

    def _hides_a_task(self, start: int, task: int) -> bool:
        """Whether this block is really unclosed, and its apparent closing fence belongs to a later task."""
        if not self._is_next_task(task) or self.lines[start].text.lstrip().startswith(("````", "~~~")):
            return False
        if start in self._without_partner and self.languages[start] not in _PROSE_LANGUAGES:
            return True
        # The numbering goes on after the block as if the headings in it were real.
        place = bisect_right(self._task_lines, self._end_if_nested[start] or start)
        around = [self.tasks[index] for index in self._task_lines[place - 1 : place + 1]]
        if len(around) == 2 and ids.follows(*around):
            return True
        message = (
            f"this task heading is inside the fence of line {start + 1}, so it is read as "
            "sample text. If it is a task, close the fence above it."
        )
        self.warnings.append(PlanWarning(task + 1, "fence", message))
        return False
