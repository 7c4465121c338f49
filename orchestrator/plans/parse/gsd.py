"""GSD's `NN-MM-PLAN.md` files: XML-like tasks, in one file or in the folder of a phase.

Their bodies hold raw code, so they are not valid XML. A tag counts only at the start of a line, or next to
another tag.
"""

import re
import textwrap
from collections.abc import Collection, Mapping

from orchestrator.core.text import one_line, printable
from orchestrator.plans.model import PlanError, PlanWarning, Section, Tick, UnclearWork
from orchestrator.plans.parse import front_matter, markdown
from orchestrator.plans.parse.outline import Outline, RawTask, clean_id, from_fields, labelled

_TASK = "(?:task|feature)"
"""A test-driven plan has one <feature> in place of tasks."""
_TASK_TAG = re.compile(
    rf"(?:^[ \t]*+|(?<=>))<{_TASK}(\s[^<>]{{0,500}}+)?>|</{_TASK}>(?=[ \t]*+(?:$|<))", re.M | re.I
)

_PLAN_TAG = re.compile(r"^[ \t]*+<(?:tasks?|objective)[\s>]", re.M | re.I)
_NOT_CONTEXT = ("execution_context", "output")
"""These tell GSD's own executor how to work and report."""
_CHECKPOINT = (
    "This is a checkpoint for a person. Do and check all that can be automated. If a decision or an action of "
    "theirs is needed before work can go on, ask for it. List the checks that are left for them."
)


def is_plan_file(name: str) -> bool:
    return name.upper().endswith("PLAN.MD")


def summary_name(plan_name: str) -> str:
    """The file that marks a plan as finished by standing beside it."""
    return plan_name[: -len("PLAN.md")] + "SUMMARY.md"


def parse(text: str, name: str, beside: Collection[str], warnings: list[PlanWarning]) -> Outline | None:
    """One file. `beside` has the names of the files in its folder."""
    if not _PLAN_TAG.search(text):
        return None
    # A plan in another format may show such tags in a code block.
    if not any(not line.code and _PLAN_TAG.match(line.text) for line in markdown.scan(text, [])):
        return None
    tasks, outside = _tasks(text, warnings)
    if not tasks:
        return None
    front = front_matter.find(outside)
    rest = outside[front.end :] if front else outside
    for tag in _NOT_CONTEXT:
        rest = _take(rest, tag)[1]
    rest = re.sub(r"(?im)^[ \t]*+</?tasks>", "", rest)
    musts = labelled(
        {"Must hold once all tasks of this plan are done": front.block("must_haves").strip() if front else ""}
    )
    context = re.sub(r"\n{3,}", "\n\n", printable(f"{rest}\n\n{musts}")).strip()
    title = one_line(_take(rest, "objective")[0].partition("\n")[0], 100)
    ticks: tuple[Tick, ...] = ()
    if is_plan_file(name):
        summary = f"# Summary of {name}\n\n{title}\n\n" + "".join(f"- {task.title}\n" for task in tasks)
        ticks = (Tick(1, 0, "", summary, summary_name(name)),)
    outline = Outline("gsd", in_order=True, has_fields=False, title=title, context=context)
    for task in tasks:
        task.sections = (Section(1, title, "", ticks),)
        if ticks and ticks[0].file in beside:
            task.status = "done"
        outline.add(task)
    return outline


def parse_folder(files: Mapping[str, str], warnings: list[PlanWarning]) -> Outline:
    """Every plan of a phase. Task 2 of `04-01-PLAN.md` gets the id `04-01.2`."""
    outline = Outline("gsd", in_order=True, has_fields=False, context="")
    plans = {name: _one_of_folder(name, files, warnings) for name in files if is_plan_file(name)}
    for name, plan in plans.items():
        for task in plan.tasks:
            task.id = f"{_stem(name)}.{task.id}"
    for name, plan in plans.items():
        needed = _plans_needed(name, files, list(plans))
        needs = None if needed is None else tuple(plans[other].tasks[-1].id for other in needed)
        for task in plan.tasks:
            task.sections = (Section(1, plan.title, plan.context or "", task.sections[0].ticks),)
            task.needs, needs = needs, (task.id,)
            outline.add(task)
    return outline


def _one_of_folder(name: str, files: Mapping[str, str], warnings: list[PlanWarning]) -> Outline:
    own: list[PlanWarning] = []
    try:
        plan = parse(files[name], name, files, own)
    except PlanError as error:
        raise type(error)(error.line, f"in {name}, {error.message}") from None
    if not plan:
        raise UnclearWork(1, f"{name} has no <task> elements.")
    warnings.extend(warning._replace(message=f"in {name}, {warning.message}") for warning in own)
    return plan


def _stem(name: str) -> str:
    return clean_id(name[: -len("PLAN.md")]) or "plan"


def _plans_needed(name: str, files: Mapping[str, str], plans: list[str]) -> list[str] | None:
    """The plans of this folder that one waits for. None if it does not say, so that it waits for all before it."""
    front = front_matter.find(files[name])
    if not front or not front.block("depends_on").strip():
        return None
    listed = {_numbers(each) for each in re.findall(r"\d[\d.]*+(?:-\d++)?", front.value("depends_on"))}
    wave = _wave(files[name])

    def is_needed(other: str) -> bool:
        numbers = _numbers(_stem(other))
        return numbers[:2] in listed or numbers[-1:] in listed or 0 < _wave(files[other]) < wave

    return [other for other in plans if other != name and is_needed(other)]


def _numbers(name: str) -> tuple[str, ...]:
    return tuple(part.lstrip("0") for part in name.split("-"))


def _wave(text: str) -> int:
    found = re.search(r"^wave: *(\d{1,4})", text[:2000], re.M)
    return int(found[1]) if found else 0


def _tasks(text: str, warnings: list[PlanWarning]) -> tuple[list[RawTask], str]:
    """The tasks, and the text outside them."""
    tasks: list[RawTask] = []
    outside, line, position = "", 1, 0
    opened: re.Match[str] | None = None
    for tag in _TASK_TAG.finditer(text):
        between = text[position : tag.start()]
        closes = tag[0].startswith("</")
        if opened and closes:
            tasks.append(_task(len(tasks) + 1, opened[1] or "", between, line, warnings))
        elif opened:
            break
        elif closes:
            raise PlanError(
                line + between.count("\n"), "this </task> closes no task. Add the <task> line above it."
            )
        else:
            outside += between
        line += between.count("\n") + tag[0].count("\n")
        opened, position = None if closes else tag, tag.end()
    if opened:
        raise PlanError(line, "this <task> is not closed. Add </task> at its end.")
    outside += text[position:]
    if re.search(r"^[ \t]*+<action>", outside, re.M | re.I):
        warnings.append(PlanWarning(1, "unread_work", "an <action> outside every <task> is not run."))
    return tasks, outside


def _task(number: int, attributes: str, body: str, line: int, warnings: list[PlanWarning]) -> RawTask:
    parts = {}
    for tag in ("name", "n", "title", "files", "action", "verify", "done"):
        parts[tag], body = _take(body, tag)
    named = re.search(r'\b(?:name|title)="([^"]*)"', attributes)
    title = parts["name"] or parts["n"] or parts["title"] or (named[1] if named else "")
    is_checkpoint = "checkpoint" in attributes.lower()
    task = from_fields(
        str(number),
        re.sub(r"(?i)^task [\w.]+ ?[:.—–-] ?", "", title) or ("Checkpoint" if is_checkpoint else ""),
        line,
        {
            "Note": _CHECKPOINT if is_checkpoint else "",
            "Files": parts["files"],
            "Action": parts["action"],
            "Details": textwrap.dedent(body).strip(),
            "How to check it": parts["verify"],
            "Done when": parts["done"],
        },
    )
    task.files = parts["files"]
    if is_checkpoint:
        message = "this checkpoint needs a person. An agent does what it can, and asks you or leaves the rest to you."
        warnings.append(PlanWarning(line, "needs_person", message))
    return task


def _take(text: str, tag: str) -> tuple[str, str]:
    """The content of the first element with this tag, and the text without that element."""
    start = re.search(rf"(?:^[ \t]*+|(?<=>))<{tag}>", text, re.M | re.I)
    end = start and re.compile(rf"</{tag}>(?=[ \t]*+(?:$|<))", re.M | re.I).search(text, start.end())
    if not start or not end:
        return "", text
    return textwrap.dedent(text[start.end() : end.start()]).strip(), text[: start.start()] + text[end.end() :]
