"""Error rates and emission delay."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from harken.text.characters import in_case, plain_forms, without_punctuation
from harken.text.language import OTHER
from harken.text.scripts import COUNTED_WORD

TIBETAN_SYLLABLE_END = "\u0f0b"


@dataclass
class ErrorCounts:
    """Every field is a sum over utterances."""

    utterances: int = 0
    words: int = 0
    substitutions: int = 0
    deletions: int = 0
    insertions: int = 0
    characters: int = 0
    character_substitutions: int = 0
    character_deletions: int = 0
    character_insertions: int = 0

    def add(self, reference: str, hypothesis: str) -> None:
        expected, heard = scored_words(reference), scored_words(hypothesis)
        self.utterances += 1
        self.words += len(expected)
        edits = _edits(expected, heard)
        self.substitutions += edits["replace"]
        self.deletions += edits["delete"]
        self.insertions += edits["insert"]
        self.characters += sum(map(len, expected))
        edits = _edits("".join(expected), "".join(heard))
        self.character_substitutions += edits["replace"]
        self.character_deletions += edits["delete"]
        self.character_insertions += edits["insert"]

    @property
    def word_errors(self) -> int:
        return self.substitutions + self.deletions + self.insertions

    @property
    def character_errors(self) -> int:
        return self.character_substitutions + self.character_deletions + self.character_insertions

    @property
    def wer(self) -> float:
        return percent(self.word_errors, self.words)

    @property
    def cer(self) -> float:
        return percent(self.character_errors, self.characters)


def percent(errors: float, total: float) -> float:
    return 100 * errors / max(total, 1)


def aligned_words(reference: str, hypothesis: str) -> Iterator[tuple[str, str]]:
    """What was said beside what was heard, with an empty word for a deletion or an insertion."""
    expected, heard = scored_words(reference), scored_words(hypothesis)
    for _, first, last, first_heard, last_heard in Levenshtein.opcodes(expected, heard).as_list():
        yield from zip_longest(expected[first:last], heard[first_heard:last_heard], fillvalue="")


def matching_places(one: Sequence[str], other: Sequence[str]) -> Iterator[tuple[int, int]]:
    """The place in each of every word that they share, when they are aligned."""
    for block in Levenshtein.opcodes(one, other).as_matching_blocks():
        yield from ((block.a + offset, block.b + offset) for offset in range(block.size))


def word_delays(
    reference: Sequence[tuple[str, float]], hypothesis: Sequence[tuple[str, float]]
) -> list[float]:
    """For each word that was heard right, how much later its time is than the reference's."""
    said, heard = _timed_parts(reference), _timed_parts(hypothesis)
    places = matching_places([part.text for part in said], [part.text for part in heard])
    return [heard[other].time - said[one].time for one, other in places if said[one].is_last]


def scored_words(text: str) -> list[str]:
    """Letter case and punctuation are not heard, so they are not scored. Apostrophes spell.

    Each character of a script without spaces is a word, so mixed text gets the mixed error rate.
    """
    bare = without_punctuation(plain_forms(text), keep_numbers=True)
    return COUNTED_WORD.findall(in_case(bare, "lower", OTHER).replace(TIBETAN_SYLLABLE_END, " "))


class _Part(NamedTuple):
    text: str
    time: float
    is_last: bool


def _timed_parts(words: Sequence[tuple[str, float]]) -> list[_Part]:
    """A Thai phrase or a hyphenated word has one time, but is scored as several words."""
    split = [(scored_words(word), time) for word, time in words]
    return [
        _Part(part, time, number == len(parts))
        for parts, time in split
        for number, part in enumerate(parts, start=1)
    ]


def _edits(expected: Sequence[str], heard: Sequence[str]) -> Counter[str]:
    return Counter(edit[0] for edit in Levenshtein.editops(expected, heard).as_list())
