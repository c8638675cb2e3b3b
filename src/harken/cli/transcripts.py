"""What `harken transcribe` prints or writes, in each format."""

import json
import sys
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from harken.errors import HarkenError
from harken.pages import visible
from harken.runtime.options import DecodingOptions
from harken.storage import exists, require_writable

if TYPE_CHECKING:
    from harken.runtime.result import Result, Segment

Format = Literal["text", "json", "srt", "vtt"]
SUFFIXES: dict[str, Format] = {".txt": "text", ".json": "json", ".srt": "srt", ".vtt": "vtt"}


class Recording(NamedTuple):
    name: str
    subfolder: Path = Path()
    """Where it lies in a folder that was given, and so where its transcript lies in --out."""


def format_of_file(out: Path | None) -> Format | None:
    """None where `out` is not one file, but a folder."""
    return None if out is None or out.is_dir() else SUFFIXES.get(out.suffix.lower())


def output_files(
    recordings: Sequence[Recording], format: Format, out: Path | None
) -> Sequence[Path | None]:
    """Where each recording's transcript goes, checked before any work. None is standard output."""
    if out is None:
        if format in ("srt", "vtt") and len(recordings) > 1:
            raise HarkenError("each recording needs subtitles of its own; give --out FOLDER")
        return [None] * len(recordings)
    if (named := format_of_file(out)) and named != format:
        raise HarkenError(f"{out}: its name does not go with --format {format}")
    if named and len(recordings) > 1:
        raise HarkenError(f"{out}: each recording needs a file of its own; give --out FOLDER")
    suffix = next(suffix for suffix in SUFFIXES if SUFFIXES[suffix] == format)
    targets = [out] if named else [out / sub / (Path(n).stem + suffix) for n, sub in recordings]
    require_writable(targets[0])
    owners: dict[str, str] = {}
    for (name, _), target in zip(recordings, targets, strict=True):
        if exists(target):
            raise HarkenError(f"{target}: already exists; move it, or choose another --out")
        if (key := str(target).casefold()) in owners:
            raise HarkenError(f"{name}: it and {owners[key]} would both be written to {target}")
        owners[key] = name
    return targets


def file_transcript(
    name: str,
    results: Sequence[Result],
    format: Format,
    by_channel: bool,
    named: bool,
    options: DecodingOptions,
) -> str:
    """`results` has one for each channel, or one for their mix."""
    if format == "json":
        labels = [{"channel": side} if by_channel else {} for side in range(len(results))]
        return "".join(_json(name, *pair, options) for pair in zip(labels, results, strict=True))
    if format != "text":
        from harken.runtime.subtitles import cues_of, format_cues

        voices = [f"channel {side}" if by_channel else None for side in range(len(results))]
        cues = (c for r, v in zip(results, voices, strict=True) for c in cues_of(r.segments, v))
        return format_cues(sorted(cues, key=lambda cue: cue.start), format)
    lines = [results[0].text]
    if by_channel:
        from harken.runtime.turns import turns_of

        lines = [f"channel {turn.channel}: {turn.text}" for turn in turns_of(results)]
    if named and sys.stdout.isatty():  # A script needs the name as it is.
        name = visible(name, len(name))
    return "".join(f"{name}\t{line}\n" if named else f"{line}\n" for line in lines)


def live_printer(
    format: Format, options: DecodingOptions
) -> Callable[[Segment | None, float], None]:
    """It takes each segment and the seconds so far. At the end it takes None."""
    from harken.runtime.result import Result
    from harken.runtime.subtitles import cues_of, format_cues

    printed, shown_until = 0, 0.0

    def show(segment: Segment | None, seconds: float) -> None:
        nonlocal printed, shown_until
        if segment is None and printed:
            return
        segments = [segment] if segment else []  # A stream without words gives what a file would.
        if format == "srt" or format == "vtt":
            cues = cues_of(segments, earliest=shown_until)
            text = format_cues(cues, format, printed)
            printed, shown_until = printed + len(cues), cues[-1].end if cues else 0.0
        else:
            result = Result(segments, seconds, True)
            text = file_transcript("-", [result], format, False, False, options)
            printed += 1
        print(text, end="", flush=True)

    return show


def _json(name: str, labels: dict[str, int], result: Result, options: DecodingOptions) -> str:
    segments: list[dict[str, object]] = []
    for segment in result.segments:
        segments.append({"start": segment.start, "end": segment.end, "text": segment.text})
        if options.n_best > 1:
            segments[-1]["alternatives"] = [
                {"text": text, "score": round(score, 3)} for text, score in segment.alternatives
            ]
    entry = {"file": name, **labels, "text": result.text, "duration": result.duration}
    entry |= {"words": list(map(asdict, result.words)), "segments": segments}
    return json.dumps(entry, ensure_ascii=False) + "\n"
