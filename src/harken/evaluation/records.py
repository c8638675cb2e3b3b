"""An assessment as one JSON object."""

import math
from collections.abc import Sequence
from dataclasses import asdict

from harken.evaluation.assessment import Assessment
from harken.evaluation.figures import Rate
from harken.evaluation.latency import Latency, Percentiles
from harken.evaluation.uncertainty import Interval
from harken.metrics import percent
from harken.storage import Record


def as_record(assessment: Assessment, fields: Sequence[str]) -> Record:
    """The first model's figures are at the top, whether there is a second or not."""
    models = [_model(assessment, index, fields) for index in range(len(assessment.scores))]
    if (difference := assessment.difference) is None:
        return models[0]
    comparison = {
        "difference": round(difference.points, 3),
        "interval": _rounded(difference.interval),
        "p_value": round(difference.p_value, 5),
        "significant": difference.significant,
        "better": models[difference.points < 0]["model"] if difference.significant else None,
    }
    return models[0] | {"models": models, "comparison": comparison}


def latency_record(latency: Latency) -> Record:
    return {
        "utterances": latency.utterances,
        "emission_ms": _milliseconds(latency.emission),
        "final_ms": _milliseconds(latency.final),
        "aligned": latency.aligned,
    }


def _model(assessment: Assessment, index: int, fields: Sequence[str]) -> Record:
    scores = assessment.scores[index]
    model, evaluation = scores.model, scores.model.evaluation
    record = {
        "model": model.name,
        **_rate(scores.rate),
        "cer_interval": _rounded(scores.cer_interval),
        "resampled": assessment.groups.name,
        "unreadable": len(evaluation.failures),
        "wer_with_unreadable": round(scores.wer_with_unreadable, 3),
        "seconds": round(evaluation.audio_seconds, 3),
        "rtf": round(evaluation.rtf, 6),
        "chunk_ms": model.chunk_ms,
    }
    if len(parts := scores.mistakes.by_script()) > 1:
        record["mer_parts"] = {part: round(percent(*pair), 3) for part, pair in parts.items()}
    if model.delay is not None:
        record["delay_ms"] = round(1000 * model.delay)
    if model.latency:
        record["live"] = {"chunk_ms": model.live_chunk_ms} | latency_record(model.latency)
    if fields:
        record["by"] = {
            field: [{"value": s.label} | _rate(s.rates[index]) for s in assessment.slices[field]]
            for field in fields
        }
    return record


def _rate(rate: Rate) -> Record:
    counts = rate.counts
    return {
        "wer": round(counts.wer, 3),
        "cer": round(counts.cer, 3),
        "mer": round(counts.wer, 3),
        "wer_interval": _rounded(rate.interval),
        "word_errors": counts.word_errors,
        "character_errors": counts.character_errors,
    } | asdict(counts)


def _rounded(interval: Interval | None) -> list[float] | None:
    return None if interval is None else [round(end, 3) for end in interval]


def _milliseconds(seconds: Percentiles | None) -> Record | None:
    if seconds is None:
        return None
    named = seconds._asdict().items()
    return {name: round(1000 * value) if math.isfinite(value) else None for name, value in named}
