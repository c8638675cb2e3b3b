"""Scores a recognizer on transcribed audio."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from operator import attrgetter

import numpy as np
from numpy.typing import NDArray

from harken.audio import Clip
from harken.errors import HarkenError
from harken.manifest import Utterance
from harken.metrics import ErrorCounts
from harken.runtime.recognizer import Recognizer
from harken.runtime.result import Result
from harken.search.base import Integers
from harken.text.normaliser import TextConfig, TextNormaliser

COLUMNS = [each.name for each in fields(ErrorCounts)]
Normalise = Callable[[str], str]


@dataclass
class Evaluation:
    """`texts`, `table` and `seconds` have a row for each utterance, readable or not."""

    utterances: Sequence[Utterance]
    texts: list[tuple[str, str]]
    """The reference and the hypothesis, normalised. An unreadable one's hypothesis is empty."""
    table: Integers
    """(utterances, the fields of `ErrorCounts`)"""
    seconds: NDArray[np.float64]
    """NaN for an unreadable one."""
    results: list[tuple[Utterance, Result]]
    failures: list[HarkenError]
    """Why utterances could not be read. They are not in `counts`."""
    wall_seconds: float

    @property
    def readable(self) -> Integers:
        return np.flatnonzero(~np.isnan(self.seconds))

    @property
    def counts(self) -> ErrorCounts:
        return self.counts_of(self.readable)

    @property
    def audio_seconds(self) -> float:
        return float(np.nansum(self.seconds))

    @property
    def rtf(self) -> float:
        """Time taken per second of audio, from the file to the text."""
        return self.wall_seconds / self.audio_seconds if self.audio_seconds else 0.0

    def counts_of(self, rows: Integers) -> ErrorCounts:
        return ErrorCounts(*self.table[rows].sum(axis=0).tolist())

    def each(self, count: str, rows: Integers) -> Integers:
        """One of the counts of `ErrorCounts`, such as `word_errors`, for each of the rows."""
        column: Integers = getattr(ErrorCounts(*self.table[rows].T), count)
        return column


def scoring_normaliser(
    recognizers: Sequence[Recognizer], utterances: Sequence[Utterance]
) -> TextNormaliser:
    """One for the references and for every model's text, whichever model comes first."""
    own = [recognizer.backend.units.normaliser for recognizer in recognizers]
    # A verbatim model may write 42 where the reference spells it out.
    if all(each == own[0] and not each.verbatim for each in own):
        # Only with the language is a Turkish capital I lowered rightly.
        return own[0].model_copy(update={"case": "lower"})
    languages = {each.language for each in own if not each.verbatim}
    config = TextConfig(language=languages.pop() if len(languages) == 1 else None)
    learnt = TextNormaliser.for_corpus((utterance.txt for utterance in utterances), config)
    labels = {label for each in (learnt, *own) for label in each.labels}
    return TextNormaliser(language=learnt.language, labels=tuple(sorted(labels)))


def evaluate(
    recognizer: Recognizer,
    utterances: Sequence[Utterance],
    on_utterance: Callable[[], object] = lambda: None,
    normalise: Normalise | None = None,
    keep_results: bool = True,
) -> Evaluation:
    """Without `keep_results`, `results` stays empty, which saves most of the memory."""
    normalise = normalise or scoring_normaliser([recognizer], utterances)
    heard, seconds, kept, failures = [], [], [], []
    started = time.perf_counter()
    results = recognizer.transcribe_many(
        (u.clip for u in utterances), (u.speaker for u in utterances)
    )
    for utterance, result in zip(utterances, results, strict=True):
        if isinstance(result, HarkenError):
            failures.append(HarkenError(*result.args))  # Its traceback would keep the stream alive.
            heard.append("")
            seconds.append(np.nan)
        else:
            heard.append(result.text)
            seconds.append(result.duration)
            if keep_results:
                kept.append((utterance, result))
        on_utterance()
    wall_seconds = time.perf_counter() - started
    if failures and len(failures) == len(utterances):
        raise failures[0]
    texts = [(normalise(u.txt), normalise(text)) for u, text in zip(utterances, heard, strict=True)]
    table = np.array([_row(*pair) for pair in texts], np.int64).reshape(-1, len(COLUMNS))
    return Evaluation(utterances, texts, table, np.array(seconds), kept, failures, wall_seconds)


def evenly_spaced(utterances: Sequence[Utterance], count: int) -> list[Utterance]:
    """At most `count`, from all over the list, since lists are often in order of speaker."""
    count = min(count, len(utterances))
    return [utterances[(2 * step + 1) * len(utterances) // (2 * count)] for step in range(count)]


def opening(clip: Clip, seconds: float) -> Clip:
    return replace(clip, end=min(clip.start + seconds, clip.end or np.inf))


def _row(reference: str, hypothesis: str) -> tuple[int, ...]:
    counts = ErrorCounts()
    counts.add(reference, hypothesis)
    return tuple(attrgetter(*COLUMNS)(counts))
