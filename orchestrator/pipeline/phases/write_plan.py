"""The `spec` state, which ends with an approved plan. A plan that is edited later is approved here again."""

from collections.abc import Sequence
from pathlib import Path

from orchestrator.core import advice, design, events
from orchestrator.core.advice import Command
from orchestrator.core.errors import Refused
from orchestrator.core.progress import Progress
from orchestrator.core.stated_commands import stated_commands
from orchestrator.core.text import clip, one_line
from orchestrator.pipeline import documents, gates
from orchestrator.pipeline.documents import Document
from orchestrator.pipeline.phases import drafts, import_plan
from orchestrator.pipeline.run import Run
from orchestrator.plans import importing

_BLOCKED = "blocked "
"""With a task's id, the occasion on which the planner reconsiders that task."""
_MOST_REPLANS = 3
"""In one cycle. The parts of a split task have new ids, so without this limit splitting need never end."""


def write_plan(run: Run) -> None:
    first_draft = run.cycle.progress.design.documents["plan"].drafting(drafts.FIRST_DRAFT)
    if first_draft.attempts_written or not documents.current(run.cycle, "plan"):
        _draft(run, drafts.FIRST_DRAFT)
    _take_in_edited_spec(run)
    require_approved_plan(run)
    while _take_in_edited_spec(run):  # it may have been edited while the user was being asked
        require_approved_plan(run)
    gates.advance(run.cycle)


def require_approved_plan(run: Run) -> None:
    """Return once the plan as it now reads is approved."""
    cycle, progress = run.cycle, run.cycle.progress

    def describe(document: Document) -> str:
        edited = "has changed since it was approved. Tasks that landed and read the same are kept."
        news = edited if progress.plan else "is ready."
        parts = [run.user.draw(document.plan())]
        if progress.opened.imported and (left_out := importing.left_out(document.text)):
            parts.append("\n- ".join((f"Left out of {progress.opened.imported}:", *left_out)))
        if changes := documents.changes_since_shown(progress, document):
            parts.append(changes)
        return "\n\n".join((*parts, f"The plan in {document.name} {news} Approve it?"))

    def revise(occasion: str, note: str) -> bool:
        if not progress.opened.plan:
            if occasion not in progress.design.revisions_triaged:
                _draft(run, occasion, [note])
        elif occasion not in progress.design.revisions_refused:
            cycle.record(design.revision_refused(occasion, note))
            raise Refused("This plan is your own file, so no model rewrites it.", advice.resume("Edit it"))
        return True

    drafts.seek_approval(run, "plan", describe, revise)
    if progress.state != "spec" and (spec := _edited_spec(run)):
        change = advice.run(Command.with_text("add", "to have the difference built"))
        news = f"{spec.name} has changed since the plan was approved, and agents still get the approved text."
        run.tell_once(cycle.wording.message(news, change))
    _mention_missing_skills(run)


def _edited_spec(run: Run) -> Document | None:
    spec = documents.current(run.cycle, "spec") if run.cycle.progress.spec else None
    return None if documents.is_approved(run.cycle, spec) else spec


def _take_in_edited_spec(run: Run) -> bool:
    """The user's own edit needs no approval. Like a note of theirs, it sends our plan back to the planner."""
    cycle, progress = run.cycle, run.cycle.progress
    if not (spec := _edited_spec(run)):
        return False
    note = (
        f"The user has edited the spec. Make the plan match:\n{documents.changes_since_shown(progress, spec)}"
    )
    key = design.approval_key("plan", len(progress.design.documents["plan"].revisions), spec.digest)
    with cycle.transaction():
        documents.approve(cycle, spec)
        if not progress.opened.plan:
            cycle.record(events.Answered(key=key, text=note))
    effect = "Your plan stays as it is" if progress.opened.plan else "The plan is revised to match"
    run.user.tell(f"You have edited {spec.name}. {effect}.")
    return True


def _mention_missing_skills(run: Run) -> None:
    """In a plan that our planner wrote, a missing skill is a fault that keeps it from being approved."""
    progress = run.cycle.progress
    tasks = [state.task for state in progress.tasks.values() if state.task.skills and not state.finished]
    if not tasks or not (progress.opened.plan or progress.opened.imported):
        return
    from orchestrator.skills.catalog import Catalog  # slow to import, and most plans name no skill

    catalog = Catalog.discover(Path(run.cycle.project.root))
    for task in tasks:
        if missing := [name for name in task.skills if not catalog.get(name)]:
            run.tell_once(
                f"Warning: task {task.id} names a skill that is not installed, and runs without it: "
                f"{one_line(', '.join(missing))}"
            )


def replan_blocked_task(run: Run) -> bool:
    """Give the planner its one chance to split or correct a blocked task. False if no task has one left.

    What it changes needs approval like any other edit. Only a plan that the planner wrote is changed.
    """
    cycle, progress = run.cycle, run.cycle.progress
    plan = progress.design.documents["plan"]
    is_planners = plan.draft and not (progress.opened.imported or progress.design.is_small_fix)
    used = {
        occasion for occasion, each in plan.draftings.items() if occasion.startswith(_BLOCKED) and each.done
    }
    # A task with no faults is blocked only because its reviewer gave no verdict.
    blocked = (each for each in progress.tasks.values() if each.status == "blocked" and each.faults)
    state = next((each for each in blocked if not each.task.added and _BLOCKED + each.id not in used), None)
    if not state or not is_planners or len(used) >= _MOST_REPLANS:
        return False
    run.user.tell(f"{state.name} could not be finished, so the planner gets one chance to correct it.")
    evidence = [*state.implementation.attempts, *(f"{each.title}. {each.detail}" for each in state.faults)]
    note = (
        f"{state.name} is blocked: {state.blocked_reason}\n{clip(' | '.join(evidence), 6000)}\n"
        "If the task is too large or its text is wrong, split or correct it, within the spec. Do not drop or "
        "weaken a requirement or a test. If the plan is not at fault, change nothing."
    )
    try:
        _draft(run, _BLOCKED + state.id, [note])
    except Refused as refusal:  # the user must still hear why the task is blocked
        run.user.tell(refusal.cause)
        cycle.record(design.drafting_done("plan", _BLOCKED + state.id))
    return True


def _begun_tasks(progress: Progress) -> list[str]:
    """A warning for the planner, if work has begun: a task whose words change is done again from nothing."""
    begun = (state for state in progress.tasks.values() if state.status != "pending" and not state.task.added)
    if not (listed := ", ".join(f"{state.name} ({state.status})" for state in begun)):
        return []
    return [
        f"These tasks have begun: {listed}. Leave their words as they are, unless that change needs otherwise, "
        "because a reworded task starts again. To change what has landed, add a task."
    ]


def _draft(run: Run, occasion: str, changes: Sequence[str] = ()) -> None:
    progress = run.cycle.progress
    changes = [*changes, *_begun_tasks(progress)]
    if progress.opened.imported:
        import_plan.draft(run, occasion, changes)
    else:
        drafts.draft(run, "plan", lambda: _sources(run), occasion, changes)


def _sources(run: Run) -> dict[str, str]:
    """What the planner works from, by heading."""
    progress, context = run.cycle.progress, run.open_step_context()
    head = context.repository.resolve("HEAD")
    assert head and progress.spec
    found = context.checks.planner.plan(head, stated_commands(run.config, progress))
    commands = []
    tests = " && ".join(check.command for check in found.checks if check.kind == "test")
    if verify := tests or progress.design.verify:
        commands.append(f"Test command: `{verify}`")
    if not found.setup and progress.design.setup:
        commands.append(f"Set-up command: `{progress.design.setup}`")
    else:
        commands.append("Set-up is detected: leave **Setup:** out.")
    names = progress.design.implementing_skills or context.skills.suggest(progress.spec.text)
    offered = [skill for name in names if (skill := context.prompts.catalog.get(name))]
    listed = "\n".join(f"- {skill.name}: {skill.description}" for skill in offered)
    return {
        **drafts.project_sources(run.cycle),
        "The spec": progress.spec.text,
        "Commands": "\n".join(commands),
        "Skills that tasks may name": listed or "None.",
    }
