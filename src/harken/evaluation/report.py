"""An assessment as one page that needs no other file, whatever the corpus's size."""

import itertools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from harken.audio import Clip
from harken.audio.encoding import encode
from harken.errors import HarkenError
from harken.evaluation import wording
from harken.evaluation.assessment import Assessment
from harken.evaluation.figures import Slice, rate_slice
from harken.evaluation.mistakes import most_unlike_rows, worst_rows
from harken.evaluation.scoring import opening
from harken.manifest import Utterance
from harken.metrics import ErrorCounts, aligned_words
from harken.pages import COLOURS, render
from harken.storage import atomically

WORST, MOST_UNLIKE, CONFUSIONS, SLICES, FAILURES = 20, 10, 15, 25, 20
EXCERPT_SECONDS, EXCERPT_WORDS = 30, 200
SAMPLE_RATE = 16000


class Plot(NamedTuple):
    field: str
    slices: list[Slice]
    ticks: list[float]


class Example(NamedTuple):
    utterance: Utterance
    seconds: float
    audio: bytes
    heard: list[tuple[ErrorCounts, list[tuple[str, str]]]]
    """For each model, its counts and the start of its alignment."""


def write_report(path: Path, assessment: Assessment, data: object) -> None:
    evaluations, rows = assessment.evaluations, assessment.rows
    unlike = most_unlike_rows(evaluations, rows, MOST_UNLIKE)
    figures = [list(wording.figures(assessment, scores)) for scores in assessment.scores]
    values = {
        "data": data,
        "assessment": assessment,
        "wording": wording,
        "figures": {
            name: [next((f[1:] for f in own if f[0] == name), ("", "")) for own in figures]
            for name, _, _ in itertools.chain(*figures)
        },
        "plots": [_plot(field, assessment) for field in assessment.slices],
        "confusions": [scores.mistakes.commonest(CONFUSIONS) for scores in assessment.scores],
        "worst": [_example(assessment, row) for row in worst_rows(evaluations, rows, WORST)],
        "unlike": [_example(assessment, row) for row in unlike],
        "colours": COLOURS,
        "limits": {"seconds": EXCERPT_SECONDS, "words": EXCERPT_WORDS, "failures": FAILURES},
    }
    page = render("evaluation/report.html", values)
    with atomically(path) as partial:
        partial.write_text(page, encoding="utf-8")


def _plot(field: str, assessment: Assessment) -> Plot:
    slices = assessment.slices[field]
    if len(slices) > SLICES:
        rest = np.concatenate([each.rows for each in slices[SLICES - 1 :]])
        label = f"the other {len(slices) - SLICES + 1:,}"
        slices = [*slices[: SLICES - 1], rate_slice(label, rest, assessment.evaluations)]
    return Plot(field, slices, _ticks(slices))


def _ticks(slices: Sequence[Slice]) -> list[float]:
    rates = [rate for each in slices for rate in each.rates]
    highest = max(rate.counts.wer for rate in rates)
    # One vague interval is cut off, rather than left to flatten every bar.
    reach = max((rate.interval[1] for rate in rates if rate.interval), default=0)
    highest = max(highest, min(reach, 1.5 * highest), 1)
    power = 10.0 ** math.floor(math.log10(highest / 6))
    step = next(power * size for size in (1, 2, 5, 10) if 6 * power * size >= highest)
    return [step * index for index in range(math.ceil(highest / step) + 1)]


def _example(assessment: Assessment, row: int) -> Example:
    heard = [
        (
            each.counts_of(np.array([row])),
            list(itertools.islice(aligned_words(*each.texts[row]), EXCERPT_WORDS + 1)),
        )
        for each in assessment.evaluations
    ]
    utterance = assessment.utterances[row]
    return Example(utterance, assessment.seconds[row], _excerpt(utterance.clip), heard)


def _excerpt(clip: Clip) -> bytes:
    try:
        samples = opening(clip, EXCERPT_SECONDS).read(SAMPLE_RATE)
    except HarkenError:  # It has gone since it was decoded, which must not cost the whole page.
        return b""
    return encode(samples, SAMPLE_RATE, "mp3") if len(samples) else b""  # Every browser plays it.
