"""`orchestrate eval bench`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from orchestrator.cli import evals_options
from orchestrator.cli.evals_options import FILE, FOLDER
from orchestrator.cli.output import json_option, say
from orchestrator.core.text import count, one_line
from orchestrator.evals import bench
from orchestrator.evals.bench import Report
from orchestrator.evals.bench.presets import available, load
from orchestrator.views import columns


@click.command("bench")
@click.argument("named", required=False, metavar="[SKILL]")
@click.option("-s", "--skill", metavar="SKILL", help="Its folder or name.")
@click.option(
    "-p", "--plugin", metavar="PACKAGE|PATH", help="An OpenCode plugin to load. It runs unconfined."
)
@click.option(
    "-m",
    "--mode",
    type=click.Choice(["explicit", "implicit", "both"], case_sensitive=False),
    default="explicit",
    help="Explicit, the default, puts /SKILL before each query.",
)
@click.option("--queries", type=FILE, help="JSON, .txt or .md. Default: the skill's evals/triggers.json.")
@evals_options.runs_option(1, "query")
@click.option("--model", multiple=True, metavar="PROVIDER/MODEL", help="Repeat it to compare models.")
@click.option("--preset", default="default", metavar="NAME|FILE", help="How runs are scored.")
@click.option("--presets", is_flag=True, help="List the presets.")
@click.option(
    "--within", type=click.IntRange(1), default=5, help="Tool calls in which it should load. Default: 5."
)
@click.option("--command", help="Explicit mode's slash command. Default: the skill's name.")
@click.option("-b", "--set-baseline", is_flag=True, help="Keep these results to compare later ones with.")
@click.option("--show-results", is_flag=True, help="Show the latest results, and run nothing.")
@click.option("--dir", "root", type=FOLDER, default=".", help="Holds results/ and baseline/. Default: here.")
@click.option("-v", "--verbose", is_flag=True, help="Show each run.")
@evals_options.timeout_option(None)
@evals_options.agent_option
@evals_options.alone_option
@evals_options.yes_option
@evals_options.eval_run_options
@json_option
def bench_command(
    named: str | None,
    skill: str | None,
    mode: str,
    presets: bool,
    show_results: bool,
    verbose: bool,
    json: bool,
    **given: Any,
) -> int:
    """Score how agents find and follow a skill.

    It exits 1 where a threshold is missed, or a figure is worse than the baseline's.

    \b
    Examples:
      orchestrate eval bench -s ./my-skill -m both -r 3 --set-baseline
      orchestrate eval bench -s ./my-skill --model p/small --model p/large
    """

    if presets:
        found = {name: load(name, Path.cwd()) for name in available(Path.cwd())}
        rows = [[name, preset.description] for name, preset in found.items()]
        say(evals_options.in_json(found) if json else columns.table(rows))
        return 0
    if show_results:
        reports = bench.latest(given["root"])
    elif bool(named) == bool(skill):
        raise click.UsageError("Name one skill, with --skill.")
    else:
        options = evals_options.options(given)
        modes: Any = ("explicit", "implicit") if mode == "both" else (mode,)
        reports = bench.run(bench.Bench(skill or named or "", modes=modes, **given), options)
    say(evals_options.in_json(reports) if json else _summary(reports, verbose))
    return int(not show_results and not all(report.passed for report in reports))


def _summary(reports: Sequence[Report], verbose: bool) -> str:
    figures = [_figures(report) for report in reports]
    titles = dict.fromkeys(title for each in figures for title in each)
    lines = [columns.table([[title, *(each.get(title, "") for each in figures)] for title in titles])]
    if (frontmatter := reports[-1].frontmatter) is not None:
        lines.append("; ".join([f"\nFront matter {frontmatter.score:.2f}", *frontmatter.failed]) + ".")
    for report in reports:
        remarks = [
            *report.failures,
            *(f"{each.rule}: {count(each.count, 'run')}" for each in report.workflow_compliance.violations),
            *(f"Failed, and not counted: {error}" for error in dict.fromkeys(report.errors)),
        ]
        for run in report.runs if verbose else ():
            loaded = "loaded" if run.skill_loaded else "not loaded"
            about = f"{run.workflow_compliance.score:.2f}, {loaded}, {run.total_tokens:,} tokens"
            remarks.append(f"{about}, [{', '.join(run.tools_used)}]: {one_line(run.query, 60)}")
            remarks += [f"… {each.rule}: {each.detail}" for each in run.workflow_compliance.violations]
        if remarks:
            lines += [f"\n{report.config.mode} {one_line(report.config.model or '')}".rstrip() + ":"]
            lines += [f"  {one_line(remark, 400)}" for remark in remarks]
    return "\n".join(lines)


def _figures(report: Report) -> dict[str, str]:
    metrics, baseline, consistency = report.metrics, report.baseline, report.consistency
    jaccard = consistency.jaccard_score
    return {
        "Mode": report.config.mode or "",
        "Model": report.config.model or "",
        **({"Baseline's model": report.baseline_model or ""} if report.baseline_warning else {}),
        "Loaded": f"{report.skill_metrics.loaded_count}/{report.run_count}",
        **{f"Within {count(calls, 'call')}": str(rate) for calls, rate in report.loaded_within.items()},
        "Workflow score": f"{metrics.workflow_score:.2f}"
        + (f" (was {baseline.workflow_score:.2f})" if baseline else ""),
        "Tool-call F1": "-" if report.tool_call_f1 is None else f"{report.tool_call_f1:.2f}",
        "Consistency": "-" if jaccard is None else f"{jaccard:.2f} {consistency.level}",
        "Solutions": f"{metrics.solutions_found:.1f}",
        "Tokens": f"{metrics.avg_tokens:,.0f}"
        + (f" ± {report.token_metrics.std_dev:,.0f}" if report.run_count > 1 else "")
        + (f" (was {baseline.avg_tokens:,.0f})" if baseline else ""),
        # Another tool's results hold no verdict.
        "Result": "-" if not report.config.skill else "pass" if report.passed else "FAIL",
    }
