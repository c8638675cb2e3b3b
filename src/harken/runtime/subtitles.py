"""Segments as SubRip or WebVTT cues that can be read in the time for which they are shown."""

import html
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Literal, NamedTuple

from harken.runtime.result import Segment, word_places

# In Latin letters, of which a line holds 42. It holds 16 Chinese characters.
LINE_WIDTH, WIDE_CHARACTER = 42, 2.6
LONGEST_SECONDS, SHORTEST_SECONDS, WIDTH_PER_SECOND = 7.0, 1.0, 17
# A cue stays a little after its last word.
LINGER_SECONDS = 0.4
PAUSE_SECONDS = 1.0
SENTENCE_END = re.compile("[.!?\u3002\uff01\uff1f][\"'\u201d\u2019)]* ?$")
CLAUSE_END = re.compile("[,;:\u3001\uff0c\uff1a\uff1b] ?$")
# SubRip has no escapes. A word joiner shows as nothing, and keeps a player from seeing a tag.
SRT_MARKUP = re.compile(r"[<{\\]|&(?=#?\w+;)|--(?=>)")


class Cue(NamedTuple):
    start: float
    end: float
    lines: list[str]
    voice: str | None = None


class _Unit(NamedTuple):
    """A word with its punctuation, and the space after it if there is one."""

    text: str
    start: float
    end: float


def cues_of(
    segments: Iterable[Segment], voice: str | None = None, earliest: float = 0
) -> list[Cue]:
    """They do not overlap."""
    phrases = [phrase for segment in segments for phrase in _phrases(_units(segment))]
    cues: list[Cue] = []
    for phrase, following in zip(phrases, [*phrases[1:], None], strict=False):
        start = max(phrase[0].start, cues[-1].end if cues else earliest)
        needed = max(_width(phrase) / WIDTH_PER_SECOND, SHORTEST_SECONDS)
        end = min(max(phrase[-1].end + LINGER_SECONDS, start + needed), start + LONGEST_SECONDS)
        end = max(min(end, following[0].start) if following else end, start + 0.001)
        cues.append(Cue(start, end, [_text(line) for line in _lines(phrase) or [phrase]], voice))
    return cues


def format_cues(cues: Iterable[Cue], format: Literal["srt", "vtt"], earlier: int = 0) -> str:
    """A whole file, or more of one that already has some `earlier` cues."""
    blocks = ["WEBVTT"] if format == "vtt" and not earlier else []
    for number, (start, end, lines, voice) in enumerate(cues, start=earlier + 1):
        text = "\n".join(lines)
        if format == "vtt":
            label = f"<v {html.escape(voice)}>" if voice else ""
            times = f"{_clock(start, '.')} --> {_clock(end, '.')}"
            blocks.append(f"{times}\n{label}{html.escape(text, quote=False)}")
        else:
            text = SRT_MARKUP.sub("\\g<0>\u2060", f"{voice}: {text}" if voice else text)
            blocks.append(f"{number}\n{_clock(start, ',')} --> {_clock(end, ',')}\n{text}")
    return "".join(f"{block}\n\n" for block in blocks)


def _clock(seconds: float, point: str) -> str:
    whole, milliseconds = divmod(round(1000 * seconds), 1000)
    return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}{point}{milliseconds:03}"


def _units(segment: Segment) -> list[_Unit]:
    units: list[_Unit] = []
    for word, (start, end) in zip(segment.words, word_places(segment), strict=True):
        text = segment.text[start:end] + " " * segment.text.startswith(" ", end)
        if units and not re.search(r"\w", text):  # No line starts with punctuation.
            units[-1] = units[-1]._replace(text=units[-1].text + text)
        else:
            units.append(_Unit(text, word.start, word.end))
    return units


def _phrases(units: Sequence[_Unit]) -> Iterator[Sequence[_Unit]]:
    """Split in two at the best place, again and again, until each part makes a cue."""
    waiting = [units] if units else []
    while waiting:
        part = waiting.pop()
        paused = any(b.start - a.end >= PAUSE_SECONDS for a, b in pairwise(part))
        brief = part[-1].end - part[0].start <= LONGEST_SECONDS - LINGER_SECONDS
        if len(part) == 1 or (brief and not paused and _lines(part)):
            yield part
        else:
            place = _breaks(part)[0]
            waiting += [part[place:], part[:place]]


def _lines(units: Sequence[_Unit]) -> list[Sequence[_Unit]] | None:
    """One or two, if they are enough."""
    if (width := _width(units)) <= LINE_WIDTH:
        return [units]
    for place in _breaks(units) if width <= 2 * LINE_WIDTH + 1 else ():
        if max(_width(units[:place]), _width(units[place:])) <= LINE_WIDTH:
            return [units[:place], units[place:]]
    return None


def _breaks(units: Sequence[_Unit]) -> list[int]:
    """The places between units, best first: at punctuation, at a pause, near the middle."""
    widths = list(accumulate(_width([unit]) + 1 for unit in units))

    def merit(place: int) -> float:
        before, after = units[place - 1], units[place]
        mark = (
            0.7 if SENTENCE_END.search(before.text) else 0.4 * bool(CLAUSE_END.search(before.text))
        )
        lopsided = abs(2 * widths[place - 1] / widths[-1] - 1)
        return mark + (after.start - before.end) - 1.2 * lopsided**2

    return sorted(range(1, len(units)), key=merit, reverse=True)


def _text(units: Sequence[_Unit]) -> str:
    return "".join(unit.text for unit in units).rstrip()


def _width(units: Sequence[_Unit]) -> float:
    return sum(
        WIDE_CHARACTER if unicodedata.east_asian_width(c) in "WF" else 1 for c in _text(units)
    )
