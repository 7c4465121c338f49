"""What a good run looks like: weights, violations, thresholds, and what counts as a solution."""

import re
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, ConfigDict, Field, model_validator

from orchestrator.core.errors import Refused
from orchestrator.core.text import one_line
from orchestrator.evals import documents
from orchestrator.evals.documents import CamelRecord
from orchestrator.evals.jobs import ObservedCall
from orchestrator.opencode import tools
from orchestrator.skills.names import nearest
from orchestrator.system.project import locate

BEHAVIOURS = ("explicit_skill_required", "late_load", "repeated_call")
"""Rules that need no pattern."""
_NAMED_PATTERNS = {"no_webfetch_on_github": r"webfetch \S*github\.com"}
_NEXT_COMMAND = re.compile(r"(?:&&|\|\|?|;|\$\()\s*(?:\w+=\S*\s+)*")
_FORM = 'It should hold {"name": "…", "scoring": {"weights": {"skillLoaded": 0.5, "toolsUsed": […]}}}.'


def _expression(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"it is not a regular expression ({error})") from None
    return pattern


Pattern = Annotated[str, Field(min_length=1, max_length=500), AfterValidator(_expression)]


def matches(pattern: str, call: ObservedCall) -> bool:
    """Whether it matches whole words at the start of `TOOL SUBJECT`, or of a command in a shell line."""
    texts = [f"{call.tool} {call.subject}"]
    if call.tool == tools.SHELL:
        line = f";{call.subject}"
        texts += [line[found.end() :] for found in _NEXT_COMMAND.finditer(line)]
    found = filter(None, (re.match(pattern, text, re.IGNORECASE) for text in texts))
    return any(not _ends_inside_a_word(match) for match in found)


def _ends_inside_a_word(match: re.Match[str]) -> bool:
    return bool(re.fullmatch(r"[^\W_]{2}", match.string[match.end() - 1 : match.end() + 1]))


class _Strict(CamelRecord):
    model_config = ConfigDict(extra="forbid")  # a misspelt weight would silently count for nothing


class ToolWeight(_Strict):
    """What a run earns for a call that matches the pattern."""

    pattern: Pattern
    weight: float = Field(ge=0, le=1)
    description: str = ""


class Weights(_Strict):
    """What a run can earn towards its workflow score."""

    skill_loaded: float = Field(ge=0, le=1)
    tools_used: list[ToolWeight] = Field(default_factory=list)
    base: float = Field(default=0, ge=0, le=1)
    """What every run starts with."""


class ViolationRule(_Strict):
    """Something that a run loses points for."""

    rule: str
    impact: float = Field(ge=-1, le=1)
    """Subtracted, whichever its sign."""
    pattern: Pattern | None = None
    """Broken by a call that matches."""
    requires: Pattern | None = None
    """Broken unless a call matches."""
    description: str = ""

    @property
    def forbidden(self) -> str | None:
        tool = self.rule.removeprefix("no_")
        return self.pattern or _NAMED_PATTERNS.get(self.rule) or (tool if tool in tools.COMMON else None)

    @property
    def required(self) -> str | None:
        named = self.rule.startswith("must_use_")
        return self.requires or (re.escape(self.rule.removeprefix("must_use_")) if named else None)

    @model_validator(mode="after")
    def _checkable(self) -> Self:
        if not (self.forbidden or self.required or self.rule in BEHAVIOURS):
            known = ", ".join((*BEHAVIOURS, *_NAMED_PATTERNS, "no_TOOL", "must_use_TOOL"))
            raise ValueError(f"give `{self.rule}` a `pattern` or `requires`, or use one of {known}")
        return self


class Thresholds(_Strict):
    """The minimums, and how far a figure may fall behind the baseline."""

    min_workflow_score: float = Field(default=0.7, ge=0, le=1)
    max_token_increase: float = Field(default=7500, ge=0)
    min_solutions_found: float = Field(default=0, ge=0)
    score_tolerance: float = Field(default=0.1, ge=0, le=1)


class Scoring(_Strict):
    """How a run is scored and judged."""

    weights: Weights
    violations: list[ViolationRule] = Field(default_factory=list)
    thresholds: Thresholds = Field(default_factory=Thresholds)


class Extraction(_Strict):
    """The patterns that find solutions in an agent's answer."""

    patterns: list[Pattern]


class Preset(CamelRecord):
    """A named way to score runs."""

    name: str
    description: str = ""
    scoring: Scoring
    solution_extraction: Extraction | None = None

    @model_validator(mode="after")
    def _attainable(self) -> Self:
        if self.scoring.thresholds.min_solutions_found and not self.solution_extraction:
            raise ValueError("`minSolutionsFound` needs `solutionExtraction`, or no run could reach it")
        return self


def available(folder: Path) -> dict[str, Path]:
    """The presets' files by name. A project's own preset replaces ours of the same name."""
    folders = (Path(__file__).with_name("built_in"), Path(locate(str(folder)).skillful("presets")))
    return {path.stem: path for each in folders for path in sorted(each.glob("*.json"))}


def load(given: str, folder: Path) -> Preset:
    """Read a preset, given its name or the path of its file."""
    known = available(folder)
    if given not in known and not given.lower().endswith(".json"):
        raise Refused(
            f"There is no preset {one_line(given)}. {nearest(given, known)}"
            "--presets lists them, or give the path of a .json file."
        )
    return documents.read(known.get(given, folder / given), Preset, _FORM)
