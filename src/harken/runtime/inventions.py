"""Tells text that a model has made up: words for noise, and a decoder's loops."""

from collections.abc import Sequence
from itertools import groupby
from statistics import fmean

from harken.audio.voice import SURE
from harken.runtime.gate import Voice
from harken.runtime.words import Word
from harken.search.base import Token

# Where the voice detector is not sure, the mean that the words need. Whisper's is lower for any
# short text, since it must also guess the letter case and the punctuation.
LEAST_CONFIDENCE, LEAST_WHISPER_CONFIDENCE = 0.8, 0.4
# A yes or a no is over before the detector is sure. At a talker's pitch, an answer of so few words
# needs this much, and as much more as the detector doubts.
ANSWER_WORDS, LEAST_ANSWER_CONFIDENCE = 2, 0.3

LOOP_REPEATS, LOOP_TOKENS, LONGEST_PERIOD = 4, 24, 100
# People repeat themselves too, but nobody this fast.
LOOP_TOKENS_PER_SECOND = 12


class SpeechJudge:
    """For one stream. A cry or a bark fools the detector or the model, and seldom both."""

    def __init__(self, whisper: bool) -> None:
        self._least = LEAST_WHISPER_CONFIDENCE if whisper else LEAST_CONFIDENCE
        self._has_talker = False

    def is_speech(self, words: Sequence[Word], voice: Voice) -> bool:
        if voice.certainty >= SURE or not words:
            return voice.certainty >= SURE
        least = self._least
        if voice.at_talking_pitch and self._has_talker:
            return True
        if voice.at_talking_pitch and len(words) <= ANSWER_WORDS:
            least = min(least, LEAST_ANSWER_CONFIDENCE + 1 - voice.certainty)
        return fmean(word.confidence for word in words) >= least

    def remember(self, words: Sequence[Word], voice: Voice) -> None:
        """Once somebody has surely talked, to lose their word is worse than to make one up."""
        if voice.certainty >= SURE and sum(w.confidence >= self._least for w in words) > 1:
            self._has_talker = True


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
