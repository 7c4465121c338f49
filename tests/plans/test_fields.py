"""What is read from a task's text, and from the text around the tasks."""

import pytest

from orchestrator.plans.reader import read
from tests.plans.samples import fenced, task, tasks


@pytest.mark.parametrize(
    ("text", "files"),
    [
        ("**Files:**\n- Modify: `a/b.py:3-9,20` (near `c/d.py`)", "a/b.py"),
        ("**Files:**\n- Test: `t/a.py`, `t/b.py` and `t/c.py` — like `t/d.py`", "t/a.py t/b.py t/c.py"),
        ("**Files:**\n\n- Create: `a.py`\n\n- Reference: `b.md`\n- Verify: `c.py`", "a.py"),
        ("**Files**: Create `i18n/{de,fr}.json`; Modify `Makefile`", "i18n/de.json i18n/fr.json Makefile"),
        ("**Files:**\n- Rename: `a.py` -> `b.py`\n- Move: c.py → d.py", "a.py b.py c.py d.py"),
        (
            "**Files:**\n- Delete: old/a.py\n- Create: `app/(shop)/[id]/x.tsx`",
            "old/a.py app/(shop)/[id]/x.tsx",
        ),
        ("**Files:**\n- Modify:\n  - `a.py`\n    - keep `b.py` happy\n- Read:\n  - `c.py`", "a.py"),
        ("**Files:** `a.py`,\n`b.py`", "a.py b.py"),
        ("**File:** `./src\\a.py`", "src/a.py"),
        ("**Likely files:** `pkg/net/`, `w.h/.cc`, `bin/run`", "pkg/net/ w.h w.cc bin/run"),
        ("#### Files to change\n| Action | Path |\n|---|---|\n| Create | `a.py` |", "a.py"),
        ("**Files:**\n- Create: [a.py](../a.py)", "a.py"),
        ("**文件：**\n- 新建：`a.py`、`b.py`（见 `c.py`）\n- 参考：`d.py`", "a.py b.py"),
        ("**Файлы:**\n- Создать: `док/а.py`", "док/а.py"),
        ("**Files:** src/auth/**, `a.py`, %APPDATA%/b.json", "src/auth/** a.py"),
        ("**Faili:**\n- Unda: `a.py`", "a.py"),
        (
            "**Files:**\n- Create: `a.py`\n\n```bash\ngit add a.py \\\n  LOG.md src/\ngit add -A\n```",
            "a.py LOG.md",
        ),
        ("- [ ] **Step 1: Update `a.py`**\n- [ ] Run `b.py`", "a.py"),
        ("**Files:** none\n\n```bash\ngit add a.py\n```", ""),
        ("**Files (in `me/site`, not this repository):**\n- Delete: `a.py`", ""),
        ("**Files (all under `src`):**\n- Modify: `src/a.py`", "src/a.py"),
        ("**Files (in the site, not this repository):**\n- Modify: `a.py`", ""),
        ("**Files:**\n- Modify: `~/.zshrc`, `../other/a.py`", ""),
    ],
)
def test_files_of_a_heading_task(text, files):
    assert tasks(task(1, text))["1"].files == tuple(files.split())


@pytest.mark.parametrize(
    ("item", "files"),
    [
        ("Add the model in src/bird.py, as described in data-model.md.", "src/bird.py"),
        ("Write `docs/a.md` following `docs/b.md`", "docs/a.md"),
        ("Serve /api/v1/birds and/or https://example.org/a.js with Node.js", ""),
        ("Run tests/test_a.py", ""),
        ("Check moulting in tests/test_a.py", "tests/test_a.py"),
        ("在src/a.go中实现", "src/a.go"),
        ("Nest\n  - Create `a.py`\n  - _Leverage: b.py_", "a.py"),
    ],
)
def test_files_of_a_checklist_item(item, files):
    assert tasks(f"- [ ] T001 {item}")["T001"].files == tuple(files.split())


@pytest.mark.parametrize(
    ("word", "tier"), [("small", 0), ("`Standard`", 0.5), ("large (tricky)", 1), ("most capable", 1)]
)
def test_tier(word, tier):
    plan = read(task(1, f"**Model:** {word}"))
    assert (plan.tasks[0].tier, plan.warnings) == (tier, ())


def test_an_unknown_tier_gets_a_warning():
    assert "purple" in str(read(task(1, "**Model:** purple")).warnings[0])


@pytest.mark.parametrize(
    ("line", "cited"),
    [
        ("**Requirements:** R1, r3", "R1 R3"),
        ("**Covers:** R2-R4 (see 9)", "R2 R3 R4"),
        ("**Requirements**: FR-009–FR-010", "FR-009 FR-010"),
        ("  - _Requirements: 2.1, 3.4_", "2.1 3.4"),
        ("**Requirements:** none", ""),
    ],
)
def test_requirements(line, cited):
    assert tasks(task(1, line))["1"].requirements == tuple(cited.split())


def test_several_fields_on_one_line():
    found = tasks(
        task(1, "**Skills:** `kit:tdd`, sql-style (for joins) | **Model:** large")
        + task(2, "**Skills:** none")
    )
    assert (found["1"].skills, found["1"].tier, found["2"].skills) == (("tdd", "sql-style"), 1, ())


def test_interfaces():
    found = tasks(task(1, "**Interfaces:**\n- Consumes: `a()`\n- Produces:\n  - `b()`\n  - `c()`\n\nProse."))[
        "1"
    ]
    assert found.consumes == "`a()`"
    assert "`b()`" in found.produces and found.produces.endswith("`c()`")


@pytest.mark.parametrize(
    ("line", "command"),
    [
        ("**Verify:** `make check`", "make check"),
        ("- **verify**: `runtests -q` (two minutes)", "runtests -q"),
        ("**Verify:** python -m pytest -q", "python -m pytest -q"),
        ("**Verify:** `npm test` and `npm run lint`", "npm test && npm run lint"),
        ("**Verify:**\n\n```sh\n# all\ngo vet ./...\ngo test ./...\n```", "go vet ./... && go test ./..."),
        ("**Verify:**\n- `make a`\n`python - < check.py`", "make a && python - < check.py"),
        ("**Verify:** make sure the page loads", None),
        ("**Verify:** open `index.html` and look", None),
        ("**Verify:** `out.txt` exists", None),
        ("**Verify:** N/A", None),
        ("Verify: `make check`", None),
        (fenced("md", "**Verify:** `make check`"), None),
    ],
)
def test_verify_is_a_command_or_nothing(line, command):
    assert read(f"# Kiln\n\n{line}\n\n" + task(1)).verify == command


def test_commands_of_a_task_or_a_phase_are_not_the_plans():
    text = "**Setup:** `npm ci`\n## Phase 1\n**Verify:** `make a`\n" + task(1, "**Verify:** `make b`")
    plan = read(text + "## Phase 2\n" + task(2))
    assert (plan.verify, plan.setup) == (None, "npm ci")


def test_constraints_hold_the_rules_and_the_summary_only():
    plan = read(
        "# Kiln\n\n> For agentic workers: you must use a sub-skill.\n\n**Goal:** Fire pots.\n\n"
        "**Tech Stack:** Go\n\nThe kiln dates from 1970.\n\nNever exceed 1300 degrees.\n\n"
        "## Global Constraints\n\n- Celsius only.\n\n### Logs\n\nOne line each.\n\n"
        "## File map\n\n- `glaze.go`\n\n" + task(1, "Secret recipe.") + "## Locked conventions\n\nTabs.\n"
    )
    assert plan.title == "Kiln"
    for kept in ("Fire pots", "Go", "1300", "Celsius", "One line each", "Tabs"):
        assert kept in plan.constraints
    for left in ("sub-skill", "1970", "glaze.go", "Secret"):
        assert left not in plan.constraints


def test_long_constraints_are_kept_whole_with_a_warning():
    rules = "".join(f"- Rule number {n} applies.\n" for n in range(600))
    plan = read(f"## Global Constraints\n{rules}" + task(1))
    assert rules.strip() in plan.constraints and "every brief" in str(plan.warnings[0])
