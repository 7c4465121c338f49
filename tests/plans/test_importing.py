"""An imported plan quotes its source, and accounts for all of it."""

import pytest

from orchestrator.core.errors import Refused
from orchestrator.plans import importing
from orchestrator.plans.reader import read
from tests.plans.formats import TEXTS
from tests.plans.samples import task

SOURCE = """\
# Pond

First dig a hole.
### Task 7: Not one of ours
- [x] **Depends on:** Task 9
````sh
dig
````

Then fill it,
slowly.
## Step 3: Add fish
## Diary
It rained.
"""


def test_cited_lines_are_copied_in_and_take_no_effect():
    plan = task(1, "**Source:** lines 3-8") + task(2, "**Source:** lines 10–11, 12 and 999")
    quoted = importing.with_quotations(plan, SOURCE)
    first, second = read(quoted).tasks
    assert "First dig a hole." in first.body and "slowly." in second.body and not first.done
    assert importing.with_quotations(quoted, SOURCE) == quoted
    assert importing.dropped(quoted, SOURCE) == ["lines 14-14 (“It rained.”)"]


def test_whatever_is_neither_quoted_nor_left_out_is_named():
    plan = task(1, "> first, dig a *hole*") + "## Left out\n- Lines 4-8, 14: a diary, as in lines 10-12\n"
    assert importing.dropped(plan, SOURCE) == ["lines 10-12 (“Then fill it,”)"]
    listed = importing.with_dropped_listed(plan, SOURCE)
    assert len(importing.left_out(listed)) == 2 and importing.dropped(listed, SOURCE) == []
    assert importing.is_incomplete(listed) and not importing.is_incomplete(plan)
    assert len(read(listed).tasks) == 1


def test_a_quoted_line_is_accounted_for_whatever_dashes_and_numbers_it_holds():
    source = "Dig a hole - a deep one.\nAdd fish (at most 3) slowly.\n1. Wait - a day.\n"
    quoted = importing.with_quotations(task(1, "**Source:** lines 1-3"), source)
    assert importing.dropped(quoted, source) == []


def test_of_a_tracker_only_the_open_work_is_shown():
    source = importing.source_text(TEXTS["issues.jsonl"], "issues.jsonl")
    assert "p-3: Add fish (after p-2)" in source and "Frogs come first." in source
    assert "Dig the pond" not in source and "example.com" not in source


@pytest.mark.parametrize(
    ("text", "message"), [(" \n", "no open work"), ("x" * 200_001, "200,000")], ids=["empty", "long"]
)
def test_limits(text, message):
    with pytest.raises(Refused, match=message):
        importing.source_text(text, "notes.md")
