"""Scores a recognizer on transcribed audio."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from harken.errors import HarkenError
from harken.manifest import Utterance
from harken.metrics import ErrorCounts, word_delays
from harken.runtime.backend import Backend
from harken.runtime.recognizer import Recognizer
from harken.runtime.result import Result
from harken.text.normaliser import TextNormaliser


@dataclass
class Evaluation:
    counts: ErrorCounts = field(default_factory=ErrorCounts)
    results: list[tuple[Utterance, Result]] = field(default_factory=list)
    failures: list[HarkenError] = field(default_factory=list)
    """Utterances that could not be read. They are not in the counts."""
    audio_seconds: float = 0.0
    wall_seconds: float = 0.0

    @property
    def rtf(self) -> float:
        """Time taken per second of audio, from the file to the text."""
        return self.wall_seconds / self.audio_seconds if self.audio_seconds else 0.0

    def summary(self) -> dict[str, float]:
        return {
            "wer": round(self.counts.wer, 3),
            "cer": round(self.counts.cer, 3),
            "utterances": self.counts.utterances,
            "words": self.counts.words,
            "word_errors": self.counts.word_errors,
            "unreadable": len(self.failures),
            "seconds": round(self.audio_seconds, 3),
            "rtf": round(self.rtf, 6),
        }


def evaluate(
    recognizer: Recognizer,
    utterances: Sequence[Utterance],
    on_utterance: Callable[[], object] = lambda: None,
) -> Evaluation:
    evaluation = Evaluation()
    normalise = recognizer.backend.units.normaliser
    if normalise.verbatim:  # Such a model may write 42 where the reference spells it out.
        normalise = TextNormaliser.for_corpus(utterance.txt for utterance in utterances)
    started = time.perf_counter()
    results = recognizer.transcribe_many(
        (u.clip for u in utterances), (u.speaker for u in utterances)
    )
    for utterance, result in zip(utterances, results, strict=True):
        if isinstance(result, HarkenError):
            evaluation.failures.append(result)
        else:
            evaluation.counts.add(normalise(utterance.txt), normalise(result.text))
            evaluation.results.append((utterance, result))
            evaluation.audio_seconds += result.duration
        on_utterance()
    evaluation.wall_seconds = time.perf_counter() - started
    if not evaluation.results and evaluation.failures:
        raise evaluation.failures[0]
    return evaluation


def emission_delay(evaluation: Evaluation, aligner: Backend) -> float | None:
    """Mean seconds by which right words came out after the aligner's full-context CTC puts them.

    It leaves out the wait for a chunk to fill, which does not depend on the model.
    """
    from harken.runtime.aligner import align

    delays = []
    for utterance, result in evaluation.results:
        samples = utterance.clip.read(aligner.spec.encoder.sample_rate)
        aligned = [(word.word, word.end) for word in align(aligner, samples, utterance.txt)]
        delays += word_delays(aligned, [(word.word, word.end) for word in result.words])
    return sum(delays) / len(delays) if delays else None
