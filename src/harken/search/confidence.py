"""The last step of a beam search: one hypothesis for each text, and how sure each word is."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from operator import itemgetter

from rapidfuzz.distance import Levenshtein

from harken.search.base import Floats, Hypothesis, Search, Token, as_token
from harken.search.hotwords import Hotwords
from harken.search.spelling import folded, word_spans
from harken.text.scripts import PUNCTUATION, WORD
from harken.text.units import Units

# Scores are overconfident, so their differences are divided by this.
TEMPERATURE = 2.0
# How much of a word's confidence its units' own probability can take away. Where a language model
# has put a word right, that probability is low and the word is good all the same.
DOUBT, DOUBT_WITH_LM = 1.0, 0.1
AGREEMENT_POWER = 0.7
# But a language model can make words of noise, too. So much is lost if a segment's units have a
# mean probability of 0, and nothing from the second figure on.
NOISE_DOUBT, CLEAR = 0.5, 0.8


@dataclass(frozen=True)
class Weighed[State]:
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
            spelt = self.units.spellings(map(itemgetter(0), hypothesis.tokens))
            by_text.setdefault(" ".join("".join(spelt).split()), hypothesis)
        (text, best), *others = by_text.items()
        words = _bare_words(text)
        odds = [1.0] * len(words)
        for text, other in others:
            weight = math.exp((other.score - best.score) / TEMPERATURE)
            for kind, place, *_ in Levenshtein.editops(words, _bare_words(text)).as_list():
                if kind != "insert":
                    odds[place] += weight
        if not words:
            return list(by_text.values())
        doubt = DOUBT_WITH_LM if self.has_lm else DOUBT
        units, frames, probabilities = zip(*best.tokens, strict=True)
        confidences, clarity = list(probabilities), 1.0
        if self.has_lm:
            clarity -= NOISE_DOUBT * max(1 - sum(probabilities) / len(units) / CLEAR, 0)
        spans = word_spans(self.units.spellings(units))
        for (_, first, stop), against in zip(spans, odds, strict=True):
            heard = math.prod(probabilities[first:stop])
            confidence = clarity * (1 - doubt * (1 - heard)) / against**AGREEMENT_POWER
            confidences[first:stop] = [confidence] * (stop - first)
        tokens = list(map(as_token, zip(units, frames, confidences, strict=True)))
        return [Hypothesis(tokens, best.score, best.fused), *(other for _, other in others)]


def _bare_words(text: str) -> list[str]:
    """Hypotheses that differ only in case and punctuation agree."""
    if text.isascii() and not PUNCTUATION.search(text):
        return text.lower().split()
    return [folded(word).strip() for word in WORD.findall(text)]
