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

from harken.search.base import Floats, Hypothesis, Token
from harken.search.hotwords import Hotwords
from harken.search.ranking import best_labels_of_rows
from harken.search.scorers import Prediction, TransducerScorer
from harken.text.units import BLANK

by_score = attrgetter("score")


@dataclass(slots=True)
class Path:
    score: float
    prefix: int
    """A hash of the units."""
    tokens: tuple[Token, ...]
    prediction: Prediction


@dataclass
class BeamState:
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

    def start(self, hotwords: Hotwords | None = None) -> BeamState:
        return BeamState([Path(0.0, 0, (), self.scorer.first)], {})

    def advance(self, states: Sequence[BeamState], frames: Sequence[Floats]) -> None:
        projected = self.scorer.project(frames)
        busy = [(state, rows, state.frame) for state, rows in zip(states, projected, strict=True)]
        while busy := [entry for entry in busy if entry[0].frame - entry[2] < len(entry[1])]:
            current = np.array([rows[state.frame - first] for state, rows, first in busy])
            log_probs = self.scorer.join(
                current.repeat([len(state.open) for state, _, _ in busy], axis=0),
                np.array([path.prediction.output for state, _, _ in busy for path in state.open]),
            )
            scores, units = best_labels_of_rows(log_probs, self.margin, self.beam)
            choices = zip(
                log_probs[:, BLANK].tolist(), scores.tolist(), units.tolist(), strict=True
            )
            longer = []
            for state, _, _ in busy:
                longer += self._round(state, [next(choices) for _ in state.open])
            histories = [path.prediction for path in longer]
            updated = self.scorer.predict(histories, [path.tokens[-1].unit for path in longer])
            for path, prediction in zip(longer, updated, strict=True):
                path.prediction = prediction
            for state, _, _ in busy:
                if self.monotonic and state.symbols:  # After a label, the blank is certain.
                    self._round(state, [(0.0, [], [])] * len(state.open))

    def _round(
        self, state: BeamState, choices: list[tuple[float, list[float], list[int]]]
    ) -> list[Path]:
        """Return the new paths that still hold their parent's prediction."""
        waiting = state.waiting
        for path, (blank, _, _) in zip(state.open, choices, strict=True):
            moved = Path(path.score + blank, path.prefix, path.tokens, path.prediction)
            if other := waiting.get(path.prefix):
                # The alignment that weighs more gives the times.
                lesser, moved = (other, moved) if other.score < moved.score else (moved, other)
                moved.score += math.log1p(math.exp(lesser.score - moved.score))
            waiting[path.prefix] = moved
        ranked = sorted(waiting.values(), key=by_score, reverse=True)[: self.beam]
        best = ranked[0].score
        floor = max(best - self.margin, ranked[-1].score if len(ranked) == self.beam else -math.inf)

        labels = []
        if state.symbols < self.max_symbols:
            for index, (path, (_, scores, units)) in enumerate(
                zip(state.open, choices, strict=True)
            ):
                for score, unit in zip(scores, units, strict=True):
                    if path.score + score <= floor:
                        break
                    labels.append((path.score + score, index, unit, score))
        if not labels:
            state.open = [path for path in ranked if path.score >= floor]
            state.waiting, state.frame, state.symbols = {}, state.frame + 1, 0
            return []

        totals = sorted([*map(by_score, ranked), *(label[0] for label in labels)], reverse=True)
        floor = max(totals[: self.beam][-1], totals[0] - self.margin)
        parents, state.open, unpredicted = state.open, [], []
        for total, index, unit, score in labels:
            if total >= floor:
                parent, token = parents[index], Token(unit, state.frame, math.exp(score))
                prefix = hash((parent.prefix, unit))
                known = waiting.get(prefix)
                path = Path(total, prefix, (*parent.tokens, token), (known or parent).prediction)
                state.open.append(path)
                if known is None:
                    unpredicted.append(path)
        state.symbols += 1
        return unpredicted

    def partial(self, state: BeamState) -> list[Token]:
        return list(state.open[0].tokens)

    def finish(self, states: Sequence[BeamState]) -> list[list[Hypothesis]]:
        return [self.n_best(state) for state in states]

    def n_best(self, state: BeamState) -> list[Hypothesis]:
        return [Hypothesis(list(path.tokens), path.score) for path in state.open]
