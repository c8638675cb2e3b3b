"""One client's stream, between the event loop and the thread that decodes it."""

import asyncio
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from harken.runtime.recognizer import Recognizer
from harken.runtime.result import Segment
from harken.runtime.stream import Stream
from harken.server.refusal import Code
from harken.server.sources import PORTION_SECONDS, Source

# Where no chunk is being filled, the voice gate gets the audio in portions of this length.
LISTEN_SECONDS = 0.25
ROUNDING_SECONDS = 1e-6


class Update(NamedTuple):
    segments: Sequence[Segment] = ()
    partial: str | None = None
    """The open segment's text, if it has changed."""
    position: float = 0.0
    """The seconds of audio that this needed."""
    finished: bool = False
    problem: tuple[Code, str] | None = None


class Session:
    """Only the scheduler's threads touch the stream, and only while they hold the session."""

    def __init__(self, recognizer: Recognizer, stream: Stream, source: Source) -> None:
        self.recognizer, self.stream, self.source = recognizer, stream, source
        self.updates: asyncio.Queue[Update] = asyncio.Queue()
        self.held = self.closed = False
        self.report_at = math.inf
        """An update is made at this position, even if there is no text."""
        context, frame = stream.pieces.plan.context, stream.pieces.spec.encoder.frame_seconds
        self.chunk_seconds = context.chunk * frame if context else math.inf
        self._listening = min(LISTEN_SECONDS, self.chunk_seconds)
        self._wanted, self._position, self._partial = self._listening - ROUNDING_SECONDS, 0.0, ""

    def needs_turn(self) -> bool:
        """Asked for every frame. Audio is left alone until it can fill a chunk."""
        if self.held or self.closed:
            return False
        return self.source.ended or self.source.taken + self.source.waiting > self._wanted

    def take_audio(self) -> None:
        stream, source = self.stream, self.source
        if not stream.ended and not stream.ready:
            samples, rate = source.take()
            if np.size(samples):
                stream.accept(samples, rate)
            if source.ended and not source.waiting:
                stream.end()
        self._position = min(stream.next_chunk_end or source.taken, source.taken)

    def report(self) -> Update | None:
        """After a step: what is new, if anything is."""
        stream, taken = self.stream, self.source.taken
        if stream.ready:
            self._wanted = -1.0
        else:
            full = stream.next_chunk_end or taken + self._listening
            self._wanted = min(max(full - ROUNDING_SECONDS, taken), taken + PORTION_SECONDS)
        segments, partial = stream.take_segments(), stream.partial_text()
        changed = partial != ("" if segments else self._partial)
        self._partial = partial
        if asked := self._position >= self.report_at:
            self.report_at = math.inf
        if stream.finished:  # Never set back, since the event loop may have just closed it.
            self.closed = True
        if segments or changed or asked or stream.finished:
            return Update(segments, partial if changed else None, self._position, stream.finished)
        return None

    def failure(self, code: Code, message: str) -> Update:
        self.closed = True
        return Update(problem=(code, message))
