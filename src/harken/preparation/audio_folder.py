"""Gives a prepared folder its own copy of the audio, at no cost where it can be a hard link."""

import errno
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from harken.errors import HarkenError
from harken.manifest import Utterance
from harken.progress import OnProgress

AUDIO_FOLDER = "audio"


def gather_audio(folder: Path, utterances: Sequence[Utterance], on_progress: OnProgress) -> None:
    """Points the utterances at `folder`, where the files keep their names and layout."""
    sources = list(dict.fromkeys(utterance.wav for utterance in utterances))
    # Past a link, ".." leads elsewhere than it seems to, and two files could get one name.
    homes = {parent: parent.resolve() for parent in {source.parent for source in sources}}
    root = Path(os.path.commonpath(list(homes.values())))
    places = {old: folder / AUDIO_FOLDER / home.relative_to(root) for old, home in homes.items()}
    for place in places.values():
        place.mkdir(parents=True, exist_ok=True)
    targets = {source: places[source.parent] / source.name for source in sources}
    files = {target: source for source, target in targets.items()}  # One path has many spellings.
    for done, (target, source) in enumerate(files.items(), start=1):
        _link_or_copy(source, target)
        on_progress(done / len(files), "gathering audio")
    for utterance in utterances:
        utterance.wav = targets[utterance.wav]


def _link_or_copy(source: Path, target: Path) -> None:
    if target.exists():
        raise HarkenError(
            f"{source}: the disk of --out cannot tell it from a name in another letter case; "
            "use --in-place or --shards"
        )
    try:
        target.hardlink_to(source.resolve() if source.is_symlink() else source)
    except OSError:
        try:
            shutil.copyfile(source, target)
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
            raise HarkenError(
                f"{source}: no room for a copy; use --in-place, or an --out on the same disk"
            ) from None
