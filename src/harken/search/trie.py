"""A tree of byte strings in flat arrays. It is built a level at a time, with no work per string."""

import itertools
from typing import NamedTuple, Self

import numpy as np

from harken.search.base import Array

ROOT, NOWHERE = 0, -1
# Longer lines are left out: each byte of the longest costs a round of array operations.
MOST_BYTES = 1000


class Trie(NamedTuple):
    """Nodes are numbered level by level, so a node's children are neighbours."""

    parents: Array
    labels: Array
    """The byte that leads to each node."""
    levels: list[slice]
    """The nodes at each depth below the root."""
    ends: Array
    """The node of each line, or the root for one that is empty or too long."""

    @classmethod
    def of_lines(cls, text: bytes) -> Self:
        """Each line ends with a line feed."""
        data = np.frombuffer(text, np.uint8)
        stops = np.flatnonzero(data == ord("\n"))
        lengths = np.diff(stops, prepend=-1) - 1
        starts, ends = stops - lengths, np.full(len(stops), ROOT)
        lines = np.flatnonzero(lengths <= MOST_BYTES)
        edges, bounds = [np.zeros(1, np.int64)], [1]
        for depth in itertools.count():
            if not len(lines := lines[lengths[lines] > depth]):
                break
            steps = ends[lines] << 8 | data[starts[lines] + depth]
            level, places = np.unique(steps, return_inverse=True)
            ends[lines] = bounds[-1] + places
            edges.append(level)
            bounds.append(bounds[-1] + len(level))
        parents, labels = np.divmod(np.concatenate(edges), 256)
        return cls(parents, labels, [slice(*pair) for pair in itertools.pairwise(bounds)], ends)

    def nodes(self, dtype: np.dtype[np.void]) -> Array:
        """Records of that type, with `label`, `first_child` and `children` filled in."""
        nodes = np.zeros(len(self.parents), dtype)
        children = np.bincount(self.parents[1:], minlength=len(nodes))
        nodes["label"], nodes["children"] = self.labels, children
        nodes["first_child"] = 1 + children.cumsum() - children
        return nodes

    def gathered(self, values: Array, combine: np.ufunc) -> Array:
        """Each node's value, combined with those of all the nodes below it."""
        totals = values.copy()
        for level in reversed(self.levels):
            combine.at(totals, self.parents[level], totals[level].copy())
        return totals

    def fallbacks(self) -> Array:
        """For each node, that of the longest proper suffix of its string (Aho and Corasick)."""
        edges = self.parents[1:] << 8 | self.labels[1:]
        found = np.full(len(self.parents), ROOT)
        for level in self.levels[1:]:
            nodes, tried = np.arange(level.start, level.stop), found[self.parents[level]]
            while len(nodes):
                wanted = tried << 8 | self.labels[nodes]
                places = np.searchsorted(edges, wanted).clip(max=len(edges) - 1)
                hits = edges[places] == wanted
                found[nodes[hits]] = 1 + places[hits]
                again = ~hits & (tried != ROOT)
                nodes, tried = nodes[again], found[tried[again]]
        return found


LINKS = [("first_child", np.int32), ("children", np.uint8), ("label", np.uint8)]
"""The fields that a walk needs."""
