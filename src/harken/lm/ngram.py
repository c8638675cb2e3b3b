"""A back-off n-gram model, mapped from its file."""

import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from harken.errors import HarkenError
from harken.lm import trie
from harken.lm.container import kind_of, map_blocks
from harken.lm.levels import END, MARKERS, START
from harken.lm.suiting import is_over_units, unit_words
from harken.lm.trie import Tables, score
from harken.lm.vocabulary import Vocabulary
from harken.text.normaliser import VERBATIM
from harken.text.units import Units

__all__ = ["Ngram", "Tables", "score"]


class Ngram:
    """`score(tables, state, word)` is for compiled code. A sentence begins in `start_state`, and
    its last word is `end`. `unknown` has the probability of one word that the model lacks."""

    def __init__(self, packed: Path, name: Path) -> None:
        header, blocks = map_blocks(packed)
        if header.kind != "ngram":
            raise HarkenError(f"{name}: it is a neural language model, not an n-gram")
        cells = np.frombuffer(blocks[0], np.uint32)
        self.path, self.counts, self._over = name, header.counts, header.over
        self.order = len(self.counts)
        self.tables: Tables = (cells,)
        steps = trie.read(cells, trie.LOG_PROB, np.arange(cells[trie.WORD_COUNT]))
        log_probs = steps / cells[trie.STEPS_PER_NAT]
        text = zlib.decompress(blocks[1])
        # lmplz gives <s> a probability of 1, though it never comes.
        log_probs[text.count(b"\n", 0, (b"\n" + text).index(f"\n{START}\n".encode()))] = -np.inf
        self.vocabulary = Vocabulary(text, log_probs)
        self.start, self.end, self.unknown = map(self.vocabulary.find, MARKERS)
        self.start_state = score(self.tables, trie.NO_HISTORY, self.start)[1]

    @classmethod
    def open(cls, path: Path, units: Units | None = None) -> Self:
        """Harken's file, or an ARPA file, which is converted the first time.

        With a recogniser's `units`, an ARPA file's words take its letter case, and a model that
        does not suit it is refused.
        """
        if kind_of(path) is None:
            from harken.lm.cache import open_converted

            normaliser = VERBATIM if units is None else units.normaliser
            ngram = open_converted(path, normaliser, lambda packed: cls(packed, path))
        else:
            ngram = cls(path, path)
        if units is not None:
            ngram.is_over_units(units)
        return ngram

    def id(self, word: str) -> int:
        """`unknown` for a word that it lacks."""
        index = self.vocabulary.find(word)
        return self.unknown if index < 0 else index

    def is_over_units(self, units: Units) -> bool:
        """Whether its words are these units, rather than the words that they spell."""
        return is_over_units(self.vocabulary, self._over, units, self.path)

    def unit_ids(self, units: Units) -> NDArray[np.int64]:
        """For a model over units, each unit's word. BOUNDARY is `end`."""
        return np.array([self.id(word) for word in unit_words(self.vocabulary, units)], np.int64)

    def word_scores(self, sentences: Iterable[Sequence[str]]) -> NDArray[np.float64]:
        """The natural-log probability of every word, and of each sentence's end, in one row."""
        words = [word for sentence in sentences for word in (*sentence, END)]
        ids = {word: self.id(word) for word in set(words)}
        text = np.array([ids[word] for word in words], np.int32)
        return trie.score_text(self.tables, text, self.start_state, self.end)
