"""What a plan says outside its tasks: its title, the rules for every brief, and its commands."""

import re
from collections.abc import Iterator, Sequence

from orchestrator.core.text import one_line
from orchestrator.plans.model import PlanWarning
from orchestrator.plans.parse import fields, ids
from orchestrator.plans.parse.markdown import BULLET, SPAN, Line, join, plain, without_bullet

LONG_CONSTRAINTS = 12_000
LONG_CONTEXT = 40_000
_LONGEST_SUMMARY = 700
_CONTEXT_INTRODUCTION = (
    "The rest of the plan follows, as context. It may also describe the work of other tasks."
)
_RULES_HEADING = re.compile(
    r"constraint|convention|guardrail|invariant|\brules\b|\blocked\b|non-negotiable|source of truth"
    r"|standards|guidelines|before (?:you )?start|(?:every|all) tasks?|context (?:you need|for)"
    r"|(?:key|design) decisions|ограничени|соглашени|правила|обмеження|约束|約束|约定|规范|规则|制約|規約"
    r"|제약|규칙|einschränkung|randbedingung|vorgaben|konvention|restricci|restriç|convenc|contrainte"
    r"|vincoli|ograniczenia",
    re.I,
)
_RULE = re.compile(
    r"\b(?:must|never|always|do not|don't|shall)\b|必须|禁止|不得|必ず|반드시|нельзя|должн", re.I
)
# These tell a controlling agent how to work through the plan, which is our job.
_PROCESS = re.compile(r"sub-skill|for agentic workers|for claude|(?:next|each) task|this plan|\[P\]", re.I)
_RUNNER = re.compile(
    r"(?:\w++=\S*+ )*+(?:[^\s/]*+/\S++|python[\d.]*|pytest|tox|nox|uvx?|pip3?|poetry|pdm|hatch|npm|npx|pnpm"
    r"|yarn|bunx?|node|deno|go|cargo|make|just|cmake|ctest|mvn|gradle|dotnet|swift|mix|bundle|rake|rspec|ruby"
    r"|composer|php|phpunit|flutter|dart|zig|bazel|sh|bash|cd|test|true|false|exit|echo|touch|grep|env|ruff"
    r"|mypy|jest|vitest)(?: |$)"
)
_ENGLISH = re.compile(
    r"(?<!\S)(?:sure|the|that|and|an?|is|are|by|should|with|all tests|pass(?:es)?|manually)(?:\.?$| )"
)


def title(lines: Sequence[Line]) -> str:
    return next((plain(line.content) for line in lines if line.level == 1), "")


def constraints(
    outside: Sequence[Line], first_task: int, id_index: ids.IdIndex, warnings: list[PlanWarning]
) -> str:
    """The summary lines, every section of rules in full, and paragraphs with "must" or "never"."""
    kept: dict[int, str] = {}
    opening = [line for line in outside if line.number < first_task]
    for field in fields.read(opening, every=True):
        if field.line.level:
            continue
        block = [field.line, *field.below]
        if field.kind == "summary":
            kept.update(dict.fromkeys((line.number for line in block), ""))
            text = join(block)
            kept[field.line.number] = text if _RULE.search(text) else one_line(text, _LONGEST_SUMMARY)
        elif _RULES_HEADING.search(field.name):
            kept.update({line.number: line.text for line in block})
    for paragraph in _paragraphs(opening):
        text = join(paragraph)
        is_rule = _RULE.search(text) and not _PROCESS.search(text) and not id_index.mention.search(text)
        if is_rule and paragraph[0].number not in kept:
            kept[paragraph[0].number] = text
            kept.update(dict.fromkeys((line.number for line in paragraph[1:]), ""))
    kept.update({line.number: line.text or "\n" for line in _rule_sections(outside)})
    text = re.sub(r"\n{3,}", "\n\n", "\n".join(kept[number] for number in sorted(kept) if kept[number]))
    text = text.strip().removesuffix("---").strip()
    if len(text) > LONG_CONSTRAINTS:
        message = f"{len(text):,} characters of constraints go into every brief. Shorten them to save tokens."
        warnings.append(PlanWarning(min(kept), "long_constraints", message))
    return text


def as_context(text: str, warnings: list[PlanWarning]) -> str:
    """For a format whose tasks are too short to stand alone: all of the plan that is outside them."""
    if len(text) > LONG_CONTEXT:
        message = (
            f"{len(text):,} characters outside the tasks go into every brief. Shorten them to save tokens."
        )
        warnings.append(PlanWarning(1, "long_constraints", message))
    return f"{_CONTEXT_INTRODUCTION}\n\n{text}" if text else ""


def without_introduction(context: str) -> str:
    """The text that `as_context` was given."""
    return context.removeprefix(f"{_CONTEXT_INTRODUCTION}\n\n")


def heads_constraints(heading: Line) -> bool:
    """Whether a heading holds the plan's rules although tasks follow it. "2. Validation rules" does not."""
    return bool(re.match(r"\W*+(?:global |locked )?(?:constraints|conventions)\b", heading.content, re.I))


def _rule_sections(lines: Sequence[Line]) -> Iterator[Line]:
    level, previous = 0, 0
    for line in lines:
        if line.number != previous + 1 or 0 < line.level <= level:
            level = 0  # a task, or the next section, has begun
        if not level and line.level > 1 and _RULES_HEADING.search(line.content[:200]):
            level = line.level
        if level and line.language != "comment":
            yield line
        previous = line.number


def _paragraphs(lines: Sequence[Line]) -> Iterator[list[Line]]:
    """Paragraphs and list items."""
    current: list[Line] = []
    for line in [*lines, Line(0, "")]:
        other = line.blank or line.code or line.level or line.text.startswith("|")
        if current and (other or BULLET.match(line.text) or line.text.startswith("**")):
            yield current
            current = []
        if not other:
            current.append(line)


def command(kind: str, lines: Sequence[Line], warnings: list[PlanWarning]) -> str | None:
    """The command of the first `**Verify:**` or `**Setup:**` line. Prose is never run."""
    for field in fields.read(lines):
        if field.kind != kind or not re.search(r"\*\*[\w-]++(?::\*\*|\*\*:|: )", field.line.text):
            continue
        if found := _inline_command(field.value) if field.value else _block_command(field.below):
            return found
        if not re.match(r"\W*(?:none|n/a)\b", field.value, re.I):
            message = (
                f"this {kind.title()} line is not a command, so it is not run. "
                "Put the command alone in backticks."
            )
            warnings.append(PlanWarning(field.line.number, "field", message))
    return None


def _inline_command(value: str) -> str | None:
    spans = [span.strip("` ") for span in SPAN.findall(value)]
    if not spans:
        unquoted = re.sub(r"\"[^\"]*+\"|'[^']*+'", "", value)
        is_command = _RUNNER.match(value) and not re.match(r"(?i)n/a\b", value)
        return value if is_command and not _ENGLISH.search(unquoted) else None
    shape = SPAN.sub("`", value)
    if not (chain := re.match(r"`(?:(?:,? (?:and then|and|then|&&)|[,;]) `)*+", shape)):
        return None
    remark = shape[chain.end() :].strip(" .")
    commands = spans[: chain[0].count("`")]
    stands_alone = not remark or remark[0] in "(—–-#（" or _RUNNER.match(spans[0])
    return " && ".join(commands) if stands_alone and commands and commands[0].lower() != "none" else None


def _block_command(lines: Sequence[Line]) -> str | None:
    if any(line.code for line in lines):
        script = join(line for line in lines if line.code and not line.fence).replace("\\\n", " ")
        steps = [step.strip().removeprefix("$ ") for step in script.split("\n")]
        steps = [re.sub(r" #[^\"']*+$", "", step).strip() for step in steps if step and step[0] != "#"]
        return " && ".join(steps) or None
    commands = [_inline_command(without_bullet(line.text).strip()) for line in lines if not line.blank]
    return " && ".join(filter(None, commands)) if commands and all(commands) else None
