"""A sweep in words, or as one JSON object."""

from collections.abc import Iterator

from harken.evaluation import wording
from harken.evaluation.records import latency_record
from harken.evaluation.tuning.sweep import Sweep
from harken.evaluation.tuning.trials import Trial, flags
from harken.storage import Record


def screen_lines(sweep: Sweep) -> Iterator[str]:
    counts, failures = sweep.first.counts, len(sweep.first.failures)
    yield (
        f"{wording.counted(len(sweep.trials), 'setting')} tried on "
        f"{wording.counted(counts.utterances, 'utterance')} of {counts.words:,} words, "
        f"in {wording.chunks(sweep.chosen.options.chunk_ms or 0)}"
        + (f"; {failures:,} more could not be read" if failures else "")
    )
    for name, trial in ("before", sweep.trials[0]), ("chosen", sweep.chosen):
        yield f"{name}: WER {trial.wer:.2f}%, CPU RTF {_rtf(sweep, trial):.4f}"
    yield f"settings: {flags(sweep.settings) or 'none is shown to be better than its own'}"
    yield f"\n{'':14}{'WER %':>7}{'CPU RTF':>9}{'emission delay':>16}{'end to final':>14}"
    for chunk_ms, trial, latency in sweep.chunks:
        emission, final = (
            wording.milliseconds(each.median) if each else ""
            for each in (latency.emission, latency.final)
        )
        figures = f"{trial.wer:7.2f}{_rtf(sweep, trial):9.4f}{emission:>16}{final:>14}"
        yield f"{wording.chunks(chunk_ms):14}{figures}"


def as_record(sweep: Sweep) -> Record:
    def record(trial: Trial) -> Record:
        rtf = round(_rtf(sweep, trial), 6)
        return {"changes": dict(trial.changes), "wer": round(trial.wer, 3), "cpu_rtf": rtf}

    return {
        "settings": dict(sweep.settings),
        "utterances": sweep.first.counts.utterances,
        "unreadable": len(sweep.first.failures),
        "before": record(sweep.trials[0]),
        "chosen": record(sweep.chosen),
        "trials": list(map(record, sweep.trials)),
        "chunks": [
            {"chunk_ms": chunk_ms, **record(trial), "live": latency_record(latency)}
            for chunk_ms, trial, latency in sweep.chunks
        ],
    }


def _rtf(sweep: Sweep, trial: Trial) -> float:
    return trial.cpu_seconds / max(sweep.first.audio_seconds, 1e-3)
