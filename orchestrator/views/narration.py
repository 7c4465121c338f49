"""A run as plain lines, for logs and pipes."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager

from orchestrator.core import events, steps
from orchestrator.core.dispatch import Dispatch
from orchestrator.core.text import count, one_line
from orchestrator.system.journal import Entry
from orchestrator.views import wording
from orchestrator.views.history import History, TaskStop
from orchestrator.views.polling import polling

_LONGEST = 400


def narrating(history: History, say: Callable[[str], None]) -> AbstractContextManager[None]:
    narrator = Narrator(history)

    def update() -> None:
        for line in narrator.news():
            say(line)

    return polling(update)


class Narrator:
    """Turns what is new in the journal into plain lines."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._reported_waits = dict.fromkeys(history.dispatches, "")
        """For each dispatch that has been seen, the provider wait that was last reported."""

    def news(self) -> Iterator[str]:
        """What has happened since the last call. How a run ends is for its caller to say."""
        history = self._history
        for entry in history.refresh():
            if not isinstance(entry.event, events.Paused | events.Closed):
                yield from lines(history, entry)
        for key, dispatch in history.dispatches.items():
            if self._reported_waits.get(key) != (wait := wording.provider_wait(dispatch)):
                yield from (one_line(line, _LONGEST) for line in self._about(dispatch))
                self._reported_waits[key] = wait

    def _about(self, dispatch: Dispatch) -> Iterator[str]:
        span = self._history.spans.get(dispatch.key)
        who = wording.who(span.owner) if span else dispatch.role
        if dispatch.key not in self._reported_waits and not span:
            yield f"{who}: thinking ({dispatch.model})"
        elif dispatch.key not in self._reported_waits and dispatch.worker:
            yield f"{who}: the {dispatch.role} runs on {dispatch.worker}"
        if wait := wording.provider_wait(dispatch):
            yield f"{who}: {wait}"


def lines(history: History, entry: Entry) -> Iterator[str]:
    """What one entry means, and which tasks it stopped."""
    if line := _about_a_step(history, entry.event) or about_the_cycle(history, entry):
        yield one_line(line, _LONGEST)
    for stop in history.stops.get(entry.id, ()):
        yield one_line(f"{wording.who(stop.owner)}: {stopped(stop)}", _LONGEST)


def stopped(stop: TaskStop) -> str:
    return f"{'blocked' if stop.blocked else 'has a question for you'}: {stop.text}"


def about_the_cycle(history: History, entry: Entry) -> str | None:
    match event := entry.event:
        case events.Opened():
            return f"Opened the cycle at {event.state}: {event.title}"
        case events.Moved():
            return f"State: {event.state}"
        case events.Asked(question=question):
            return f"Asked: {question.headline}"
        case events.Answered():
            return f"{'--yes' if event.automatic else 'You'} answered: {event.text}"
        case events.SpecApproved():
            return f"Spec approved{_by(event.automatic)}"
        case events.PlanApproved():
            tasks = count(sum(len(task.members) for task in event.tasks), "task")
            return f"Plan approved{_by(event.automatic)}: {tasks}"
        case events.Tested():
            return f"Branch at {wording.short_commit(event.tip.commit)}: {wording.tested(event.check)}"
        case events.Began():
            return f"Work lands on {event.branch}"
        case events.Retried():
            note = f", with the note: {event.note}" if event.note else ""
            return f"{wording.who(history.named[entry.id])}: retried by you{note}"
        case events.Skipped():
            return f"{wording.who(history.named[entry.id])}: skipped by you"
        case events.Told():
            return f"{wording.who(history.named[entry.id])}: your note: {event.note}"
        case events.TaskAdded():
            source = "from the pull request" if event.task.kind in ("feedback", "pull") else "by you"
            return f"Task {event.task.id}: added {source}: {event.task.title}"
        case events.Resumed():
            return "Resumed"
        case events.Paused() | events.Closed():
            return event.text.partition("\n")[0]
    return None


def _by(automatic: bool) -> str:
    return " by --yes" if automatic else ""


def _about_a_step(history: History, event: events.Event) -> str | None:
    if isinstance(event, events.Started) and isinstance(event.step, steps.AgentStep):
        return f"{wording.who(history.spans[event.step.key].owner)}: {wording.doing(event.step)}"
    if isinstance(event, events.Finished) and (span := history.spans.get(event.key)):
        said = wording.result(span.step, event.outcome)
        return said and f"{wording.who(span.owner)}: {said}"
    return None
