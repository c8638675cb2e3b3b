"""Collects each head's outputs for one utterance."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from harken.errors import HarkenError
from harken.manifest import Utterance
from harken.model.run import Run
from harken.model.torch_backend import TorchBackend
from harken.nn.features import FilterBank
from harken.runtime.aligner import encode_whole
from harken.runtime.backend import Backend
from harken.runtime.methods import attention_scorer, ctc_scorer, methods_of
from harken.runtime.options import DecodingOptions
from harken.runtime.recognizer import Recognizer
from harken.runtime.transducer_scorer import TransducerGraphs
from harken.search.base import Floats, Token
from harken.search.scorers import AttentionScorer, NextTokens
from harken.text.units import BOUNDARY

# The picture is unreadable beyond this, and the transducer's outputs grow with frames times units.
MAX_SECONDS = 120


class Inspection(NamedTuple):
    reference: str
    hypothesis: str
    tokens: list[Token]
    arrays: dict[str, Floats]
    """`log_mels`, and as far as the model has the heads, `ctc`, `transducer`, `decoder` (all
    log-probabilities, with units last) and `attention` (tokens, frames)."""


def inspect_utterance(
    run: Run, utterance: Utterance, options: DecodingOptions | None = None
) -> Inspection:
    if utterance.clip.seconds() > MAX_SECONDS:
        raise HarkenError(f"{utterance.wav}: too long to draw; the limit is {MAX_SECONDS} s")
    backend = TorchBackend(run)
    samples = utterance.clip.read(backend.spec.encoder.sample_rate)
    frames = encode_whole(backend, samples, utterance.speaker)
    shown = run.model.config.features
    bank = FilterBank(
        shown.model_copy(update={"kind": "fbank"}) if shown.kind == "waveform" else shown
    )
    log_mels, _ = bank(torch.from_numpy(samples)[None], torch.tensor([len(samples)]))

    def decode(options: DecodingOptions | None) -> tuple[str, list[Token]]:
        result = Recognizer(backend, options).transcribe(utterance.clip, speaker=utterance.speaker)
        return result.text, list(result.tokens)

    text, tokens = decode(options)
    arrays, methods = {"log_mels": log_mels[0].numpy()}, methods_of(backend.spec.graphs)
    if "ctc-greedy" in methods:
        arrays["ctc"] = ctc_scorer(backend)([frames])[0]
    if "rnnt-beam" in methods:
        path = decode(DecodingOptions(method="rnnt-greedy" if options else "rnnt-beam"))[1]
        arrays["transducer"] = _along_path(backend, frames, path)
    if "attention" in methods:
        scorer = attention_scorer(backend, run.decoding)
        arrays["decoder"], arrays["attention"] = read_along(
            scorer, frames, [t.unit for t in tokens]
        )
    return Inspection(utterance.txt, text, tokens, arrays)


def read_along(scorer: AttentionScorer, frames: Floats, units: Sequence[int]) -> NextTokens:
    """The decoder's outputs, (units + 1, ...), as it is led through a known text."""
    step, zero = scorer([frames]), np.zeros((1, 1), np.int64)
    steps = [step(zero[0], zero, zero + unit) for unit in (BOUNDARY, *units)]
    return NextTokens(*(np.stack(arrays)[:, 0, 0] for arrays in zip(*steps, strict=True)))


def _along_path(backend: Backend, frames: Floats, tokens: Sequence[Token]) -> Floats:
    """(frames, units): the joiner on each frame, given the tokens of the frames before it."""
    scorer = TransducerGraphs(backend, blank_penalty=0)
    predictions = [scorer.first]
    for token in tokens:
        predictions += scorer.predict(predictions[-1:], [token.unit])
    emitted = np.searchsorted([token.frame for token in tokens], np.arange(len(frames)))
    outputs = np.array([prediction.output for prediction in predictions])
    return scorer.join(scorer.project([frames])[0], outputs[emitted])
