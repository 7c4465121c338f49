"""Score one run against a preset."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from orchestrator.core.errors import Refused
from orchestrator.evals import documents
from orchestrator.evals.bench.presets import Pattern, Preset, ViolationRule, matches
from orchestrator.evals.documents import CamelRecord
from orchestrator.evals.jobs import EvalOutcome, ObservedCall
from orchestrator.opencode import tools
from orchestrator.system import files

Mode = Literal["explicit", "implicit"]
_REPEATS = 3
_FORM = 'It should hold a list like ["…", {"query": "…", "expected_tools": ["gh"]}].'


class BenchQuery(CamelRecord):
    """A request that the bench puts to the agent."""

    query: documents.Text
    should_trigger: bool = True
    expected_tools: list[Pattern] | None = None
    """For tool-call F1. Default: the preset's."""


class Violation(CamelRecord):
    """A rule that a run broke."""

    rule: str
    detail: str = ""
    impact: float


class Compliance(CamelRecord):
    """A run's workflow score, and what it is made of."""

    score: float
    breakdown: dict[str, float]
    violations: list[Violation] = Field(default_factory=list)


class RunMetrics(CamelRecord):
    """The figures of one run."""

    timestamp: str
    query: str = ""
    input_tokens: int
    output_tokens: int
    total_tokens: int
    skill_loaded: bool
    skill_load_method: Mode | Literal["none"]
    loaded_at_call: int | None = None
    early_failure: bool = False
    tools_used: list[str]
    tool_call_f1: float | None = None
    workflow_compliance: Compliance
    solutions: list[str]
    search_success: bool


def read_queries(path: Path) -> list[BenchQuery]:
    """A JSON list, a text file with one on each line, or a Markdown file that is one query."""
    if path.suffix.lower() in (".txt", ".md"):
        text = files.read_text(path)
        data = [each.strip() for each in (text.split("\n") if path.suffix.lower() == ".txt" else [text])]
        data = list(filter(None, data))
    else:
        data = documents.load(path)
    entry = Annotated[
        BenchQuery, BeforeValidator(lambda each: {"query": each} if isinstance(each, str) else each)
    ]
    listed = documents.check(data, list[entry], path, _FORM)
    wanted = list({each.query: each for each in listed if each.should_trigger}.values())
    if not wanted:
        raise Refused(f"{path} has no query that should load the skill. Add one.")
    return wanted


def score(
    outcome: EvalOutcome, question: BenchQuery, skill: str, mode: Mode, preset: Preset, within: int
) -> RunMetrics:
    weights, calls, loaded_at = preset.scoring.weights, outcome.calls, outcome.loaded_at(skill)
    earned = {"base": weights.base, "skillLoaded": weights.skill_loaded if loaded_at else 0.0}
    for each in weights.tools_used:
        earned[each.pattern] = earned.get(each.pattern, 0) + (
            each.weight if _used(each.pattern, calls) else 0.0
        )
    violations = [
        Violation(rule=rule.rule, detail=detail, impact=-abs(rule.impact))
        for rule in preset.scoring.violations
        if (detail := next(_breaches(rule, calls, loaded_at, mode, within), None))
    ]
    points = min(sum(earned.values()), 1) + sum(each.impact for each in violations)
    expected = question.expected_tools or [each.pattern for each in weights.tools_used]
    found, usage = solutions(outcome.text, preset), outcome.usage
    return RunMetrics(
        timestamp=documents.now(),
        query=question.query,
        input_tokens=usage.input + usage.cache_read + usage.cache_write,
        output_tokens=usage.output + usage.reasoning,
        total_tokens=usage.tokens,
        skill_loaded=bool(loaded_at),
        skill_load_method=mode if loaded_at else "none",
        loaded_at_call=loaded_at,
        early_failure=outcome.cut_short,
        tools_used=list(dict.fromkeys(call.tool for call in calls)),
        tool_call_f1=f1(expected, [call for call in calls if call.skill != skill]),
        workflow_compliance=Compliance(
            score=round(max(points, 0), 4), breakdown=earned, violations=violations
        ),
        solutions=found,
        search_success=bool(found if preset.scoring.thresholds.min_solutions_found else outcome.text.strip()),
    )


def f1(expected: Sequence[str], calls: Sequence[ObservedCall]) -> float | None:
    """Precision is the share of calls that were expected; recall, the share of the expected that were made."""
    if not expected:
        return None
    recall = sum(_used(pattern, calls) for pattern in expected) / len(expected)
    if not recall:
        return 0.0
    precision = sum(any(matches(pattern, call) for pattern in expected) for call in calls) / len(calls)
    return round(2 * precision * recall / (precision + recall), 4)


def solutions(text: str, preset: Preset) -> list[str]:
    """Each match's first group, or all of it."""
    patterns = preset.solution_extraction.patterns if preset.solution_extraction else []
    found = (match for pattern in patterns for match in re.finditer(pattern, text))
    return sorted({next(filter(None, match.groups()), match[0]).strip().lower() for match in found} - {""})


def _used(pattern: str, calls: Sequence[ObservedCall]) -> bool:
    return any(matches(pattern, call) for call in calls)


def _breaches(
    rule: ViolationRule, calls: Sequence[ObservedCall], loaded_at: int | None, mode: Mode, within: int
) -> Iterator[str]:
    if forbidden := rule.forbidden:
        yield from (f"It called {call.tool} {call.subject}" for call in calls if matches(forbidden, call))
    if rule.required and not _used(rule.required, calls):
        yield f"No call matches {rule.required}"
    if rule.rule == "explicit_skill_required" and mode == "explicit" and not loaded_at:
        yield "The skill was named, and never loaded"
    if rule.rule == "late_load" and (loaded_at or 0) > within:
        yield f"The skill loaded at call {loaded_at}"
    if rule.rule == "repeated_call":
        # Only the path of an edit is on record, so several edits of one file would look alike.
        made = Counter(call for call in calls if call.subject and call.tool not in tools.EDITORS)
        yield from (f"{times} calls of {c.tool} {c.subject}" for c, times in made.items() if times > _REPEATS)
