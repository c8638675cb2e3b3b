"""Writes an n-gram model as an ARPA file, gzipped if its name says so."""

import gzip
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from harken.lm.levels import START, BackoffModel, Indices
from harken.progress import OnProgress, quietly
from harken.storage import atomically

BATCH_LINES = 50_000


def write_arpa(path: Path, model: BackoffModel, on_progress: OnProgress = quietly) -> None:
    with atomically(path) as partial, partial.open("wb") as file:
        pieces = (piece.encode() for piece in _pieces(model, on_progress))
        if path.suffix.lower() == ".gz":
            with gzip.GzipFile("", "wb", 3, file, mtime=0) as zipped:
                zipped.writelines(pieces)
        else:
            file.writelines(pieces)


def _pieces(model: BackoffModel, on_progress: OnProgress) -> Iterator[str]:
    sizes, words = list(map(len, model.levels)), np.array(model.words, object)
    yield "\\data\\\n" + "".join(f"ngram {n}={size}\n" for n, size in enumerate(sizes, start=1))
    for below, size in enumerate(sizes):
        yield f"\n\\{below + 1}-grams:\n"
        has_backoff = below + 1 < len(sizes)
        line = "%.6f\t" + " ".join(["%s"] * (below + 1)) + ("\t%.6f\n" if has_backoff else "\n")
        for first in range(0, size, BATCH_LINES):
            on_progress((sum(sizes[:below]) + first) / sum(sizes), f"writing {below + 1}-grams")
            rows: Indices = np.arange(first, min(first + BATCH_LINES, size), dtype=np.int32)
            places = rows
            fields = np.empty((len(rows), below + 2 + has_backoff), object)
            for column in range(below, -1, -1):
                fields[:, column + 1] = words[model.levels[column].words[places]]
                places = model.levels[column].contexts[places]
            fields[:, 0] = np.minimum(model.log_probs[below][rows] / math.log(10), 0)
            if has_backoff:
                fields[:, -1] = model.backoffs[below][rows] / math.log(10)
            if not below:
                fields[fields[:, 1] == START, 0] = -99
            text = line * len(rows) % tuple(fields.ravel().tolist())
            yield text.replace("\t0.000000\n", "\n")
    yield "\n\\end\\\n"
