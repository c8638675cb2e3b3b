"""Audio without a transcript, and transcripts without audio.

They stay in a corpus as marked utterances, so that the audit lists each with the other faults.
"""

import logging
from dataclasses import replace
from pathlib import Path

from harken.corpora.splits import Splits
from harken.manifest import Utterance

logger = logging.getLogger(__name__)

NO_TRANSCRIPT, NO_AUDIO = {"unpaired": "no transcript"}, {"unpaired": "no audio"}
NAMES_SHOWN = 3


def without_transcript(utterance: Utterance) -> Utterance:
    return replace(utterance, txt="", extra=NO_TRANSCRIPT)


def without_audio(key: str, expected: Path, text: str) -> Utterance:
    return Utterance(key, expected, text, extra=NO_AUDIO)


def warn_of_unpaired(splits: Splits, path: Path) -> None:
    for mark, problem in (
        (NO_TRANSCRIPT, "audio without a transcript"),
        (NO_AUDIO, "transcripts without audio"),
    ):
        if keys := [u.key for split in splits.values() for u in split if u.extra == mark]:
            shown = ", ".join(keys[:NAMES_SHOWN]) + (", ..." if keys[NAMES_SHOWN:] else "")
            logger.warning("%s: %s: %d (%s)", path, problem, len(keys), shown)
