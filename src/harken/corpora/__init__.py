"""Corpora in their own layouts, read in place."""

import logging
from collections.abc import Callable, Iterable
from pathlib import Path
from pkgutil import resolve_name

from harken.bundle import SPEC_FILE, WEIGHTS_FILE
from harken.corpora.folders import by_name, is_audio, listing, walk
from harken.corpora.lists import candidates, why_unread
from harken.corpora.naming import choose_by_name, give_keys, joined, split_within, warn_of_unread
from harken.corpora.splits import Split, Splits
from harken.corpora.unpaired import NO_TRANSCRIPT, read_recordings, warn_of_unpaired
from harken.errors import HarkenError
from harken.manifest import Utterance
from harken.storage import DEFAULT_ENCODING

__all__ = ["choose_split", "read_corpus", "read_split"]

logger = logging.getLogger(__name__)

Reader = Callable[[Path, str], Splits]
"""It takes a path and an encoding, and returns nothing for a path that is not in its layout."""

# A new layout is a module of this package, and a line here.
READERS = (
    "an4:read_an4",
    "aishell:read_aishell",
    "common_voice:read_common_voice",
    "kaldi:read_kaldi",
    "lists:read_list",
    "lists:read_lists",
)
# These take whatever they find at any depth, so they are tried last.
SEARCHING_READERS = ("librispeech:read_librispeech", "sidecars:read_sidecars")


def read_corpus(path: Path, encoding: str = DEFAULT_ENCODING, unlabelled: bool = False) -> Splits:
    """With `unlabelled`, recordings need no transcripts."""
    try:
        path.stat()
        if (path / SPEC_FILE).is_file() and (path / WEIGHTS_FILE).is_file():
            raise HarkenError(f"{path}: it is a model, and this is the place for data")
        splits = _read_nested(path, encoding) or _first(path, encoding, SEARCHING_READERS)
        if not splits and unlabelled:
            splits = read_recordings(path)
        if not splits:
            raise _unrecognised(path, encoding)
    except OSError as error:
        raise HarkenError(f"{error.filename or path}: {error.strerror}") from None
    give_keys(splits)
    if not unlabelled:
        warn_of_unpaired(splits, path)
    return splits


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
    # Scored against no text, every word in an untranscribed recording would count as an error.
    utterances = [u for u in splits[names[0]] if u.extra != NO_TRANSCRIPT]
    if not utterances:
        raise HarkenError(f"{path}: it has no utterances")
    return utterances


def _first(path: Path, encoding: str, names: Iterable[str]) -> Splits:
    readers: Iterable[Reader] = (resolve_name(f"{__name__}.{name}") for name in names)
    return next(filter(None, (reader(path, encoding) for reader in readers)), {})


def _read_nested(path: Path, encoding: str) -> Splits:
    return _first(path, encoding, READERS) or _read_subfolders(path, encoding)


def _read_subfolders(path: Path, encoding: str) -> Splits:
    """A folder for each split, or the one folder that an archive unpacks to."""
    entries = listing(path)
    folders = [entry for entry in entries if entry.is_dir()]
    chosen = choose_by_name(folders)
    if not chosen:
        wraps = (
            len(folders) == 1 and not folders[0].is_symlink() and not any(map(is_audio, entries))
        )
        return _read_nested(folders[0], encoding) if wraps else {}
    found = {f: _first(f, encoding, READERS) for each in chosen.values() for f in each}
    if not any(found.values()):
        return {}
    found = {f: splits or _first(f, encoding, SEARCHING_READERS) for f, splits in found.items()}
    alike = (f for f in folders if split_within(f.name) or candidates(f) or "wav.scp" in by_name(f))
    warn_of_unread(path, (folder for folder in alike if not found.get(folder)))
    return joined(
        (split_within(folder.name), utterances)
        for folder, splits in found.items()
        for utterances in splits.values()
    )


def _unrecognised(path: Path, encoding: str) -> HarkenError:
    files = [file for _, files in walk(path) for file in files]
    aside = why_unread(files, encoding)
    if is_audio(path) or any(map(is_audio, files)):
        return HarkenError(
            f"{path}: audio without transcripts; put a .txt, .srt or .vtt file of the same name "
            "beside each recording, list them in a table, or use harken prepare --label-with MODEL"
            + (aside and f" ({aside})")
        )
    if path.is_file():
        return HarkenError(f"{path}: there is no audio file of the same name beside it")
    return HarkenError(aside or f"{path}: it has no audio, manifest, table or wav.scp")
