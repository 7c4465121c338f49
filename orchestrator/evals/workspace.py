"""Read a workspace: `iteration-N/[runs/]EVAL/CONFIGURATION/[run-K/]`, ours or another tool's."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self, TypeVar

from pydantic import Field, NonNegativeFloat, NonNegativeInt, model_validator

from orchestrator.core.errors import Refused
from orchestrator.evals import documents
from orchestrator.evals.documents import MaybeText, Record, Versioned

T = TypeVar("T")
CANDIDATES = ("with_skill", "new_skill")
BASELINES = ("without_skill", "old_skill")
_SIGNS_OF_A_RUN = ("outputs", "grading.json", "timing.json")
_FORM = "Correct the file, or remove it."


class Expectation(Record):
    """One graded expectation."""

    text: str
    passed: bool
    evidence: MaybeText = ""


class Totals(Record):
    """How many of a run's expectations passed."""

    passed: NonNegativeInt | None = None
    failed: NonNegativeInt | None = None
    total: NonNegativeInt | None = None
    pass_rate: float | None = Field(default=None, ge=0, le=1)


class ExecutionMetrics(Record):
    """A run's tool calls and errors."""

    total_tool_calls: NonNegativeInt | None = None
    errors_encountered: NonNegativeInt | None = None


class Timing(Versioned):
    """A run's `timing.json`."""

    total_tokens: NonNegativeInt | None = None
    duration_ms: NonNegativeFloat | None = None
    total_duration_seconds: NonNegativeFloat | None = None
    skill_loaded: bool | None = None
    model: str | None = None
    error: str | None = None

    @property
    def seconds(self) -> float | None:
        if self.total_duration_seconds is None and self.duration_ms is not None:
            return self.duration_ms / 1000
        return self.total_duration_seconds


class Claim(Record):
    """A claim that the agent made, as the grader judged it."""

    claim: MaybeText = ""
    verified: bool | None = None
    evidence: MaybeText = ""


class Suggestion(Record):
    """A grader's doubt about an expectation."""

    reason: MaybeText = ""


class EvalFeedback(Record):
    """All of a grader's doubts about the expectations."""

    suggestions: list[Suggestion | str] = Field(default_factory=list)


class Grading(Versioned):
    """A run's `grading.json`."""

    expectations: list[Expectation] = Field(default_factory=list)
    summary: Totals = Field(default_factory=Totals)
    execution_metrics: ExecutionMetrics | None = None
    timing: Timing | None = None
    claims: list[Claim] | None = None
    user_notes_summary: dict[str, list[str] | None] | None = None
    eval_feedback: EvalFeedback | str | None = None
    model: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _by_other_names(cls, data: object) -> object:
        if isinstance(data, dict) and "expectations" not in data:
            return {**data, "expectations": data.get("assertion_results") or data.get("assertions") or []}
        return data

    @model_validator(mode="after")
    def _grades_something(self) -> Self:
        if not self.expectations and (self.summary.passed or 0) > (self.summary.total or math.inf):
            raise ValueError("`passed` is more than `total`")
        if self.totals.pass_rate is None:
            raise ValueError("it has no `expectations`, and no `summary` with a pass rate")
        return self

    @property
    def suggestions(self) -> list[str]:
        """The grader's doubts about the expectations themselves."""
        found = self.eval_feedback
        listed = found.suggestions if isinstance(found, EvalFeedback) else [found or ""]
        return [text for each in listed if (text := each if isinstance(each, str) else each.reason)]

    @property
    def totals(self) -> Totals:
        """Counted from the expectations where they are listed: a model often gets its own sum wrong."""
        passed, total = self.summary.passed, self.summary.total
        if self.expectations:
            passed, total = sum(each.passed for each in self.expectations), len(self.expectations)
        if passed is None or not total:
            return self.summary
        return Totals(passed=passed, failed=total - passed, total=total, pass_rate=round(passed / total, 4))


class Metadata(Versioned):
    """An eval's `eval_metadata.json`."""

    eval_id: int | str | None = None
    eval_name: MaybeText = ""
    prompt: MaybeText = ""
    skill_name: MaybeText = ""
    skill_path: MaybeText = ""


class Comparison(Versioned):
    """The blind comparison of one pair of runs."""

    run_number: int
    winner: str
    """A configuration, or `tie`."""
    reason: str


@dataclass(frozen=True)
class StoredRun:
    """One run's folder, with the files that were read from it."""

    id: str
    """Its path in the iteration, joined by `-`."""
    folder: Path
    configuration: str
    number: int
    grading: Grading | None
    timing: Timing

    @property
    def seconds(self) -> float | None:
        graded = self.grading and self.grading.timing
        return graded.seconds if graded and self.timing.seconds is None else self.timing.seconds


@dataclass(frozen=True)
class StoredEval:
    """One eval's folder, with its runs."""

    id: int | str
    folder: Path
    metadata: Metadata
    runs: list[StoredRun]
    comparisons: list[Comparison]

    @property
    def title(self) -> str:
        return f"{self.id} ({self.metadata.eval_name})" if self.metadata.eval_name else str(self.id)

    def of(self, configuration: str | None) -> list[StoredRun]:
        return [run for run in self.runs if run.configuration == configuration]


@dataclass(frozen=True)
class Iteration:
    """An `iteration-N` folder, with its evals."""

    folder: Path
    evals: list[StoredEval]

    @property
    def configurations(self) -> list[str]:
        """The candidate first, then the baseline. In alphabetical order, `old_skill` would reverse the delta."""
        return _in_order({run.configuration for each in self.evals for run in each.runs})

    @property
    def skill_name(self) -> str:
        named = next((each.metadata.skill_name for each in self.evals if each.metadata.skill_name), None)
        root = self.folder.parent if _number(self.folder, "iteration") else self.folder
        return named or root.name.removesuffix("-workspace")

    def previous(self) -> Path | None:
        number = _number(self.folder, "iteration") or 0
        earlier = [path for each, path in iterations(self.folder.parent).items() if each < number]
        return next((path for path in reversed(earlier) if _evals(path)), None)

    def unpaired(self) -> list[str]:
        """What is missing for each run of the skill to have a baseline beside it."""
        found = []
        for each in self.evals:
            name = each.folder.name
            new, old = (
                {r.number for r in each.runs if r.configuration in side} for side in (CANDIDATES, BASELINES)
            )
            for label, have, other in ((CANDIDATES[0], new, old), (" or ".join(BASELINES), old, new)):
                if not have:
                    found.append(f"{name} has no {label}")
                else:
                    found += [f"{name} has no run-{number} of {label}" for number in sorted(other - have)]
        return found


def iterations(workspace: Path) -> dict[int, Path]:
    """The workspace's iteration folders, by number, lowest first."""
    numbered = ((_number(path, "iteration"), path) for path in _folders(workspace))
    return dict(sorted((number, path) for number, path in numbered if number is not None))


def read(folder: Path) -> Iteration:
    """Read an iteration, given its folder. Given a workspace, read its latest iteration."""
    if not folder.is_dir():
        raise Refused(f"There is no folder {folder}. Give a workspace, or one of its iteration-N folders.")
    folder = next(reversed(iterations(folder).values()), folder).absolute()
    if not (found := _evals(folder)):
        raise Refused(
            f"There are no runs in {folder}: nothing like eval-1/with_skill/outputs or grading.json. "
            "`orchestrate eval run SKILL` makes some."
        )
    evals = [_eval(path, runs, folder) for path, runs in found.items()]
    if len({str(each.id) for each in evals}) < len(evals):  # models copy metadata from one eval to the next
        evals = [replace(each, id=each.folder.name) for each in evals]
    return Iteration(folder, evals)


def _evals(iteration: Path) -> dict[Path, list[tuple[str, int, Path]]]:
    """By eval: each run's configuration, number and folder."""
    found = {}
    for folder in (*_folders(iteration), *_folders(iteration / "runs")):
        runs: list[tuple[str, int, Path]] = []
        named = {each.name: each for each in _folders(folder)}
        for name in _in_order(named) if folder != iteration / "runs" else ():
            numbered = [(n, run) for run in _folders(named[name]) if (n := _number(run, "run")) is not None]
            runs += [
                (name, number, run)
                for number, run in numbered or [(1, named[name])]
                if any((run / sign).exists() for sign in _SIGNS_OF_A_RUN)
            ]
        if runs:
            found[folder] = runs
    return found


def _eval(folder: Path, found: Sequence[tuple[str, int, Path]], iteration: Path) -> StoredEval:
    places = (folder, *(run for _, _, run in found))
    metadata = next(filter(None, (_optional(p / "eval_metadata.json", Metadata) for p in places)), Metadata())
    runs = [
        StoredRun(
            "-".join(map(str, run.relative_to(iteration).parts)),
            run,
            configuration,
            number,
            _optional(run / "grading.json", Grading),
            _optional(run / "timing.json", Timing) or Timing(),
        )
        for configuration, number, run in found
    ]
    ids = (metadata.eval_id, _number(folder, "eval"), folder.name.removeprefix("eval-"))
    comparisons = _optional(folder / "comparisons.json", list[Comparison]) or []
    return StoredEval(next(each for each in ids if each is not None), folder, metadata, runs, comparisons)


def _optional(path: Path, kind: type[T]) -> T | None:
    return documents.read(path, kind, _FORM) if path.exists() else None


def _in_order(configurations: Iterable[str]) -> list[str]:
    ranks = {**dict.fromkeys(CANDIDATES, 0), **dict.fromkeys(BASELINES, 2)}
    return sorted(configurations, key=lambda name: (ranks.get(name, 1), name))


def _folders(parent: Path) -> list[Path]:
    """The subfolders in natural order. No link is followed: a workspace may come from anyone."""
    found = [p for p in parent.glob("[!.]*") if p.is_dir() and not p.is_symlink() and p.name != "outputs"]
    return sorted(found, key=lambda path: re.sub(r"[0-9]+", lambda digits: digits[0].zfill(12), path.name))


def _number(path: Path, word: str) -> int | None:
    found = re.fullmatch(rf"{word}[-_]([0-9]{{1,9}})", path.name)
    return int(found[1]) if found else None
