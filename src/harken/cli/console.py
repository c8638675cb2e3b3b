"""Progress and messages, which go to standard error."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.text import Text

from harken.pages import visible

LONGEST_REPORT = 4000
# Transcripts and file names are shown as they are, never read as markup.
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def report(problem: object) -> None:
    console.print(f"harken: {visible(str(problem), LONGEST_REPORT)}", style="red")


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        console.print(self.format(record), style="yellow" if record.levelno > logging.INFO else "")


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
def progress_bar(title: str) -> Iterator[Callable[[float, str], None]]:
    """Yield a function that takes the share done and a status. Only a terminal gets the bar."""
    from rich.progress import Progress, TextColumn

    bar = Progress(
        *Progress.get_default_columns(),
        "left",
        TextColumn("{task.fields[status]}"),
        console=console,
        transient=True,
        redirect_stdout=False,
        refresh_per_second=2,
        disable=not console.is_terminal,
    )
    task = bar.add_task(title, total=1.0, status="")

    def show(share: float, status: str) -> None:
        bar.start()  # Only now, so that of several ranks just the one that reports has a bar.
        bar.update(task, completed=share, status=status)

    try:
        yield show
    finally:
        bar.stop()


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

    with Live(console=console, transient=True, auto_refresh=False, redirect_stdout=False) as live:
        yield show
