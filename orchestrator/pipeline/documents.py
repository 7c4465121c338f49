"""The spec and the plan as they now read on disk, and their approval."""

import difflib
import hashlib
import os
import re
from dataclasses import dataclass
from pathlib import Path

from orchestrator.core import advice, events
from orchestrator.core.advice import Command
from orchestrator.core.design import DocumentKind
from orchestrator.core.errors import Refused
from orchestrator.core.handoff import Handoff
from orchestrator.core.progress import Progress
from orchestrator.core.text import clip
from orchestrator.core.work import Commands
from orchestrator.pipeline.cycle import Cycle, display_path
from orchestrator.plans import checks, importing, reader, ticks
from orchestrator.plans.model import Plan
from orchestrator.plans.parse.formats import is_json
from orchestrator.plans.parse.source import PlanSource
from orchestrator.plans.scheduling import scheduler_tasks
from orchestrator.system import config_file, files
from orchestrator.system.plan_files import read_plan

_CANNOT_FAIL = re.compile(r"(true|:|exit 0|echo\b[^;&|]*)|.*\|\|\s*(true|:|exit 0)")
_DIFF_LIMIT = 20_000


@dataclass(frozen=True)
class Document:
    """The text of a spec or a plan."""

    kind: DocumentKind
    name: str
    """Its path, as the user is shown it."""
    text: str

    @property
    def digest(self) -> str:
        return digest(self.text)

    def plan(self) -> Plan:
        return reader.read(self.text, self.name)


def digest(text: str) -> str:
    """An editor that only changes line ends or trailing space voids no approval."""
    lines = "\n".join(line.rstrip() for line in text.strip().split("\n"))
    return hashlib.sha256(lines.encode()).hexdigest()[:16]


def current(cycle: Cycle, kind: DocumentKind) -> Document | None:
    """A file that has gone missing reads as it was last approved or drafted."""
    path, progress = cycle.document_path(kind), cycle.progress
    approved = progress.approved(kind)
    name = display_path(path, cycle.project)
    if path.exists() and not (kind == "plan" and progress.opened.fixes_bugs):
        return Document(kind, name, read_plan(path) if kind == "plan" else files.read_text(path))
    if draft := progress.design.documents[kind].draft:
        files.write_text(path, draft)
    text = approved.text if approved else draft
    return Document(kind, name, text) if text else None


def spec_text(cycle: Cycle) -> str:
    """The approved spec, or else the one that the plan points to."""
    progress, root = cycle.progress, cycle.project.root
    if progress.spec:
        return progress.spec.text
    named = Handoff(progress.plan.text).path("Spec") if progress.plan else None
    path = os.path.join(root, named or "")
    if path.endswith(".md") and os.path.isfile(path) and files.is_inside(path, root):
        return files.read_text(path)
    return ""


def plan_text(progress: Progress) -> str:
    """The whole plan, for an agent. A tracker's file is long and may hold people's addresses, so it is not sent."""
    assert progress.plan
    if not is_json(progress.plan.text):
        return progress.plan.text
    return "\n\n".join(task.brief for task in progress.plan.tasks if not task.done)


def is_approved(cycle: Cycle, document: Document | None) -> bool:
    if document is None:
        return False
    approved = cycle.progress.approved(document.kind)
    if approved is None or approved.digest == document.digest:
        return approved is not None
    return document.kind == "plan" and _differs_only_in_ticks(cycle.progress, approved.text, document)


def _differs_only_in_ticks(progress: Progress, approved: str, document: Document) -> bool:
    """Ticks of landed tasks reach the user's file if they merge the branch before the cycle ends."""
    if not (plan := progress.ticked_plan):
        return False
    before, after = PlanSource.unpack(approved), PlanSource.unpack(document.text)
    added = ticks.added_ticks(before, after, os.path.basename(plan.path), plan.time)
    return added is not None and added <= progress.landed_entries


def changes_since_shown(progress: Progress, document: Document) -> str | None:
    """A diff from the text that the user last approved or sent back. None if they have seen none."""
    approved = progress.approved(document.kind)
    before = approved.text if approved else progress.design.documents[document.kind].sent_back
    if not before:
        return None
    lines = difflib.unified_diff(
        before.splitlines(), document.text.splitlines(), "before", document.name, n=2, lineterm=""
    )
    return clip("\n".join(lines), _DIFF_LIMIT) or "Nothing in it has changed."


def plan_was_edited(cycle: Cycle) -> bool:
    """Whether the plan has changed since it was approved."""
    return cycle.progress.plan is not None and not is_approved(cycle, current(cycle, "plan"))


def awaiting_approval(progress: Progress) -> tuple[DocumentKind, ...]:
    """What an approval would cover now. For a small fix, one approval covers both documents."""
    if progress.state != "design":
        return ("plan",)
    return ("spec", "plan") if progress.design.is_small_fix else ("spec",)


def faults(cycle: Cycle, document: Document) -> list[str]:
    """Why it cannot be approved. The user's own files are held only to what running them needs."""
    progress = cycle.progress
    if document.kind == "spec":
        found = [f"Line {n} has a placeholder: {text}" for n, text in checks.placeholders(document.text)]
        if not checks.requirements(document.text) and not progress.opened.spec:
            found.append("It has no numbered requirements. List them as `- **R1** …`.")
        return found
    if progress.opened.fixes_bugs:
        return []
    try:
        plan = document.plan()
    except Refused as refusal:
        return [str(refusal)]
    if progress.opened.plan or progress.opened.imported or progress.design.is_small_fix:
        return []
    from orchestrator.skills.catalog import Catalog  # slow to import, and only a plan of ours needs it

    skills = {skill.name for skill in Catalog.discover(Path(cycle.project.root)).skills}
    spec = progress.spec.text if progress.spec else ""
    found = checks.faults(plan, spec, skills, " && ".join(config_file.load(cycle.project).verify))
    if plan.verify and _CANNOT_FAIL.fullmatch(plan.verify):
        found.append(f"`{plan.verify}` cannot fail. Give **Verify:** a command that runs the tests.")
    return found


def approve_pending(cycle: Cycle, automatic: bool = False) -> None:
    with cycle.transaction():
        for kind in awaiting_approval(cycle.progress):
            if document := current(cycle, kind):
                approve(cycle, document, automatic)


def approve(cycle: Cycle, document: Document, automatic: bool = False) -> None:
    if found := faults(cycle, document):
        listed = "\n".join(f"- {fault}" for fault in found)
        raise Refused(
            f"{document.name} cannot be approved as it reads:\n{listed}",
            advice.resume("Edit it", otherwise=Command.with_text("revise", "to have it rewritten")),
        )
    if document.kind == "spec":
        cycle.record(events.SpecApproved(digest=document.digest, text=document.text, automatic=automatic))
        return
    plan, apply_code = document.plan(), config_file.load(cycle.project).apply_code
    cycle.record(
        events.PlanApproved(
            digest=document.digest,
            text=document.text,
            tasks=tuple(scheduler_tasks(plan, _already_done(cycle.progress, plan), apply_code)),
            order=tuple(task.id for task in plan.tasks),
            constraints=plan.constraints,
            commands=Commands(verify=(plan.verify,) if plan.verify else (), setup=plan.setup),
            automatic=automatic,
        )
    )
    for warning in plan.warnings:
        cycle.tell(f"Warning: {warning}")
    if automatic and cycle.progress.opened.imported:
        for entry in importing.left_out(document.text):
            cycle.tell(f"Left out of the plan: {entry}")


def _already_done(progress: Progress, plan: Plan) -> list[str]:
    """Ids of the plan's entries that need no agent: ticked, inherited, or landed and now grouped differently.

    A landed task that is grouped as before is not listed, since it keeps its own record.
    """
    states = progress.tasks.values()
    landed = {digest for state in states if state.status == "landed" for digest in state.task.digests}
    with_record = {state.task.digests for state in states if state.landed_check}
    inherited = () if progress.plan else progress.opened.inherited
    return [
        member.id
        for task in scheduler_tasks(plan, inherited)
        for member in task.members
        if member.done or (member.digest in landed and task.digests not in with_record)
    ]
