"""Turn each batch of a plan into a `Task` for the scheduler, with the brief that its agent is given."""

import hashlib
import re
from collections.abc import Collection, Iterable

from orchestrator.core.tasks import Task, TaskMember
from orchestrator.plans.batches import Batch, batches
from orchestrator.plans.code.tasks import of_batch, planned_code
from orchestrator.plans.infer import snippets
from orchestrator.plans.model import Plan, PlanTask
from orchestrator.plans.parse import ids

_BOX = re.compile(r"\[[ xX~/✓✔-]?\]|✅")
_DEPENDS = re.compile(r"^\W{0,6}depends on\b.*", re.I | re.M)


def scheduler_tasks(plan: Plan, done: Collection[str] = (), with_code: bool = False) -> list[Task]:
    """Prerequisites come first, and cancelled and deferred work is left out. Ids in `done` count as ticked.

    `with_code` gives each task the plan's code that can be put in place without an agent.
    """
    code = planned_code(plan) if with_code else {}
    work = batches(plan, done)
    by_id = {task.id: task for task in plan.tasks}
    mention = ids.mention_pattern(list(by_id))
    producers: dict[str, PlanTask] = {}
    found = []
    for batch in work:
        tasks = batch.tasks
        if tasks[0].set_aside:
            continue
        found.append(
            Task(
                id=batch.id,
                title=_title(batch, plan.checklist),
                members=tuple(
                    TaskMember(
                        id=task.id,
                        title=task.title,
                        digest=_digest(task, mention),
                        done=batch.done,
                        requirements=task.requirements,
                    )
                    for task in tasks
                ),
                brief=_brief(batch),
                interfaces=_interfaces(batch, by_id, producers),
                produces=_produced_by(tasks),
                files=tuple(dict.fromkeys(path for task in tasks for path in task.files)),
                needs=tuple(work[index].id for index in batch.needs if not work[index].tasks[0].set_aside),
                skills=tuple(dict.fromkeys(skill for task in tasks for skill in task.skills)),
                tier=max(task.tier for task in tasks),
                code=None if batch.done else of_batch(batch, code),
            )
        )
        producers.update({name: task for task in tasks for name in snippets.quoted_names(task.produces)})
    return found


def _title(batch: Batch, checklist: bool) -> str:
    first, last = batch.tasks[0], batch.tasks[-1]
    if first is last:
        return first.title
    if not checklist and first.passes_with:
        return last.title  # the tasks before it only write its tests
    shared = [section for section in first.sections if section in last.sections]
    return shared[-1].title if shared and checklist else f"{first.title} (and {len(batch.tasks) - 1} more)"


def _brief(batch: Batch) -> str:
    parts = []
    introduced = set()
    for task in batch.tasks:
        for section in task.sections:
            if section not in introduced:
                introduced.add(section)
                parts.append(section.text)
        parts.append(task.body)
    return "\n\n".join(filter(None, parts))


def _interfaces(batch: Batch, by_id: dict[str, PlanTask], producers: dict[str, PlanTask]) -> str:
    """What its prerequisites produce, and what it consumes from tasks further back."""
    names = [name for task in batch.tasks for name in task.depends_on]
    for task in batch.tasks:
        names += [producers[name].id for name in snippets.quoted_names(task.consumes) if name in producers]
    own = {task.id for task in batch.tasks}
    sources = sorted((by_id[name] for name in set(names) - own), key=lambda task: task.line)
    return _produced_by(sources)


def _produced_by(tasks: Iterable[PlanTask]) -> str:
    return "\n\n".join(f"Task {task.id} produces:\n{task.produces}" for task in tasks if task.produces)


def _digest(task: PlanTask, mention: re.Pattern[str]) -> str:
    """Hash a task without its boxes, its id and its mentions of others, which ticks and renumbering change."""
    text = task.title + "\n" + _DEPENDS.sub("", task.body.partition("\n")[2])
    words = mention.sub("#", _BOX.sub("", text)).split()
    return hashlib.sha256(" ".join(words).encode(errors="replace")).hexdigest()[:16]
