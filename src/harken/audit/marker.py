"""The file that says which manifests `prepare` wrote, so that they are not checked again."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from harken.corpora.splits import NAMED_SPLITS
from harken.settings import Settings
from harken.storage import read_versioned
from harken.text.normaliser import TextNormaliser

MARKER_FILE = "prepared.json"
FORMAT_VERSION = 1
LISTS = [f"{name}.{suffix}" for name in NAMED_SPLITS for suffix in ("jsonl", "list")]


class Marker(Settings):
    format_version: int = FORMAT_VERSION
    text: TextNormaliser
    characters: str
    """All those of the training text, which a sample of its shards may lack."""
    sha256: dict[str, str]


def write_marker(
    folder: Path, lists: Sequence[Path], normaliser: TextNormaliser, characters: str
) -> None:
    digests = {file.name: _digest(file) for file in lists}
    marker = Marker(text=normaliser, characters=characters, sha256=digests)
    (folder / MARKER_FILE).write_text(marker.model_dump_json(indent=2) + "\n", encoding="utf-8")


def read_marker(path: Path) -> Marker | None:
    """Of the prepared folder that `path` is, or is in."""
    file = (path if path.is_dir() else path.parent) / MARKER_FILE
    return Marker.parse(read_versioned(file, FORMAT_VERSION), file) if file.is_file() else None


def is_prepared(path: Path) -> bool:
    """Whether `prepare` wrote this folder, manifest or shard list, and nobody edited it since."""
    if (marker := read_marker(path)) is None:
        return False
    named = [path / name for name in LISTS] if path.is_dir() else [path]
    files = [file for file in named if file.is_file()]
    return bool(files) and all(marker.sha256.get(file.name) == _digest(file) for file in files)


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
