"""The whole sweep: weights and beam on replayed encoder outputs, then chunk sizes."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from harken.bundle import ModelSpec
from harken.errors import HarkenError
from harken.evaluation.assessment import own_aligner, warm_up
from harken.evaluation.latency import Latency, live_chunk, live_latency, live_sample
from harken.evaluation.scoring import Evaluation
from harken.evaluation.tuning.choice import choose
from harken.evaluation.tuning.knobs import (
    LANGUAGE_MODELS,
    LM_WEIGHTS,
    SECOND_LM_SHARE,
    Changes,
    has_beam,
    in_effect,
    knobs_in_use,
)
from harken.evaluation.tuning.replay import ReplayBackend
from harken.evaluation.tuning.store import merged
from harken.evaluation.tuning.trials import Trial, Trials
from harken.manifest import Utterance
from harken.progress import OnProgress, quietly
from harken.runtime.backend import Backend
from harken.runtime.options import DecodingOptions
from harken.runtime.search_options import SearchOptions

CHUNKS_MS = (160, 320, 640, 1280, 0)
LIVE_UTTERANCES = 10
# Hotwords belong to one use of a model, rather than to the model.
STORED = [name for name in SearchOptions.model_fields if not name.startswith("hotword")]


class ChunkTrial(NamedTuple):
    chunk_ms: int
    trial: Trial
    latency: Latency


@dataclass
class Sweep:
    first: Evaluation
    trials: list[Trial]
    """The first is the model as it was, with the options that were held fixed."""
    chosen: Trial
    chunks: list[ChunkTrial]
    live_chunk_ms: int
    settings: Changes
    """What to store."""


def sweep(
    backend: Backend,
    options: DecodingOptions,
    utterances: Sequence[Utterance],
    max_delay_ms: int | None = None,
    on_progress: OnProgress = quietly,
) -> Sweep:
    """The options that were given are not swept."""
    given = options.model_dump(exclude_unset=True, exclude_none=True)
    offered = {name: given[name] for name in LANGUAGE_MODELS if name in options.fused()}
    if offered:  # The weights that come with a language model go with it, if it goes.
        offered |= {name: given[name] for name in (*LM_WEIGHTS, SECOND_LM_SHARE) if name in given}
    fixed = {name: value for name, value in given.items() if name not in offered}
    start = options.over(backend.spec.decoding)
    knobs = [name for name in knobs_in_use(backend.spec, start) if name not in given]
    with tempfile.TemporaryFile() as file:
        trials = Trials(backend, ReplayBackend(backend, file), fixed, utterances, on_progress)
        if not trials.first.counts.words:
            raise HarkenError("the transcripts have no words to tune on")
        sweeps_beam = has_beam(backend.spec, start) and "beam" not in given
        chosen = choose(trials, offered, knobs, sweeps_beam)
    sizes = CHUNKS_MS if backend.spec.encoder.streams else (0,)
    sizes = (given["chunk_ms"],) if "chunk_ms" in given else sizes
    chunks = [_try_chunk(trials, chosen, chunk_ms, on_progress) for chunk_ms in sizes]
    settings = _settings(backend.spec, fixed, chosen)
    live_chunk_ms = live_chunk(trials.recognizer(chosen.changes))
    if max_delay_ms is not None and (within := _best_within(chunks, max_delay_ms)):
        settings["chunk_ms"] = live_chunk_ms = within.chunk_ms
    return Sweep(trials.first, trials.done, chosen, chunks, live_chunk_ms, settings)


def _settings(spec: ModelSpec, fixed: Changes, chosen: Trial) -> dict[str, Any]:
    """With these stored, the model decodes as the chosen trial did."""
    settings = {name: value for name, value in fixed.items() if name in STORED} | {**chosen.changes}
    tuned = spec.model_copy(update={"decoding": merged(spec.decoding, settings)})
    later = in_effect(tuned, {name: value for name, value in fixed.items() if name not in STORED})
    # One option can move another when it is given, as a language model brings a beam search.
    for name in STORED:
        value = getattr(chosen.options, name)
        if name not in LANGUAGE_MODELS and value != getattr(later, name):
            settings[name] = value
    return settings


def _try_chunk(trials: Trials, chosen: Trial, chunk_ms: int, on_progress: OnProgress) -> ChunkTrial:
    changes = {**chosen.changes, "chunk_ms": chunk_ms}
    trial = chosen if chunk_ms == (chosen.options.chunk_ms or 0) else trials.afresh(changes)
    recognizer, sample = trials.recognizer(changes), live_sample(trials.first, LIVE_UTTERANCES)
    warm_up(recognizer, sample)
    latency = live_latency(recognizer, sample, own_aligner([recognizer]), on_progress)
    return ChunkTrial(chunk_ms, trial, latency)


def _best_within(chunks: Sequence[ChunkTrial], max_delay_ms: int) -> ChunkTrial | None:
    """Of equally good ones, the longest costs least."""
    soon = [
        c for c in chunks if c.latency.emission and 1000 * c.latency.emission.median <= max_delay_ms
    ]
    return min(reversed(soon), key=lambda chunk: chunk.trial.wer, default=None)
