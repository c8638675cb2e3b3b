"""Whether an n-gram model's words are a recogniser's units, its words, or neither."""

from pathlib import Path

import numpy as np

from harken.errors import HarkenError
from harken.lm.container import Over
from harken.lm.levels import END, MARKERS, START, UNKNOWN
from harken.lm.vocabulary import Vocabulary
from harken.text.scripts import is_unspaced
from harken.text.units import SPECIAL_SYMBOLS, WORD_START, Units

SPACES = (WORD_START, "<space>", "|")
"""What other toolkits' models over characters have between words."""
UNIT_MARKS = (*SPACES[:2], "<0x")
SAMPLED_WORDS = 300
UNIT_SHARE, SPELT_SHARE = 0.95, 0.5
"""Of the likeliest words' probability."""


def unit_names(units: Units) -> list[str]:
    """What each unit is called in a model built here. Bytes are not all fit to be in a word."""
    symbols = units.symbols[len(SPECIAL_SYMBOLS) :]
    if units.kind == "bytes":
        symbols = tuple(f"<0x{symbol.encode('latin-1').hex()}>" for symbol in symbols)
    return [START, UNKNOWN, END, *symbols]


def unit_words(vocabulary: Vocabulary, units: Units) -> list[str]:
    """What each unit is called in this model."""
    space = next((word for word in SPACES if word in vocabulary), WORD_START)
    own_space = units.kind == "char" and space not in units.symbols
    return [space if own_space and name == WORD_START else name for name in unit_names(units)]


def letters_of(units: Units) -> set[str]:
    return set("".join(units.symbols[len(SPECIAL_SYMBOLS) :]))


def is_over_units(vocabulary: Vocabulary, over: Over | None, units: Units, path: Path) -> bool:
    """Refuses a model that could only harm the recogniser, judging by its likeliest words."""
    count = min(SAMPLED_WORDS, len(vocabulary))
    likeliest = np.argpartition(-vocabulary.log_probs, count - 1)[:count]
    sample = {vocabulary[index]: np.exp(vocabulary.log_probs[index]) for index in likeliest}
    sample = {word: weight for word, weight in sample.items() if word not in MARKERS}

    def reaches(share: float, words: set[str]) -> bool:
        return bool(sum(sample[word] for word in words) >= share * sum(sample.values()))

    if over != "words":
        marked = over == "units" or any(word.startswith(UNIT_MARKS) for word in sample)
        spaced = units.kind == "char" and "|" in sample
        unspaced = reaches(UNIT_SHARE, {w for w in sample if len(w) == 1 and is_unspaced(w)})
        own = sample.keys() & set(unit_words(vocabulary, units))
        if (marked or spaced or unspaced) and reaches(UNIT_SHARE, own):
            return True
        if marked and not unspaced:
            raise HarkenError(f"{path}: it is over another model's units; build one for this model")
    if units.kind != "bytes":
        letters = letters_of(units)
        spelt = {word for word in sample if letters.issuperset(word)}
        if not reaches(SPELT_SHARE, spelt):
            example = max(sample.keys() - spelt, key=sample.__getitem__)
            raise HarkenError(
                f"{path}: the model cannot spell most of its words, such as {example!r}; "
                "it is for another language or letter case"
            )
    return False
