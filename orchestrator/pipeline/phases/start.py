"""Open a cycle: from an idea, a spec, a plan or bug reports."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from orchestrator.core import advice, events, guidance, phases
from orchestrator.core.advice import Command
from orchestrator.core.errors import Refused
from orchestrator.core.handoff import Handoff
from orchestrator.core.tasks import Task, TaskMember
from orchestrator.core.text import one_line
from orchestrator.core.work import Commands
from orchestrator.opencode import sessions
from orchestrator.pipeline import documents
from orchestrator.pipeline.cycle import Cycle, display_path, new_cycle_id
from orchestrator.pipeline.phases import takeover
from orchestrator.plans import checks, importing, reader
from orchestrator.plans.batches import batches, is_chain_by_default
from orchestrator.system import files, handoffs
from orchestrator.system.plan_files import read_plan

Opener = Callable[[Cycle], None]
"""Opens a cycle. The input is checked before an opener is made, so that a mistake leaves nothing behind."""


def from_idea(idea: str, issue: str | None = None) -> Opener:
    guidance.refuse_placeholder("start", idea)
    return lambda cycle: _open(cycle, "design", idea.partition("\n")[0], idea=idea, issue=issue)


def from_spec(path: Path, approved: bool = True) -> Opener:
    """Giving the file is the approval, unless it was a chat model that gave it."""
    text = files.read_text(path)
    if not text.strip():
        raise Refused(
            f"{path} is empty.", advice.Advice("Write the spec", otherwise=Command.with_text("start"))
        )
    if found := checks.placeholders(text):
        listed = "\n".join(f"{path}:{line}: {words}" for line, words in found)
        raise Refused(f"The spec has placeholders:\n{listed}\nFill them in, then try again.")

    def opener(cycle: Cycle) -> None:
        title, name = Handoff(text).name or path.stem, display_path(path, cycle.project)
        _open(cycle, "spec" if approved else "design", title, keep=path, spec=name)
        if approved:
            cycle.record(events.SpecApproved(digest=documents.digest(text), text=text))

    return opener


def from_plan(path: Path, approved: bool, wording: advice.Wording) -> Opener:
    """An agent imports a document whose tasks we cannot find. A plan with nothing left to run opens no cycle."""
    text = read_plan(path)
    try:
        plan = reader.read(text, os.path.relpath(path))
    except reader.NeedsImport as unclear:
        return from_import(path, f"{unclear.cause} So an agent works out its tasks, for you to approve.")

    def opener(cycle: Cycle) -> None:
        name = display_path(path, cycle.project)
        if all(task.status != "open" for task in plan.tasks):
            _require_no_cycle(cycle)
            done = sum(task.done for task in plan.tasks)
            cycle.tell(f"{name} has no task to run: {done} of {len(plan.tasks)} are done.")
            return
        _open(cycle, "plan" if approved else "spec", plan.title or path.stem, keep=path, plan=name)
        if approved:
            documents.approve(cycle, documents.Document("plan", name, text))
        if is_chain_by_default(batches(plan)):
            cycle.tell(
                "This plan does not say which tasks are independent, so they run one at a time. "
                f"Next time, {wording.command(reader.import_command(name))} can find those that are."
            )

    return opener


def from_import(path: Path, notice: str = "") -> Opener:
    text = importing.source_text(read_plan(path), os.path.relpath(path))

    def opener(cycle: Cycle) -> None:
        name = display_path(path, cycle.project)
        if path == Path(cycle.project.cycle_file("plan.md")):
            raise Refused(f"{name} is where the imported plan is written. Move it, then try again.")
        _open(cycle, "spec", Handoff(text).name or path.stem, keep=path, imported=name, imported_text=text)
        if notice:
            cycle.tell(notice)

    return opener


def from_bugs(bugs: Sequence[str]) -> Opener:
    tasks = []
    for number, bug in enumerate(bugs, 1):
        guidance.refuse_placeholder("fix", bug)
        member = TaskMember(
            id=str(number), title=one_line(bug, 64), digest=documents.digest(f"{number} {bug}")
        )
        tasks.append(Task(id=member.id, title=member.title, members=(member,), brief=bug, kind="bug"))
    text = "\n\n".join(f"## Bug {task.id}\n\n{task.brief}" for task in tasks)

    def opener(cycle: Cycle) -> None:
        title = f"Fix {tasks[0].title}" if len(tasks) == 1 else f"Fix {len(tasks)} bugs"
        _open(cycle, "plan", title, fixes_bugs=True)
        cycle.record(
            events.PlanApproved(
                digest=documents.digest(text), text=text, tasks=tuple(tasks), commands=Commands()
            )
        )

    return opener


def _require_no_cycle(cycle: Cycle) -> None:
    if cycle.is_open:
        progress = cycle.progress
        raise Refused(
            f"The cycle “{progress.opened.title}” is still open, in state {progress.state}.",
            replace(guidance.next_action(progress), otherwise=advice.ABANDON),
        )
    if found := handoffs.in_flight(cycle.project):
        raise Refused(
            f"The handoff here is in state {found.state()}.",
            advice.run(Command("next", purpose="to take that work over"), takeover.ARCHIVE),
        )


def _open(cycle: Cycle, state: str, title: str, keep: Path | None = None, **details: Any) -> None:
    _require_no_cycle(cycle)
    phases.advance("complete", "design", phases.Evidence(new_work=True))
    cycle.archive_drafts(keep=(keep,) if keep else ())
    if cycle.last:
        sessions.delete(cycle.last.opened.id)
    cycle.record(events.Opened(id=new_cycle_id(), title=one_line(title, 100), state=state, **details))
