"""The last step of a beam search: one hypothesis for each text, and how sure each word is."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic

from rapidfuzz.distance import Levenshtein

from harken.search.base import Floats, Hypothesis, Search, State, Token
from harken.search.hotwords import Hotwords
from harken.search.spelling import folded, word_spans
from harken.text.scripts import WORD
from harken.text.units import Units

# Scores are overconfident, so their differences are divided by this.
TEMPERATURE = 2.0
# How much of a word's confidence its units' own probability can take away. Where a language model
# has put a word right, that probability is low and the word is good all the same.
DOUBT, DOUBT_WITH_LM = 1.0, 0.1
AGREEMENT_POWER = 0.7


@dataclass(frozen=True)
class Weighed(Generic[State]):
    search: Search[State]
    units: Units
    has_lm: bool

    def start(self, hotwords: Hotwords | None = None) -> State:
        return self.search.start(hotwords)

    def advance(self, states: Sequence[State], frames: Sequence[Floats]) -> None:
        self.search.advance(states, frames)

    def partial(self, state: State) -> list[Token]:
        return self.search.partial(state)

    def finish(self, states: Sequence[State]) -> list[list[Hypothesis]]:
        return [self._weigh(n_best) for n_best in self.search.finish(states)]

    def _weigh(self, n_best: list[Hypothesis]) -> list[Hypothesis]:
        by_text: dict[str, Hypothesis] = {}
        for hypothesis in n_best:
            by_text.setdefault(self.units.decode(hypothesis.units), hypothesis)
        best, *others = by_text.values()
        spans = [s for s in word_spans(self.units.spellings(best.units)) if _bare(s.word)]
        words = [_bare(span.word) for span in spans]
        odds = [1.0] * len(words)
        for text, other in list(by_text.items())[1:]:
            rival = [bare for word in WORD.findall(text) if (bare := _bare(word))]
            for kind, place, _ in Levenshtein.editops(words, rival).as_list():
                if kind != "insert":
                    odds[place] += math.exp((other.score - best.score) / TEMPERATURE)
        doubt, tokens = DOUBT_WITH_LM if self.has_lm else DOUBT, list(best.tokens)
        for (_, first, stop), against in zip(spans, odds, strict=True):
            own = best.tokens[first:stop]
            heard = math.prod(token.probability for token in own)
            confidence = (1 - doubt * (1 - heard)) / against**AGREEMENT_POWER
            tokens[first:stop] = [Token(unit, frame, confidence) for unit, frame, _ in own]
        return [best._replace(tokens=tokens), *others]


def _bare(word: str) -> str:
    """Hypotheses that differ only in case and punctuation agree."""
    return word if word.isalpha() and word.islower() else folded(word).strip()
