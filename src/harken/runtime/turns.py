"""A call, transcribed one side at a time, and put back in the order in which it was said."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from harken.audio import Clip
from harken.errors import HarkenError
from harken.runtime.recognizer import Recognizer
from harken.runtime.result import Result
from harken.runtime.words import Word
from harken.text.scripts import respace

# Only at such a pause can the other side come between, so that an "uh-huh" splits no phrase.
PAUSE_SECONDS = 1.0


class Turn(NamedTuple):
    channel: int
    text: str


def transcribe_channels(recognizer: Recognizer, path: Path) -> list[Result]:
    clips = [Clip(path, channel=channel) for channel in range(Clip(path).info().channels or 1)]
    results = []
    for result in recognizer.transcribe_many(clips):
        if isinstance(result, HarkenError):
            raise result
        results.append(result)
    return results


def turns_of(results: Sequence[Result]) -> list[Turn]:
    """`results` has one for each channel."""
    phrases: list[tuple[int, list[Word]]] = []
    for channel, result in enumerate(results):
        end = -PAUSE_SECONDS
        for word in result.words:
            if not phrases or phrases[-1][0] != channel or word.start - end >= PAUSE_SECONDS:
                phrases.append((channel, []))
            phrases[-1][1].append(word)
            end = word.end
    phrases.sort(key=lambda phrase: phrase[1][0].start)
    return [
        Turn(channel, respace(" ".join(word.word for _, words in run for word in words)))
        for channel, run in groupby(phrases, lambda phrase: phrase[0])
    ]
