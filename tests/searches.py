"""A model of each family that hears a script, for testing what is fused into its search."""

from functools import partial

import numpy as np

from harken.search.attention_beam import AttentionBeam
from harken.search.confidence import Weighed
from harken.search.ctc_beam import CtcBeam
from harken.search.ctc_greedy import CtcGreedy
from harken.search.fusion import Fusion, Weights
from harken.search.hotwords import compile_hotwords
from harken.search.scorers import NextTokens, Prediction
from harken.search.transducer_beam import TransducerBeam
from harken.search.two_pass import Rescoring, TwoPass
from harken.text.normaliser import TextNormaliser
from harken.text.units import BLANK, BOUNDARY, SPECIAL_SYMBOLS, Units

FAMILIES = ["ctc", "transducer", "attention", "rescore"]
LETTERS = Units(
    kind="char",
    symbols=(
        *SPECIAL_SYMBOLS,
        *"\u2581abcdefghijklmnopqrstuvwxyz\u5317\u4eac\u5927\u5b66\u751f\u6d3b\u80cc\u666f",
        *["\u2581c", "\u2581ca", "at", "\u2581the"],  # So that words have several spellings.
    ),
    normaliser=TextNormaliser(),
)
BYTES = Units(
    kind="bytes", symbols=(*SPECIAL_SYMBOLS, *map(chr, range(256)), " Cat", " cap", " The")
)


def heard(script, units=LETTERS):
    """Log-probabilities, a frame for each unit and a blank after it.

    `script` holds texts, and mappings from the symbols that a frame may be to their probability.
    """
    rows = []
    for part in script:
        for choices in [{c: 1} for c in part] if isinstance(part, str) else [part]:
            row = np.full((2, len(units)), 1e-30)
            for symbol, probability in choices.items():
                symbol = symbol if units.kind == "bytes" else symbol.replace(" ", "\u2581")
                row[0, units.symbols.index(symbol)] = probability
            row[1, BLANK] = 1
            rows.append(row)
    return np.log(np.concatenate(rows)).astype(np.float32)


class Joiner:
    """With one label a frame and no memory, a transducer reads the frames as CTC does."""

    first = Prediction(np.zeros(1), np.zeros(1))
    project = list

    def predict(self, histories, units):
        return list(histories)

    def join(self, frames, predictions):
        return frames


class Decoder:
    """Reads the frames that are not blank, one a step."""

    def __init__(self, frames):
        self.utterances, self.width, self.frame = list(frames), max(map(len, frames)), -2

    def __call__(self, streams, parents, tokens):
        self.utterances, self.frame = [self.utterances[s] for s in streams], self.frame + 2
        end = np.where(np.arange(self.utterances[0].shape[1]) == BOUNDARY, 0, -69)
        rows = np.array([u[self.frame] if self.frame < len(u) else end for u in self.utterances])
        attention = np.eye(1, self.width, self.frame) * np.ones((*tokens.shape, 1))
        return NextTokens(rows[:, None].repeat(tokens.shape[1], axis=1), attention)


def _rescorer(frames, n_bests):
    return [
        np.array([rows[::2][range(len(s)), s].sum() for s in sentences])
        for rows, sentences in zip(frames, n_bests, strict=True)
    ]


def search_of(family, lm=None, units=LETTERS, beam=8, weights=(1.0, 0.0, 12.0, 1.0)):
    fusion = Fusion.of(units, lm, Weights(*weights))
    ctc = partial(CtcBeam, list, beam, fusion=fusion)
    search = {
        "ctc": ctc(),
        "transducer": TransducerBeam(Joiner(), beam, 1, True, 12, fusion),
        "attention": TwoPass(CtcGreedy(list), AttentionBeam(Decoder, beam, fusion=fusion)),
        "rescore": Rescoring(ctc(), _rescorer, 0.5, beam),
    }[family]
    return Weighed(search, units, lm is not None)


def n_best_of(search, log_probs, hotwords=None, cut=1):
    state = search.start(None if hotwords is None else compile_hotwords(hotwords, search.units))
    for piece in np.split(log_probs, [cut]):
        search.advance([state], [piece])
    return search.finish([state])[0]


def text_of(search, script, hotwords=None):
    return search.units.decode(n_best_of(search, heard(script, search.units), hotwords)[0].units)
