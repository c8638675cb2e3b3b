"""Phrases to favour, compiled once for any number of streams and segments.

They become an Aho-Corasick automaton over the bytes of the text, with a space before and after
each word. So a phrase matches only whole words, and in Chinese or Thai, where each character is a
word, anywhere. Apostrophes and Korean syllables are set apart too, since articles and endings are
joined to a name by them.
"""

import itertools
import logging
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Real
from os import PathLike
from pathlib import Path

import numpy as np

from harken.errors import HarkenError
from harken.search.base import Array
from harken.search.hotword_files import read_hotwords
from harken.search.spelling import LETTERS, folded
from harken.search.trie import LINKS, Trie
from harken.text.scripts import COUNTED_WORD, PUNCTUATION
from harken.text.units import UNKNOWN, Units

logger = logging.getLogger(__name__)

HotwordSource = str | PathLike[str] | Iterable[str] | Mapping[str, float]
"""A file, phrases, or phrases with their weights."""

MOST_PHRASES, MOST_CHARACTERS, MOST_WEIGHT = 200_000, 100, 100
# A phrase of weight 1 earns this for each letter, but not for its first ones, which say little,
# nor past a length at which it would be completed without being spoken.
LETTER_BONUS, FREE_LETTERS, PAID_LETTERS = 1.5, 2, 10
UNIT_LETTERS = 3
START = 1
"""The node of the lone space, where every match begins."""

NODE = np.dtype(
    [
        *LINKS,
        ("depth", np.int16),
        ("fallback", np.int32),
        ("advance", np.float32),  # The bonus for a match so far, to be returned if it fails.
        ("reward", np.float32),  # The bonus for the longest phrase that ends here.
    ],
    align=True,
)


@dataclass(frozen=True, eq=False)
class Hotwords:
    nodes: Array
    count: int
    rise: float = 0.0
    """About the most that one unit earns."""
    unspellable: tuple[str, ...] = ()
    """The phrases that were left out, because the model's units cannot spell them."""

    def __len__(self) -> int:
        return self.count


def compile_hotwords(source: HotwordSource | Hotwords, units: Units) -> Hotwords:
    """For `Search.start`, where they take the place of those in the options."""
    if isinstance(source, Hotwords):
        return source
    name = source if isinstance(source, str | PathLike) else "hotwords"
    patterns, unspellable = {}, []
    for phrase, weight in _checked(source, name):
        if forms := _patterns(phrase, units):
            patterns.update(dict.fromkeys(forms, weight))
        else:
            unspellable.append(phrase)
    if unspellable:
        listed = ", ".join(map(repr, unspellable[:5])) + ", ..." * (len(unspellable) > 5)
        if not patterns:
            raise HarkenError(f"{name}: this model's units cannot spell {listed}")
        logger.warning(
            "%s: left out %d that this model's units cannot spell: %s",
            *(name, len(unspellable), listed),
        )
    rise = UNIT_LETTERS * LETTER_BONUS * max([0, *patterns.values()])
    return Hotwords(_automaton(patterns), len(patterns), rise, tuple(unspellable))


def refuse_hotwords(hotwords: Hotwords | None) -> None:
    if hotwords:
        raise HarkenError("hotwords need a beam search, and this method is greedy")


def _checked(source: HotwordSource, name: object) -> list[tuple[str, float]]:
    pairs: Iterable[tuple[str, float]]
    if isinstance(source, str | PathLike):
        if not (pairs := read_hotwords(Path(source), MOST_PHRASES)):
            logger.warning("%s: it has no phrases", name)
    elif isinstance(source, Iterable):
        pairs = source.items() if isinstance(source, Mapping) else ((p, 1.0) for p in source)
    else:
        raise HarkenError(
            f"{name}: give a file, a list of phrases, or a mapping of them to weights"
        )
    if len(pairs := list(itertools.islice(pairs, MOST_PHRASES + 1))) > MOST_PHRASES:
        raise HarkenError(f"{name}: more than {MOST_PHRASES:,} phrases")
    for phrase, weight in pairs:
        if not isinstance(phrase, str) or re.search("[\ud800-\udfff]", phrase):
            raise HarkenError(f"{name}: {phrase!r:.40} is not text")
        if len(phrase) > MOST_CHARACTERS:
            raise HarkenError(f"{name}: {phrase[:30]!r}... has over {MOST_CHARACTERS} characters")
        if not (isinstance(weight, Real) and -MOST_WEIGHT <= weight <= MOST_WEIGHT):
            raise HarkenError(
                f"{name}: the weight of {phrase!r} must be a number from -{MOST_WEIGHT} to "
                f"{MOST_WEIGHT}, not {weight!r:.40}"
            )
    return [(phrase, weight) for phrase, weight in pairs if phrase.strip()]


def _patterns(phrase: str, units: Units) -> list[bytes]:
    """The bytes to look for, or none if the phrase cannot come out."""
    text = units.normaliser(phrase)
    forms = [folded(text)]
    if units.kind == "bytes":
        if not text.isascii():  # A capital that is split between two units is not folded.
            cased = (PUNCTUATION.sub(" ", form) for form in (text, text.title()))
            forms += [form.encode().lower().decode() for form in cased]
            if text != text.lower():  # It may have both kinds of capital.
                forms.append(_folded_by_unit(text, units))
    elif all(UNKNOWN in units.encode(case(phrase)) for case in (str, str.lower, str.upper)):
        return []
    return [_spaced(words) for form in forms if (words := COUNTED_WORD.findall(form))]


def _folded_by_unit(text: str, units: Units) -> str:
    spelt = (units.symbols[unit].encode("latin-1") for unit in units.encode(text))
    joined = "".join(folded(part.decode(errors="surrogateescape")) for part in spelt)
    return joined.encode(errors="surrogateescape").decode()


def _spaced(words: list[str]) -> bytes:
    """With the spaces that `read_unit` gives the automaton."""
    text = re.sub("(?<=[^ ])(?=['\ua000-\ud7ff])", " ", f" {' '.join(words)} ")
    return text.replace("'", "' ").encode()


def _automaton(patterns: Mapping[bytes, float]) -> Array:
    trie = Trie.of_lines(b"\n".join([b" ", *patterns, b""]))
    nodes = trie.nodes(NODE)
    nodes["fallback"] = fallbacks = trie.fallbacks()
    letters = LETTERS[trie.labels]
    for depth, level in enumerate(trie.levels, 1):
        letters[level] += letters[trie.parents[level]]
        nodes["depth"][level] = depth
    earned = LETTER_BONUS * (letters - FREE_LETTERS).clip(0, PAID_LETTERS)
    weights = np.zeros(len(nodes))
    weights[trie.ends[1:]] = list(patterns.values())
    reward = weights * np.maximum(earned, LETTER_BONUS)
    # At its end a phrase has its reward, and only longer ones still give an advance.
    ahead = np.zeros(len(nodes))
    np.maximum.at(ahead, trie.parents[1:], trie.gathered(weights, np.maximum)[1:])
    advance = ahead * earned
    for level in trie.levels:
        advance[level] = np.maximum(advance[level], advance[fallbacks[level]])
        reward[level] = np.where(weights[level], reward[level], reward[fallbacks[level]])
    nodes["advance"], nodes["reward"] = advance, reward
    return nodes


NO_HOTWORDS = Hotwords(_automaton({}), 0)
