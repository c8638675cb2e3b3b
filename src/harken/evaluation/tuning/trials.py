"""Decodes the same utterances with one setting after another."""

import functools
import itertools
import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from harken.errors import HarkenError
from harken.evaluation.assessment import warm_up
from harken.evaluation.scoring import Evaluation, evaluate, scoring_normaliser
from harken.evaluation.tuning.knobs import Changes, in_effect
from harken.evaluation.tuning.replay import ReplayBackend
from harken.manifest import Utterance
from harken.metrics import percent
from harken.progress import OnProgress
from harken.runtime.backend import Backend
from harken.runtime.options import DecodingOptions
from harken.runtime.recognizer import Recognizer
from harken.search.base import Integers


class Trial(NamedTuple):
    changes: Changes
    options: DecodingOptions
    """In full, as the recognizer took them."""
    errors: Integers
    """In each utterance."""
    words: Integers
    cpu_seconds: float
    """As if nothing had been reused."""

    @property
    def wer(self) -> float:
        return percent(int(self.errors.sum()), int(self.words.sum()))

    def differs_only_in(self, name: str, other: Trial) -> bool:
        return self.options.model_dump(exclude={name}) == other.options.model_dump(exclude={name})


class Trials:
    """Call it with changes to the fixed options. Nothing is decoded twice."""

    def __init__(
        self,
        backend: Backend,
        replay: ReplayBackend,
        fixed: Changes,
        utterances: Sequence[Utterance],
        on_progress: OnProgress,
    ) -> None:
        self.backend, self._replay, self._fixed = backend, replay, fixed
        self._utterances, self._on_progress = utterances, on_progress
        self._normalise = functools.cache(scoring_normaliser([self.recognizer({})], utterances))
        self._warm: set[tuple[object, ...]] = set()
        self.first, _ = self._decode({}, replayed=True)
        """With no changes. It tells which utterances can be read."""
        # Again, since a first pass is the slowest, and every other setting would seem to save time.
        self.done = [self._trial({}, *self._decode({}, replayed=True))]

    def __call__(self, changes: Changes) -> Trial:
        options = self.options(changes).model_dump()
        for trial in self.done:
            if trial.options.model_dump() == options:
                return trial._replace(changes=changes)
        self.done.append(self._trial(changes, *self._decode(changes, replayed=True)))
        return self.done[-1]

    def afresh(self, changes: Changes) -> Trial:
        """For changes that the encoder sees."""
        return self._trial(changes, *self._decode(changes, replayed=False))

    def options(self, changes: Changes) -> DecodingOptions:
        return in_effect(self.backend.spec, {**self._fixed, **changes})

    def recognizer(self, changes: Changes) -> Recognizer:
        return Recognizer(self.backend, self._given(changes))

    def _given(self, changes: Changes) -> DecodingOptions:
        return DecodingOptions.parse({**self._fixed, **changes}, "decoding options")

    def _decode(self, changes: Changes, replayed: bool) -> tuple[Evaluation, float]:
        if (files := (changes.get("lm"), changes.get("rescore_lm"))) not in self._warm:
            warm_up(self.recognizer(changes), self._utterances)
            self._warm.add(files)

        def decode(backend: Backend) -> tuple[Evaluation, float]:
            recognizer, done = Recognizer(backend, self._given(changes)), itertools.count(1)
            status, started = flags(changes) or "as it is", time.process_time()
            evaluation = evaluate(
                recognizer,
                self._utterances,
                lambda: self._on_progress(next(done) / len(self._utterances), status),
                self._normalise,
                keep_results=False,
            )
            return evaluation, time.process_time() - started

        if not replayed:
            return decode(self.backend)
        evaluation, seconds = self._replay.run_pass(decode)
        return evaluation, seconds + self._replay.saved_seconds

    def _trial(self, changes: Changes, evaluation: Evaluation, cpu_seconds: float) -> Trial:
        rows = self.first.readable
        if np.setdiff1d(rows, evaluation.readable).size:
            cause = set(map(str, evaluation.failures)) - set(map(str, self.first.failures))
            raise HarkenError(f"{min(cause)}, though it was read before; nothing is stored")
        errors, words = evaluation.each("word_errors", rows), evaluation.each("words", rows)
        return Trial(changes, self.options(changes), errors, words, cpu_seconds)


def flags(changes: Changes) -> str:
    """As they would be given on the command line."""
    return " ".join(f"--{name.replace('_', '-')}={value}" for name, value in changes.items())
