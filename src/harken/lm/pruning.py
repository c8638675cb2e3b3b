"""Prunes a Kneser-Ney model to a size.

Pruning the finished probabilities harms such a model, whose lower orders describe only what the
higher ones have not seen. So counts are pruned, and each is handed down to its suffix, as in
revised Kneser pruning (Siivola, Hirsimäki and Virpioja 2007).
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harken.errors import HarkenError
from harken.lm.counting import Counts
from harken.lm.kneser_ney import discounts_of, estimate, smooth
from harken.lm.levels import MARKERS, BackoffModel, Level, Mask, Values
from harken.lm.packing import COARSE, packed_size
from harken.progress import OnProgress, quietly

BYTES_PER_WORD = 64
"""Of the size, for each word in the vocabulary."""
SMALLEST_VOCABULARY = 1000
STATE_COST = 1.8
"""The bits that a context needs, over those of one n-gram."""
ROUND_SHARE = 0.5
"""Kept in one round, at the least. The rest then gain in worth, and are weighed again."""


def prune(
    counts: Counts, max_bytes: int, on_progress: OnProgress = quietly, all_words: bool = False
) -> BackoffModel:
    """A model that packs into `max_bytes` in COARSE steps. `counts` is used up."""
    discounts = [discounts_of(seen) for seen in counts.counts]
    most_words = max(max_bytes // BYTES_PER_WORD, SMALLEST_VOCABULARY)
    if len(counts.words) > most_words and not all_words:
        _keep_words(counts, most_words)
    first = _size(counts)
    while True:
        size = _size(counts)
        share = ROUND_SHARE
        if size * ROUND_SHARE < max_bytes:  # An n-gram takes more than a byte.
            model = estimate(counts, discounts[: len(counts.levels)])
            if (packed := packed_size(model, COARSE)) <= max_bytes:
                return model
            if not size:
                raise HarkenError(f"--max-mb: the words alone take {packed / 1e6:.2g} MB")
            share = max(0.998 * max_bytes / packed, ROUND_SHARE)
        on_progress(1 - size / first, f"pruning {size:,} n-grams")
        worths = _worths(counts, discounts[: len(counts.levels)])
        dropped = size - int(size * share)
        threshold = np.partition(np.concatenate(worths[1:]), dropped - 1)[dropped - 1]
        _keep(counts, [worth > threshold for worth in worths])


def _size(counts: Counts) -> int:
    return sum(map(len, counts.levels[1:]))


def _worths(counts: Counts, discounts: Sequence[Values]) -> list[Values]:
    """The likelihood that is lost without each n-gram, for its size."""
    worths: list[NDArray[Any]] = []
    for level, smoothed in zip(counts.levels, smooth(counts, discounts), strict=True):
        own, lower, whole, totals, spare = smoothed
        spare, siblings = spare[level.contexts], np.bincount(level.contexts).astype(np.float32)
        # Its own share would go to the level below, and so mostly to other words.
        loss = whole * np.log(whole / ((spare + own) * lower))
        loss -= spare * (1 - lower) * np.log1p(own / spare)
        cost = 1 + STATE_COST / np.maximum(siblings, 1)
        worths.append(loss * (totals[: len(cost)] / cost)[level.contexts])
    worths[0][:] = np.inf
    # Whatever stays needs its context and its suffix.
    for above in range(len(worths) - 1, 1, -1):
        np.maximum.at(worths[above - 1], counts.levels[above].contexts, worths[above])
        np.maximum.at(worths[above - 1], counts.levels[above].suffixes, worths[above])
    return worths


def _keep_words(counts: Counts, most: int) -> None:
    """Those that follow the most different words: a name that one book repeats is not one."""
    seen = counts.counts[0].astype(np.float64)
    if len(counts.levels) > 1:
        more = np.bincount(counts.levels[1].words, counts.counts[1], len(seen))
        seen += more / (more + 1)
    seen[[counts.words.index(marker) for marker in MARKERS]] = np.inf
    kept = [np.zeros(len(seen), bool)]
    kept[0][np.argsort(-seen, kind="stable")[:most]] = True
    for level in counts.levels[1:]:
        kept.append(kept[-1][level.contexts] & kept[-1][level.suffixes])
    _keep(counts, kept)


def _keep(counts: Counts, kept: Sequence[Mask]) -> None:
    for above in range(len(kept) - 1, 0, -1):
        level, gone = counts.levels[above], np.flatnonzero(~kept[above])
        lost = counts.counts[above][gone]
        np.add.at(counts.pruned[above], level.contexts[gone], lost)
        np.add.at(counts.counts[above - 1], level.suffixes[gone], lost - 1)  # It had counted as 1.
    places, words = np.zeros(1, np.int32), np.cumsum(kept[0], dtype=np.int32) - 1
    rows_below = np.zeros(1, np.int64)
    for index, (level, mask) in enumerate(zip(counts.levels, kept, strict=True)):
        rows = np.flatnonzero(mask)
        counts.levels[index] = Level(
            places[level.contexts[rows]], words[level.words[rows]], places[level.suffixes[rows]]
        )
        counts.counts[index] = counts.counts[index][rows]
        counts.pruned[index] = counts.pruned[index][rows_below]
        places, rows_below = np.cumsum(mask, dtype=np.int32) - 1, rows
    counts.words = [word for word, stays in zip(counts.words, kept[0], strict=True) if stays]
    while not len(counts.levels[-1]):
        del counts.levels[-1], counts.counts[-1], counts.pruned[-1]
