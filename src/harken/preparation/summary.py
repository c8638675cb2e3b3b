"""The audit's figures, which the screen and the page both show."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import NamedTuple

from harken.audio.meter import TELEPHONE_RATE, Sound
from harken.audit.findings import Audit, Entry, Finding
from harken.corpora.splits import speakers_of

HEADINGS = (
    "split",
    "utterances",
    "hours",
    "speakers",
    "shortest s",
    "median s",
    "longest s",
    "median SNR dB",
)


class Group(NamedTuple):
    kind: str
    left_out: bool
    findings: list[Finding]

    @property
    def outcome(self) -> str:
        return "left out" if self.left_out else "kept"


@dataclass(frozen=True)
class Summary:
    source: Path
    text: str
    """What the normaliser chose."""
    rows: list[tuple[str, ...]]
    """One for each split, under `HEADINGS`."""
    seconds: list[float]
    snrs: list[float]
    rates: Counter[str]
    speaker_seconds: list[float]
    groups: list[Group]
    left_out: int
    warned: int


def summarise(audit: Audit, source: Path, text: str) -> Summary:
    splits = {name: [entry for entry in part if entry.kept] for name, part in audit.entries.items()}
    kept = [entry for part in splits.values() for entry in part]
    sounds = [entry.sound for entry in kept if entry.sound]
    speakers = speakers_of([entry.utterance for entry in kept])
    speaker_seconds: dict[str, float] = {}
    for entry, speaker in zip(kept, speakers, strict=True):
        if speaker:
            speaker_seconds[speaker] = speaker_seconds.get(speaker, 0) + entry.seconds
    groups: dict[tuple[str, bool], list[Finding]] = {}
    for finding in audit.findings:
        groups.setdefault((finding.kind, finding.left_out), []).append(finding)
    names = iter(speakers)
    return Summary(
        source,
        text,
        [_row(name, part, {next(names) for _ in part}) for name, part in splits.items() if part],
        [entry.seconds for entry in kept],
        [sound.snr for sound in sounds],
        Counter(map(_rate, sounds)),
        sorted(speaker_seconds.values(), reverse=True),
        sorted(
            (Group(*key, findings) for key, findings in groups.items()),
            key=lambda group: (not group.left_out, -len(group.findings)),
        ),
        sum(finding.left_out for finding in audit.findings),
        sum(bool(entry.notes) for entry in kept),
    )


def _row(name: str, entries: Sequence[Entry], speakers: set[str | None]) -> tuple[str, ...]:
    seconds = [entry.seconds for entry in entries]
    return (
        name,
        f"{len(entries):,}",
        f"{sum(seconds) / 3600:,.{2 if sum(seconds) > 360 else 3}f}",
        f"{count:,}" if (count := len(speakers - {None})) else "unknown",
        *(f"{figure(seconds):.1f}" for figure in (min, median, max)),
        f"{median(entry.sound.snr for entry in entries if entry.sound):.0f}",
    )


def _rate(sound: Sound) -> str:
    upsampled = sound.narrowband and sound.sample_rate > TELEPHONE_RATE
    return f"{sound.sample_rate / 1000:g} kHz" + (", from 8" if upsampled else "")
