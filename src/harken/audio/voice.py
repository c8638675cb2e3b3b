"""Finds speech in a stream, and asks Silero VAD about as little of it as will do."""

from collections import deque
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from harken.audio.activity import FRAME_SAMPLES, FRAME_SECONDS, SAMPLE_RATE, Detector, Framer
from harken.audio.samples import Samples

# Low, because what is let through by mistake costs only time: its words are checked later.
SPEECH_PROBABILITY = 0.3
# After this many frames at this mean, the next ones are taken to be speech without listening.
SURE_FRAMES, SURE, UNHEARD_FRAMES = 4, 0.99, 16
# Some seconds of noise leave the detector deaf to the speech that follows, so it starts afresh.
FRESH_FRAMES = 48
# Sound whose power has stayed within this ratio for so long is silence, hum or hiss.
STEADY_FRAMES, STEADY_RATIO, LEAST_POWER = 16, 2.0, 1e-10
# The detector misses quiet speech, so the loudest recent frame is turned up to this level.
LEVEL, MOST_GAIN, LEVEL_DECAY = 0.25, 500.0, 0.98
# A frame has a pitch, of at least this many hertz, if it is this much like itself a period later.
LOWEST_PITCH, PERIODICITY = 70, 0.4


@dataclass(frozen=True)
class Speech:
    start: float
    """In seconds."""
    end: float
    certainty: float
    """The detector's mean probability over its last few frames."""
    first_frame: Samples

    @cached_property
    def pitch(self) -> float | None:
        """In hertz. It is asked for only where the detector is in doubt."""
        spectrum = np.fft.rfft(self.first_frame - self.first_frame.mean(), 2 * FRAME_SAMPLES)
        likeness = np.fft.irfft(np.abs(spectrum) ** 2)[: SAMPLE_RATE // LOWEST_PITCH]
        unlike = int(np.argmax(likeness < 0))
        period = unlike + int(likeness[unlike:].argmax())
        is_periodic = unlike and likeness[period] > PERIODICITY * likeness[0]
        return SAMPLE_RATE / period if is_periodic else None


class SpeechFinder:
    """What it finds depends only on the audio, and not on how that is cut into packets."""

    def __init__(self) -> None:
        self._framer = Framer()
        self._detector: Detector | None = None
        self._frames = self._unheard_until = self._without_speech = 0
        self._level = 0.0
        self._powers: deque[float] = deque(maxlen=STEADY_FRAMES)
        self._treble: deque[float] = deque(maxlen=STEADY_FRAMES)
        self._probabilities: deque[float] = deque(maxlen=SURE_FRAMES)

    @property
    def judged(self) -> float:
        """No more speech will be found before this time."""
        return max(self._frames, self._unheard_until) * FRAME_SECONDS

    def push(self, samples: Samples, sample_rate: int) -> list[Speech]:
        frames, found = self._framer.push(samples, sample_rate), []
        if not len(frames):
            return []
        # Speech that is lost in a hum still stands out in the differences between samples.
        powers, trebles = frames.var(axis=1).tolist(), np.diff(frames).var(axis=1).tolist()
        for frame, power, treble in zip(frames, powers, trebles, strict=True):
            self._frames += 1
            self._level = max(power**0.5, LEVEL_DECAY * self._level)
            self._powers.append(power + LEAST_POWER)
            self._treble.append(treble + LEAST_POWER)
            heard = self._frames > self._unheard_until and not self._is_steady()
            if heard and (speech := self._listen(frame)):
                found.append(speech)
        return found

    def end(self) -> list[Speech]:
        """A change of rate makes the resampler give up what it holds, which can be half a word."""
        found = self.push(np.zeros(0, np.float32), SAMPLE_RATE)
        self._detector = None
        return found

    def _is_steady(self) -> bool:
        return all(max(row) < STEADY_RATIO * min(row) for row in (self._powers, self._treble))

    def _listen(self, frame: Samples) -> Speech | None:
        self._detector = self._detector or Detector()
        gain = max(LEVEL / max(self._level, LEVEL / MOST_GAIN), 1.0)
        probability = self._detector.probability(gain * frame)
        self._probabilities.append(probability)
        self._without_speech = self._without_speech + 1 if probability < SPEECH_PROBABILITY else 0
        if self._without_speech:
            if self._without_speech % FRESH_FRAMES == 0:
                self._detector.reset()
            return None
        certainty = sum(self._probabilities) / SURE_FRAMES
        if certainty >= SURE:
            self._unheard_until = self._frames + UNHEARD_FRAMES
            self._probabilities.clear()
        return Speech((self._frames - 1) * FRAME_SECONDS, self.judged, certainty, frame.copy())
