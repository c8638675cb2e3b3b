"""Finding the audio that a list names loosely."""

import os
from collections.abc import Callable
from functools import cache
from pathlib import Path

from harken.corpora.folders import audio_by_stem, by_name, folded, is_audio, listing
from harken.manifest import Utterance, resolve_name
from harken.storage import exists

RECIPE_DEPTH = 3


def find_audio(folder: Path, utterances: list[Utterance]) -> None:
    """Names may lack a suffix, differ in case, or all lie in one subfolder, such as `clips`."""
    files = {utterance.wav for utterance in utterances}
    missing = {file for file in files if not exists(file)}
    found: dict[Path, Path] = {}
    parents: dict[Path, list[Path]] = {}
    for file in missing:
        parents.setdefault(file.parent, []).append(file)
    entries = cache(by_name)
    for parent, lost in parents.items():
        found |= _matches(_as_on_disk(parent, entries), lost)
    if missing == files and not found and folder in parents:
        choices = [_matches(sub, parents[folder]) for sub in listing(folder) if sub.is_dir()]
        most = max(map(len, choices), default=0)
        best = [choice for choice in choices if len(choice) == most]
        found = best[0] if len(best) == 1 else {}
    for utterance in utterances:
        utterance.wav = found.get(utterance.wav, utterance.wav)


def _as_on_disk(folder: Path, entries: Callable[[Path], dict[str, Path]]) -> Path:
    """Windows and macOS find a folder in any letter case, and macOS however its accents are."""
    reached = Path()
    for name in folder.parts:
        if exists(reached / name):
            reached /= name
        elif os.access(reached, os.R_OK) and (alike := entries(reached).get(folded(name))):
            reached = alike
        else:
            return folder
    return reached


def _matches(folder: Path, lost: list[Path]) -> dict[Path, Path]:
    audio = list(filter(is_audio, listing(folder))) if exists(folder) else []
    index = audio_by_stem(audio) | {folded(file.name): file for file in audio}
    return {file: index[name] for file in lost if (name := folded(file.name)) in index}


def locate_in_recipe(folder: Path, name: str) -> Path:
    """Kaldi's and Lhotse's paths start where the recipe ran, which is above the list's folder."""
    path = resolve_name(folder, name)
    if name.startswith("/") or not ("/" in name or "\\" in name) or exists(path):
        return path
    above = (resolve_name(parent, name) for parent in folder.resolve().parents[:RECIPE_DEPTH])
    return next(filter(exists, above), path)
