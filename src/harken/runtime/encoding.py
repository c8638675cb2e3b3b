"""Feeds the encoder: one chunk from each of many streams, in one call."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from harken.audio import Samples
from harken.bundle import CacheSpec, EncoderSpec, ModelSpec
from harken.runtime.backend import Backend
from harken.runtime.scorers import lengths_of
from harken.search.base import Array, Floats, pad_rows

# Caches are padded by whole SIMD vectors. A stream's sums then run in the same order whatever
# its neighbours' ages, and int8 rounding has no last bit to magnify.
CACHE_MULTIPLE = 16
# A piece that would be too long ends in the quietest stretch of its last part.
QUIET_SECONDS, LAST_PART = 0.3, 1 / 2


class Context(NamedTuple):
    """In frames."""

    chunk: int
    left: int


def full_context(spec: ModelSpec, frames: int) -> Context:
    """Beyond the longest training utterance, it is as much context as the model knows."""
    widest = spec.utterance_frames
    if not spec.encoder.streams:  # Its pieces share no context, so there are as few as can be.
        return Context(spec.encoder.piece_frames, 0)
    return Context(widest, 0) if frames <= widest else Context(-(-widest // 2), widest // 2)


class EncoderInput:
    """One stream's audio that is not yet encoded, and the encoder's memory of the rest."""

    def __init__(self, spec: EncoderSpec, speaker: str | None = None) -> None:
        self._spec = spec
        self.speaker = spec.speaker_index(speaker)
        self._pieces: list[Samples] = []
        self._samples = 0
        self.received = 0
        self.seen = 0
        self.ended = False
        self.caches: Sequence[Array] = ()

    @property
    def frames(self) -> int:
        """How many frames the waiting audio makes."""
        return self._spec.frames_in(self._samples)

    @property
    def used(self) -> int:
        """The samples that the encoder is done with, as long as the audio goes on."""
        return self.received - self._samples

    def append(self, samples: Samples) -> None:
        self._pieces.append(samples)
        self._samples += len(samples)
        self.received += len(samples)

    def end(self) -> None:
        """Add the silence in which the model finishes, unless there is nothing to finish."""
        self.ended = True
        if self.received >= self._spec.stride:
            self._pieces.append(np.zeros(self._spec.tail, np.float32))
            self._samples += self._spec.tail

    def take(self, most_frames: int) -> Samples:
        """The samples of the next frames. Their look-ahead stays, to start the next chunk."""
        spec, frames = self._spec, min(self.frames, most_frames)
        needed = spec.samples_for(frames)
        if not spec.streams and frames == self.frames:
            needed = self._samples  # What makes no frame still counts in a pretrained model.
        if len(self._pieces[0]) < needed:
            self._pieces = [np.concatenate(self._pieces)]
        if not spec.streams and frames < self.frames:
            frames = quiet_cut(self._pieces[0][: frames * spec.stride], spec)
            needed = spec.samples_for(frames)
        used = frames * spec.stride
        taken, self._pieces[0] = self._pieces[0][:needed], self._pieces[0][used:]
        self._samples -= used
        return taken

    def restart(self, kept: int) -> None:
        """Absolute positions count again from `kept` frames ago, and nothing earlier is seen."""
        if self._spec.restarts:
            self.seen = min(self.seen, kept)

    def release(self) -> None:
        self._pieces, self._samples, self.caches = [], 0, ()


def encode(backend: Backend, inputs: Sequence[EncoderInput], context: Context) -> list[Floats]:
    """Each stream's next chunk of frames, which is short only where its audio has ended."""
    samples = [stream.take(context.chunk) for stream in inputs]
    seen = np.array([stream.seen for stream in inputs], np.int64)
    cached = -(-min(int(seen.max()), context.left) // CACHE_MULTIPLE) * CACHE_MULTIPLE
    caches = [
        _stack(spec, [s.caches[index] if s.caches else None for s in inputs], spec.frames or cached)
        for index, spec in enumerate(backend.spec.encoder.caches)
    ]
    chunk, left = (np.array(frames, np.int64) for frames in context)
    speakers = np.array([stream.speaker for stream in inputs], np.int64)
    frames, lengths, *caches = backend.run(
        "encoder", pad_rows(samples), lengths_of(samples), chunk, left, speakers, seen, *caches
    )
    for row, (stream, length) in enumerate(zip(inputs, lengths.tolist(), strict=True)):
        stream.seen += length
        # A view would keep the whole batch alive for as long as this stream waits.
        shared = len(inputs) > 1 and (stream.frames or not stream.ended)
        stream.caches = [cache[row].copy() if shared else cache[row] for cache in caches]
    if backend.spec.encoder.pads:
        return list(frames)
    return [rows[:length] for rows, length in zip(frames, lengths, strict=True)]


def quiet_cut(samples: Samples, spec: EncoderSpec) -> int:
    """The frame at which to end a piece that may hold all these samples."""
    first = round((1 - LAST_PART) * len(samples) / spec.stride)
    return first + quietest_frame(samples[first * spec.stride :], spec)


def quietest_frame(samples: Samples, spec: EncoderSpec, seconds: float = QUIET_SECONDS) -> int:
    """The middle of the quietest stretch of that length, in samples that make whole frames."""
    energies = np.square(samples).reshape(-1, spec.stride).sum(axis=1)
    if len(energies) <= (size := max(round(seconds / spec.frame_seconds), 1)):
        return len(energies) // 2
    return int(np.convolve(energies, np.ones(size), "valid").argmin()) + size // 2


def _stack(spec: CacheSpec, rows: Sequence[Array | None], frames: int) -> Floats:
    """Rows of (heads, any frames, width) -> (batch, heads, frames, width), aligned at the end."""
    if len(rows) == 1 and (only := rows[0]) is not None and only.shape[1] >= frames:
        return np.ascontiguousarray(only[None, :, only.shape[1] - frames :])
    batch = np.empty((len(rows), spec.heads, frames, spec.width), np.float32)
    for target, row in zip(batch, rows, strict=True):
        missing = frames - (0 if row is None else row.shape[1])
        if missing > 0:
            target[:, :missing] = 0
        if row is not None:
            target[:, max(missing, 0) :] = row[:, max(-missing, 0) :]
    return batch
