"""Error rates and emission delay."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from rapidfuzz.distance import Levenshtein

from harken.text.scripts import WORD


@dataclass
class ErrorCounts:
    utterances: int = 0
    words: int = 0
    word_errors: int = 0
    characters: int = 0
    character_errors: int = 0

    def add(self, reference: str, hypothesis: str) -> None:
        expected, heard = scored_words(reference), scored_words(hypothesis)
        self.utterances += 1
        self.words += len(expected)
        self.word_errors += Levenshtein.distance(expected, heard)
        self.characters += sum(map(len, expected))
        self.character_errors += Levenshtein.distance("".join(expected), "".join(heard))

    @property
    def wer(self) -> float:
        return 100 * self.word_errors / max(self.words, 1)

    @property
    def cer(self) -> float:
        return 100 * self.character_errors / max(self.characters, 1)


def word_delays(
    reference: Sequence[tuple[str, float]], hypothesis: Sequence[tuple[str, float]]
) -> list[float]:
    """For each word that was heard right, how much later its time is than the reference's."""
    texts = ([" ".join(scored_words(word)) for word, _ in side] for side in (reference, hypothesis))
    return [
        hypothesis[block.b + offset][1] - reference[block.a + offset][1]
        for block in Levenshtein.opcodes(*texts).as_matching_blocks()
        for offset in range(block.size)
    ]


def scored_words(text: str) -> list[str]:
    """Letter case and punctuation are not heard, so they are not scored. Apostrophes spell.

    Each Chinese or Japanese character is a word, so mixed text gets the mixed error rate.
    """
    folded = unicodedata.normalize("NFKC", text).casefold().replace("\u2019", "'")
    spoken = (" " if unicodedata.category(c)[0] == "P" and c != "'" else c for c in folded)
    return [word for token in WORD.findall("".join(spoken)) if (word := token.strip("'"))]
