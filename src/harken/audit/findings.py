"""What an audit knows of each utterance, and what it reports."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from harken.audio.meter import Sound
from harken.audit.sides import Sides
from harken.corpora.splits import Split, Splits
from harken.manifest import Utterance

Kind = Literal[
    "unreadable",
    "damaged",
    "too short",
    "silent",
    "empty text",
    "too much text",
    "too little text",
    "too long",
    "two sides",
    "not aligned",
    "not confident",
    "duplicate key",
    "shared audio",
    "shared speaker",
    "conflicting text",
    "wrong times",
    "ends early",
    "clipped",
    "narrowband",
    "opposite phase",
    "no speech",
    "rare characters",
    "digits",
]


class Finding(NamedTuple):
    split: Split
    utterance: Utterance
    kind: Kind
    detail: str
    left_out: bool


@dataclass(slots=True)
class Entry:
    utterance: Utterance
    sound: Sound | None = None
    sides: Sides = "alike"
    lost: float | None = None
    """The seconds that could not be decoded, if the file is damaged."""
    text: str = ""
    """The normalised transcript."""
    notes: tuple[tuple[Kind, str, bool], ...] = ()
    kept: bool = True

    def warn(self, kind: Kind, detail: str) -> None:
        self.notes += ((kind, detail, False),)

    def leave_out(self, kind: Kind, detail: str) -> None:
        """Earlier warnings no longer matter."""
        self.notes, self.kept = ((kind, detail, True),), False

    @property
    def seconds(self) -> float:
        return self.utterance.duration or 0.0

    @property
    def digest(self) -> bytes:
        return self.sound.digest if self.sound else b""


Entries = dict[Split, list[Entry]]


@dataclass(frozen=True)
class Audit:
    entries: Entries

    @cached_property
    def kept(self) -> Splits:
        return {
            name: [entry.utterance for entry in part if entry.kept]
            for name, part in self.entries.items()
        }

    @cached_property
    def findings(self) -> list[Finding]:
        return [
            Finding(name, entry.utterance, *note)
            for name, part in self.entries.items()
            for entry in part
            for note in entry.notes
        ]
