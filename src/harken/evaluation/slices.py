"""Sorts utterances by a field, into its values or into ranges of it."""

import logging
import math
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise

import numpy as np

from harken.audio.meter import Meter
from harken.errors import HarkenError
from harken.manifest import Utterance, to_fields
from harken.pages import visible
from harken.progress import OnProgress, quietly
from harken.search.base import Integers

logger = logging.getLogger(__name__)

MEASURED = {"duration": " s", "snr": " dB"}
"""Fields that the audio gives, with their units."""
RANGES = 5
MOST_SEPARATE_NUMBERS = 8
UNKNOWN = "(unknown)"
# These name things, so their numbers have no order and their letter case may matter.
IDENTIFIER = re.compile(r"speaker|key|wav|channel|(.*[\W_])?id", re.IGNORECASE)
NO_NUMBER = re.compile(r"[-?]?|n/?a|none|null|unknown|#(n/a|\S+[!?])")  # Excel's errors too.
DECIMAL_COMMA = re.compile(r"(?<=\d),(?=(\d{1,2}|\d{4,})$)")

Slices = dict[str, Integers]
"""Each label's places in the list of utterances."""


def find_fields(wanted: Sequence[str], utterances: Sequence[Utterance], data: object) -> list[str]:
    """The names as `slice_by` takes them. Each of `wanted` may be several, parted by commas."""
    if not wanted:
        return []
    known = set(MEASURED).union(*({_folded(name) for name in to_fields(u)} for u in utterances))
    names = [
        _folded(name)
        for given in wanted
        for name in ([given] if _folded(given) in known else given.split(","))
    ]
    if missing := [name for name in names if name not in known]:
        listed = visible(", ".join(sorted(known)), 300)
        raise HarkenError(
            f"{data}: no utterance has the field '{visible(missing[0], 60)}'; --by takes {listed}"
        )
    return list(dict.fromkeys(names))


def slice_by(
    name: str,
    utterances: Sequence[Utterance],
    seconds: Sequence[float],
    on_progress: OnProgress = quietly,
) -> tuple[Slices, bool]:
    """The slices, and whether they have an order of their own. Unknown values come last."""
    if name == "duration":
        texts = list(map(str, seconds))
    else:
        texts = [_value(utterance, name) for utterance in utterances]
    if name == "snr":
        for place in (place for place, text in enumerate(texts) if not text):
            texts[place] = _measured_snr(utterances[place])
            on_progress(place / len(texts), "measuring SNR")
    identifies = IDENTIFIER.fullmatch(name) is not None
    numbers = None if identifies else _numbers(name, texts)
    if numbers is not None:
        return _by_number(numbers, MEASURED.get(name, "")), True
    places: dict[str, list[int]] = {}
    for place, text in enumerate(texts):
        key = text if identifies else _folded(text).rstrip(".")
        places.setdefault(key or UNKNOWN, []).append(place)
    labels = (key if key == UNKNOWN else texts[rows[0]] for key, rows in places.items())
    return dict(zip(labels, map(np.array, places.values()), strict=True)), False


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).strip().casefold()


def _value(utterance: Utterance, name: str) -> str:
    found = (value for key, value in to_fields(utterance).items() if _folded(key) == name)
    return "" if (value := next(found, None)) is None else str(value).strip()


def _measured_snr(utterance: Utterance) -> str:
    meter = Meter()
    with suppress(HarkenError):  # Decoding has reported it.
        for block in utterance.clip.blocks():
            meter.add(*block)
        return f"{meter.sound().snr:.1f}"  # As `prepare` writes it.
    return ""


def _numbers(name: str, texts: Sequence[str]) -> list[float] | None:
    """A table's cells are text, even where they hold numbers."""
    numbers, others = [], []
    for text in texts:
        try:
            plain = DECIMAL_COMMA.sub(".", _folded(text))
            numbers.append(math.nan if NO_NUMBER.fullmatch(plain) else float(plain))
        except ValueError:
            others.append(text)
    finite = sum(map(math.isfinite, numbers))
    if 0 < len(others) < finite:
        logger.warning(
            "--by %s: '%s' is no number, so there are no ranges", name, visible(others[0], 60)
        )
    return numbers if finite and not others else None


def _by_number(numbers: Sequence[float], unit: str) -> Slices:
    values = np.array(numbers)
    known = ~np.isnan(values)
    distinct = np.unique(values[known])
    if len(distinct) <= MOST_SEPARATE_NUMBERS:
        edges, labels = distinct[1:], [f"{value:.15g}{unit}" for value in distinct]
    else:
        edges = _round_edges(values[np.isfinite(values)].tolist())
        inner = [f"{low:.15g} to {high:.15g}{unit}" for low, high in pairwise(edges)]
        labels = [f"under {edges[0]:.15g}{unit}", *inner, f"{edges[-1]:.15g}{unit} or more"]
    ranges = np.where(known, np.searchsorted(edges, values, "right"), len(labels))
    own = np.array([*labels, UNKNOWN])[ranges]  # Numbers that print alike share a slice.
    slices = {label: np.flatnonzero(own == label) for label in (*labels, UNKNOWN)}
    return {label: rows for label, rows in slices.items() if len(rows)}


def _round_edges(values: Sequence[float]) -> np.ndarray:
    """Round numbers that part the values into ranges of about equal counts."""
    shares = np.linspace(0, 1, RANGES + 1)[1:-1]
    edges = np.quantile(values, shares)
    if not np.diff(edges).all():  # Most have one value, so the others are spread instead.
        edges = np.quantile(np.unique(values), shares)
    digits = -math.floor(math.log10(np.diff(edges).min()))
    return np.unique(np.round(edges, digits)) + 0.0  # Adding turns -0 into 0.
