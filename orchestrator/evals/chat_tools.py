"""The fourteen `skill_*` tools of opencode-skill-creator, under their names and argument names.

Paths are relative to the folder that `run` is given.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from orchestrator.evals import actions, benchmark, documents, library, optimize, review, viewer, workspace
from orchestrator.evals.eval_run import EvalOptions
from orchestrator.evals.review import ReviewSource
from orchestrator.evals.subject import SkillUnderTest
from orchestrator.evals.trigger import TriggerSettings
from orchestrator.opencode import frontmatter
from orchestrator.opencode.tools import DEFAULT_AGENT
from orchestrator.skills import validation
from orchestrator.system import files

A = TypeVar("A", bound=BaseModel)


@dataclass(frozen=True)
class EvalTool(Generic[A]):
    """One chat tool: its description, its arguments and the function that performs it."""

    description: str
    arguments: type[A]
    act: Callable[[A, Path], object]

    def run(self, arguments: A, folder: Path) -> str:

        result = self.act(arguments, folder)
        return result if isinstance(result, str) else documents.dumps(result)


TOOLS: dict[str, EvalTool[Any]] = {}


def _tool(function: Callable[[A, Path], object]) -> Callable[[A, Path], object]:
    assert function.__doc__
    arguments = next(iter(function.__annotations__.values()))
    TOOLS[function.__name__] = EvalTool(" ".join(function.__doc__.split()), arguments, function)
    return function


class _NoArguments(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True, allow_inf_nan=False)


class _SkillArguments(_NoArguments):
    skillPath: str = Field(description="The skill's folder")


class _EvalArguments(_SkillArguments):
    evalSetPath: str = Field(description="JSON: [{query, should_trigger}]")
    descriptionOverride: str | None = None
    numWorkers: int = Field(default=10, ge=1, le=256)
    timeout: float = Field(default=300, ge=1, description="Seconds for one run")
    runsPerQuery: int = Field(default=3, ge=1, le=1000)
    triggerThreshold: float = Field(default=0.5, gt=0, le=1)
    triggerOnly: bool = Field(default=True, description="End a run when the skill loads")
    model: str | None = Field(default=None, description="provider/model")
    agent: str = DEFAULT_AGENT


class _OptimizeArguments(_EvalArguments):
    maxIterations: int = Field(default=5, ge=1, le=50)
    holdout: float = Field(default=0.4, ge=0, lt=1)
    liveReportPath: str | None = None
    logDir: str | None = None


class _ImproveArguments(_SkillArguments):
    evalResultsPath: str = Field(description="A file with skill_eval's result")
    historyPath: str | None = None
    model: str | None = None
    logDir: str | None = None
    iteration: int = Field(default=1, ge=0)


class _AggregateArguments(_NoArguments):
    benchmarkDir: str
    skillName: str | None = None
    skillPath: str | None = None
    outputPath: str | None = None
    markdownPath: str | None = None


class _ReportArguments(_NoArguments):
    dataPath: str = Field(description="A file with skill_optimize_loop's result")
    outputPath: str
    skillName: str | None = None
    autoRefresh: bool = False


class _ReviewArguments(_NoArguments):
    workspace: str
    skillName: str | None = None
    previousWorkspace: str | None = None
    benchmarkPath: str | None = None
    allowPartial: bool = False


class _ServeArguments(_ReviewArguments):
    port: int | None = Field(default=None, ge=0, le=65535)


class _ExportArguments(_ReviewArguments):
    outputPath: str


class _StopArguments(_NoArguments):
    workspace: str | None = Field(default=None, description="Default: every viewer")


class _AddGoldArguments(_NoArguments):
    skillName: str = Field(min_length=1, max_length=200)
    description: str = Field(min_length=1, max_length=4000)
    passRate: float = Field(ge=0, le=1)
    notes: str = Field(default="", max_length=4000)


class _RemoveGoldArguments(_NoArguments):
    id: str


@_tool
def skill_validate(given: _SkillArguments, folder: Path) -> object:
    """Check that a skill loads in OpenCode and meets the Agent Skills spec."""

    path = _path(folder, given.skillPath)
    report = validation.check(str(path / frontmatter.FILE_NAME if path.is_dir() else path), strict=True)
    return {"valid": report.passes, "message": "\n".join(map(str, report.problems)) or "The skill is valid."}


@_tool
def skill_parse(given: _SkillArguments, folder: Path) -> object:
    """Read a skill's name, description and whole SKILL.md."""

    skill = _subject(given, folder).skill
    text = frontmatter.read_text(skill.path)
    return {"name": skill.name, "description": skill.description, "content": text, "contentLength": len(text)}


@_tool
def skill_eval(given: _EvalArguments, folder: Path) -> object:
    """Measure which queries make a model load a skill. Spends model calls."""

    source, (settings, options) = _path(folder, given.evalSetPath), _trigger_settings(given, folder)
    return actions.measure(_subject(given, folder), source, settings, options, given.descriptionOverride)


@_tool
def skill_improve_description(given: _ImproveArguments, folder: Path) -> object:
    """Propose a description from the failures in skill_eval's result. Changes no skill."""

    results, history = _path(folder, given.evalResultsPath), _optional_path(folder, given.historyPath)
    description = actions.improve(
        _subject(given, folder), results, history, EvalOptions(folder, judge=given.model)
    )
    proposal = {"description": description, "charCount": len(description)}
    if logs := _optional_path(folder, given.logDir):
        documents.write(logs / f"improve_iter_{given.iteration}.json", proposal)
    return proposal


@_tool
def skill_optimize_loop(given: _OptimizeArguments, folder: Path) -> object:
    """Measure and rewrite a description in turn, and pick the best on held-out queries. Spends model calls,
    and changes no skill."""

    (settings, options), logs = _trigger_settings(given, folder), _optional_path(folder, given.logDir)
    return actions.optimize(
        _subject(given, folder),
        _path(folder, given.evalSetPath),
        settings,
        optimize.SearchSettings(given.maxIterations, given.holdout),
        options,
        given.descriptionOverride,
        output=logs / "optimize.json" if logs else None,
        report=_optional_path(folder, given.liveReportPath),
    )


@_tool
def skill_aggregate_benchmark(given: _AggregateArguments, folder: Path) -> object:
    """Sum a workspace's graded runs up in benchmark.json and benchmark.md."""

    iteration = workspace.read(_path(folder, given.benchmarkDir))
    path = _optional_path(folder, given.outputPath) or iteration.folder / benchmark.FILE_NAME
    markdown = _optional_path(folder, given.markdownPath) or path.with_suffix(".md")
    made = benchmark.write(benchmark.compute(iteration, given.skillName, given.skillPath), path, markdown)
    return {
        "benchmarkJsonPath": path,
        "benchmarkMdPath": markdown,
        "summary": made.run_summary,
        "notes": made.notes,
    }


@_tool
def skill_generate_report(given: _ReportArguments, folder: Path) -> object:
    """Write the HTML report of an optimisation."""

    page = optimize.report_page(
        optimize.read(_path(folder, given.dataPath)), given.skillName, given.autoRefresh
    )
    files.write_text(path := _path(folder, given.outputPath), page)
    return {"reportPath": path}


@_tool
def skill_serve_review(given: _ServeArguments, folder: Path) -> object:
    """Serve a workspace's outputs and grades on this machine, for the user to read and give feedback on."""

    shown = _review(given, folder)
    return {
        "url": viewer.start(shown, shown.folder, given.port),
        "feedbackPath": shown.folder / "feedback.json",
    }


@_tool
def skill_stop_review(given: _StopArguments, folder: Path) -> object:
    """End review viewers."""

    return {"stopped": viewer.stop(_optional_path(folder, given.workspace))}


@_tool
def skill_export_static_review(given: _ExportArguments, folder: Path) -> object:
    """Write a workspace's review as one HTML file."""

    path = _path(folder, given.outputPath)
    files.write_text(path, review.page(_review(given, folder), served=False))
    return {"outputPath": path}


@_tool
def skill_add_gold_standard(given: _AddGoldArguments, folder: Path) -> object:
    """Keep a description that scored well, as an example for later rewrites."""

    entry = library.LibraryEntry.model_validate(given.model_dump())
    if library.add(entry):
        return entry
    return f"Not kept: the library is full of {library.SIZE} that scored as well."


@_tool
def skill_list_gold_standards(given: _NoArguments, folder: Path) -> object:
    """List the kept descriptions, the best first."""

    return library.entries()


@_tool
def skill_remove_gold_standard(given: _RemoveGoldArguments, folder: Path) -> object:
    """Remove a kept description."""

    library.remove(given.id)
    return {"removed": True}


@_tool
def skill_get_gold_advice(given: _NoArguments, folder: Path) -> object:
    """The five best kept descriptions, as examples to write from."""

    return "\n".join(f"- {each}" for each in library.examples()) or "No description has been kept yet."


def _path(folder: Path, path: str) -> Path:

    return folder / Path(path).expanduser()


def _optional_path(folder: Path, path: str | None) -> Path | None:
    return _path(folder, path) if path else None


def _subject(given: _SkillArguments, folder: Path) -> SkillUnderTest:

    return SkillUnderTest.find(given.skillPath, folder)


def _trigger_settings(given: _EvalArguments, folder: Path) -> tuple[TriggerSettings, EvalOptions]:

    settings = TriggerSettings(
        given.runsPerQuery, given.triggerThreshold, given.agent, given.timeout, stop_early=given.triggerOnly
    )
    return settings, EvalOptions(folder, [given.model] if given.model else [], jobs=given.numWorkers)


def _review(given: _ReviewArguments, folder: Path) -> ReviewSource:

    previous, summary = (
        _optional_path(folder, given.previousWorkspace),
        _optional_path(folder, given.benchmarkPath),
    )
    return review.prepare(
        _path(folder, given.workspace), given.skillName, previous, summary, given.allowPartial
    )
