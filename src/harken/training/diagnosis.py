"""The usual ways in which training fails. Each check returns a line with the cause and remedy."""

import math
import statistics
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from harken.data.batch import Example
from harken.search.base import Floats
from harken.text.units import UNKNOWN
from harken.training.checkpoints import Score

# A model of 5 M parameters suits an hour, 50 M a hundred hours, and 160 M a thousand.
PARAMETERS_FOR_AN_HOUR = 5e6
UNSEEN_SHARE = 0.05
# Every model starts on a plateau, emitting blanks. These are the shares of the run by which the
# loss, and then attention, should have left it; a long run gets this many steps past warm-up.
LEARNING_PROGRESS, ALIGNED_PROGRESS, LEARNING_STEPS = 0.4, 0.75, 5000
COLLAPSE_EMPTY_SHARE = 0.9
TREND_VALIDATIONS = 3
FLAT_FALL, FLAT_CER = 0.03, 60
FEW_EPOCHS = 10
OVERFIT_RISE, OVERFIT_FALL = 1.05, 0.5
EXPLOSION_FACTOR, EXPLOSION_STEPS = 10, 5
LOCKED_SHARE, DIAGONAL_CORRELATION = 0.5, 0.3
STARVED_SHARE = 0.25

SPELLINGS: dict[str, Callable[[str], bool]] = {
    "capitals": str.isupper,
    "digits": str.isdigit,
    "punctuation": lambda character: character in ",.?!\uff0c\u3002",
    "spaces": str.isspace,
    "non-ASCII letters": lambda character: character.isalpha() and not character.isascii(),
}


class Record(NamedTuple):
    """Of one validation."""

    training_loss: float
    score: Score


def too_large(parameters: int, hours: float) -> str | None:
    suitable = PARAMETERS_FOR_AN_HOUR * math.sqrt(max(hours, 1))
    if parameters <= suitable:
        return None
    return (
        f"model too large: {parameters / 1e6:.0f} M parameters will learn {hours:.2g} h by heart; "
        f"lower encoder.layers and encoder.width to {suitable / 1e6:.0f} M or less, or set init"
    )


def text_mismatch(training: Sequence[str], validation: Sequence[str]) -> str | None:
    """Both are normalised already, so what differs is what the normaliser was told to keep."""
    for name, is_one in SPELLINGS.items():
        shares = [
            statistics.fmean(any(map(is_one, line)) for line in lines)
            for lines in (training, validation)
        ]
        if min(shares) < 0.1 * max(shares) and max(shares) > 0.4 and len(validation) >= 5:
            return (
                f"validation text is written otherwise: {shares[1]:.0%} of its lines have {name}, "
                f"and {shares[0]:.0%} of the training lines; check --dev, text.language, "
                "text.case and text.verbatim"
            )
    return None


def unseen_units(validation: Sequence[Example]) -> str | None:
    share = statistics.fmean(label == UNKNOWN for e in validation for label in e.labels)
    if share <= UNSEEN_SHARE:
        return None
    return (
        f"unseen units: {share:.0%} of the validation labels never occur in training, so they "
        "cannot come out; set units.kind=bpe, or check that --dev is in the same language"
    )


def blank_collapse(empty_share: float) -> str | None:
    if empty_share <= COLLAPSE_EMPTY_SHARE:
        return None
    return (
        f"blank collapse: {empty_share:.0%} of the validation utterances give no text; train for "
        "longer, change train.learning_rate, or check that transcripts match the audio"
    )


def flat_loss(history: Sequence[Record]) -> str | None:
    if len(history) < TREND_VALIDATIONS:
        return None
    then, now = history[-TREND_VALIDATIONS], history[-1]
    # Over a few steps the training loss is noisy, and it jumps when an encoder is released.
    losses = (then.training_loss, now.training_loss), (then.score.loss, now.score.loss)
    if any(_has_fallen(*pair) for pair in losses) or now.score.cer < FLAT_CER:
        return None
    return (
        f"flat loss: it went from {then.training_loss:.2f} to {now.training_loss:.2f} in the last "
        f"{TREND_VALIDATIONS} validations; train.learning_rate is probably too low or far too "
        "high, or transcripts do not match their audio"
    )


def undertrained(history: Sequence[Record], epochs: float) -> str | None:
    """Of a run that has ended."""
    if len(history) < TREND_VALIDATIONS or epochs >= FEW_EPOCHS:
        return None
    then, now = history[-TREND_VALIDATIONS].score, history[-1].score
    if now.cer < FLAT_CER or not _has_fallen(then.loss, now.loss):
        return None
    return (
        f"undertrained: the loss was still falling after {epochs:.1f} passes over the data, and "
        "most of the text is wrong; train for longer, or for English start from init=bundled"
    )


def _has_fallen(earlier: float, later: float) -> bool:
    return later < (1 - FLAT_FALL) * earlier


def overfitting(history: Sequence[Record]) -> str | None:
    earlier, recent = history[:-TREND_VALIDATIONS], history[-TREND_VALIDATIONS:]
    if not earlier:
        return None
    best = min(earlier, key=lambda record: record.score.loss)
    if (
        min(record.score.loss for record in recent) < OVERFIT_RISE * best.score.loss
        or recent[-1].training_loss > OVERFIT_FALL * best.training_loss
    ):
        return None
    return (
        f"overfitting: the validation loss rose from {best.score.loss:.2f} to "
        f"{recent[-1].score.loss:.2f} while the training loss halved; raise encoder.dropout or "
        "augment.time_masks_per_second, add data, or stop sooner with train.patience"
    )


def exploding_gradients(norms: Sequence[float], clip: float) -> str | None:
    if len(norms) < 2 * EXPLOSION_STEPS:
        return None
    # The calmest stretch, since a median of them all would follow a slow rise.
    stretches = range(0, len(norms) - 2 * EXPLOSION_STEPS + 1, EXPLOSION_STEPS)
    usual = min(statistics.median(norms[n : n + EXPLOSION_STEPS]) for n in stretches)
    recent = statistics.median(norms[-EXPLOSION_STEPS:])
    if recent <= EXPLOSION_FACTOR * max(usual, clip):
        return None
    return (
        f"exploding gradients: their norm rose from {usual:.3g} to {recent:.3g}; "
        "lower train.learning_rate, or raise train.warmup_steps"
    )


def bad_attention(alignments: Sequence[Floats]) -> str | None:
    """Each is (labels, frames), for a reference text."""
    if not alignments:
        return None
    remedy = "raise ctc.weight, train for longer, or lower train.learning_rate"
    if (share := np.median([a.mean(axis=0).max() for a in alignments])) > LOCKED_SHARE:
        return f"attention locks onto one frame, which gets {share:.0%} of it; {remedy}"
    if np.median([_diagonality(a) for a in alignments]) < DIAGONAL_CORRELATION:
        return f"attention has not turned diagonal, so the decoder guesses from the text; {remedy}"
    return None


def starved(waited: float, elapsed: float) -> str | None:
    if waited <= STARVED_SHARE * elapsed:
        return None
    return (
        f"starved device: {waited / elapsed:.0%} of the time goes to waiting for audio; raise "
        "train.workers, or put the data on a faster disk with harken prepare --shards"
    )


def _diagonality(alignment: Floats) -> float:
    """The correlation between a label's place and the centre of its attention."""
    centres = alignment @ np.arange(alignment.shape[1])
    return float(np.corrcoef(centres, np.arange(len(centres)))[0, 1]) if centres.std() else 0.0
