"""From a search's tokens to words, with their times and confidence."""

from collections.abc import Sequence
from dataclasses import dataclass

from harken.search.base import Token
from harken.search.spelling import folded, word_spans
from harken.text.units import Units

# A unit comes out in one frame, at or soon after its beginning. Its word starts a little earlier,
LEAD_SECONDS = 0.02
# and goes on for as long as the letters of the last unit take to say.
LETTER_SECONDS, LEAST_TRAIL_SECONDS, MOST_TRAIL_SECONDS = 0.06, 0.12, 0.4
# A shorter gap between two words is no pause, and belongs to the first.
PAUSE_SECONDS = 0.1


@dataclass(frozen=True)
class Word:
    word: str
    start: float
    """In seconds."""
    end: float
    confidence: float
    """From 0 to 1."""


def words_of(
    tokens: Sequence[Token], units: Units, frame_seconds: float, latest: float, earliest: float = 0
) -> list[Word]:
    """No word starts before `earliest` or ends after `latest`, in seconds."""
    spellings = units.spellings(token.unit for token in tokens)
    spans, starts, ends = word_spans(spellings), [], []
    for _, first, stop in spans:
        # Punctuation is not spoken, and comes out anywhere in the pause.
        letters = {place: len(folded(spellings[place]).strip()) for place in range(first, stop)}
        spoken = [place for place in letters if letters[place]] or [first]
        trail = max(LETTER_SECONDS * letters[spoken[-1]], LEAST_TRAIL_SECONDS)
        # A last word can come out in the silence that follows the audio.
        start = min(tokens[spoken[0]].frame * frame_seconds - LEAD_SECONDS, latest - frame_seconds)
        starts.append(max(start, earliest))
        end = (tokens[spoken[-1]].frame + 1) * frame_seconds + min(trail, MOST_TRAIL_SECONDS)
        ends.append(min(end, latest))
    for index, following in enumerate(starts[1:]):
        if following - ends[index] < PAUSE_SECONDS:
            ends[index] = following
    _share_out(starts, ends)
    confidences = [min(t.probability for t in tokens[first:stop]) for _, first, stop in spans]
    return [
        Word(span[0], round(start, 3), round(end, 3), round(confidence, 4))
        for span, start, end, confidence in zip(spans, starts, ends, confidences, strict=True)
    ]


def _share_out(starts: list[float], ends: list[float]) -> None:
    """Words that came out in the same frame get equal parts of the time that follows."""
    first = 0
    for last, end in enumerate(ends):
        if last + 1 == len(starts) or starts[last + 1] > starts[first]:
            start, step = starts[first], (end - starts[first]) / (last + 1 - first)
            for part, index in enumerate(range(first, last + 1)):
                starts[index], ends[index] = start + part * step, start + (part + 1) * step
            first = last + 1
