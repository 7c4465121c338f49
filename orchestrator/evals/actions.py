"""The eval commands that the terminal and the chat tools share, from reading their input to writing results."""

from collections.abc import Sequence
from pathlib import Path

from orchestrator.core.errors import Refused
from orchestrator.core.text import count, one_line
from orchestrator.evals import documents, drafts, eval_run, queries, trigger
from orchestrator.evals import optimize as optimizer
from orchestrator.evals.eval_run import EvalOptions
from orchestrator.evals.queries import Query
from orchestrator.evals.subject import SkillUnderTest
from orchestrator.system import files


def measure(
    subject: SkillUnderTest,
    source: Path | None,
    settings: trigger.TriggerSettings,
    options: EvalOptions,
    description: str | None = None,
    output: Path | None = None,
) -> trigger.TriggerResult:
    listed = _queries(subject, source)
    size = count(len(listed) * settings.runs, "run")
    with eval_run.opened("trigger", str(subject.skill.folder), options, size) as running:
        result = trigger.measure(running, subject, listed, settings, description)
        if output:
            documents.write(output, result)
    return result


def improve(
    subject: SkillUnderTest, results: Path, history: Path | None, options: EvalOptions, examples: bool = True
) -> str:
    measured = trigger.read(results)
    if measured.skill_name != subject.name:
        raise Refused(
            f"{results} is about {one_line(measured.skill_name)}, not {one_line(subject.name)}. "
            "Run `orchestrate eval trigger` on this skill."
        )
    drafts.require_failures(measured.results)  # before OpenCode is started
    attempts = drafts.read_history(history) if history else []
    with eval_run.opened("improve", str(subject.skill.folder), options, "1 rewrite") as running:
        return drafts.improve(running, subject, measured.description, measured.results, attempts, examples)


def optimize(
    subject: SkillUnderTest,
    source: Path | None,
    settings: trigger.TriggerSettings,
    search: optimizer.SearchSettings,
    options: EvalOptions,
    description: str | None,
    output: Path | None,
    report: Path | None,
) -> optimizer.OptimizeResult:
    """`output` and `report` are written after every iteration."""

    def write_so_far(result: optimizer.OptimizeResult) -> None:
        if output:
            documents.write(output, result)
        if report:
            files.write_text(
                report, optimizer.report_page(result, refresh=result.exit_reason == "in_progress")
            )

    listed = _queries(subject, source)
    size = (
        f"up to {count(search.iterations, 'iteration')} of {count(len(listed) * settings.runs, 'run')} each"
    )
    with eval_run.opened("optimize", str(subject.skill.folder), options, size) as running:
        return optimizer.optimize(running, subject, listed, settings, search, description, write_so_far)


def _queries(subject: SkillUnderTest, source: Path | None) -> Sequence[Query]:
    return queries.read(source or queries.default_path(subject.skill.folder))
