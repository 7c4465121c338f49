"""Run every query in every mode on every model."""

import hashlib
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from orchestrator.core.errors import Misconfigured, Refused
from orchestrator.core.text import count, one_line
from orchestrator.evals import documents, eval_run, queries, subject
from orchestrator.evals.bench import header, presets, reports, scoring
from orchestrator.evals.bench.presets import Preset
from orchestrator.evals.bench.reports import Baseline, BenchSetting, Report
from orchestrator.evals.bench.scoring import BenchQuery, Mode
from orchestrator.evals.eval_run import EvalOptions
from orchestrator.evals.jobs import EvalOutcome, SkillSet, Trial
from orchestrator.evals.subject import SkillUnderTest
from orchestrator.opencode import frontmatter
from orchestrator.opencode.tools import DEFAULT_AGENT
from orchestrator.skills.catalog import Catalog


@dataclass(frozen=True)
class Bench:
    """What `eval bench` measures, and how."""

    skill: str | Path
    """Its folder or name. A plugin may bring it."""
    queries: Sequence[BenchQuery] | Path | None = None
    """Default: those in the skill's evals/triggers.json that should load it."""
    plugin: str | None = None
    """A package or a path. It runs unconfined, as it would in your own OpenCode."""
    modes: Sequence[Mode] = ("explicit",)
    runs: int = 1
    preset: Preset | str = "default"
    within: int = 5
    """The tool calls in which the skill should load. An explicit run ends if it does not."""
    command: str | None = None
    """The slash command of explicit mode. Default: the skill's name."""
    agent: str = DEFAULT_AGENT
    seconds: float | None = None
    alone: bool = False
    has_consent: bool = False
    root: Path = Path()
    """Holds `results/` and `baseline/`."""
    set_baseline: bool = False


def run(bench: Bench, options: EvalOptions | None = None) -> list[Report]:
    """One report for each mode and model. Raises an OrchestrateError if it cannot measure."""
    options = options or EvalOptions()
    folder, root = options.folder, options.folder / bench.root
    preset = presets.load(bench.preset, folder) if isinstance(bench.preset, str) else bench.preset
    name, tested, skill_set = _skills(bench, folder)
    questions, source = _queries(bench, tested, folder)
    plugins = (_plugin(bench.plugin, folder),) if bench.plugin else ()
    measured = documents.dumps([questions, preset.scoring.weights, preset.scoring.violations, bench.within])
    common = BenchSetting(
        runs=bench.runs,
        query_file=source,
        skill=name,
        preset=preset.name,
        digest=hashlib.sha256(measured.encode()).hexdigest()[:16],
    )
    asked = [(question, repeat) for repeat in range(bench.runs) for question in questions]
    size = f"{count(len(asked) * len(set(bench.modes)), 'run')} on each model"
    with eval_run.opened("bench", name, options, size, plugins) as running:
        cells = list(itertools.product(dict.fromkeys(bench.modes), running.models))
        settings = [common.model_copy(update={"mode": mode, "model": model}) for mode, model in cells]
        baselines = [None if bench.set_baseline else reports.read_baseline(root, each) for each in settings]
        slash = f"/{(bench.command or name).removeprefix('/')} "
        trials = [
            Trial(
                model=model,
                prompt=slash + question.query if mode == "explicit" else question.query,
                repeat=repeat,
                skill=name,
                skill_set=skill_set,
                plugins=plugins,
                agent=bench.agent,
                goal="answer",
                patience=bench.within if mode == "explicit" else None,
                seconds=bench.seconds,
                has_consent=bench.has_consent,
                hidden=(*(tested.hidden() if tested else ()), str(root / "results")),
            )
            for question, repeat in asked
            for mode, model in cells
        ]
        outcomes = running.run(trials, "Runs")
        found = []
        for index, (setting, baseline) in enumerate(zip(settings, baselines, strict=True)):
            results = list(
                zip((question for question, _ in asked), outcomes[index :: len(cells)], strict=True)
            )
            found.append(_report(bench, preset, setting, baseline, results, tested))
        several = len(running.models) > 1
        for report in found:
            if report.baseline_warning:
                running.tell(report.baseline_warning)
            running.tell(f"Written to {reports.write(root, report, several)}.")
        if bench.set_baseline and running.failed:
            raise Refused(
                "Some runs failed, so no baseline was set. The same command tries only those again."
            )
        if bench.set_baseline:
            for report in found:
                path = reports.baseline_path(root, report.config, several)
                running.tell(_set_baseline(path, report, preset))
    return found


def _set_baseline(path: Path, report: Report, preset: Preset) -> str:
    """Returns what to tell the user."""
    limits = preset.scoring.thresholds
    if path.exists() and any(reports.failures(report.metrics, limits, None)):
        return f"This run misses a minimum, so {path} is kept. Delete it to replace it."
    documents.write(
        path,
        Baseline(generated=report.generated, config=report.config, metrics=report.metrics, thresholds=limits),
    )
    return f"The baseline is now {path}."


def _report(
    bench: Bench,
    preset: Preset,
    setting: BenchSetting,
    baseline: Baseline | None,
    results: Sequence[tuple[BenchQuery, EvalOutcome]],
    tested: SkillUnderTest | None,
) -> Report:
    assert setting.skill and setting.mode
    errors = [one_line(outcome.error, 300) for _, outcome in results if outcome.error]
    if len(errors) == len(results):
        raise Refused(
            f"Every {setting.mode} run on {setting.model} failed: {errors[0]}\nFix that, and run it again."
        )
    runs = [
        scoring.score(outcome, question, setting.skill, setting.mode, preset, bench.within)
        for question, outcome in results
        if not outcome.error
    ]
    report = reports.summarise(runs, setting, bench.within)
    text = next((outcome.skill_text for _, outcome in results if outcome.skill_text), None)
    if tested and not text:
        text = frontmatter.read_text(tested.skill.path)
    return report.model_copy(
        update={
            "errors": errors,
            "frontmatter": header.score(text) if text else None,
            "baseline": baseline and baseline.metrics,
            "baseline_model": baseline and baseline.config.model,
            "failures": list(reports.failures(report.metrics, preset.scoring.thresholds, baseline)),
        }
    )


def _skills(bench: Bench, folder: Path) -> tuple[str, SkillUnderTest | None, SkillSet]:
    try:
        tested = SkillUnderTest.find(bench.skill, folder)
    except Refused:
        if not bench.plugin or not isinstance(bench.skill, str) or "/" in bench.skill:
            raise
        others = [] if bench.alone else subject.rivals(Catalog.discover(folder), bench.skill)
        return bench.skill, None, subject.to_skill_set(map(subject.shortened_copy, others))
    return tested.name, tested, tested.skill_set(alone=bench.alone)


def _queries(
    bench: Bench, tested: SkillUnderTest | None, folder: Path
) -> tuple[list[BenchQuery], str | None]:
    if bench.queries and not isinstance(bench.queries, Path):
        return list(bench.queries), None
    if isinstance(bench.queries, Path):
        return scoring.read_queries(folder / bench.queries), str(bench.queries)
    if tested and (path := queries.default_path(tested.skill.folder)).exists():
        return scoring.read_queries(path), f"evals/{path.name}"
    raise Refused(
        "The skill has no evals/triggers.json. Give --queries FILE, or run `orchestrate eval generate SKILL`."
    )


def _plugin(given: str, folder: Path) -> str:
    path = (folder / Path(given).expanduser()).resolve()
    if path.exists():
        return path.as_uri()
    if given.startswith((".", "/", "~")):
        raise Misconfigured(f"There is no plugin at {path}. Give its file or folder, or a package's name.")
    return given
