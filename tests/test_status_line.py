"""What a terminal shows while a command prints nothing."""

import io
import sys
import time

import pytest

from harken.cli import status
from harken.cli.status import Task, progress_bar, status_line

ERASE = "\r\x1b[2K"


class Terminal(io.StringIO):
    def isatty(self):
        return True

    def wait_for(self, text):
        deadline = time.monotonic() + 120
        while text not in self.getvalue():
            assert time.monotonic() < deadline
            time.sleep(0.01)

    def lines(self):
        """As they are left on the screen."""
        return [line.rpartition(ERASE)[2] for line in self.getvalue().split("\n")]


def attach(monkeypatch, stream):
    """Not a fixture, since pytest puts its own streams back before a test begins."""
    for name in ("FORCE_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE", "LOCAL_RANK"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "60")
    monkeypatch.setattr(status, "PATIENCE_SECONDS", 0)
    monkeypatch.setattr(status, "REDRAW_SECONDS", 0.005)
    monkeypatch.setattr(sys, "stdout", stream)
    monkeypatch.setattr(sys, "stderr", stream)
    return stream


def test_silent_work_is_shown_and_leaves_only_what_was_printed(monkeypatch):
    terminal = attach(monkeypatch, Terminal())
    with status_line():
        terminal.wait_for("working")
        print("a\tb")
        with progress_bar("training") as show:
            show(0.5, "\x1b[2J" + "long " * 50)
            terminal.wait_for("50%")
            print("warning", file=sys.stderr)
    assert terminal.lines() == ["a\tb", "warning", ""] and "\x1b[2J" not in terminal.getvalue()
    assert max(map(len, terminal.getvalue().split(ERASE))) < 60
    assert sys.stdout is sys.stderr is terminal


def test_it_keeps_off_a_downloads_bar_and_a_running_server(monkeypatch):
    terminal = attach(monkeypatch, Terminal())
    with status_line():
        print("\rweights: 10%", end="", file=sys.stderr)
        time.sleep(0.05)
        assert terminal.getvalue().endswith("weights: 10%")
        with progress_bar(""):
            print("\nServing")
            time.sleep(0.05)
            assert terminal.getvalue().endswith("Serving\n")


@pytest.mark.parametrize(("stream", "rank"), [(io.StringIO, "0"), (Terminal, "1")])
def test_a_log_and_a_second_rank_get_none(monkeypatch, stream, rank):
    written = attach(monkeypatch, stream())
    monkeypatch.setenv("LOCAL_RANK", rank)
    with status_line():
        time.sleep(0.05)
    assert written.getvalue() == ""


def test_the_time_left_is_of_the_stage_in_hand():
    task = Task("tuning", started=0)

    def line(now, share):
        task.update(share, "")
        return task.line(now, "#-")

    assert task.line(61) == "tuning  01:01"
    assert "left" not in line(70, 0) + line(80, 0.5)  # As a run that resumes.
    assert line(90, 0.6) == "tuning  01:30  ############--------  60%  00:40 left"
    assert "left" not in line(95, 1) + line(100, 0) + line(110, 0.01)
    assert line(150, 0.02).endswith("1:05:20 left")
