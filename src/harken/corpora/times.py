"""Times as people write them: `83.5`, `83,5`, `1:23.5`, `00:01:23,500` or `1500 ms`."""

import re
import unicodedata

from harken.errors import HarkenError

CLOCK = re.compile(r"(?:(\d{1,4}):(?=[0-5]?\d:))?(\d{1,5}):([0-5]?\d(?:[.,]\d+)?)")
NUMBER = re.compile(r"([\d.,' ]*\d[.,]?(?:e[-+]?\d{1,2})?) ?(ms|s|secs?|seconds?)?")
GROUPED = re.compile(r"[1-9]\d{0,2}([.,' ])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")
# With three digits after it, a mark may be a decimal one or may set off thousands.
TWO_READINGS = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")
MAX_SECONDS = 1e7


def parse_time(text: str, in_ms: bool = False, decimal_mark: str | None = None) -> float:
    """In seconds. `decimal_mark`, where it is known, settles what `1,234` is."""
    text = unicodedata.normalize("NFKC", text).strip().lower()
    if clock := CLOCK.fullmatch(text):
        hours, minutes, seconds = (float(p.replace(",", ".")) for p in clock.groups("0"))
        return round(3600 * hours + 60 * minutes + seconds, 6)
    if number := NUMBER.fullmatch(text):
        in_ms = number[2] == "ms" if number[2] else in_ms
        try:
            value = float(_plain(number[1], in_ms, decimal_mark)) / (1000 if in_ms else 1)
        except ValueError:
            pass
        else:
            if value < MAX_SECONDS:
                return value
    raise HarkenError(f"{text!r:.40} is not a time; write seconds or hh:mm:ss")


def decimal_mark_of(text: str) -> str | None:
    """The decimal mark that a time shows beyond doubt."""
    digits = text.strip().lower().rstrip("abcdefghijklmnopqrstuvwxyz ")
    if TWO_READINGS.fullmatch(digits) or not (mark := re.search(r"([.,])\d+$", digits)):
        return None
    return mark[1] if digits.count(mark[1]) == 1 else None


def _plain(digits: str, in_ms: bool, decimal_mark: str | None) -> str:
    grouped = GROUPED.fullmatch(digits)
    if doubtful := TWO_READINGS.fullmatch(digits):
        mark = doubtful[1]
        if mark == decimal_mark or (mark == "." and decimal_mark is None and not in_ms):
            grouped = None
        elif not in_ms:
            raise HarkenError(
                f"'{digits}' can be read in two ways; "
                f"write {digits.replace(mark, '')} or {digits.replace(mark, '.')}0"
            )
    return (digits.replace(grouped[1], "") if grouped else digits).replace(",", ".")
