"""Chooses the pauses at which a recording is cut, and what is left out."""

import itertools
import math
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from harken.cutting.pauses import Pause, find_pauses
from harken.cutting.timeline import TOLERANCE, Entry, Timeline, align_recording
from harken.manifest import Utterance
from harken.runtime.backend import Backend
from harken.text.scripts import respace

SHORTEST_SECONDS, LONGEST_SECONDS = 10, 30
EDGE_SECONDS = 1.0
"""The most of a pause that an utterance keeps at either end."""
LONGEST_GAP_SECONDS = 5.0
"""No utterance goes on across this long without a word, be it silence or music."""
SURE_PAUSE_SECONDS = 0.6
"""A longer pause is no safer to cut at."""
SHORT_PIECE_COST = 100.0


class LeftOut(NamedTuple):
    """Times are in seconds from the start of the file."""

    start: float
    end: float
    txt: str
    reason: str


class Cut(NamedTuple):
    utterances: list[Utterance]
    left_out: list[LeftOut]


@dataclass
class _Phrase:
    """What lies between two pauses, and so is kept or left out whole."""

    entries: Sequence[Entry]
    start: float
    end: float
    pause_after: float

    @property
    def fault(self) -> str | None:
        if doubts := [entry.doubt for entry in self.entries if entry.doubt]:
            return min(doubts, key=lambda doubt: "spell" not in doubt)
        return "no pause to cut at" if self.end - self.start > LONGEST_SECONDS else None


def cut(
    backend: Backend,
    utterance: Utterance,
    tolerance: float = TOLERANCE,
    on_progress: Callable[[float], object] = lambda seconds: None,
) -> Cut:
    """The pieces have normalised text, and all else that the utterance has."""
    return cut_timeline(align_recording(backend, utterance, tolerance, on_progress), utterance)


def cut_timeline(timeline: Timeline, utterance: Utterance) -> Cut:
    result, offset = Cut([], []), utterance.start or 0.0

    def joined(phrases: Sequence[_Phrase]) -> tuple[float, float, str]:
        words = (entry.word for phrase in phrases for entry in phrase.entries if entry.word)
        start, end = round(offset + phrases[0].start, 3), round(offset + phrases[-1].end, 3)
        return start, min(end, utterance.end or math.inf), respace(" ".join(words))

    for fault, group in itertools.groupby(_phrases(timeline), lambda phrase: phrase.fault):
        if fault:
            result.left_out.append(LeftOut(*joined(list(group)), fault))
            continue
        for start, end, txt in map(joined, _best_pieces(list(group))):
            key = f"{utterance.key}-{len(result.utterances):04d}"
            result.utterances.append(
                replace(utterance, key=key, txt=txt, start=start, end=end, duration=None)
            )
    return result


def _phrases(timeline: Timeline) -> Iterator[_Phrase]:
    entries, pauses = timeline.entries, find_pauses(timeline.powers)
    middles = [pause.middle for pause in pauses]

    def between(start: float, end: float) -> list[Pause]:
        return pauses[bisect_left(middles, start) : bisect_left(middles, end)]

    first, reached = 0, 0.0
    leading = between(0, entries[0].start)
    start = max(leading[-1].end - EDGE_SECONDS, leading[-1].start) if leading else 0.0
    for index, (entry, following) in enumerate(itertools.pairwise(entries), start=1):
        reached = max(reached, entry.end)
        if found := between(reached, following.start):
            longest = max(found, key=lambda pause: pause.seconds)
            far = following.start - reached > LONGEST_GAP_SECONDS
            before, after = (found[0], found[-1]) if far else (longest, longest)
            end = min(before.middle, before.start + EDGE_SECONDS)
            yield _Phrase(entries[first:index], start, end, longest.seconds)
            first, start = index, max(after.middle, after.end - EDGE_SECONDS)
    trailing = between(max(reached, entries[-1].end), math.inf)
    end = min(trailing[0].start + EDGE_SECONDS, trailing[0].end) if trailing else timeline.seconds
    yield _Phrase(entries[first:], start, end, math.inf)


def _best_pieces(phrases: Sequence[_Phrase]) -> list[Sequence[_Phrase]]:
    """The cheapest way to group them, where a cut costs more the shorter its pause is."""
    best = [(0.0, 0)]  # For each number of phrases: the cost, and where the last piece starts.
    for last, phrase in enumerate(phrases):
        cut_cost = (SURE_PAUSE_SECONDS / min(phrase.pause_after, SURE_PAUSE_SECONDS)) ** 2
        choices = []
        for first in range(last, -1, -1):
            seconds = phrase.end - phrases[first].start
            if seconds > LONGEST_SECONDS:
                break
            cost = best[first][0] + cut_cost + SHORT_PIECE_COST * (seconds < SHORTEST_SECONDS)
            choices.append((cost, first))
            gap = phrases[first].entries[0].start - phrases[first - 1].entries[-1].end
            if gap > LONGEST_GAP_SECONDS:
                break
        best.append(min(choices))
    pieces, stop = [], len(phrases)
    while stop:
        pieces.append(phrases[best[stop][1] : stop])
        stop = best[stop][1]
    return pieces[::-1]
