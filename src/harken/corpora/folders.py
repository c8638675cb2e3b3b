"""Finding files as people name them: in any letter case, and among hidden ones."""

import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from harken.errors import HarkenError

# Where a recording is there in two forms, the earlier suffix is read.
AUDIO_SUFFIXES = (
    *(".flac", ".wav", ".wave", ".sph", ".aiff", ".aif", ".caf", ".au", ".w64", ".wv", ".ape"),
    *(".opus", ".ogg", ".oga", ".m4a", ".m4b", ".aac", ".mp3", ".mp2", ".wma", ".amr", ".ac3"),
    *(".mka", ".weba", ".webm", ".mp4", ".m4v", ".mkv", ".mov", ".avi", ".wmv", ".flv", ".3gp"),
    *(".mpg", ".mpeg", ".mts", ".ts", ".m2ts", ".3gpp", ".aifc", ".gsm"),
)
AUDIO_ENDING = re.compile(
    f"(?:{'|'.join(map(re.escape, AUDIO_SUFFIXES))})(?![^,;|\t\n])", re.IGNORECASE
)


def folded(name: str) -> str:
    # macOS stores an accent apart from its letter.
    return unicodedata.normalize("NFC", name).casefold()


def is_audio(path: Path) -> bool:
    return path.suffix.lower() in AUDIO_SUFFIXES


def suffix_of(path: Path) -> str:
    """In lower case, and of what it holds if it is gzipped."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def listing(folder: Path) -> list[Path]:
    """What a folder holds, in order, without hidden files and Office's locks. A file holds none."""
    try:
        names = sorted(os.listdir(folder))  # noqa: PTH208 - Names sort much faster than paths.
    except NotADirectoryError, FileNotFoundError:
        return []
    except OSError as error:
        raise HarkenError(f"{folder}: {error.strerror}") from None
    return [folder / name for name in names if not name.startswith((".", "~$", "__MACOSX"))]


def by_name(folder: Path) -> dict[str, Path]:
    return {folded(path.name): path for path in listing(folder)}


def suffix_rank(audio: Path) -> int:
    return AUDIO_SUFFIXES.index(audio.suffix.lower())


def audio_by_stem(files: list[Path]) -> dict[str, Path]:
    audio = sorted(filter(is_audio, files), key=suffix_rank)
    return {folded(file.stem): file for file in reversed(audio)}


def walk(folder: Path) -> Iterator[tuple[Path, list[Path]]]:
    """Each folder with its files. Links are followed, as large parts are often on another disk."""
    waiting, seen = [folder], set()
    while waiting:
        folder = waiting.pop()
        if (real := folder.resolve()) not in seen:
            seen.add(real)
            entries = listing(folder)
            folders = dict.fromkeys(filter(Path.is_dir, entries))
            yield folder, [entry for entry in entries if entry not in folders]
            # What `prepare` wrote inside its source is no part of that source.
            waiting += (f for f in reversed(folders) if not (f / "audit.html").exists())
