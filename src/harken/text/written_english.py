"""Which of wetext's changes to English keep the meaning."""

import re
from collections.abc import Iterator
from typing import Any

from harken.text.numbers import ENGLISH_DIGITS

CLAUSE = re.compile(r"(?<![\w'-])[A-Za-z']+(?:[ -][A-Za-z']+)*(?![\w'-])", re.ASCII)

NUMBER_WORD = (
    "(?:zero|oh|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve"
    "|(?:thir|four|fif|six|seven|eigh|nine)teen|(?:twen|thir|for|fif|six|seven|eigh|nine)ty"
    "|hundred|thousand|million|billion)"
)
_ORDINAL = r"(?:first|second|third|fifth|ninth|twelfth|tieth)\b"
HAS_NUMBER = re.compile(rf"\b{NUMBER_WORD}|{_ORDINAL}", re.IGNORECASE)
LEADING_NUMBER = re.compile(rf"(?:minus )?{NUMBER_WORD}(?: (?:and |point )?{NUMBER_WORD})*\b")
SCALE = re.compile("hundred|thousand|[mb]illion")
_JOIN = r"(?:[ -]| point |(?<=ndred|usand|llion) and |(?<=usand|llion), )"
NUMBER = re.compile(rf"\b(?!oh\b){NUMBER_WORD}\b(?:{_JOIN}{NUMBER_WORD}\b)*", re.IGNORECASE)
"""Number words in a row, which are written all or not at all."""
RANGE = re.compile(f"({NUMBER.pattern})(?= (?:or|to|and) ({NUMBER.pattern}))", re.IGNORECASE)
# Everyday phrases that wetext reads as a decimal, a time, a date or an ordinal.
PHRASES = re.compile(r"\b(?:at one point|one am|am i|may one)\b", re.IGNORECASE)
# How the words for small numbers and their ordinals start, with the longer of two alike first.
_TENS = ("twen", "thir", "for", "fif", "six", "seven", "eigh", "nine")
STEMS = (
    {f"{stem}teen": value for value, stem in enumerate(("thir", "four", *_TENS[3:]), start=13)}
    | {stem + end: 10 * n for n, stem in enumerate(_TENS, start=2) for end in ("ty", "ti")}
    | {word: digit for digit, word in enumerate(ENGLISH_DIGITS)}
    | {"first": 1, "second": 2, "third": 3, "fifth": 5, "ninth": 9}
    | {"ten": 10, "eleven": 11, "twel": 12}
)
YEAR = re.compile(r"1[5-9]\d\ds?|20\d\ds?")


def spelt_out(text: str) -> Iterator[tuple[int, int]]:
    """The places that stay words."""
    yield from (phrase.span() for phrase in PHRASES.finditer(text))
    for pair in RANGE.finditer(text):  # In "two or three hundred", the two is no 2.
        scale = SCALE.fullmatch(re.split("[ -]", pair[2].lower())[-1])
        if scale and not pair[1].lower().endswith(scale[0]):
            yield pair.start(), pair.end(2)


def changes(clause: str, writer: Any) -> Iterator[tuple[int, int, str]]:
    plain = clause.lower().replace("-", " ")
    for found in writer.normalize_with_mapping(plain).mappings:
        start, end, spoken = found.input_start, found.input_end, found.input_text
        kind, written = found.token_type, found.output_text.replace(" %", "%")
        if kind == "measure" and not written.endswith("%"):  # The unit stays a word.
            if not (number := LEADING_NUMBER.match(spoken)):
                continue
            spoken = number[0]
            end, written = start + len(spoken), writer.normalize(spoken)
            if re.search("[a-z]", re.sub("[mb]illion", "", written)):
                continue
        if written.startswith("-") and (sign := re.match("minus |negative ", spoken)):
            start, written = start + sign.end(), written[1:]  # It may be a subtraction.
        if re.search(r"\d", written) and _is_safe(kind, spoken, written, plain[end:]):
            written = written.removeprefix("0") if kind == "time" else written
            yield start, end, _in_case_of(clause[start:end], written)


def _is_safe(kind: str, spoken: str, written: str, after: str) -> bool:
    if spoken.startswith("point ") or not _has_the_digits_of(
        spoken, written.replace(":00", "").lstrip("0") if kind == "time" else written
    ):
        return False
    match kind:
        case "ordinal" if spoken.endswith(" second"):  # Not "a thirty second delay".
            return not after or bool(re.match(r" (?:of|century)\b", after))
        case "ordinal":
            return not re.fullmatch(r"\d\D+", written)
        case "date" if written[0].isdigit() and " " not in written:
            return bool(YEAR.fullmatch(written) or re.search("hundred|thousand", spoken))
        case "date":
            return not re.match("the |(?:may|march) (?:first|second)$", spoken)
        case "telephone":
            return not re.search("[a-z]", written) and bool(re.search("[1-9]", written))
        case "time":
            of_day = re.search(r"\b[ap] ?m\b|clock", spoken)
            return bool(of_day) and not re.search(r"\b(?:past|to|till)\b", spoken)
        case "money":  # Not "five dollars fifty times".
            return not (after and re.search(rf"\b{NUMBER_WORD}$", spoken))
    return kind in ("cardinal", "decimal", "measure")


def _has_the_digits_of(spoken: str, written: str) -> bool:
    """Numbers in a row can come out wrong: "three seventy one" as 3701."""
    if re.search(
        r"hundred|thousand|illion|cent|double|triple|ties\b", spoken.replace("percent", "")
    ):
        return True
    digits, previous = "", 0
    for word in spoken.split():
        stem = next((stem for stem in STEMS if word.startswith(stem)), None)
        if word in ("o", "oh") or stem:
            value = STEMS[stem] if stem else 0
            joins = previous >= 20 and 0 < value < 10
            digits, previous = (digits[:-1] if joins else digits) + str(value), value
        else:
            previous = 0
    return digits == re.sub(r"\D", "", written)


def _in_case_of(spoken: str, written: str) -> str:
    """Words that stay, such as a month, keep their letter case."""
    cased = {word.lower(): word for word in spoken.split()}
    return " ".join(cased.get(word, word) for word in written.split())
