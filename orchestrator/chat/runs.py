"""Start runs in the background for a chat, and report on them there with no model request."""

import os
import threading
import time

from orchestrator.agents.models import MODEL_VARIABLE
from orchestrator.chat import reports
from orchestrator.chat.channel import PluginChannel
from orchestrator.chat.consent import CHAT_VARIABLE
from orchestrator.chat.sessions import ChatSession
from orchestrator.chat.wording import ChatWording
from orchestrator.core.errors import OrchestrateError, Refused
from orchestrator.core.events import Question
from orchestrator.core.text import clip, one_line
from orchestrator.pipeline import api
from orchestrator.pipeline.record import CycleRecord
from orchestrator.pipeline.run import RunOptions
from orchestrator.system.project import CYCLE_VARIABLE, DEFAULT_CYCLE, Project

_POLL_SECONDS = 0.5


def environment(project: Project, session: ChatSession) -> dict[str, str]:
    """For a process that acts with the user's consent, on this cycle, with the session's model as its default."""
    variables = {**os.environ, CYCLE_VARIABLE: project.cycle or DEFAULT_CYCLE}
    variables.pop(CHAT_VARIABLE, None)
    if session.model:
        variables[MODEL_VARIABLE] = session.model
    return variables


class RunWatcher:
    """Shows each run's progress in toasts, and tells one session when the run asks something or ends."""

    def __init__(self, channel: PluginChannel) -> None:
        self._channel = channel
        self._watching: dict[str | None, threading.Event] = {}
        """By cycle name: set to end the watch without a report."""
        self._lock = threading.Lock()

    def resume(self, project: Project, session: ChatSession, options: RunOptions) -> None:
        """Start a run, which outlives the chat."""
        run = api.resume_in_background(project, options, environment(project, session))
        if run.exit_code and api.read(project).status().condition == "stopped":
            raise Refused(clip(run.output, reports.SIZE_LIMIT))
        self.forget(project)
        self.watch(project, session)

    def watch(self, project: Project, session: ChatSession) -> None:
        """Does nothing if another session is watching this cycle already."""
        with self._lock:
            if project.cycle not in self._watching:
                cancelled = self._watching[project.cycle] = threading.Event()
                threading.Thread(target=self._watch, args=(project, session, cancelled), daemon=True).start()

    def forget(self, project: Project) -> None:
        with self._lock:
            if cancelled := self._watching.pop(project.cycle, None):
                cancelled.set()

    def _watch(self, project: Project, session: ChatSession, cancelled: threading.Event) -> None:
        try:
            record = api.read(project)
            self._follow(record, session, cancelled)
            news = f"{self._news(record, session)}\n\n{api.unexplained_end(record)}".rstrip()
        except OrchestrateError as error:
            news = f"orchestrate: {ChatWording(project.cycle).error(error)}"
        with self._lock:
            if cancelled.is_set():
                return
            del self._watching[project.cycle]
        self._post(session, news)

    def _follow(self, record: CycleRecord, session: ChatSession, cancelled: threading.Event) -> None:
        last_toast = ""
        last_question: Question | None = None
        announced: Question | None = None
        while not cancelled.is_set():
            time.sleep(_POLL_SECONDS)
            record.refresh()
            if not record.running or not record.progress:
                return
            question = record.progress.question
            # A run that stops for its question reports as it ends. Here, other tasks go on meanwhile.
            if question and question == last_question and question != announced and record.progress.running:
                announced = question
                self._post(session, self._news(record, session))
            last_question = question
            if (text := reports.progress_lines(record)) != last_toast:
                last_toast = text
                self._channel.call("toast", title=one_line(record.progress.opened.title, 48), message=text)

    def _news(self, record: CycleRecord, session: ChatSession) -> str:
        return f"{reports.headline(record)}\n\n{reports.show_status(record.project, session)}"

    def _post(self, session: ChatSession, news: str) -> None:
        session.has_unanswered_news = True
        session.save()
        self._channel.call("post", session=session.name, text=news)
        self._channel.call("toast", title="", message=news.partition("\n")[0])
