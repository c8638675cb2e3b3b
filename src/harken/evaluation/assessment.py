"""`harken evaluate`'s work: everything that is measured of one model, or of two side by side."""

import itertools
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from harken.errors import HarkenError
from harken.evaluation.figures import (
    CHARACTERS,
    Rate,
    Slice,
    compare,
    groups_of,
    interval_of,
    rate_slice,
    scored_rows,
)
from harken.evaluation.latency import Latency, emission_delay, live_chunk, live_latency, live_sample
from harken.evaluation.mistakes import BY_CHARACTER, Mistakes, count_mistakes
from harken.evaluation.scoring import (
    Evaluation,
    evaluate,
    evenly_spaced,
    opening,
    scoring_normaliser,
)
from harken.evaluation.slices import UNKNOWN, slice_by
from harken.evaluation.uncertainty import Difference, Groups, Interval
from harken.manifest import Utterance
from harken.progress import OnProgress, quietly
from harken.runtime.backend import Backend
from harken.runtime.recognizer import Recognizer
from harken.search.base import Integers
from harken.text.normaliser import TextNormaliser

WARM_UP_SECONDS, WARM_UP_TRIES = 3, 5


@dataclass
class Measured:
    """What is known of one model before it is put beside another."""

    name: str
    evaluation: Evaluation
    chunk_ms: int = 0
    live_chunk_ms: int = 0
    latency: Latency | None = None
    delay: float | None = None


@dataclass
class Scores:
    model: Measured
    rate: Rate
    cer_interval: Interval | None
    wer_with_unreadable: float
    """With every word of an unreadable utterance taken as lost."""
    mistakes: Mistakes


class Assessment:
    def __init__(self, models: Sequence[Measured], normaliser: TextNormaliser) -> None:
        self.normaliser = normaliser
        self.evaluations = [model.evaluation for model in models]
        self.utterances = self.evaluations[0].utterances
        self.rows: Integers = scored_rows(self.evaluations)
        self.seconds = np.fmax.reduce([each.seconds for each in self.evaluations])
        self.groups: Groups = groups_of(self.evaluations[0], self.rows)
        self.scores = list(map(self._score, models))
        self.slices: dict[str, list[Slice]] = {}

    @cached_property
    def difference(self) -> Difference | None:
        if len(self.evaluations) != 2:
            return None
        return compare(self.evaluations[0], self.evaluations[1], self.rows, self.groups)

    @cached_property
    def mixed(self) -> bool:
        """Whether some of the words that are counted are characters, as in Chinese or Thai."""
        return BY_CHARACTER in self.scores[0].mistakes.by_script()

    @property
    def left_out(self) -> int:
        return len(self.utterances) - len(self.rows)

    @property
    def failures(self) -> list[str]:
        return list(dict.fromkeys(str(f) for each in self.evaluations for f in each.failures))

    def add_slices(self, field: str, on_progress: OnProgress = quietly) -> None:
        """Numbers are in their own order, and other values with the worst first."""
        utterances = [self.utterances[row] for row in self.rows]
        places, ordered = slice_by(field, utterances, self.seconds[self.rows].tolist(), on_progress)
        slices = [rate_slice(k, self.rows[own], self.evaluations) for k, own in places.items()]
        if not ordered:
            slices.sort(key=lambda s: (s.label == UNKNOWN, -sum(r.counts.wer for r in s.rates)))
        self.slices[field] = slices

    def _score(self, model: Measured) -> Scores:
        evaluation, rows = model.evaluation, self.rows
        return Scores(
            model,
            Rate(evaluation.counts_of(rows), interval_of(evaluation, rows, self.groups)),
            interval_of(evaluation, rows, self.groups, CHARACTERS),
            evaluation.counts_of(np.arange(len(self.utterances))).wer,
            count_mistakes(evaluation, rows),
        )


def assess(
    models: Sequence[tuple[str, Recognizer]],
    utterances: Sequence[Utterance],
    live: int = 0,
    aligner: Backend | None = None,
    on_progress: OnProgress = quietly,
) -> Assessment:
    """`live` utterances are also streamed. The mean delay needs an `aligner`."""
    recognizers = [recognizer for _, recognizer in models]
    normaliser, done = scoring_normaliser(recognizers, utterances), itertools.count(1)
    timer = aligner or own_aligner(recognizers)

    def count() -> None:
        on_progress(next(done) / len(utterances) / len(models), "decoding")

    measured = []
    for name, recognizer in models:
        warm_up(recognizer, utterances)
        evaluation = evaluate(recognizer, utterances, count, normaliser, aligner is not None)
        model = Measured(name, evaluation, recognizer.options.chunk_ms or 0, live_chunk(recognizer))
        model.delay = emission_delay(evaluation, aligner) if aligner else None
        measured.append(model)
    for model, recognizer in zip(measured, recognizers, strict=True):
        if sample := live_sample(model.evaluation, live):
            model.latency = live_latency(recognizer, sample, timer, on_progress)
    return Assessment(measured, normaliser)


def own_aligner(recognizers: Sequence[Recognizer]) -> Backend | None:
    return next((each.backend for each in recognizers if "ctc" in each.backend.spec.graphs), None)


def warm_up(recognizer: Recognizer, utterances: Sequence[Utterance]) -> None:
    """Compiling and loading are no part of a model's speed, and would fall on the first of two."""
    for utterance in evenly_spaced(utterances, WARM_UP_TRIES):
        with suppress(HarkenError):
            if recognizer.transcribe(opening(utterance.clip, WARM_UP_SECONDS)).text:
                return
