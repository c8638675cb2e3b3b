"""Which of wetext's changes to Chinese keep the meaning."""

import re
from collections.abc import Iterator
from typing import Any

from harken.text.numbers import CHINESE_DIGITS
from harken.text.scripts import HAN

CLAUSE = re.compile(f"[{HAN}]+")

DIGIT, NUMERAL = "[一二两三四五六七八九]", "[零\u3007幺一二两三四五六七八九十百千万亿]"
NUMBER = HAS_NUMBER = re.compile(f"{NUMERAL}+")
"""Numerals in a row, which are written all or not at all."""
DECIMAL = re.compile(f"{NUMERAL}+(?:点[零一二三四五六七八九]+(?![十刻分]))?")
SINGLE_DIGITS = {numeral: str(digit) for digit, numeral in enumerate(CHINESE_DIGITS)} | {"两": "2"}
# Everyday words and sayings that are spelt with numerals.
PHRASES = re.compile(
    f"(?<!{NUMERAL})(?:十分(?![钟之])|十足|十字|万一|万分(?!之)|千万(?=[不别要记]))|百姓|百货"
    "|一点一[点滴]|(?<=[快慢早晚])一点|十万火急|十万八千里|十[之有]八九|十拿九稳|五十步笑|三十而立"
    f"|[几数]{NUMERAL}"
)


def spelt_out(text: str) -> Iterator[tuple[int, int]]:
    """The places that stay words."""
    yield from (phrase.span() for phrase in PHRASES.finditer(text))
    for number in NUMBER.finditer(text):
        # Two digits in a row are a guess, as in 三四个 and 十五六岁, or two numbers.
        start, end = number.span()
        if re.search("[十百千万亿]", number[0]):
            if re.search(DIGIT * 2, number[0]):
                yield start, end
        elif re.fullmatch(DIGIT * 2, number[0]) and not text.endswith("点", 0, start):
            yield start, end


def changes(clause: str, writer: Any) -> Iterator[tuple[int, int, str]]:
    for found in writer.normalize_with_mapping(clause).mappings:
        start, end, written = found.input_start, found.input_end, found.output_text
        if found.token_type in ("date", "time", "money", "measure") and not re.search(
            "[%~]", written
        ):
            # Only the numerals change: wetext would write 2024/03/05, 3:30p.m., ¥125 and kg.
            for run in DECIMAL.finditer(clause, start, end):
                digits = SINGLE_DIGITS.get(run[0]) or writer.normalize(run[0])
                if digits != run[0] and run[0] not in ("千", "百", "万"):
                    yield *run.span(), digits
        elif re.search(r"\d", written):
            yield start, end, written
