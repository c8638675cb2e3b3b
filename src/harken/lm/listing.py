"""Makes a whole model of the n-grams that an ARPA file lists."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from harken.errors import HarkenError
from harken.lm.levels import (
    END,
    MARKERS,
    START,
    UNKNOWN,
    BackoffModel,
    Indices,
    Level,
    Values,
    pair_keys,
    sort_words,
)
from harken.text.characters import in_case
from harken.text.normaliser import TextNormaliser

NEVER = -99 * math.log(10)
"""How ARPA files write the logarithm of 0."""


class Listed(NamedTuple):
    rows: Indices
    """(n-grams, order)"""
    log_probs: Values
    backoffs: Values

    def plus(self, rows: Indices, log_prob: float) -> Listed:
        zeros = np.zeros(len(rows), np.float32)
        return joined([self, Listed(rows, zeros + np.float32(log_prob), zeros)])


def joined(parts: Sequence[Listed]) -> Listed:
    return Listed(*map(np.concatenate, zip(*parts, strict=True)))


def with_markers(words: list[str], sections: list[Listed], normaliser: TextNormaliser) -> list[str]:
    """Put the words in the normaliser's case, and add the markers that the file lacks.

    Of words that differ only in case, the one already in that case or else the likeliest counts.
    """
    words, taken, log_probs = list(words), set(words), sections[0].log_probs
    case = "keep" if normaliser.verbatim else normaliser.case
    for index in sections[0].rows[np.argsort(-log_probs, kind="stable"), 0].tolist():
        word = words[index]
        if word.lower() in MARKERS or (word[0], word[-1]) == ("<", ">"):
            word = word.lower()
        elif case != "keep":
            word = in_case(word, case, normaliser.language)
        if word not in taken:
            taken.add(word)
            words[index] = word
    # A closed vocabulary would shut out every other word, so one counts as the rarest word does.
    possible = log_probs > NEVER + 1
    rarest = float(log_probs[possible].min(initial=0))
    if UNKNOWN in taken:
        log_probs[(sections[0].rows[:, 0] == words.index(UNKNOWN)) & ~possible] = rarest
    for marker, log_prob in ((START, NEVER), (END, 0.0), (UNKNOWN, rarest)):
        if marker not in taken:
            sections[0] = sections[0].plus(np.array([[len(words)]], np.int32), log_prob)
            words.append(marker)
    return words


def linked(words: list[str], sections: list[Listed]) -> BackoffModel:
    """Pruning can leave an n-gram without its context or suffix. Those are put back, with the
    probability that backing off gives them, so that no score changes."""
    words, places = sort_words(words)
    for section in sections:
        section.rows[:] = places[section.rows]
    while not len(sections[-1].rows):
        sections.pop()
    model = BackoffModel(words, [], [], [])
    while (below := len(model.levels)) < len(sections):
        rows, log_probs, backoffs = sections[below]
        contexts = suffixes = np.zeros(len(rows), np.int32)
        if below:
            contexts = _locate(model.levels, rows[:, :-1])
            shorter = model.levels[-1].suffixes[contexts] if np.all(contexts >= 0) else None
            if shorter is None:
                suffixes = _locate(model.levels, rows[:, 1:])
            else:
                suffixes = _find(model.levels[-1], shorter, rows[:, -1])
            lost = np.concatenate([rows[contexts < 0, :-1], rows[suffixes < 0, 1:]])
            if len(lost):
                sections[below - 1] = sections[below - 1].plus(np.unique(lost, axis=0), math.nan)
                del model.levels[-1], model.log_probs[-1], model.backoffs[-1]
                continue
            backed_off = model.backoffs[-1][contexts] + model.log_probs[-1][suffixes]
            log_probs = np.where(np.isnan(log_probs), backed_off, log_probs)
        keys = pair_keys(contexts, rows[:, -1])
        order = np.argsort(keys)
        if len(twice := order[1:][np.diff(keys[order]) == 0]):
            raise HarkenError(f"{' '.join(words[w] for w in rows[twice[0]])!r} is listed twice")
        model.levels.append(Level(contexts[order], rows[order, -1], suffixes[order]))
        model.log_probs.append(log_probs[order])
        model.backoffs.append(backoffs[order])
    return model


def _locate(levels: Sequence[Level], rows: Indices) -> Indices:
    """Each row's place in its level, or -1."""
    places = rows[:, 0]
    for column in range(1, rows.shape[1]):
        places = _find(levels[column], places, rows[:, column])
    return places


def _find(level: Level, contexts: Indices, words: Indices) -> Indices:
    keys = np.append(pair_keys(level.contexts, level.words), np.iinfo(np.int64).max)
    wanted = pair_keys(contexts, words)
    order = np.argsort(wanted)  # In order, the searches stay in the processor's cache.
    places = np.empty(len(wanted), np.int32)
    places[order] = np.searchsorted(keys, wanted[order])
    return np.where(keys[places] == wanted, places, np.int32(-1))
