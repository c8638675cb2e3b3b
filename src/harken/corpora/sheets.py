"""The rows of CSV, TSV and JSON tables, under a header that is found by its names."""

import csv
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from harken.corpora.columns import Column, find_columns
from harken.corpora.folders import AUDIO_ENDING, is_audio
from harken.errors import HarkenError
from harken.storage import read_lines, read_records

Row = tuple[str, list[str]]
"""Its place in the file, and its cells."""

DELIMITERS = "\t;,|"
MAX_ROWS_ABOVE_HEADER = 50
MAX_CELL_CHARACTERS = 10_000_000


class NotAListError(HarkenError):
    """The file does not list utterances, and may be there for another purpose."""


class Sheet(NamedTuple):
    header: list[str]
    rows: list[Row]
    name: str = ""
    decimal_mark: str | None = None
    """What the kind of file suggests, for when its times do not tell."""


def under_header(path: Path, rows: Iterator[Row]) -> Sheet | None:
    for place, cells in islice(rows, MAX_ROWS_ABOVE_HEADER + 1):
        if columns_at(path, place, cells):
            return Sheet(cells, list(rows))
    return None


def read_delimited(path: Path, encoding: str) -> Sheet | None:
    csv.field_size_limit(MAX_CELL_CHARACTERS)  # An hour's transcript is past the default.
    top = list(islice(read_lines(path, encoding), MAX_ROWS_ABOVE_HEADER + 1))
    for number, line in enumerate(top, start=1):
        for delimiter in (mark for mark in DELIMITERS if mark in line):
            header = next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True))
            if columns_at(path, f"line {number}", header):
                # Common Voice writes a sentence's own quotation marks as they are.
                quoted = delimiter != "\t" or line.split("\t")[0] != "client_id"
                rows = _read_rows(path, encoding, delimiter, number, quoted)
                return Sheet(header, rows, decimal_mark="," if delimiter == ";" else None)
    return _read_headless(path, encoding, next(filter(str.strip, top), ""))


def read_json_sheet(path: Path, encoding: str) -> Sheet:
    records = [
        # Hugging Face's audio column holds an object.
        (place, {k: v.get("path", v) if isinstance(v, dict) else v for k, v in record.items()})
        for place, record in read_records(path, encoding)
    ]
    header = list(dict.fromkeys(name for _, record in records for name in record))
    columns_at(path, "among its objects", header)
    rows = [(place, [cell_text(record.get(name)) for name in header]) for place, record in records]
    return Sheet(header, rows, decimal_mark=".")


def cell_text(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if value.is_integer() else repr(value)
    return "" if value is None else str(value)


def columns_at(path: Path, place: str, cells: list[str]) -> dict[str, Column]:
    try:
        return find_columns(cells)
    except HarkenError as error:
        raise HarkenError(f"{path}, {place}: {error}") from None


def _read_headless(path: Path, encoding: str, first_line: str) -> Sheet | None:
    """`AUDIO|TEXT` with any delimiter, or LJSpeech's `KEY|TEXT|TEXT IN WORDS`."""
    for delimiter in "|\t;,":
        name, *rest = first_line.split(delimiter)
        if rest and (delimiter == "|" or is_audio(Path(name.strip('" ')))):
            rows = _read_rows(path, encoding, delimiter, 0, quoted=delimiter != "|")
            filled = [cells for _, cells in rows if any(cells)]
            if filled and len(filled[0]) == 2:
                return Sheet(["audio", "text"], rows)
            # A third column may as well be a speaker, unless it often repeats the second.
            if 3 * sum(cells[1:2] == cells[2:] for cells in filled) >= max(len(filled), 1):
                return Sheet(["audio", "text"], [(p, c[:1] + c[1:][-1:]) for p, c in rows])
    return None


def _read_rows(path: Path, encoding: str, delimiter: str, skip: int, quoted: bool) -> list[Row]:
    lines = list(read_lines(path, encoding))[skip:]
    if quoted:
        try:
            return list(_quoted_rows(path, lines, delimiter, skip))
        except HarkenError:
            if delimiter in ",;":  # With tabs and bars, many programs quote nothing.
                raise
    numbered = enumerate(lines, start=skip + 1)
    return [(f"line {number}", line.rstrip("\n").split(delimiter)) for number, line in numbered]


def _quoted_rows(path: Path, lines: Iterable[str], delimiter: str, skip: int) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    number = skip + 1
    try:
        for cells in reader:
            # A stray quote that a later one closes swallows the rows between them.
            if any(AUDIO_ENDING.search(cell.partition("\n")[2]) for cell in cells if "\n" in cell):
                raise csv.Error
            yield f"line {number}", cells
            number = skip + reader.line_num + 1
    except csv.Error:
        raise HarkenError(
            f'{path}, line {number}: a cell opens with " and does not close with it; '
            'put the whole cell in quotes, and write each " inside it as ""'
        ) from None
