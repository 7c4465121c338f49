"""Have an agent write or revise the spec or the plan, and get the user's approval of it.

The design phase is straight-line code that runs from its top every time. Replies, answers and drafts are
on record by key, so it passes over what is done without a model call and arrives where it stopped.
"""

import itertools
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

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
"""The occasion of a document's first draft."""
REPAIRS = 3
"""How often a draft is sent back with the faults that our checks found."""
_WRITTEN_FILE = "document.md"
_WORKTREE_OWNER = "the design"


def consult(
    run: Run,
    conversation: str,
    turn: int,
    role: Role[R],
    template: str,
    values: Callable[[], Mapping[str, object]],
    skills: Sequence[str] = (),
) -> R:
    """One turn of a conversation with a design agent. The turns share a session for as long as that lasts."""
    progress = run.cycle.progress
    known = {dispatch.key: dispatch for dispatch in run.cycle.journal.dispatches(progress.opened.id)}
    key = _dispatch_key(f"{progress.opened.id}-{conversation}-{turn}", known)
    if key in known and (reply := known[key].reply) is not None:
        return role.reply.model_validate(reply)

    previous = _dispatch_key(f"{progress.opened.id}-{conversation}-{turn - 1}", known)
    return _dispatch(run, key, previous, turn, role, template, values, skills, None)[0]


def have_written(
    run: Run,
    conversation: str,
    turn: int,
    role: Role[R],
    template: str,
    values: Callable[[], Mapping[str, object]],
    current: str = "",
    skills: Sequence[str] = (),
) -> tuple[R, str]:
    """Like `consult`, for a role that writes one file. Returns the reply, and the file as the agent left it.

    The file starts as `current`, and the message ends with `Write to: PATH`. The file does not outlast the run,
    so the caller records the text. If it is called again for the same turn, the agent does that turn again.
    """
    cycle_id, journal = run.cycle.progress.opened.id, run.cycle.journal
    earlier = [each for each in journal.dispatches(cycle_id) if each.role == role.name]
    for cut_off in (each for each in earlier if each.ended is None):
        cut_off.ended, cut_off.failure = cut_off.started + cut_off.seconds, "its run was cut off"
        journal.save(cycle_id, cut_off)
    # On OpenCode 1.x a session keeps its first permissions, which name the scratch folder of its own run.
    in_this_run = [each for each in earlier if each.started >= run.started]
    previous = max(in_this_run, key=lambda each: each.started).key if in_this_run else None
    key = f"{cycle_id}-{conversation}-{turn}-{len(earlier)}"
    return _dispatch(run, key, previous, turn, role, template, values, skills, current)


def _dispatch(
    run: Run,
    key: str,
    previous: str | None,
    turn: int,
    role: Role[R],
    template: str,
    values: Callable[[], Mapping[str, object]],
    skills: Sequence[str],
    file_text: str | None,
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
    given = context.prompts.skills(skills)

    with context.worktrees.use(_WORKTREE_OWNER, head) as worktree, run.user.watching():
        file = None if file_text is None else worktree.scratch / _WRITTEN_FILE
        if file:
            file.unlink(missing_ok=True)
            if file_text:
                files.write_text(file, file_text)

        def message(resumed: bool) -> str:
            text = context.prompts.render(
                template,
                resumed=resumed,
                decisions=progress.decisions,
                skills=given,
                save=partial(read_session.save, context, worktree),
                **values(),
            )
            return f"{text}\n\nWrite to: {file}" if file else text

        request = AgentRequest(
            key=key,
            role=role,
            model=model,
            allowed_paths=replace(context.allowed_paths(worktree, given), only_file=file),
            message=message,
            round=turn,
            resumes=previous,
            consented_tools=consented_tools,
        )
        result = context.agents.ask(request)
        written = files.read_text(file) if file and file.exists() else ""
    context.worktrees.release(_WORKTREE_OWNER)
    if isinstance(result, AgentFailure):
        raise Refused(f"The {role.name} agent did not finish: {result.reason}.", advice.resume())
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


class Drafter:
    """Has the spec-writer or the planner write its document."""

    def __init__(
        self, run: Run, kind: DocumentKind, sources: Callable[[], Mapping[str, str]], skills: Sequence[str]
    ) -> None:
        """`sources` gives the texts to work from, by heading."""
        self._run = run
        self._cycle = run.cycle
        self._kind = kind
        self._state = run.cycle.progress.design.documents[kind]
        self._sources = sources
        self._skills = skills

    def draft(self, occasion: str, changes: Sequence[str] = ()) -> None:
        """Write the document, or make `changes` to it, once for each occasion. Faults are sent back."""
        if self._state.drafting(occasion).done:
            return
        for attempt in range(REPAIRS + 1):
            if attempt >= self._state.drafting(occasion).attempts_written:
                self._write(occasion, attempt, changes)
            changes = documents.faults(self._cycle, self._current())
            if not changes:
                break
        self._cycle.record(design.drafting_done(self._kind, occasion))

    def _write(self, occasion: str, attempt: int, changes: Sequence[str]) -> None:
        kind = self._kind
        role = design_roles.SPEC_WRITER if kind == "spec" else design_roles.PLANNER
        current, turn = self._current().text if changes else "", self._state.attempts_written

        def values() -> dict[str, object]:
            outline = [f"{line.number}: {line.content}" for line in markdown.scan(current, []) if line.level]
            return {"kind": kind, "sources": self._sources(), "changes": changes, "outline": outline}

        reply, text = have_written(self._run, kind, turn, role, "draft", values, current, self._skills)
        if not text.strip():
            raise Refused(f"The {role.name} agent wrote no {kind}.", advice.resume(otherwise=advice.ABANDON))
        with self._cycle.transaction():
            save(self._cycle, kind, text)
            if reply.architecture:
                self._cycle.record(design.architecture_described(reply.architecture))
            self._cycle.record(design.attempt_written(kind, occasion, attempt))

    def _current(self) -> Document:
        document = documents.current(self._cycle, self._kind)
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
        document = documents.current(cycle, kind)
        assert document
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
