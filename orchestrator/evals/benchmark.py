"""Summarise an iteration in `benchmark.json` and `benchmark.md`."""

import re
import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from pydantic import ConfigDict, Field

from orchestrator.core.errors import Refused
from orchestrator.core.text import count, one_line
from orchestrator.evals import documents, stats
from orchestrator.evals.documents import Record, Versioned
from orchestrator.evals.stats import Spread
from orchestrator.evals.workspace import (
    BASELINES,
    ExecutionMetrics,
    Expectation,
    Iteration,
    StoredEval,
    StoredRun,
)
from orchestrator.system import files

FILE_NAME = "benchmark.json"


class _Formats(NamedTuple):
    title: str
    value: str
    stored_delta: str
    shown_delta: str
    delta_scale: int = 1


_MEASURES = {
    "pass_rate": _Formats("Pass rate", "{:.0%}", "{:+.2f}", "{:+.0f} points", delta_scale=100),
    "time_seconds": _Formats("Time", "{:.1f} s", "{:+.1f}", "{:+.1f} s"),
    "tokens": _Formats("Tokens", "{:,.0f}", "{:+.0f}", "{:+,.0f}"),
}


class RunMeasures(Record):
    """One run's figures. Any that it did not record is None."""

    pass_rate: float | None = None
    passed: int | None = None
    failed: int | None = None
    total: int | None = None
    time_seconds: float | None = None
    tokens: int | None = None
    tool_calls: int | None = None
    errors: int | None = None


class BenchmarkRow(Record):
    """One graded run."""

    eval_id: int | str
    eval_name: str = ""
    configuration: str
    run_number: int
    result: RunMeasures
    expectations: list[Expectation]
    notes: list[str]


class BenchmarkOverview(Versioned):
    """The part of a benchmark that is shown, whoever wrote it."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    run_summary: dict[str, dict[str, Spread | str | None]]
    notes: list[str] = Field(default_factory=list)
    computed_notes: list[str] = Field(default_factory=list)
    """Those of `notes` that aggregating again replaces. The rest were added by someone, and stay."""

    def table(self) -> list[list[str]]:
        """The heading, then a row for each measure."""
        columns = sorted(self.run_summary, key=lambda name: name == "delta")
        rows = [["", *columns]]
        for measure, formats in _MEASURES.items():
            rows.append(
                [formats.title, *(_cell(self.run_summary[name].get(measure), formats) for name in columns)]
            )
        return rows


class Benchmark(BenchmarkOverview):
    """The whole of `benchmark.json`."""

    metadata: dict[str, object]
    runs: list[BenchmarkRow]
    comparison: dict[str, int]
    """Blind comparisons won, by configuration."""


def compute(iteration: Iteration, skill_name: str | None = None, skill_path: str | None = None) -> Benchmark:
    rows = [_row(each, run) for each in iteration.evals for run in each.runs if run.grading]
    if not rows:
        causes = "".join(f"\n  {one_line(note, 400)}" for note in islice(_notes_on_runs(iteration), 5))
        raise Refused(
            f"No run in {iteration.folder} has a grading.json. For example:{causes}\n"
            "`orchestrate eval run SKILL` runs and grades them, and repeats no run of its own that finished."
        )
    names = [name for name in iteration.configurations if any(row.configuration == name for row in rows)]
    summary: dict[str, dict[str, Spread | str | None]] = {
        name: {measure: stats.spread(_values(rows, measure, name)) for measure in _MEASURES} for name in names
    }
    pair = None
    if len(names) > 1:
        candidate, *others = names
        pair = candidate, next((name for name in others if name in BASELINES), others[0])
        summary["delta"] = {measure: _delta(rows, measure, pair) for measure in _MEASURES}
    wins = Counter(each.winner for one in iteration.evals for each in one.comparisons)
    notes = [
        *_notes_on_delta(rows, pair, wins),
        *_notes_on_runs(iteration),
        *_notes_on_expectations(rows, pair),
    ]
    runs = [run for each in iteration.evals for run in each.runs]
    metadata = {
        "skill_name": skill_name or iteration.skill_name,
        "skill_path": skill_path or iteration.evals[0].metadata.skill_path,
        "executor_model": next((run.timing.model for run in runs if run.timing.model), None),
        "analyzer_model": next((run.grading.model for run in runs if run.grading), None),
        "timestamp": documents.now(),
        "evals_run": list(dict.fromkeys(row.eval_id for row in rows)),
        "runs_per_configuration": max(Counter((row.eval_id, row.configuration) for row in rows).values()),
    }
    return Benchmark(
        metadata=metadata, runs=rows, run_summary=summary, comparison=wins, notes=notes, computed_notes=notes
    )


def write(benchmark: Benchmark, path: Path, markdown_path: Path | None = None) -> Benchmark:
    """Write both files. Notes that somebody added to the old file are kept, and are in the returned benchmark."""
    if path.exists():
        old = read(path)
        added = [note for note in old.notes if note not in (*old.computed_notes, *benchmark.notes)]
        benchmark = benchmark.model_copy(update={"notes": [*benchmark.notes, *added]})
    documents.write(path, benchmark)
    files.write_text(markdown_path or path.with_suffix(".md"), markdown(benchmark))
    return benchmark


def read(path: Path) -> BenchmarkOverview:
    return documents.read(
        path, BenchmarkOverview, "If it is a damaged benchmark, move it aside to have one made."
    )


def markdown(benchmark: Benchmark) -> str:
    heading, *rows = (f"| {' | '.join(map(_escaped, row))} |" for row in benchmark.table())
    about = benchmark.metadata
    lines = [
        f"# Benchmark of {_escaped(str(about['skill_name']))}",
        "",
        f"{count(len(benchmark.runs), 'graded run')}. Each cell is a mean, ± its standard deviation where runs differ.",
        "",
        heading,
        "|---" * len(benchmark.table()[0]) + "|",
        *rows,
        *(["", "## Notes", ""] if benchmark.notes else []),
        *(f"- {_escaped(note)}" for note in benchmark.notes),
    ]
    return "\n".join(lines) + "\n"


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*<\[|&]", r"\\\g<0>", one_line(text, 1000))


def _cell(value: Spread | str | None, formats: _Formats) -> str:
    if isinstance(value, Spread):
        mean = formats.value.format(value.mean)
        # The files hold a deviation of 0 for a single run, which has none.
        return f"{mean} ± {formats.value.format(value.stddev)}" if value.stddev else mean
    try:
        return formats.shown_delta.format(formats.delta_scale * float(value or ""))
    except ValueError:  # another tool may have written any text
        return value or "unknown"


def _row(of: StoredEval, run: StoredRun) -> BenchmarkRow:
    assert run.grading
    metrics = run.grading.execution_metrics or ExecutionMetrics()
    return BenchmarkRow(
        eval_id=of.id,
        eval_name=of.metadata.eval_name,
        configuration=run.configuration,
        run_number=run.number,
        result=RunMeasures(
            **run.grading.totals.model_dump(),
            time_seconds=run.seconds,
            tokens=run.timing.total_tokens,
            tool_calls=metrics.total_tool_calls,
            errors=metrics.errors_encountered,
        ),
        expectations=run.grading.expectations,
        notes=[note for notes in (run.grading.user_notes_summary or {}).values() for note in notes or ()],
    )


def _values(rows: Sequence[BenchmarkRow], measure: str, configuration: str) -> list[float]:
    found = (getattr(row.result, measure) for row in rows if row.configuration == configuration)
    return [value for value in found if value is not None]


def _by_eval(rows: Sequence[BenchmarkRow]) -> dict[int | str, list[BenchmarkRow]]:
    grouped: dict[int | str, list[BenchmarkRow]] = {}
    for row in rows:
        grouped.setdefault(row.eval_id, []).append(row)
    return grouped


def _gains(rows: Sequence[BenchmarkRow], measure: str, pair: tuple[str, str]) -> list[float]:
    """The difference for each eval that has both sides, so that a hard eval with one side cannot skew it."""
    sides = ([_values(some, measure, name) for name in pair] for some in _by_eval(rows).values())
    return [statistics.fmean(new) - statistics.fmean(old) for new, old in sides if new and old]


def _delta(rows: Sequence[BenchmarkRow], measure: str, pair: tuple[str, str]) -> str | None:
    mean = stats.mean(_gains(rows, measure, pair))
    # Adding zero turns -0.0 into 0.0.
    return None if mean is None else _MEASURES[measure].stored_delta.format(mean + 0.0)


def _notes_on_delta(
    rows: Sequence[BenchmarkRow], pair: tuple[str, str] | None, wins: Counter[str]
) -> Iterator[str]:
    if not pair:
        yield "There is no graded baseline, so there is no delta."
        return
    gains = [round(gain, 4) for gain in _gains(rows, "pass_rate", pair)]
    if margin := stats.margin(gains):
        low, high = statistics.fmean(gains) - margin, statistics.fmean(gains) + margin
        noise = " That includes zero: the difference may be noise." if low <= 0 <= high else ""
        interval = f"{100 * max(low, -1):+.0f} to {100 * min(high, 1):+.0f} points"
        yield f"Over {len(gains)} evals, the 95% interval of the pass rate's delta is {interval}.{noise}"
    sizes = {sum(r.configuration == name for r in some) for some in _by_eval(rows).values() for name in pair}
    if len(sizes) > 1:
        yield "The runs are uneven, so each delta is a mean over the evals that have both sides."
    if wins:
        yield f"Compared blind: {', '.join(f'{name} won {wins[name]}' for name in pair)}, {wins['tie']} tied."


def _notes_on_runs(iteration: Iteration) -> Iterator[str]:
    for run in (run for each in iteration.evals for run in each.runs):
        if not run.grading:
            yield f"Not counted: {run.id} {f'failed: {run.timing.error}' if run.timing.error else 'is ungraded.'}"
        elif run.timing.skill_loaded is False:
            yield f"The agent never loaded the skill in {run.id}, although it was told to."


def _notes_on_expectations(rows: Sequence[BenchmarkRow], pair: tuple[str, str] | None) -> Iterator[str]:
    results: dict[tuple[int | str, str], dict[str, list[bool]]] = {}
    for row in rows:
        for each in row.expectations:
            sides = results.setdefault((row.eval_id, each.text), {})
            sides.setdefault(row.configuration, []).append(each.passed)
    for (number, text), sides in results.items():
        about = f'eval {number}, "{one_line(text)}"'
        new, old = (set(sides.get(name, ())) for name in pair or ("", ""))
        if new and new == old and len(new) == 1:
            yield f"Never discriminates: {about} {'passes' if True in new else 'fails'} on both sides."
        elif (new, old) == ({False}, {True}):
            yield f"Worse with the skill: {about} passes only in the baseline."
        for name, passes in sides.items():
            if len(set(passes)) > 1:
                yield f"Flaky: {about} passes in {sum(passes)} of {len(passes)} runs of {name}."
