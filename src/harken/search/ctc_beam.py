"""CTC prefix beam search: sums over the alignments of each prefix."""

import math
from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from harken.search.base import Array, Floats, Hypothesis, Token, as_token, best_first
from harken.search.context import CONTEXT
from harken.search.ctc_beam_kernel import MOST_CANDIDATES, NODE, PREFIX, Room, advance
from harken.search.fusion import NO_FUSION, Fusion, trails_of
from harken.search.hotwords import Hotwords
from harken.search.scorers import CtcScorer, Prediction
from harken.text.units import BLANK

NO_SCORES = np.empty((0, 0), np.float32)


@dataclass
class BeamState:
    fusion: Fusion
    prefixes: Array
    """Best first. The first `size` are in use."""
    contexts: Array
    nodes: Array
    token_fields: Array
    """A view of the nodes."""
    size: int = 1
    node_count: int = 0
    frames: int = 0
    predictions: dict[int, Prediction] = field(default_factory=dict)
    """A neural language model's, by each prefix's hash, in the prefixes' order."""

    def back_from(self, node: int, stops: Container[int]) -> tuple[int, list[int], list[Token]]:
        """The nearest of `stops` before a node, then the nodes that follow it, and their tokens."""
        path, parents = [], self.nodes["parent"].data
        while node not in stops:
            path.append(node)
            node = parents[node]
        path.reverse()
        return node, path, list(map(as_token, map(self.token_fields.item, path)))


@dataclass(frozen=True)
class CtcBeam:
    scorer: CtcScorer
    beam: int
    margin: float = 12.0
    """Prefixes this far below the best log-probability are dropped."""
    fusion: Fusion = NO_FUSION
    unit_margin: float = math.inf
    """The same for a frame's units, if it is less. Hotwords widen it by what they can earn."""

    @classmethod
    def of_width(cls, scorer: CtcScorer, beam: int, fusion: Fusion) -> Self:
        """With a language model, a narrow beam could not keep unlikely units, so it tries none."""
        if fusion.lm is None:
            return cls(scorer, beam, fusion=fusion)
        doublings = max(math.log2(beam), 3)
        return cls(scorer, beam, 2 * doublings, fusion, unit_margin=7 * doublings / 3 - 2)

    def start(self, hotwords: Hotwords | None = None) -> BeamState:
        fusion = self.fusion.favouring(hotwords)
        prefixes = np.empty(self.beam, PREFIX)
        prefixes[0] = (-1, 1, 0, BLANK, 0.0, -np.inf, 0.0, -1, np.inf, 0.0, 0, 0)
        contexts = np.frombuffer(bytearray(fusion.first.context * self.beam), CONTEXT)
        nodes = np.empty(0, NODE)
        state = BeamState(fusion, prefixes, contexts, nodes, nodes)
        if fusion.first.prediction:
            state.predictions[1] = fusion.first.prediction
        return state

    def advance(self, states: Sequence[BeamState], frames: Sequence[Floats]) -> None:
        streams = list(zip(states, self.scorer(frames), strict=True))
        if self.fusion.first.prediction is None:
            for state, log_probs in streams:
                self._advance(state, log_probs, NO_SCORES)
            return
        for time in range(max(map(len, frames))):
            streams = [(state, rows) for state, rows in streams if time < len(rows)]
            for state, rows in streams:
                scores = np.array([prediction.output for prediction in state.predictions.values()])
                self._advance(state, rows[time : time + 1], scores)
            self._predict([state for state, _ in streams])

    def _advance(self, state: BeamState, log_probs: Floats, neural: Floats) -> None:
        beam, fusion = self.beam, state.fusion
        if (needed := state.node_count + beam * len(log_probs)) > len(state.nodes):
            old, state.nodes = state.nodes, np.empty(needed + state.node_count, NODE)
            state.nodes[: state.node_count] = old[: state.node_count]
            state.token_fields = state.nodes[list(Token._fields)]
        units = min(fusion.candidates(beam), MOST_CANDIDATES)
        unit_margin = min(self.margin, self.unit_margin) + fusion.hotword_rise
        room = Room(
            *(np.empty(2 * beam + 1, PREFIX), np.empty(2 * beam + 1, CONTEXT)),
            *(np.empty(beam), np.empty(beam, np.int64), np.empty(units), np.empty(units, np.int64)),
        )
        state.size, state.node_count = advance(
            *(state.prefixes, state.contexts, state.size, state.nodes, state.node_count),
            *(log_probs, state.frames, float(self.margin), float(unit_margin), room),
            *(fusion.tables, fusion.rise if fusion else -1.0, neural),
        )
        state.frames += len(log_probs)

    def _predict(self, states: Sequence[BeamState]) -> None:
        """One call of the neural language model, for the new prefixes of all the streams."""
        new = []
        for state in states:
            known, state.predictions = state.predictions, {}
            prefixes = state.prefixes[: state.size][["hash", "parent_hash", "last"]]
            for own, parent, unit in prefixes.tolist():
                state.predictions[own] = known.get(own) or known[parent]
                if own not in known:
                    new.append((state.predictions, own, unit))
        updated = self.fusion.step([table[own] for table, own, _ in new], [u for *_, u in new])
        for (table, own, _), prediction in zip(new, updated, strict=True):
            table[own] = prediction

    def partial(self, state: BeamState) -> list[Token]:
        return state.back_from(int(state.prefixes["node"][0]), [-1])[2]

    def finish(self, states: Sequence[BeamState]) -> list[list[Hypothesis]]:
        return [self.n_best(state) for state in states]

    def n_best(self, state: BeamState) -> list[Hypothesis]:
        """The beam, and the best one's rivals: each differs from it in one earlier stretch."""
        predictions = [state.predictions.get(own) for own in state.prefixes["hash"].tolist()]
        added = state.fusion.ended(trails_of(state.contexts[: state.size], predictions))
        totals, ends = state.prefixes["total"].tolist(), state.prefixes["node"].tolist()
        rows = zip(totals, added, ends, strict=False)
        finals = sorted(((total + more, more, end) for total, more, end in rows), reverse=True)
        best_score, best_fused, end = finals[0]
        _, path, best = state.back_from(end, [-1])
        shared = {node: count for count, node in enumerate([-1, *path])}

        def tokens(node: int) -> list[Token]:
            fork, _, own = state.back_from(node, shared)
            return best[: shared[fork]] + own

        found = [Hypothesis(tokens(node), score, fused) for score, fused, node in finals]
        for place in np.flatnonzero(state.nodes["deficit"].take(path) < self.margin).tolist():
            rival, deficit, fused = state.nodes.item(path[place])[4:]
            other = tokens(rival) + best[place:]
            found.append(Hypothesis(other, best_score - deficit, best_fused - fused))
        return best_first(found)
