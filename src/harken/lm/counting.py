"""Counts the n-grams of a text, as Kneser-Ney smoothing wants them counted."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

import numpy as np

from harken.errors import HarkenError
from harken.lm.levels import END, MARKERS, START, Indices, Level, pair_keys, sort_words
from harken.progress import OnProgress, quietly

MAX_TOKENS = 500_000_000


class Text(NamedTuple):
    words: list[str]
    """Sorted, with the markers among them."""
    tokens: Indices
    """Places in `words`. Each sentence is between its markers."""


@dataclass
class Counts:
    words: list[str]
    levels: list[Level]
    counts: list[Indices]
    """How often an n-gram came, if it is of the top order or starts a sentence. Otherwise, after
    how many different words."""
    pruned: list[Indices]
    """For each level, the counts that each context has lost to pruning."""


def numbered(sentences: Iterable[Sequence[str]], known: Iterable[str] = ()) -> Text:
    """The `known` words are in the vocabulary even if they never come."""
    ids: dict[str, int] = defaultdict(count().__next__)
    start, end, *_ = [ids[word] for word in (*MARKERS, *known)]

    def tokens() -> Iterable[int]:
        total = 0
        for sentence in sentences:
            if (total := total + len(sentence)) > MAX_TOKENS:
                raise HarkenError(f"the text is over the limit of {MAX_TOKENS:,} words or units")
            yield from (start, *map(ids.__getitem__, sentence), end)

    unsorted = np.fromiter(tokens(), np.int32)
    words, places = sort_words(list(ids))
    return Text(words, places[unsorted])


def count_ngrams(text: Text, order: int, on_progress: OnProgress = quietly) -> Counts:
    words, tokens = text
    start, end = words.index(START), words.index(END)
    levels = [Level.of_words(len(words))]
    seen = np.bincount(tokens, minlength=len(words))
    seen[start] = 0
    counts: list[Indices] = []
    ending = tokens  # At each place, the n-gram of the last level that ends there, or -1.
    while len(levels) < order:
        on_progress((len(levels) - 1) / (order - 1), f"counting {len(levels) + 1}-grams")
        places = np.flatnonzero((ending[:-1] >= 0) & (tokens[:-1] != end)).astype(np.int32) + 1
        if not len(places):
            break
        keys = pair_keys(ending[places - 1], tokens[places])
        by_key = np.argsort(keys)
        keys, places = keys[by_key], places[by_key]
        is_new = np.append(True, keys[1:] != keys[:-1])
        del keys, by_key
        firsts = np.flatnonzero(is_new)
        examples = places[firsts]
        levels.append(level := Level(ending[examples - 1], tokens[examples], ending[examples]))
        # Only what starts a sentence has no word before it.
        continued = np.bincount(level.suffixes, minlength=len(seen))
        counts.append(np.where(continued > 0, continued, seen).astype(np.int32))
        seen = np.diff(firsts, append=len(places))
        ending = np.full(len(tokens), -1, np.int32)
        ending[places] = np.cumsum(is_new, dtype=np.int32) - 1
    counts.append(seen.astype(np.int32))
    pruned = [np.zeros(size, np.int32) for size in (1, *map(len, levels[:-1]))]
    return Counts(words, levels, counts, pruned)
