"""Reading and writing what users keep, so that a crash or a newer format loses nothing."""

import gzip
import hashlib
import os
import shutil
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from harken.errors import HarkenError

DEFAULT_ENCODING = "utf-8-sig"
PARTIAL = ".partial"

Record = dict[str, Any]


def exists(path: Path) -> bool:
    """Unlike `Path.exists`, it does not raise for a name that is too long or is forbidden."""
    return os.path.exists(path)  # noqa: PTH110


def read_text(path: Path, encoding: str | None = None) -> str:
    return "".join(read_lines(path, encoding))


def read_lines(path: Path, encoding: str | None = None) -> Iterator[str]:
    """The lines of a text file, or of a gzipped one, each with its line feed.

    Without an `encoding`, it is a kind of file that is always UTF-8.
    """
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with (
        decoding(path, encoding),
        opener(path, "rt", encoding=encoding or DEFAULT_ENCODING) as file,
    ):
        for line in file:
            if "\0" in line:  # UTF-16 without a byte order mark passes for UTF-8.
                raise UnicodeError
            # Files that were joined have a mark in the middle, too.
            yield line.removeprefix("\ufeff") or "\n"


def first_line(path: Path, encoding: str) -> str:
    """The first that is not blank, without its margins."""
    return next(filter(None, map(str.strip, read_lines(path, encoding))), "")


@contextmanager
def decoding(name: object, encoding: str | None) -> Iterator[None]:
    """Around the reading of text from the file `name`."""
    option = "" if encoding is None else ", or give --encoding to harken prepare, align or lm"
    encoding = DEFAULT_ENCODING if encoding is None else encoding
    try:
        "".encode(encoding)
    except LookupError, ValueError:
        raise HarkenError(
            f"--encoding: '{encoding}' is not a known encoding, such as utf-16, gb18030 or cp1252"
        ) from None
    try:
        yield
    except gzip.BadGzipFile, EOFError, zlib.error:
        raise HarkenError(f"{name}: not a whole gzip file") from None
    except OSError as error:
        raise HarkenError(f"{name}: {error.strerror}") from None
    except UnicodeError:
        expected = encoding.upper().removesuffix("-SIG")
        raise HarkenError(f"{name}: not {expected} text; save it as UTF-8{option}") from None


def read_records(path: Path, encoding: str = DEFAULT_ENCODING) -> Iterator[tuple[str, Record]]:
    """The objects in JSON Lines, or in one JSON array, each with its place in the file."""
    first = True
    for number, line in enumerate(read_lines(path, encoding), start=1):
        if line.isspace():
            continue
        if first and line.lstrip().startswith("["):
            for index, item in enumerate(read_json(path, encoding), start=1):
                if not isinstance(item, dict):
                    raise HarkenError(f"{path}, item {index}: it is not a JSON object")
                yield f"item {index}", item
            return
        first = False
        try:
            record = parse_record(line)
        except HarkenError as error:
            raise HarkenError(f"{path}, line {number}: {error}") from None
        yield f"line {number}", record


def parse_record(text: str) -> Record:
    try:
        record = from_json(text, cache_strings="keys")  # Several times as fast as `json.loads`.
    except ValueError as error:
        raise HarkenError(f"Invalid JSON: {str(error).split(' at line ')[0]}") from None
    if not isinstance(record, dict):
        raise HarkenError("it is not a JSON object")
    return record


def read_json(path: Path, encoding: str | None = None) -> Any:
    try:
        return from_json(read_text(path, encoding))
    except ValueError as error:
        raise HarkenError(f"{path}: damaged JSON: {error}") from None


def read_versioned(path: Path, newest_version: int) -> Any:
    """Read a JSON object, unless its format is newer than this release knows."""
    values = read_json(path)
    version = values.get("format_version") if isinstance(values, dict) else None
    if not isinstance(version, int):
        raise HarkenError(f"{path}: not written by Harken: it has no format version")
    if version > newest_version:
        raise HarkenError(
            f"{path}: format version {version} is newer than this release reads "
            f"({newest_version}); upgrade Harken"
        )
    return values


def require_unused(folder: Path) -> None:
    held = list(folder.iterdir()) if folder.is_dir() else []
    if held and all(entry.match(f".*{PARTIAL}") for entry in held):  # It looks empty.
        raise HarkenError(
            f"{held[0]}: a command did not finish it; unless that still runs, delete it"
        )
    if held or (folder.exists() and not folder.is_dir()):
        raise HarkenError(f"{folder}: already exists and is not empty; choose another name")


def require_writable(path: Path, *suffixes: str) -> None:
    """Before long work. Where `suffixes` are given, it is to be a file that ends in one of them."""
    if suffixes and (path.suffix.lower() not in suffixes or path.is_dir()):
        raise HarkenError(f"{path}: give the name of a file that ends in {' or '.join(suffixes)}")
    home = next(folder for folder in path.absolute().parents if exists(folder))
    home = path if path.is_dir() else home
    if not home.is_dir() or not os.access(home, os.W_OK):
        raise HarkenError(f"{path}: {home} is not a folder that can be written to")


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary name for a file or folder, which becomes `path` once it is whole."""
    # A folder that is there already may be a mount point or a link, so it is filled, not replaced.
    fills = path.is_dir()
    home = path if fills else path.parent
    home.mkdir(parents=True, exist_ok=True)
    partial = home / f".{uuid.uuid4().hex[:8]}{PARTIAL}"
    try:
        yield partial
        if fills:
            for file in list(partial.iterdir()):
                file.replace(path / file.name)
        else:
            if partial.is_file():  # After a power cut, the new name must not hold an empty file.
                with partial.open("ab") as written:
                    os.fsync(written)
            partial.replace(path)
    finally:
        if partial.is_dir():
            shutil.rmtree(partial)
        partial.unlink(missing_ok=True)


def adopt(source: Path, folder: Path) -> str:
    """Copy a file in, under a name of its own: no file that is there is ever replaced."""
    if source.resolve().parent == folder.resolve():
        return source.resolve().name
    with source.open("rb") as file:
        name = f"{hashlib.file_digest(file, 'sha256').hexdigest()[:8]}-{source.name}"
    with atomically(folder / name) as partial:
        shutil.copyfile(source, partial)
    return name
