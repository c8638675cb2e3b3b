"""Written text to the words that are spoken, the same way wherever a model meets text."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from functools import cache, cached_property
from typing import Annotated, Self

from pydantic import AfterValidator

from harken.settings import Settings
from harken.text.characters import Case, in_case, plain_forms, without_punctuation
from harken.text.language import NAMES, OTHER, detect_language
from harken.text.marks import learn_labels, without_labels, without_marks
from harken.text.numbers import RULES, spoken_numbers
from harken.text.scripts import respace

SAMPLED_LINES = 5000


def _language_code(given: str) -> str:
    code = re.split("[-_]", given.lower())[0]
    if code != OTHER and not re.fullmatch("[a-z]{2,3}", code):
        raise ValueError(f"give a language's code, such as en, zh or de, or {OTHER}")
    return {"eng": "en", "zho": "zh", "cmn": "zh", "jpn": "ja", "tur": "tr"}.get(code, code)


Language = Annotated[str, AfterValidator(_language_code)]


class TextConfig(Settings):
    language: Language | None = None
    """A code such as en, zh or de. Without it, the language is told from the training text."""
    case: Case = "lower"
    labels: tuple[str, ...] | None = None
    """Speakers' labels to remove, besides the usual roles. Without it, they are learnt."""
    verbatim: bool = False
    """Learn the text as it is written, with its case, punctuation and digits."""


class TextNormaliser(Settings):
    """Call it on a line. Calling it on the result changes nothing."""

    language: Language = OTHER
    case: Case = "lower"
    labels: tuple[str, ...] = ()
    verbatim: bool = False

    @classmethod
    def for_corpus(cls, texts: Iterable[str], config: TextConfig = TextConfig()) -> Self:  # noqa: B008
        if config.verbatim:
            return cls(verbatim=True)
        lines = list(texts)
        labels = config.labels
        if labels is None:
            labels = learn_labels([line.replace("\uff1a", ":") for line in lines])
        labels = tuple(plain_forms(label).rstrip(": ").casefold() for label in labels)
        language = config.language
        if language is None:
            bare = cls(case="keep", labels=labels)
            language = detect_language(list(map(bare, lines[:: len(lines) // SAMPLED_LINES + 1])))
        return cls(language=language, case=config.case, labels=labels)

    def __call__(self, text: str) -> str:
        if self.verbatim:
            return " ".join(unicodedata.normalize("NFC", text).split())
        text = without_labels(plain_forms(without_marks(plain_forms(text))), self._labels)
        if self.language == "zh":
            text = _simplifier()(text)
        text = without_punctuation(spoken_numbers(text, self.language), self.language not in RULES)
        text = in_case(respace(text), self.case, self.language)
        # Again, because the phrases that choose a character's form may have just been joined.
        return _simplifier()(text) if self.language == "zh" else text

    def describe(self) -> str:
        """What was chosen, for the user to check."""
        if self.verbatim:
            return "text is taken as it is written"
        name = NAMES.get(self.language, self.language).replace(OTHER, "neither English nor Chinese")
        numbers = "numbers are spelt out" if self.language in RULES else "digits are kept"
        labels = ", ".join(self.labels[:5]) + (", ..." if self.labels[5:] else "")
        return f"the text is {name}: {numbers}" + (labels and f"; labels removed: {labels}")

    @cached_property
    def _labels(self) -> frozenset[str]:
        return frozenset(self.labels)


VERBATIM = TextNormaliser(verbatim=True)


@cache
def _simplifier() -> Callable[[str], str]:
    from opencc import OpenCC

    return OpenCC("t2s").convert
