"""Speakers, where the user says that each has a subfolder."""

import os
from collections.abc import Sequence
from pathlib import Path

from harken.corpora.naming import split_named
from harken.corpora.splits import speakers_of
from harken.corpora.unpaired import NO_AUDIO
from harken.errors import HarkenError
from harken.manifest import Utterance

Routes = dict[Path, tuple[str, ...]]
"""For each folder of recordings, the names on the way to it."""


def name_speakers_by_folder(utterances: Sequence[Utterance], source: Path) -> None:
    if not (owners := _owners({u.wav.parent for u in utterances if u.extra != NO_AUDIO})):
        raise HarkenError(f"{source}: --speaker-folders needs recordings in several subfolders")
    for utterance in utterances:
        utterance.speaker = utterance.speaker or owners.get(utterance.wav.parent)
    # Bare, "patient1" is a part that anyone plays. With the slash it is one folder's voice.
    for utterance, known in zip(utterances, speakers_of(utterances), strict=True):
        if not known and (owner := owners.get(utterance.wav.parent)):
            utterance.speaker = f"{owner}/{'' if utterance.speaker == owner else utterance.speaker}"


def _owners(folders: set[Path]) -> dict[Path, str]:
    """The first name in which their paths differ, other than a split's."""
    routes = _past_shared({folder: folder.absolute().parts for folder in folders})
    splits = {folder: split_named(route[0]) for folder, route in routes.items() if route}
    # Alone among other folders, "Val" or "Dev" is somebody's name.
    if "train" in splits.values() or all(splits.values()):
        routes = _past_shared({f: r[1:] if splits.get(f) else r for f, r in routes.items()})
    return {folder: route[0] for folder, route in routes.items() if route}


def _past_shared(routes: Routes) -> Routes:
    shared = len(os.path.commonprefix(list(routes.values())))  # noqa: RUF071
    return {folder: route[shared:] for folder, route in routes.items()}
