"""Shallow fusion: what language models and hotwords add to the scores of any beam search."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from harken.lm.neural import NeuralLm
from harken.lm.ngram import Ngram
from harken.search.base import Array
from harken.search.context import CONTEXT, Tables
from harken.search.hotwords import NO_HOTWORDS, START, Hotwords
from harken.search.lexicon import NO_LEXICON, lexicon_of
from harken.search.reading import END, read_units
from harken.search.scorers import Prediction
from harken.search.spelling import Spellings
from harken.text.units import BOUNDARY, Units

# However narrow the beam, so many units are tried after a hypothesis, if they are likely enough.
FEWEST_CANDIDATES = 16
# Taken off the language model's cost of each letter. Without it, short words would always win.
LETTER_CREDIT = 1.0
# Limits to the log-probability of a unit that an n-gram over units lacks.
UNKNOWN_UNIT = (-20.0, -10.0)

NOTHING = Tables(
    letters=np.empty(0, np.uint8),
    starts=np.empty(0, np.int64),
    hotwords=NO_HOTWORDS.nodes,
    ngram=(np.frombuffer(b"", np.uint32),),  # Read-only, as a model's, so that one kernel serves.
    lexicon=NO_LEXICON,
    unit_ids=np.empty(0, np.int64),
    unknown_id=0,
    end_id=0,
    unknown_shift=0.0,
    unknown_penalty=0.0,
    lm_weight=0.0,
    word_bonus=0.0,
    letter_bonus=0.0,
    hotword_weight=0.0,
)


class Weights(NamedTuple):
    lm: float = 0.0
    insertion_bonus: float = 0.0
    unknown_penalty: float = 0.0
    hotwords: float = 1.0


class Trail(NamedTuple):
    """What has been read of one hypothesis."""

    score: float
    context: bytes
    """One record of `CONTEXT`."""
    prediction: Prediction | None
    """A neural model's weighted scores for the next unit, and its state."""


@dataclass(frozen=True)
class Fusion:
    """Holds only settings. Without arguments, it adds nothing."""

    tables: Tables = NOTHING
    hotwords: Hotwords = NO_HOTWORDS
    lm: Ngram | NeuralLm | None = None
    first: Trail = Trail(0.0, bytes(CONTEXT.itemsize), None)  # noqa: RUF009
    """Before any unit."""

    @classmethod
    def of(cls, units: Units, lm: Ngram | NeuralLm | None, weights: Weights) -> Self:
        letters, starts = Spellings.of(units)
        tables = NOTHING._replace(
            letters=letters,
            starts=starts,
            unknown_penalty=float(weights.unknown_penalty),
            lm_weight=float(weights.lm),
            word_bonus=0.0 if lm is None else float(weights.insertion_bonus),
            letter_bonus=0.0 if lm is None else LETTER_CREDIT * weights.lm,
            hotword_weight=float(weights.hotwords),
        )
        context, prediction = np.zeros(1, CONTEXT), None
        context["match"], context["divisions"] = START, 1
        if isinstance(lm, Ngram):
            tables = _with_ngram(tables, lm, units)
            context["history"] = lm.start_state
        elif lm is not None:
            log_probs, states = lm.step([BOUNDARY], lm.start())
            prediction = Prediction(weights.lm * log_probs[0], states[0])
        return cls(tables, NO_HOTWORDS, lm, Trail(0.0, context.tobytes(), prediction))

    def favouring(self, hotwords: Hotwords | None) -> Self:
        """With these hotwords in the place of its own, if any are given."""
        if hotwords is None:
            return self
        return replace(
            self, tables=self.tables._replace(hotwords=hotwords.nodes), hotwords=hotwords
        )

    def __bool__(self) -> bool:
        return self.lm is not None or bool(self.hotwords)

    @property
    def rise(self) -> float:
        """More than one unit usually adds, so that a search need not read the hopeless ones."""
        return max(self.tables.word_bonus, 0) + self.hotword_rise

    @property
    def hotword_rise(self) -> float:
        return self.tables.hotword_weight * self.hotwords.rise

    def candidates(self, beam: int) -> int:
        return max(beam, FEWEST_CANDIDATES) if self else beam

    def extend(self, trails: Sequence[Trail], units: Sequence[int]) -> list[Trail]:
        """Each trail after its unit. One that is kept must then go through `predict`."""
        if not self or not trails:
            return list(trails)
        contexts = np.frombuffer(bytearray().join(trail.context for trail in trails), CONTEXT)
        if trails[0].prediction is not None:
            contexts["settled"] += [
                trail.prediction.output[BOUNDARY if unit == END else unit]  # type: ignore[union-attr]
                for trail, unit in zip(trails, units, strict=True)
            ]
        read_units(self.tables, contexts, np.array(units, np.int64))
        return trails_of(contexts, [trail.prediction for trail in trails])

    def predict(self, trails: Sequence[Trail], units: Sequence[int]) -> list[Trail]:
        """Let a neural model read the units too. The trails may be of any streams."""
        if not isinstance(self.lm, NeuralLm):
            return list(trails)
        predictions = self.step([trail.prediction for trail in trails], units)
        return [t._replace(prediction=p) for t, p in zip(trails, predictions, strict=True)]

    def step(
        self, histories: Sequence[Prediction | None], units: Sequence[int]
    ) -> list[Prediction]:
        if not isinstance(self.lm, NeuralLm) or not histories:
            return []
        log_probs, states = self.lm.step(units, np.array([h.state for h in histories if h]))
        # Copies, because a view would keep its whole batch alive.
        return [
            Prediction(self.tables.lm_weight * row, state.copy())
            for row, state in zip(log_probs, states, strict=True)
        ]

    def ended(self, trails: Sequence[Trail]) -> list[float]:
        """Each one's score as a whole sentence."""
        return [trail.score for trail in self.extend(trails, [END] * len(trails))]

    def score_sentences(self, sentences: Sequence[Sequence[int]]) -> Array:
        """What `ended` gives for each, from its beginning."""
        contexts = np.frombuffer(bytearray(self.first.context * len(sentences)), CONTEXT)
        for index, sentence in enumerate(sentences):
            read_units(
                self.tables, contexts[index : index + 1], np.array([*sentence, END], np.int64)
            )
        if isinstance(self.lm, NeuralLm):
            contexts["score"] += self.tables.lm_weight * self.lm.score_sentences(sentences)
        return contexts["score"]


NO_FUSION = Fusion()


def trails_of(contexts: Array, predictions: Sequence[Prediction | None]) -> list[Trail]:
    records = contexts.view(f"V{CONTEXT.itemsize}").tolist()
    return list(map(Trail, contexts["score"].tolist(), records, predictions, strict=False))


def _with_ngram(tables: Tables, ngram: Ngram, units: Units) -> Tables:
    """Toolkits give <unk> any probability from 0 to a few percent, so it is set here."""
    tables = tables._replace(ngram=ngram.tables, unknown_id=ngram.unknown, end_id=ngram.end)
    given = float(ngram.vocabulary.log_probs[ngram.unknown])
    if ngram.is_over_units(units):
        shift = float(np.clip(given, *UNKNOWN_UNIT)) - given
        return tables._replace(unit_ids=ngram.unit_ids(units), unknown_shift=shift)
    return tables._replace(lexicon=lexicon_of(ngram), unknown_shift=-tables.unknown_penalty - given)
