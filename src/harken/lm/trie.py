"""The layout of a packed n-gram model, and its scoring.

Entries are all the n-grams, level after level. A state is the empty history (0), or an entry that
can be continued or has a back-off weight; a word's other histories score as their suffixes do.
Each column holds whole numbers of as few bits as they need, in one array of 32-bit cells.
"""

from typing import Any

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from harken.compiling import kernel

Cells = NDArray[np.uint32]
Tables = tuple[Cells]

# The array starts with three cells for each column: where it starts, its width, and its zero.
WORD, LOG_PROB, IS_STATE, STATES_BEFORE, FIRST_CHILD, BACKOFF, SUFFIX = range(0, 21, 3)
"""WORD, for entries above the first level, and LOG_PROB go by entry. IS_STATE and STATES_BEFORE go
by 32 entries. The rest go by state."""
STEPS_PER_NAT, WORD_COUNT, HEAD_CELLS = range(21, 24)
NO_HISTORY = 0


@register_jitable
def read(cells: Cells, column: int, index: Any) -> Any:
    """Outside compiled code, `index` may be an array."""
    width = np.int64(cells[column + 1])
    bit = index * width
    cell = np.int64(cells[column]) + (bit >> 5)
    both = np.int64(cells[cell]) | np.int64(cells[cell + 1]) << 32
    return (both >> (bit & 31) & (1 << width) - 1) - np.int64(cells[column + 2])


@kernel()
def score(tables: Tables, state: int, word: int) -> tuple[float, int]:
    """The natural logarithm of the word's probability, and the state after it."""
    cells = tables[0]
    steps, found = 0, False
    words = np.int64(cells[WORD_COUNT])
    while True:
        entry = np.int64(word)
        if state != NO_HISTORY:
            low, end = read(cells, FIRST_CHILD, state), read(cells, FIRST_CHILD, state + 1)
            size = end - low
            while size > 1:  # Without a branch to guess wrong.
                half = size >> 1
                low += half if read(cells, WORD, low + half) <= word else 0
                size -= half
            entry = words + low if size and read(cells, WORD, low) == word else np.int64(-1)
        if entry >= 0:
            if not found:
                steps, found = steps + read(cells, LOG_PROB, entry), True
            flags = read(cells, IS_STATE, entry >> 5) & (2 << (entry & 31)) - 1
            if flags >> (entry & 31):
                flags -= flags >> 1 & 0x55555555  # These lines count its ones.
                flags = (flags & 0x33333333) + (flags >> 2 & 0x33333333)
                ones = (flags + (flags >> 4) & 0x0F0F0F0F) * 0x01010101 >> 24 & 0xFF
                return steps / cells[STEPS_PER_NAT], read(cells, STATES_BEFORE, entry >> 5) + ones
            if state == NO_HISTORY:
                return steps / cells[STEPS_PER_NAT], NO_HISTORY
        elif not found:
            steps += read(cells, BACKOFF, state)
        state = read(cells, SUFFIX, state)


@kernel(allocates=True)
def score_text(
    tables: Tables, words: NDArray[np.int32], start_state: int, end: int
) -> NDArray[np.float64]:
    """Each word's score, in sentences that are each followed by the word `end`."""
    scores, state = np.empty(len(words)), start_state
    for place in range(len(words)):
        scores[place], state = score(tables, state, words[place])
        if words[place] == end:
            state = start_state
    return scores
