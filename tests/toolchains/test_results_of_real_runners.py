"""Each runner really runs, with one test that passes, one that fails and one that is skipped.

A runner that is not installed is left out.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from orchestrator.core.text import printable
from orchestrator.toolchains import results
from tests.toolchain_homes import INSTALLED

PYTEST = """
import pytest
def test_good(): print("9 failed, says a test")
@pytest.mark.parametrize("x", ["a - b"])
def test_bad(x): assert False
@pytest.mark.skip
def test_later(): pass
"""
UNITTEST = """
import unittest
class T(unittest.TestCase):
    def test_good(self): print("no newline", end="")
    def test_bad(self):
        for i in (0, 1):
            with self.subTest(i=i): self.assertEqual(i, 0)
    @unittest.skip("")
    def test_later(self): pass
"""
DESCRIBE = """
describe('sum', () => {
  it('good', () => {}); it('bad', () => { throw new Error('wrong') }); it.skip('later', () => {})
})
"""
GO = """package a
import ("fmt"; "testing")
func TestGood(t *testing.T) { fmt.Println("chatter") }
func TestBad(t *testing.T) { t.Run("sub", func(t *testing.T) { t.Error("wrong") }) }
func TestLater(t *testing.T) { t.Skip() }
"""
RUST = """
/// ```
/// assert!(false);
/// ```
pub fn f() {}
#[test] fn good() {}
#[test] #[should_panic] fn bad() {}
#[test] #[ignore] fn later() {}
"""
CMAKE = """
cmake_minimum_required(VERSION 3.21)
project(a NONE)
enable_testing()
add_test(good true)
add_test(bad false)
add_test(missing no-such-program)
add_test(later sh -c "exit 7")
set_tests_properties(later PROPERTIES SKIP_RETURN_CODE 7)
"""
MINITEST = """
require "minitest/autorun"
class T < Minitest::Test
  def test_good; puts "chatter"; end
  def test_bad; flunk; end
  def test_later; skip; end
end
"""
TEST_UNIT = """
require "test/unit"
class T < Test::Unit::TestCase
  def test_good; end
  def test_bad; flunk; end
  def test_later; omit; end
end
"""
RAKEFILE = {"Rakefile": 'require "rake/testtask"\nRake::TestTask.new'}
RSPEC = """
RSpec.describe "sum" do
  it("good") {}
  it("bad") { raise "wrong" }
  xit("later") {}
end
"""
PHPUNIT = r"""<?php
class ATest extends \PHPUnit\Framework\TestCase {
  function testGood() { $this->assertTrue(true); }
  function testBad() { $this->fail(); }
  function testLater() { $this->markTestSkipped(); }
}
"""


def package(**scripts):
    return {"package.json": json.dumps({"scripts": scripts})}


def named(prefix, good="good", bad=("bad",), later="later"):
    return {prefix + good: "passed", prefix + later: "skipped", **{prefix + each: "failed" for each in bad}}


PYTEST_IDS = named("test_a.py::test_", bad=["bad[a - b]"])
GO_FILES = {"go.mod": "module a\n", "a_test.go": GO}
GO_IDS = named("a > Test", "Good", ["Bad", "Bad/sub"], "Later")
CASES = {
    "pytest in a pipe": ("pytest", "pytest -q 2>&1 | tail -20", {"test_a.py": PYTEST}, PYTEST_IDS),
    "pytest behind make": (
        "make",
        "make test",
        {"test_a.py": PYTEST, "Makefile": "test:\n\tpython -m pytest || true\n"},
        PYTEST_IDS,
    ),
    "pytest with subtests": (
        "pytest",
        "pytest",
        {"test_a.py": UNITTEST},
        named("test_a.py::T::test_", bad=["bad", "bad (i=1)"]),
    ),
    "unittest": (
        "python",
        "python -m unittest",
        {"test_a.py": UNITTEST},
        named("test_a.T.test_", bad=["bad (i=1)"]),
    ),
    "unittest behind a program": (
        "python",
        "python runtests.py",
        {"test_a.py": UNITTEST, "runtests.py": "import unittest; unittest.main('test_a')"},
        named("test_a.T.test_", bad=["bad (i=1)"]),
    ),
    "node": (
        "npm",
        "npm test",
        {
            "a.test.js": "const {describe, it} = require('node:test')" + DESCRIBE,
            **package(test="node --test"),
        },
        named("sum > "),
    ),
    "jest behind two scripts": (
        "jest",
        "npm test",
        {"a.test.js": DESCRIBE, **package(test="npm run unit", unit="jest")},
        named("a.test.js > sum > "),
    ),
    "vitest in a folder": (
        "vitest",
        "(cd ./web && npm test)",
        {"web/a.test.js": DESCRIBE, "web/package.json": package(test="vitest run --globals")["package.json"]},
        named("a.test.js > sum > "),
    ),
    "mocha behind pnpm": (
        "pnpm mocha",
        "pnpm run test",
        {"test/a.js": DESCRIBE, **package(test="mocha")},
        named("sum "),
    ),
    "mocha": ("mocha", "npm test", {"test/a.js": DESCRIBE, **package(test="mocha -R dot")}, named("sum ")),
    "bun": ("bun", "bun test", {"a.test.js": DESCRIBE}, named("a.test.js > sum > ")),
    "go": ("go", "go test ./...", GO_FILES, GO_IDS),
    "go behind make": ("go", "make test", {**GO_FILES, "Makefile": "test:\n\tgo test ./...\n"}, GO_IDS),
    "cargo": (
        "cargo",
        "cargo test --offline -- --test-threads=1",
        {"Cargo.toml": '[package]\nname = "a"\nversion = "0.1.0"\nedition = "2021"', "src/lib.rs": RUST},
        {**named("a src/lib.rs > ", bad=["bad - should panic"]), "a doc-tests > src/lib.rs - f": "failed"},
    ),
    "ctest": (
        "ctest",
        "cmake -S . -B build && ctest --test-dir build",
        {"CMakeLists.txt": CMAKE},
        named("", bad=["bad", "missing"]),
    ),
    "minitest": (
        "rake",
        "rake test",
        {"test/test_a.rb": MINITEST, **RAKEFILE},
        named("T#test_"),
    ),
    "test-unit": (
        "rake",
        "rake test",
        {"test/test_a.rb": TEST_UNIT, **RAKEFILE},
        named("T#test_"),
    ),
    "rspec": ("rspec", "rspec", {"spec/a_spec.rb": RSPEC}, named("spec/a_spec.rb > sum ")),
    "phpunit": (
        "phpunit",
        "phpunit tests",
        {"tests/ATest.php": PHPUNIT},
        named("ATest > test", "Good", ["Bad"], "Later"),
    ),
}


@pytest.fixture
def run(tmp_path):
    """Runs a command as the check runner does, and reads its results."""
    root, folder = tmp_path / "a project", tmp_path / "the reports"
    folder.mkdir()
    path = os.pathsep.join((str(Path(sys.executable).parent), os.environ["PATH"]))

    def run(programs, command, files, with_reports=True):
        for program in programs.split():
            if not shutil.which(program, path=path):
                pytest.skip(f"{program} is not installed")
        for name, text in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)
        environment = {
            **os.environ,
            **INSTALLED,
            "PATH": path,
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "DO_NOT_TRACK": "1",
        }
        request = results.request_reports(command, files, files.get, str(folder), environment)
        if not with_reports:
            request = results.ReportRequest(command)
        for name, text in request.files.items():
            (folder / name).write_text(text)
        done = subprocess.run(
            ["bash", "-c", f"exec 2>&1; {request.command}"],
            cwd=root,
            env=environment | dict(request.variables),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            encoding="utf-8",
        )
        reports = {str(each): each.read_bytes() for each in folder.rglob("*") if each.is_file()}
        return results.read(printable(done.stdout), reports, str(root))

    return run


@pytest.mark.parametrize("name", CASES)
def test_each_tests_outcome_is_read(run, name):
    program, command, files, expected = CASES[name]
    found = run(program, command, files)
    assert found.outcomes == expected, found.output
    assert found.evidence == "tests" and found.passed and not found.has_unnamed_failures, found.output


@pytest.mark.parametrize("name", CASES)
def test_a_failure_shows_without_a_report_too(run, name):
    program, command, files, _ = CASES[name]
    found = run(program, command, files, with_reports=False)
    assert found.failed and found.evidence != "unreadable", found.output


def test_a_run_that_overwrites_anothers_report_does_not_hide_its_failure(run):
    makefile = "test:\n\t-pytest test_a.py\n\tpytest test_b.py\n"
    found = run(
        "make", "make test", {"test_a.py": PYTEST, "test_b.py": "def test_it(): pass", "Makefile": makefile}
    )
    assert (found.passed, found.failed, found.has_unnamed_failures) == (2, 1, True)


def test_unittests_failures_keep_their_ids_where_python_loads_no_recorder(run):
    fixture = UNITTEST + "    setUpClass = lambda: 1 / 0\n"
    files = {"test_a.py": UNITTEST, "test_b.py": "import absent", "test_c.py": fixture}
    printed, recorded = (run("python", f"python {option} -m unittest", files) for option in ("-S", "-B"))
    assert printed.failures == recorded.failures and len(printed.failures) == 3


def test_a_file_that_does_not_load_is_a_named_failure(run):
    assert run("pytest", "pytest", {"tests/test_a.py": "import absent"}).failures == ("tests/test_a.py",)


@pytest.mark.parametrize(
    ("program", "command", "files"),
    [
        ("pytest", "pytest", {"a.py": ""}),
        ("jest", "jest", {"a.test.js": "it.skip('later', () => {})", **package()}),
        ("go", "go test ./...", {"go.mod": "module a\n", "a.go": "package a"}),
    ],
)
def test_a_run_with_no_test_or_only_skipped_ones_says_so(run, program, command, files):
    assert run(program, command, files).nothing_ran


def test_a_command_that_is_no_test_runner_is_unreadable(run):
    found = run("cat", "cat absent.txt", {"a.txt": ""})
    assert found.evidence == "unreadable" and not found.nothing_ran


def test_tests_that_a_test_runs_are_not_the_projects_results(run):
    outer = """
import io, unittest
class T(unittest.TestCase):
    def test_runner(self):
        failing = unittest.FunctionTestCase(lambda: 1 / 0)
        self.assertFalse(unittest.TextTestRunner(io.StringIO()).run(failing).wasSuccessful())
"""
    assert run("python", "python -m unittest", {"test_a.py": outer}).outcomes == {
        "test_a.T.test_runner": "passed"
    }
