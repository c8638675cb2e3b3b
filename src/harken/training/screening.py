"""Which utterances this model can learn from, and why not the others."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from harken.audit import Finding
from harken.data.batch import Example
from harken.errors import HarkenError
from harken.manifest import Utterance
from harken.model.run import Run
from harken.search.alignment import frames_needed

logger = logging.getLogger(__name__)

SKIPPED_FILE = "skipped.txt"
NAMED_ON_SCREEN = 5


@dataclass
class Screening:
    """Collects the utterances that are left out, each with its reason."""

    max_seconds: float
    skipped: list[str] = field(default_factory=list)

    def leave_out(self, findings: Sequence[Finding]) -> None:
        self.skipped += [f"{f.utterance.key}: {f.detail}" for f in findings if f.left_out]

    def note(self, findings: Sequence[Finding]) -> None:
        self.leave_out(findings)
        if doubts := Counter(finding.kind for finding in findings if not finding.left_out):
            counts = ", ".join(f"{count} {kind}" for kind, count in doubts.most_common())
            logger.warning("doubtful, but kept: %s; harken prepare lists them", counts)

    def examples(self, utterances: Iterable[Utterance], run: Run) -> list[Example]:
        spec, transducer = run.model.encoder_spec(), run.model.config.transducer
        has_ctc, monotonic = "ctc" in run.model.heads, transducer and transducer.monotonic
        kept = []
        for utterance in utterances:
            try:
                seconds = utterance.duration or utterance.clip.seconds()
            except HarkenError as error:
                self.skipped.append(f"{utterance.key}: {error}")
                continue
            labels = run.units.encode(utterance.txt)
            samples = round(seconds * spec.sample_rate)
            frames = spec.frames_in(samples + spec.shortest_tail)
            needed = frames_needed(labels) if has_ctc else len(labels) if monotonic else 0
            if seconds > self.max_seconds:
                reason = f"{seconds:.0f} s is longer than train.max_utterance_seconds"
            elif samples < spec.window:
                reason = f"{1000 * seconds:.0f} ms is shorter than one frame's window"
            elif not labels:
                reason = "its transcript has no words"
            elif needed > frames:
                reason = (
                    f"its text needs {needed} frames and its audio has {frames} "
                    "(a wrong transcript, or encoder.subsampling too high for these units)"
                )
            else:
                speaker = spec.speaker_index(utterance.speaker)
                kept.append(Example(utterance.key, utterance.clip, seconds, labels, speaker))
                continue
            self.skipped.append(f"{utterance.key}: {reason}")
        return kept

    def require(self, kept: Sequence[object], purpose: str) -> None:
        if not kept:
            raise HarkenError(f"no utterance is fit for {purpose}; for one, {self.skipped[-1]}")

    def report(self, folder: Path) -> None:
        """Add them to the run's list, and name the first ones."""
        if self.skipped:
            path = folder / SKIPPED_FILE
            first = not path.exists()
            with path.open("a", encoding="utf-8") as file:
                file.write("".join(f"{line}\n" for line in self.skipped))
            for line in self.skipped[: NAMED_ON_SCREEN if first else 1]:
                logger.warning("skipped %s", line)
            logger.warning("utterances skipped: %d, listed in %s", len(self.skipped), path)
