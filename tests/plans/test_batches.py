"""How tasks are grouped for agents, and what each agent is told."""

from orchestrator.plans.batches import MAX_BATCH_ITEMS
from orchestrator.plans.reader import read
from orchestrator.plans.scheduling import scheduler_tasks
from tests.plans.samples import fenced, task


def shape(text, done=()):
    return {unit.id: list(unit.needs) for unit in scheduler_tasks(read(text), done)}


def items(first, last, mark=""):
    return "".join(f"- [ ] T{n} {mark}Add m{n}.py\n" for n in range(first, last + 1))


def test_a_heading_task_gets_its_own_text_and_the_interfaces_it_uses():
    text = task(1, "- Produces: `warp(n)`", "", "Private note.", creates="a.py") + task(2, modifies="a.py")
    text += task(
        3, "**Depends on:** 2\n**Skills:** tdd\n**Model:** large\n\n- Consumes: `warp`", creates="c.py"
    )
    *_, unit = scheduler_tasks(read(text))
    assert (unit.id, unit.needs, unit.files, unit.skills, unit.tier) == ("3", ("2",), ("c.py",), ("tdd",), 1)
    assert unit.interfaces == "Task 1 produces:\n`warp(n)`"
    assert unit.brief.startswith("### Task 3") and "Private" not in unit.brief


def test_the_preambles_last_section_is_in_no_brief():
    plan = read("## Global Constraints\nWool only.\n" + task(1) + "## Finishing\nWash cold.\n" + task(2))
    first, second = scheduler_tasks(plan)
    assert "Wool only" in plan.constraints and "Wool" not in first.brief
    assert second.brief.startswith("## Finishing\nWash cold.")


def test_prerequisites_come_first():
    assert list(
        shape(task(1, "**Depends on:** 3") + task(2, creates="b.py") + task(3, "**Depends on:** 2"))
    ) == list("231")


def test_items_are_batched_by_section_with_its_introduction():
    first, second = scheduler_tasks(
        read(f"# Loom\n## Warp\nKeep it taut.\n\n{items(1, 3)}## Weft\n{items(4, 5)}")
    )
    assert (first.id, first.title, second.id, second.needs) == ("T1,T2,T3", "Warp", "T4,T5", ("T1,T2,T3",))
    assert first.brief.startswith("## Warp\nKeep it taut.") and first.brief.count("taut") == 1
    assert "taut" not in second.brief


def test_batches_are_bounded_and_even():
    assert [len(unit.members) for unit in scheduler_tasks(read(items(1, MAX_BATCH_ITEMS + 1)))] == [5, 4]
    assert list(shape(f"- [ ] T1 {'long ' * 700}\n- [ ] T2 Short\n")) == ["T1", "T2"]


def test_parallel_items_get_their_own_agents_when_there_are_enough():
    assert list(shape(items(1, 1) + items(2, 3, "[P] "))) == ["T1,T2,T3"]
    assert shape(items(1, 1) + items(2, 5, "[P] ") + items(6, 6)) == {
        "T1": [],
        "T2,T3": ["T1"],
        "T4,T5": ["T1"],
        "T6": ["T2,T3", "T4,T5"],
    }


def test_finished_tasks_stand_alone_and_do_not_break_the_chain():
    text = "## A\n- [ ] T1 Wind\n## B\n- [x] T2 Thread\n- [ ] T3 Tie\n- [ ] T4 Weave\n- [ ] T5 Cut\n"
    found = {unit.id: unit for unit in scheduler_tasks(read(text), done=["T3"])}
    assert {name: unit.done for name, unit in found.items()} == {
        "T1": False,
        "T2": True,
        "T3": True,
        "T4,T5": False,
    }
    assert "T1" in found["T4,T5"].needs


RED = task(1, fenced("python", "from loom.reed import beat"), "Expected: FAIL", creates="tests/test_reed.py")


def test_failing_tests_run_with_the_task_that_makes_them_pass():
    text = RED + task(2, creates="loom/heddle.py") + task(3, creates="loom/reed.py")
    assert list(shape(text)) == ["1,3", "2"]


def test_a_task_caught_between_the_two_joins_them():
    text = (
        RED
        + task(2, "**Depends on:** 1", creates="b.py")
        + task(3, "**Depends on:** 2", creates="loom/reed.py")
    )
    assert list(shape(text)) == ["1,2,3"]


def test_tests_that_end_green_run_alone():
    text = task(1, "Expected: FAIL", "Expected: PASS", creates="tests/test_a.py") + task(2, creates="a.py")
    assert list(shape(text)) == ["1", "2"]


def test_a_storys_tests_run_with_its_implementation():
    text = (
        "## Phase 1\n### Tests for User Story 1\n- [ ] T1 [P] Cover it in tests/test_a.py\n"
        f"### Implementation\n{items(2, 3)}## Phase 2\n{items(4, 4)}"
    )
    assert shape(text) == {"T1,T2,T3": [], "T4": ["T1,T2,T3"]}


def test_a_phase_of_failing_tests_runs_with_the_next_phase():
    text = "## Tests first\n### Contracts\n- [ ] T1 Cover it in tests/test_a.py\n"
    assert list(shape(f"{text}## Core\n{items(2, 3)}## Polish\n{items(4, 4)}")) == ["T1,T2,T3", "T4"]


def test_a_digest_survives_ticking_and_renumbering_but_not_editing():
    def digest(first, second, step):
        text = task(first) + task(second, f"**Depends on:** {first}", "", f"{step} after Task {first}.")
        return scheduler_tasks(read(text))[1].members[0].digest

    assert digest(1, 2, "- [ ] Dye") == digest(4, 5, "- [x] Dye") != digest(1, 2, "- [ ] Bleach")


def tiny_tasks(*bodies):
    text = "".join(f"### Task {n}: Edit {n}\n\n{body}\n\n" for n, body in enumerate(bodies, 1))
    return list(shape(text))


def test_three_tiny_heading_tasks_in_a_chain_go_to_one_agent():
    same_file = "**Files:** Modify `vat.py`\n\nRename it."
    assert tiny_tasks("Fix a typo.", "Fix another.", "Bump the year.") == ["1,2,3"]
    assert tiny_tasks(same_file, same_file, same_file) == ["1,2,3"]


def test_other_heading_tasks_stay_apart():
    assert tiny_tasks("Fix a typo.", "Fix another.") == ["1", "2"]
    assert tiny_tasks("Fix a typo.", "Think hard. " * 30, "Bump the year.") == ["1", "2", "3"]
    assert tiny_tasks(*(f"**Files:** Create `vat{n}.py`" for n in range(3))) == ["1", "2", "3"]
    assert tiny_tasks("One.", "**Depends on:** Task 1", "**Depends on:** Task 2") == ["1", "2", "3"]
