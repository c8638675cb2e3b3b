"""How late a live stream's words and final text come."""

import logging
import math
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from harken.audio import Samples
from harken.audio.activity import MARGIN_SECONDS, speech_span
from harken.evaluation.scoring import Evaluation, evenly_spaced
from harken.manifest import Utterance
from harken.metrics import matching_places, scored_words, word_delays
from harken.progress import OnProgress, quietly
from harken.runtime.backend import Backend
from harken.runtime.options import LIVE_CHUNK_MS, LIVE_ENDPOINT_MS
from harken.runtime.recognizer import Recognizer
from harken.runtime.result import Result
from harken.runtime.words import Word

logger = logging.getLogger(__name__)

PACKET_SECONDS = 0.02
SILENCE_SECONDS = 3
"""The microphone stays open after an utterance, this long past a chunk and an endpoint's pause."""
LONGEST_SECONDS = 60
LONGEST_ALIGNED_SECONDS = 600
"""Forced alignment takes memory for every frame and unit: gigabytes for an hour."""

Clock = Callable[[], float]


class Percentiles(NamedTuple):
    """In seconds. Infinite where the event never came."""

    median: float
    p90: float


class Latency(NamedTuple):
    utterances: int
    emission: Percentiles | None
    """From the end of each right word until the text shows it for good."""
    final: Percentiles | None
    """From the end of speech until the endpoint has made all of the text final."""
    aligned: bool
    """Whether the words' ends come from an alignment, rather than from the model's own times."""


class _Update(NamedTuple):
    time: float
    result: Result


def emission_delay(evaluation: Evaluation, aligner: Backend) -> float | None:
    """Mean seconds by which right words came out after the aligner's full-context CTC puts them.

    It leaves out the wait for a chunk to fill, which does not depend on the model.
    """
    delays = []
    short = [pair for pair in evaluation.results if pair[1].duration <= LONGEST_ALIGNED_SECONDS]
    if long := len(evaluation.results) - len(short):
        message = "the mean delay leaves out utterances of over %d s; there are %d"
        logger.warning(message, LONGEST_ALIGNED_SECONDS, long)
    for utterance, result in short:
        delays += word_delays(_ends(_aligned(aligner, utterance)), _ends(result.words))
    return sum(delays) / len(delays) if delays else None


def live_chunk(recognizer: Recognizer) -> int:
    """In milliseconds."""
    if not recognizer.backend.spec.encoder.streams:
        return 0
    return LIVE_CHUNK_MS if recognizer.options.chunk_ms is None else recognizer.options.chunk_ms


def live_sample(evaluation: Evaluation, count: int) -> list[Utterance]:
    usable = np.flatnonzero(evaluation.seconds <= LONGEST_SECONDS).tolist()
    return evenly_spaced([evaluation.utterances[row] for row in usable], count)


def live_latency(
    recognizer: Recognizer,
    utterances: Sequence[Utterance],
    aligner: Backend | None,
    on_progress: OnProgress = quietly,
    clock: Clock = time.perf_counter,
) -> Latency:
    """Play each utterance to a stream of its own, in packets, as a microphone would."""
    rate = recognizer.backend.spec.encoder.sample_rate
    delays, own_delays, finals = [], [], []
    for done, utterance in enumerate(utterances):
        on_progress(done / len(utterances), "streaming")
        samples = utterance.clip.read(rate)
        updates = _play(recognizer, samples, utterance.speaker, clock)
        last = updates[-1].result
        if last.text:
            shown = _shown_for_good(updates)
            delays += word_delays(_ends(_aligned(aligner, utterance)), shown) if aligner else []
            own_delays += word_delays(_ends(last.words), shown)
            finals.append(_final_time(updates) - _end_of_speech(samples, rate))
    emission = _percentiles(delays or own_delays)
    return Latency(len(utterances), emission, _percentiles(finals), bool(delays))


def _play(
    recognizer: Recognizer, samples: Samples, speaker: str | None, clock: Clock
) -> list[_Update]:
    """Nothing sleeps. A packet's work starts once it has arrived and the last one's is done."""
    rate = recognizer.backend.spec.encoder.sample_rate
    pause_ms = recognizer.options.endpoint_ms or LIVE_ENDPOINT_MS
    silence = SILENCE_SECONDS + (live_chunk(recognizer) + pause_ms) / 1000
    audio, size = np.pad(samples, (0, round(silence * rate))), round(PACKET_SECONDS * rate)
    stream, now, updates = recognizer.open_stream(speaker), 0.0, []
    for first in range(0, len(audio), size):
        origin = clock() - max(now, (first + size) / rate)
        stream.accept(audio[first : first + size], rate)
        while recognizer.step([stream]):
            result = stream.result()
            updates.append(_Update(clock() - origin, result))
        now = clock() - origin
    stream.end()
    while recognizer.step([stream]):
        pass
    return [*updates, _Update(math.inf, stream.result())]


def _shown_for_good(updates: Sequence[_Update]) -> list[tuple[str, float]]:
    """Each word of the last text, and since when every text has had it."""
    words = scored_words(updates[-1].result.text)
    times, kept = [math.inf] * len(words), set(range(len(words)))
    for update in reversed(updates):
        shown = scored_words(update.result.text)
        # Against all of it, a word could be matched with its like, long before that is spoken.
        kept &= {place for place, _ in matching_places(words[: len(shown) + 1], shown)}
        for place in kept:
            times[place] = update.time
    return list(zip(words, times, strict=True))


def _final_time(updates: Sequence[_Update]) -> float:
    def final_texts(result: Result) -> list[str]:
        return [segment.text for segment in result.segments if segment.final and segment.text]

    whole = final_texts(updates[-1].result)
    return next(update.time for update in updates if final_texts(update.result) == whole)


def _end_of_speech(samples: Samples, rate: int) -> float:
    """By voice activity, so that it is the same for every model."""
    span = speech_span([(samples, rate)])
    return span[1] - MARGIN_SECONDS if span else len(samples) / rate


def _aligned(aligner: Backend, utterance: Utterance) -> list[Word]:
    from harken.runtime.aligner import align

    return align(aligner, utterance.clip.read(aligner.spec.encoder.sample_rate), utterance.txt)


def _ends(words: Sequence[Word]) -> list[tuple[str, float]]:
    return [(word.word, word.end) for word in words]


def _percentiles(seconds: Sequence[float]) -> Percentiles | None:
    if not seconds:
        return None
    return Percentiles(*np.quantile(seconds, [0.5, 0.9], method="inverted_cdf").tolist())
