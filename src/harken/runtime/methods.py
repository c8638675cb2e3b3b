"""Builds the search that a method names, from the graphs that a model has."""

import math
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any, NamedTuple

from harken.errors import HarkenError
from harken.runtime.attention_scorers import SpellerSteps, TransformerSteps
from harken.runtime.backend import Backend
from harken.runtime.scorers import DecoderRescorer, run_framewise
from harken.runtime.search_options import Method, SearchOptions
from harken.runtime.transducer_scorer import TransducerGraphs
from harken.search.base import Floats, Hypothesis, Search, Token
from harken.search.ctc_greedy import CtcGreedy
from harken.search.hotwords import Hotwords
from harken.search.scorers import AttentionScorer, CtcScorer
from harken.search.transducer_greedy import TransducerGreedy
from harken.search.two_pass import NBestSearch, TwoPass, rescoring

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


def ctc_scorer(backend: Backend) -> CtcScorer:
    backend.prepare("ctc")
    return partial(run_framewise, backend, "ctc")


def _ctc_greedy(backend: Backend, options: SearchOptions) -> Search[Any]:
    return CtcGreedy(ctc_scorer(backend))


def _ctc_beam(backend: Backend, options: SearchOptions) -> NBestSearch[Any]:
    from harken.search.ctc_beam import CtcBeam

    return CtcBeam(ctc_scorer(backend), options.beam)


def _rnnt_greedy(backend: Backend, options: SearchOptions) -> Search[Any]:
    max_symbols = 1 if backend.spec.monotonic else options.max_symbols
    return TransducerGreedy(TransducerGraphs(backend, options.blank_penalty), max_symbols)


def _rnnt_beam(backend: Backend, options: SearchOptions) -> NBestSearch[Any]:
    from harken.search.transducer_beam import TransducerBeam

    scorer = TransducerGraphs(backend, options.blank_penalty)
    return TransducerBeam(scorer, options.beam, options.max_symbols, backend.spec.monotonic)


def _rescore(backend: Backend, options: SearchOptions) -> Search[Any]:
    rescorer = DecoderRescorer(backend, options.reverse_weight)
    backend.prepare(rescorer.graph)
    first = _rnnt_beam if "joiner" in backend.spec.graphs else _ctc_beam
    return rescoring(first(backend, options), rescorer, options.ctc_weight)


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


def _attention(backend: Backend, options: SearchOptions) -> Search[Any]:
    from harken.search.attention_beam import AttentionBeam

    ctc = ctc_scorer(backend) if "ctc" in backend.spec.graphs else None
    second = AttentionBeam(
        attention_scorer(backend, options),
        options.beam,
        ctc,
        options.joint_ctc_weight,
        options.length_exponent,
        options.coverage_weight,
        options.max_tokens_per_second * backend.spec.encoder.frame_seconds,
    )
    first: Search[Any] = CtcGreedy(ctc) if ctc else NoFirstPass()
    return TwoPass(first, second)


class Builder(NamedTuple):
    needs: list[set[str]]
    """A model must have one graph of each set."""
    build: Callable[[Backend, SearchOptions], Search[Any]]


# Best first.
METHODS: dict[Method, Builder] = {
    "rescore": Builder([{"ctc", "joiner"}, {"rescore", "rescore_both"}], _rescore),
    "rnnt-beam": Builder([{"joiner"}], _rnnt_beam),
    "rnnt-greedy": Builder([{"joiner"}], _rnnt_greedy),
    "attention": Builder([{"decoder_step", "speller_step"}], _attention),
    "ctc-beam": Builder([{"ctc"}], _ctc_beam),
    "ctc-greedy": Builder([{"ctc"}], _ctc_greedy),
}


def methods_of(graphs: Collection[str]) -> list[Method]:
    return [name for name, method in METHODS.items() if all(s & set(graphs) for s in method.needs)]


def build_search(backend: Backend, options: SearchOptions) -> Search[Any]:
    available = methods_of(backend.spec.graphs)
    method = options.method or available[0]
    if method not in available:
        raise HarkenError(f"this model has no head for {method}; it has {', '.join(available)}")
    return METHODS[method].build(backend, options)
