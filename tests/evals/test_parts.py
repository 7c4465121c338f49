"""What needs no model: statistics, splits, readers, jobs and the library."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter, ValidationError

from orchestrator.core.errors import Refused
from orchestrator.evals import descriptions, jobs, library, optimize, queries, stats, tasks, trigger
from orchestrator.evals.chat_tools import TOOLS
from orchestrator.evals.jobs import EvalFile, EvalJob, EvalOutcome, ObservedCall, Trial
from orchestrator.evals.queries import Query
from orchestrator.evals.subject import SkillUnderTest
from orchestrator.opencode import frontmatter
from orchestrator.system import app_folders
from tests.evals.samples import NARROW, labelled, make_run, make_skill, write_json

LOADED, MISSED, ERRED = (
    EvalOutcome(calls=[ObservedCall(tool="skill", skill="s")]),
    EvalOutcome(),
    EvalOutcome(error="down"),
)


def judged(*outcomes, should=True, query="q"):
    return trigger.judge(Query(query=query, should_trigger=should), outcomes, "s", 0.5)


def test_intervals_match_published_values():
    assert (stats.rate(81, 263).low, stats.rate(81, 263).high) == (0.2553, 0.3662)  # Newcombe 1998
    assert (stats.rate(0, 20).low, stats.rate(0, 20).high) == (0, 0.1611)
    assert stats.margin([0, 1] * 8) == pytest.approx(2.131 * 0.5164 / 4, abs=0.001)


@given(st.integers(1, 5000).flatmap(lambda of: st.tuples(st.integers(0, of), st.just(of))))
def test_an_interval_holds_its_rate_and_narrows_with_more_runs(counts):
    rate, more = stats.rate(*counts), stats.rate(*(4 * each for each in counts))
    assert 0 <= rate.low <= more.low <= rate.value <= more.high <= rate.high <= 1


@given(st.lists(st.sampled_from([LOADED, MISSED]), min_size=1), st.integers(1, 9), st.booleans())
def test_errors_change_no_rate_and_no_verdict(outcomes, errors, should):
    clean, erring = judged(*outcomes, should=should), judged(*outcomes, *[ERRED] * errors, should=should)
    assert (clean.trigger_rate, clean.interval, clean.passed) == (
        erring.trigger_rate,
        erring.interval,
        erring.passed,
    )


def test_precision_and_recall():
    results = [judged(LOADED), judged(MISSED), judged(MISSED), judged(LOADED, should=False), judged(ERRED)]
    summary = trigger.summarise([*results, judged(MISSED, should=False), judged(ERRED, should=False)])
    assert (summary.precision.hits, summary.precision.of, summary.recall.hits, summary.recall.of) == (
        1,
        2,
        1,
        3,
    )
    assert (summary.passed, summary.failed, summary.undecided) == (2, 3, 2)


@given(
    st.lists(st.booleans(), min_size=1, max_size=60), st.floats(0.01, 0.99), st.randoms(use_true_random=False)
)
def test_a_split_is_stratified_and_ignores_the_files_order(labels, holdout, shuffler):
    listed = [Query(query=f"q{n}", should_trigger=label) for n, label in enumerate(labels)]
    train, test = queries.split(listed, holdout)
    assert sorted(train + test, key=listed.index) == listed
    for kind in (True, False):
        size, held = labels.count(kind), sum(each.should_trigger == kind for each in test)
        assert 0 < held < size and abs(held - size * holdout) <= 1 if size > 1 else held == 0
    assert set(queries.split(shuffler.sample(listed, len(listed)), holdout)[1]) == set(test)


def test_the_best_is_chosen_by_test_score_and_not_by_luck_with_errors():
    def iteration(number, train, *test):
        results = [judged(each, query=f"t{n}") for n, each in enumerate(test)]
        return optimize.OptimizeIteration.of(number, f"d{number}", [judged(train)], results)

    def why(*results, best=None):
        history = [iteration(n, *each) for n, each in enumerate(results, 1)]
        texts = {
            "original_description": "d1",
            "best_description": best or optimize.choose(history).description,
        }
        return optimize.why_best(optimize.OptimizeResult(**texts, best_score="", history=history))

    assert "1 is the best because it passes more test" in why(
        (MISSED, LOADED, LOADED), (LOADED, LOADED, MISSED)
    )
    assert "2 is the best because it passes more training" in why((MISSED, LOADED), (LOADED, LOADED))
    assert why((LOADED, LOADED, ERRED), (LOADED, LOADED, LOADED)) == (
        "Iteration 1 is the best because it passes as many queries as iteration 2, and a tie goes to the earlier "
        "one. The comparison leaves out 1 query that errors left undecided in some iteration."
    )
    assert "by its own rule" in why((LOADED, LOADED), (LOADED, LOADED), best="d2")


@pytest.mark.parametrize(
    "entry",
    [
        "description: Old: with a colon\n",
        "description: >-\n  Folded\n\n  twice\n",
        "description:\n  On the next line\n\n",
        '"description": "Quoted,\n  and wrapped" # why\n',
        "",
    ],
)
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_only_the_description_is_replaced(entry, end):
    text = f"---\nname: a\n{entry}# kept\nmetadata:\n  description: inner\n---\ndescription: body\n".replace(
        "\n", end
    )
    changed = descriptions.replaced(text, 'Say "no": #1 \\ {x}')
    assert frontmatter.parse(changed).description == 'Say "no": #1 \\ {x}'
    assert changed.endswith(text[text.index("# kept") :]) and changed.count("\r") in (0, changed.count("\n"))


@given(st.text(st.characters(exclude_categories=["C", "Zl", "Zp"]), min_size=1, max_size=40))
def test_any_description_reads_back_as_written(description):
    changed = descriptions.replaced("---\nname: a\ndescription: b\n---\nBody\n", description)
    assert frontmatter.parse(changed).description == description


def test_a_description_that_was_edited_meanwhile_is_left(tmp_path):
    skill = SkillUnderTest.find(make_skill(tmp_path), tmp_path).skill
    make_skill(tmp_path, description="My own edit.")
    with pytest.raises(Refused, match="edited meanwhile"):
        descriptions.apply(skill, "New.")
    assert "My own edit." in skill.path.read_text()


def test_the_keys_of_outcomes_stored_by_the_first_release_still_match():
    skill = jobs.SkillCopy(name="s", folder="s", files=(EvalFile(path="SKILL.md", content=b"x"),))
    trial = Trial(model="p/m", prompt="q", skill="s", patience=3, skill_set=jobs.SkillSet(skills=(skill,)))
    assert trial.key == "18451f84d024837133cdaa7f31eb40d8"
    assert jobs.RoleJob(model="p/m", role="grader", facts={"a": 1}).key == "8d2d418203097e0eae0ccbbc4bff52f9"


def test_a_job_survives_json_and_its_key_follows_the_work(tmp_path):
    skill = make_skill(tmp_path, triggers=[])
    (skill / "logo.png").write_bytes(bytes(range(256)))
    subject = SkillUnderTest.find(skill, tmp_path)
    trial = Trial(
        model="p/m", prompt="é", skill="pruning", skill_set=subject.skill_set(), hidden=subject.hidden()
    )
    sent = TypeAdapter(EvalJob).validate_json(trial.model_dump_json())
    assert sent.skill_set.skills == trial.skill_set.skills
    assert [file.path for file in sent.skill_set.skills[0].files] == ["SKILL.md", "logo.png"]
    assert sent.key == trial.key == trial.model_copy(update={"hidden": ()}).key
    changes = [{"repeat": 1}, {"model": "p/n"}, {"prompt": "e"}, {"skill_set": subject.skill_set("Another.")}]
    assert len({trial.key, *(trial.model_copy(update=change).key for change in changes)}) == 5
    with pytest.raises(ValidationError):
        EvalFile(path="a/../../b", content=b"")


def test_a_bundled_skill_meets_its_siblings_with_its_fragments_filled_in(tmp_path):
    for folder in app_folders.bundled("skills").iterdir():
        assert {each.should_trigger for each in queries.read(queries.default_path(folder))} == {True, False}
        copy = SkillUnderTest.find(folder.name, tmp_path).copy()
        assert not any(b"<!-- include:" in file.content for file in copy.files if file.path == "SKILL.md")
    assert len(SkillUnderTest.find("writing-skills", tmp_path).skill_set().skills) == len(
        list(folder.parent.iterdir())
    )


@pytest.mark.parametrize(
    ("value", "fault"),
    [
        ([], "at least 1"),
        ([{"query": " ", "should_trigger": True}], "item 1, `query`"),
        ([{"query": "a"}], "`should_trigger`"),
        ([*labelled(["a"]), *labelled(no=["a "])], "both true and false"),
        (labelled(["\ud800"]), "surrogate"),
    ],
)
def test_bad_queries_are_refused(tmp_path, value, fault):
    with pytest.raises(Refused, match=fault):
        queries.read(write_json(tmp_path / "q.json", value))


@pytest.mark.parametrize(
    ("evals", "fault"),
    [
        ([{"prompt": "p"}], "no `expectations`"),
        ([{"id": 1, "prompt": "p", "expected_output": "x"}] * 2, "id of an earlier one"),
        *(
            ([{"prompt": "p", "expectations": ["x"], "files": [n]}], "outside")
            for n in ("../s", "/etc", "link")
        ),
        ([{"prompt": "p", "assertions": [{"text": "x"}], "files": ["gone"]}], "not in"),
    ],
)
def test_bad_task_evals_are_refused(tmp_path, evals, fault):
    skill = make_skill(tmp_path)
    (skill / "link").symlink_to(write_json(tmp_path / "s", "secret"))
    with pytest.raises(Refused, match=fault):
        tasks.inputs(tasks.read(write_json(tmp_path / "e.json", {"evals": evals}))[0], [skill])


@pytest.mark.parametrize(
    ("arguments", "code", "said"),
    [
        (["trigger", "prunin"], 1, "No skill is named prunin"),
        (["trigger", "./pruning"], 1, "orchestrate eval generate"),
        (["trigger", "pruning", "--threshold", "nan"], 2, "finite"),
        (["optimize", "writing-skills", "--apply"], 1, "bundled"),
        (["run", "pruning"], 1, "no task evals"),
        (["bench", "-s", "pruning", "--preset", "intelisearch"], 1, "Did you mean intellisearch"),
        (["bench", "--presets"], 0, "intellisearch"),
    ],
)
def test_commands_say_what_to_do_next(cli, tmp_path, arguments, code, said):
    make_skill(tmp_path)
    done = cli("eval", *arguments)
    assert done.returncode == code and said in done.stdout + done.stderr


def call(name, folder=Path(), **arguments):
    return TOOLS[name].run(TOOLS[name].arguments(**arguments), folder)


def test_the_library_keeps_the_best_fifty_and_what_it_does_not_know():
    theirs = [
        {"id": str(n), "skillName": f"s{n}", "description": "d", "passRate": n / 100, "tag": n}
        for n in range(1, 51)
    ]
    write_json(library.path(), theirs)

    assert "Not kept" in call("skill_add_gold_standard", skillName="poor", description="d", passRate=0)
    added = json.loads(call("skill_add_gold_standard", skillName="fine", description="Good.", passRate=1))
    kept = json.loads(library.path().read_text())
    assert (len(kept), kept[0], kept[-1]["tag"]) == (50, added, 2)
    assert call("skill_get_gold_advice").splitlines()[::4] == ["- fine (100%): Good.", "- s47 (47%): d"]
    call("skill_remove_gold_standard", id=added["id"])
    assert json.loads(call("skill_list_gold_standards")) == kept[1:]

    library.path().write_text("[{")
    with pytest.raises(Refused, match="not valid JSON"):
        call("skill_add_gold_standard", skillName="fine", description="Good.", passRate=1)
    assert library.path().read_text() == "[{"


def test_the_chat_tools_that_only_read_and_write_files(tmp_path):
    make_skill(tmp_path)
    make_run(tmp_path / "w/eval-1/with_skill", [1])
    assert json.loads(call("skill_validate", tmp_path, skillPath="pruning"))["valid"]
    assert not json.loads(call("skill_validate", tmp_path, skillPath="w"))["valid"]
    assert json.loads(call("skill_parse", tmp_path, skillPath="pruning"))["description"] == NARROW
    call("skill_aggregate_benchmark", tmp_path, benchmarkDir="w", skillName="named", markdownPath="b.md")
    assert "Benchmark of named" in (tmp_path / "b.md").read_text()
    call("skill_export_static_review", tmp_path, workspace="w", outputPath="r.html", allowPartial=True)
    assert "Seen 1" in (tmp_path / "r.html").read_text()
