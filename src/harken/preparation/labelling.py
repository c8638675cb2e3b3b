"""Cuts audio that has no transcript at its pauses, and has a model transcribe it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from statistics import fmean

from harken.audit.channels import measure_splits
from harken.audit.findings import Entries, Entry
from harken.corpora.unpaired import NO_TRANSCRIPT
from harken.errors import HarkenError
from harken.manifest import Utterance
from harken.progress import OnProgress, quietly
from harken.runtime.recognizer import Recognizer
from harken.runtime.result import Result

MODEL_FIELD, CONFIDENCE_FIELD = "model_labelled", "confidence"
LONGEST_SECONDS, ENDPOINT_MS = 15, 700


@dataclass(frozen=True)
class Labeller:
    recognizer: Recognizer
    name: str
    """What each of its utterances is marked with."""
    min_confidence: float


def labelling_options(max_seconds: float) -> dict[str, int]:
    """Decoding options that give utterances of a good length to train on."""
    longest = round(1000 * min(max_seconds, LONGEST_SECONDS))
    return {"chunk_ms": 0, "endpoint_ms": ENDPOINT_MS, "max_segment_ms": max(longest, 1000)}


def label(entries: Entries, labeller: Labeller, on_progress: OnProgress) -> Entries:
    """Each recording without text gives way to its utterances. Transcripts that exist stay."""
    unlabelled = [entry for part in entries.values() for entry in part if _lacks_text(entry)]
    total = sum(entry.seconds for entry in unlabelled) or 1.0
    results = labeller.recognizer.transcribe_many(
        (entry.utterance.clip for entry in unlabelled),
        on_decoded=lambda seconds: on_progress(seconds / total, "labelling"),
    )
    labelled: Entries = {name: [] for name in entries}
    for name, part in entries.items():
        for entry in part:
            labelled[name] += (
                _pieces(entry, next(results), labeller) if _lacks_text(entry) else [entry]
            )
    return labelled


def _lacks_text(entry: Entry) -> bool:
    return entry.kept and not entry.utterance.txt.strip()


def _pieces(entry: Entry, result: Result | HarkenError, labeller: Labeller) -> list[Entry]:
    if isinstance(result, HarkenError):
        entry.leave_out("unreadable", str(result))
        return [entry]
    if not result.segments:
        entry.leave_out("no speech", "the model heard no words in it")
        return [entry]
    # The recording's channel is settled, so no piece may be refused for its own.
    utterances = list(_utterances(entry.utterance, result, labeller.name))
    pieces = measure_splits({"all": utterances}, "mix", quietly)["all"]
    for piece in pieces:
        if (confidence := piece.utterance.extra[CONFIDENCE_FIELD]) < labeller.min_confidence:
            least = labeller.min_confidence
            piece.leave_out("not confident", f"{confidence:g} is under --min-confidence {least:g}")
    return pieces


def _utterances(whole: Utterance, result: Result, model: str) -> Iterator[Utterance]:
    origin = whole.start or 0.0
    extra = {name: value for name, value in whole.extra.items() if name not in NO_TRANSCRIPT}
    for number, segment in enumerate(result.segments, start=1):
        confidence = round(fmean(word.confidence for word in segment.words), 3)
        start, end = (round(origin + seconds, 3) for seconds in segment.span)
        yield replace(
            whole,
            key=f"{whole.key}-{number:04d}",
            txt=segment.text,
            start=start,
            end=end,
            duration=None,
            extra=extra | {MODEL_FIELD: model, CONFIDENCE_FIELD: confidence},
        )
