"""Beam search with an attention decoder, token by token, over a batch of whole utterances."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import NamedTuple, Self

import numpy as np

from harken.search.alignment import follow_attention, force_align
from harken.search.base import Array, Floats, Hypothesis, Integers, Token, best_first
from harken.search.ctc_prefix_scores import CtcPrefixScores
from harken.search.fusion import NO_FUSION, Fusion, Trail
from harken.search.hotwords import Hotwords
from harken.search.scorers import AttentionScorer, CtcScorer
from harken.text.units import BLANK, BOUNDARY

# A frame counts as covered once it has had this much attention.
COVERED = 0.5
# Length, coverage and fusion can raise a score. A search goes on while this many tokens, at no
# cost, would put an open hypothesis ahead.
PATIENCE = 2


class Beams(NamedTuple):
    """The open hypotheses. Each array is (streams, beam, ...)."""

    units: Integers
    """From the start symbol on."""
    log_probs: Array
    """The decoder's, for each of the units."""
    parents: Integers
    """The place in the beam of the hypothesis that each of the units followed."""
    attended: Array
    """The sum of their attention weights, for each frame."""

    @classmethod
    def empty(cls, streams: int, frames: int) -> Self:
        start = np.full((streams, 1, 1), BOUNDARY)
        return cls(start, np.zeros(start.shape), 0 * start, np.zeros((streams, 1, frames)))


class Ended(NamedTuple):
    score: float
    fused: float
    units: Integers
    log_probs: Array
    parents: Integers


class Decoding:
    """One utterance's part of a search."""

    def __init__(self, fusion: Fusion, frames: int) -> None:
        self.fusion, self.frames = fusion, frames
        self.trails = [fusion.first]
        self.attention: list[Floats] = []
        """(beam, frames) for each step."""
        self.ended: list[Ended] = []
        self._longer: dict[tuple[int, int], Trail] = {}

    def fuse(self, scores: Array, beam: int) -> Array:
        """What is added to the scores (beam, units). Only the likelier units stay possible."""
        count = min(2 * self.fusion.candidates(beam), scores.shape[1])
        parents = np.arange(len(scores)).repeat(count).tolist()
        units = _largest(scores, count).ravel().tolist()
        trails = self.fusion.extend([self.trails[parent] for parent in parents], units)
        self._longer = dict(zip(zip(parents, units, strict=True), trails, strict=True))
        added = np.full(scores.shape, -np.inf)
        added[parents, units] = [trail.score for trail in trails]
        added[:, BOUNDARY] = self.fusion.ended(self.trails)
        return added

    def follow(self, parents: list[int], units: list[int]) -> list[Trail]:
        pairs = zip(parents, units, strict=True)
        return [self._longer.get(pair, self.fusion.first) for pair in pairs]

    def hypothesis(self, ended: Ended, log_probs: Floats | None) -> Hypothesis:
        """CTC's `log_probs` give better times than attention does."""
        units = ended.units.tolist()
        if log_probs is None or (frames := force_align(log_probs, units)) is None:
            steps = zip(self.attention, ended.parents, strict=False)
            frames = follow_attention([weights[parent, : self.frames] for weights, parent in steps])
        tokens = list(map(Token, units, frames, np.exp(ended.log_probs).tolist(), strict=False))
        return Hypothesis(tokens, ended.score, ended.fused)


@dataclass(frozen=True)
class AttentionBeam:
    scorer: AttentionScorer
    beam: int
    ctc: CtcScorer | None = None
    """Gives the tokens their times, and with a weight joins in the scores."""
    ctc_weight: float = 0.0
    length_exponent: float = 0.0
    coverage_weight: float = 0.0
    tokens_per_frame: float = 1.0
    fusion: Fusion = NO_FUSION

    def __call__(
        self, frames: Sequence[Floats], hotwords: Sequence[Hotwords | None]
    ) -> list[list[Hypothesis]]:
        fusions = map(self.fusion.favouring, hotwords)
        decodings = list(map(Decoding, fusions, map(len, frames), strict=True))
        posteriors = self.ctc(frames) if self.ctc else []
        self._search(frames, decodings, [CtcPrefixScores(p) for p in posteriors if self.ctc_weight])
        return [
            best_first(
                decoding.hypothesis(ended, log_probs)
                for ended in sorted(decoding.ended, key=lambda ended: -ended.score)[: self.beam]
            )
            or [Hypothesis([], -np.inf)]
            for decoding, log_probs in zip_longest(decodings, posteriors)
        ]

    def _search(
        self, frames: Sequence[Floats], decodings: list[Decoding], ctc: list[CtcPrefixScores]
    ) -> None:
        step = self.scorer(frames)
        limits = np.ceil([self.tokens_per_frame * len(utterance) for utterance in frames])
        rises = PATIENCE * np.array([[decoding.fusion.rise] for decoding in decodings])
        best_scores = np.full(len(frames), -np.inf)
        rows = kept = np.arange(len(frames))
        beams = Beams.empty(len(rows), max(map(len, frames)))
        while len(rows):
            log_probs, attention = step(kept, beams.parents[..., -1], beams.units[..., -1])
            scores = beams.log_probs.sum(axis=2, keepdims=True) + log_probs
            if ctc:
                joint = np.array([ctc[row].next_scores() for row in rows])
                scores += self.ctc_weight * (joint - scores)
            scores[..., BLANK], fused = -np.inf, np.zeros(scores.shape[:2])
            for stream, row in enumerate(rows):
                decodings[row].attention.append(attention[stream])
                if decodings[row].fusion:
                    added = decodings[row].fuse(scores[stream], self.beam)
                    scores[stream], fused[stream] = scores[stream] + added, added[:, BOUNDARY]
            length, attended = beams.units.shape[2], beams.attended + attention

            ended = self._rank(scores[..., BOUNDARY], length, _coverage(beams.attended))
            scores[..., BOUNDARY] = -np.inf
            coverage = _coverage(attended)
            ranks = self._rank(scores, length, coverage[..., None]).reshape(len(rows), -1)
            # Never so wide as to take in the blank or the end symbol.
            width = min(self.beam, scores.shape[1] * (scores.shape[2] - 2))
            chosen = _largest(ranks, width)

            # An end must win a place in the beam, or any long text would lose to a short one.
            if width == self.beam:
                weakest = np.take_along_axis(ranks, chosen, axis=1).min(axis=1)
                ended[(ended < weakest[:, None]) & (length <= limits[rows, None])] = -np.inf
            for place in zip(*np.nonzero(ended > -np.inf), strict=True):
                scored = float(ended[place]), float(self._rank(fused[place], length, 0.0))
                history = (array[place][1:].copy() for array in beams[:3])
                decodings[rows[place[0]]].ended.append(Ended(*scored, *history))
            best_scores[rows] = np.maximum(best_scores[rows], ended.max(axis=1))

            hopes = scores.max(axis=2) + rises[rows]
            hopes = self._rank(hopes, length + PATIENCE, coverage + PATIENCE)
            kept = np.flatnonzero(
                (hopes.max(axis=1) > best_scores[rows]) & (length <= limits[rows])
            )
            parents, units = np.divmod(chosen[kept], scores.shape[2])
            rows, origin = rows[kept], (kept[:, None], parents)
            newest = units, log_probs[*origin, units], parents
            grown = [np.dstack([old[origin], new]) for old, new in zip(beams, newest, strict=False)]
            beams = Beams(grown[0], grown[1], grown[2], attended[origin])
            for stream, row in enumerate(rows if ctc else ()):
                ctc[row].extend(parents[stream], units[stream])
            self._follow([decodings[row] for row in rows], parents, units)

    def _follow(self, decodings: list[Decoding], parents: Integers, units: Integers) -> None:
        moves = map(Decoding.follow, decodings, parents.tolist(), units.tolist(), strict=True)
        trails = self.fusion.predict([t for move in moves for t in move], units.ravel().tolist())
        for stream, decoding in enumerate(decodings):
            decoding.trails = trails[stream * units.shape[1] : (stream + 1) * units.shape[1]]

    def _rank(self, scores: Array, length: int, coverage: Array | float) -> Array:
        ranks: Array = scores / length**self.length_exponent + self.coverage_weight * coverage
        return ranks


def _largest(rows: Array, count: int) -> Integers:
    if count == 1:
        return rows.argmax(axis=1, keepdims=True)
    return np.argpartition(-rows, count - 1, axis=1)[:, :count]


def _coverage(attended: Array) -> Array:
    """Each token adds up to 1 by attending to new frames, and nothing by looping over old ones."""
    coverage: Array = np.minimum(attended, COVERED).sum(axis=2)
    return coverage
