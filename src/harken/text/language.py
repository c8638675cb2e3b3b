"""Tells a corpus's language, as far as the normaliser treats languages differently."""

import re
from collections.abc import Sequence

from harken.text.scripts import HAN, KANA, WORD

OTHER = "other"
NAMES = {"en": "English", "zh": "Chinese", "ja": "Japanese", "tr": "Turkish"}
# Shares of the words. A Chinese character counts as one.
CHINESE_SHARE, ENGLISH_SHARE, TURKISH_SHARE, FOREIGN_SPELLING_SHARE = 0.25, 0.15, 0.1, 0.2
KANA_SHARE = 0.1
"""Of the unspaced characters."""

# Frequent in English prose, commands or numbers, and rare in other languages. So "in", "no",
# "to", "is", "was" and "on" are missing.
ENGLISH = """
the and that with you your this these those they them their there what which when where who why how
it it's its i'm i'll i've don't can't didn't that's she his him our have has been were would could
should can does did not but from about into out than then some any very just like know think want
need going get got make said see look come give take good well right left back down up off over yes
yeah please thank thanks hello sorry here now today tomorrow time day days year years people thing
one two three four five seven eight nine eleven twelve thirteen fourteen fifteen sixteen seventeen
eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety hundred thousand first third
turn open close play next previous enter erase repeat help call switch light lights forward backward
go room door number order cost costs price pay paid buy world morning night hours seconds dollars
only other more much many new old little because before after again between through something
"""
ENGLISH_WORDS = frozenset(ENGLISH.split())


def detect_language(texts: Sequence[str]) -> str:
    """`texts` have no marks or punctuation. Text that is only digits and letters is English."""
    text = " ".join(texts)
    han, kana = (len(re.findall(f"[{script}]", text)) for script in (HAN, KANA))
    # Numerals and spelt letters belong to no language.
    spelt = (word.lower() for word in WORD.findall(text) if not re.search(r"\d", word))
    words = [word for word in spelt if len(word) > 1 or not word.isascii()]
    if han + kana > CHINESE_SHARE * len(words):
        return "ja" if kana > KANA_SHARE * (han + kana) else "zh"
    if sum(bool(re.search("[\u0131ğ\u0307]", w)) for w in words) > TURKISH_SHARE * len(words):
        return "tr"
    foreign = sum(not word.isascii() for word in words) - han
    english = sum(word in ENGLISH_WORDS for word in words)
    if foreign <= FOREIGN_SPELLING_SHARE * len(words) and english >= ENGLISH_SHARE * len(words):
        return "en"
    return OTHER
