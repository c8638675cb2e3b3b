"""Corpora in their own layouts, read in place."""

import logging
from pathlib import Path

from harken.corpora.an4 import read_an4
from harken.corpora.librispeech import read_librispeech
from harken.corpora.splits import Split, Splits
from harken.errors import HarkenError
from harken.manifest import Utterance, read_manifest

__all__ = ["choose_split", "read_corpus", "read_split"]

logger = logging.getLogger(__name__)


def read_manifests(path: Path) -> Splits:
    if path.is_file():
        return {"all": read_manifest(path)}
    names: tuple[Split, ...] = ("train", "dev", "test")
    files = {name: path / f"{name}.jsonl" for name in names}
    return {name: read_manifest(file) for name, file in files.items() if file.is_file()}


# Each returns nothing for a path that is not in its layout.
READERS = (read_an4, read_manifests, read_librispeech)


def read_corpus(path: Path, encoding: str = "utf-8-sig") -> Splits:
    if not path.exists():
        raise HarkenError(f"{path}: No such file or directory")
    for reader in READERS:
        if splits := reader(path):
            return splits
    raise HarkenError(f"{path}: not a manifest, a folder of manifests, AN4 or LibriSpeech")


def read_split(path: Path, *wanted: Split) -> list[Utterance]:
    """Read the first of the `wanted` splits that the corpus has, or all of one without splits."""
    return choose_split(read_corpus(path), path, *wanted)


def choose_split(splits: Splits, path: Path, *wanted: Split) -> list[Utterance]:
    # To name one split is to choose it; among several, the test set is never taken by accident.
    names = list(splits) if len(splits) == 1 else [name for name in wanted if name in splits]
    if not names:
        raise HarkenError(f"{path}: it has no {wanted[0]} split, only {' and '.join(splits)}")
    if names[0] not in (*wanted, "all"):
        logger.warning("%s: using its %s split, as it has no other", path, names[0])
    if not splits[names[0]]:
        raise HarkenError(f"{path}: it has no utterances")
    return splits[names[0]]
