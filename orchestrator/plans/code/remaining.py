"""Find what a task asks beyond its placed blocks. Whatever is not listed here as harmless counts as work."""

import re
from collections.abc import Collection, Iterator

from orchestrator.core.text import one_line
from orchestrator.plans.code.blocks import Block, PlanStep
from orchestrator.plans.parse.markdown import SHELLS, SPAN

_CHECK_OR_COMMIT = re.compile(
    r"(?:\w+=\S* )*(?:(?:uv|poetry) run |npx |bunx |python3? -m |\.venv/bin/)*"
    r"(?:git (?:add|commit|status|diff)|pytest|unittest|vitest|jest|tsc|mypy|ruff check"
    r"|node(?: --[\w-]+(?: [\w/]+)?){0,5} --test"
    r"|(?:npm|pnpm|yarn|bun)(?: run)? (?:test|lint|typecheck|build)|(?:go|cargo|dotnet|swift) (?:test|build|vet)"
    r"|make (?:test|check|lint))(?: .*)?|cd \S+"
)
_WRITES_FILES = re.compile(r"[>`]|\$\(| --?(?:fix|write|u|update\S*|snapshot-update)(?: |$)")
_QUOTED = re.compile(r"\"[^\"]*\"|'[^']*'")
_FIELD = re.compile(r"(?:files?|interfaces|depends on|skills?|model|tier|requirements?):(?: .*)?", re.I)
_LISTED_FILES = re.compile(r"(?:files?|create|modify|test|new): (?:`[^`]+`[, ]*)+", re.I)
_INTERFACE = re.compile(r"(?:interfaces|consumes|produces):", re.I)
_CHECKING_TITLE = re.compile(
    r"(?:(?:re-?)?run|verify|confirm|commit|and|to|that|the|it|they|all|full|whole|new|again|tests?|suite|see"
    r"|make sure|watch|them|fails?|failure|pass(?:es)?|changes|[ ,.:])+",
    re.I,
)
_CODING_TITLE = re.compile(r"(?:write|create|implement|add|append|replace|update|change|apply|fix)\b", re.I)
_SECOND_REQUEST = re.compile(r"\b(?:and|then|also|plus)\b|[,;+&(]|\. ", re.I)
# No English command begins with an article, a pronoun, a plural, or a verb such as "Ports".
_STATEMENT = re.compile(
    r"`|(?i:the|this|these|it|both|each|every|there|an?|one|note (?:the|that))\b|[A-Z][a-z]+[^\Wasiu]s\b"
)
_OBLIGATION = re.compile(
    r"\b(?:must|should|shall|needs?|ha(?:s|ve) to|also|too|yet|still|todo|later|missing|requires?|left|you|sure"
    r"|add|update|remove|delete|rename|replace|install|document|wire|register|implement|write|create)\b",
    re.I,
)


def remaining(steps: list[PlanStep], placed: Collection[str | Block]) -> Iterator[str]:
    """A few words on each step that may ask for more than the blocks and labels in `placed`."""
    introduction, *numbered = steps
    if not _is_covered(_without_fields(introduction), placed):
        yield "what the task's own text asks"
    for step in numbered:
        if not (_is_covered(step.parts, placed) and _title_is_covered(step, placed)):
            yield f"the step “{one_line(step.title, 100)}”"


def _title_is_covered(step: PlanStep, placed: Collection[str | Block]) -> bool:
    words = SPAN.sub("", step.title)
    if not any(block in placed for block in step.blocks):
        return bool(_CHECKING_TITLE.fullmatch(step.title))
    # "Write the fixture and the test" asks no more if each of the two has its block.
    requests = 1 + len(_SECOND_REQUEST.findall(words))
    has_a_block_each = requests <= sum(block in placed for block in step.blocks)
    return step.title in placed or bool(_CODING_TITLE.match(words) and has_a_block_each)


def _without_fields(step: PlanStep) -> list[str | Block]:
    """The list of files is checked against the edits elsewhere. Interfaces only describe the code."""
    parts: list[str | Block] = []
    in_interfaces = False
    for part in step.parts:
        if isinstance(part, str):
            in_interfaces = bool(_INTERFACE.match(part)) or (in_interfaces and part.startswith("`"))
            is_field = _FIELD.fullmatch(part) and not part.lower().startswith(("file: ", "files: "))
            if in_interfaces or is_field or _LISTED_FILES.fullmatch(part):
                continue
        parts.append(part)
    return parts


def _is_covered(parts: list[str | Block], placed: Collection[str | Block]) -> bool:
    prose = []
    for part in parts:
        if part in placed:
            continue
        if isinstance(part, Block):
            if part.language not in SHELLS or not _only_checks_or_commits(part.text):
                return False
        elif run := re.fullmatch(r"Run:(?: `([^`]+)`)?", part):
            if not _only_checks_or_commits(run[1] or ""):
                return False
        elif not part.startswith("Expected:") or _OBLIGATION.search(SPAN.sub("", part)):
            prose.append(part)
    return all(map(_only_describes, filter(None, re.split(r"(?<=[.!?]) ", " ".join(prose)))))


def _only_describes(sentence: str) -> bool:
    is_statement = _STATEMENT.match(sentence) and not re.match(r"`[^`]+` ?[:—–-]", sentence)
    return bool(is_statement) and not _OBLIGATION.search(SPAN.sub("", sentence))


def _only_checks_or_commits(script: str) -> bool:
    """We run the project's checks and commit in any case, so such commands leave nothing to do."""
    script = _QUOTED.sub("''", script.replace("\\\n", " "))
    commands = filter(None, (command.strip() for command in re.split(r"[\n;|&]", script)))
    return all(_CHECK_OR_COMMIT.fullmatch(each) and not _WRITES_FILES.search(each) for each in commands)
