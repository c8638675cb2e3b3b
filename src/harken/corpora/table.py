"""Tables with a row for each utterance: CSV, TSV, XLSX, and Hugging Face's metadata files."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path

from harken.corpora.columns import TIMES, Column, find_columns
from harken.corpora.folders import AUDIO_ENDING, folded
from harken.corpora.lost_audio import find_audio
from harken.corpora.naming import joined, split_named, split_within
from harken.corpora.sheets import NotAListError, Sheet, read_delimited
from harken.corpora.sides import count_from_zero, parse_channel
from harken.corpora.splits import Split, Splits
from harken.corpora.times import decimal_mark_of, parse_time
from harken.corpora.workbook import read_workbook
from harken.errors import HarkenError
from harken.manifest import FIELDS, Utterance, locator
from harken.storage import exists


def read_table(path: Path, encoding: str) -> Splits:
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        sheets = read_workbook(path)
    else:
        sheets = list(filter(None, [read_delimited(path, encoding)]))
    if not sheets:
        raise NotAListError(
            f"{path}: no row names an audio column (such as file_name, path or audio) "
            "and a transcript column (such as text, transcript or sentence)"
        )
    return read_sheets(path, sheets)


def read_sheets(path: Path, sheets: Sequence[Sheet]) -> Splits:
    rows = [row for sheet in sheets for row in _Table(path, sheet).utterances()]
    utterances = [utterance for _, utterance in rows]
    find_audio(path.parent, utterances)
    named = any("wav" in find_columns(sheet.header) for sheet in sheets)
    if not named and not any(exists(utterance.wav) for utterance in utterances):
        raise NotAListError(f"{path}: it has no audio column, and no audio is named by its ids")
    count_from_zero(utterances)
    return joined((split, [utterance]) for split, utterance in rows) or {"all": []}


class _Table:
    def __init__(self, path: Path, sheet: Sheet) -> None:
        self._path, self._sheet, self._locate = path, sheet, locator(path.parent)
        self._columns = columns = find_columns(sheet.header)
        columns.setdefault("wav", columns.get("key", Column(0)))
        self._rows = [
            (place, [cell.strip() for cell in cells] + [""] * (len(sheet.header) - len(cells)))
            for place, cells in sheet.rows
            if cells != sheet.header  # Tables that were joined repeat it.
        ]
        # A total or a footnote has no transcript, and no file's name where the other rows have one.
        if any(map(AUDIO_ENDING.search, self._values("wav"))):
            self._rows = [
                (place, cells)
                for place, cells in self._rows
                if self._cell(cells, "txt") or AUDIO_ENDING.search(self._cell(cells, "wav"))
            ]
        # Columns of these names may be about something else, and are then free fields.
        if all(parse_channel(value) is None for value in self._values("channel")):
            columns.pop("channel", None)
        if "split" not in (folded(name.strip()) for name in sheet.header) and not all(
            map(split_within, self._values("split"))
        ):
            del columns["split"]
        times = {value for role in TIMES for value in self._values(role)}
        marks = set(filter(None, map(decimal_mark_of, times)))
        if not marks and sheet.decimal_mark and sheet.decimal_mark in "".join(times):
            marks = {sheet.decimal_mark}
        self._decimal_mark = marks.pop() if len(marks) == 1 else None
        taken = {column.place for column in columns.values()}
        self._free = {
            place: f"{name} (column)" if name.lower() in FIELDS else name
            for place, name in enumerate(map(str.strip, sheet.header))
            if name and place not in taken
        }

    def utterances(self) -> list[tuple[Split | None, Utterance]]:
        found = []
        for place, cells in self._rows:
            try:
                if any(cells[len(self._sheet.header) :]):
                    raise HarkenError(
                        "it has more cells than the header; quote a cell that holds the delimiter"
                    )
                if self._cell(cells, "wav") or self._cell(cells, "txt"):
                    found.append((self._split(cells), self._utterance(cells)))
            except HarkenError as error:
                raise HarkenError(f"{self._path}, {place}: {error}") from None
        if not {"end", "duration"} & self._columns.keys():
            _end_at_next_start(utterance for _, utterance in found)
        return found

    def _utterance(self, cells: list[str]) -> Utterance:
        if not (name := self._cell(cells, "wav")):
            raise HarkenError("it names no audio file")
        start, end = self._time(cells, "start"), self._time(cells, "end")
        if start is None and end is not None and "start" in self._columns:
            raise HarkenError("it has an end but no start")
        if start is not None and end is None and (length := self._time(cells, "duration")):
            end = round(start + length, 6)
        if end is not None and end <= (start or 0):
            raise HarkenError(f"its end, {end:g} s, is not after its start, {start or 0:g} s")
        return Utterance(
            key=self._cell(cells, "key"),
            wav=self._locate(name),
            txt=self._cell(cells, "txt"),
            start=start,
            end=end,
            channel=parse_channel(self._cell(cells, "channel"), strict=True),
            speaker=self._cell(cells, "speaker") or None,
            extra={name: cells[place] for place, name in self._free.items() if cells[place]},
        )

    def _split(self, cells: list[str]) -> Split | None:
        name = self._cell(cells, "split")
        if name and not split_within(name):
            raise HarkenError(f"its split is {name!r:.40}, not train, dev or test")
        return split_within(name) or split_named(self._sheet.name)

    def _time(self, cells: list[str], role: str) -> float | None:
        if (text := self._cell(cells, role)).lower() in ("", "-", "na", "n/a", "nan", "null"):
            return None
        return parse_time(text, self._columns[role].in_ms, self._decimal_mark)

    def _cell(self, cells: list[str], role: str) -> str:
        return cells[self._columns[role].place] if role in self._columns else ""

    def _values(self, role: str) -> set[str]:
        if role not in self._columns:
            return set()
        return {self._cell(cells, role) for _, cells in self._rows} - {""}


def _end_at_next_start(utterances: Iterable[Utterance]) -> None:
    turns: dict[tuple[Path, int | None], list[Utterance]] = {}
    for utterance in utterances:
        if utterance.start is not None:
            turns.setdefault((utterance.wav, utterance.channel), []).append(utterance)
    for recording in turns.values():
        for turn, following in pairwise(sorted(recording, key=lambda u: u.start or 0.0)):
            turn.end = following.start
