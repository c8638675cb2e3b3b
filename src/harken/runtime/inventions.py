"""Tells text that a model has made up: words for noise, and a decoder's loops."""

from collections.abc import Sequence
from itertools import groupby
from statistics import fmean

from harken.audio.voice import SURE
from harken.runtime.words import Word
from harken.search.base import Token

# Where the voice detector is not sure, the mean that the words need. Whisper's is lower for any
# short text, since it must also guess the letter case and the punctuation.
LEAST_CONFIDENCE, LEAST_WHISPER_CONFIDENCE = 0.8, 0.4

LOOP_REPEATS, LOOP_TOKENS, LONGEST_PERIOD = 4, 24, 100
# People repeat themselves too, but nobody this fast.
LOOP_TOKENS_PER_SECOND = 12


def is_speech(words: Sequence[Word], certainty: float, whisper: bool) -> bool:
    """`certainty` is the voice detector's. A cry or a bark fools it or the model, seldom both."""
    if certainty >= SURE or not words:
        return certainty >= SURE
    least = LEAST_WHISPER_CONFIDENCE if whisper else LEAST_CONFIDENCE
    return fmean(word.confidence for word in words) >= least


def without_loops(tokens: Sequence[Token], frame_seconds: float) -> list[Token]:
    """Each run of tokens that repeats faster than speech is left once."""
    kept = list(tokens)
    for period in range(1, LONGEST_PERIOD + 1):
        repeats = [a.unit == b.unit for a, b in zip(kept, kept[period:], strict=False)]
        end = len(kept)
        for repeated, run in groupby(reversed(repeats)):
            start = end - len(list(run))
            size = end - start + period
            if repeated and size >= max(LOOP_TOKENS, LOOP_REPEATS * period):
                seconds = (kept[end - 1].frame - kept[start - period].frame) * frame_seconds
                if size > LOOP_TOKENS_PER_SECOND * seconds:
                    del kept[start:end]
            end = start
    return kept
