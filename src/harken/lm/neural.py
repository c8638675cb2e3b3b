"""A small LSTM or Transformer over a recogniser's units, on ONNX Runtime."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np
import onnxruntime
from numpy.typing import ArrayLike, NDArray

from harken.errors import HarkenError
from harken.lm.container import map_blocks
from harken.text.units import BOUNDARY, Units

Floats = NDArray[np.float32]
BATCH = 64


class NeuralLm:
    """A state is one row of floats. A sentence begins with `step` on BOUNDARY from a row of
    `start`, and BOUNDARY ends it too."""

    def __init__(self, graph: bytes, symbols: Sequence[str], threads: int | None) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads or 0
        options.log_severity_level = 4  # Failures arrive as exceptions.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        self.state_size: int = self._session.get_inputs()[1].shape[1]
        self.symbols = tuple(symbols)

    @classmethod
    def open(cls, path: Path, units: Units | None = None, threads: int | None = None) -> Self:
        """With a recogniser's `units`, a model over any others is refused."""
        header, blocks = map_blocks(path)
        if header.kind == "ngram":
            raise HarkenError(f"{path}: it is an n-gram, not a neural language model")
        symbols = tuple(json.loads(bytes(blocks[1])))
        if units is not None and symbols != units.symbols:
            raise HarkenError(f"{path}: it is over another model's units; build one for this model")
        return cls(bytes(blocks[0]), symbols, threads)

    def start(self, batch: int = 1) -> Floats:
        """(batch, state_size), before anything has been read."""
        return np.zeros((batch, self.state_size), np.float32)

    def step(self, tokens: ArrayLike, states: Floats) -> tuple[Floats, Floats]:
        """Read one token (batch,) in each row. Return the natural-log probabilities (batch, units)
        of the next one, and the new states. No row depends on the others."""
        inputs = {"tokens": np.asarray(tokens, np.int64), "states": states}
        log_probs, states = self._session.run(None, inputs)
        return log_probs, states

    def score_sentences(self, sentences: Sequence[Sequence[int]]) -> NDArray[np.float64]:
        """Each one's natural-log probability, with its end."""
        totals = np.zeros(len(sentences))
        lengths = np.array([len(sentence) for sentence in sentences])
        longest_first = np.argsort(-lengths, kind="stable")
        for first in range(0, len(sentences), BATCH):
            rows = longest_first[first : first + BATCH]
            tokens = np.full((len(rows), lengths[rows[0]] + 2), BOUNDARY)
            for line, row in zip(tokens, rows, strict=True):
                line[1 : lengths[row] + 1] = sentences[row]
            states = self.start(len(rows))
            for place in range(tokens.shape[1] - 1):
                live = np.count_nonzero(lengths[rows] >= place)
                log_probs, states = self.step(tokens[:live, place], states[:live])
                totals[rows[:live]] += log_probs[np.arange(live), tokens[:live, place + 1]]
        return totals
