"""One recording's transcript: subtitles, or a text file in whatever form its program wrote."""

import re
from pathlib import Path

from harken.corpora.subtitles import TIMING, Cue, read_subtitles
from harken.corpora.times import parse_time
from harken.storage import read_text

SUBTITLE_SUFFIXES = (".vtt", ".srt")
# Audacity's labels. A line that starts with a backslash has a label's frequencies.
LABEL = re.compile(r"(\d{1,6}[.,]\d{6})\t(\d{1,6}[.,]\d{6})(?:\t(.*))?")
CLOCK = r"(?:\d{1,2}:)?[0-5]?\d:[0-5]\d(?:[.,]\d{1,3})?"
# A time that starts a line, or a heading such as "Ann Lee  0:03" or "Ann Lee (00:03):".
STAMP = re.compile(
    rf"\(?({CLOCK})(?: ?[-\u2013] ?{CLOCK})?\)?(?:\s+|$)"
    rf"|[^\W\d_][^:()\t]{{0,40}}?(?:\s{{2,}}|\t| \()({CLOCK})\)?:?$"
)


def read_transcript(path: Path, encoding: str) -> list[Cue] | str:
    """Cues where it has exact times, and otherwise its lines."""
    if path.suffix.lower() in SUBTITLE_SUFFIXES:
        return read_subtitles(path, encoding)
    lines = list(filter(None, map(str.strip, read_text(path, encoding).split("\n"))))
    if any(map(TIMING.fullmatch, lines)):
        return read_subtitles(path, encoding)
    labels = [LABEL.fullmatch(line) for line in lines if not line.startswith("\\")]
    if labels and all(labels):
        return [
            Cue(parse_time(label[1]), parse_time(label[2]), label[3] or "", None)
            for label in filter(None, labels)
        ]
    return "\n".join(filter(None, _without_stamps(lines)))


def _without_stamps(lines: list[str]) -> list[str]:
    """Stamps rise from the recording's first minute, which spoken times of day hardly do."""
    stamps = [STAMP.match(line) for line in lines]
    times = [parse_time(stamp[1] or stamp[2]) for stamp in stamps if stamp]
    if not times or times[0] >= 60 or times != sorted(times):
        return lines
    return [line[s.end() :] if s else line for line, s in zip(lines, stamps, strict=True)]
