import json
import subprocess
from pathlib import Path

import pytest

from orchestrator.core.dispatch import Usage
from orchestrator.core.errors import Refused
from orchestrator.demo.model import Call as ToolCall
from orchestrator.demo.model import Reply, shell
from orchestrator.evals import bench
from orchestrator.evals.bench import header, presets, reports, scoring
from orchestrator.evals.eval_run import EvalOptions
from orchestrator.evals.jobs import EvalOutcome, ObservedCall
from tests.evals.samples import NARROW, chooser, labelled, load, make_skill, result_of, write_json

LOAD = ObservedCall(tool="skill", subject="s", skill="s")
GH = ObservedCall(tool="bash", subject="cd x && GH_PAGER= gh search repos")
WIKI = ObservedCall(tool="deepwiki_ask_question")
FETCH = ObservedCall(tool="webfetch", subject="https://github.com/a/b")


def scored(calls, text="", preset="intellisearch", tokens=10, query="q"):
    chosen = presets.load(preset, Path()) if isinstance(preset, str) else preset
    outcome = EvalOutcome(calls=calls, text=text, usage=Usage(input=tokens))
    return scoring.score(outcome, bench.BenchQuery(query=query), "s", "implicit", chosen, 5)


@pytest.mark.slow
def test_models_and_modes_side_by_side_then_a_regression(model, cli, tmp_path):
    skill = make_skill(tmp_path, triggers=labelled(["prune my roses"], ["a poem"]))

    def script(request):
        if request.model == "small" and request.prompt.startswith("/pruning "):
            return Reply(calls=[ToolCall("glob", {"pattern": f"*{request.turn}"})])
        return Reply("Use `secateurs`.") if request.results else chooser(request)

    model.script = script
    both = ("--model", "scripted/small", "--model", "scripted/large")
    found = result_of(
        cli("eval", "bench", "-s", skill, "-m", "both", *both, "--within", 2, "-b", "--json"), code=1
    )

    assert [(r["config"]["mode"], r["skillMetrics"]["loadRate"], len(r["failures"])) for r in found] == [
        *[("explicit", 0, 2), ("explicit", 1, 0)],
        *[("implicit", 1, 0)] * 2,
    ]
    assert found[0]["runs"][0]["earlyFailure"] and found[1]["runs"][0]["solutions"] == ["secateurs"]
    folder = next(tmp_path.glob("results/implicit-*-scripted-large"))
    assert {str(path.relative_to(folder)) for path in folder.rglob("*.json")} == {
        "run-1/run-metrics.json",
        "token-metrics.json",
        "consistency-report.json",
    }
    billed = [r.billed for r in model.requests if (r.model, r.prompt) == ("large", "prune my roses")]
    averages = json.loads((folder / "token-metrics.json").read_text())["averages"]
    assert averages["totalTokens"] == sum(map(sum, billed))

    (skill / "SKILL.md").write_text((skill / "SKILL.md").read_text().replace(NARROW, "Gardening."))
    (tmp_path / "results/mine.txt").touch()
    subprocess.run(["git", "init", "--quiet"], cwd=tmp_path, check=True)
    assert (
        subprocess.check_output(["git", "ls-files", "-o", "--exclude-standard", "results"], cwd=tmp_path)
        == b"results/mine.txt\n"
    )
    worse = cli("eval", "bench", "-s", skill, "-m", "implicit", "--within", 2, "-v")
    assert "another model" not in worse.stderr and "±" not in worse.stdout
    assert worse.returncode == 1 and "Regression: the load rate fell from 1.00 to 0.00." in worse.stdout
    shown = cli("eval", "bench", "--show-results")
    assert shown.returncode == 0 and shown.stdout.count("FAIL") == 2

    good = (baseline := tmp_path / "baseline/implicit-scripted-small.json").read_text()
    assert cli("eval", "bench", "-s", skill, "-m", "implicit", "-b").returncode == 1
    assert baseline.read_text() == good

    baseline.unlink()
    baseline.with_stem("implicit-scripted-large").rename(baseline.with_stem("implicit"))
    other = cli("eval", "bench", "-s", skill, "-m", "implicit", "--within", 2)
    assert "measured on another model, scripted/large" in other.stderr and "Baseline's model" in other.stdout


@pytest.mark.parametrize("major", ["1"])  # the plugin is written for it
def test_a_plugin_brings_the_skill_and_a_preset_scores_it(model, tmp_path):
    """Through the Python API. The installed twin must not be the one that is measured."""
    make_skill(tmp_path / ".opencode/skills", description="A twin.")
    brought = json.dumps(str(make_skill(tmp_path / "brought").parent))
    hook = f"async (config) => void config.skills.paths.push({brought})"
    (tmp_path / "plugin.js").write_text(
        f"export default {{ id: 'p', server: async () => ({{ config: {hook} }}) }}"
    )
    weights = {"skillLoaded": 0.5, "toolsUsed": [{"pattern": "echo", "weight": 0.5}]}
    rules = [{"rule": "no_listing", "pattern": "ls", "impact": -0.25}]
    write_json(
        tmp_path / ".skillful/presets/mine.json",
        {"name": "mine", "scoring": {"weights": weights, "violations": rules}},
    )
    steps = [load("pruning"), Reply(calls=[shell("echo cut")]), Reply(calls=[shell("ls")]), Reply("Done.")]
    model.script = lambda request: steps[request.turn]
    asked = bench.Bench(
        "pruning", [bench.BenchQuery(query="prune")], "./plugin.js", preset="mine", command="/go"
    )

    (report,) = bench.run(asked, EvalOptions(tmp_path))

    assert (report.workflow_compliance.average_score, report.tool_call_f1, report.passed) == (
        0.75,
        0.6667,
        True,
    )
    assert model.requests[0].prompt == "/go prune" and NARROW in model.requests[0].system


@pytest.mark.parametrize(
    ("calls", "score", "f1"),
    [
        ((LOAD, GH, WIKI), 1, 1),
        ((LOAD, GH, WIKI, FETCH), 0.8, 0.8),
        ((LOAD, ObservedCall(tool="bash", subject="echo through gh; ghostscript")), 0.5, 0),
        ((GH,), 0.45, 0.6667),
        ((FETCH, FETCH), 0, 0),
    ],
)
def test_violations_are_subtracted(calls, score, f1):
    run = scored(calls)
    assert (run.workflow_compliance.score, run.tool_call_f1) == (score, f1)


def test_the_default_preset_minds_late_loads_and_circles():
    run = scored((*[GH] * 5, LOAD), preset="default")
    assert [each.rule for each in run.workflow_compliance.violations] == ["late_load", "repeated_call"]
    assert run.workflow_compliance.score == 0.6


def test_consistency_is_between_runs_of_one_query():
    texts = {"q": ["github.com/a/b. And `c/d`", "**A/B**"], "other": ["`e/f`", "`e/f`"], "none": ["", ""]}
    runs = [scored((GH, LOAD), text, query=query) for query, some in texts.items() for text in some]
    report = reports.summarise(runs, reports.BenchSetting(), 5)
    assert (report.consistency.jaccard_score, report.consistency.level) == (0.75, "HIGH")
    assert report.consistency.common_solutions == ["a/b", "e/f"]
    assert {calls: rate.value for calls, rate in report.loaded_within.items()} == {1: 0, 3: 1, 5: 1}
    assert reports.summarise(runs[:1], reports.BenchSetting(), 5).consistency.level is None


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({"workflow_score": 0.8, "avg_tokens": 1500}, None),
        ({"workflow_score": 0.79}, "workflow score fell"),
        ({"avg_tokens": 1501}, "tokens rose"),
        ({"search_success_rate": 0.8}, "success rate fell"),
        ({"solutions_found": 2}, "solutions"),
    ],
)
def test_the_other_tools_baseline_is_judged_by_its_own_tolerances(tmp_path, change, fault):
    metrics = {
        "skillLoaded": True,
        "workflowScore": 0.9,
        "avgTokens": 1000,
        "solutionsFound": 4,
        "searchSuccessRate": 1,
    }
    old = {
        "version": 1,
        "config": {"runs": 3, "model": None},
        "metrics": metrics,
        "thresholds": {"maxTokenIncrease": 500},
    }
    write_json(tmp_path / "baseline/explicit.json", old)
    baseline = reports.read_baseline(tmp_path, reports.BenchSetting(mode="explicit", model="p/m", skill="s"))
    limits = presets.load("intellisearch", tmp_path).scoring.thresholds
    found = list(reports.failures(baseline.metrics.model_copy(update=change), limits, baseline))
    assert [fault in each for each in found] == ([True] if fault else [])


def test_a_baseline_of_something_else_is_refused(tmp_path):
    metrics = {"skillLoaded": True, "workflowScore": 1, "avgTokens": 1}
    write_json(tmp_path / "baseline/explicit.json", {"config": {"skill": "other"}, "metrics": metrics})
    with pytest.raises(Refused, match="another skill"):
        reports.read_baseline(tmp_path, reports.BenchSetting(mode="explicit", skill="s"))


@pytest.mark.parametrize(
    ("scoring", "fault"),
    [
        ({"weights": {"skillLoaded": 1, "toolUsed": []}}, "toolUsed"),
        ({"weights": {"skillLoaded": 1, "toolsUsed": [{"pattern": "(", "weight": 1}]}}, "regular expression"),
        ({"weights": {"skillLoaded": 1}, "violations": [{"rule": "no_wbfetch", "impact": -1}]}, "no_wbfetch"),
        ({"weights": {"skillLoaded": 1}, "thresholds": {"minSolutionsFound": 1}}, "solutionExtraction"),
    ],
)
def test_a_preset_that_could_not_work_is_refused(tmp_path, scoring, fault):
    write_json(tmp_path / "p.json", {"name": "p", "scoring": scoring})
    with pytest.raises(Refused, match=fault):
        presets.load("p.json", tmp_path)


@pytest.mark.parametrize(
    ("name", "text", "wanted"),
    [
        ("q.txt", "one\r\n\r\ntwo\r\n", ["one", "two"]),
        ("q.md", "one\n\ntwo\n", ["one\n\ntwo"]),
        ("q.json", '["one", {"query": "no", "should_trigger": false}, {"query": "two"}]', ["one", "two"]),
    ],
)
def test_query_files(tmp_path, name, text, wanted):
    (tmp_path / name).write_bytes(text.encode())
    assert [each.query for each in scoring.read_queries(tmp_path / name)] == wanted


def test_front_matter_score():
    good = "Plan how to prune roses and hedges. Use when a shrub is overgrown or flowers badly."
    assert header.score(f"---\nname: pruning\ndescription: {good}\n---\n").score == 1
    assert header.score("---\nname: pruning\ndescription: I can prune.\n---\n").score == 0.4
    assert header.score("---\nname: My Skill\n---\n").score == 0
