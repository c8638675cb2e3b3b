"""`ffmpeg [OPTIONS] -i INPUT [OPTIONS] -`, whose channels count from 0."""

import re

from harken.corpora.commands.source import (
    Source,
    UnsupportedError,
    opened,
    options,
    require_pipe,
    seconds,
)

FLAGS = ("-y", "-n", "-nostdin", "-nostats", "-hide_banner", "-vn", "-sn", "-dn", "-bitexact")
WITH_VALUE = (
    *("-i", "-ss", "-t", "-to", "-ac", "-af", "-filter:a", "-map", "-map_channel", "-f", "-ar"),
    *("-acodec", "-c:a", "-codec:a", "-c", "-ab", "-b:a", "-sample_fmt", "-map_metadata"),
    *("-v", "-loglevel", "-threads"),
)
HEADERLESS = re.compile(r"[suf]\d+(?:[lb]e)?|mulaw|alaw|concat|lavfi")
PAN = re.compile(r"pan=(?:mono|1c?)\|(?:c0|FC)[=<](?:c(\d\d?)|(FL)|(FR))")
MAPPED_CHANNEL = re.compile(r"0\.[01]\.(\d\d?)")


def read_ffmpeg(arguments: list[str], piped: Source | None) -> Source:
    source = None
    # Options belong to the next file, input or output, whatever their own order.
    pending: dict[str, str] = {}
    for name, value in options(iter(arguments), FLAGS, WITH_VALUE):
        if name == "-i":
            if source:
                raise UnsupportedError("second input")
            if "-ar" in pending or HEADERLESS.fullmatch(pending.get("-f", "")):
                raise UnsupportedError("input without a header, or with another rate")
            source, pending = _trimmed(opened(value, piped), pending), {}
        elif name == "-map_channel" and name in pending:
            raise UnsupportedError("second '-map_channel'")
        elif name:
            pending[name] = value
        elif source:
            require_pipe(value)
            return _trimmed(_filtered(source, pending), pending)
    raise UnsupportedError("use without '-i' and the output '-'")


def _trimmed(source: Source, given: dict[str, str]) -> Source:
    start, length, end = (
        seconds(given[name], name) if name in given else None for name in ("-ss", "-t", "-to")
    )
    return source.cut(start, end if length is None else (start or 0) + length)


def _filtered(source: Source, given: dict[str, str]) -> Source:
    if given.get("-map", "0:a") not in ("0", "0:0", "0:a", "0:a:0"):
        raise UnsupportedError(f"option '-map {given['-map']}'")
    if "-map_channel" in given:
        if not (mapped := MAPPED_CHANNEL.fullmatch(given["-map_channel"])):
            raise UnsupportedError(f"option '-map_channel {given['-map_channel']}'")
        source = source.side(int(mapped[1]))
    for step in filter(None, given.get("-af", given.get("-filter:a", "")).split(",")):
        if pan := PAN.fullmatch(step.replace(" ", "")):
            source = source.side(int(pan[1] or bool(pan[3])))
        elif not step.startswith("aresample="):
            raise UnsupportedError(f"filter '{step}'")
    return source.mixed() if given.get("-ac") == "1" else source
