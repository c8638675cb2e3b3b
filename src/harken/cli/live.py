"""Decodes audio as it arrives, with the partial text on screen."""

import signal
import sys
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from io import BufferedReader
from typing import TYPE_CHECKING, cast

from harken.cli.console import partial_text
from harken.cli.transcripts import Format, live_printer
from harken.errors import HarkenError

if TYPE_CHECKING:
    from harken.audio.files import Block
    from harken.runtime.recognizer import Recognizer
    from harken.runtime.result import Result, Segment


def stream_live(
    recognizer: Recognizer, blocks: Iterable[Block], speaker: str | None = None
) -> Result:
    from harken.runtime.result import Result

    segments: list[Segment] = []
    seconds = _listen(recognizer, blocks, speaker, lambda segment, _: segments.append(segment))
    return Result(segments, seconds, True)


def _listen(
    recognizer: Recognizer,
    blocks: Iterable[Block],
    speaker: str | None,
    on_segment: Callable[[Segment, float], None],
) -> float:
    """`on_segment` is also given the seconds of audio so far, which are returned at the end."""
    stream = recognizer.open_stream(speaker)
    with ExitStack() as screen:
        show = screen.enter_context(partial_text())

        def drain() -> None:
            nonlocal show
            while recognizer.step([stream]):
                for segment in stream.take_segments():
                    screen.close()  # The final text takes the partial text's line.
                    on_segment(segment, stream.duration)
                    show = screen.enter_context(partial_text())
                if not stream.ended and (partial := stream.partial()):
                    show(partial.text)

        for block in blocks:
            stream.accept(*block)
            drain()
        stream.end()
        drain()
    return stream.duration


def transcribe_pipe(
    recognizer: Recognizer, format: Format, raw_rate: int | None, speaker: str | None
) -> None:
    from harken.audio import read_pipe

    if sys.stdin.isatty():
        raise HarkenError("- reads a pipe, as in: arecord -f S16_LE -r 16000 | harken transcribe -")
    # Ctrl-C stops the recorder too. Wait for the end of its pipe, and give the final text.
    signal.signal(signal.SIGINT, lambda *_: signal.signal(signal.SIGINT, signal.SIG_DFL))
    blocks = read_pipe(cast(BufferedReader, sys.stdin.buffer), raw_rate)
    printer = live_printer(format, recognizer.options)
    printer(None, _listen(recognizer, blocks, speaker, printer))
