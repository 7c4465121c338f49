"""Which of a project's checks are kept, which are left out, and what the user is told."""

import pytest

from orchestrator.core import check_report, config, ledger
from orchestrator.core.errors import Misconfigured
from orchestrator.core.work import Commands
from orchestrator.pipeline.checks import doctor
from orchestrator.system.project import locate
from tests.checks.projects import UNITTEST, cases, fault

SCRIPTS = {
    "Makefile": "test:\n\tsh tests/run.sh\nlint:\n\tsh tidy.sh\ntypecheck:\n\tsh kinds.sh\n",
    "tests/run.sh": "grep -q right code.txt\n",
    "tidy.sh": "! grep -q untidy code.txt\n",
    "kinds.sh": "grep -q typed code.txt\n",
    "code.txt": "right\n",
}


def test_checks_that_pass_are_kept_and_those_that_fail_are_named(project):
    check = project.begin(SCRIPTS)
    assert check.outcome == "passed" and check.command == "make lint && make test"
    assert "Not checked: make typecheck: it fails before any work" in check_report.announcement(check)[-1]

    assert "The checks fail\n$ make lint" in fault(project.attempt({"code.txt": "right, untidy\n"}))
    assert project.attempt({"code.txt": "right again\n"}).status == "landed"
    assert ledger.caveats(project.progress)["Not checked"][0].startswith("make typecheck")


def test_a_failing_suite_is_a_red_baseline_and_not_left_out(project):
    assert project.begin({**SCRIPTS, "code.txt": "wrong\n"}).outcome == "failed"


def test_a_check_that_rewrites_files_is_left_out(project):
    check = project.begin({**SCRIPTS, "tidy.sh": "python3 tidy.py\n", "tidy.py": "open('code.txt', 'w')\n"})
    assert check.outcome == "passed" and "make lint: it rewrites files" in check_report.not_checked(check)


def test_a_check_that_a_task_adds_is_gained_and_cannot_be_dropped_to_pass(project):
    without_lint = "test:\n\tsh tests/run.sh\n"
    project.begin({**SCRIPTS, "Makefile": without_lint})
    assert project.attempt({"Makefile": f"{without_lint}lint:\n\tsh tidy.sh\n"}).status == "landed"
    untidy = {"code.txt": "right, untidy\n"}
    assert "The checks fail" in fault(project.attempt(untidy))
    assert "make lint: passed before this work" in fault(
        project.attempt({**untidy, "Makefile": without_lint})
    )


def test_a_project_with_only_a_build_is_checked_by_it(project):
    check = project.begin({"Makefile": "build:\n\tcc -c main.c\n", "main.c": "int x;\n"})
    assert "checked by the build" in check_report.announcement(check)[1]
    assert "$ make build" in fault(project.attempt({"main.c": "int int;\n"}))
    assert project.attempt({"main.c": "int y;\n"}).status == "landed"
    assert ledger.tests_line(project.progress) == "none; the build passed (make build)"


def test_the_tests_line_names_one_command_and_counts_the_others(project):
    project.begin(SCRIPTS)
    assert ledger.tests_line(project.progress) == "passed (make test, and 1 other check)"


def test_a_written_verify_replaces_the_detected_checks_and_names_them(project):
    check = project.begin(SCRIPTS, verify=["make test", "test -f code.txt"])
    assert check.command == "make test && test -f code.txt"
    assert sorted(check.left_out) == ["make lint", "make typecheck"]


@pytest.mark.parametrize(
    ("verify", "is_left_out"), [("pytest a", True), ("pytest a b", False), ("pytest -x", False)]
)
def test_a_verify_that_names_some_tests_leaves_the_suite_out(project, verify, is_left_out):
    project.begin({"a/test_a.py": "", "b/test_b.py": ""}, verify="true")
    plan = project.runner.planner.plan(project.start, Commands(verify=(verify,)))
    assert bool(plan.left_out) == is_left_out


@pytest.mark.parametrize(
    ("text", "verify"),
    [("verify: auto", ()), ("verify: Auto ", ()), ("verify: ''", ()), ("verify: [a, ' b']", ("a", "b"))],
)
def test_verify_is_a_command_a_list_or_auto(text, verify):
    assert config.parse(text, "config").verify == verify


def test_auto_cannot_stand_among_commands():
    with pytest.raises(Misconfigured, match="write `auto` alone"):
        config.parse("verify: [auto, make test]", "config")


def test_doctor_says_what_will_and_will_not_be_checked_and_can_try_it(project):
    project.begin({**SCRIPTS, "Makefile": SCRIPTS["Makefile"] + "format:\n\tprettier --write .\n"})
    project.close()
    here, defaults = locate(str(project.root)), config.Config()
    listed, tried = doctor.describe(here, defaults), doctor.try_out(here, defaults)
    assert "types  make typecheck  (from Makefile)" in listed and "not tried yet" in listed
    assert "make lint: passed" in tried and "Not checked: make typecheck: it fails before any work" in tried
    assert "Not checked: make lint: `verify` leaves it out" in doctor.describe(
        here, config.Config(verify="make test")
    )
    assert project.repository.git("worktree", "list").count("\n") == 0


def test_doctor_faults_tests_that_no_known_command_runs(project):
    project.begin({"tests/test_a.lua": "assert(true)\n"})
    with pytest.raises(Misconfigured, match="no known command runs this project's tests"):
        doctor.describe(locate(str(project.root)), config.Config())


@pytest.mark.parametrize(
    ("test", "outcome", "has_port"),
    [
        ("'PORT' not in os.environ", "passed", False),
        ("os.environ['PORT']", "passed", True),
        ("not 'PORT'", "failed", True),
    ],
)
def test_port_is_left_unset_for_tests_that_expect_that(project, test, outcome, has_port):
    files = {"tests/test_a.py": cases(a=f"import os; assert {test}")}
    assert project.begin(files, verify=UNITTEST).outcome == outcome
    assert project.progress.checks.commands.without_port != has_port
    assert outcome == "failed" or project.attempt({"b.txt": "b"}).status == "landed"
