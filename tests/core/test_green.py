import difflib

import pytest

from orchestrator.core import diffs
from orchestrator.core.work import Check


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("tests/test_a.py::test_x", "tests/test_a.py"),
        ("test_x (test_a.Case.test_x)", "tests/test_a.py"),
        ("test_a.Case.test_x", "tests/test_a.py"),
        ("src/a.test.js > adds", "web/src/a.test.js"),
    ],
)
def test_a_failure_is_traced_to_its_file(name, file):
    check = Check(outcome="failed", failures=(name,))
    assert check.fails_in([file]) and not check.fails_in([file.replace("a.", "aa."), "a.py"])


def diff(path, old, new):
    body = "".join(list(difflib.unified_diff(old.splitlines(True), new.splitlines(True)))[2:])
    return (
        f"diff --git a/{path} b/{path}\n{'' if old else 'new file mode 100644' + chr(10)}index 1..2\n{body}"
    )


def test_a_fingerprint_survives_a_rebase_but_not_a_change_of_indentation():
    first = diffs.fingerprint(diff("a b.py", "x\n", "x\ny\n"))
    assert first == diffs.fingerprint(diff("a b.py", "w\nx\n", "w\nx\ny\n").replace("1..2", "3..4"))
    assert first != diffs.fingerprint(diff("a b.py", "x\n", "x\n y\n")) and not diffs.fingerprint("")


def test_a_diff_that_does_not_fit_names_what_is_left_out():
    shown, left_out = diffs.fit(diff("big", "", "x\n" * 500) + diff("a b.py", "", "y\n"), 200)
    assert "+y" in shown and "+x" not in shown and [file.path for file in left_out] == ["big"]
