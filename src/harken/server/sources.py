"""Where a session's audio comes from: a client's bytes, or an uploaded file."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from harken.audio import Clip, Samples
from harken.server.refusal import Refusal

Encoding = Literal["int16", "float", "mulaw", "alaw"]
SAMPLE_TYPES = {"int16": "<i2", "float": "<f4", "mulaw": "u1", "alaw": "u1"}
# The most that one turn takes from a client, so that a long frame holds nobody up.
PORTION_SECONDS = 1.0
# A client that is further ahead of the clock than this is sending a recording.
AHEAD_SECONDS = 1.5


def _g711_tables() -> dict[str, NDArray[np.int16]]:
    """A byte holds a sign, three bits of exponent and four of mantissa, some of them inverted."""
    mu, a = np.arange(256) ^ 0xFF, np.arange(256) ^ 0x55
    mu_size = ((8 * (mu & 15) + 132) << (mu >> 4 & 7)) - 132
    a_steps, a_exponent = 16 * (a & 15) + 8, a >> 4 & 7
    a_size = np.where(a_exponent, (a_steps + 256) << a_exponent >> 1, a_steps)
    return {
        "mulaw": np.where(mu & 128, -mu_size, mu_size).astype(np.int16),
        "alaw": np.where(a & 128, a_size, -a_size).astype(np.int16),
    }


G711 = _g711_tables()


class Source(Protocol):
    taken: float
    """In seconds."""
    ended: bool
    """All of the audio is there."""

    @property
    def waiting(self) -> float:
        """Seconds that have arrived, and were not taken."""

    def is_ahead(self) -> bool:
        """It comes faster than anyone speaks, so nobody waits for each word."""

    def take(self) -> tuple[ArrayLike, int]:
        """The next samples, and their rate."""


class ClientAudio:
    """The event loop adds to it, and one other thread takes. A frame may end inside a sample."""

    def __init__(self, encoding: Encoding, sample_rate: int) -> None:
        self._type, self._table = np.dtype(SAMPLE_TYPES[encoding]), G711.get(encoding)
        self._width, self._rate = self._type.itemsize, sample_rate
        self._opened, self._is_recording = time.monotonic(), False
        self.buffer = bytearray()
        self.taken, self.ended = 0.0, False
        self.interrupted = False
        """The server ended it, and the client may have had more to send."""

    @property
    def waiting(self) -> float:
        return len(self.buffer) // self._width / self._rate

    def is_ahead(self) -> bool:
        if self._is_recording or (waiting := self.waiting) <= AHEAD_SECONDS:
            return self._is_recording
        ahead = self.taken + waiting - (time.monotonic() - self._opened) > AHEAD_SECONDS
        self._is_recording = ahead and self.ended
        return ahead

    def take(self) -> tuple[ArrayLike, int]:
        count = min(len(self.buffer) // self._width, round(PORTION_SECONDS * self._rate))
        samples = np.frombuffer(self.buffer[: count * self._width], self._type)
        del self.buffer[: count * self._width]
        self.taken += count / self._rate
        return samples if self._table is None else self._table[samples], self._rate


class _Header(Clip):
    """Its length is 0 where the file states none, since to measure it is to decode it all."""

    def blocks(self) -> Iterator[tuple[Samples, int]]:
        return iter(())


class UploadedAudio:
    """A file is decoded only as its turns come."""

    def __init__(self, path: Path, most_seconds: float) -> None:
        self._blocks, self._most_seconds = Clip(path).blocks(), most_seconds
        self._check(_Header(path).seconds())
        self.taken, self.waiting, self.ended = 0.0, float("inf"), True

    def is_ahead(self) -> bool:
        return True

    def take(self) -> tuple[ArrayLike, int]:
        if (block := next(self._blocks, None)) is None:
            self.waiting = 0.0
            return np.zeros(0, np.float32), 0
        self.taken += np.size(block[0]) / block[1]
        self._check(self.taken)  # A header can understate it.
        return block

    def _check(self, seconds: float) -> None:
        if seconds > (most := self._most_seconds):
            raise Refusal("too_large", f"the recording is longer than {most / 60:g} minutes")
