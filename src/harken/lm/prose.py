"""Cuts the lines of a text file into sentences."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, pairwise

SAMPLED_LINES = 3000
WRAP_WIDTHS = range(20, 200)
LONGEST_PARAGRAPH_LINES = 2000

CLOSERS = "\"'\u2019\u201d\u00bb)\\]_*\u300d\u300f\uff09"
STOPS = ".!?\u2026\u0589\u061f\u06d4\u0964\u0965\u104b\u1362\u17d4"
UNSPACED_STOPS = "\u3002\uff01\uff1f"
LINE_ENDING = re.compile(f"[{STOPS}{UNSPACED_STOPS}][{CLOSERS}]*$")
STOP = re.compile(
    rf"[{STOPS}][{CLOSERS}]*\s+(?=\W{{0,4}}(\w))|[{UNSPACED_STOPS}]+[{CLOSERS}]*(?=.)"
)
ABBREVIATION = re.compile(
    r"\b(?:[^\W\dI]|Mrs?|Ms|Dr|St|Prof|Rev|Capt|Col|Gen|Lt|Sgt|Mt|Mme|Messrs|No|Fig|vs|cf)\.\Z"
)


def sentences(lines: Iterable[str]) -> Iterator[str]:
    """None runs past a line's end, unless the file is prose with wrapped lines."""
    stripped = map(str.strip, lines)
    sample = list(islice(stripped, SAMPLED_LINES))
    every = chain(sample, stripped)
    for paragraph in _unwrapped(every) if is_wrapped(sample) else filter(None, every):
        yield from _split(paragraph)


def _split(paragraph: str) -> Iterator[str]:
    start = 0
    for stop in STOP.finditer(paragraph):
        place = stop.start()
        goes_on = stop[1] and stop[1].islower()
        if not goes_on and not ABBREVIATION.search(paragraph, max(place - 7, 0), place + 1):
            yield paragraph[start : stop.end()]
            start = stop.end()
    yield paragraph[start:]


def is_wrapped(lines: Sequence[str]) -> bool:
    """Most lines stop at one margin in mid-sentence, and sentences end inside them."""
    followed = [line for line, after in pairwise(lines) if line and after]
    if not followed:
        return False
    margin = sorted(map(len, followed))[len(followed) * 9 // 10]
    full = [line for line in followed if len(line) > 0.75 * margin]
    broken = sum(not LINE_ENDING.search(line) for line in full)
    inner_ends = sum(next(_split(line)) != line for line in followed)
    return margin in WRAP_WIDTHS and 2 * broken > len(followed) and 20 * inner_ends > len(followed)


def _unwrapped(lines: Iterable[str]) -> Iterator[str]:
    paragraph: list[str] = []
    for line in chain(lines, [""]):
        if line:
            paragraph.append(line)
        if paragraph and (not line or len(paragraph) == LONGEST_PARAGRAPH_LINES):
            yield " ".join(paragraph)
            paragraph = []
