"""A transcript as the words and units that a model will look for."""

from dataclasses import dataclass
from typing import Self

from harken.text.normaliser import TextConfig, TextNormaliser
from harken.text.scripts import WORD, needs_space
from harken.text.units import SPECIAL_SYMBOLS, Units


@dataclass
class Script:
    words: list[str]
    units: list[int]
    spans: list[range]
    """Each word's places in `units`."""
    line_ends: set[int]
    """The places of the words that end a line of the text."""
    space: int | None
    """The unit that stands between words, if they are spelt in characters."""

    @classmethod
    def of(cls, text: str, units: Units) -> Self:
        normalise, lines = _normaliser_for(text, units), text.splitlines()
        # Without a normaliser, words and pieces were learnt from whatever stood between spaces.
        split = str.split if units.normaliser.verbatim and units.kind != "char" else WORD.findall
        space = units.space if units.kind == "char" else None
        script = cls([], [], [], set(), space)
        for line in lines:
            for word in split(normalise(line)):
                if space is not None and script.words and needs_space(script.words[-1], word):
                    script.units.append(space)
                start = len(script.units)
                script.units += units.encode_word(word)
                script.words.append(word)
                script.spans.append(range(start, len(script.units)))
            script.line_ends.add(len(script.words) - 1)
        return script


def _normaliser_for(text: str, units: Units) -> TextNormaliser:
    """The model's, with the labels of this recording's speakers."""
    if not units.normaliser.verbatim:
        labels = units.normaliser.labels + TextNormaliser.for_corpus([text]).labels
        return TextNormaliser(**units.normaliser.model_dump() | {"labels": labels})
    # A model that learnt text as written can still align prose, if what it learnt was plain.
    learnt = " ".join(map(units.spelling, range(len(SPECIAL_SYMBOLS), len(units))))
    if any(c.isdigit() or c in ",.?!\uff0c。" for c in learnt):
        return units.normaliser
    case = "upper" if learnt.isupper() else "lower" if learnt == learnt.lower() else "keep"
    return TextNormaliser.for_corpus(text.splitlines(), TextConfig.model_validate({"case": case}))
