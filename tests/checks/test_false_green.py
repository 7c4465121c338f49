"""Ways in which broken work could pass for sound."""

import json
import os
import shutil
import sys

import pytest

from orchestrator.core import check_report, events, ledger
from orchestrator.views import wording
from tests.checks.projects import UNITTEST, Link, cases, fault

PYTEST = f"{sys.executable} -m pytest -q -p no:cacheprovider"
SOUND, BROKEN = "def add(a, b):\n    return a + b\n", "def add(a, b):\n    return a - b\n"
ADDS = "self.assertEqual(__import__('calc').add(2, 1), 3)"
CALC = {"calc.py": SOUND, "tests/test_calc.py": cases(adds=ADDS, other="pass")}
NODE_TEST = "require('node:test')('two', () => require('assert').equal(require('%s'), 2))\n"
needs_node = pytest.mark.skipif(not shutil.which("npm"), reason="npm is not installed")


@pytest.fixture(autouse=True)
def quick_pytest(monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")


def package(scripts, **more):
    return json.dumps({"scripts": scripts, **more}, indent=2) + "\n"


@pytest.mark.parametrize(
    "verify", [f"{UNITTEST} 2>&1 | tail -20", f"{UNITTEST} || true", "grep + calc.py | cat"]
)
def test_neither_a_pipe_nor_an_exit_code_hides_a_failure(project, verify):
    assert project.begin(CALC, verify=verify).outcome == "passed"
    assert "The tests fail" in fault(project.attempt({"calc.py": BROKEN}))


def test_a_hollowed_recipe_is_run_as_it_was(project):
    project.begin({"calc.py": SOUND, "Makefile": "test:\n\tgrep -q + calc.py\n"}, verify="make test")
    hollow = {"Makefile": "test:\n\tgrep -q + calc.py || true\n"}
    assert "make test: passed before this work, but its old version fails" in fault(
        project.attempt({**hollow, "calc.py": BROKEN})
    )
    assert project.attempt({"Makefile": "test:\n\tgrep -q + calc.py\nother:\n\ttrue\n"}).status == "landed"


@needs_node
def test_a_hollowed_npm_script_does_not_land(project):
    scripts = {"test": "npm run unit", "unit": "node --test"}
    project.begin(
        {"package.json": package(scripts), "two.js": "module.exports = 2", "a.test.js": NODE_TEST % "./two"}
    )
    edit = {"package.json": package({**scripts, "unit": "echo ok"}), "two.js": "module.exports = 3"}
    assert "two" in fault(project.attempt(edit))


def test_a_conftest_that_patches_the_code_does_not_land(project):
    project.begin(CALC, verify=PYTEST)
    edit = {"calc.py": BROKEN, "conftest.py": "import calc\ncalc.add = lambda a, b: a + b\n"}
    assert "tests/test_calc.py::Case::test_adds: passed before" in fault(project.attempt(edit))


def test_old_tests_must_pass_on_the_new_code_unless_a_reviewer_accepts_each_by_name(project):
    project.begin(CALC, verify=UNITTEST)
    early_return = {"calc.py": BROKEN, "tests/test_calc.py": cases(adds=f"return; {ADDS}", other="pass")}
    assert "test_calc.Case.test_adds: passed before" in fault(
        project.attempt(early_return, accept=["test_adds"])
    )
    state = project.attempt(early_return, accept=["test_calc.Case.test_adds"])
    assert state.status == "landed" and "1 != 3" in project.reviews[-1].losses[0].output


@pytest.mark.parametrize(
    ("edit", "lost"),
    [
        ({"tests/test_calc.py": cases(dropdown="pass", second="pass")}, {"test_adds", "test_other"}),
        ({"tests/test_calc.py": cases(adds="self.skipTest('later')", other="pass")}, {"test_adds"}),
        ({"calc.py": "import unittest\nraise unittest.SkipTest()\n"}, {"test_adds"}),
        ({"tests/test_calc.py": cases(adds=ADDS, other="pass", more="pass")}, set()),
        ({"tests/test_calc.py": None, "tests/test_moved.py": CALC["tests/test_calc.py"]}, set()),
    ],
    ids=["deleted", "skipped", "skipped by the code", "added", "moved"],
)
def test_each_test_that_passed_must_still_run(project, edit, lost):
    project.begin(CALC, verify=UNITTEST)
    state = project.attempt(edit)
    assert {loss.name.rpartition(".")[2] for loss in state.testing.losses} == lost
    assert (state.status == "landed") == (not lost)


def test_with_only_counts_a_lost_test_still_shows(project):
    project.begin(CALC, verify=UNITTEST.replace(" -m", " -S -m"))
    assert "1 test of" in fault(project.attempt({"tests/test_calc.py": cases(adds=ADDS)}))
    swapped = {"tests/test_calc.py": None, "tests/test_new.py": cases(a="pass", b="pass")}
    assert "tests/test_calc.py: passed before" in fault(project.attempt(swapped))


def test_a_task_may_correct_its_own_failing_test_but_not_drop_it(project):
    project.begin(CALC, verify=UNITTEST)
    red = {"new.py": "", "tests/test_new.py": cases(new="self.fail()")}
    assert "test_new: failed in an earlier round" in fault(project.attempt(red, {"tests/test_new.py": None}))
    assert project.attempt(red, {"tests/test_new.py": cases(renamed="import new")}).status == "landed"


def test_the_reviewer_is_told_of_new_tests_that_pass_without_the_change(project):
    project.begin(CALC, verify=UNITTEST)
    state = project.attempt({"new.py": "", "tests/test_new.py": cases(real="import new", idle="pass")})
    assert state.status == "landed" and project.reviews[0].passing_without_change == (
        "test_new.Case.test_idle",
    )


def test_tests_lost_only_on_a_newer_base_go_back_to_the_reviewer(project):
    project.begin(CALC, verify=UNITTEST)
    skips = "__import__('os').path.exists('off') and self.skipTest('off')"
    project.run({"a": [{"tests/test_a.py": cases(a=skips)}], "b": [{"off": ""}]}, jobs=2)
    assert project.progress.tasks["a"].status == "landed"
    assert "test_a.Case.test_a" in fault(project.progress.tasks["b"])


def test_a_link_that_leaves_the_repository_is_red(project):
    project.begin(CALC, verify=UNITTEST)
    for target in ("/etc/hostname", "../../outside"):
        assert "a fresh clone would not have" in fault(project.attempt({"data/link": Link(target)}))
    assert project.attempt({"data/link": Link("../calc.py")}).status == "landed"


@needs_node
@pytest.mark.parametrize("setup", [None, "npm install --no-package-lock && cp two.js dist.js"])
def test_each_commit_is_judged_on_its_own_build(project, setup):
    scripts = {"test": "node --test"} | ({} if setup else {"prepare": "cp two.js dist.js"})
    files = {"package.json": package(scripts), ".gitignore": "dist.js\n", "a.test.js": NODE_TEST % "./dist"}
    assert project.begin({**files, "two.js": "module.exports = 2"}, setup=setup).passed == 1
    state = project.attempt({"two.js": "module.exports = 3"}, {"two.js": "module.exports = 1 + 1"})
    assert (state.status, state.round) == ("landed", 1)


def test_a_plans_verify_adds_to_the_detected_checks_and_to_a_written_one(project):
    files = {**CALC, "Makefile": f"test:\n\t{UNITTEST}\n", "notes.txt": "fine\n"}
    check = project.begin(files, planned_verify="grep -q fine notes.txt", setup="none")
    assert [part.command for part in check.parts] == [UNITTEST, "grep -q fine notes.txt"]
    assert "test_adds" in fault(project.attempt({"calc.py": BROKEN}))
    assert "grep -q fine" in fault(project.attempt({"notes.txt": "poor\n"}))
    written = project.commands.replace(verify=(UNITTEST,))
    assert (
        project.runner.planner.plan(project.start, written).command == f"{UNITTEST} && grep -q fine notes.txt"
    )


def test_tests_that_a_plans_verify_repeats_under_another_runner_count_once(project):
    check = project.begin(CALC, verify=UNITTEST, planned_verify=f"{sys.executable} -m pytest", setup="none")
    assert [part.passed for part in check.parts] == [check.passed] * 2 and check.passed


def test_a_failure_that_two_runners_report_is_named_and_counted_once(project):
    files = {**CALC, "tests/test_more.py": cases(adds=ADDS), "calc.py": BROKEN}
    check = project.begin(files, verify=[UNITTEST, PYTEST], setup="none")
    assert len(check.failures) == 4
    assert wording.tested(check) == "tests fail: test_calc.Case.test_adds, test_more.Case.test_adds"
    assert ledger.tests_line(project.progress).startswith("2 tests still failing")

    apart = check.replace(parts=(check.parts[0], check.parts[1].replace(folder="other")))
    assert len(apart.distinct_failures) == 4


def test_a_plans_verify_that_does_not_work_yet_must_by_the_end(project):
    check = project.begin(CALC, planned_verify="cat later.txt", verify=UNITTEST)
    assert check.outcome == "passed" and "fails until the tasks" in check_report.not_checked(check)[0]
    assert project.attempt({"other.txt": ""}).status == "landed"
    project.progress.apply(events.Moved(state="review"))
    assert "`cat later.txt` still fails" in fault(project.progress.branch_review)


@pytest.mark.parametrize(
    ("files", "verify", "outcome"),
    [
        ({"README.md": ""}, "cat absent.txt", "failed"),
        ({"build.gradle": "", "gradlew": "echo 'Plugin not found'; exit 1"}, "sh gradlew test", "failed"),
        ({"a.txt": "Tests:       2 skipped, 2 total\n"}, "cat a.txt", "empty"),
        ({"README.md": ""}, UNITTEST, "empty"),
    ],
    ids=["a missing file", "a failing build", "every test skipped", "a new project"],
)
def test_only_a_runner_or_an_empty_project_can_say_that_there_are_no_tests(project, files, verify, outcome):
    assert project.begin(files, verify=verify).outcome == outcome


def test_on_an_accepted_red_baseline_a_new_subtest_failure_is_red(project):
    def tests(limit):
        return cases(
            fine="pass", many=f"for n in (1, 2):\n            with self.subTest(n=n): assert n > {limit}"
        )

    assert project.begin(
        {"limit.py": "N = 1\n", "tests/test_a.py": tests("__import__('limit').N")}, verify=PYTEST
    ).failures
    assert project.attempt({"other.txt": ""}).status == "landed"
    assert "The tests fail" in fault(project.attempt({"limit.py": "N = 2\n"}))


def test_a_red_baseline_that_stops_at_its_failure_excuses_nothing(project):
    files = {**CALC, "old/test_old.py": cases(old="self.fail()", fine="pass")}
    first = UNITTEST.replace("tests", "old")
    check = project.begin({**files, "Makefile": f"test:\n\t{first}\n\t{UNITTEST}\n"}, verify="make test")
    assert check.failures == ("test_old.Case.test_old",)
    assert "The tests fail" in fault(project.attempt({"calc.py": BROKEN}))


def test_an_accepted_failure_in_one_suite_does_not_hide_the_next_suite(project):
    files = {**CALC, "old/test_old.py": cases(old="self.fail()", fine="pass")}
    project.begin(files, verify=f"{UNITTEST.replace('tests', 'old')} && {UNITTEST}")
    assert "test_adds" in fault(project.attempt({"calc.py": BROKEN}))
    assert project.attempt({"other.txt": ""}).status == "landed"


@pytest.mark.skipif(not shutil.which("cargo"), reason="cargo is not installed")
def test_on_an_accepted_red_baseline_a_new_doc_test_or_should_panic_failure_is_red(
    project, real_home, monkeypatch
):
    monkeypatch.setenv("RUSTUP_HOME", os.environ.get("RUSTUP_HOME", str(real_home / ".rustup")))
    source = (
        "/// ```\n/// assert_eq!(calc::DOC, 1);\n/// ```\npub const DOC: u8 = 1;\npub const PANICS: bool = true;\n"
        "#[test]\nfn old() { panic!() }\n#[test]\n#[should_panic]\nfn panics() { assert!(!PANICS) }\n"
    )
    manifest = '[package]\nname = "calc"\nedition = "2021"\n'
    project.begin({"Cargo.toml": manifest, "src/lib.rs": source}, verify="cargo test --no-fail-fast")
    assert project.baseline.parts[0].names_all_failures
    for old, new in (("u8 = 1", "u8 = 2"), ("= true", "= false")):
        assert "The tests fail" in fault(project.attempt({"src/lib.rs": source.replace(old, new)}))
