"""The one writer of a project's record: the journal, and the handoff and ledger that follow from it."""

import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator.core import advice, events, guidance, ledger
from orchestrator.core.advice import Wording
from orchestrator.core.design import DocumentKind
from orchestrator.core.dispatch import Usage, total
from orchestrator.core.errors import Refused
from orchestrator.core.events import Event
from orchestrator.core.handoff import Handoff
from orchestrator.core.progress import Progress
from orchestrator.core.steps import Landed
from orchestrator.core.text import one_line, slug
from orchestrator.system import diagnostic_log, files, handoffs, locks
from orchestrator.system.handoffs import HANDOFF
from orchestrator.system.journal import Journal
from orchestrator.system.project import Project

if TYPE_CHECKING:
    from orchestrator.system.git.repository import Repository

_DRAFTS = (HANDOFF, "spec.md", "plan.md", "ledger.md", "pull-request.md", "drafts", "sdd")


class Cycle:
    """A project's current cycle. Recording an event also brings the handoff and the ledger up to date."""

    def __init__(self, project: Project, tell: Callable[[str], None]) -> None:
        self.project = project
        self.tell = tell
        self.wording = Wording(project.cycle)
        """Words advice as terminal commands about this cycle."""
        self.journal = Journal(project.record("journal.db"))
        self.last = self.journal.progress()
        """The open cycle, or else the last one."""
        self._in_transaction = False
        self._unwritten: list[tuple[str, Event]] = []

    @property
    def is_open(self) -> bool:
        return self.last is not None and self.last.closed is None

    @property
    def progress(self) -> Progress:
        if self.last is None:
            raise Refused("There is no cycle here yet.", advice.NEW_CYCLE)
        return self.last

    @property
    def began(self) -> events.Began:
        if self.progress.began is None:
            raise Refused("No task has run in this cycle yet.", advice.resume())
        return self.progress.began

    @cached_property
    def repository(self) -> "Repository":
        from orchestrator.system.git.repository import Repository  # `next` with nothing to do needs no git

        return Repository(self.project.root)

    def require_open(self) -> Progress:
        if not self.is_open:
            raise Refused("No cycle is open.", advice.NEW_CYCLE)
        return self.progress

    def document_path(self, kind: DocumentKind) -> Path:
        """Where the `spec` or `plan` is: the user's own file, or our draft."""
        opened = self.progress.opened
        own = opened.spec if kind == "spec" else opened.plan
        return Path(self.project.root, own or self.project.cycle_file(f"{kind}.md"))

    def usage(self) -> Usage:
        return total(dispatch.usage for dispatch in self.journal.dispatches(self.progress.opened.id))

    def record(self, event: Event) -> None:
        with self.transaction():
            if isinstance(event, events.Opened):
                self.last = Progress.of([event])
            else:
                self.progress.apply(event)
            self._unwritten.append((self.progress.opened.id, event))

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """The events recorded inside are written together at its end, so a crash keeps all of them or none."""
        if self._in_transaction:
            yield
            return
        self._in_transaction = True
        try:
            yield
            written = [event for _, event in self._unwritten]
            if written:
                self.journal.append(self._unwritten)
        except BaseException:
            if self._unwritten:
                self.last = self.journal.progress()
            raise
        finally:
            self._in_transaction = False
            self._unwritten = []
        if shown := [event for event in written if _changes_the_handoff(event)]:
            self._publish(_last_action(self.progress, shown[-1]))

    def archive_drafts(self, keep: tuple[Path, ...] = ()) -> None:
        """Move the last cycle's files aside, but for those that the next one starts from."""
        name = slug(self.last.opened.title if self.last else "", "cycle")
        folder = Path(self.project.skillful("archive", f"{time.strftime('%Y%m%d-%H%M%S')}-{name}"))
        while folder.exists():
            folder = folder.with_name(f"{folder.name}+")
        for draft in (Path(self.project.cycle_file(each)) for each in _DRAFTS):
            if not draft.exists():
                continue
            folder.mkdir(parents=True, exist_ok=True)
            if draft in keep:
                shutil.copy2(draft, folder / draft.name)
            else:
                shutil.move(draft, folder / draft.name)
        Path(self.project.record(HANDOFF)).unlink(missing_ok=True)

    def restore_handoff(self, quietly: bool = False) -> None:
        """Rewrite the handoff from the journal, if its state was edited or lost."""
        path, state = self.project.cycle_file(HANDOFF), self.progress.state
        try:
            found = Handoff(files.read_text(path)).state()
        except Refused:
            found = "unreadable" if os.path.exists(path) else "missing"
        if found != state:
            self._publish(None)
        if found != state and not quietly:
            self.tell(f"The handoff's state was {found}; restored it to {state} from the journal.")

    def _publish(self, last_action: str | None) -> None:
        progress, project = self.progress, self.project
        handoff = self._handoff()
        handoff.set("state", progress.state)
        if last_action:
            handoff.set("Last action", last_action)
        if progress.began:
            handoff.set("Current branch", f"`{progress.began.branch}`")
        design = progress.design
        facts = {
            "Summary": design.summary,
            "Tech Stack": design.tech_stack,
            "Architecture": design.architecture,
        }
        for label, text in facts.items():
            if text:
                handoff.set(label, one_line(text, 600))
        for kind in design.documents:
            if self.document_path(kind).exists():
                handoff.set(kind.title(), f"`{display_path(self.document_path(kind), project)}`")
        for decision in progress.decisions:
            handoff.add_item("Key decisions", decision)
        waiting = guidance.waiting_for(progress)
        handoff.set("Waiting for", one_line(waiting.text, 600) if waiting else None)
        handoff.set("Next step", self.wording.sentence(guidance.next_action(progress)))
        make_folder(project)
        # The copy is what the session hook shows, and what a deleted handoff comes back from.
        for path in (project.cycle_file(HANDOFF), project.record(HANDOFF)):
            files.write_text(path, str(handoff))
        if progress.began:
            files.write_text(project.cycle_file("ledger.md"), ledger.markdown(progress, self.usage()))

    def _handoff(self) -> Handoff:
        for path in (self.project.cycle_file(HANDOFF), self.project.record(HANDOFF)):
            try:
                if text := files.read_text(path).strip():
                    return Handoff(text)
            except Refused:
                if os.path.exists(path):
                    diagnostic_log.note_ignored("reading the handoff")
                    os.replace(path, f"{path}.unreadable")
        return Handoff.titled(one_line(self.progress.opened.title, 80))


@contextmanager
def writing(project: Project, tell: Callable[[str], None]) -> Iterator[Cycle]:
    """Hold the run lock. Outside git there is no record to guard, and none is made."""
    if project.git_dir is None:
        yield Cycle(project, tell)
        return
    with locks.sole_writer(project.record("lock")):
        for folder in (project.cycle_file(), project.record(), project.record("requests")):
            files.remove_unfinished(folder)
        cycle = Cycle(project, tell)
        if cycle.is_open:
            cycle.restore_handoff()
        elif (ours := handoffs.recorded(project)) and ours.state() != "complete" and cycle.last:
            cycle.restore_handoff(quietly=True)  # we were killed between closing the cycle and saying so
        yield cycle


def new_cycle_id() -> str:
    return os.urandom(4).hex()


def make_folder(project: Project) -> None:
    if not os.path.exists(ignore := project.skillful(".gitignore")):
        files.write_text(ignore, "*\n")


def display_path(path: Path, project: Project) -> str:
    return str(path.relative_to(project.root) if path.is_relative_to(project.root) else path)


def _changes_the_handoff(event: Event) -> bool:
    if isinstance(event, events.Finished):
        return isinstance(event.outcome, Landed)
    return not isinstance(event, events.Started | events.RequestDone)


def _last_action(progress: Progress, event: Event) -> str | None:
    match event:
        case events.Opened():
            return "Opened the cycle"
        case events.SpecApproved() | events.PlanApproved():
            document = "Spec" if isinstance(event, events.SpecApproved) else "Plan"
            return f"{document} approved automatically" if event.automatic else f"{document} approved"
        case events.Answered():
            return "Recorded an answer"
        case events.Began():
            return "Passed the preflight and made the branch"
        case events.Finished():
            landed = sum(state.status == "landed" for state in progress.tasks.values())
            return f"{landed} of {len(progress.tasks)} tasks landed"
        case events.Retried() | events.Skipped():
            return f"{event.type.title()} task {event.task}"
        case events.TaskAdded():
            return f"Added task {event.task.id}"
        case events.Paused() | events.Closed():
            return one_line(event.text.partition("\n")[0], 300)
    return None
