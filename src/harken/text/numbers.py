"""Numbers as they are spoken, in English and Chinese.

wetext reads them, but sees only a number and its unit, so that no other word can change. Forms
that it misreads (1990s as seconds, 1,234 without "one", 第2 as 第两) have rules of their own.
"""

import re
import unicodedata
from collections.abc import Callable
from functools import cache, lru_cache

from harken.text.scripts import HAN

Rule = tuple[str, str | Callable[[re.Match[str]], str]]

ENGLISH_DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
CHINESE_DIGITS = "零一二三四五六七八九"
LONGEST_CARDINAL = 12
IN_LAKHS = r"[1-9]\d?(?:,\d\d){1,2},\d{3}(?!\d)"
INTEGER = rf"(?:{IN_LAKHS}|[1-9]\d{{0,2}}(?:,\d{{3}})+(?!\d)|\d+)"
AMOUNT = rf"(?<!\d){INTEGER}(?:\.\d+)?"
MONTH = (
    "(?:(?i:january|february|april|june|july|august|september|october|november|december)"
    "|March|May|MARCH|MAY)"
)
CURRENCIES = {
    "$": ("dollar", "dollars", "cent", "cents"),
    "€": ("euro", "euros", "cent", "cents"),
    "£": ("pound", "pounds", "penny", "pence"),
    "₹": ("rupee", "rupees", "paisa", "paise"),
    "¥": ("yen", "yen", "sen", "sen"),
}
SCALES = {"k": "thousand", "m": "million", "b": "billion", "bn": "billion"}
# Not m, s or in, which may be other words.
MEASURES = "kg|km/h|km|cm|mm|mg|ml|mph|lbs?|oz|ft|GB|MB|Hz"


def spoken_numbers(text: str, language: str) -> str:
    """Other languages have no rules, and keep their digits."""
    if language in RULES and re.search(r"[\d&¼-¾⅐-⅞]", text):
        text = re.sub(r"(?![0-9])\d", lambda digit: str(int(digit[0])), text)
        text = re.sub("[¼-¾⅐-⅞]", lambda m: " " + unicodedata.normalize("NFKC", m[0]), text)
        text = re.sub(r"(?<=\d)[\u00a0\u2009\u202f](?=\d{3}\b)|(?<=\d) (?=000\b)", ",", text)
        text = text.replace("\u2044", "/").replace("℃", "°C").replace("℉", "°F")
        for pattern, reading in RULES[language]:
            text = re.sub(pattern, reading, text)
    return text


@cache
def _reader(language: str) -> Callable[[str], str]:
    from wetext import Normalizer  # It takes a quarter of a second, which most corpora are spared.

    return Normalizer(lang=language, operator="tn").normalize  # type: ignore[no-any-return]


@lru_cache(maxsize=1 << 16)
def _read(written: str, language: str = "en") -> str:
    return f" {_reader(language)(written)} "


def _digits(written: str) -> str:
    return "".join(f" {ENGLISH_DIGITS[int(digit)]} " for digit in written if digit.isdigit())


def _amount(written: str) -> str:
    """A quantity, never a year."""
    whole, *decimals = written.replace(",", "").split(".")
    if len(whole) > LONGEST_CARDINAL or whole.startswith("0") or not whole:
        words = _digits(whole)
    elif re.match(IN_LAKHS, written):
        parts = {"crore": whole[:-7], "lakh": whole[-7:-5], "": whole[-5:]}
        counts = {name: part.lstrip("0") for name, part in parts.items()}
        words = "".join(f"{_amount(count)}{name} " for name, count in counts.items() if count)
    else:
        words = re.sub("^ thousand", " one thousand", _read(f"{int(whole):,}"))
    return words + "".join(" point " + _digits(part) for part in decimals)


def _money(match: re.Match[str]) -> str:
    one, many, small_one, small_many = CURRENCIES[match["sign"]]
    amount, scale = match["amount"], (match.groupdict().get("scale") or "").strip().lower()
    whole, _, cents = amount.partition(".")
    if scale or len(cents) not in (0, 2):
        return f"{_amount(amount)} {SCALES.get(scale, scale)} {many} "
    large = f"{_amount(whole)} {one if whole == '1' else many} "
    if not (cents := cents.lstrip("0")):
        return large
    small = f"{_amount(cents)} {small_one if cents == '1' else small_many} "
    return small if whole == "0" else large + small


def _time(match: re.Match[str]) -> str:
    hour, minute, half = match["hour"], match["minute"] or "00", match["half"]
    if minute == "00":
        minutes = "" if half else "o'clock" if 0 < int(hour) <= 12 else "hundred"
    else:
        minutes = f"oh {_digits(minute[1])}" if minute[0] == "0" else _amount(minute)
    return f"{_amount(str(int(hour)))} {minutes} {f'{half} m' if half else ''} "


def _ordinal(written: str) -> str:
    *start, last = _amount(written).split()
    irregular = {"one": "first", "two": "second", "three": "third", "five": "fifth"}
    irregular |= {"eight": "eighth", "nine": "ninth", "twelve": "twelfth"}
    return f" {' '.join(start)} {irregular.get(last) or re.sub('y$', 'ie', last) + 'th'} "


def _year(written: str) -> str:
    if not re.fullmatch(r"1[1-9]\d\d|20\d\d", written):
        return _amount(written)
    return _read(written).replace(" zero ", " oh ")


def _plural(words: str) -> str:
    return re.sub("y$", "ie", words.rstrip()) + "s "


def _chinese(match: re.Match[str]) -> str:
    return _read(match[0], "zh")


def _chinese_digits(match: re.Match[str]) -> str:
    return "".join(CHINESE_DIGITS[int(digit)] for digit in match[0] if digit.isdigit())


SIGN = f"(?P<sign>[{''.join(CURRENCIES)}])"
HALF = r"(?: ?(?P<half>[apAP])\.?[mM]\b)"
RULES: dict[str, list[Rule]] = {
    "en": [
        ("&", " and "),
        (r"(?<!\d)\+\d{1,3}(?:[ -]\(?\d{2,5}\)?){2,5}\b", lambda m: " plus " + _digits(m[0])),
        (r"\+(?= ?\d)", " plus "),
        (r"(?<=[$€£])(?=\.\d)", "0"),
        (rf"({AMOUNT}) ?¢", lambda m: _amount(m[1]) + ("cent " if m[1] == "1" else "cents ")),
        (r"(?<=%)-(?=\d)", " to "),
        (rf"{SIGN}({AMOUNT})-\1?(?={AMOUNT})", r"\2 to \1"),
        (r"(?<=\d) ?= ?(?=-?\d)", " equals "),
        (r"#(?=\d)|\bNo\. ?(?=\d)", " number "),
        (rf"(?<!\d){SIGN}-(?=\d)", r" minus \1"),
        (rf"(?<![^\s(])-(?={SIGN}?\d)(?<!^-)|^-(?=[{''.join(CURRENCIES)}]?\d\S*$)", " minus "),
        (r"\b[12]\d{3}-(?:0[1-9]|1[0-2])-(?:0[1-9]|[12]\d|3[01])\b", lambda m: _read(m[0])),
        (  # Telephone numbers, but not a range such as 500-1000.
            r"(?:\(\d{3}\) ?|\b(?:1[-. ])?\d{3}[-. ])\d{3}[-. ]\d{4}\b|\b\d{3}-(?!\d\d00)\d{4}\b"
            r"|\b\d+(?:-\d{3,}){2,}\b",
            lambda m: _digits(m[0]),
        ),
        (
            rf"{SIGN} ?(?P<amount>{AMOUNT})"
            r"(?P<scale>(?i: (?:thousand|[mb]illion|trillion)|bn|[kmb])\b)?",
            _money,
        ),
        (rf"(?P<amount>{AMOUNT}) ?{SIGN}", _money),
        (r"(?<![\d:/-])(\d{1,4})-(?=\d{1,4}(?![\d/-]))|(?<=:\d\d)-(?=\d)", r"\1 to "),
        (rf"\b(?P<hour>[01]?\d|2[0-4]):(?P<minute>[0-5]\d)(?!\d|:\d){HALF}?", _time),
        (rf"\b(?P<hour>1[0-2]|[1-9])(?:\.(?P<minute>[0-5]\d))?{HALF}", _time),
        (rf"\b({MONTH}) ([12]?[1-9]|[123]0|31)\b(?![.,:]\d)", lambda m: m[1] + _ordinal(m[2])),
        (rf"(?i)(?<!\d)({INTEGER})(?:st|nd|rd|th)\b", lambda m: _ordinal(m[1])),
        (r"\b(\d{1,3}0)'?[sS]\b", lambda m: _plural(_year(m[1]))),
        (r"\b24/7\b", "24 7"),
        (r"(?<=\d) +1/2(?![\d/])", " and a half "),
        (r"(?<![\d/])[1-9]/(?:[2-9]|10|16|100)(?![\d/])", lambda m: _read(m[0])),
        (rf"({AMOUNT}) ?%", lambda m: _amount(m[1]) + " percent "),
        (r"(?<=\d) ?°C\b", "° celsius"),
        (r"(?<=\d) ?°F\b", "° fahrenheit"),
        (rf"({AMOUNT}) ?°", lambda m: _amount(m[1]) + ("degree " if m[1] == "1" else "degrees ")),
        (
            rf"({AMOUNT}) ?({MEASURES})\b",
            lambda m: _amount(m[1]) + _read(f"{1 if m[1] == '1' else 2} {m[2]}").split(None, 1)[1],
        ),
        (rf"(?<!\d){INTEGER}(?:\.\d+)+|(?<![\w.])\.\d+", lambda m: _amount(m[0])),
        (r"(?<!\d)\d{7,}(?<!000)(?!\d)", lambda m: _digits(m[0])),
        (INTEGER, lambda m: _year(m[0])),
    ],
    "zh": [
        (rf"(?<=\d) +(?=[{HAN}%])|(?<=第) +", ""),
        (r"(?<!\d)[1-9]\d{0,2}(?:,\d{3})+(?!\d)", lambda m: m[0].replace(",", "")),
        (rf"\d{{{LONGEST_CARDINAL + 1},}}", _chinese_digits),
        (r"(?<![\d.])0(?=[1-9][月日号點点])", ""),
        (r"(?<=第)2(?![\d.])|(?<![\d.])2(?=[月日号楼]|年级|分之)", "二"),
        (r"(?<=%)[-~](?=\d)", "到"),
        (r"(?<![\d.])[3-9]\d00(?=年)", _chinese),  # A length of time, not a year.
        (
            r"(?:(?<=[码号话])|(?<=[码号话][是为:]))\d{4,10}(?![\d.年元人])|\d{3,4}(?=房间|室)",
            _chinese_digits,
        ),
        (r"(?<![\d.])2(?=[点年])", "两"),
        (
            rf"(?:(?<![\da-zA-Z])-)?[¥$€£]?\d(?:[\d.:/%~+=-]{{0,30}}[\d%])?"
            rf"(?:°[CF]?|(?:{MEASURES})(?![a-zA-Z])|[{HAN}]{{1,2}})?",
            _chinese,
        ),
        (r"\d", _chinese_digits),
    ],
}
