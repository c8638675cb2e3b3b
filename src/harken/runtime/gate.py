"""Lets through only the audio round speech, so that the encoder rests in silence and noise."""

import math
from collections import deque
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from harken.audio import Samples
from harken.audio.voice import SURE, Speech, SpeechFinder
from harken.bundle import EncoderSpec

# The detector answers late, and misses a soft first syllable.
LEAD_SECONDS = 0.5
# A recording whose speech starts this early is left as it is.
OPENING_SECONDS = 2.0
# In loud noise the detector is never sure, but no cry or bark keeps it this high for this long.
LIKELY, LIKELY_SECONDS = 0.8, 1.5
# Adults talk below this pitch, in hertz. Cries, crows and most barks and sneezes are above it.
TALKING_PITCH, TALKING_SHARE, TALKING_FRAMES = 300, 2 / 3, 2


class Voice(NamedTuple):
    """What was heard in a stretch of audio, apart from any words."""

    certainty: float
    """How sure the detector was, at its surest, that there is speech."""
    at_talking_pitch: bool


class Passage(NamedTuple):
    start: int
    """In samples, from the start of the stream."""
    samples: Samples
    last: bool
    """What follows, if anything does, is not joined to it."""


class OpenGate:
    """Takes everything for speech."""

    open_until: int | None = None

    def __init__(self) -> None:
        self._position = 0

    def push(self, samples: Samples) -> list[Passage]:
        self._position += len(samples)
        return [Passage(self._position - len(samples), samples, False)]

    def end(self) -> list[Passage]:
        return [Passage(self._position, np.zeros(0, np.float32), True)]

    def voice(self, start: float, end: float) -> Voice:
        return Voice(1.0, True)

    def voice_before(self, frame: int) -> int:
        return 0

    def forget(self, before: float) -> None:
        pass


class VoiceGate:
    """Passes from `LEAD_SECONDS` before speech to `hold_seconds` after it, in whole frames."""

    def __init__(self, spec: EncoderSpec, hold_seconds: float) -> None:
        self._spec, self._hold_seconds = spec, hold_seconds
        self._finder = SpeechFinder()
        self._speech: deque[Speech] = deque()
        self._held, self._position = np.zeros(0, np.float32), 0
        self.open_until: int | None = None
        """The audio before this sample will pass, whatever is in it."""

    def push(self, samples: Samples) -> list[Passage]:
        self._held = np.concatenate([self._held, samples])
        passages = self._open_for(self._finder.push(samples, self._spec.sample_rate))
        passages += self._pass_silence(self._finder.judged)
        if self.open_until is not None:
            judged = round(self._finder.judged * self._spec.sample_rate)
            passages.append(self._take(min(self.open_until, judged), last=False))
        return passages

    def end(self) -> list[Passage]:
        passages = self._open_for(self._finder.end())
        if self.open_until is not None:
            passages.append(self._take(self._position + len(self._held)))
        return passages

    def voice(self, start: float, end: float) -> Voice:
        heard = [speech for speech in self._speech_before(end) if speech.end > start]
        likely = sum(speech.end - speech.start for speech in heard if speech.certainty >= LIKELY)
        surest = max((speech.certainty for speech in heard), default=0.0)
        if surest >= SURE or likely >= LIKELY_SECONDS:
            return Voice(1.0, True)
        low = [speech.pitch < TALKING_PITCH for speech in heard if speech.pitch]
        talking = sum(low) >= max(TALKING_FRAMES, TALKING_SHARE * len(low))
        return Voice(surest, talking)

    def voice_before(self, frame: int) -> int:
        """The last frame before this one in which speech was likely. Skipped ones do not count."""
        earlier = self._speech_before((frame - 1) * self._spec.frame_seconds)
        last = max((speech.start for speech in earlier if speech.certainty >= LIKELY), default=0)
        return int(last / self._spec.frame_seconds)

    def forget(self, before: float) -> None:
        while self._speech and self._speech[0].end <= before:
            self._speech.popleft()

    def _speech_before(self, seconds: float) -> Iterator[Speech]:
        """From the front, which is forgotten as it is decoded, however much audio waits."""
        return takewhile(lambda speech: speech.start < seconds, self._speech)

    def _open_for(self, found: list[Speech]) -> list[Passage]:
        passages = []
        for speech in found:
            passages += self._pass_silence(speech.start)
            self.open_until = self._sample_at(speech.end + self._hold_seconds)
            self._speech.append(speech)
        return passages

    def _pass_silence(self, until: float) -> list[Passage]:
        """There is no new speech before `until`, so what is too early to lead into any goes."""
        passages = []
        lead = self._sample_at(until - LEAD_SECONDS) if until > OPENING_SECONDS else 0
        if self.open_until is not None and lead > self.open_until:
            passages.append(self._take(self.open_until))
            self.open_until = None
        if self.open_until is None:
            self._take(lead)
        return passages

    def _take(self, until: int, last: bool = True) -> Passage:
        start, size = self._position, max(until - self._position, 0)
        taken, self._held = self._held[:size], self._held[size:]
        self._position += len(taken)
        return Passage(start, taken, last)

    def _sample_at(self, seconds: float) -> int:
        return math.floor(seconds / self._spec.frame_seconds) * self._spec.stride
