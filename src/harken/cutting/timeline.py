"""Forced alignment of any length, in short windows between anchors, that notices wrong text."""

import itertools
import tempfile
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from harken.cutting.anchors import find_anchors
from harken.cutting.hearing import Hearing
from harken.cutting.script import Script
from harken.errors import HarkenError
from harken.manifest import Utterance
from harken.runtime.aligner import require_ctc
from harken.runtime.backend import Backend
from harken.search.alignment import best_path, first_frames
from harken.search.base import Array, Floats
from harken.text.units import BLANK, UNKNOWN

ANCHOR_WORDS, MOST_ANCHOR_UNITS = 3, 12
LONGEST_WINDOW_SECONDS = 120
"""Text that finds no anchor for this long does not belong to the audio."""
TOLERANCE = 11.0
"""By how many nats the text may be less likely than what the model hears, within one second."""
NOTICEABLE_LOSS = 1.0
LONE_SECONDS, LONE_WEIGHT = 0.4, 2.0
"""What is heard this far from every word of the text counts more: models seldom invent words."""

DISAGREES, UNSPELLABLE = "text and audio disagree", "the model cannot spell a word"


@dataclass(frozen=True, slots=True)
class Entry:
    """A word of the text or, without one, a moment of speech that the text does not explain."""

    word: str | None
    start: float
    end: float
    confidence: float = 0.0
    doubt: str | None = None
    placed: bool = True
    """If not, the times are those of the whole stretch in which the word was looked for."""
    ends_line: bool = False


@dataclass
class Timeline:
    """Times are in seconds from the start of the clip."""

    entries: list[Entry]
    seconds: float
    powers: Floats

    @property
    def agrees(self) -> bool:
        return not any(entry.doubt for entry in self.entries)


def align_recording(
    backend: Backend,
    utterance: Utterance,
    tolerance: float = TOLERANCE,
    on_progress: Callable[[float], object] = lambda seconds: None,
) -> Timeline:
    require_ctc(backend)
    script = Script.of(utterance.txt, backend.units)
    if not script.words:
        raise HarkenError(f"{utterance.wav}: its transcript has no words")
    step = backend.spec.encoder.frame_seconds
    with tempfile.TemporaryFile() as spool:
        hearing = Hearing(backend, utterance, spool, on_progress)
        if not hearing.frames:
            raise HarkenError(f"{utterance.wav}: the audio is too short to hold a word")
        path = _Path(hearing, script, round(LONGEST_WINDOW_SECONDS / step))
    wrong = path.disagreements(tolerance, step)

    def times(first: int, last: int) -> tuple[float, float]:
        # A last word can come out in the silence that follows the audio.
        start = min(first * step, hearing.seconds - step)
        return round(start, 3), round(min((last + 1) * step, hearing.seconds), 3)

    entries, unexplained = [], wrong.copy()
    for index, (word, span) in enumerate(zip(script.words, script.spans, strict=True)):
        units = slice(span.start, span.stop)
        first, last = int(path.firsts[span[0]]), int(path.lasts[span[-1]])
        placed = bool(path.placed[units].all())
        doubt: str | None = None
        if UNKNOWN in script.units[units]:
            doubt = UNSPELLABLE
        elif not placed or wrong[first : last + 1].any():
            doubt = DISAGREES
        confidence = 0.0 if doubt == UNSPELLABLE else float(path.probabilities[units].min())
        ends_line = index in script.line_ends
        entries.append(
            Entry(word, *times(first, last), round(confidence, 4), doubt, placed, ends_line)
        )
        unexplained[first : last + 1] = False
    entries += [
        Entry(None, *times(frame, frame), doubt=DISAGREES)
        for frame in np.flatnonzero(unexplained).tolist()
    ]
    return Timeline(sorted(entries, key=lambda e: e.start), hearing.seconds, hearing.powers)


class _Path:
    """Each unit's frames, and what following the text costs in each frame."""

    def __init__(self, hearing: Hearing, script: Script, longest_window: int) -> None:
        self._hearing, self._units, self._longest = hearing, script.units, longest_window
        self._space, count = script.space, len(script.units)
        self.firsts, self.lasts = np.zeros((2, count), np.int64)
        self.placed = np.ones(count, bool)
        self.probabilities = np.zeros(count, np.float32)
        self.losses = np.zeros(hearing.frames, np.float32)
        self._windows: list[slice] = []

        tokens = hearing.tokens
        size = min(round(ANCHOR_WORDS * count / len(script.words)), MOST_ANCHOR_UNITS)
        anchors = find_anchors([token.unit for token in tokens], script.units, size)
        for index, place in anchors:
            self.firsts[place] = self.lasts[place] = tokens[index].frame
            self.probabilities[place] = tokens[index].probability
        # Between neighbouring anchors, what was heard is already the best path.
        for before, after in itertools.pairwise([(-1, -1), *anchors, (len(tokens), count)]):
            heard, written = range(before[0] + 1, after[0]), range(before[1] + 1, after[1])
            if heard or written:
                start = tokens[before[0]].frame if heard.start else 0
                stop = tokens[after[0]].frame if after[0] < len(tokens) else hearing.frames
                self._windows.append(slice(start, stop))
                if not self._force(range(start, stop), range(max(before[1], 0), after[1])):
                    self._give_up([tokens[index].frame for index in heard] or [start], written)

    def disagreements(self, tolerance: float, frame_seconds: float) -> Array:
        """For each frame, whether the text is wrong there."""

        def sums(values: Floats, seconds: float) -> Floats:
            reach = round(seconds / frame_seconds)
            return np.convolve(values, np.ones(2 * reach + 1, np.float32))[reach:][: len(values)]

        spikes = np.zeros_like(self.losses)
        spikes[self.firsts] = 1
        losses = np.where(sums(spikes, LONE_SECONDS), self.losses, LONE_WEIGHT * self.losses)
        noticeable = losses > min(NOTICEABLE_LOSS, tolerance)
        wrong: Array = noticeable & (sums(losses, 0.5) > tolerance)
        for window in self._windows:
            if wrong[window].any():  # Then its smaller differences are no slips of the model's.
                wrong[window] = noticeable[window]
        return wrong

    def _force(self, frames: range, places: range) -> bool:
        if not len(places) <= len(frames) <= self._longest:
            return False
        log_probs = self._hearing.log_probs(frames.start, frames.stop)
        # What the model cannot spell matches any sound, so that its neighbours stay in place.
        log_probs[:, UNKNOWN] = log_probs[:, BLANK + 1 :].max(axis=1)
        if self._space is not None:  # It has no sound, so to miss or add one is no disagreement.
            silent = [BLANK, self._space]
            log_probs[:, silent] = log_probs[:, silent].max(axis=1, keepdims=True)
        units = self._units[places.start : places.stop]
        if (path := best_path(log_probs, units)) is None:
            return False
        followed = log_probs[np.arange(len(frames)), np.array([*units, BLANK])[path]]
        self.losses[frames.start : frames.stop] = log_probs.max(axis=1) - followed
        spoken = path >= 0
        np.maximum.at(self.probabilities, places.start + path[spoken], np.exp(followed[spoken]))
        self.firsts[places] = self.lasts[places] = frames.start + first_frames(path)
        return True

    def _give_up(self, heard: list[int], places: range) -> None:
        self.firsts[places], self.lasts[places] = heard[0], heard[-1]
        self.placed[places] = False
        self.losses[heard] = np.finfo(np.float16).max
