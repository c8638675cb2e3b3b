"""Files of `KEY VALUE` lines, as Kaldi, LibriSpeech and AISHELL keep their transcripts."""

from collections.abc import Iterator
from pathlib import Path

from harken.storage import read_lines


def read_keyed(path: Path, encoding: str) -> Iterator[tuple[int, str, str]]:
    """Each line's number, key and value, which may be empty."""
    for number, line in enumerate(read_lines(path, encoding), start=1):
        if parts := line.split(maxsplit=1):
            yield number, parts[0], "".join(parts[1:]).rstrip()
