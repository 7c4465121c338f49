"""Notice that the user has edited the plan during a run, and hold back the tasks that the edit changes."""

import time
from collections.abc import Sequence

from orchestrator.core import advice
from orchestrator.core.advice import Command
from orchestrator.core.errors import Refused
from orchestrator.core.tasks import FINAL, Task
from orchestrator.core.work import Commands
from orchestrator.pipeline import documents
from orchestrator.pipeline.cycle import Cycle
from orchestrator.plans.scheduling import scheduler_tasks

_SAVING_SECONDS = 2
"""An editor may write a file in pieces, and a half-saved plan must not be approved."""


class PlanEdits:
    """Watches the plan's file. The file is read again only when it, or its approval, has changed."""

    def __init__(self, cycle: Cycle, approve_automatically: bool) -> None:
        self._cycle = cycle
        self._approve_automatically = approve_automatically
        self._last_seen = self._modified_time(), cycle.progress.plan
        self._held: frozenset[str] = frozenset()

    def held_tasks(self) -> frozenset[str]:
        """Ids of the tasks that may start no step until the plan is approved again."""
        cycle, modified = self._cycle, self._modified_time()
        if modified != self._last_seen[0] or cycle.progress.plan is not self._last_seen[1]:
            self._last_seen = modified, cycle.progress.plan
            self._read_the_edit()
        if self._held and self._approve_automatically and time.time() - modified > _SAVING_SECONDS:
            self._approve()
        return self._held

    def _modified_time(self) -> float:
        path = self._cycle.document_path("plan")
        return path.stat().st_mtime if path.exists() else 0

    def _read_the_edit(self) -> None:
        before, self._held = self._held, self._changed_tasks()
        if self._held and self._held != before and not self._approve_automatically:
            tasks = [each for each in self._cycle.progress.tasks if each in self._held]
            effect = f"These tasks are held back: {' '.join(tasks)}." if tasks else "No task is held back."
            news = f"The plan was edited. {effect} The others carry on."
            self._cycle.tell(
                self._cycle.wording.message(news, advice.run(Command("approve", purpose="to adopt the edit")))
            )

    def _changed_tasks(self) -> frozenset[str]:
        """After any edit, the whole-branch review is held back too."""
        progress = self._cycle.progress
        assert progress.plan
        approved = progress.plan.tasks
        everything = frozenset((FINAL, *(task.id for task in approved)))
        try:
            document = documents.current(self._cycle, "plan")
            if document is None or documents.is_approved(self._cycle, document):
                return frozenset()
            plan = document.plan()
        except Refused:
            return self._unfinished(everything)
        shared = plan.constraints, Commands(verify=(plan.verify,) if plan.verify else (), setup=plan.setup)
        if shared != (progress.plan.constraints, progress.plan.commands):
            return self._unfinished(everything)
        unchanged = set(_with_prerequisites(scheduler_tasks(plan)).values())
        changed = (
            task_id for task_id, asks in _with_prerequisites(approved).items() if asks not in unchanged
        )
        return self._unfinished(frozenset((FINAL, *changed)))

    def _unfinished(self, task_ids: frozenset[str]) -> frozenset[str]:
        return task_ids - {state.id for state in self._cycle.progress.tasks.values() if state.finished}

    def _approve(self) -> None:
        try:
            documents.approve_pending(self._cycle, automatic=True)
        except Refused:
            self._approve_automatically = False  # its faults are shown when the other tasks have ended
        else:
            self._held = frozenset()
            self._cycle.tell("The plan was edited, and --yes has approved it.")


def _with_prerequisites(tasks: Sequence[Task]) -> dict[str, object]:
    """For each task, a value that changes if its text or its prerequisites do, and not if it is renumbered."""
    digests = {task.id: task.digests for task in tasks}
    return {task.id: (task.digests, frozenset(digests[need] for need in task.needs)) for task in tasks}
