"""A new corpus layout, for `corpora/`: a folder `*.said`, whose files' names are their texts."""

from pathlib import Path

from harken.corpora.splits import Splits
from harken.manifest import Utterance


def read(path: Path, encoding: str) -> Splits:
    if path.suffix != ".said":
        return {}
    return {"all": [Utterance(wav.stem, wav, wav.stem) for wav in sorted(path.glob("*.wav"))]}
