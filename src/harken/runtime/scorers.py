"""The searches' scorers, written once on top of either back end."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from harken.runtime.backend import Backend
from harken.search.base import Array, Floats, Integers, pad_rows
from harken.text.units import BOUNDARY

# More nodes in one call gain nothing, and add padding and logits that fall out of the CPU's cache.
BATCH_NODES = 256


def lengths_of(rows: Sequence[Array]) -> Integers:
    return np.array([len(row) for row in rows], np.int64)


def run_framewise(backend: Backend, graph: str, frames: Sequence[Floats]) -> list[Floats]:
    """Run a graph that treats each frame alone on all the streams' frames, without padding."""
    if len(frames) == 1:
        return list(backend.run(graph, np.ascontiguousarray(frames[0])))
    (outputs,) = backend.run(graph, np.concatenate(frames))
    ends = lengths_of(frames).cumsum().tolist()
    return [outputs[end - len(row) : end] for row, end in zip(frames, ends, strict=True)]


class PrefixTree:
    """Sentences with their shared beginnings merged, so that a decoder reads those once."""

    def __init__(self, sentences: Sequence[Sequence[int]]) -> None:
        children: dict[tuple[int, int], int] = {}
        paths = []
        for sentence in sentences:
            path = [0]
            for unit in sentence:
                path.append(children.setdefault((path[-1], unit), len(children) + 1))
            paths.append(path)
        self.tokens = np.array([BOUNDARY, *(unit for _, unit in children)], np.int64)
        self.visible = np.eye(len(self.tokens), dtype=bool)
        for (parent, _), node in children.items():
            self.visible[node] |= self.visible[parent]
        # One question for each unit of each sentence, and its end: how likely is it at this node?
        self.asked_nodes = np.concatenate(paths, dtype=np.int64)
        self.asked_units = np.array([u for s in sentences for u in (*s, BOUNDARY)], np.int64)
        self.sentence_starts = np.cumsum([0, *map(len, paths[:-1])])

    def sentence_scores(self, answers: Floats) -> Floats:
        return np.add.reduceat(answers[: len(self.asked_nodes)], self.sentence_starts)


def _tree_inputs(trees: Sequence[PrefixTree]) -> list[Array]:
    tokens = pad_rows([tree.tokens for tree in trees])
    visible = np.zeros((*tokens.shape, tokens.shape[1]), bool)
    for row, tree in enumerate(trees):
        visible[row, : len(tree.tokens), : len(tree.tokens)] = tree.visible
    nodes = pad_rows([tree.asked_nodes for tree in trees])
    return [tokens, visible, nodes, pad_rows([tree.asked_units for tree in trees])]


@dataclass(frozen=True)
class DecoderRescorer:
    """Scores whole sentences with the left-to-right decoder, and the other if there is one."""

    backend: Backend
    reverse_weight: float

    @property
    def graph(self) -> str:
        wanted = ("rescore_both", "rescore") if self.reverse_weight else ("rescore", "rescore_both")
        return next(name for name in wanted if name in self.backend.spec.graphs)

    def __call__(
        self, frames: Sequence[Floats], sentences: Sequence[Sequence[Sequence[int]]]
    ) -> list[Floats]:
        forests, weights = [[PrefixTree(n_best) for n_best in sentences]], [1.0]
        if self.graph == "rescore_both":
            forests.append([PrefixTree([s[::-1] for s in n_best]) for n_best in sentences])
            weights = [1 - self.reverse_weight, self.reverse_weight]
        scores = [np.zeros(len(n_best), np.float32) for n_best in sentences]
        for rows in _batches([len(tree.tokens) for tree in forests[0]]):
            heard, batch = [frames[r] for r in rows], [[f[r] for r in rows] for f in forests]
            inputs = [array for trees in batch for array in _tree_inputs(trees)]
            answers = self.backend.run(self.graph, pad_rows(heard), lengths_of(heard), *inputs)
            for weight, trees, answered in zip(weights, batch, answers, strict=True):
                for row, tree, answer in zip(rows, trees, answered, strict=True):
                    scores[row] += weight * tree.sentence_scores(answer)
        return scores


def _batches(sizes: Sequence[int]) -> Iterator[list[int]]:
    """The places of trees of about one size."""
    rows = sorted(range(len(sizes)), key=lambda row: -sizes[row])
    while rows:
        count = max(BATCH_NODES // sizes[rows[0]], 1)
        yield rows[:count]
        rows = rows[count:]
