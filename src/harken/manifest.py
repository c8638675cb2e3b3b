"""Manifests: JSON Lines, one utterance a line, as in WeNet's `data.list`."""

import gc
import json
import math
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from harken.audio import Clip
from harken.errors import HarkenError
from harken.pages import visible
from harken.storage import DEFAULT_ENCODING, Record, exists, read_records

NO_FIELDS: Mapping[str, Any] = {}  # Shared, since an empty dict for each line adds up.
CAUSE_CHARACTERS = 400
MAX_NUMBER = 2**42
"""FFmpeg counts microseconds in 63 bits."""


@dataclass(slots=True)
class Utterance:
    key: str
    wav: Path
    txt: str
    start: float | None = None
    end: float | None = None
    channel: int | None = None
    speaker: str | None = None
    duration: float | None = None
    """In seconds, as the audit measured it. It never decides what is decoded."""
    span: tuple[int, int] | None = None
    """The offset and size in bytes of the audio, where `wav` is a tar file."""
    extra: Mapping[str, Any] = field(default_factory=dict)
    """Free fields, kept as they are."""

    @property
    def clip(self) -> Clip:
        return Clip(self.wav, self.start or 0.0, self.end, self.channel, self.span)


FIELDS = dict.fromkeys(each.name for each in fields(Utterance) if each.name != "extra")


def read_manifest(path: Path, encoding: str = DEFAULT_ENCODING) -> list[Utterance]:
    """Relative audio paths start at the manifest's folder."""
    locate = locator(path.parent)
    return convert_records(path, encoding, lambda values: (from_fields(values, locate),))


def write_manifest(path: Path, utterances: Iterable[Utterance]) -> None:
    """Paths under the manifest's folder are written relative, so that the folder can be moved."""
    folder = path.parent.absolute().as_posix().removesuffix("/") + "/"
    with path.open("w", encoding="utf-8") as file:
        for utterance in utterances:
            wav = utterance.wav.absolute().as_posix()
            inside = "/../" not in wav[len(folder) - 1 :]
            values = to_fields(utterance) | {"wav": wav.removeprefix(folder) if inside else wav}
            try:
                file.write(json.dumps(values, ensure_ascii=False) + "\n")
            except UnicodeEncodeError:
                raise HarkenError(f"{wav!a}: its name is not UTF-8; rename it") from None


def convert_records[T](
    path: Path, encoding: str, convert: Callable[[Record], Iterable[T]]
) -> list[T]:
    """Convert each object of a JSON Lines file, and name the line that cannot be."""
    results: list[T] = []
    collecting = gc.isenabled()
    gc.disable()  # It would walk the growing list again and again, and find no cycles.
    try:
        for place, record in read_records(path, encoding):
            try:
                results += convert(record)
            except HarkenError as error:  # It may quote any of the line's values.
                cause = visible(str(error), CAUSE_CHARACTERS)
                raise HarkenError(f"{path}, {place}: {cause}") from None
    finally:
        if collecting:
            gc.enable()
    return results


def resolve_name(folder: Path, name: str) -> Path:
    """The file that a list in `folder` means by `name`."""
    if "\0" in name or not name:
        raise HarkenError(f"{name!r} is not the name of an audio file")
    path = folder / name
    if "\\" in name and not exists(path):
        return folder / name.replace("\\", "/")  # The list was written on Windows.
    return path


def locator(folder: Path) -> Callable[[str], Path]:
    """Like `resolve_name`, but the segments of a recording share one path."""
    return lru_cache(maxsize=64)(partial(resolve_name, folder))


def to_fields(utterance: Utterance) -> Record:
    values = {name: value for name in FIELDS if (value := getattr(utterance, name)) is not None}
    return values | {name: value for name, value in utterance.extra.items() if name not in FIELDS}


def from_fields(values: Record, locate: Callable[[str], Path]) -> Utterance:
    """Check a line's fields: written out, since a pydantic model for each is too slow and large."""
    extra = NO_FIELDS
    if not values.keys() <= FIELDS.keys():
        # A misread "Start" would silently pair a transcript with the whole recording.
        values = {
            folded if (folded := name.strip().lower()) in FIELDS else name: value
            for name, value in values.items()
        }
        extra = {name: value for name, value in values.items() if name not in FIELDS} or NO_FIELDS
    get = values.get
    start, end, channel, speaker = get("start"), get("end"), get("channel"), get("speaker")
    if start is not None or end is not None:
        start, end = as_number(start, "start"), as_number(end, "end")
        if end is not None and end <= (start or 0):
            raise HarkenError("'end' is not after 'start'")
    span = get("span")
    return Utterance(
        as_text(get("key"), "key"),
        locate(as_text(get("wav"), "wav")),
        as_text(get("txt"), "txt"),
        start,
        end,
        None if channel in (None, "") else _as_index(channel, "channel"),
        None if _is_missing(speaker) else sys.intern(as_text(speaker, "speaker")) or None,
        as_number(get("duration"), "duration"),
        None if span is None else _as_span(span),
        extra,
    )


def as_text(value: object, name: str) -> str:
    if type(value) is str:
        return value
    if _is_missing(value):
        raise HarkenError(f"'{name}' is missing")
    if type(value) not in (int, float):
        raise HarkenError(f"'{name}' is not text")
    return str(value)


def _is_missing(value: object) -> bool:
    """An empty cell that has been through pandas is NaN."""
    return value is None or (type(value) is float and math.isnan(value))


def as_number(value: Any, name: str) -> float | None:
    if value is None or value == "":
        return None
    try:
        if 0 <= (number := float(value)) < MAX_NUMBER and type(value) is not bool:
            return number
    except TypeError, ValueError, OverflowError:
        pass
    raise HarkenError(f"'{name}' must be a number from 0 up to {MAX_NUMBER:.0e}, not {value!r:.40}")


def _as_index(value: object, name: str) -> int:
    number = as_number(value, name)
    if number is None or not number.is_integer():
        raise HarkenError(f"'{name}' must be a whole number from 0 up, not {value!r:.40}")
    return int(number)


def _as_span(value: object) -> tuple[int, int]:
    if not isinstance(value, list | tuple) or len(value) != 2:
        raise HarkenError("'span' must be an offset and a size, in bytes")
    return _as_index(value[0], "span"), _as_index(value[1], "span")
