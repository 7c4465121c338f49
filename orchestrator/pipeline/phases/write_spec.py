"""The `design` state: triage, the choice of skills, the spec and its grilling."""

from functools import partial

from orchestrator.agents import design_roles
from orchestrator.agents.design_roles import QuestionsReply, Triage
from orchestrator.core import design
from orchestrator.core.events import Question
from orchestrator.core.text import one_line
from orchestrator.pipeline import documents, gates
from orchestrator.pipeline.cycle import Cycle
from orchestrator.pipeline.documents import Document
from orchestrator.pipeline.phases import choose_skills, drafts
from orchestrator.pipeline.run import Run
from orchestrator.toolchains.registry import affects_install

TRIAGE_QUESTIONS = 5
GRILL_QUESTIONS = 7
_FILES_SHOWN = 300


def write_spec(run: Run) -> None:
    cycle, state = run.cycle, run.cycle.progress.design
    spec = documents.current(cycle, "spec")
    if state.is_small_fix or not documents.is_approved(cycle, spec):
        # A spec that we did not begin needs no triage and no first draft, even after we have revised it.
        inherited = spec is not None and (state.documents["spec"].draft is None or not state.size_is_decided)
        triage = None if inherited else _triage(run)
        if not (triage and _approve_as_small_fix(run, triage)):
            _approve_full_spec(run, triage)
    gates.advance(cycle)


def _triage(run: Run) -> Triage:
    left = TRIAGE_QUESTIONS
    for turn in range(TRIAGE_QUESTIONS + 1):
        reply = _consult_triage(run, "triage", turn, may_ask=left)
        asked, needs_turn = _ask_together(run, f"triage {turn}", reply, left)
        if not needs_turn:
            break
        left -= asked
    if not run.cycle.progress.design.size_is_decided:
        facts = design.triaged(reply.summary, reply.tech_stack, reply.conventions, reply.setup, reply.verify)
        for fact in (design.titled(one_line(reply.title, 80)), *facts):
            run.cycle.record(fact)
    return reply


def _consult_triage(run: Run, conversation: str, turn: int, may_ask: int) -> Triage:
    def values() -> dict[str, object]:
        shallowest = sorted(_tracked_files(run.cycle), key=lambda path: path.count("/"))[:_FILES_SHOWN]
        return {"idea": _request(run.cycle), "files": sorted(shallowest), "may_ask": may_ask}

    return drafts.consult(run, drafts.DesignTurn(conversation, turn, design_roles.TRIAGE, "triage", values))


def _ask_together(run: Run, key: str, reply: QuestionsReply, most: int) -> tuple[int, bool]:
    """Ask those of one turn's questions that are new. Returns how many, and whether the agent needs another turn."""
    progress = run.cycle.progress
    new: dict[str, Question] = {}
    for index, each in enumerate(reply.all_questions[:most]):
        question = Question(
            key=f"{key}.{index}" if index else key,
            text=f"{each.text}\nWhy: {each.reasoning}" if each.reasoning else each.text,
            recommended=each.recommended.strip(),
            decision=one_line(each.text, 500),
        )
        if question.key in progress.answers or question.decision.lower() not in progress.decided:
            new.setdefault(question.decision.lower(), question)
    questions = tuple(new.values())
    as_recommended = [
        run.ask_once(question.replace(following=questions[number:])) == question.recommended
        for number, question in enumerate(questions, 1)
    ]
    return len(questions), bool(questions) and not (reply.final and all(as_recommended))


def _approve_as_small_fix(run: Run, triage: Triage) -> bool:
    """A small fix gets a plan of one task, and one approval. Returns False where the work needs a spec."""
    cycle, state = run.cycle, run.cycle.progress.design

    def revise(occasion: str, _note: str) -> bool:
        if occasion not in state.revisions_triaged:
            conversation = f"triage-{len(state.documents['plan'].revisions)}"
            _write_small_fix(cycle, _consult_triage(run, conversation, turn=0, may_ask=0))
            cycle.record(design.revision_triaged(occasion))
        return state.is_small_fix

    def describe(document: Document) -> str:
        return f"{document.text}\nThis is a small fix, so {document.name} is all there is to approve. Approve it?"

    if not state.size_is_decided:
        _write_small_fix(cycle, triage)
        cycle.record(design.size_decided())
    return state.is_small_fix and drafts.seek_approval(run, "plan", describe, revise)


def _write_small_fix(cycle: Cycle, triage: Triage) -> None:
    """Write the spec and plan of a small fix, if the one file that triage names exists and is no manifest."""
    fix = triage.small_fix
    if not fix or fix.file not in _tracked_files(cycle) or affects_install(fix.file):
        if cycle.progress.design.is_small_fix:
            cycle.record(design.drafted("plan", ""))
            cycle.document_path("plan").unlink(missing_ok=True)
            cycle.record(design.sized(is_small_fix=False))
        return
    title = one_line(triage.title or cycle.progress.opened.title, 80)
    files = f"- Modify: `{fix.file}`"
    if fix.test_file:
        files += f"\n- Test: `{one_line(fix.test_file)}`"
    drafts.save(cycle, "spec", f"# {title}\n\n## Requirements\n\n- **R1** {one_line(fix.change, 2000)}")
    drafts.save(cycle, "plan", f"# {title}\n\n### Task 1: {title}\n\n**Files:**\n{files}\n\n{fix.change}")
    cycle.record(design.sized(is_small_fix=True))


def _approve_full_spec(run: Run, triage: Triage | None) -> None:
    if triage:
        choose_skills.choose_skills(run, triage)

    def sources() -> dict[str, str]:
        return {**drafts.project_sources(run.cycle), "The request": _request(run.cycle)}

    draft = partial(drafts.draft, run, "spec", sources)
    if triage:
        draft(drafts.FIRST_DRAFT)
    given_by_the_user = not run.cycle.progress.opened.idea  # with `start --spec`
    if not given_by_the_user and _grill(run):
        draft("grilled", ["Work the settled answers into every section that they affect."])

    def describe(document: Document) -> str:
        shown = documents.changes_since_shown(run.cycle.progress, document) or document.text
        return f"{shown}\nThe spec in {document.name} is ready. Approve it?"

    def revise(occasion: str, note: str) -> bool:
        draft(occasion, [note])
        return True

    drafts.seek_approval(run, "spec", describe, revise)


def _grill(run: Run) -> int:
    """Have a fresh agent question the spec. Returns how many questions the user answered."""

    def values(may_ask: int) -> dict[str, object]:
        spec = documents.current(run.cycle, "spec")
        sources = {
            **drafts.project_sources(run.cycle),
            "The user's original request": _request(run.cycle),
            "The spec": spec.text if spec else "",
        }
        return {"sources": sources, "may_ask": may_ask}

    left = GRILL_QUESTIONS
    for turn in range(GRILL_QUESTIONS):
        reply = drafts.consult(
            run, drafts.DesignTurn("grill", turn, design_roles.GRILL, "grill", partial(values, left))
        )
        asked, needs_turn = _ask_together(run, f"grill {turn}", reply, left)
        left -= asked
        if not needs_turn or not left:
            break
    return GRILL_QUESTIONS - left


def _request(cycle: Cycle) -> str:
    """The user's idea, with the notes that they gave on a small fix."""
    progress = cycle.progress
    notes = (note.text for note in progress.design.documents["plan"].revisions)
    return "\n\n".join((progress.opened.idea, *notes))


def _tracked_files(cycle: Cycle) -> list[str]:
    head = cycle.repository.resolve("HEAD")
    return list(cycle.repository.files(head.tree)) if head else []
