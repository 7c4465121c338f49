"""Check an agent's plan against the document that it was made from, and fill in its quotations.

The agent cites line numbers, and code copies the text: that is exact, and costs no output tokens.
"""

import re
from collections.abc import Iterable
from itertools import groupby

from orchestrator.core.errors import Refused
from orchestrator.core.text import one_line
from orchestrator.plans import reader
from orchestrator.plans.parse import formats, markdown, preamble
from orchestrator.plans.parse.source import PlanSource

MAX_CHARACTERS = 200_000
_UNACCOUNTED = "<!-- not accounted for -->"
_CITATION = re.compile(r"[\s*-]*+Source\**:(.*)", re.I)
_RANGES = re.compile(r"[\s*-]*+lines? ((?:\d{1,7}+(?: ?[-–] ?\d{1,7}+)?(?:,? and |, ?)?)++)", re.I)


def source_text(text: str, name: str) -> str:
    """What the importer reads: the document or, for JSON and folders that we can read, their open tasks."""
    source = PlanSource.unpack(text).normalised()
    try:
        plan = reader.read(text, name)
    except Refused:
        plan = None
    if plan and (formats.is_json(source.text) or not source.text):
        still_open = [task for task in plan.tasks if task.status == "open"]
        sections = dict.fromkeys(section.text for task in still_open for section in task.sections)
        parts = [preamble.without_introduction(plan.constraints), *sections]
        for task in still_open:
            needs = ", ".join(task.depends_on) if task.states_dependencies else ""
            heading, _, rest = task.body.partition("\n")
            parts.append(f"{heading} (after {needs})\n{rest}" if needs else task.body)
        found = "\n\n".join(filter(None, parts)) if still_open else ""
    else:
        found = "\n\n".join(filter(None, [source.text, *source.beside.values()]))
    if not found.strip():
        raise Refused(f"{name} has no open work to import.")
    if len(found) > MAX_CHARACTERS:
        raise Refused(
            f"{name} is longer than the {MAX_CHARACTERS:,} characters that can be imported. Split it."
        )
    return found


def numbered(source: str) -> str:
    return "\n".join(f"{number}: {line}" for number, line in enumerate(source.split("\n"), 1))


def with_quotations(plan: str, source: str) -> str:
    """Put the cited lines under each `**Source:** lines 3-9` that does not have them yet."""
    original = source.split("\n")
    # Longer than any fence in the source, so that no heading, box or field in a quotation takes effect.
    fence = "`" * max([4, *(len(run) + 1 for run in re.findall("`{3,}", source))])
    texts = markdown.normalise(plan).split("\n")
    result = []
    for line, text, below in zip(markdown.scan(plan, []), texts, [*texts[1:], ""], strict=True):
        result.append(text)
        citation = None if line.code else _CITATION.match(line.text)
        if citation and not below.startswith(fence) and (cited := _cited(citation[1], len(original))):
            result += [f"{fence}text", *(original[number - 1] for number in cited), fence]
    return "\n".join(result)


def left_out(plan: str) -> list[str]:
    """The entries of the plan's Left out section."""
    entries, inside = [], False
    for line in markdown.scan(plan, []):
        if line.level:
            inside = line.content.strip(" :*").lower() == "left out"
        elif inside and not line.blank and not line.code:
            entries.append(line.text.strip().lstrip("-* "))
    return entries


def dropped(plan: str, source: str) -> list[str]:
    """The parts of the source that the plan neither quotes nor lists as left out, each as "lines 3-9 (…)"."""
    lines = markdown.scan(source, [])
    listed_as_left_out = {number for entry in left_out(plan) for number in _cited(entry, len(lines))}
    words = f" {_words(plan)} "
    content = _content(lines)

    def is_missing(line: markdown.Line) -> bool:
        return line.number not in listed_as_left_out and f" {content[line.number]} " not in words

    found = []
    for missing, group in groupby((line for line in lines if line.number in content), is_missing):
        if missing:
            run = list(group)
            found.append(f"lines {run[0].number}-{run[-1].number} (“{one_line(run[0].text, 60)}”)")
    return found


def with_dropped_listed(plan: str, source: str) -> str:
    """Name in the plan itself whatever the importer has still not accounted for."""
    entries = "".join(
        f"- {part}: the importer neither used this nor said why\n" for part in dropped(plan, source)
    )
    return f"{plan.rstrip()}\n\n## Left out\n\n{_UNACCOUNTED}\n{entries}" if entries else plan


def is_incomplete(plan: str) -> bool:
    """Whether `with_dropped_listed` had to add anything."""
    return _UNACCOUNTED in plan


def _cited(text: str, last: int) -> list[int]:
    """The line numbers that a text starting with "lines 3-5, 9" means."""
    listed = _RANGES.match(text)
    ranges = re.findall(r"(\d+)(?: ?[-–] ?(\d+))?", listed[1]) if listed else []
    return sorted(
        {n for start, end in ranges for n in range(max(int(start), 1), min(int(end or start), last) + 1)}
    )


def _content(lines: Iterable[markdown.Line]) -> dict[int, str]:
    """The words of each line that says something. A heading or label with text below it only introduces that."""
    written = [line for line in lines if not line.fence and line.language != "comment" and _words(line.text)]
    found = {}
    for line, below in zip(written, [*written[1:], None], strict=True):
        is_label = re.fullmatch(r"\*\*[^*]++\*\*:?", line.text.strip())
        has_text_below = below and not 0 < below.level <= line.level
        if line.level and not has_text_below:
            title = line.content.partition(":")[2].partition("(")[0]
            found[line.number] = _words(title) or _words(line.content)
        elif not line.level and not (is_label and below):
            found[line.number] = _words(line.content or markdown.without_bullet(line.text))
    return {number: words for number, words in found.items() if words}


def _words(text: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", text.lower()))
