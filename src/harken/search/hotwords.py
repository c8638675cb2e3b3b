"""Phrases to favour, compiled once for any number of streams and segments."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from os import PathLike

from harken.text.units import Units

HotwordSource = str | PathLike[str] | Iterable[str] | Mapping[str, float]
"""A file, phrases, or phrases with their weights."""


@dataclass(frozen=True)
class Hotwords:
    source: HotwordSource


def compile_hotwords(source: HotwordSource | Hotwords, units: Units) -> Hotwords:
    """For `Search.start`, where they take the place of those in the options."""
    return source if isinstance(source, Hotwords) else Hotwords(source)
