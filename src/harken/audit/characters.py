"""Characters that a model would see too seldom to learn, and digits that stayed digits."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

from harken.audit.findings import Entry

# In these, thousands of rare characters are normal.
LARGE_SCRIPTS = {"CJK", "HANGUL"}
RARE_SCRIPT_SHARE = 0.01
# So many examples are enough to learn from.
COMMON_UTTERANCES = 20
# In so many utterances, every letter of an alphabet is used more than twice.
LARGE_CORPUS, RARE_UTTERANCES = 5000, 2
# Below this, once may be as often as anything.
SMALLEST_CORPUS = 4
NAMED = 5
# What replaces a lost character, and UTF-8 read as cp1252: its mark, accents and quotes.
MISREAD = re.compile("\ufffd|\xef\xbb\xbf|\xc3[\xa1-\xbc]|\xe2\u20ac")


def flag_characters(entries: Sequence[Entry]) -> None:
    counts = Counter(character for entry in entries for character in set(entry.text))
    digits = set(filter(str.isdigit, counts))
    script_of = {c: _script(c) for c in counts.keys() - digits - {" ", "'"}}
    scripts = Counter(
        script for entry in entries for script in set(map(script_of.get, set(entry.text)))
    )
    few = max(RARE_SCRIPT_SHARE * len(entries), 1) if len(entries) >= SMALLEST_CORPUS else 0
    large = len(entries) >= LARGE_CORPUS
    rare = {
        character
        for character, script in script_of.items()
        if (scripts[script] <= few and counts[character] < COMMON_UTTERANCES)
        or (large and script not in LARGE_SCRIPTS and counts[character] <= RARE_UTTERANCES)
    }
    for entry in entries:
        if misread := MISREAD.search(entry.utterance.txt):
            entry.warn("rare characters", f"{misread[0]} comes from reading in a wrong encoding")
        elif rare and (found := rare.intersection(entry.text)):
            names = ", ".join(f"{c} (U+{ord(c):04X})" for c in sorted(found)[:NAMED])
            entry.warn("rare characters", f"hardly any other transcript has {names}")
        if digits and not digits.isdisjoint(entry.text):
            entry.warn("digits", "numbers are not spelled out in this language; write them as said")


def _script(character: str) -> str:
    """Such as CYRILLIC. LATIN is the accented letters only."""
    if character.isascii() and character.isalpha():
        return "ASCII"
    return unicodedata.name(character, "UNNAMED").replace("-", " ").split()[0]
