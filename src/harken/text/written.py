"""Spoken numbers as they are written, in English and Chinese: "twenty five percent" is "25%".

wetext finds and reads them. Of its other changes, those that can alter the meaning are refused:
it makes "wait a second" "wait a 2nd", and "he is at home dot com" an address.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

from harken.text.numbers import CHINESE_DIGITS, ENGLISH_DIGITS
from harken.text.scripts import HAN

ENGLISH_CLAUSE = re.compile(r"(?<![\w'-])[A-Za-z']+(?:[ -][A-Za-z']+)*(?![\w'-])", re.ASCII)
CHINESE_CLAUSE = re.compile(f"[{HAN}]+")

NUMBER_WORD = (
    "(?:zero|oh|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve"
    "|(?:thir|four|fif|six|seven|eigh|nine)teen|(?:twen|thir|for|fif|six|seven|eigh|nine)ty"
    "|hundred|thousand|million|billion)"
)
HAS_NUMBER = re.compile(rf"\b{NUMBER_WORD}|(?:first|second|third|th)\b")
LEADING_NUMBER = re.compile(rf"(?:minus )?{NUMBER_WORD}(?: (?:and |point )?{NUMBER_WORD})*\b")
# What wetext left of a number, as in "a hundred and five", would make the digits beside it wrong.
SCALE_BEFORE = re.compile(r"\b(?:hundred|thousand|million|billion)(?: and)? $")
SCALE_AFTER = re.compile(r" (?:hundred|thousand)\b")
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

CHINESE_NUMERALS = re.compile(
    "[零\u3007幺一二两三四五六七八九十百千万亿]+(?:点[零一二三四五六七八九]+(?![十刻分]))?"
)
SINGLE_DIGITS = {numeral: str(digit) for digit, numeral in enumerate(CHINESE_DIGITS)} | {"两": "2"}
# Everyday words that are spelt with numerals.
CHINESE_WORDS = re.compile("十分(?![钟之])|十足|十字|万一|百姓|百货|万分(?!之)|千万(?=[不别要记])")


class Rewrite(NamedTuple):
    start: int
    end: int
    written: str


def rewrites(text: str) -> list[Rewrite]:
    """The changes to make, in order. None reaches across punctuation."""
    found = []
    for pattern, read in (ENGLISH_CLAUSE, _english), (CHINESE_CLAUSE, _chinese):
        for clause in pattern.finditer(text):
            at = clause.start()
            found += [Rewrite(at + start, at + end, new) for start, end, new in read(clause[0])]
    return sorted(found)


def written_form(text: str) -> str:
    for start, end, written in reversed(rewrites(text)):
        text = text[:start] + written + text[end:]
    return text


@cache
def _writer(language: str) -> Any:
    from wetext import Normalizer

    return Normalizer(lang=language, operator="itn")


def _english(clause: str) -> Iterator[Rewrite]:
    plain = clause.lower().replace("-", " ")
    if not HAS_NUMBER.search(plain):
        return
    for found in _writer("en").normalize_with_mapping(plain).mappings:
        start, end, spoken = found.input_start, found.input_end, found.input_text
        kind, written = found.token_type, found.output_text.replace(" %", "%")
        if kind == "measure" and not written.endswith("%"):  # The unit stays a word.
            if not (number := LEADING_NUMBER.match(spoken)):
                continue
            spoken = number[0]
            end, written = start + len(spoken), _writer("en").normalize(spoken)
            if re.search("[a-z]", re.sub("[mb]illion", "", written)):
                continue
        if SCALE_BEFORE.search(plain, 0, start) or SCALE_AFTER.match(plain, end):
            continue
        if re.search(r"\d", written) and _is_safe(kind, spoken, written):
            written = written.removeprefix("0") if kind == "time" else written
            yield Rewrite(start, end, _in_case_of(clause[start:end], written))


def _is_safe(kind: str, spoken: str, written: str) -> bool:
    if not _has_the_digits_of(
        spoken, written.replace(":00", "").lstrip("0") if kind == "time" else written
    ):
        return False
    match kind:
        case "ordinal":
            return not re.fullmatch(r"\d\D+", written)
        case "date" if written[0].isdigit() and " " not in written:
            return bool(YEAR.fullmatch(written) or re.search("hundred|thousand", spoken))
        case "date":
            return spoken not in ("may first", "may second") and not spoken.startswith("the ")
        case "telephone":
            return not re.search("[a-z]", written) and bool(re.search("[1-9]", written))
        case "time":
            return not re.search(r"\b(?:past|to|till)\b", spoken)
    return kind in ("cardinal", "decimal", "measure", "money")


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


def _chinese(clause: str) -> Iterator[Rewrite]:
    if not CHINESE_NUMERALS.search(clause):
        return
    for found in _writer("zh").normalize_with_mapping(clause).mappings:
        start, end, written = found.input_start, found.input_end, found.output_text
        if CHINESE_WORDS.match(clause, start) or (start and clause[start - 1] in "几数"):
            continue
        if found.token_type in ("date", "time", "money", "measure") and not re.search(
            "[%~]", written
        ):
            # Only the numerals change: wetext would write 2024/03/05, 3:30p.m., ¥125 and kg.
            for run in CHINESE_NUMERALS.finditer(clause, start, end):
                digits = SINGLE_DIGITS.get(run[0]) or _writer("zh").normalize(run[0])
                if digits != run[0] and run[0] not in ("千", "百", "万"):
                    yield Rewrite(*run.span(), digits)
        elif re.search(r"\d", written):
            yield Rewrite(start, end, written)
