"""Which settings a model and its method listen to, and how each is stepped."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from harken.bundle import ModelSpec
from harken.runtime.methods import methods_of
from harken.runtime.options import DecodingOptions
from harken.runtime.search_options import DECODER_LM_WEIGHT, OFF, SearchOptions

Changes = Mapping[str, Any]
"""Decoding options by name."""


class Knob(NamedTuple):
    step: float
    lowest: float
    highest: float


KNOBS = {
    "lm_weight": Knob(0.2, 0.05, 3),
    "insertion_bonus": Knob(1.0, -6, 8),
    "unknown_penalty": Knob(3.0, 0, 20),
    "rescore_lm_weight": Knob(0.2, 0.05, 1),
    "blank_penalty": Knob(1.0, -4, 6),
    "ctc_weight": Knob(0.3, 0, 3),
    "reverse_weight": Knob(0.3, 0, 1),
    "joint_ctc_weight": Knob(0.2, 0, 0.9),
    "length_exponent": Knob(0.5, 0, 2),
}
LANGUAGE_MODELS = "lm", "rescore_lm"
LM_WEIGHTS = "lm_weight", "insertion_bonus", "unknown_penalty"
SECOND_LM_SHARE = "rescore_lm_weight"


def method_of(spec: ModelSpec, options: SearchOptions) -> str:
    return options.method or methods_of(spec.graphs)[0]


def in_effect(spec: ModelSpec, given: Changes) -> DecodingOptions:
    """Every option as the search will take it."""
    options = DecodingOptions.parse(given, "decoding options").over(spec.decoding)
    if method_of(spec, options).startswith("ctc") or "lm_weight" in options.model_fields_set:
        return options
    return options.model_copy(update={"lm_weight": DECODER_LM_WEIGHT})


def has_beam(spec: ModelSpec, options: SearchOptions) -> bool:
    return not method_of(spec, options).endswith("greedy")


def knobs_in_use(spec: ModelSpec, options: SearchOptions) -> list[str]:
    """Those that matter most come first."""
    method, names = method_of(spec, options), list[str]()
    files = [getattr(options, name) or spec.decoding.get(name, OFF) for name in LANGUAGE_MODELS]
    if has_beam(spec, options) and (count := sum(file != OFF for file in files)):
        names += [*LM_WEIGHTS, *[SECOND_LM_SHARE] * (count > 1)]
    if method == "attention":
        names += ["joint_ctc_weight"] * ("ctc" in spec.graphs)
        names += ["length_exponent"] * (options.beam > 1)
    else:
        names.append("blank_penalty")
    if method == "rescore":
        names += ["ctc_weight", *["reverse_weight"] * ("rescore_both" in spec.graphs)]
    return names
