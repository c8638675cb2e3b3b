"""What `reading` keeps of each hypothesis, and the tables that it reads by."""

from typing import NamedTuple

import numpy as np

from harken.search.base import Array

# Text without spaces has many divisions into words. The best one is followed for each place at
# which the unfinished word may have begun, up to this many.
DIVISIONS = 4

CONTEXT = np.dtype(
    [
        ("score", np.float64),  # All that is added to the model's score, estimates included.
        ("settled", np.float64),  # The part of it that is neither an estimate nor the n-gram's.
        ("text", np.int64),  # A hash of the bytes.
        ("future", np.int64),  # With an n-gram, a hash of all that later scores depend on.
        ("match", np.int64),  # A node of the hotwords.
        ("place", np.int64),
        ("held", np.int64),  # A first byte whose script only the next unit can tell.
        ("divisions", np.int64),
        # For each division: the n-gram's log-probability and state after its finished words, and
        # the unfinished word's node in the lexicon and its length.
        ("past", np.float64, DIVISIONS),
        ("history", np.int32, DIVISIONS),
        ("node", np.int32, DIVISIONS),
        ("length", np.int32, DIVISIONS),
        # That word's log-probability if it ends here, and the state after it, once looked up.
        ("whole", np.float32, DIVISIONS),
        ("after", np.int32, DIVISIONS),
    ]
)


class Tables(NamedTuple):
    letters: Array
    starts: Array
    hotwords: Array
    ngram: tuple[Array]
    lexicon: Array
    """For an n-gram over words; otherwise empty."""
    unit_ids: Array
    """For an n-gram over units; otherwise empty."""
    unknown_id: int
    end_id: int
    unknown_shift: float
    """Added to the n-gram's score for <unk>."""
    unknown_penalty: float
    lm_weight: float
    word_bonus: float
    letter_bonus: float
    hotword_weight: float
