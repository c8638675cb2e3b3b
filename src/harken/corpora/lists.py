"""Files that list utterances: which kind one is, and which of a folder's to read."""

import logging
from collections.abc import Sequence
from pathlib import Path

from harken.corpora.folders import audio_by_stem, folded, is_audio, listing, suffix_of
from harken.corpora.lhotse import partner, read_cuts, read_supervisions
from harken.corpora.naming import (
    bare_name,
    choose_by_name,
    joined,
    split_named,
    split_within,
    warn_of_unread,
)
from harken.corpora.nemo import read_nemo
from harken.corpora.shards import TAR_NAME, read_shard, shard_lists
from harken.corpora.sheets import NotAListError, columns_at, read_json_sheet
from harken.corpora.sidecars import PAPERWORK, TRANSCRIPT_SUFFIXES
from harken.corpora.splits import Splits
from harken.corpora.table import read_sheets, read_table
from harken.corpora.transcripts import SUBTITLE_SUFFIXES
from harken.errors import HarkenError
from harken.manifest import read_manifest
from harken.storage import exists, first_line, read_records

logger = logging.getLogger(__name__)

JSON_SUFFIXES = (".jsonl", ".json", ".ndjson", ".list")
TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm")
# Where a folder has a list in two forms, the earlier is read.
SUFFIXES = JSON_SUFFIXES + TABLE_SUFFIXES
OTHER_TABLES = (".xls", ".ods", ".numbers", ".parquet", ".arrow")
AUDIO_FIELDS = {"wav", "audio_filepath", "file_name"}
USUAL_NAMES = ("metadata", "manifest", "data")


def read_list(path: Path, encoding: str) -> Splits:
    if path.is_dir() or is_audio(path) or suffix_of(path) in SUBTITLE_SUFFIXES:
        return {}
    if suffix_of(path) in OTHER_TABLES:
        raise HarkenError(f"{path}: {suffix_of(path)} files are not read; save it as CSV or XLSX")
    if TAR_NAME.search(path.name):
        return {"all": read_shard(path, encoding)}
    if suffix_of(path) in TABLE_SUFFIXES:
        return read_table(path, encoding)
    if tars := shard_lists(path, encoding):
        return {"all": [u for tar in tars["all"] for u in read_shard(tar, encoding)]}
    if suffix_of(path) in JSON_SUFFIXES or first_line(path, encoding)[:1] in "{[":
        return _read_json_list(path, encoding)
    return read_table(path, encoding)


def read_lists(folder: Path, encoding: str) -> Splits:
    """The lists that are named for splits or, failing that, the folder's one list."""
    files = candidates(folder)
    exact = {bare_name(file): file for file in reversed(files) if split_named(bare_name(file))}
    if exact:  # What else lies beside train.jsonl is a report, or a copy in another form.
        files = [f for f in files if split_within(f.name) and not _is_copy(f, exact)]
    found = {}
    for file in files:
        try:
            found[file] = read_list(file, encoding)
        except NotAListError:
            if file in exact.values():
                raise
    found = {f: splits for f, splits in found.items() if exact or any(splits.values())}
    if not found:
        return {}
    chosen = choose_by_name(list(found))
    usual = [file for file in found if bare_name(file) in USUAL_NAMES]
    if usual or not chosen:
        if len(found) > 1 and not usual:
            names = ", ".join(file.name for file in found)
            raise HarkenError(f"{folder}: it has several lists ({names}); name the one to read")
        chosen = {"all": (usual or list(found))[:1]}
    read = [file for lists in chosen.values() for file in lists]
    warn_of_unread(folder, (file for file in files if file not in read))
    _warn_of_sidecars(read[0], found[read[0]])
    return joined(
        (own if split == "all" else split, utterances)
        for split, lists in chosen.items()
        for file in lists
        for own, utterances in found[file].items()
    )


def candidates(folder: Path) -> list[Path]:
    entries = listing(folder)
    files = [file for file in entries if suffix_of(file) in SUFFIXES and file.is_file()]
    # Recognisers leave talk.json and talk.tsv beside talk.wav.
    audio = audio_by_stem(entries) if files else {}
    files = [f for f in files if folded(f.stem) not in audio or split_named(bare_name(f))]
    # Lhotse's recordings are read with their supervisions, and its cuts would repeat both.
    names = set(files)
    files = [f for f in files if (pair := partner(f, "recordings")) != f and pair in names] or files
    return sorted(files, key=lambda file: SUFFIXES.index(suffix_of(file)))


def why_unread(files: Sequence[Path], encoding: str) -> str:
    """What keeps the likeliest of these from giving transcripts, if any of them might."""
    suffixes = (*SUFFIXES, *OTHER_TABLES, ".txt")
    likely = [f for f in files if suffix_of(f) in suffixes and not PAPERWORK.match(f.name)]
    if not likely:
        return ""
    file = min(likely, key=lambda file: suffixes.index(suffix_of(file)))
    try:
        found = any(read_list(file, encoding).values())
    except HarkenError as error:
        return str(error)
    return f"{file}: " + ("name it itself to read it" if found else "it lists no utterances")


def _warn_of_sidecars(file: Path, splits: Splits) -> None:
    """A table of ratings or classes can pass for one of transcripts."""
    firsts = (part[0].wav for part in splits.values() if part and is_audio(part[0].wav))
    beside = (wav.with_suffix(suffix) for wav in firsts for suffix in TRANSCRIPT_SUFFIXES)
    if sidecar := next(filter(exists, beside), None):
        logger.warning("the text is read from %s, not from files such as %s", file, sidecar)


def _is_copy(file: Path, exact: dict[str, Path]) -> bool:
    first = exact.get(bare_name(file), file)
    return suffix_of(first) != suffix_of(file)


def _read_json_list(path: Path, encoding: str) -> Splits:
    if first_line(path, encoding) == "{":
        raise NotAListError(f"{path}: it is one JSON object; a manifest has an object on each line")
    try:
        place, first = next(read_records(path, encoding), ("", {"key": ""}))
    except HarkenError as error:
        raise NotAListError(str(error)) from None
    names = {name.strip().lower() for name in first}
    if "supervisions" in names or "tracks" in names:
        return {"all": read_cuts(path, encoding)}
    is_supervision = {"id", "recording_id", "duration"} <= names
    if {"sources", "sampling_rate"} <= names or (is_supervision and not names & AUDIO_FIELDS):
        return {"all": read_supervisions(path, encoding)}
    columns = columns_at(path, place, list(first))
    if "audio_filepath" in names and ("text" in names or not columns):
        return {"all": read_nemo(path, encoding)}
    if "wav" in columns and not {"key", "wav", "txt"} <= names:
        return read_sheets(path, [read_json_sheet(path, encoding)])
    if not names & {"key", "wav", "txt"}:
        raise NotAListError(f"{path}: its objects have no 'wav' and 'txt', or other usual names")
    return {"all": read_manifest(path, encoding)}
