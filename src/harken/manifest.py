"""Manifests: JSON Lines, one utterance a line, as in WeNet's `data.list`."""

import gc
import json
import math
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from harken.audio import Clip
from harken.errors import HarkenError
from harken.storage import DEFAULT_ENCODING, read_lines

FIELDS = ("key", "wav", "txt", "start", "end", "channel", "speaker", "duration", "span")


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


def read_manifest(path: Path, encoding: str = DEFAULT_ENCODING) -> list[Utterance]:
    """Relative audio paths start at the manifest's folder."""
    locate = locator(path.parent)
    return read_records(path, encoding, lambda values: [from_fields(values, locate)])


def write_manifest(path: Path, utterances: Iterable[Utterance]) -> None:
    """Paths under the manifest's folder are written relative, so that the folder can be moved."""
    folder = os.path.join(path.parent.absolute(), "")  # noqa: PTH118
    with path.open("w", encoding="utf-8") as file:
        for utterance in utterances:
            wav = str(utterance.wav.absolute())
            inside = wav.startswith(folder) and ".." not in wav[len(folder) :].split(os.sep)  # noqa: PTH206
            values = to_fields(utterance)
            values["wav"] = wav[len(folder) :].replace(os.sep, "/") if inside else wav
            file.write(json.dumps(values, ensure_ascii=False) + "\n")


def read_records(
    path: Path, encoding: str, convert: Callable[[dict[str, Any]], Iterable[Utterance]]
) -> list[Utterance]:
    """Convert each line of a JSON Lines file, and name the line that cannot be."""
    utterances: list[Utterance] = []
    collecting = gc.isenabled()
    gc.disable()  # It would walk the growing list again and again, and find no cycles.
    try:
        for number, line in enumerate(read_lines(path, encoding), start=1):
            if line.isspace():
                continue
            try:
                utterances += convert(parse_record(line))
            except HarkenError as error:
                raise HarkenError(f"{path}, line {number}: {error}") from None
    finally:
        if collecting:
            gc.enable()
    return utterances


def parse_record(line: str) -> dict[str, Any]:
    try:
        values = from_json(line, cache_strings="keys")
    except ValueError as error:
        raise HarkenError(f"Invalid JSON: {str(error).split(' at line ')[0]}") from None
    if not isinstance(values, dict):
        raise HarkenError("it is not a JSON object")
    return values


def locator(folder: Path) -> Callable[[str], Path]:
    """Finds the files that a list in `folder` names."""

    @lru_cache(maxsize=64)  # The segments of a recording share one path.
    def locate(name: str) -> Path:
        if "\0" in name or not name:
            raise HarkenError(f"{name!r} is not the name of an audio file")
        path = folder / name
        if "\\" in name and not os.path.exists(path):  # noqa: PTH110
            return folder / name.replace("\\", "/")  # The list was written on Windows.
        return path

    return locate


def to_fields(utterance: Utterance) -> dict[str, Any]:
    values = {name: value for name in FIELDS if (value := getattr(utterance, name)) is not None}
    return values | {name: value for name, value in utterance.extra.items() if name not in FIELDS}


def from_fields(values: dict[str, Any], locate: Callable[[str], Path]) -> Utterance:
    """Check a manifest's fields. It takes `values` apart.

    This is written out because a pydantic model takes three times the time and memory.
    """
    extra = {}
    for name in [name for name in values if name not in FIELDS]:
        # A misread "Start" would silently pair a transcript with the whole recording.
        if (folded := name.strip().lower()) in FIELDS and folded not in values:
            values[folded] = values.pop(name)
        else:
            extra[name] = values.pop(name)
    get = values.get
    start, end = number(get("start"), "start"), number(get("end"), "end")
    if end is not None and end <= (start or 0):
        raise HarkenError("'end' is not after 'start'")
    channel, speaker, span = get("channel"), get("speaker"), get("span")
    return Utterance(
        text(get("key"), "key"),
        locate(text(get("wav"), "wav")),
        text(get("txt"), "txt"),
        start,
        end,
        None if channel is None else _index(channel, "channel"),
        None if speaker is None else text(speaker, "speaker") or None,
        number(get("duration"), "duration"),
        None if span is None else _span(span),
        extra,
    )


def text(value: object, name: str) -> str:
    if type(value) is str:
        return value
    if type(value) in (int, float):
        return str(value)
    raise HarkenError(f"'{name}' is missing" if value is None else f"'{name}' is not text")


def number(value: Any, name: str) -> float | None:
    if value is None or value == "":
        return None
    try:
        if 0 <= (result := float(value)) < math.inf and type(value) is not bool:
            return result
    except (TypeError, ValueError, OverflowError):
        pass
    raise HarkenError(f"'{name}' must be a number from 0 up, not {value!r:.40}")


def _index(value: object, name: str) -> int:
    result = number(value, name)
    if result is None or not result.is_integer():
        raise HarkenError(f"'{name}' must be a whole number from 0 up, not {value!r:.40}")
    return int(result)


def _span(value: object) -> tuple[int, int]:
    if not isinstance(value, list | tuple) or len(value) != 2:
        raise HarkenError("'span' must be an offset and a size, in bytes")
    return _index(value[0], "span"), _index(value[1], "span")
