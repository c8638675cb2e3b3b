"""Holds back the signals that ask a process to end, until the run has been saved."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

# It comes when a terminal closes, and `torchrun` passes it on as it does the others.
HANG_UP = () if sys.platform == "win32" else (signal.SIGHUP,)
SIGNALS = (signal.SIGINT, signal.SIGTERM, *HANG_UP)


@dataclass
class StopRequest:
    number: int = 0
    """Of the signal that came, if one has."""


@contextmanager
def deferred_signals() -> Iterator[StopRequest]:
    """Repeats change nothing: under `torchrun`, one Ctrl-C reaches a rank more than once."""
    request = StopRequest()

    def note(number: int, _: object) -> None:
        request.number = request.number or number

    # Python lets only its main thread handle signals.
    handled = SIGNALS if threading.current_thread() is threading.main_thread() else ()
    nohup = [number for number in HANG_UP if signal.getsignal(number) == signal.SIG_IGN]
    previous = {number: signal.signal(number, note) for number in handled if number not in nohup}
    try:
        yield request
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def ignore_signals(_worker: int) -> None:
    """Loaders get their terminal's or scheduler's signal too, and must outlive the last step."""
    for number in SIGNALS:
        signal.signal(number, signal.SIG_IGN)
