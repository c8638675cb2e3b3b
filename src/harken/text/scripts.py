"""Where spaces go in text that mixes scripts. Chinese and Japanese are written without them."""

import re

HAN = "\u3005\u3007\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
KANA = "\u3040-\u30ff"
UNSPACED = HAN + KANA
WORD = re.compile(rf"[{UNSPACED}]|[^\s{UNSPACED}]+")
"""A word of a model's text, with its own time. Each Chinese or Japanese character is one."""

# Thai and Lao, Burmese, Khmer: their spaces stay, but end phrases rather than words.
UNDIVIDED = UNSPACED + "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"
COUNTED_WORD = re.compile(rf"[{UNDIVIDED}]|[^\s{UNDIVIDED}]+")
"""A word to scores, n-grams and hotwords. Where spaces do not part words, each character is one."""

PUNCTUATION = re.compile(
    r'[.,!?;:"()\[\]\-\u00a1\u00ab\u00bb\u00bf\u2013\u2014\u201c-\u201e\u2026'
    r"\u3001\u3002\u300a-\u3011\uff01\uff08\uff09\uff0c\uff1a\uff1b\uff1f"
    # Armenian, Arabic, Indic, Tibetan, Burmese, Ethiopic and Khmer.
    r"\u0589\u060c\u061b\u061f\u06d4\u0964\u0965\u0f0b\u0f0d\u104a\u104b\u1361-\u1367\u17d4]"
)
"""What n-grams and hotwords read as a space."""


def is_unspaced(word: str) -> bool:
    return not word.isascii() and re.match(f"[{UNSPACED}]", word) is not None


def is_undivided(word: str) -> bool:
    return re.match(f"[{UNDIVIDED}]", word) is not None


def needs_space(before: str, after: str) -> bool:
    return not (is_unspaced(before[-1]) and is_unspaced(after))


def respace(text: str) -> str:
    """One space between words and where the script changes, and none between characters."""
    if text.isascii():
        return " ".join(text.split())
    runs = re.findall(rf"([{UNSPACED}][{UNSPACED}\s]*)|([^\s{UNSPACED}]+)", text)
    return " ".join(word or "".join(characters.split()) for characters, word in runs)
