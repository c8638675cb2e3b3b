"""Cuts long recordings into utterances, and silence off the ends of utterances."""

from collections.abc import Callable
from dataclasses import replace

from harken.audio import Clip
from harken.audio.activity import speech_span
from harken.audit.channels import measure_splits
from harken.audit.findings import Entries, Entry
from harken.audit.parallel import parallel_map
from harken.cutting import cut
from harken.errors import HarkenError
from harken.progress import OnProgress, quietly
from harken.runtime.backend import Backend
from harken.text.normaliser import TextNormaliser

ORIGINAL_FIELD = "original_txt"
# Less than this is not worth giving a whole file a start and an end.
LEAST_TRIM_SECONDS = 0.1


def cut_long(
    entries: Entries,
    aligner: Backend,
    normaliser: TextNormaliser,
    max_seconds: float,
    on_progress: OnProgress,
) -> Entries:
    def is_long(entry: Entry) -> bool:
        return entry.kept and entry.seconds > max_seconds

    total = sum(entry.seconds for part in entries.values() for entry in part if is_long(entry))
    done = 0.0

    def show(seconds: float) -> None:
        on_progress((done + seconds) / total, "cutting")

    shortened: Entries = {name: [] for name in entries}
    for name, part in entries.items():
        for entry in part:
            if is_long(entry):
                shortened[name] += _pieces(entry, aligner, normaliser, show)
                done += entry.seconds
            else:
                shortened[name].append(entry)
    return shortened


def _pieces(
    entry: Entry, aligner: Backend, normaliser: TextNormaliser, show: Callable[[float], None]
) -> list[Entry]:
    # The model's own normaliser does not know this corpus's speaker labels.
    extra = {name: value for name, value in entry.utterance.extra.items() if name != ORIGINAL_FIELD}
    whole = replace(entry.utterance, txt=normaliser(entry.utterance.txt), extra=extra)
    if not whole.txt:
        return [entry]
    try:
        utterances, left_out = cut(aligner, whole, on_progress=show)
    except HarkenError as error:
        entry.leave_out("not aligned", str(error))
        return [entry]
    # The recording's channel is settled, so no piece may be refused for its own.
    pieces = measure_splits({"all": utterances}, "mix", quietly)["all"]
    for start, end, txt, reason in left_out:
        pieces.append(Entry(replace(whole, txt=txt, start=start, end=end, duration=end - start)))
        pieces[-1].leave_out("not aligned", f"{start:.1f} to {end:.1f} s: {reason}")
    if not pieces:
        entry.leave_out("not aligned", "no part of its text was found in its audio")
    return pieces or [entry]


def trim_silence(entries: Entries, on_progress: OnProgress) -> None:
    """Only the times change. The level and SNR stay those measured with the silence."""
    usable = [entry for part in entries.values() for entry in part if entry.kept]
    clips = [entry.utterance.clip for entry in usable]
    spans = parallel_map(_speech_span, clips, "trimming", on_progress)
    for entry, span in zip(usable, spans, strict=True):
        if span is None:
            entry.warn("no speech", "no voice was detected in it, so it was not trimmed")
            continue
        utterance, origin = entry.utterance, entry.utterance.start or 0.0
        start, end = span[0], min(span[1], entry.seconds)
        if entry.seconds - (end - start) > LEAST_TRIM_SECONDS:
            utterance.start, utterance.end = round(origin + start, 3), round(origin + end, 3)
            utterance.duration = round(utterance.end - utterance.start, 3)


def _speech_span(clip: Clip) -> tuple[float, float] | None:
    return speech_span(clip.blocks())
