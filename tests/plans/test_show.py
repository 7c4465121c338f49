"""`plan show` and the drawing behind it."""

import json
import unicodedata

from orchestrator.plans.reader import read
from orchestrator.views.graph import draw
from tests.plans.samples import fenced, task

PLAN = (
    "# Dairy\n\n**Verify:** `pytest -q`\n\n"
    + task(1, "- [x] Scrub", creates="vat.py", title="Vat")
    + task(2, creates="curd.py", title="Curd")
    + task(3, creates="label.py", title="Label")
    + task(4, fenced("python", "import curd"), modifies="vat.py", title="Press")
)
DRAWING = """\
Dairy
4 tasks: work for 3 agents in 2 waves
Verify: pytest -q
Done already: 1

Wave 1
* 2: Curd
  3: Label

Wave 2
* 4: Press
      ← 1: also writes vat.py
      ← 2: imports curd.py

Critical path (*): 2 → 4
"""


def test_show_draws_the_graph_without_loading_pydantic(cli, tmp_path):
    (tmp_path / "plan.md").write_text(PLAN)
    shown = cli("plan", "show", "plan.md", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert (shown.returncode, shown.stdout) == (0, DRAWING)
    assert "orchestrator.plans.reader" in shown.stderr and "pydantic" not in shown.stderr


def test_import_is_suggested_only_for_a_chain_that_the_plan_did_not_ask_for(cli, tmp_path):
    stated = "".join(task(n, f"**Depends on:** {n - 1 or 'none'}") for n in (1, 2, 3))
    for text, suggested in (
        ("".join(task(n, "Think hard. " * 30) for n in (1, 2, 3)), True),
        (stated, False),
    ):
        (tmp_path / "plan.md").write_text(text)
        assert ("orchestrate plan import plan.md" in cli("plan", "show", "plan.md").stdout) == suggested


def test_json_lists_every_task(cli, tmp_path):
    (tmp_path / "plan.md").write_text(PLAN)
    data = json.loads(cli("plan", "show", "plan.md", "--json").stdout)
    assert [each["done"] for each in data["tasks"]] == [True, False, False, False]
    last = {"id": "4", "title": "Press", "files": ["vat.py"], "depends_on": ["1", "2"]}
    assert last.items() <= data["tasks"][3].items() and data["warnings"] == []


def test_no_tasks_exits_1_and_still_prints_json(cli, tmp_path):
    (tmp_path / "note.md").write_text("Only a thought.\n")
    shown = cli("plan", "show", "note.md", "--json")
    assert (shown.returncode, json.loads(shown.stdout)["tasks"]) == (1, [])
    assert "note.md, line 1: no tasks" in shown.stderr


def test_batches_and_warnings_are_drawn():
    drawing = draw(read("- [ ] 1. Milk\n- [ ] 1. Churn\n"))
    assert "* ┌ one agent does these 2 in turn\n  │ 1: Milk\n  └ 1#2: Churn\n" in drawing
    assert "Warnings\n  line 2: duplicate id 1" in drawing


def test_a_large_hostile_plan_fits_80_columns_with_no_control_characters():
    title = "\x1b[2J\x07" + "乳酪" * 60
    drawing = draw(
        read(
            "".join(task(n, modifies=f"{'deep/' * 20}{n % 9}.py", title=title) for n in range(200))
            + task(200)
        )
    )
    for line in drawing.split("\n"):
        assert line.isprintable()
        assert sum(1 + (unicodedata.east_asian_width(c) == "W") for c in line) <= 80
