"""Summarise one mode's runs, compare them with a baseline, and store both in skill-discovery-bench's format."""

import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

from pydantic import Field

from orchestrator.core.errors import Refused
from orchestrator.core.text import slug
from orchestrator.evals import documents, stats
from orchestrator.evals.bench.header import HeaderScore
from orchestrator.evals.bench.presets import Thresholds
from orchestrator.evals.bench.scoring import Mode, RunMetrics
from orchestrator.evals.documents import CamelRecord, Versioned
from orchestrator.evals.stats import Rate
from orchestrator.system import app_folders, files

RATE_TOLERANCE = 0.1
_REPORT = "consistency-report.json"


class Consistency(CamelRecord):
    """How far the runs of one query find the same solutions."""

    jaccard_score: float | None
    """Between runs of one query. None unless some query has two, and a run found a solution."""
    common_solutions: list[str]
    all_solutions: list[str]
    level: Literal["HIGH", "MEDIUM", "LOW"] | None


class TokenMetrics(CamelRecord):
    """The tokens of a run."""

    average: float
    min: float
    max: float
    std_dev: float


class SkillMetrics(CamelRecord):
    """How many runs loaded the skill."""

    loaded_count: int
    explicit_count: int
    implicit_count: int
    load_rate: float


class ViolationTotal(CamelRecord):
    """How often a rule was broken."""

    rule: str
    count: int
    total_impact: float = 0.0


class Workflow(CamelRecord):
    """The mean workflow score, and the rules that were broken."""

    average_score: float
    violations: list[ViolationTotal] = Field(default_factory=list)


class BenchSetting(CamelRecord):
    """What was measured. Another tool's baseline has only the first three."""

    runs: int | None = None
    model: str | None = None
    query_file: str | None = None
    mode: Mode | None = None
    skill: str | None = None
    preset: str | None = None
    digest: str | None = None
    """A hash of the queries and the scoring."""


class BenchMetrics(CamelRecord):
    """The figures that are compared with a baseline."""

    skill_loaded: bool
    skill_load_method: str = "none"
    load_rate: float | None = None
    workflow_score: float
    avg_tokens: float
    solutions_found: float = 0
    search_success_rate: float = 0
    solutions: list[str] = Field(default_factory=list)


class Baseline(CamelRecord, Versioned):
    """Earlier figures, kept to compare later ones with."""

    generated: str = ""
    config: BenchSetting = Field(default_factory=BenchSetting)
    metrics: BenchMetrics
    thresholds: Thresholds = Field(default_factory=Thresholds)


class Report(CamelRecord, Versioned):
    """The results of one mode on one model."""

    generated: str
    config: BenchSetting = Field(default_factory=BenchSetting)
    run_count: int
    """The number of runs, not counting those that ended in an error."""
    errors: list[str] = Field(default_factory=list)
    consistency: Consistency
    search_success_rate: float
    token_metrics: TokenMetrics
    skill_metrics: SkillMetrics
    workflow_compliance: Workflow
    tool_call_f1: float | None = None
    loaded_within: dict[int, Rate] = Field(default_factory=dict)
    """By N: the share of runs that loaded the skill in their first N tool calls."""
    frontmatter: HeaderScore | None = None
    baseline: BenchMetrics | None = None
    baseline_model: str | None = None
    """The model that the baseline was measured on, if it says."""
    failures: list[str] = Field(default_factory=list)
    """Thresholds missed, and regressions."""
    runs: list[RunMetrics] = Field(min_length=1)

    @property
    def passed(self) -> bool:
        return not self.failures

    @property
    def baseline_warning(self) -> str | None:
        if self.baseline_model in (None, self.config.model):
            return None
        return (
            f"The baseline was measured on another model, {self.baseline_model}, so a difference may be the "
            "model's and not the skill's. --set-baseline sets a new one."
        )

    @property
    def metrics(self) -> BenchMetrics:
        loaded = self.skill_metrics.load_rate >= 0.5
        return BenchMetrics(
            skill_loaded=loaded,
            skill_load_method=(self.config.mode or "none") if loaded else "none",
            load_rate=self.skill_metrics.load_rate,
            workflow_score=self.workflow_compliance.average_score,
            avg_tokens=self.token_metrics.average,
            solutions_found=_mean([len(run.solutions) for run in self.runs]),
            search_success_rate=self.search_success_rate,
            solutions=self.consistency.all_solutions,
        )


def summarise(runs: Sequence[RunMetrics], setting: BenchSetting, within: int) -> Report:
    tokens = [run.total_tokens for run in runs]
    spread = stats.spread(tokens)
    assert spread
    methods = [run.skill_load_method for run in runs]
    impacts: dict[str, list[float]] = {}
    for violation in (each for run in runs for each in run.workflow_compliance.violations):
        impacts.setdefault(violation.rule, []).append(violation.impact)
    return Report(
        generated=documents.now(),
        config=setting,
        run_count=len(runs),
        consistency=_consistency(runs),
        search_success_rate=_mean([run.search_success for run in runs]),
        token_metrics=TokenMetrics(
            average=spread.mean, min=min(tokens), max=max(tokens), std_dev=spread.stddev
        ),
        skill_metrics=SkillMetrics(
            loaded_count=len(runs) - methods.count("none"),
            explicit_count=methods.count("explicit"),
            implicit_count=methods.count("implicit"),
            load_rate=_mean([run.skill_loaded for run in runs]),
        ),
        workflow_compliance=Workflow(
            average_score=_mean([run.workflow_compliance.score for run in runs]),
            violations=[
                ViolationTotal(rule=r, count=len(i), total_impact=round(sum(i), 4))
                for r, i in impacts.items()
            ],
        ),
        tool_call_f1=stats.mean([run.tool_call_f1 for run in runs if run.tool_call_f1 is not None]),
        loaded_within={
            calls: rate
            for calls in sorted({1, min(3, within), within})
            if (rate := stats.share([0 < (run.loaded_at_call or 0) <= calls for run in runs]))
        },
        runs=list(runs),
    )


def failures(now: BenchMetrics, limits: Thresholds, baseline: Baseline | None) -> Iterator[str]:
    """The preset's `limits` set the minimums, and the baseline's own say how far a figure may slip."""
    if not now.skill_loaded:
        yield f"The skill loaded in only {now.load_rate:.0%} of runs."
    if now.workflow_score < limits.min_workflow_score:
        yield f"The workflow score, {now.workflow_score:.2f}, is under {limits.min_workflow_score:.2f}."
    if now.solutions_found < limits.min_solutions_found:
        yield f"A run finds {now.solutions_found:g} solutions on average: under {limits.min_solutions_found:g}."
    if not baseline:
        return
    then = baseline.metrics
    for what, old, new, tolerance in (
        ("workflow score", then.workflow_score, now.workflow_score, baseline.thresholds.score_tolerance),
        ("load rate", then.load_rate, now.load_rate, RATE_TOLERANCE),
        ("success rate", then.search_success_rate, now.search_success_rate, RATE_TOLERANCE),
    ):
        if old is not None and new is not None and round(old - new, 4) > tolerance:
            yield f"Regression: the {what} fell from {old:.2f} to {new:.2f}."
    if now.avg_tokens - then.avg_tokens > baseline.thresholds.max_token_increase:
        yield f"Regression: a run's tokens rose from {then.avg_tokens:,.0f} to {now.avg_tokens:,.0f}."


def baseline_path(root: Path, setting: BenchSetting, several_models: bool) -> Path:
    own = root / "baseline" / f"{setting.mode}-{_model(setting)}.json"
    return own if several_models or own.exists() else own.with_name(f"{setting.mode}.json")


def read_baseline(root: Path, setting: BenchSetting) -> Baseline | None:
    """The baseline for this model, or else for this mode. Refuses one that measured something else."""
    if not (path := baseline_path(root, setting, several_models=False)).exists():
        return None
    found = documents.read(path, Baseline, "Set a new one with --set-baseline.")
    for what, field in (("another skill", "skill"), ("other queries or scoring", "digest")):
        if getattr(found.config, field) not in (None, getattr(setting, field)):
            raise Refused(
                f"{path} was measured with {what}, so it cannot be compared. Set a new one with "
                "--set-baseline, or keep this one apart with --dir."
            )
    return found


def write(root: Path, report: Report, several_models: bool) -> Path:
    name = f"{report.config.mode}-{re.sub('[-:Z]', '', report.generated).replace('T', '-')}"
    if several_models:
        name += f"-{_model(report.config)}"
    folders = (
        root / "results" / (f"{name}-{number}" if number > 1 else name) for number in itertools.count(1)
    )
    folder = next(each for each in folders if not each.exists())
    # Only this folder ignores itself: `results` may hold files of the user's own.
    app_folders.make_private(folder)
    files.write_text(folder / ".gitignore", "*\n")
    for number, run in enumerate(report.runs, 1):
        documents.write(folder / f"run-{number}" / "run-metrics.json", run)
    averages = {
        f"{kind}Tokens": _mean([getattr(run, f"{kind}_tokens") for run in report.runs])
        for kind in ("input", "output", "total")
    }
    head = {"version": report.version, "generated": report.generated, "runCount": report.run_count}
    documents.write(folder / "token-metrics.json", {**head, "averages": averages, "runs": report.runs})
    documents.write(folder / _REPORT, report)
    return folder


def latest(root: Path) -> list[Report]:
    """The newest report of each mode and model under `root/results`."""
    found = []
    for mode in ("explicit", "implicit"):
        for path in sorted(root.glob(f"results/{mode}-*/{_REPORT}"), key=lambda path: path.parent.name):
            report = documents.read(path, Report, "Remove its folder, or repair it.")
            found.append(
                report.model_copy(update={"config": report.config.model_copy(update={"mode": mode})})
            )
    if not found:
        raise Refused(f"There are no results in {root / 'results'}. Run the bench first, or name --dir.")
    found.sort(key=lambda report: (report.config.mode, report.generated))
    return list({(report.config.mode, report.config.model): report for report in found}.values())


def _consistency(runs: Sequence[RunMetrics]) -> Consistency:
    by_query: dict[str, list[list[str]]] = {}
    for run in runs:
        by_query.setdefault(run.query, []).append(run.solutions)
    scores = [stats.jaccard(found) for found in by_query.values() if any(found)]
    score = stats.mean([each for each in scores if each is not None])
    return Consistency(
        jaccard_score=score,
        common_solutions=sorted(
            {s for found in by_query.values() for s in set(found[0]).intersection(*found)}
        ),
        all_solutions=sorted({solution for run in runs for solution in run.solutions}),
        level=None if score is None else _level(score),
    )


def _level(jaccard_score: float) -> Literal["HIGH", "MEDIUM", "LOW"]:
    if jaccard_score >= 0.5:
        return "HIGH"
    return "MEDIUM" if jaccard_score >= 0.3 else "LOW"


def _mean(values: Sequence[float]) -> float:
    return stats.mean(values) or 0.0


def _model(setting: BenchSetting) -> str:
    return slug(setting.model or "", "model", 120)
