"""Which words and which utterances go wrong."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from harken.evaluation.scoring import Evaluation
from harken.metrics import aligned_words
from harken.search.base import Integers
from harken.text.scripts import is_undivided

# Added to each length, so that the worst are not all one word long.
EXTRA_WORDS = 10
BY_CHARACTER, BY_WORD = "characters", "words"


@dataclass
class Mistakes:
    confusions: Counter[tuple[str, str]] = field(default_factory=Counter)
    """What was said and what was heard. One is empty for an insertion or a deletion."""
    said: Counter[str] = field(default_factory=Counter)

    def commonest(self, count: int) -> dict[str, list[tuple[str, str, int]]]:
        kinds: dict[str, list[tuple[str, str, int]]] = {
            kind: [] for kind in ("substitutions", "deletions", "insertions")
        }
        for (said, heard), times in self.confusions.most_common():
            kind = "substitutions" if said and heard else "deletions" if said else "insertions"
            if len(kinds[kind]) < count:
                kinds[kind].append((said, heard, times))
        return kinds

    def by_script(self) -> dict[str, tuple[int, int]]:
        """The errors and the length of each part of the mixed error rate that the text has."""
        errors, lengths = Counter[str](), Counter[str]()
        for word, times in self.said.items():
            lengths[BY_CHARACTER if is_undivided(word) else BY_WORD] += times
        for (said, heard), times in self.confusions.items():
            errors[BY_CHARACTER if is_undivided(said or heard) else BY_WORD] += times
        return {part: (errors[part], lengths[part]) for part in sorted(lengths)}


def count_mistakes(evaluation: Evaluation, rows: Integers) -> Mistakes:
    pairs = Counter(pair for row in rows for pair in aligned_words(*evaluation.texts[row]))
    mistakes = Mistakes()
    for (said, heard), times in pairs.items():
        if said:
            mistakes.said[said] += times
        if said != heard:
            mistakes.confusions[said, heard] = times
    return mistakes


def worst_rows(evaluations: Sequence[Evaluation], rows: Integers, count: int) -> list[int]:
    errors = np.sum([each.each("word_errors", rows) for each in evaluations], axis=0)
    return _highest(errors, evaluations[0], rows, count)


def most_unlike_rows(evaluations: Sequence[Evaluation], rows: Integers, count: int) -> list[int]:
    errors = np.ptp([each.each("word_errors", rows) for each in evaluations], axis=0)
    return _highest(errors, evaluations[0], rows, count)


def _highest(errors: Integers, evaluation: Evaluation, rows: Integers, count: int) -> list[int]:
    order = np.argsort(-errors / (evaluation.each("words", rows) + EXTRA_WORDS), kind="stable")
    return [int(rows[place]) for place in order[:count] if errors[place]]
