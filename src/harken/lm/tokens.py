"""Normalised text as a language model's words or units, and how well a model predicts them."""

import logging
import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from harken.errors import HarkenError
from harken.lm.levels import MARKERS
from harken.lm.ngram import Ngram
from harken.lm.suiting import SPELT_SHARE, letters_of, unit_words
from harken.text.scripts import COUNTED_WORD, PUNCTUATION
from harken.text.units import Units

if TYPE_CHECKING:
    from harken.lm.neural import NeuralLm

logger = logging.getLogger(__name__)

CHECKED_LINES = 2000
LEAKED_SHARE = 0.2
"""Of the held-out text. Short sentences are in any text by chance."""


class Perplexity(NamedTuple):
    """A sentence's end counts as a word. Words that the model lacks are left out."""

    per_word: float
    per_unit: float | None
    words: int
    unknown: int


def words_of(line: str) -> list[str]:
    """Parted where a search parts them."""
    line = PUNCTUATION.sub(" ", line)
    words = line.split() if line.isascii() else COUNTED_WORD.findall(line)
    return [word for word in words if word not in MARKERS] if "<" in line else words


def in_one_case(lines: Iterable[str], units: Units) -> Iterable[str]:
    """A search does not tell "The" from "the", so they must share their counts."""
    if not units.normaliser.verbatim and units.normaliser.case != "keep":
        return lines
    letters = letters_of(units)
    only_capitals = sum(map(str.isupper, letters)) > 2 * sum(map(str.islower, letters))
    return lines if only_capitals else map(str.lower, lines)


def spellable(lines: Iterable[str], units: Units, source: object) -> Iterator[str]:
    """The same lines, unless the first show that the text is for another model."""
    rest = iter(lines)
    first = list(islice(rest, CHECKED_LINES))
    words, letters = [word for line in first for word in words_of(line)], letters_of(units)
    foreign = [word for word in words if not letters.issuperset(word)]
    if units.kind != "bytes" and len(foreign) > (1 - SPELT_SHARE) * len(words):
        raise HarkenError(
            f"{source}: the model cannot spell most of its words, such as {foreign[0][:40]!r}; "
            "give --model a model of that language"
        )
    return chain(first, rest)


def warning_of_leak(lines: Iterable[str], held: Sequence[str], source: object) -> Iterator[str]:
    """The same lines. If they turn out to have the `held` ones among them, it says so."""
    unseen = set(held)
    for line in lines:
        unseen.discard(line)
        yield line
    leaked = [line for line in held if line not in unseen]
    if sum(map(len, leaked)) > LEAKED_SHARE * sum(map(len, held)):
        message = "%s: %d of its %d sentences are in the text too, which flatters the perplexity"
        logger.warning(message, source, len(leaked), len(held))


def perplexity(model: Ngram | NeuralLm, units: Units, lines: Iterable[str]) -> Perplexity:
    lines = list(lines)
    sentences = list(map(words_of, lines))
    words = sum(map(len, sentences))
    if isinstance(model, Ngram) and not model.is_over_units(units):
        listed = {w: w if w in model.vocabulary else w.lower() for w in set(chain(*sentences))}
        sentences = [[listed[word] for word in sentence] for sentence in sentences]
        lacking = {word for word in listed.values() if word not in model.vocabulary}
        known = np.array([w not in lacking for sentence in sentences for w in (*sentence, "")])
        mean = model.word_scores(sentences)[known].mean()
        return Perplexity(math.exp(-mean), None, words, int(np.count_nonzero(~known)))
    encoded = list(map(units.encode, lines))
    if isinstance(model, Ngram):
        names = unit_words(model.vocabulary, units)
        total = model.word_scores([names[unit] for unit in line] for line in encoded).sum()
    else:
        total = model.score_sentences(encoded).sum()
    per_unit = math.exp(-total / (sum(map(len, encoded)) + len(lines)))
    return Perplexity(float(np.exp(-total / (words + len(lines)))), per_unit, words, 0)
