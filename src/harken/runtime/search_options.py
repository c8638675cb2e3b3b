"""The options that choose a search and its weights."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import BeforeValidator, Field, PlainSerializer, PlainValidator

from harken.bundle import BUNDLED_LM, BUNDLED_NAME
from harken.runtime.method_table import Method
from harken.settings import Settings
from harken.text.normaliser import Language

OFF = "none"
"""In the place of a file's name, it turns off the model's own file."""
FILE_OPTIONS = ("lm", "rescore_lm", "hotwords")
# For a model whose own default is one hypothesis, which would leave nothing to choose from.
FUSION_BEAM = 5
# A transducer or an attention decoder has learnt much of the language itself.
DECODER_LM_WEIGHT = 0.25


def _file_name(given: object) -> object:
    return os.fspath(given) if isinstance(given, os.PathLike) else given


def _file_or_phrases(given: object) -> object:
    if isinstance(given := _file_name(given), str | Mapping):
        return given
    if isinstance(given, Iterable):
        return tuple(given)
    raise ValueError("give a file, a list of phrases, or a mapping of phrases to weights")


def _language_model(given: object) -> object:
    bundled = given == BUNDLED_NAME and not Path(BUNDLED_NAME).exists()
    return _file_name(BUNDLED_LM if bundled else given)


LmName = Annotated[str, BeforeValidator(_language_model)]
FileName = Annotated[str, BeforeValidator(_file_name)]
if TYPE_CHECKING:
    FileOrPhrases = str | tuple[str, ...] | Mapping[str, float]
else:  # The command line is to see only a file's name.
    FileOrPhrases = Annotated[
        str, PlainValidator(_file_or_phrases), PlainSerializer(lambda given: given)
    ]


class SearchOptions(Settings):
    method: Method | None = None
    """How to search. The default is the best method that the model has."""
    beam: int = Field(10, ge=1, le=256)
    """Hypotheses that a beam search keeps."""
    lm: LmName | None = None
    """A language model: ARPA, from `harken lm`, or `bundled`. `none` turns the model's own off."""
    lm_weight: float = Field(0.6, ge=0, le=10)
    """The language model's weight. For methods other than ctc-beam, the default is 0.25."""
    insertion_bonus: float = Field(0.5, ge=-20, le=20)
    """With a language model, the reward for each word. More gives fewer deletions."""
    unknown_penalty: float = Field(12.0, ge=0, le=100)
    """How much less likely, as a logarithm, a word is that the n-gram lacks."""
    rescore_lm: LmName | None = None
    """A second language model, which chooses among the final hypotheses."""
    rescore_lm_weight: float = Field(0.5, ge=0, le=1)
    """The second language model's share of the weight, if there is a first one."""
    hotwords: FileOrPhrases | None = None
    """A file of phrases to favour, one a line, each with an optional weight."""
    hotword_weight: float = Field(1.0, ge=0, le=100)
    """How strongly hotwords are favoured. It multiplies their own weights."""
    ctc_weight: float = Field(0.5, ge=0)
    """In rescoring, the weight of the first pass beside the attention decoders."""
    reverse_weight: float = Field(0.3, ge=0, le=1)
    """In rescoring, the right-to-left decoder's share."""
    joint_ctc_weight: float = Field(0.5, ge=0, lt=1)
    """In attention search, the share of CTC prefix scores, if the model has a CTC head."""
    length_exponent: float = Field(0.0, ge=0, le=2)
    """In attention search, scores are divided by the length to this power."""
    coverage_weight: float = Field(0.0, ge=0)
    """In attention search, the reward for a token that attends to new frames."""
    max_tokens_per_second: float = Field(30, gt=0, le=200)
    """In attention search, the limit on the length of the text."""
    window_ms: int = Field(0, ge=0)
    """How far a speller looks past its last alignment (a quarter as far back). 0 is no limit."""
    blank_penalty: float = 0.0
    """Taken off the blank's log-probability. More gives fewer deletions."""
    max_symbols: int = Field(3, ge=1, le=100)
    """The most labels that the transducer emits on one frame."""
    language: Language | None = None
    """A code such as en or de, for a model of many languages. By default it is detected."""

    def fused(self) -> list[str]:
        """The options with which the user has asked for a language model or hotwords."""
        given = {name: getattr(self, name) for name in FILE_OPTIONS}
        return [name for name in given if given[name] and given[name] != OFF]

    def over(self, defaults: Mapping[str, Any]) -> Self:
        """The options that were given, and for the others a model's own defaults.

        The model's own files are left for `build_search` to find, so a name here is the user's.
        """
        given = self.model_dump(exclude_unset=True, exclude_none=True)
        own = {name: value for name, value in defaults.items() if name not in FILE_OPTIONS}
        greedy = "greedy" in (self.method or "")
        if defaults.get("lm") and (self.lm == OFF or greedy):
            own.pop("blank_penalty", None)  # It was there to offset the language model.
        if self.fused():
            if own.get("beam") == 1:
                own["beam"] = FUSION_BEAM
            if "method" in own:
                own["method"] = own["method"].replace("greedy", "beam")
        return self.parse(own | given, "decoding options")
