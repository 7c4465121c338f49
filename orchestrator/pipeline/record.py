"""Read a cycle from the journal, without its lock. Every view starts from this."""

from dataclasses import dataclass, replace
from typing import Literal

from orchestrator.core import advice, events, guidance
from orchestrator.core.advice import Advice, Command, Wording
from orchestrator.core.dispatch import Dispatch, Usage, total
from orchestrator.core.errors import Refused
from orchestrator.core.handoff import Handoff
from orchestrator.core.progress import Progress
from orchestrator.system import handoffs, locks
from orchestrator.system.journal import Entry, Journal
from orchestrator.system.project import Project

Condition = Literal["idle", "foreign", "running", "waiting", "blocked", "stopped", "closed"]
_FOREIGN = "This handoff was not written by orchestrate."


@dataclass(frozen=True)
class CycleStatus:
    """How a project's cycle stands. Every view and front end shows this one derivation of it."""

    condition: Condition
    """`idle`: no cycle has run. `foreign`: there is a handoff in mid-flight that we did not write."""
    next_action: Advice
    news: str = ""
    """Why the run stopped, what it asks, or how the cycle ended."""
    waiting_for: guidance.WaitingFor | None = None
    foreign_handoff: Handoff | None = None


class CycleRecord:
    """The open cycle, or else the last one."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.wording = Wording(project.cycle)
        """Words advice as terminal commands about this cycle."""
        self.journal = Journal(project.record("journal.db"))
        self._begin(None)
        self.refresh()

    def refresh(self) -> list[Entry]:
        """Read what has changed since the last call, and return the new entries."""
        # In this order, a run that has ended has written all that it will, and every dispatch has its step.
        self.running = self.is_running()
        if (cycle := self.journal.last_cycle()) is None:
            return []
        if cycle != self._cycle:
            self._begin(cycle)
        for dispatch in self.journal.dispatches_since(cycle, len(self.dispatches), self.unsettled):
            self._file(dispatch)
        added = self.journal.entries(cycle, after=self.entries[-1].id if self.entries else 0)
        for entry in added:
            self._apply(entry)
        return added

    @property
    def usage(self) -> Usage:
        return self._settled_usage.plus(total(dispatch.usage for dispatch in self.unsettled.values()))

    @property
    def provider_waits(self) -> list[Dispatch]:
        """The dispatches that wait for a provider, or use a fallback in its place."""
        progress = self.require_cycle()
        waiting = (
            each
            for each in self.unsettled.values()
            if each.waiting or (each.provider_wait and each.stands_in_for)
        )
        # A run that was killed may have left some whose steps have been dropped since.
        return [each for each in waiting if each.key in progress.running or not progress.began]

    def status(self) -> CycleStatus:
        progress = self.progress
        if progress and not progress.closed:
            return self._status_of_open_cycle(progress)
        if (foreign := handoffs.in_flight(self.project)) and not self._handoff_may_be_ours():
            take_over = advice.run(Command("next", purpose="to take it over"))
            return CycleStatus(
                "foreign", take_over, _FOREIGN, guidance.WaitingFor("consent", _FOREIGN), foreign
            )
        if progress and progress.closed:
            next_action = guidance.AFTER_KEEP if progress.closed.how == "keep" else advice.NEW_CYCLE
            return CycleStatus("closed", next_action, progress.closed.text)
        return CycleStatus("idle", advice.NEW_CYCLE)

    def _handoff_may_be_ours(self) -> bool:
        """Ours differs from the journal while a cycle is being closed or reopened, and after a kill just then."""
        if not self.progress or self.running or self.is_running():
            return bool(self.progress)
        ours = handoffs.recorded(self.project)
        return bool(ours and ours.state() != "complete")

    def _status_of_open_cycle(self, progress: Progress) -> CycleStatus:
        next_action = guidance.next_action(progress, self.running)
        if self.running and progress.question:
            how_to_answer = replace(guidance.how_to_answer(progress.question), resume=False)
            return CycleStatus("running", how_to_answer, guidance.with_recommendation(progress.question))
        if self.running:
            return CycleStatus("running", next_action)
        paused, waiting = progress.paused, guidance.waiting_for(progress)
        condition: Condition = "stopped"
        if waiting:
            condition = "waiting"
        elif any(state.status == "blocked" for state in progress.all_work):
            condition = "blocked"
        news = ""
        # A retry, a skip or an answer since the pause may have lifted a block.
        if paused and (paused.kind != "blocked" or self.entries[-1].event is paused):
            news = paused.cause or paused.text
            if paused.advice and (paused.waiting or not progress.question):
                next_action = paused.advice
        elif progress.question:
            news = guidance.with_recommendation(progress.question)
        elif progress.running and not paused:
            news = "The last run ended in the middle of its work, and nothing is lost."
        return CycleStatus(condition, next_action, news, waiting)

    def is_running(self) -> bool:
        """At this moment; `running` is as of the last refresh."""
        return locks.holder(self.project.record("lock")) is not None

    def require_cycle(self) -> Progress:
        if self.progress is None:
            raise Refused("No cycle has run here yet.", advice.NEW_CYCLE)
        return self.progress

    def _begin(self, cycle: str | None) -> None:
        self._cycle = cycle
        self.entries: list[Entry] = []
        self.progress: Progress | None = None
        self.dispatches: dict[str, Dispatch] = {}
        self.unsettled: dict[str, Dispatch] = {}
        """The dispatches that can still change. Only these are read again."""
        self._settled_usage = Usage()

    def _file(self, dispatch: Dispatch) -> None:
        self.dispatches[dispatch.key] = dispatch
        if dispatch.ended and (dispatch.reply is not None or dispatch.failure):
            self.unsettled.pop(dispatch.key, None)
            self._settled_usage = self._settled_usage.plus(dispatch.usage)
        else:
            self.unsettled[dispatch.key] = dispatch

    def _apply(self, entry: Entry) -> None:
        if isinstance(entry.event, events.Opened):
            self.progress = Progress.of([entry.event])
        elif self.progress:
            self.progress.apply(entry.event)
        self.entries.append(entry)
