"""A word n-gram's vocabulary as a tree, which a search walks as it spells a word."""

import numpy as np

from harken.lm.ngram import Ngram
from harken.search.base import Array
from harken.search.spelling import folded
from harken.search.trie import LINKS, ROOT, Trie

NODE = np.dtype(
    [
        *LINKS,
        ("word", np.int32),  # The one that ends here, or -1.
        ("alone", np.float32),  # Its log-probability without a history,
        ("longer", np.float32),  # and that of all the words that go on.
    ],
    align=True,
)
NO_LEXICON = np.empty(0, NODE)


def lexicon_of(ngram: Ngram) -> Array:
    """Of words that differ only in case and punctuation, the likeliest stands for all."""
    text = folded("\n".join([*ngram.vocabulary, ""])).replace(" ", "")
    trie, log_probs = Trie.of_lines(text.encode()), ngram.vocabulary.log_probs
    ends = trie.ends.copy()
    ends[[ngram.start, ngram.end, ngram.unknown]] = ROOT
    nodes = trie.nodes(NODE)
    best = np.full(len(nodes), -np.inf)
    np.maximum.at(best, ends, log_probs)
    chosen = np.flatnonzero((log_probs == best[ends]) & (ends != ROOT))
    nodes["word"], nodes["alone"] = -1, best
    nodes["word"][ends[chosen]] = chosen
    own = np.bincount(ends, np.exp(log_probs), len(nodes))
    longer = np.bincount(trie.parents[1:], trie.gathered(own, np.add)[1:], len(nodes))
    with np.errstate(divide="ignore"):
        nodes["longer"] = np.log(longer)
    return nodes
