"""Work out what an agent is told beside its task, so that it need not rediscover the project.

Each part has a limit in characters, so a brief does not grow with the repository or the plan.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from orchestrator.core import deferred_findings
from orchestrator.core.progress import Progress
from orchestrator.core.task_state import TaskState
from orchestrator.core.text import one_line
from orchestrator.pipeline.jobs import Briefing
from orchestrator.plans.checks import requirement_key

_LAYOUT_LIMIT = 1500
_CONVENTIONS_LIMIT = 1500
_REQUIREMENTS_LIMIT = 6000
_DECISIONS_LIMIT = 6000
_INTERFACES_LIMIT = 4000
_LEARNED_LIMIT = 4000
_MINOR_FINDINGS_LIMIT = 4000
_LINE_LIMIT = 1000
_MOST_SUBFOLDERS = 12


def briefing(
    progress: Progress, state: TaskState | None, requirements: dict[str, str], paths: Iterable[str]
) -> Briefing:
    """`state` is None for work on the whole branch. `requirements` are the spec's, and `paths` the branch's."""
    earlier = _prerequisites(progress, state) if state else []
    others = [each for each in progress.tasks.values() if each.status == "landed" and each is not state]
    informants = {each.id: each for each in (*earlier, *others)}
    design = progress.design
    return Briefing(
        layout=layout(paths),
        conventions=one_line(
            ". ".join(filter(None, (design.tech_stack, design.conventions))), _CONVENTIONS_LIMIT
        ),
        # The newest come last, and are the ones to keep.
        decisions=_within(_DECISIONS_LIMIT, reversed(progress.decisions))[::-1],
        requirements=_within(_REQUIREMENTS_LIMIT, _cited(progress, state, requirements)),
        interfaces=_within(_INTERFACES_LIMIT, _other_interfaces(state, earlier)),
        learned=_within(_LEARNED_LIMIT, _learned(informants.values())),
    )


def minor_findings(progress: Progress) -> tuple[str, ...]:
    """Those of the whole-branch review first, then those of the tasks that have landed."""
    states = (state for state in reversed(progress.all_work) if state.status != "skipped")
    found = (
        f"“{each.title}”: {each.detail}"
        for state in states
        for each in deferred_findings.minor(progress, state)
    )
    return _within(_MINOR_FINDINGS_LIMIT, (one_line(each, _LINE_LIMIT) for each in found))


def layout(paths: Iterable[str]) -> tuple[str, ...]:
    """The files at the top, then a line for each folder. It has no counts, so most commits leave it the same."""
    top_files = []
    folders: dict[str, set[str]] = defaultdict(set)
    for path in paths:
        first, *rest = path.split("/", 2)
        if not rest:
            top_files.append(first)
        else:
            folders[first].update(rest[:-1])
    lines = [one_line(", ".join(sorted(top_files, key=_hidden_last)), 400)] if top_files else []
    for name in sorted(folders, key=_hidden_last):
        inner = sorted(folders[name], key=_hidden_last)
        shown = [f"{each}/" for each in inner[:_MOST_SUBFOLDERS]]
        if len(inner) > _MOST_SUBFOLDERS:
            shown.append("…")
        lines.append(one_line(f"{name}/ ({', '.join(shown)})" if shown else f"{name}/"))
    return _within(_LAYOUT_LIMIT, lines)


def _hidden_last(name: str) -> tuple[bool, str]:
    return name.startswith("."), name


def _prerequisites(progress: Progress, state: TaskState) -> list[TaskState]:
    """At any depth, the nearest first. Those that the user skipped have built nothing, so they are left out."""
    queue, seen = list(state.needs), set(state.needs)
    for task_id in queue:
        further = [each for each in progress.tasks[task_id].needs if each not in seen]
        seen.update(further)
        queue += further
    return [progress.tasks[each] for each in queue if progress.tasks[each].status != "skipped"]


def _cited(progress: Progress, state: TaskState | None, requirements: dict[str, str]) -> Iterator[str]:
    """The requirements that a task cites, less any whose words are in the task's own text."""
    if state is None:
        return
    keys = _requirement_keys(state)
    covers_all = not keys and len(progress.tasks) == 1
    own_text = " ".join(state.task.brief.split())
    for name, text in requirements.items():
        if (covers_all or requirement_key(name) in keys) and text not in own_text:
            others = (each for each in progress.tasks.values() if each is not state)
            sharers = [each.name for each in others if requirement_key(name) in _requirement_keys(each)]
            shared = f" (Parts of this belong to {one_line(', '.join(sharers), 100)}.)" if sharers else ""
            yield one_line(f"{name}: {text}", _LINE_LIMIT) + shared


def _requirement_keys(state: TaskState) -> set[str]:
    return {requirement_key(name) for member in state.task.members for name in member.requirements}


def _other_interfaces(state: TaskState | None, earlier: list[TaskState]) -> Iterator[str]:
    """What prerequisites produce, beyond what the task already carries."""
    for each in earlier:
        if state and each.task.produces not in state.task.interfaces:
            yield each.task.produces


def _learned(informants: Iterable[TaskState]) -> Iterator[str]:
    for state in informants:
        so_far = state.implementation
        if so_far.has_concerns:
            yield one_line(f"{state.name} had a concern: {so_far.summary}", _LINE_LIMIT)
        yield from (f"{state.name}: {fact}" for fact in so_far.learned)


def _within(limit: int, entries: Iterable[str]) -> tuple[str, ...]:
    """The entries that fit, in order, and then a note of how many do not."""
    kept, dropped = [], 0
    for entry in entries:
        if len(entry) <= limit:
            kept.append(entry)
            limit -= len(entry)
        else:
            dropped += 1
    return (*kept, f"({dropped} more left out)") if dropped else tuple(kept)
