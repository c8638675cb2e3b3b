"""Groups words by the pauses between them, and says how good each pause is to cut at."""

import itertools
import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from harken.cutting.pauses import Pause, find_pauses
from harken.cutting.timeline import Entry, Timeline

EDGE_SECONDS = 1.0
"""The most of a pause that an utterance keeps at either end."""
LONGEST_GAP_SECONDS = 5.0
"""No utterance goes on across this long without a word, be it silence or music."""
# A longer pause is no safer to cut at, and a greater change of background no surer.
SURE_PAUSE_SECONDS = 0.4
SURE_CHANGE_DB = 4.0
SPIKE_SLACK_SECONDS = 0.12
"""How far into a pause a word may come out, and still plainly belong to its own side."""
# Beside the cost of too short a pause, which is 3 at half the sure length.
CUT_COST = 0.05
STRAY_SECOND_COST = 1.0
INTRUDING_SECOND_COST = 5.0
SAME_BACKGROUND_COST = 0.6
LINE_END_GAIN = 0.6
PLAIN_PAUSE_COST = CUT_COST + SAME_BACKGROUND_COST


@dataclass(frozen=True, slots=True)
class Phrase:
    """What lies between two pauses, and so is kept or left out whole."""

    entries: Sequence[Entry]
    start: float
    end: float
    cut_cost: float = 0.0
    """Of a cut after it."""
    gap_follows: bool = False


def find_phrases(timeline: Timeline) -> Iterator[Phrase]:
    entries, pauses = timeline.entries, find_pauses(timeline.powers)
    middles = [pause.middle for pause in pauses]

    def between(start: float, end: float) -> list[Pause]:
        return pauses[bisect_left(middles, start) : bisect_left(middles, end)]

    first, reached = 0, 0.0
    leading = _surest(between(0, entries[0].start))
    start = max(leading[-1].end - EDGE_SECONDS, leading[-1].start) if leading else 0.0
    for index, (entry, following) in enumerate(itertools.pairwise(entries), start=1):
        reached = max(reached, entry.end)
        if found := between(reached, following.start):
            longest = max(found, key=lambda pause: pause.seconds)
            is_gap = following.start - reached > LONGEST_GAP_SECONDS
            before, after = (
                (_surest(found)[0], _surest(found)[-1]) if is_gap else (longest, longest)
            )
            end = min(before.middle, before.start + EDGE_SECONDS)
            cost = 0.0 if is_gap else _cut_cost(longest, found, entry, following)
            yield Phrase(entries[first:index], start, end, cost, is_gap)
            first, start = index, max(after.middle, after.end - EDGE_SECONDS)
    trailing = _surest(between(max(reached, entries[-1].end), math.inf))
    end = min(trailing[0].start + EDGE_SECONDS, trailing[0].end) if trailing else timeline.seconds
    yield Phrase(entries[first:], start, end)


def _surest(pauses: list[Pause]) -> list[Pause]:
    """The pause nearest to a word's spike may be inside that word, unless it is long."""
    return [pause for pause in pauses if pause.seconds >= SURE_PAUSE_SECONDS] or pauses


def _cut_cost(pause: Pause, between_words: Sequence[Pause], before: Entry, after: Entry) -> float:
    shortness = (SURE_PAUSE_SECONDS / min(pause.seconds, SURE_PAUSE_SECONDS)) ** 2 - 1
    # A sound that no word accounts for is a breath, or else a part of a word.
    stray_seconds = between_words[-1].end - between_words[0].start - pause.seconds
    intrusion = max(before.end - pause.start, pause.end - after.start) - SPIKE_SLACK_SECONDS
    return (
        CUT_COST
        + shortness
        + STRAY_SECOND_COST * stray_seconds
        + INTRUDING_SECOND_COST * max(intrusion, 0)
        + SAME_BACKGROUND_COST * max(1 - pause.change / SURE_CHANGE_DB, 0)
        - LINE_END_GAIN * before.ends_line
    )
