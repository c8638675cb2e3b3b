"""The line that shows on a terminal whenever a command has printed nothing for a while."""

import os
import sys
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass, field
from datetime import timedelta
from time import monotonic
from typing import Any, TextIO, cast

from rich.cells import set_cell_size
from rich.console import Console
from rich.control import Control
from rich.segment import ControlType

from harken.pages import visible
from harken.progress import OnProgress

PATIENCE_SECONDS, REDRAW_SECONDS = 1.0, 0.5
# The time left goes by the pace over at least and at most this long.
SHORTEST_PACE_SECONDS, LONGEST_PACE_SECONDS = 5, 300
BAR_CELLS = 20
ERASE = Control(ControlType.CARRIAGE_RETURN, (ControlType.ERASE_IN_LINE, 2))


@dataclass(eq=False)
class Task:
    title: str
    started: float = field(default_factory=monotonic)
    share: float | None = None
    status: str = ""
    pace: deque[tuple[float, float]] = field(default_factory=deque)
    """Some times, and the share at each. Only the drawing thread touches it."""

    def update(self, share: float, status: str) -> None:
        self.share, self.status = share, status

    def line(self, now: float, marks: str = "━─") -> str:
        parts = [self.title, _clock(now - self.started)]
        if (share := self.share) is not None:
            full = round(BAR_CELLS * min(share, 1))
            parts += [marks[0] * full + marks[1] * (BAR_CELLS - full), f"{min(share, 1):.0%}"]
            if left := self._seconds_left(now, share):
                parts.append(f"{_clock(left)} left")
        return "  ".join([*parts, self.status]).rstrip()

    def _seconds_left(self, now: float, share: float) -> float | None:
        if self.pace and share < self.pace[-1][1]:  # Another stage has begun.
            self.pace.clear()
        if not self.pace or share > self.pace[-1][1]:
            self.pace.append((now, share))
        while len(self.pace) > 2 and self.pace[0][0] < now - LONGEST_PACE_SECONDS:
            self.pace.popleft()
        # The first may be of a stage that stood still, or of a run that had yet to resume.
        (then, earlier), (latest, _) = self.pace[min(1, len(self.pace) - 1)], self.pace[-1]
        if latest - then < SHORTEST_PACE_SECONDS:
            return None
        return max(1 - share, 0) * (latest - then) / (share - earlier)


_tasks: list[Task] = []


@contextmanager
def progress_bar(title: str) -> Iterator[OnProgress]:
    """Name the work in hand, and yield a function that takes the share done and a status.

    Under an empty title, nothing shows.
    """
    _tasks.append(task := Task(title))
    try:
        yield task.update
    finally:
        _tasks.remove(task)


class _Screen:
    def __init__(self, console: Console) -> None:
        self._console, self._process = console, os.getpid()
        self._lock, self.closed = threading.RLock(), threading.Event()
        self._drawn = self._mid_line = False
        self._written = monotonic()

    def keep_drawing(self) -> None:
        with suppress(OSError):  # The terminal has closed.
            while not self.closed.wait(REDRAW_SECONDS):
                with self._lock:
                    self._draw()

    def _draw(self) -> None:
        # Whoever has left a line open, as a download's own bar does, is showing progress there.
        if self._mid_line or monotonic() < self._written + PATIENCE_SECONDS:
            return
        task = _tasks[-1]
        if not task.title:
            self.erase()
            return
        width, marks = self._console.width - 1, "#-" if self._console.options.ascii_only else "━─"
        line = set_cell_size(visible(task.line(monotonic(), marks), 2 * width), width)
        with self._console:  # In one write, so that it does not flicker.
            self._console.control(ERASE)
            self._console.out(line.rstrip(), end="", highlight=False)
        self._drawn = True

    def erase(self) -> None:
        if self._drawn:
            self._drawn = False
            self._console.control(ERASE)

    def write(self, stream: TextIO, text: str) -> int:
        if not text or os.getpid() != self._process:  # A fork may have copied the lock shut.
            return stream.write(text)
        with self._lock:
            self.erase()
            self._written, self._mid_line = monotonic(), not text.endswith("\n")
            return stream.write(text)


@dataclass(eq=False)
class _Shared:
    """A stream to the terminal, whose text takes the line's place."""

    stream: TextIO
    screen: _Screen

    def write(self, text: str) -> int:
        return self.screen.write(self.stream, text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


@contextmanager
def status_line() -> Iterator[None]:
    """Around a whole command. Of the ranks that `torchrun` starts, only the first has one."""
    console = Console(file=sys.stderr)
    if not console.is_interactive or os.environ.get("LOCAL_RANK", "0") != "0":
        yield
        return
    screen = _Screen(console)
    drawing = threading.Thread(target=screen.keep_drawing, daemon=True)
    with ExitStack() as held, progress_bar("working"):
        held.enter_context(redirect_stderr(cast(TextIO, _Shared(sys.stderr, screen))))
        if sys.stdout.isatty():
            held.enter_context(redirect_stdout(cast(TextIO, _Shared(sys.stdout, screen))))
        drawing.start()
        try:
            yield
        finally:
            screen.closed.set()
            drawing.join()
            with suppress(OSError):
                screen.erase()


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds))).removeprefix("0:")
