"""Draw the board on a terminal, and keep it up to date. Only this module imports rich."""

import contextlib
from collections.abc import Iterator

from rich.console import Console
from rich.live import Live
from rich.segment import Segment, Segments
from rich.style import Style

from orchestrator.core.config import Budget
from orchestrator.system import diagnostic_log
from orchestrator.views.board import Line, LiveFrame
from orchestrator.views.history import History
from orchestrator.views.polling import polling


@contextlib.contextmanager
def showing(history: History, budget: Budget | None, other_process: bool) -> Iterator[None]:
    """Whatever is printed meanwhile appears above the board."""
    screen = _Screen(LiveFrame(history, budget, other_process))

    def update() -> None:
        history.refresh()
        screen.draw()

    try:
        screen.draw()
        with polling(update):
            yield
    finally:
        screen.draw(last=True)
        screen.close()


class _Screen:
    def __init__(self, board: LiveFrame) -> None:
        self._board = board
        self._console = Console(force_terminal=True, markup=False, emoji=False, highlight=False)
        self._live = Live(console=self._console, auto_refresh=False)
        self._shown: list[Line] = []
        self._terminal_is_gone = False

    def draw(self, last: bool = False) -> None:
        # The last line of the window is kept free: a frame that fills it would scroll when the view ends.
        frame = self._board.frame(self._console.width, self._console.height - 1, last)
        if self._terminal_is_gone or frame == self._shown:
            return
        self._shown = frame
        try:
            if not self._live.is_started:
                self._live.start()
                self._console.show_cursor()  # a run that is killed could not bring it back
            self._live.update(Segments(_segments(frame)), refresh=True)
        except OSError:
            diagnostic_log.note_ignored("drawing the live view")
            self._terminal_is_gone = (
                True  # the run outlives its terminal, and rich would pile up what it cannot write
            )

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._live.stop()


def _segments(frame: list[Line]) -> Iterator[Segment]:
    """The frame as rich's segments, in which it reads no markup and wraps no line."""
    for line in frame:
        yield from (Segment(text, Style.parse(style) if style else None) for text, style in line)
        yield Segment.line()
