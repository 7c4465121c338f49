"""Mark tasks as done in a plan's own text, in the way of its format, and change nothing else."""

import re
from collections.abc import Collection, Iterable
from itertools import pairwise

from orchestrator.plans.model import PlanError, Tick
from orchestrator.plans.parse import formats
from orchestrator.plans.parse.outline import RawTask
from orchestrator.plans.parse.source import PlanSource


def ticked(
    source: PlanSource,
    name: str,
    finished: Collection[tuple[str, str]],
    now: str,
    skipped: Collection[str] = (),
) -> PlanSource:
    """The plan with the tasks of these ids and titles marked as done.

    `source.text` is the file as stored, with any byte order mark and its own line ends. It comes back unchanged
    if it cannot be read, or if the edit would change what any other task is or whether it is done.
    """
    tasks = _tasks(source, name)
    newly = {task.id for task in tasks if (task.id, task.title) in finished and task.status == "open"}
    # A GSD task has no mark of its own. Those before it in its file have landed, unless they were skipped.
    for task, following in reversed(list(pairwise(tasks))):
        if (
            following.id in newly
            and task.status == "open"
            and not task.ticks
            and task.sections == following.sections
            and task.id not in skipped
        ):
            newly.add(task.id)
    edits = _edits(tasks, newly)
    text = _apply(source.text, [edit for edit in edits if not edit.file], now)
    result = PlanSource(text, source.beside | {edit.file: edit.new for edit in edits if edit.file})

    def untouched(found: list[RawTask]) -> list[tuple[str, str]]:
        return [(task.id, "" if task.id in newly else task.status) for task in found]

    return result if edits and untouched(_tasks(result, name)) == untouched(tasks) else source


def added_ticks(before: PlanSource, after: PlanSource, name: str, now: str) -> set[tuple[str, str]] | None:
    """The id and title of each task that `after` has ticked. None if it differs in anything else."""
    done = {task.id for task in _tasks(after, name) if task.status == "done"}
    added = {
        (task.id, task.title) for task in _tasks(before, name) if task.id in done and task.status == "open"
    }
    expected = ticked(before, name, added, now)
    # The text of a new GSD summary does not matter.
    beside = {
        file: text if file in before.beside else after.beside.get(file)
        for file, text in expected.beside.items()
    }
    return added if (expected.text, beside) == (after.text, after.beside) else None


def _tasks(source: PlanSource, name: str) -> list[RawTask]:
    try:
        return formats.parse(source.normalised(), name, []).tasks
    except PlanError:
        return []


def _edits(tasks: list[RawTask], newly: set[str]) -> set[Tick]:
    """The edits for these tasks, and for the parent boxes and GSD plans that they complete."""
    finished = [task for task in tasks if task.id in newly]
    unfinished = [task for task in tasks if task.status in ("open", "deferred") and task.id not in newly]
    completed = {section for task in finished for section in task.sections}
    completed.difference_update(section for task in unfinished for section in task.sections)
    return {tick for task in finished for tick in task.ticks}.union(*(section.ticks for section in completed))


def _apply(text: str, edits: Iterable[Tick], now: str) -> str:
    body = text.lstrip("\ufeff")
    pieces = re.split(r"(\r\n|\r|\n)", body)
    # From the end backwards, so that an edit moves none of those still to come.
    for edit in sorted(edits, reverse=True):
        index = 2 * (edit.line - 1)
        start = pieces[index].replace("\xa0", " ").find(edit.old, edit.column)
        if start >= 0:
            pieces[index] = (
                pieces[index][:start]
                + edit.new.replace("{now}", now)
                + pieces[index][start + len(edit.old) :]
            )
    return text[: len(text) - len(body)] + "".join(pieces)
