"""One way to write each letter, and no punctuation, without harming any language's spelling."""

import re
import unicodedata
from collections.abc import Callable
from typing import Literal

from harken.text.scripts import UNSPACED

Case = Literal["lower", "upper", "keep"]

# Only these get compatibility folding: all of NFKC would take Thai and Lao vowels apart.
VARIANT_FORMS = (
    range(0x2E80, 0x2FE0),  # Radicals, which text copied from a PDF has for characters.
    range(0x3380, 0x33E0),  # Units in one square.
    range(0xFB00, 0xFE00),  # Ligatures and presentation forms.
    range(0xFE10, 0xFEFF),
    range(0xFF00, 0xFFF0),  # Full and half width.
    range(0x1D400, 0x1D800),  # Bold and italic letters.
)
REPLACED = {
    **dict.fromkeys("\u2018\u2019\u00b4`", "'"),
    **dict.fromkeys("\u2010\u2011\u2012\u2013\u2212", "-"),
    **dict.fromkeys("\u055b\u055c\u055e\u0640", ""),  # Armenian tone marks, the Arabic stretch.
    "\u200b": " ",
}
# These spell, but only inside a word: the joiners, Catalan's dot, and Hebrew's, Tibetan's and
# Mongolian's signs.
INSIDE_WORDS = "'\u200c\u200d\u00b7\u05f3\u05f4\u0f0b\u180e"
DOTTED_I_LANGUAGES = ("tr", "az")


class _Table(dict[int, str]):
    """For `str.translate`. It is filled as characters are met, since Unicode has a million."""

    def __init__(self, rule: Callable[[str], str]) -> None:
        self._rule = rule

    def __missing__(self, code: int) -> str:
        return self.setdefault(code, self._rule(chr(code)))


def _plain_form(character: str) -> str:
    if any(ord(character) in forms for forms in VARIANT_FORMS):
        return "".join(REPLACED.get(c, c) for c in unicodedata.normalize("NFKC", character))
    if character in REPLACED:
        return REPLACED[character]
    invisible = unicodedata.category(character) == "Cf" and character not in INSIDE_WORDS
    return "" if invisible or "VARIATION SELECTOR" in unicodedata.name(character, "") else character


def _if_spelling(character: str) -> str:
    # Cn: a letter that is newer than this Python. U+FFFD stays for the audit to find.
    category = unicodedata.category(character)
    spells = category[0] in "LMN" or category == "Cn" or character in INSIDE_WORDS + "\ufffd"
    return character if spells else " "


def _if_spoken(character: str) -> str:
    spoken = character in "%&+=\u00b0.,:/" or unicodedata.category(character) == "Sc"
    return character if spoken else _if_spelling(character)


_PLAIN, _SPELLING, _SPOKEN = _Table(_plain_form), _Table(_if_spelling), _Table(_if_spoken)


def plain_forms(text: str) -> str:
    return unicodedata.normalize("NFC", text.translate(_PLAIN))


def without_punctuation(text: str, keep_numbers: bool) -> str:
    """Numbers that were not spelt out keep their signs, since 3,5% is not 3 5."""
    if keep_numbers:
        text = re.sub(r"[.,:/](?:(?<!\d.)|(?!\d))", " ", text.translate(_SPOKEN))
    else:
        text = text.translate(_SPELLING)
    if text.isascii() and "'" not in text:
        return text
    edge = rf"\s{INSIDE_WORDS}{UNSPACED}"
    return re.sub(f"[{INSIDE_WORDS}](?:(?<![^{edge}].)|(?![^{edge}]))", " ", text)


def in_case(text: str, case: Case, language: str) -> str:
    dotted = language in DOTTED_I_LANGUAGES
    if case == "lower":
        text = (text.replace("I", "\u0131") if dotted else text).replace("\u0130", "i").lower()
    elif case == "upper":
        text = (text.replace("i", "\u0130") if dotted else text).replace("ß", "\u1e9e").upper()
    return unicodedata.normalize("NFC", text)
