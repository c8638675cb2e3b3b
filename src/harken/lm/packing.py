"""Writes an n-gram model in the layout of `trie`."""

import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harken.lm import trie
from harken.lm.container import Header, Over, file_size, write_blocks
from harken.lm.levels import BackoffModel, Values
from harken.lm.vocabulary import spelt_out

# Weights are whole numbers of steps. In logarithms, an even step is an even relative error.
EXACT, COARSE = 1 << 20, 6
"""Steps to a nat."""
LARGEST_WEIGHT = 1000
PIECE = 1 << 18

Columns = dict[int, NDArray[Any]]


def write_packed(
    path: Path, model: BackoffModel, over: Over | None = None, steps: int = EXACT
) -> None:
    head = np.zeros(trie.HEAD_CELLS, "<u4")
    head[trie.STEPS_PER_NAT], head[trie.WORD_COUNT] = steps, len(model.words)
    parts, start = [], len(head)
    for column, values in _columns(model, steps).items():
        zero, width = _range(values)
        head[column : column + 3] = start, width, zero
        parts.append(_bits(values, zero, width))
        start += len(parts[-1]) // 4
    header = Header(kind="ngram", over=over, counts=tuple(map(len, model.levels)))
    write_blocks(path, header, [b"".join([head.tobytes(), *parts]), _spellings(model)])


def packed_size(model: BackoffModel, steps: int) -> int:
    columns = _columns(model, steps).values()
    cells = trie.HEAD_CELLS + sum(_cells(len(values), _range(values)[1]) for values in columns)
    return file_size([4 * cells, len(_spellings(model))])


def _columns(model: BackoffModel, steps: int) -> Columns:
    def rounded(weights: Values) -> NDArray[np.int32]:
        return np.asarray(np.rint(weights.clip(-LARGEST_WEIGHT, LARGEST_WEIGHT) * steps), np.int32)

    nothing = np.zeros(1, np.int32)
    flags, children, backoffs, suffixes = [], [nothing], [nothing], [nothing]
    states_below, state_count = nothing, 1
    for order, level in enumerate(model.levels[:-1]):
        continuations = np.bincount(model.levels[order + 1].contexts, minlength=len(level))
        backoff = rounded(model.backoffs[order])
        is_state = (continuations > 0) | (backoff != 0)
        shorter = states_below[level.suffixes]
        flags.append(is_state)
        children.append(continuations[is_state])
        backoffs.append(backoff[is_state])
        suffixes.append(shorter[is_state])
        states_below = np.where(is_state, state_count + np.cumsum(is_state) - 1, shorter)
        state_count += len(suffixes[-1])
    entries = sum(map(len, model.levels))
    flags.append(np.zeros(len(model.levels[-1]) + -entries % 32, bool))
    groups = np.packbits(np.concatenate(flags), bitorder="little").view("<u4")
    ones = np.bitwise_count(groups).astype(np.int64)
    return {
        trie.WORD: np.concatenate([nothing[:0], *(level.words for level in model.levels[1:])]),
        trie.LOG_PROB: np.concatenate([rounded(weights) for weights in model.log_probs]),
        trie.IS_STATE: groups,
        trie.STATES_BEFORE: np.cumsum(ones) - ones,
        trie.FIRST_CHILD: np.cumsum(np.concatenate([nothing, *children])),
        trie.BACKOFF: np.concatenate(backoffs),
        trie.SUFFIX: np.concatenate(suffixes),
    }


def _range(values: NDArray[Any]) -> tuple[int, int]:
    """What stands for zero, and the bits of the largest value."""
    zero = -int(values.min(initial=0))
    return zero, (int(values.max(initial=0)) + zero).bit_length()


def _cells(count: int, width: int) -> int:
    return count * width // 32 + 2  # A value is always read from two cells.


def _bits(values: NDArray[Any], zero: int, width: int) -> bytes:
    pieces = []
    for start in range(0, len(values), PIECE):
        piece = (values[start : start + PIECE] + zero).astype("<u4")
        bits = np.unpackbits(piece.view(np.uint8), bitorder="little").reshape(-1, 32)
        pieces.append(np.packbits(bits[:, :width], bitorder="little").tobytes())
    return b"".join(pieces).ljust(4 * _cells(len(values), width), b"\0")


def _spellings(model: BackoffModel) -> bytes:
    return zlib.compress(spelt_out(model.words))
