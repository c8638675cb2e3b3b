"""Reads recordings into streams, only a little ahead of the decoding."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from harken.audio import Clip
from harken.errors import HarkenError
from harken.runtime.result import Result
from harken.runtime.stream import BLOCK_SAMPLES, Stream

Audio = str | PathLike[str] | Clip | tuple[ArrayLike, int]
"""A file, a part of one, or samples and their rate."""
OnDecoded = Callable[[float], None]
"""Takes the seconds of audio that are done, over all the recordings."""

OPEN_FILES = 32
# Shared between the open files, so that the pieces of a single long one fill batches too.
AHEAD_SECONDS = 100


class _Recording:
    def __init__(self, source: Audio, stream: Stream) -> None:
        self.stream, self._blocks = stream, _blocks(source)
        self.error: HarkenError | None = None

    @property
    def done(self) -> bool:
        return self.error is not None or self.stream.finished

    def feed(self, ahead: float) -> None:
        stream = self.stream
        limit = stream.duration + AHEAD_SECONDS  # In a long silence, so that progress is shown.
        try:
            while not stream.ended and stream.duration < limit and not self._is_fed(ahead):
                if (block := next(self._blocks, None)) is None:
                    stream.end()
                else:
                    stream.accept(*block)
        except HarkenError as error:
            self.error = error

    def _is_fed(self, ahead: float) -> bool:
        pieces = self.stream.active_pieces()
        return any(piece.next_context() for piece in pieces) and self.stream.backlog >= ahead


def decode_recordings(
    sources: Iterable[tuple[Audio, Stream]],
    step: Callable[[Iterable[Stream]], bool],
    on_decoded: OnDecoded | None = None,
) -> Iterator[Result | HarkenError]:
    recordings = itertools.starmap(_Recording, sources)
    queue: deque[_Recording] = deque()
    active: list[_Recording] = []
    seconds = 0.0
    while True:
        fresh = list(itertools.islice(recordings, OPEN_FILES - len(active)))
        queue += fresh
        active += fresh
        if not queue:
            return
        for recording in active:
            recording.feed(AHEAD_SECONDS / len(active))
        step(recording.stream for recording in active if not recording.done)
        seconds += sum(recording.stream.duration for recording in active if recording.done)
        active = [recording for recording in active if not recording.done]
        if on_decoded:
            on_decoded(seconds + sum(r.stream.duration - r.stream.backlog for r in active))
        while queue and queue[0].done:
            recording = queue.popleft()
            yield recording.error or recording.stream.result()


def _blocks(source: Audio) -> Iterator[tuple[ArrayLike, int]]:
    if isinstance(source, str | PathLike):
        source = Clip(Path(source))
    if isinstance(source, Clip):
        yield from source.blocks()
    elif isinstance(source, tuple) and len(source) == 2:
        samples, rate = np.asarray(source[0]), source[1]
        # What has a wrong shape goes whole, so that the message names that shape.
        blocks = len(samples) // BLOCK_SAMPLES if samples.ndim else 0
        yield from (
            (block, rate) for block in (np.array_split(samples, blocks) if blocks else [samples])
        )
    else:
        raise HarkenError("audio must be a file's path, or samples together with their rate")
