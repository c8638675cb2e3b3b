"""Where spaces go in text that mixes scripts. Chinese and Japanese are written without them."""

import re

HAN = "\u3005\u3007\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
KANA = "\u3040-\u30ff"
UNSPACED = HAN + KANA
WORD = re.compile(rf"[{UNSPACED}]|[^\s{UNSPACED}]+")
"""Where a script has no spaces, each character counts as a word."""


def is_unspaced(word: str) -> bool:
    return not word.isascii() and re.match(f"[{UNSPACED}]", word) is not None


def needs_space(before: str, after: str) -> bool:
    return not (is_unspaced(before[-1]) and is_unspaced(after))


def respace(text: str) -> str:
    """One space between words and where the script changes, and none between characters."""
    if text.isascii():
        return " ".join(text.split())
    runs = re.findall(rf"([{UNSPACED}][{UNSPACED}\s]*)|([^\s{UNSPACED}]+)", text)
    return " ".join(word or "".join(characters.split()) for characters, word in runs)
