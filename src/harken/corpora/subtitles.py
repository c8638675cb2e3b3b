"""SubRip and WebVTT subtitles."""

import html
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from harken.corpora.times import parse_time
from harken.errors import HarkenError
from harken.storage import read_lines

TIMING = re.compile(r"(\d[\d:.,]*)\s*-->\s*(\d[\d:.,]*)(?:\s.*)?")
BROKEN_TIMING = re.compile(r"-?\d+:\d[\d:., ]*(?:[-\u2013\u2014]+ ?>|\u2192)")
NOT_A_CUE = re.compile(r"(?:WEBVTT|NOTE|STYLE|REGION)(?:\s|$)")
VOICE = re.compile(r"<v(?:\.[^\s<>]*)?\s([^<>]*)>", re.IGNORECASE)
# Only what the formats define, since <unk> and <noise> belong to the transcript.
MARKUP = re.compile(
    r"<rt>[^<]*|</?(?:[ibucv]|font|span|lang|ruby|rt)(?:[.\s][^<>]*)?>|<[\d:.]+>|\{\\[^{}]*\}",
    re.IGNORECASE,
)
LINE_BREAK = re.compile(r"<br ?/?>|\\N")
WORD_TIME = re.compile(r"<[\d:.]+><c>")
ENTITY = re.compile(r"&#?\w{1,32};")
BLINK_SECONDS = 0.02

Block = tuple[float, float, list[str]]
"""A cue's start, end and lines as they are written."""


class Cue(NamedTuple):
    start: float
    end: float
    text: str
    speaker: str | None


def read_subtitles(path: Path, encoding: str) -> list[Cue]:
    lines = [line.rstrip("\n") for line in read_lines(path, encoding)]
    blocks = list(_blocks(path, lines))
    # YouTube's captions scroll, so each line is shown again in the cues that follow.
    scrolls = any(map(WORD_TIME.search, lines)) or _blinks(blocks)
    cues, last_shown = [], None
    for start, end, payload in blocks:
        shown = list(filter(None, map(_spoken, payload)))
        new = shown[1:] if scrolls and shown[:1] == [last_shown] else shown
        last_shown = shown[-1] if shown else None
        if new:
            voices = {_spoken(name) for line in payload for name in VOICE.findall(line)}
            speaker = voices.pop() if len(voices) == 1 else None
            # A cue of no length is for the audit to report, and no reason to refuse the others.
            cues.append(Cue(start, max(start, end), " ".join(new), speaker or None))
    return _without_lingering(cues)


def _blinks(blocks: list[Block]) -> bool:
    """As SubRip, scrolling has no word times, but every other cue only moves a line up."""
    return 4 * sum(0 < end - start < BLINK_SECONDS for start, end, _ in blocks) > len(blocks)


def _without_lingering(cues: list[Cue]) -> list[Cue]:
    """In YouTube's own SubRip, a line stays through the next one's speech, until a third comes."""
    lingering = sum(
        a.start < b.start < c.start and abs(a.end - c.start) < BLINK_SECONDS and not a.speaker
        for a, b, c in zip(cues, cues[1:], cues[2:], strict=False)
    )
    if 2 * lingering <= max(len(cues) - 2, 2):
        return cues
    ended = [a._replace(end=b.start) if a.start < b.start < a.end else a for a, b in pairwise(cues)]
    return [*ended, cues[-1]]


def _blocks(path: Path, lines: list[str]) -> Iterator[Block]:
    is_vtt = path.suffix.lower() == ".vtt" or "".join(lines[:1]).startswith("WEBVTT")
    starts = [
        index
        for index, line in enumerate(lines)
        if TIMING.fullmatch(line.strip()) or BROKEN_TIMING.match(line.strip())
    ]
    if not starts:
        if _without_notes(lines) if is_vtt else any(map(str.strip, lines)):
            raise HarkenError(f"{path}: it has no times, such as 00:00:01,000 --> 00:00:02,500")
        return
    numbered = any(line.strip().isdigit() for line in lines[: starts[0]])
    for index, following in zip(starts, [*starts[1:], None], strict=True):
        payload = lines[index + 1 : following]
        if following is not None:
            _drop_next_name(payload, is_vtt, numbered)
        try:
            if not (timing := TIMING.fullmatch(lines[index].strip())):
                raise HarkenError("its times are not like 00:00:01,000 --> 00:00:02,500")
            start, end = (parse_time(t.replace(",", ".")) for t in timing.groups())
        except HarkenError as error:
            raise HarkenError(f"{path}, line {index + 1}: {error}") from None
        yield start, end, _without_notes(payload, after_blank=False) if is_vtt else payload


def _drop_next_name(payload: list[str], is_vtt: bool, numbered: bool) -> None:
    """The lines between two timings end with the number or the name of the second cue."""
    last = max((index for index, line in enumerate(payload) if line.strip()), default=0)
    if last:  # The first line is always text.
        apart, before_timing = not payload[last - 1].strip(), last == len(payload) - 1
        is_number = numbered and payload[last].strip().isdigit() and (apart or before_timing)
        if is_number or (is_vtt and not payload[last - 1] and before_timing):
            del payload[last]


def _without_notes(lines: list[str], after_blank: bool = True) -> list[str]:
    kept, in_note = [], False
    for line in lines:
        if after_blank:
            in_note = bool(NOT_A_CUE.match(line))
        after_blank = not line
        if line.strip() and not in_note:
            kept.append(line)
    return kept


def _spoken(line: str) -> str:
    text = MARKUP.sub("", LINE_BREAK.sub(" ", line))
    text = ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    return " ".join(text.replace("\u200e", "").replace("\u200f", "").split())
