"""Have the importer turn a document of the user's into a plan of ours."""

from collections.abc import Sequence
from functools import partial

from orchestrator.agents.design_roles import IMPORTER
from orchestrator.core import design
from orchestrator.core.errors import Refused
from orchestrator.pipeline import documents
from orchestrator.pipeline.phases import drafts
from orchestrator.pipeline.run import Run
from orchestrator.plans import importing, reader

_MOST_LISTED = 40


def draft(run: Run, occasion: str, changes: Sequence[str] = ()) -> None:
    """Write the plan, or make `changes` to it, once for each occasion. Faults are sent back."""
    cycle, opened = run.cycle, run.cycle.progress.opened
    state, source = cycle.progress.design.documents["plan"], opened.imported_text
    if state.drafting(occasion).done:
        return

    def current() -> str:
        document = documents.current(cycle, "plan")
        return document.text if document else ""

    def values(changes: Sequence[str]) -> dict[str, object]:
        return {"name": opened.imported, "source": importing.numbered(source), "changes": changes}

    for attempt, wanted in drafts.attempts(
        cycle, "plan", occasion, changes, lambda: _faults(current(), source)
    ):
        turn = drafts.DesignTurn(
            "import", state.attempts_written, IMPORTER, "import", partial(values, wanted)
        )
        _, text = drafts.have_written(run, turn, "plan", current())
        with cycle.transaction():
            drafts.save(cycle, "plan", importing.with_quotations(text, source))
            cycle.record(design.attempt_written("plan", occasion, attempt))
    with cycle.transaction():
        drafts.save(cycle, "plan", importing.with_dropped_listed(current(), source))
        cycle.record(design.drafting_done("plan", occasion))


def _faults(text: str, source: str) -> list[str]:
    try:
        plan = reader.read(text, "The plan")
    except Refused as refusal:
        return [refusal.cause]
    found = [
        f"Task {task.id} needs a **Depends on:** line that lists task ids, or says none."
        for task in plan.tasks
        if task.status == "open" and not task.states_dependencies
    ]
    found += [
        f"The plan drops {part} of the source. Cite them in a **Source:** line, or list them under Left out."
        for part in importing.dropped(text, source)
    ]
    return found[:_MOST_LISTED]
