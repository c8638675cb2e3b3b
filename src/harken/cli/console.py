"""Messages, which go to standard error."""

import logging
import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from rich.console import Console
from rich.text import Text

from harken.cli.status import progress_bar
from harken.pages import visible

LONGEST_REPORT = 4000
# Transcripts and file names are shown as they are, never read as markup.
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def report(problem: object) -> None:
    console.print(f"harken: {visible(str(problem), LONGEST_REPORT)}", style="red")


_hinting = ContextVar("hinting", default=True)


def hint(text: str, *command: object) -> None:
    """For a person at a terminal, and not for a log. `command` is quoted, to be copied."""
    if console.is_terminal and _hinting.get():
        words = [text, *(shlex.quote(str(word)) for word in command)]
        console.print(visible(" ".join(words), LONGEST_REPORT), style="cyan")


@contextmanager
def no_hints() -> Iterator[None]:
    token = _hinting.set(False)
    try:
        yield
    finally:
        _hinting.reset(token)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Warnings quote file names and transcripts, which a terminal must not obey.
        lines = (visible(line, LONGEST_REPORT) for line in self.format(record).split("\n"))
        console.print("\n".join(lines), style="yellow" if record.levelno > logging.INFO else "")


@contextmanager
def log_to_stderr() -> Iterator[None]:
    logger, handler = logging.getLogger("harken"), _Handler()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


@contextmanager
def partial_text() -> Iterator[Callable[[str], None]]:
    """Yield a function that shows the text so far: in place on a terminal, else a line each."""
    from rich.live import Live

    shown = ""

    def show(text: str) -> None:
        nonlocal shown
        if text != shown:
            shown = text
            recent = "... " + text[-max(console.width - 5, 20) :]
            if console.is_terminal:
                live.update(Text(recent, style="dim"), refresh=True)
            else:
                console.print(recent)

    live = Live(console=console, transient=True, auto_refresh=False, redirect_stdout=False)
    with progress_bar(""), live:
        yield show
