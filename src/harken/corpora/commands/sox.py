"""`sox [OPTIONS] INPUT [OPTIONS] - [EFFECTS]`, whose channels count from 1."""

import re
from dataclasses import replace

from harken.corpora.commands.source import (
    Source,
    UnsupportedError,
    opened,
    options,
    require_pipe,
    seconds,
)

FLAGS = (
    *("-q", "-R", "-D", "-G", "-L", "-B", "-s", "-2", "-V", "-V0", "-V1", "-V2", "-V3"),
    *("--no-dither", "--no-show-progress", "--guard", "--ignore-length", "--single-threaded"),
)
WITH_VALUE = (
    *("-t", "-r", "-b", "-c", "-e", "-C"),
    *("--type", "--rate", "--bits", "--channels", "--encoding", "--endian", "--buffer"),
)
HEADERLESS = re.compile(r"raw|[suf]\d+|[su][bwl]|ul|al")


def read_sox(arguments: list[str], piped: Source | None) -> Source:
    words = iter(arguments)
    source, rate, to_mono = None, None, False
    for name, value in options(words, FLAGS, WITH_VALUE):
        if not name and source:
            require_pipe(value)
            break
        if not name:
            source = opened(value, piped)
            source = replace(source, rate=rate) if rate else source
        elif source:
            to_mono |= name in ("-c", "--channels") and value == "1"
        elif name in ("-r", "--rate"):
            rate = value.replace("k", "000")
        elif name in ("-t", "--type") and HEADERLESS.fullmatch(value):
            raise UnsupportedError(f"input option '{name} {value}'")
    else:
        raise UnsupportedError("use without an input and the output '-'")
    effects: list[list[str]] = []
    for word in words:
        if not effects or (word[:1].isalpha() and not word[-1].isdigit()):
            effects.append([])
        effects[-1].append(word)
    for effect, *values in effects:
        source = _apply(source, effect, values)
    return source.mixed() if to_mono else source


def _apply(source: Source, effect: str, values: list[str]) -> Source:
    match effect, values:
        case "rate", _:
            return source
        case ("channels", ["1"]) | ("remix", ["-" | "1,2" | "1-2"]):
            return source.mixed()
        case "remix", [channel] if re.fullmatch(r"[1-9]\d?", channel):
            return source.side(int(channel) - 1)
        case "trim", [start]:
            return source.cut(seconds(start.removeprefix("="), effect), None)
        case "trim", [start, stop]:
            first, last = (seconds(time.removeprefix("="), effect) for time in (start, stop))
            return source.cut(first, last if stop.startswith("=") else first + last)
    raise UnsupportedError(f"effect '{' '.join([effect, *values])}'")
