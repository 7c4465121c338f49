"""Which of a plan's blocks are put in place, and whether they are all that a task asks."""

import pytest

from orchestrator.core.planned_code import FileEdit, edited
from orchestrator.plans.code.tasks import planned_code
from orchestrator.plans.reader import read
from orchestrator.plans.scheduling import scheduler_tasks
from orchestrator.views.graph import draw

CODE = "def age():\n    return 3\n"


def block(text=CODE, language="python", fence="```"):
    return f"\n\n{fence}{language}\n{text}{fence}\n\n"


def task(body, files="- Create: `vat.py`", number=1):
    return f"### Task {number}: Vat\n\n**Files:**\n{files}\n\n{body}\n"


def code_of(body, files="- Create: `vat.py`", preamble=""):
    return planned_code(read(f"# Dairy\n\n{preamble}\n\n" + task(body, files))).get("1")


@pytest.mark.parametrize(
    "body",
    [
        "`vat.py`:" + block(),
        "Create `./vat.py` with the following content:" + block(),
        "- [ ] **Step 1: Implement `vat.py`**" + block(),
        "**Step 1: Write the code** — create `vat.py`:" + block(),
        "- [ ] **Step 1: Write `vat.py`**\n\nThe age is in days." + block(),
        "- [ ] **Step 1: Write the implementation**" + block("# vat.py\n" + CODE),
        "1. Create `vat.py`:\n\n   ```python\n   def age():\n       return 3\n   ```\n",
        ("`vat.py`:" + block(fence="~~~")).replace("\n", "\r\n"),
    ],
)
def test_a_whole_file_is_placed_and_is_all_of_its_task(body):
    code = code_of(body)
    assert (code.edits, code.remaining) == ((FileEdit("create", "vat.py", CODE),), ())


@pytest.mark.parametrize(
    "body",
    [
        block(),
        "Add to `vat.py`:" + block(),
        "In `vat.py`:" + block(),
        "For example:\n\n`vat.py`:" + block(),
        "Do not write this.\n\n`vat.py`:" + block(),
        "If you prefer, create `vat.py`:" + block(),
        "- [ ] **Step 1: Implement `vat.py`**\n\nCallers will use it so:" + block(),
        "`vat.py`:" + block("    return 3\n"),
        "`vat.py`:" + block("def age():\n    ...\n"),
        "`vat.py`:" + block("# ... existing imports ...\n" + CODE),
        "`vat.py`:" + block(CODE + "# rest of the file as before\n"),
        "`vat.py`:" + block("AGES = {\n"),
        "`vat.py`:" + block("touch vat.py\n", "bash"),
        "`vat.py`:" + block("3 passed\n", ""),
        "`vat.py`:" + block() + "`vat.py`:" + block("AGE = 4\n"),
        "`other.py`:" + block(),
        "`vat.py`:\n\n```python\n" + CODE,
    ],
)
def test_a_block_in_doubt_is_left_to_the_agent(body):
    assert code_of(body) is None


@pytest.mark.parametrize("path", ["../vat.py", "/srv/vat.py", "~/vat.py", ".git/vat.py", "a/../../vat.py"])
def test_no_path_leaves_the_repository(path):
    assert code_of(f"`{path}`:" + block(), f"- Create: `{path}`") is None


def test_a_file_that_exists_is_overwritten_only_on_the_plans_word():
    assert code_of("`vat.py`:" + block(), "- Modify: `vat.py`") is None
    assert not planned_code(read(task("Make it.") + task("`vat.py`:" + block(), number=2)))
    assert edited("AGE = 1\n", code_of("`vat.py`:" + block()).edits) is None
    told = code_of("Replace the entire contents of `vat.py` with:" + block(), "- Modify: `vat.py`")
    assert edited("AGE = 1\n", told.edits) == CODE


@pytest.mark.parametrize("preamble", ["All paths are relative to `app/`.", "The code below is illustrative."])
def test_the_preamble_can_put_every_block_in_doubt(preamble):
    assert code_of("`vat.py`:" + block(), preamble=preamble) is None


def test_a_document_with_fences_inside_needs_a_longer_fence():
    for inner in ("Run:\n\n```\nmake\n```\n", "Run:\n\n```sh\nmake\n```\n", "Run it\n```\nmake\n```\n"):
        assert code_of("`a.md`:" + block(inner, "markdown"), "- Create: `a.md`") is None
        assert (
            code_of("`a.md`:" + block(inner, "markdown", "````"), "- Create: `a.md`").edits[0].text == inner
        )


@pytest.mark.parametrize(
    ("body", "before", "after"),
    [
        ("Append to `vat.py`:" + block("B = 2\n"), "A = 1\n", "A = 1\n\n\nB = 2\n"),
        ("Append to `vat.py`:" + block("B = 2\n"), "A = 1\r\n", "A = 1\r\n\r\n\r\nB = 2\r\n"),
        ("Append to `vat.py`:" + block("B = 2\n"), "B = 2\n", None),
        ("Append to `vat.py`:" + block("B = 2\n"), None, None),
        ("Append to `vat.py`:" + block("B = 2\n"), 'if __name__ == "__main__":\n    main()\n', None),
        ("In `vat.py`, replace:" + block("A = 1\n") + "with:" + block("A = 2\n"), "A = 1\nB\n", "A = 2\nB\n"),
        ("In `vat.py`, replace:" + block("A = 1\n") + "with:" + block("A = 2\n"), "A = 1\nA = 1\n", None),
        ("In `vat.py`, replace:" + block("A = 1\n") + "with:" + block("A = 2\n"), "BA = 1\nA = 10\n", None),
        (block("--- a/vat.py\n+++ b/vat.py\n@@ -9 +9 @@\n A\n-B\n+C\n", "diff"), "B\nA\nB\n", "B\nA\nC\n"),
        ("In `vat.py`:" + block("# Old:\nA = 1\n\n# New:\nA = 2\n"), "A = 1\nB\n", "A = 2\nB\n"),
        ("In `vat.py`:" + block("# Old:\nA = 1\n\n# New:\nA = 2\n"), "A = 3\n", None),
        ("Replace `vat.py` with:" + block("B = 2\n"), "A = 1\n", "B = 2\n"),
        ("Replace the whole file with:" + block("B = 2\n"), "A = 1\n", "B = 2\n"),
        (block("@@\n A\n-B\n+C\n@@\n-D\n+E\n", "diff"), "A\nB\n", None),
    ],
)
def test_an_edit_must_fit_the_file_exactly(body, before, after):
    assert edited(before, code_of(body, "- Modify: `vat.py`").edits) == after


@pytest.mark.parametrize(
    ("more", "is_all"),
    [
        ("- [ ] **Step 2: Run the tests**\n\nRun: `pytest -q`\nExpected: PASS", True),
        ("- [ ] **Step 2: Commit**" + block('git add vat.py\ngit commit -m "Add; age"\n', "bash"), True),
        ("- [ ] **Step 2: Commit**" + block("chmod +x vat.py && git commit -m x\n", "bash"), False),
        ("- [ ] **Step 2: Run the tests**\n\nRun: `pytest > result.txt`", False),
        ("- [ ] **Step 2: Handle negative ages**", False),
        ("- [ ] **Step 2: Run the migration**", False),
        ("Mention it in the manual.", False),
        ("Ports the old script. One day is one unit.", True),
        ("Process the old records.", False),
        ("Alias it as `years`.", False),
        ("Callers need a default.", False),
        ("- [ ] **Step 2: Run the tests**\n\nRun: `cd app && node --import tsx --test a.test.ts`", True),
        ("- [ ] **Step 2: Run the tests**\n\nRun: `cd app && node --import tsx build.ts`", False),
        ("The function should reject negative ages.", False),
        (block("print(age())\n"), False),
    ],
)
def test_anything_but_checks_and_a_commit_is_left_for_an_agent(more, is_all):
    assert (not code_of("- [ ] **Step 1: Write `vat.py`**" + block() + more).remaining) == is_all


MODULE = "import time\n\n" + CODE
TEST = "from vat import age\n\ndef test_age():\n    assert age() == 3\n"
BOTH = "- Create: `src/vat.py`\n- Test: `tests/test_vat.py`"


def step(title, text, lead=""):
    return f"- [ ] **Step 1: {title}**\n\n{lead}" + block(text)


@pytest.mark.parametrize(
    ("body", "files", "placed"),
    [
        (
            step("Write the test", TEST) + step("Implement it", MODULE),
            BOTH,
            {"tests/test_vat.py": TEST, "src/vat.py": MODULE},
        ),
        (step("`vat.py` schreiben", MODULE), BOTH, {"src/vat.py": MODULE}),
        (step("Шаг", MODULE, "Создать `src/vat.py`:"), BOTH, {"src/vat.py": MODULE}),
        (step("Implement it", CODE), BOTH, {}),
        (step("Implement it", "import time\n"), BOTH, {}),
        (step("Implement it", MODULE), BOTH + "\n- Modify: `src/main.py`", {}),
        (step("Implement it", MODULE), "- Modify: `src/vat.py`", {}),
        (step("Implement it", MODULE) + step("Go on", MODULE), BOTH, {}),
        (step("Implement it", MODULE, "Interface:"), BOTH, {}),
        (step("Implement it", MODULE, "Like `src/tank.py`:"), BOTH, {}),
        (step("Implement it", MODULE, "Make `src/vat.py` and `tests/test_vat.py`:"), BOTH, {}),
        (step("Implement it", "# src/tank.py\n" + MODULE), BOTH, {}),
        (step("Probieren", "from vat import age\n\nprint(age())\n"), BOTH, {}),
    ],
)
def test_a_block_without_a_label_is_placed_only_if_it_can_be_just_one_new_file(body, files, placed):
    code = code_of(body, files)
    assert {edit.path: edit.text for edit in (code.edits if code else ())} == placed


def test_only_a_top_level_test_is_added_to_a_file_without_a_stated_place():
    def added(text):
        return code_of("Add to `test_vat.py`:" + block(text), "- Modify: `test_vat.py`")

    assert added("def test_a():\n    pass\n").edits[0].kind == "append"
    assert added("def test_a(self):\n    pass\n") is None
    assert added("import os\n") is None


def test_a_listed_file_without_code_is_left_and_plan_show_says_so():
    plan = read(task("`vat.py`:" + block(), "- Create: `vat.py`\n- Test: `test_vat.py`"))
    assert scheduler_tasks(plan, with_code=True)[0].code.remaining == ("the file test_vat.py",)
    assert scheduler_tasks(plan)[0].code is None
    assert "+ code from the plan (in part): vat.py" in draw(plan)
