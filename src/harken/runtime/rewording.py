"""Gives a segment other words for the same speech, and keeps their times."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, pairwise

from harken.runtime.result import Alternative, Result, Segment, word_places
from harken.runtime.words import Word
from harken.text.scripts import WORD
from harken.text.written import rewrites, written_form

# For each word that the second model heard before or after all of the first one's.
WORD_SECONDS = 0.3


def with_final_text(draft: Segment, heard: Result) -> Segment:
    """`heard` is the second model's result for the draft's audio. The times stay the draft's."""
    origin = draft.span[0]
    words = [_timed(word, origin + word.start, origin + word.end) for word in heard.words]
    alternatives = [Alternative(heard.text, sum(s.alternatives[0].score for s in heard.segments))]
    if len(heard.segments) == 1:
        alternatives = heard.segments[0].alternatives
    return _reworded(draft, heard.text, timed_like(draft, words), alternatives)


def timed_like(draft: Segment, others: Sequence[Word]) -> list[Word]:
    """Other words for a segment's speech, with times from its own if it has any."""
    from rapidfuzz.distance import LCSseq

    (origin, latest), timed, words = draft.span, draft.words, list(others)
    if timed:
        # Words that only one model has take the time between those that both have.
        blocks = LCSseq.editops(_bare(timed), _bare(words)).as_matching_blocks()
        old = new = 0
        for first, place, size in ((block.a, block.b, block.size) for block in blocks):
            if first > old:
                start, end = timed[old].start, timed[first - 1].end
            else:
                seconds = WORD_SECONDS * (place - new)
                start = timed[old - 1].end if old else max(timed[0].start - seconds, origin)
                end = timed[first].start if first < len(timed) else min(start + seconds, latest)
            words[new:place] = _spread(words[new:place], min(start, end), end)
            old, new = first + size, place + size
            pairs = zip(words[place:new], timed[first:old], strict=True)
            words[place:new] = [_timed(word, own.start, own.end) for word, own in pairs]
    return words


def in_written_form(segment: Segment) -> Segment:
    """A written word lasts as long as the spoken ones, and is as doubtful as the worst of them."""
    if not (changes := rewrites(segment.text)):
        return replace(segment, alternatives=_written(segment.alternatives))
    owners: list[Word | None] = [None] * len(segment.text)  # One for each character.
    for word, (start, end) in zip(segment.words, word_places(segment), strict=True):
        owners[start:end] = [word] * (end - start)
    text = segment.text
    for start, end, written in reversed(changes):
        spoken = list(filter(None, owners[start:end]))
        letter = Word("x", 0, 0, min(word.confidence for word in spoken))
        owners[start:end] = _spread([letter] * len(written), spoken[0].start, spoken[-1].end)
        text = text[:start] + written + text[end:]
    words = []
    for match in WORD.finditer(text):
        own = list(filter(None, owners[match.start() : match.end()]))
        words.append(Word(match[0], own[0].start, own[-1].end, min(w.confidence for w in own)))
    return _reworded(segment, text, words, _written(segment.alternatives))


def _written(alternatives: Sequence[Alternative]) -> list[Alternative]:
    return [Alternative(written_form(text), score) for text, score in alternatives]


def _reworded(
    segment: Segment, text: str, words: list[Word], alternatives: list[Alternative]
) -> Segment:
    start, end = (words[0].start, words[-1].end) if words else segment.span
    return replace(segment, start=start, end=end, text=text, words=words, alternatives=alternatives)


def _bare(words: Sequence[Word]) -> list[str]:
    return [re.sub(r"\W", "", word.word.casefold()) for word in words]


def _timed(word: Word, start: float, end: float) -> Word:
    return replace(word, start=round(start, 3), end=round(end, 3))


def _spread(words: Sequence[Word], start: float, end: float) -> list[Word]:
    """One after another, each for a time that goes with its length."""
    sizes = list(accumulate((len(word.word) for word in words), initial=0))
    times = [start + (end - start) * size / max(sizes[-1], 1) for size in sizes]
    return [_timed(word, *span) for word, span in zip(words, pairwise(times), strict=True)]
