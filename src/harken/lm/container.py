"""Harken's language-model file: a line that names it, a line of JSON, then aligned blocks."""

import json
import mmap
import os
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from harken.errors import HarkenError
from harken.settings import Settings
from harken.storage import atomically

FORMAT_VERSION = 1
MAGIC = b"Harken language model\n"
HEADER_BYTES = 512
ALIGNMENT = 8

Kind = Literal["ngram", "lstm", "transformer"]
Over = Literal["words", "units"]


class Header(Settings):
    format_version: int = FORMAT_VERSION
    kind: Kind
    over: Over | None = None
    """An ARPA file does not say."""
    counts: tuple[int, ...] = ()
    """Of the n-grams of each order."""
    sizes: tuple[int, ...] = ()
    """Of the blocks, in bytes."""
    checksum: int = 0


def file_size(sizes: Sequence[int]) -> int:
    return HEADER_BYTES + sum(size + -size % ALIGNMENT for size in sizes)


def write_blocks(path: Path, header: Header, blocks: Sequence[bytes]) -> None:
    filled = {"sizes": tuple(map(len, blocks)), "checksum": _checksum(blocks)}
    head = MAGIC + header.model_copy(update=filled).model_dump_json().encode()
    assert len(head) < HEADER_BYTES
    # A new file takes the name, so a process that has mapped the old one is not disturbed.
    with atomically(path) as partial, partial.open("wb") as file:
        file.write(head.ljust(HEADER_BYTES - 1) + b"\n")
        for block in blocks:
            file.writelines([block, bytes(-len(block) % ALIGNMENT)])


def is_packed(path: Path) -> bool:
    """Even if it is damaged."""
    return first_bytes(path).startswith(MAGIC)


def kind_of(path: Path) -> Kind | None:
    """None for a file in another format."""
    return _header(first_bytes(path), path).kind if is_packed(path) else None


def first_bytes(path: Path) -> bytes:
    try:
        if path.exists() and not (path.is_file() or path.is_dir()):  # It could be read only once.
            raise HarkenError(f"{path}: it is a pipe or a device; save it as a file")
        with path.open("rb") as file:
            return file.read(HEADER_BYTES)
    except OSError as error:
        raise HarkenError(f"{path}: {error.strerror}") from None


def map_blocks(path: Path) -> tuple[Header, list[memoryview]]:
    """The blocks stay in the page cache, which all processes share."""
    with path.open("rb") as file:
        header = _header(file.read(HEADER_BYTES), path)
        if os.fstat(file.fileno()).st_size != file_size(header.sizes):
            raise HarkenError(f"{path}: it is cut short or damaged; copy or build it again")
        whole = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    blocks = [whole[file_size(header.sizes[:n]) :][:size] for n, size in enumerate(header.sizes)]
    # Compiled code follows the tables' pointers unchecked.
    if _checksum(blocks) != header.checksum:
        raise HarkenError(f"{path}: it is damaged; copy or build it again")
    return header, blocks


def _header(head: bytes, path: Path) -> Header:
    try:
        values = json.loads(head.removeprefix(MAGIC).partition(b"\n")[0])
        version = int(values["format_version"])
    except ValueError, LookupError, TypeError, OverflowError:
        raise HarkenError(f"{path}: it is cut short or damaged; copy or build it again") from None
    if version > FORMAT_VERSION:
        raise HarkenError(f"{path}: its format, {version}, is too new to read; upgrade Harken")
    return Header.parse(values, path)


def _checksum(blocks: Sequence[bytes | memoryview]) -> int:
    checksum = 0
    for block in blocks:
        checksum = zlib.crc32(block, checksum)
    return checksum
