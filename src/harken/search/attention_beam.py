"""Beam search with an attention decoder, token by token, over a batch of whole utterances."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from harken.search.alignment import force_align
from harken.search.base import Array, Floats, Hypothesis, Integers, Token
from harken.search.ctc_prefix_scores import CtcPrefixScores
from harken.search.scorers import AttentionScorer, CtcScorer
from harken.text.units import BLANK, BOUNDARY

# A frame counts as covered once it has had this much attention.
COVERED = 0.5
# Length and coverage can raise a score. A search goes on while this many tokens, at no cost,
# would put an open hypothesis ahead.
PATIENCE = 2


class Beams(NamedTuple):
    """The open hypotheses. Each array is (streams, beam, ...)."""

    units: Integers
    """From the start symbol on."""
    log_probs: Array
    """The decoder's, for each of the units."""
    peaks: Integers
    """The frame that each of the units attended to most."""
    attended: Array
    """The sum of their attention weights, for each frame."""

    @classmethod
    def empty(cls, streams: int, frames: int) -> Self:
        start = np.full((streams, 1, 1), BOUNDARY)
        return cls(start, np.zeros(start.shape), 0 * start, np.zeros((streams, 1, frames)))

    def tokens(self, stream: int, rank: int) -> list[Token]:
        units, log_probs, peaks = (array[stream, rank, 1:] for array in self[:3])
        frames = np.maximum.accumulate(peaks)
        return list(map(Token, units.tolist(), frames.tolist(), np.exp(log_probs).tolist()))


@dataclass(frozen=True)
class AttentionBeam:
    scorer: AttentionScorer
    beam: int
    ctc: CtcScorer | None = None
    """Gives the tokens better times than attention does, and with a weight joins in the scores."""
    ctc_weight: float = 0.0
    length_exponent: float = 0.0
    coverage_weight: float = 0.0
    tokens_per_frame: float = 1.0

    def __call__(self, _: object, frames: Sequence[Floats]) -> list[list[Hypothesis]]:
        return [[Hypothesis(tokens, 0.0)] for tokens in self._best(frames)]

    def _best(self, frames: Sequence[Floats]) -> list[list[Token]]:
        if self.ctc is None:
            return self._search(frames, [])
        posteriors = self.ctc(frames)
        prefixes = [CtcPrefixScores(log_probs) for log_probs in posteriors if self.ctc_weight]
        return list(map(_aligned, self._search(frames, prefixes), posteriors))

    def _search(self, frames: Sequence[Floats], ctc: list[CtcPrefixScores]) -> list[list[Token]]:
        step = self.scorer(frames)
        limits = np.ceil([self.tokens_per_frame * len(utterance) for utterance in frames])
        best: list[list[Token]] = [[] for _ in frames]
        best_scores = np.full(len(frames), -np.inf)
        rows = kept = np.arange(len(frames))
        beams, parents = (
            Beams.empty(len(rows), max(map(len, frames))),
            np.zeros((len(rows), 1), int),
        )
        while len(rows):
            log_probs, attention = step(kept, parents, beams.units[..., -1])
            scores = beams.log_probs.sum(axis=2, keepdims=True) + log_probs
            if ctc:
                joint = np.array([ctc[row].next_scores() for row in rows])
                scores += self.ctc_weight * (joint - scores)
            length, attended = beams.units.shape[2], beams.attended + attention

            ended = self._rank(scores[..., BOUNDARY], length, _coverage(beams.attended))
            scores[..., [BLANK, BOUNDARY]] = -np.inf
            coverage = _coverage(attended)
            ranks = self._rank(scores, length, coverage[..., None]).reshape(len(rows), -1)
            # Never so wide as to take in the blank or the end symbol.
            width = min(self.beam, scores.shape[1] * (scores.shape[2] - 2))
            chosen = _largest(ranks, width)

            # An end must win a place in the beam, or any long text would lose to a short one.
            if width == self.beam:
                weakest = np.take_along_axis(ranks, chosen, axis=1).min(axis=1)
                ended[(ended < weakest[:, None]) & (length <= limits[rows, None])] = -np.inf
            for stream in np.flatnonzero(ended.max(axis=1) > best_scores[rows]).tolist():
                best_scores[rows[stream]] = ended[stream].max()
                best[rows[stream]] = beams.tokens(stream, ended[stream].argmax())

            hopes = self._rank(scores.max(axis=2), length + PATIENCE, coverage + PATIENCE)
            kept = np.flatnonzero(
                (hopes.max(axis=1) > best_scores[rows]) & (length <= limits[rows])
            )
            parents, units = np.divmod(chosen[kept], scores.shape[2])
            rows, origin = rows[kept], (kept[:, None], parents)
            newest = units, log_probs[*origin, units], attention.argmax(axis=2)[origin]
            grown = [np.dstack([old[origin], new]) for old, new in zip(beams, newest, strict=False)]
            beams = Beams(grown[0], grown[1], grown[2], attended[origin])
            for stream, row in enumerate(rows if ctc else ()):
                ctc[row].extend(parents[stream], units[stream])
        return best

    def _rank(self, scores: Array, length: int, coverage: Array) -> Array:
        ranks: Array = scores / length**self.length_exponent + self.coverage_weight * coverage
        return ranks


def _largest(rows: Array, count: int) -> Integers:
    if count == 1:
        return rows.argmax(axis=1, keepdims=True)  # type: ignore[no-any-return]
    return np.argpartition(-rows, count - 1, axis=1)[:, :count]


def _coverage(attended: Array) -> Array:
    """Each token adds up to 1 by attending to new frames, and nothing by looping over old ones."""
    coverage: Array = np.minimum(attended, COVERED).sum(axis=2)
    return coverage


def _aligned(tokens: list[Token], log_probs: Floats) -> list[Token]:
    frames = force_align(log_probs, [token.unit for token in tokens])
    if frames is None:
        return tokens
    return [token._replace(frame=frame) for token, frame in zip(tokens, frames, strict=True)]
