"""Builds the search that a method names, from the graphs that a model has."""

import math
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from harken.errors import HarkenError
from harken.runtime.attention_scorers import SpellerSteps, TransformerSteps
from harken.runtime.backend import Backend
from harken.runtime.method_table import METHODS, Method
from harken.runtime.scorers import DecoderRescorer, run_framewise
from harken.runtime.search_options import DECODER_LM_WEIGHT, SearchOptions
from harken.runtime.transducer_scorer import TransducerGraphs
from harken.search.base import Floats, Hypothesis, Search, Token
from harken.search.ctc_greedy import CtcGreedy
from harken.search.hotwords import Hotwords
from harken.search.scorers import AttentionScorer, CtcScorer
from harken.search.transducer_greedy import TransducerGreedy
from harken.search.two_pass import Rescoring, TwoPass
from harken.text.units import BLANK

if TYPE_CHECKING:
    from harken.search.fusion import Fusion

# The builders import their searches, so that only those that use Numba wait for it to load.


class NoFirstPass:
    """For a model whose only head needs the whole utterance: there is no partial text."""

    def start(self, hotwords: Hotwords | None = None) -> None:
        return None

    def advance(self, states: Sequence[None], frames: Sequence[Floats]) -> None:
        pass

    def partial(self, state: None) -> list[Token]:
        return []

    def finish(self, states: Sequence[None]) -> list[list[Hypothesis]]:
        return [[Hypothesis([], 0.0)] for _ in states]


def ctc_scorer(backend: Backend, blank_penalty: float = 0.0) -> CtcScorer:
    backend.prepare("ctc")
    if not blank_penalty:
        return partial(run_framewise, backend, "ctc")
    penalties = np.zeros(len(backend.units), np.float32)
    penalties[BLANK] = blank_penalty
    return lambda frames: [rows - penalties for rows in run_framewise(backend, "ctc", frames)]


def ctc_greedy(backend: Backend, options: SearchOptions) -> Search[Any]:
    refuse_fusion(options)
    return CtcGreedy(ctc_scorer(backend, options.blank_penalty))


def rnnt_greedy(backend: Backend, options: SearchOptions) -> Search[Any]:
    refuse_fusion(options)
    max_symbols = 1 if backend.spec.monotonic else options.max_symbols
    return TransducerGreedy(TransducerGraphs(backend, options.blank_penalty), max_symbols)


def refuse_fusion(options: SearchOptions) -> None:
    """The model's own language model is passed over, but never one that the user asked for."""
    if asked := options.fused():
        raise HarkenError(
            f"--{asked[0].replace('_', '-')} needs a beam search, and {options.method} is none; "
            "leave out --method"
        )


def fused(
    backend: Backend, options: SearchOptions, build: Callable[[Fusion], Search[Any]]
) -> Search[Any]:
    from harken.runtime.fusions import fusions_of
    from harken.search.second_lm import SecondLm

    first, second = fusions_of(backend, options)
    if second is None:
        return build(first)
    return SecondLm(build(first), second, 1.0 if first.lm is None else options.rescore_lm_weight)


def ctc_beam(backend: Backend, options: SearchOptions) -> Search[Any]:
    from harken.search.ctc_beam import CtcBeam

    scorer = ctc_scorer(backend, options.blank_penalty)
    return fused(backend, options, partial(CtcBeam.of_width, scorer, options.beam))


def rnnt_beam(backend: Backend, options: SearchOptions) -> Search[Any]:
    from harken.search.transducer_beam import TransducerBeam

    scorer = TransducerGraphs(backend, options.blank_penalty)
    settings = scorer, options.beam, options.max_symbols, backend.spec.monotonic
    return fused(backend, options, lambda fusion: TransducerBeam(*settings, fusion=fusion))


def rescore(backend: Backend, options: SearchOptions) -> Search[Any]:
    rescorer = DecoderRescorer(backend, options.reverse_weight)
    backend.prepare(rescorer.graph)
    first = rnnt_beam if "joiner" in backend.spec.graphs else ctc_beam
    return Rescoring(first(backend, options), rescorer, options.ctc_weight, options.beam)


def attention_scorer(backend: Backend, options: SearchOptions) -> AttentionScorer:
    spells = "speller_step" in backend.spec.graphs
    for graph in (SpellerSteps if spells else TransformerSteps).GRAPHS:
        backend.prepare(graph)
    if not spells:
        if options.window_ms:
            raise HarkenError("--window-ms is for a speller; this model has a Transformer decoder")
        languages = backend.spec.languages
        language = languages.index(options.language) if options.language in languages else -1
        return partial(TransformerSteps, backend, language=language)
    window = math.ceil(options.window_ms / 1000 / backend.spec.encoder.frame_seconds)
    return partial(SpellerSteps, backend, window or None)


def attention(backend: Backend, options: SearchOptions) -> Search[Any]:
    from harken.search.attention_beam import AttentionBeam

    ctc = ctc_scorer(backend) if "ctc" in backend.spec.graphs else None
    second = partial(
        AttentionBeam,
        attention_scorer(backend, options),
        options.beam,
        ctc,
        options.joint_ctc_weight,
        options.length_exponent,
        options.coverage_weight,
        options.max_tokens_per_second * backend.spec.encoder.frame_seconds,
    )
    first: Search[Any] = CtcGreedy(ctc) if ctc else NoFirstPass()
    return fused(backend, options, lambda fusion: TwoPass(first, second(fusion)))


def methods_of(graphs: Collection[str]) -> list[Method]:
    return [name for name, method in METHODS.items() if all(s & set(graphs) for s in method.needs)]


def build_search(backend: Backend, options: SearchOptions) -> Search[Any]:
    available = methods_of(backend.spec.graphs)
    method = options.method or available[0]
    if method not in available:
        raise HarkenError(f"this model has no head for {method}; it has {', '.join(available)}")
    if not method.startswith("ctc") and "lm_weight" not in options.model_fields_set:
        options = options.model_copy(update={"lm_weight": DECODER_LM_WEIGHT})
    search = METHODS[method].build(backend, options)
    if method.endswith("greedy") or options.beam == 1:
        return search
    from harken.runtime.fusions import named_file
    from harken.search.confidence import Weighed

    return Weighed(search, backend.units, named_file(backend, options, "lm") is not None)
