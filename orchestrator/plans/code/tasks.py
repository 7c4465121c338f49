"""Gather the edits of each task of a plan, and of each batch."""

import re
from collections import Counter
from collections.abc import Collection, Mapping

from orchestrator.core.planned_code import PlannedCode
from orchestrator.plans.batches import Batch
from orchestrator.plans.code import new_files, placement
from orchestrator.plans.code.blocks import PlanStep, steps_of
from orchestrator.plans.code.remaining import remaining
from orchestrator.plans.model import Plan, PlanTask
from orchestrator.plans.parse import paths

_OTHER_ROOT = re.compile(
    r"\bpaths\b(?: below| here| in this plan)? (?:are )?(?:all )?(?:relative to|under|inside) (?:the )?`"
    r"|\b(?:all|file) paths\b[^.\n]{0,30}\brelative to(?! (?:the )?(?:repo|project root))"
    r"|\bwork(?:ing)? (?:director(?:y|ies)|dir)\W{1,6}`[\w-]",
    re.I,
)
_ILLUSTRATIVE = re.compile(
    r"\b(?:code|blocks?|snippets?)\b[^.\n]{0,40}\b(?:illustrat|sketch|pseudo|(?:only|just|are) (?:an )?example)",
    re.I,
)
_CHANGED_FILE = re.compile(
    r"(?:modif|edit|update|change|extend|delete|remove)\w*:|.*\((?:exist|extend|modif|append)", re.I
)


def planned_code(plan: Plan) -> dict[str, PlannedCode]:
    """By task id, for the open tasks that have a block whose place is beyond doubt."""
    first_line = min((task.line for task in plan.tasks), default=1)
    preamble = "\n".join(plan.text.split("\n")[: first_line - 1])
    if _OTHER_ROOT.search(preamble) or _ILLUSTRATIVE.search(f"{preamble}\n{plan.constraints}"):
        return {}
    found = {}
    written: set[str] = set()
    for task in plan.tasks:
        has_blocks = "```" in task.body or "~~~" in task.body
        if task.status == "open" and has_blocks and (code := _of_task(task, written)).edits:
            found[task.id] = code
        written.update(task.files)
    return found


def of_batch(batch: Batch, by_task: Mapping[str, PlannedCode]) -> PlannedCode | None:
    """The edits of all its tasks. After a task that an agent must do, they might not fit, so they end there."""
    code = PlannedCode(())
    for task in batch.tasks:
        if task.id in by_task and not code.remaining:
            code = PlannedCode(code.edits + by_task[task.id].edits, by_task[task.id].remaining)
        else:
            code = PlannedCode(code.edits, (*code.remaining, f"all of Task {task.id}"))
    return code if code.edits else None


def _of_task(task: PlanTask, written_earlier: Collection[str]) -> PlannedCode:
    steps = steps_of(task.body)
    introduction = " ".join(part for part in steps[0].parts if isinstance(part, str))
    if _OTHER_ROOT.search(introduction) or _ILLUSTRATIVE.search(introduction):
        return PlannedCode(())
    changed = _listed_as_changed(steps[0])
    unwritten = {path for path in task.files if path not in written_earlier and path not in changed}
    files = set(task.files)
    found = [each for step in steps for each in placement.placements(step, files, unwritten)]
    labelled = {part for each in found for part in each.parts}
    unwritten -= {edit.path for each in found for edit in each.edits}
    found += new_files.placements(steps, labelled, files, unwritten)
    # Of two blocks that each claim to be the whole file, neither is beyond doubt.
    whole = Counter(
        edit.path for each in found for edit in each.edits if edit.kind in ("create", "overwrite")
    )
    found = [each for each in found if all(whole[edit.path] < 2 for edit in each.edits)]
    edits = tuple(edit for each in found for edit in each.edits)
    given = {edit.path for edit in edits}
    other_files = (f"the file {path}" for path in task.files if path not in given)
    placed = {part for each in found for part in each.parts}
    return PlannedCode(edits, tuple(dict.fromkeys((*remaining(steps, placed), *other_files))))


def _listed_as_changed(introduction: PlanStep) -> set[str]:
    lines = (part for part in introduction.parts if isinstance(part, str) and _CHANGED_FILE.match(part))
    return {path for line in lines for path in paths.mentioned(line)}
