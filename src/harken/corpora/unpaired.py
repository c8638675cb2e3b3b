"""Audio without a transcript, and transcripts without audio.

They stay in a corpus as marked utterances, so that the audit lists each with the other faults.
"""

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from harken.corpora.folders import audio_by_stem, is_audio, walk
from harken.corpora.splits import Splits
from harken.manifest import Utterance

logger = logging.getLogger(__name__)

NO_TRANSCRIPT, NO_AUDIO = {"unpaired": "no transcript"}, {"unpaired": "no audio"}
NAMES_SHOWN = 3


def without_transcript(utterance: Utterance) -> Utterance:
    return replace(utterance, txt="", extra=NO_TRANSCRIPT)


def read_recordings(path: Path) -> Splits:
    """One recording, or all that are under a folder."""
    folders = [files for _, files in walk(path)] if path.is_dir() else [[path]]
    audio = sorted(wav for files in folders for wav in audio_by_stem(files).values())
    return {"all": [without_transcript(Utterance("", wav, "")) for wav in audio]} if audio else {}


def without_audio(key: str, expected: Path, text: str) -> Utterance:
    return Utterance(key, expected, text, extra=NO_AUDIO)


def warn_of_unpaired(splits: Splits, path: Path) -> None:
    for mark, problem in (
        (NO_TRANSCRIPT, "audio without a transcript"),
        (NO_AUDIO, "transcripts without audio"),
    ):
        _warn(path, problem, [u.key for part in splits.values() for u in part if u.extra == mark])


def warn_of_unlisted(splits: Splits, path: Path) -> None:
    """Of the recordings under `path` that no list names, in any format. It walks the folder."""
    stems: dict[Path, set[str]] = {}
    for utterance in (utterance for part in splits.values() for utterance in part):
        stems.setdefault(utterance.wav.parent, set()).add(utterance.wav.stem)
    listed: dict[str, set[str]] = {}
    for folder, names in stems.items():  # One folder has many spellings.
        listed.setdefault(os.path.realpath(folder), set()).update(names)
    unlisted = []
    for folder, files in walk(path):
        names = listed.get(os.path.realpath(folder), set())
        unlisted += [str(f.relative_to(path)) for f in files if is_audio(f) and f.stem not in names]
    _warn(path, "audio that is in no list that was read", unlisted)


def _warn(path: Path, problem: str, names: Sequence[str]) -> None:
    if names:
        logger.warning("%s: %s: %d (%s)", path, problem, len(names), some_of(names))


def some_of(names: Sequence[str]) -> str:
    return ", ".join(names[:NAMES_SHOWN]) + (", ..." if names[NAMES_SHOWN:] else "")
