"""Reads a file of hotwords: a phrase a line, and after a tab or a colon its weight."""

import re
from pathlib import Path

from harken.errors import HarkenError
from harken.storage import read_lines
from harken.text.characters import plain_forms

NUMBER = r"[-+]?(?:\d+(?:[.,]\d+)?|\.\d+)(?:[eE][-+]?\d+)?"
OTHER_SEPARATORS = str.maketrans("\u060c\u061b", ",;")  # Arabic's.
# Between two digits, a comma or a colon belongs to the phrase: 1,000 and 10:30.
SEPARATOR = r"[\t;|=]|(?<!\d)[,:]|[,:]\s"
WEIGHTED = re.compile(rf"(.*?)(?:{SEPARATOR})[\s\"]*({NUMBER})[\s\"]*")
BETWEEN_PHRASES = re.compile(r"[\t;|\u3001]|(?<!\d),|,(?!\d)")
ENDS_IN_NUMBER = re.compile(rf".*(?:\s|\d,){NUMBER}")
BULLET = re.compile(r"^(?:[-*\u2022]|\d+[.)])\s+")
HEADER = re.compile(
    r"(?:hot ?|key ?)?(?:word|phrase|term|name|text)s?\W+(?:weight|boost|score)s?\W*", re.I
)
LONGEST_LINE = 10_000


def read_hotwords(path: Path, most: int) -> list[tuple[str, float]]:
    """Phrases with their weights. It stops reading once there are more than `most`."""
    phrases: list[tuple[str, float]] = []
    bare: list[str] = []
    weighted = has_header = False
    for number, written in enumerate(read_lines(path), 1):
        if len(written) > LONGEST_LINE:
            raise HarkenError(f"{path}, line {number}: it is too long; put one phrase on a line")
        line = plain_forms(written).translate(OTHER_SEPARATORS)
        line = BULLET.sub("", line.strip().rstrip(",;|\t "))
        if not line or line.startswith(("#", "```")):
            continue
        if not weighted and HEADER.fullmatch(line.lstrip('"')):
            phrases, bare, has_header = [], [], True  # What stood above it was a title.
            continue
        weight = 1.0
        if match := WEIGHTED.fullmatch(line):
            line, weight, weighted = match[1], float(match[2].replace(",", ".")), True
        else:
            bare.append(line)
        parts = [part for cell in BETWEEN_PHRASES.split(line) if (part := cell.strip(' "'))]
        has_number = any(re.fullmatch(NUMBER, part) for part in parts)
        if len(parts) > 1 and (has_number or (has_header and not match)):
            raise HarkenError(
                f"{path}, line {number}: give the phrase, then its weight as a number, "
                "and nothing else"
            )
        phrases += [(part, weight) for part in parts]
        if len(phrases) > most:
            break
    if not weighted and len(bare) > 1 and all(map(ENDS_IN_NUMBER.fullmatch, bare)):
        raise HarkenError(
            f"{path}: every line ends in a number, as in '{bare[0]}'. If those are weights, put a "
            "tab or ' :' before them; if they are spoken, end a line with ' :1'"
        )
    return phrases
