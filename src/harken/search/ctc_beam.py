"""CTC prefix beam search: sums over the alignments of each prefix."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from harken.search.base import Floats, Hypothesis, Token
from harken.search.hotwords import Hotwords
from harken.search.ranking import best_labels, keep_best
from harken.search.scorers import CtcScorer
from harken.text.units import BLANK

Records = NDArray[Any]

PREFIX = np.dtype(
    [
        ("node", np.int64),
        ("hash", np.int64),
        ("parent_hash", np.int64),
        ("last", np.int64),
        ("ends_in_blank", np.float64),
        ("ends_in_label", np.float64),
    ]
)
# Prefixes share their history as a tree of these; -1 is its root.
NODE = np.dtype([("parent", np.int64), ("unit", np.int64), ("frame", np.int64), ("score", "f8")])
HASH_MULTIPLIER = 6364136223846793005


@dataclass
class BeamState:
    prefixes: Records
    """Best first."""
    nodes: Records
    node_count: int = 0
    frames: int = 0

    def hypothesis(self, rank: int) -> Hypothesis:
        prefix = self.prefixes[rank]
        path = _path(self.nodes, prefix["node"]).tolist()
        tokens = [Token(unit, frame, math.exp(score)) for _, unit, frame, score in path]
        return Hypothesis(tokens, np.logaddexp(prefix["ends_in_blank"], prefix["ends_in_label"]))


@dataclass(frozen=True)
class CtcBeam:
    scorer: CtcScorer
    beam: int
    margin: float = 12.0
    """Units and prefixes this far below the best log-probability are dropped."""

    def start(self, hotwords: Hotwords | None = None) -> BeamState:
        empty_prefix = np.array([(-1, 1, 0, BLANK, 0.0, -np.inf)], PREFIX)
        return BeamState(empty_prefix, np.empty(0, NODE))

    def advance(self, states: Sequence[BeamState], frames: Sequence[Floats]) -> None:
        for state, log_probs in zip(states, self.scorer(frames), strict=True):
            needed = state.node_count + self.beam * len(log_probs)
            if needed > len(state.nodes):
                state.nodes = np.concatenate([state.nodes, np.empty(needed, NODE)])
            state.prefixes, state.node_count = _advance(
                state.prefixes,
                state.nodes,
                state.node_count,
                log_probs,
                state.frames,
                self.beam,
                self.margin,
            )
            state.frames += len(log_probs)

    def partial(self, state: BeamState) -> list[Token]:
        return state.hypothesis(0).tokens

    def finish(self, states: Sequence[BeamState]) -> list[list[Hypothesis]]:
        return [self.n_best(state) for state in states]

    def n_best(self, state: BeamState) -> list[Hypothesis]:
        return [state.hypothesis(rank) for rank in range(len(state.prefixes))]


@numba.njit(cache=True, nogil=True)
def _path(nodes: Records, node: int) -> Records:
    length, walker = 0, node
    while walker >= 0:
        length, walker = length + 1, nodes[walker]["parent"]
    path = np.empty(length, NODE)
    for index in range(length - 1, -1, -1):
        path[index] = nodes[node]
        node = nodes[node]["parent"]
    return path


@numba.njit(cache=True, nogil=True)
def _advance(
    start: Records,
    nodes: Records,
    node_count: int,
    log_probs: Floats,
    first_frame: int,
    beam: int,
    margin: float,
) -> tuple[Records, int]:
    prefixes, size = np.empty(beam, PREFIX), len(start)
    for index in range(size):
        prefixes[index] = start[index]
    candidates = np.empty(beam * (beam + 1), PREFIX)
    # A candidate that gains its last unit in this frame still points at its parent's node.
    grows = np.empty(len(candidates), np.bool_)
    scores, units, ranking = np.empty(beam), np.empty(beam, np.int64), np.empty(beam, np.int64)
    for time in range(len(log_probs)):
        row = log_probs[time]
        unit_count = best_labels(row, margin, scores, units)
        for index in range(size):
            prefix, same = prefixes[index], candidates[index]
            candidates[index], grows[index] = prefix, False
            total = np.logaddexp(prefix["ends_in_blank"], prefix["ends_in_label"])
            same["ends_in_blank"] = total + row[BLANK]
            same["ends_in_label"] += row[prefix["last"]]

        count = size
        for index in range(size):
            prefix = prefixes[index]
            total = np.logaddexp(prefix["ends_in_blank"], prefix["ends_in_label"])
            for unit in units[:unit_count]:
                score = row[unit] + (prefix["ends_in_blank"] if unit == prefix["last"] else total)
                place = 0
                while place < size and not (
                    prefixes[place]["parent_hash"] == prefix["hash"]
                    and prefixes[place]["last"] == unit
                ):
                    place += 1
                if place == size:
                    place, count = count, count + 1
                    new = candidates[place]
                    mixed = (prefix["hash"] + unit) * HASH_MULTIPLIER
                    new["hash"] = mixed ^ (mixed >> 29)
                    new["parent_hash"], new["last"] = prefix["hash"], unit
                    new["ends_in_blank"] = new["ends_in_label"] = -np.inf
                longer = candidates[place]
                # The unit's time is that of the way to it that weighs most.
                if score >= max(longer["ends_in_blank"], longer["ends_in_label"]):
                    longer["node"], grows[place] = prefix["node"], True
                longer["ends_in_label"] = np.logaddexp(longer["ends_in_label"], score)

        size = 0
        for index in range(count):
            candidate = candidates[index]
            total = np.logaddexp(candidate["ends_in_blank"], candidate["ends_in_label"])
            size = keep_best(scores, ranking, size, total, index)
        while size > 1 and not scores[size - 1] > scores[0] - margin:
            size -= 1
        for index in range(size):
            prefixes[index] = candidates[ranking[index]]
            prefix = prefixes[index]
            if grows[ranking[index]]:
                node = nodes[node_count]
                node["parent"], node["unit"] = prefix["node"], prefix["last"]
                node["frame"], node["score"] = first_frame + time, row[prefix["last"]]
                prefix["node"], node_count = node_count, node_count + 1
            elif prefix["ends_in_label"] > prefix["ends_in_blank"]:
                node = nodes[prefix["node"]]
                node["score"] = max(node["score"], row[prefix["last"]])
    return prefixes[:size], node_count
