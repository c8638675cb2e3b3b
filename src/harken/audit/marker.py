"""The file that says which manifests `prepare` wrote, so that they are not checked again."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path

from harken.storage import read_versioned
from harken.text.normaliser import TextNormaliser

MARKER_FILE = "prepared.json"
FORMAT_VERSION = 1
LISTS = [f"{name}.{suffix}" for name in ("train", "dev", "test") for suffix in ("jsonl", "list")]


def write_marker(folder: Path, lists: Sequence[Path], normaliser: TextNormaliser) -> None:
    values = {
        "format_version": FORMAT_VERSION,
        "text": normaliser.model_dump(),
        "sha256": {file.name: _digest(file) for file in lists},
    }
    (folder / MARKER_FILE).write_text(json.dumps(values, indent=2) + "\n", encoding="utf-8")


def is_prepared(path: Path) -> bool:
    """Whether `prepare` wrote this folder, manifest or shard list, and nobody edited it since."""
    folder = path if path.is_dir() else path.parent
    if not (folder / MARKER_FILE).is_file():
        return False
    digests = read_versioned(folder / MARKER_FILE, FORMAT_VERSION).get("sha256")
    named = [folder / name for name in LISTS] if path.is_dir() else [path]
    files = [file for file in named if file.is_file()]
    return (
        isinstance(digests, dict)
        and bool(files)
        and all(file.name in digests and digests[file.name] == _digest(file) for file in files)
    )


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
