"""Print to the user and ask them questions, on a terminal or through a pipe."""

import contextlib
import os
import select
import signal
import sys
import termios
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

import click

from orchestrator.core import guidance
from orchestrator.core.advice import Wording
from orchestrator.core.errors import Misconfigured, Refused
from orchestrator.core.events import APPROVE, FIX_FINDINGS, Question
from orchestrator.core.text import one_line, printable
from orchestrator.plans.model import Plan
from orchestrator.system import diagnostic_log
from orchestrator.system.project import Project, selected_cycle

# `next` with nothing to do must be quick, so the views are imported by the functions that show them.
if TYPE_CHECKING:
    from orchestrator.pipeline.api import CommandResult
    from orchestrator.views.history import History

_YES = ("y", "yes", "ok", "approve", "approved", "lgtm")
_FINISH_HELP = "To have something changed first, type a note."
_FIX_HELP = " To have the findings fixed, type `fix`."


def tell(text: str) -> None:
    # A run must outlive the terminal or the pipe that it was started in.
    with contextlib.suppress(OSError):
        # The live view stands in for `sys.stdout`, and click's own default would write past it.
        click.echo(printable(text), file=sys.stdout)


def _discard_earlier_keys() -> None:
    """What was typed before a question appeared, during the live view for instance, is no answer to it."""
    with contextlib.suppress(termios.error):
        termios.tcflush(sys.stdin, termios.TCIFLUSH)


def show(result: "CommandResult") -> None:
    tell(Wording(selected_cycle()).message(result.message, result.advice))


def stop_on_signal(interrupt: bool) -> threading.Event:
    """The first Ctrl-C sets the event and, with `interrupt`, raises KeyboardInterrupt. The second exits at once."""
    stopping = threading.Event()

    def on_signal(_number: int, _frame: object) -> None:
        if stopping.is_set():
            os._exit(130)  # the reapers end whatever is left
        stopping.set()
        if interrupt:
            raise KeyboardInterrupt

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if (
            number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN
        ):  # nohup has set it to be ignored
            signal.signal(number, on_signal)
    return stopping


def _read_line(while_waiting: Callable[[], None] | None) -> str | None:
    """None at the end of input. A blocking read would miss a Ctrl-C that came just before it."""
    while not select.select([sys.stdin], [], [], 0.2)[0]:
        if while_waiting:
            while_waiting()
    line = os.read(sys.stdin.fileno(), 65536)
    return line.decode(errors="replace").strip() if line else None


class Terminal:
    """Prints to standard output, and asks questions if a person is at the terminal."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._is_interactive = sys.stdin.isatty() and sys.stdout.isatty()

    def tell(self, text: str) -> None:
        tell(text)

    def draw(self, plan: Plan) -> str:
        from orchestrator.views.graph import draw

        return draw(plan)

    def ask(self, question: Question, while_waiting: Callable[[], None] | None = None) -> str | None:
        from orchestrator.pipeline.user_input import normalized_answer  # as slow to load as a view

        if not self._is_interactive:
            return None
        _discard_earlier_keys()
        tell(f"\n{guidance.with_recommendation(question.replace(following=()))}")
        approval = question.kind == "approval"
        hint = "/".join(question.choices) or (
            "yes, no, or a note on what to change" if approval else "Your answer"
        )
        if question.kind == "finish":
            tell(_FINISH_HELP + (_FIX_HELP if question.offers_fix else ""))
        default = None if approval else question.recommended
        enter = f" [Enter: {default if question.choices else 'recommended'}]" if default else ""
        while True:
            click.echo(f"{hint}{enter}: ", nl=False)
            if (text := _read_line(while_waiting)) is None:
                return None
            if approval and text.lower().rstrip(".!") in _YES:
                return APPROVE
            if approval and text.lower() in ("n", "no"):
                return None
            if question.offers_fix and text.lower() == FIX_FINDINGS:
                return FIX_FINDINGS
            if question.kind == "finish" and len(words := text.lower().split()) > 1:
                if words[0] not in question.choices:
                    return text
                tell(f"Type just `{words[0]}`, or begin your note with another word.")
                continue
            try:
                return normalized_answer(question, text or default or "")
            except Refused as refusal:
                tell(refusal.cause if text else "Type an answer, or press Ctrl-C to come back later.")

    def confirm(self, text: str) -> str | None:
        if self._is_interactive:
            _discard_earlier_keys()
            tell(text)
        elif not select.select([sys.stdin], [], [], 1)[0]:
            return None
        return sys.stdin.readline() or None

    def watching(self) -> AbstractContextManager[object]:
        from orchestrator.views.history import History

        return watching(History(self._project))


def watching(history: "History", other_process: bool = False) -> AbstractContextManager[object]:
    """The live view where the terminal can draw it, and plain lines elsewhere. See `LiveFrame` for `other_process`."""
    if not _can_draw():
        from orchestrator.views.narration import narrating

        if other_process and history.progress:
            tell(f"Following {one_line(history.progress.opened.title)}: {history.progress.state}")
        return narrating(history, tell)
    from orchestrator.system import config_file
    from orchestrator.views.live import showing

    try:
        budget = config_file.load(history.project).budget
    except Misconfigured:
        diagnostic_log.note_ignored("reading the budget for the live view")
        budget = None  # the file was edited after the run had read it
    return showing(history, budget, other_process)


def _can_draw() -> bool:
    if not sys.stdout.isatty() or os.environ.get("TERM", "").lower() in ("dumb", "unknown"):
        return False
    try:
        # A background job would draw over the prompt.
        return os.tcgetpgrp(sys.stdout.fileno()) == os.getpgrp()
    except OSError:
        return True  # a terminal, but not our controlling one
