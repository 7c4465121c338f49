"""Have an agent write or revise the spec or the plan, and get the user's approval of it.

The design phase is straight-line code that runs from its top every time. Replies, answers and drafts are
on record by key, so it passes over what is done without a model call and arrives where it stopped.
"""

import itertools
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Generic

from orchestrator.agents import design_roles
from orchestrator.agents.replies import R
from orchestrator.agents.roles import Role
from orchestrator.core import advice, design, events
from orchestrator.core.design import DocumentKind
from orchestrator.core.dispatch import Dispatch
from orchestrator.core.errors import Refused
from orchestrator.core.events import APPROVE, Question
from orchestrator.pipeline import briefing, documents
from orchestrator.pipeline.cycle import Cycle
from orchestrator.pipeline.documents import Document
from orchestrator.pipeline.run import Run
from orchestrator.plans import importing
from orchestrator.plans.parse import markdown
from orchestrator.system import files

FIRST_DRAFT = "first"
"""An occasion is a key for one reason to write a document, such as a note of the user's. This is the first."""
_REPAIRS = 3
"""How often a draft is sent back with the faults that our checks found."""
_WRITTEN_FILE = "document.md"
_WORKTREE_OWNER = "the design"


@dataclass(frozen=True)
class DesignTurn(Generic[R]):
    """One turn of a conversation with a design agent."""

    conversation: str
    number: int
    role: Role[R]
    template: str
    values: Callable[[], Mapping[str, object]]
    """Gives the template's values. It is not called for a turn whose reply is on record."""
    skills: Sequence[str] = ()


def consult(run: Run, turn: DesignTurn[R]) -> R:
    """The agent's reply. The turns of a conversation share a session for as long as that lasts."""
    cycle_id = run.cycle.progress.opened.id
    known = {dispatch.key: dispatch for dispatch in run.cycle.journal.dispatches(cycle_id)}
    key = _dispatch_key(f"{cycle_id}-{turn.conversation}-{turn.number}", known)
    if key in known and (reply := known[key].reply) is not None:
        return turn.role.reply.model_validate(reply)
    previous = _dispatch_key(f"{cycle_id}-{turn.conversation}-{turn.number - 1}", known)
    return _dispatch(run, turn, key, previous, None)[0]


def have_written(run: Run, turn: DesignTurn[R], kind: DocumentKind, current: str) -> tuple[R, str]:
    """Like `consult`, for a role that writes a document. Returns the reply, and the file as the agent left it.

    The file starts as `current`, and the message ends with `Write to: PATH`. The file does not outlast the run,
    so the caller records the text. If it is called again for the same turn, the agent does that turn again.
    """
    cycle_id, journal = run.cycle.progress.opened.id, run.cycle.journal
    earlier = [each for each in journal.dispatches(cycle_id) if each.role == turn.role.name]
    for cut_off in (each for each in earlier if each.ended is None):
        cut_off.ended, cut_off.failure = cut_off.started + cut_off.seconds, "its run was cut off"
        journal.save(cycle_id, cut_off)
    # On OpenCode 1.x a session keeps its first permissions, which name the scratch folder of its own run.
    in_this_run = [each for each in earlier if each.started >= run.started]
    previous = max(in_this_run, key=lambda each: each.started).key if in_this_run else None
    key = f"{cycle_id}-{turn.conversation}-{turn.number}-{len(earlier)}"
    reply, text = _dispatch(run, turn, key, previous, current)
    if not text.strip():
        raise Refused(f"The {turn.role.name} agent wrote no {kind}.", advice.resume(otherwise=advice.ABANDON))
    return reply, text


def _dispatch(
    run: Run, turn: DesignTurn[R], key: str, previous: str | None, file_text: str | None
) -> tuple[R, str]:
    """With `file_text`, the agent may edit one file that starts with it, and the result includes that file."""
    progress = run.cycle.progress
    model, consented_tools = run.announce_models().judge, run.require_tool_consent()
    context = run.open_step_context()
    # Imported here, so that a run which only replays its record does not load the HTTP client.
    from orchestrator.agents.conversation import AgentRequest
    from orchestrator.agents.supervisor import AgentFailure
    from orchestrator.pipeline.steps import read_session

    head = progress.tip or context.repository.resolve("HEAD")  # in mid-run, with the work that has landed
    assert head
    given = context.prompts.skills(turn.skills)

    with context.worktrees.use(_WORKTREE_OWNER, head) as worktree, run.user.watching():
        file = None if file_text is None else worktree.scratch / _WRITTEN_FILE
        if file:
            file.unlink(missing_ok=True)
            if file_text:
                files.write_text(file, file_text)

        def message(resumed: bool) -> str:
            text = context.prompts.render(
                turn.template,
                resumed=resumed,
                decisions=progress.decisions,
                skills=given,
                save=partial(read_session.save, context, worktree),
                **turn.values(),
            )
            return f"{text}\n\nWrite to: {file}" if file else text

        request = AgentRequest(
            key=key,
            role=turn.role,
            model=model,
            allowed_paths=replace(context.allowed_paths(worktree, given), only_file=file),
            message=message,
            round=turn.number,
            resumes=previous,
            consented_tools=consented_tools,
        )
        result = context.agents.ask(request)
        written = files.read_text(file) if file and file.exists() else ""
    context.worktrees.release(_WORKTREE_OWNER)
    if isinstance(result, AgentFailure):
        raise Refused(f"The {turn.role.name} agent did not finish: {result.reason}.", advice.resume())
    return result, written


def _dispatch_key(prefix: str, known: Mapping[str, Dispatch]) -> str:
    """The key of the first try that has not failed."""
    keys = (f"{prefix}-{number}" for number in itertools.count())
    return next(key for key in keys if key not in known or not known[key].failure)


def project_sources(cycle: Cycle) -> dict[str, str]:
    """What every design agent after triage is told of the project, by heading."""
    state, head = cycle.progress.design, cycle.repository.resolve("HEAD")
    findings = (state.summary, state.tech_stack, state.conventions)
    return {
        "The project's layout": "\n".join(briefing.layout(cycle.repository.files(head.tree) if head else ())),
        "What triage found": "\n\n".join(filter(None, findings)),
    }


def save(cycle: Cycle, kind: DocumentKind, text: str) -> None:
    """Write a draft. Whatever the user wrote in its place is kept in `.skillful/drafts/`."""
    path, text = cycle.document_path(kind), text.strip() + "\n"
    last_draft = cycle.progress.design.documents[kind].draft
    if path.exists() and (old := files.read_text(path)) not in (text, last_draft):
        files.write_text(
            cycle.project.cycle_file("drafts", f"{kind}-{time.strftime('%Y%m%d-%H%M%S')}.md"), old
        )
    files.write_text(path, text)
    if text != last_draft:
        cycle.record(design.drafted(kind, text))


def attempts(
    cycle: Cycle,
    kind: DocumentKind,
    occasion: str,
    changes: Sequence[str],
    faults: Callable[[], Sequence[str]],
) -> Iterator[tuple[int, Sequence[str]]]:
    """Each attempt that is still to be written, and the changes to ask for in it, until `faults` finds none."""
    state = cycle.progress.design.documents[kind]
    for attempt in range(_REPAIRS + 1):
        if attempt >= state.drafting(occasion).attempts_written:
            yield attempt, changes
        if not (changes := faults()):
            return


def draft(
    run: Run,
    kind: DocumentKind,
    sources: Callable[[], Mapping[str, str]],
    occasion: str,
    changes: Sequence[str] = (),
) -> None:
    """Have the spec-writer or the planner write its document, or make `changes` to it, once for each occasion.

    `sources` gives the texts to work from, by heading.
    """
    cycle, state = run.cycle, run.cycle.progress.design
    if state.documents[kind].drafting(occasion).done:
        return
    role = design_roles.SPEC_WRITER if kind == "spec" else design_roles.PLANNER

    def values(text: str, changes: Sequence[str]) -> dict[str, object]:
        outline = [f"{line.number}: {line.content}" for line in markdown.scan(text, []) if line.level]
        return {"kind": kind, "sources": sources(), "changes": changes, "outline": outline}

    def faults() -> Sequence[str]:
        return documents.faults(cycle, _current(cycle, kind))

    for attempt, wanted in attempts(cycle, kind, occasion, changes, faults):
        before, number = _current(cycle, kind).text if wanted else "", state.documents[kind].attempts_written
        turn = DesignTurn(kind, number, role, "draft", partial(values, before, wanted), state.planning_skills)
        reply, text = have_written(run, turn, kind, before)
        with cycle.transaction():
            save(cycle, kind, text)
            if reply.architecture:
                cycle.record(design.architecture_described(reply.architecture))
            cycle.record(design.attempt_written(kind, occasion, attempt))
    cycle.record(design.drafting_done(kind, occasion))


def _current(cycle: Cycle, kind: DocumentKind) -> Document:
    document = documents.current(cycle, kind)
    assert document
    return document


def seek_approval(
    run: Run, kind: DocumentKind, describe: Callable[[Document], str], revise: Callable[[str, str], bool]
) -> bool:
    """Ask until the document as it reads is approved.

    `revise` is given the occasion and the text of each of the user's notes. If it returns False, the document
    is no longer wanted, and this returns False too.
    """
    cycle = run.cycle
    revisions = cycle.progress.design.documents[kind].revisions
    while True:
        if not all(revise(note.key, note.text) for note in revisions):
            return False
        document = _current(cycle, kind)
        if documents.is_approved(cycle, document):
            return True
        if faults := documents.faults(cycle, document):
            text = "\n".join(
                (f"{document.name} cannot be approved yet:", *(f"- {fault}" for fault in faults))
            )
        else:
            text = describe(document)
        is_incomplete = not faults and importing.is_incomplete(document.text)
        question = Question(
            key=design.approval_key(kind, len(revisions), document.digest),
            kind="approval",
            text=text,
            recommended=None if faults else APPROVE,
            needs_person=is_incomplete,
        )
        reply, automatic = run.ask(question)
        if reply != APPROVE:
            cycle.record(events.Answered(key=question.key, text=reply))
        elif not faults:
            documents.approve_pending(cycle, automatic)  # as it reads now: the user may have edited it
