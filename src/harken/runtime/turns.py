"""A call, transcribed one side at a time, and put back in the order in which it was said."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from harken.runtime.result import Result, join_texts, word_places

# Only at such a pause can the other side come between, so that an "uh-huh" splits no phrase.
PAUSE_SECONDS = 1.0


class Turn(NamedTuple):
    channel: int
    text: str


def turns_of(results: Sequence[Result]) -> list[Turn]:
    """`results` has one for each channel."""
    phrases: list[tuple[float, int, list[str]]] = []
    for channel, result in enumerate(results):
        end = -PAUSE_SECONDS
        for segment in result.segments:
            taken = 0
            for word, (_, place) in zip(segment.words, word_places(segment), strict=True):
                if word.start - end >= PAUSE_SECONDS:
                    phrases.append((word.start, channel, [""]))
                elif not taken:
                    phrases[-1][2].append("")
                phrases[-1][2][-1] += segment.text[taken:place]
                taken, end = place, word.end
    return [
        Turn(channel, join_texts(text.strip() for *_, texts in run for text in texts))
        for channel, run in groupby(sorted(phrases), lambda phrase: phrase[1])
    ]
