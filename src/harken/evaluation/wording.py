"""An assessment in words, for the screen and the page alike."""

import math
from collections.abc import Iterator

from harken.evaluation.assessment import Assessment, Scores
from harken.evaluation.figures import Slice
from harken.evaluation.latency import Percentiles
from harken.evaluation.mistakes import BY_CHARACTER, BY_WORD
from harken.evaluation.uncertainty import FEWEST_GROUPS, Interval
from harken.metrics import percent
from harken.pages import visible

LETTERS = "AB"
NAME_CHARACTERS = 200
PARTS = {BY_CHARACTER: "in scripts without spaces", BY_WORD: "in other scripts"}


def rate_name(assessment: Assessment) -> str:
    return "MER" if assessment.mixed else "WER"


def span(interval: Interval | None, digits: int = 2) -> str:
    return "" if interval is None else "{1:.{0}f} to {2:.{0}f}".format(digits, *interval)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def chunks(chunk_ms: int) -> str:
    return f"{chunk_ms} ms chunks" if chunk_ms else "full context"


def figures(assessment: Assessment, scores: Scores) -> Iterator[tuple[str, str, str]]:
    """Each one's name, value and details."""
    model, counts = scores.model, scores.rate.counts
    yield (
        rate_name(assessment),
        f"{counts.wer:.2f}%",
        f"{_interval(scores.rate.interval)}{counts.word_errors:,} of {counts.words:,} "
        f"{'words and characters' if assessment.mixed else 'words'}: "
        + _edits(counts.substitutions, counts.deletions, counts.insertions),
    )
    if len(parts := scores.mistakes.by_script()) > 1:
        for part, (errors, length) in parts.items():
            yield PARTS[part], f"{percent(errors, length):.2f}%", f"{errors:,} of {length:,}"
    yield (
        "CER",
        f"{counts.cer:.2f}%",
        f"{_interval(scores.cer_interval)}{counts.character_errors:,} of {counts.characters:,} "
        "characters: "
        + _edits(
            counts.character_substitutions, counts.character_deletions, counts.character_insertions
        ),
    )
    if assessment.left_out:
        details = f"{counted(assessment.left_out, 'unreadable utterance')} taken as lost"
        yield (
            f"{rate_name(assessment)} with unreadable",
            f"{scores.wer_with_unreadable:.2f}%",
            details,
        )
    yield "RTF", f"{model.evaluation.rtf:.4f}", f"files to text, in {chunks(model.chunk_ms)}"
    if model.delay is not None:
        yield (
            "mean emission delay",
            milliseconds(model.delay),
            "behind the aligner, without waiting",
        )
    if latency := model.latency:
        live = f"live in {chunks(model.live_chunk_ms)}, {counted(latency.utterances, 'utterance')}"
        if latency.emission:
            timed = "" if latency.aligned else ", from the model's own word times"
            yield "live emission delay", *_percentiles(latency.emission, live + timed)
        if latency.final:
            yield "end of speech to final", *_percentiles(latency.final, live)


def scope(assessment: Assessment) -> str:
    groups, minutes = assessment.groups, assessment.seconds[assessment.rows].sum() / 60
    length = f"{minutes:.1f} minutes" if minutes < 120 else f"{minutes / 60:,.1f} hours"
    text = f"{counted(len(assessment.rows), 'utterance')}, {length}. "
    if assessment.left_out:
        text += f"{assessment.left_out:,} more could not be read. "
    if assessment.scores[0].rate.interval is None:
        return text + "They are too few for an interval."
    if groups.name != "utterances":
        return text + f"Intervals resample the {groups.size:,} {groups.name}."
    speakers = {assessment.utterances[row].speaker for row in assessment.rows} - {None}
    if 0 < len(speakers) < FEWEST_GROUPS:
        few = counted(len(speakers), "speaker")
        return text + f"With only {few}, intervals resample utterances: other speakers may differ."
    return text + "Intervals resample utterances."


def verdict(assessment: Assessment) -> str:
    if (difference := assessment.difference) is None:
        return ""
    better, worse = sorted(LETTERS, reverse=difference.points <= 0)
    finding = "A and B do not differ significantly"
    if difference.significant:
        finding = f"{better} is significantly better than {worse}"
    return (
        f"{finding}: from A to B, {rate_name(assessment)} moves {difference.points:+.2f} points "
        f"({_interval(difference.interval)}p = {difference.p_value:.2g}, "
        f"paired over {assessment.groups.size:,} {assessment.groups.name})."
    )


def screen_lines(assessment: Assessment, fields: list[str]) -> Iterator[str]:
    paired = len(assessment.scores) > 1
    for letter, scores in zip(LETTERS, assessment.scores, strict=False):
        if paired:
            yield f"{letter}: {visible(scores.model.name, NAME_CHARACTERS)}"
        for name, value, details in figures(assessment, scores):
            yield f"{'  ' * paired}{name} {value} ({details})"
    yield scope(assessment)
    if paired:
        yield verdict(assessment)
    for field in fields:
        names = [f"{letter} " * paired for letter in LETTERS[: len(assessment.scores)]]
        rates = (f"{name + rate_name(assessment) + ' %':>9}{'95% interval':>16}" for name in names)
        # The label is last, since a terminal gives some scripts twice the width.
        yield f"\nutterances    words{''.join(rates)}  {visible(field, NAME_CHARACTERS)}"
        yield from map(_slice_line, assessment.slices[field])


def milliseconds(seconds: float) -> str:
    return f"{1000 * seconds:,.0f} ms" if math.isfinite(seconds) else "never"


def _slice_line(each: Slice) -> str:
    rates = "".join(f"{rate.counts.wer:9.2f}{span(rate.interval, 1):>16}" for rate in each.rates)
    counts = each.rates[0].counts
    return f"{counts.utterances:10}{counts.words:9}{rates}  {visible(each.label, NAME_CHARACTERS)}"


def _interval(interval: Interval | None) -> str:
    return f"95% interval {span(interval)}; " if interval else ""


def _edits(substitutions: int, deletions: int, insertions: int) -> str:
    return f"{substitutions:,} substituted, {deletions:,} deleted, {insertions:,} inserted"


def _percentiles(seconds: Percentiles, how: str) -> tuple[str, str]:
    return milliseconds(
        seconds.median
    ), f"median; 90th percentile {milliseconds(seconds.p90)}; {how}"
