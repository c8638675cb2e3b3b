"""Which names stand for a pretrained model, and where its converted copy is kept."""

import hashlib
import re
from pathlib import Path

from platformdirs import user_cache_path

CONFIG_FILE = "config.json"
# A new number makes every model be converted again.
CONVERSION = 1
HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
# The manual's names for folders. Before they are made, they are still no owners on the hub.
OWN_FOLDERS = ("models", "runs")
WELL_KNOWN = tuple(f"openai/whisper-{size}" for size in ("tiny", "base", "small", "medium"))


def is_pretrained(name: Path) -> bool:
    """A folder as `transformers` saves one, or a name on the hub.

    Where `old/` is a folder, `old/mine` is a slip of the hand, and goes to no server.
    """
    if name.exists():
        return (name / CONFIG_FILE).is_file()
    is_local = name.parent.exists() or name.parent.name in OWN_FOLDERS
    return HUB_NAME.fullmatch(name.as_posix()) is not None and not is_local


def converted_folder(name: Path) -> Path:
    """A local model gets a new one whenever its files change."""
    label = name.as_posix().replace("/", "--")
    if name.exists():
        files = [(f.name, f.stat().st_size, f.stat().st_mtime_ns) for f in sorted(name.iterdir())]
        digest = hashlib.sha256(repr((name.resolve(), files)).encode()).hexdigest()
        label = f"{name.resolve().name}-{digest[:16]}"
    return user_cache_path("harken", appauthor=False) / f"converted-{CONVERSION}" / label
