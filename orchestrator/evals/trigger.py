"""Measure whether a skill loads for the requests that it should, and for no others."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import Field

from orchestrator.core.errors import Refused
from orchestrator.core.text import count, one_line
from orchestrator.evals import documents, stats
from orchestrator.evals.documents import Record, Versioned
from orchestrator.evals.eval_run import EvalRun
from orchestrator.evals.jobs import EvalOutcome, Trial
from orchestrator.evals.queries import Query
from orchestrator.evals.stats import Rate
from orchestrator.evals.subject import SkillUnderTest
from orchestrator.opencode.tools import DEFAULT_AGENT


@dataclass(frozen=True)
class TriggerSettings:
    """How triggering is measured."""

    runs: int = 3
    threshold: float = 0.5
    """A query triggers the skill if at least this share of its runs load it."""
    agent: str = DEFAULT_AGENT
    seconds: float | None = 300
    patience: int = 20
    """A run that makes this many tool calls without loading the skill is a miss."""
    stop_early: bool = True
    alone: bool = False
    """Leave the user's other skills out."""
    has_consent: bool = False


class QueryResult(Record):
    """How often one query loaded the skill."""

    query: str
    should_trigger: bool
    trigger_rate: float | None
    """Over the runs without an error; None if there was none."""
    interval: tuple[float, float] | None = None
    triggers: int
    runs: int
    successful_runs: int | None = None
    errors: int = 0
    passed: bool | None = Field(alias="pass")
    taken_by: dict[str, int] = Field(default_factory=dict)
    """Other skills that were loaded instead, with the number of runs."""

    @property
    def measured(self) -> int:
        return self.runs - self.errors

    @property
    def verdict(self) -> bool | None:
        """Whether the query passed. None if all its runs ended in errors, which other tools record as a failure."""
        return self.passed if self.measured > 0 else None


class Summary(Record):
    """The totals over all queries."""

    total: int
    passed: int
    failed: int
    undecided: int = 0
    run_errors: int = 0
    queries_with_errors: int = 0
    precision: Rate | None = None
    recall: Rate | None = None


class TriggerResult(Versioned):
    """What `eval trigger` writes."""

    skill_name: str
    description: str
    model: str | None = None
    results: list[QueryResult]
    warnings: list[str] = Field(default_factory=list)
    summary: Summary


def measure(
    eval_run: EvalRun,
    subject: SkillUnderTest,
    queries: Sequence[Query],
    settings: TriggerSettings,
    description: str | None = None,
    label: str = "Runs",
) -> TriggerResult:
    """`description` stands in for the skill's own, in a copy."""
    shown = subject.skill.description if description is None else description
    if not shown.strip():
        raise Refused(f"{subject.name} has no description, so no model is shown it. Write one first.")
    common = Trial(
        model=eval_run.models[0],
        prompt="",
        skill=subject.name,
        skill_set=subject.skill_set(description, whole=not settings.stop_early, alone=settings.alone),
        agent=settings.agent,
        goal="load" if settings.stop_early else "answer",
        patience=settings.patience,
        seconds=settings.seconds,
        has_consent=settings.has_consent,
        hidden=subject.hidden(),
    )
    trials = [
        common.model_copy(update={"prompt": each.query, "repeat": repeat})
        for repeat in range(settings.runs)
        for each in queries
    ]
    outcomes = eval_run.run(trials, label)
    results = [
        judge(each, outcomes[index :: len(queries)], subject.name, settings.threshold)
        for index, each in enumerate(queries)
    ]
    errors = Counter(one_line(outcome.error, 300) for outcome in outcomes if outcome.error)
    warnings = [
        f"{count(times, 'run')} failed and went uncounted: {error}" for error, times in errors.items()
    ]
    if cut := sum(outcome.cut_short for outcome in outcomes):
        warnings.append(
            f"{count(cut, 'run')} had not loaded it in {settings.patience} tool calls: not triggered."
        )
    return TriggerResult(
        skill_name=subject.name,
        description=shown,
        model=common.model,
        results=results,
        warnings=warnings,
        summary=summarise(results),
    )


def judge(query: Query, outcomes: Sequence[EvalOutcome], skill: str, threshold: float) -> QueryResult:
    measured = [outcome for outcome in outcomes if not outcome.error]
    missed = [outcome for outcome in measured if not outcome.loaded_at(skill)]
    rate = stats.rate(len(measured) - len(missed), len(measured))
    others = Counter(name for each in missed for name in dict.fromkeys(c.skill for c in each.calls) if name)
    return QueryResult(
        query=query.query,
        should_trigger=query.should_trigger,
        trigger_rate=rate.value if rate else None,
        interval=(rate.low, rate.high) if rate else None,
        triggers=rate.hits if rate else 0,
        runs=len(outcomes),
        successful_runs=len(measured),
        errors=len(outcomes) - len(measured),
        passed=(rate.hits / rate.of >= threshold) == query.should_trigger if rate else None,
        taken_by=dict(others.most_common()),
    )


def summarise(results: Sequence[QueryResult]) -> Summary:
    """Precision and recall count queries, not runs: one query's runs are far from independent."""
    decided = [each for each in results if each.verdict is not None]
    triggered = [each for each in decided if each.verdict == each.should_trigger]
    passed = sum(bool(each.verdict) for each in decided)
    return Summary(
        total=len(results),
        passed=passed,
        failed=len(decided) - passed,
        undecided=len(results) - len(decided),
        run_errors=sum(each.errors for each in results),
        queries_with_errors=sum(each.errors > 0 for each in results),
        precision=stats.share([each.should_trigger for each in triggered]),
        recall=stats.share([bool(each.verdict) for each in decided if each.should_trigger]),
    )


def read(path: Path) -> TriggerResult:
    if not path.exists():
        raise Refused(f"There are no results at {path}. Run `orchestrate eval trigger SKILL` first.")
    return documents.read(path, TriggerResult, "Give a file that `orchestrate eval trigger` wrote.")
