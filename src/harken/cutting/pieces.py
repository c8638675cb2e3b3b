"""Chooses the pauses at which a recording is cut, and what is left out."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from operator import itemgetter
from typing import NamedTuple

from harken.cutting.phrases import PLAIN_PAUSE_COST, Phrase, find_phrases
from harken.cutting.timeline import DISAGREES, TOLERANCE, UNSPELLABLE, align_recording
from harken.manifest import Utterance
from harken.runtime.backend import Backend
from harken.text.scripts import respace

SHORTEST_SECONDS, LONGEST_SECONDS = 10, 30
NO_PAUSE = f"no pause to cut at in {LONGEST_SECONDS} s"
MARGIN_SECONDS = 4.0
"""What is left out grows by up to this on each side, to end at a better pause."""
# On the scale of a phrase's `cut_cost`.
LOST_SECOND_COST = 0.2
SHORT_PIECE_COST = 1000.0


class LeftOut(NamedTuple):
    """Times are in seconds from the start of the file."""

    start: float
    end: float
    txt: str
    reason: str


class Cut(NamedTuple):
    utterances: list[Utterance]
    left_out: list[LeftOut]


def cut(
    backend: Backend,
    utterance: Utterance,
    tolerance: float = TOLERANCE,
    on_progress: Callable[[float], object] = lambda seconds: None,
) -> Cut:
    """The pieces have normalised text, and all else that the utterance has."""
    phrases = list(find_phrases(align_recording(backend, utterance, tolerance, on_progress)))
    faults: list[str | None] = []
    for fault, group in _runs(_faults(phrases), phrases):
        # Unfamiliar context misleads a model, so it hears the stretch again, on its own.
        if fault == DISAGREES and group[-1].end - group[0].start <= LONGEST_SECONDS:
            alone = _piece(utterance, group)
            if alone.txt and align_recording(backend, alone, tolerance).agrees:
                fault = None
        faults += [fault] * len(group)
    result = Cut([], [])
    for fault, group in _runs(faults, phrases):
        if fault:
            piece = _piece(utterance, group)
            result.left_out.append(LeftOut(piece.start or 0.0, piece.end or 0.0, piece.txt, fault))
        else:
            result.utterances.extend(_piece(utterance, part) for part in _best_pieces(group))
    for number, piece in enumerate(result.utterances):
        piece.key = f"{utterance.key}-{number:04d}"
    return result


def _piece(utterance: Utterance, phrases: Sequence[Phrase]) -> Utterance:
    words = (entry.word for phrase in phrases for entry in phrase.entries if entry.word)
    offset = utterance.start or 0.0
    start, end = round(offset + phrases[0].start, 3), round(offset + phrases[-1].end, 3)
    end = min(end, utterance.end or math.inf)
    return replace(utterance, txt=respace(" ".join(words)), start=start, end=end, duration=None)


def _runs(
    faults: Sequence[str | None], phrases: Sequence[Phrase]
) -> Iterator[tuple[str | None, list[Phrase]]]:
    for fault, pairs in itertools.groupby(zip(faults, phrases, strict=True), itemgetter(0)):
        yield fault, [phrase for _, phrase in pairs]


def _fault(phrase: Phrase) -> str | None:
    doubts = {entry.doubt for entry in phrase.entries}
    too_long = NO_PAUSE if phrase.end - phrase.start > LONGEST_SECONDS else None
    return next((doubt for doubt in (UNSPELLABLE, DISAGREES) if doubt in doubts), too_long)


def _faults(phrases: Sequence[Phrase]) -> list[str | None]:
    """Why each phrase is left out. Beside a fault, a short pause may well be inside a word."""
    own = list(map(_fault, phrases))
    faults = list(own)
    for index in (index for index, fault in enumerate(own) if fault):
        for way in (-1, 1):
            edge, seconds, choices = index, 0.0, []
            while seconds <= MARGIN_SECONDS:
                is_last = not 0 <= edge + way < len(phrases) or own[edge + way]
                cost = PLAIN_PAUSE_COST if is_last else phrases[min(edge, edge + way)].cut_cost
                choices.append((cost + LOST_SECOND_COST * seconds, edge))
                if is_last:
                    break
                edge += way
                seconds += phrases[edge].end - phrases[edge].start
            for other in range(index, min(choices)[1] + way, way):
                faults[other] = faults[other] or own[index]
    return faults


def _best_pieces(phrases: Sequence[Phrase]) -> list[Sequence[Phrase]]:
    """The cheapest way to group them. A piece is short only where no grouping avoids it."""
    best = [(0.0, 0)]  # For each number of phrases: the cost, and where the last piece starts.
    for last, phrase in enumerate(phrases):
        choices = []
        for first in range(last, -1, -1):
            seconds = phrase.end - phrases[first].start
            if seconds > LONGEST_SECONDS or (first < last and phrases[first].gap_follows):
                break
            cost = phrase.cut_cost + SHORT_PIECE_COST * (seconds < SHORTEST_SECONDS)
            choices.append((best[first][0] + cost, first))
        best.append(min(choices))
    pieces, stop = [], len(phrases)
    while stop:
        pieces.append(phrases[best[stop][1] : stop])
        stop = best[stop][1]
    return pieces[::-1]
