"""Spoken numbers as they are written, in English and Chinese: "twenty five percent" is "25%".

wetext finds and reads them. Of its other changes, those that can alter the meaning are refused:
it makes "wait a second" "wait a 2nd", and "he is at home dot com" an address.
"""

from functools import cache, lru_cache
from typing import Any, NamedTuple

from harken.text import written_chinese, written_english


class Rewrite(NamedTuple):
    start: int
    end: int
    written: str


@lru_cache(maxsize=1)  # A segment's text is also its first alternative.
def rewrites(text: str) -> tuple[Rewrite, ...]:
    """The changes to make, in order. None reaches across punctuation."""
    found = []
    for language, rules in ("en", written_english), ("zh", written_chinese):
        spelt_out = list(rules.spelt_out(text))
        numbers = [number.span() for number in rules.NUMBER.finditer(text)]
        for clause in rules.CLAUSE.finditer(text):
            if not rules.HAS_NUMBER.search(clause[0]):
                continue
            for first, stop, written in rules.changes(clause[0], _writer(language)):
                start, end = clause.start() + first, clause.start() + stop
                # Digits for a part of a number would be wrong, as in "a hundred and 5".
                partly = any(a < start < b or a < end < b for a, b in numbers)
                if not partly and not any(a < end and start < b for a, b in spelt_out):
                    found.append(Rewrite(start, end, written))
    return tuple(sorted(found))


def written_form(text: str) -> str:
    for start, end, written in reversed(rewrites(text)):
        text = text[:start] + written + text[end:]
    return text


@cache
def _writer(language: str) -> Any:
    from wetext import Normalizer

    return Normalizer(lang=language, operator="itn")
