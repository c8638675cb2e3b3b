"""Transducer beam search, which sums the alignments of equal prefixes.

In a round, every hypothesis that is still on its stream's frame either takes a blank and waits
for the next frame, or takes a label and stays. Streams move on independently, so all their
rounds share one call of the joiner and one of the predictor.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter

import numpy as np

from harken.search.base import Floats, Hypothesis, Token, best_first
from harken.search.fusion import NO_FUSION, Fusion, Trail
from harken.search.hotwords import Hotwords
from harken.search.ranking import best_labels_of_rows
from harken.search.scorers import Prediction, TransducerScorer
from harken.text.units import BLANK

by_score = attrgetter("score")
Choices = tuple[float, list[float], list[int]]
"""After one path: the blank's score, and the best labels' scores and units."""


@dataclass(slots=True)
class Path:
    score: float
    """With the trail's."""
    prefix: int
    """A hash of the units."""
    tokens: tuple[Token, ...]
    prediction: Prediction
    trail: Trail


@dataclass
class BeamState:
    fusion: Fusion
    open: list[Path]
    """Still on the frame; between frames that is the whole beam, best first."""
    waiting: dict[int, Path]
    frame: int = 0
    symbols: int = 0


@dataclass(frozen=True)
class TransducerBeam:
    scorer: TransducerScorer
    beam: int
    max_symbols: int
    monotonic: bool = False
    margin: float = 8.0
    """Hypotheses this far below the best log-probability are dropped."""
    fusion: Fusion = NO_FUSION

    def start(self, hotwords: Hotwords | None = None) -> BeamState:
        fusion = self.fusion.favouring(hotwords)
        return BeamState(fusion, [Path(0.0, 0, (), self.scorer.first, fusion.first)], {})

    def advance(self, states: Sequence[BeamState], frames: Sequence[Floats]) -> None:
        projected = self.scorer.project(frames)
        busy = [(state, rows, state.frame) for state, rows in zip(states, projected, strict=True)]
        count = max((state.fusion.candidates(self.beam) for state in states), default=0)
        while busy := [entry for entry in busy if entry[0].frame - entry[2] < len(entry[1])]:
            current = np.array([rows[state.frame - first] for state, rows, first in busy])
            log_probs = self.scorer.join(
                current.repeat([len(state.open) for state, _, _ in busy], axis=0),
                np.array([path.prediction.output for state, _, _ in busy for path in state.open]),
            )
            scores, units = best_labels_of_rows(log_probs, self.margin, count)
            choices = zip(
                log_probs[:, BLANK].tolist(), scores.tolist(), units.tolist(), strict=True
            )
            longer = []
            for state, _, _ in busy:
                longer += self._round(state, [next(choices) for _ in state.open])
            newest = [path.tokens[-1].unit for path in longer]
            updated = self.scorer.predict([path.prediction for path in longer], newest)
            trails = self.fusion.predict([path.trail for path in longer], newest)
            for path, prediction, trail in zip(longer, updated, trails, strict=True):
                path.prediction, path.trail = prediction, trail
            for state, _, _ in busy:
                if self.monotonic and state.symbols:  # After a label, the blank is certain.
                    self._round(state, [(0.0, [], [])] * len(state.open))

    def _round(self, state: BeamState, choices: list[Choices]) -> list[Path]:
        """Return the new paths that still hold their parent's prediction."""
        waiting = state.waiting
        for path, (blank, _, _) in zip(state.open, choices, strict=True):
            moved = Path(path.score + blank, path.prefix, path.tokens, path.prediction, path.trail)
            if other := waiting.get(path.prefix):
                # The alignment that weighs more gives the times.
                lesser, moved = (other, moved) if other.score < moved.score else (moved, other)
                moved.score += math.log1p(math.exp(lesser.score - moved.score))
            waiting[path.prefix] = moved
        ranked = sorted(waiting.values(), key=by_score, reverse=True)[: self.beam]
        best = ranked[0].score
        floor = max(best - self.margin, ranked[-1].score if len(ranked) == self.beam else -math.inf)

        labels = self._labels(state, choices, floor) if state.symbols < self.max_symbols else []
        if not labels:
            state.open = [path for path in ranked if path.score >= floor]
            state.waiting, state.frame, state.symbols = {}, state.frame + 1, 0
            return []

        totals = sorted([*map(by_score, ranked), *(label[0] for label in labels)], reverse=True)
        floor = max(totals[: self.beam][-1], totals[0] - self.margin)
        state.open, unpredicted = [], []
        for total, parent, unit, score, trail in labels:
            if total >= floor:
                tokens = (*parent.tokens, Token(unit, state.frame, math.exp(score)))
                prefix = hash((parent.prefix, unit))
                if known := waiting.get(prefix):
                    state.open.append(Path(total, prefix, tokens, known.prediction, known.trail))
                else:
                    state.open.append(Path(total, prefix, tokens, parent.prediction, trail))
                    unpredicted.append(state.open[-1])
        state.symbols += 1
        return unpredicted

    def _labels(
        self, state: BeamState, choices: list[Choices], floor: float
    ) -> list[tuple[float, Path, int, float, Trail]]:
        """Those that pass the floor: the new total, the parent, the unit, its score, the trail."""
        fusion, tried = state.fusion, []
        count, hopeless = fusion.candidates(self.beam), floor - fusion.rise
        for path, (_, scores, units) in zip(state.open, choices, strict=True):
            for score, unit in zip(scores[:count], units, strict=False):
                if path.score + score <= hopeless:
                    break
                tried.append((path, unit, score))
        trails = fusion.extend([path.trail for path, _, _ in tried], [u for _, u, _ in tried])
        return [
            (total, path, unit, score, trail)
            for (path, unit, score), trail in zip(tried, trails, strict=True)
            if (total := path.score + score + (trail.score - path.trail.score)) > floor
        ]

    def partial(self, state: BeamState) -> list[Token]:
        return list(state.open[0].tokens)

    def finish(self, states: Sequence[BeamState]) -> list[list[Hypothesis]]:
        return [self.n_best(state) for state in states]

    def n_best(self, state: BeamState) -> list[Hypothesis]:
        added = state.fusion.ended([path.trail for path in state.open])
        return best_first(
            Hypothesis(list(path.tokens), path.score - path.trail.score + fused, fused)
            for path, fused in zip(state.open, added, strict=True)
        )
