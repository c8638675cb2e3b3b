"""The recordings that augmentation mixes into speech."""

import logging
import math
from pathlib import Path

from harken.audio import Clip
from harken.corpora.folders import is_audio, walk
from harken.errors import HarkenError

logger = logging.getLogger(__name__)

# A long recording is drawn from more often, and never decoded whole.
PIECE_SECONDS = 20


def list_noises(source: Path | None) -> list[Clip]:
    """Pieces of one file, or of all in a folder and its subfolders."""
    if source is None:
        return []
    if not source.exists():
        raise HarkenError(f"augment.noise: {source}: No such file or directory")
    files = [file for _, found in walk(source) for file in found]
    pieces, faults = [], []
    for file in sorted(filter(is_audio, files)) if source.is_dir() else [source]:
        try:
            seconds = Clip(file).seconds()
        except HarkenError as error:
            faults.append(error)
            continue
        count = math.ceil(seconds / PIECE_SECONDS)
        pieces += [Clip(file, seconds * n / count, seconds * (n + 1) / count) for n in range(count)]
    if not pieces:
        raise HarkenError(f"augment.noise: {faults[0] if faults else f'{source}: it has no audio'}")
    if faults:
        logger.warning("noise files left out: %d; for one, %s", len(faults), faults[0])
    return pieces
