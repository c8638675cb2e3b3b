"""Draws an inspection, every panel on one time axis."""

import textwrap
import warnings
from pathlib import Path
from typing import BinaryIO

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font

from harken.inspection.outputs import Inspection
from harken.nn.features import SHIFT_MS
from harken.search.base import Floats
from harken.text.units import BLANK, BOUNDARY, Units

LABELLED_PROBABILITY = 0.2
PLACEHOLDER_FONT = "Last Resort High-Efficiency"
POSTERIORS = {"ctc": "CTC", "transducer": "transducer"}


def draw(inspection: Inspection, units: Units, frame_seconds: float, path: Path | BinaryIO) -> None:
    arrays = inspection.arrays
    heights = {"log_mels": 2.0} | {name: 1.6 for name in POSTERIORS if name in arrays}
    if "attention" in arrays:
        heights["attention"] = min(1 + 0.2 * len(arrays["attention"]), 20)
    lines = f"reference:  {inspection.reference}", f"hypothesis: {inspection.hypothesis}"
    title = "\n".join(textwrap.fill(line, 120) for line in lines)
    fonts = _fonts(title, "DejaVu Sans")
    with (
        # Transcripts are text, even between dollar signs.
        matplotlib.rc_context({"text.parse_math": False, "font.size": 9, "font.family": fonts}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing")  # Its box in the picture says so.
        figure = Figure((10, 0.8 + sum(heights.values())), layout="constrained")
        grid = figure.subplots(
            len(heights), sharex=True, squeeze=False, height_ratios=list(heights.values())
        )
        panels: dict[str, Axes] = dict(zip(heights, grid[:, 0], strict=True))
        panels["log_mels"].set_title(
            title, loc="left", family=_fonts(title, "DejaVu Sans Mono"), size=9
        )
        _image(panels["log_mels"], arrays["log_mels"].T, SHIFT_MS / 1000, "mel bin", "magma")
        for name in POSTERIORS.keys() & arrays.keys():
            _posteriors(panels[name], arrays[name], units, frame_seconds)
            panels[name].set_ylabel(f"{POSTERIORS[name]} probability")
        if "attention" in arrays:
            _image(panels["attention"], arrays["attention"], frame_seconds, "attention", "Blues")
            ids = [*(token.unit for token in inspection.tokens), BOUNDARY]
            panels["attention"].set_yticks(range(len(ids)), [_name(units, unit) for unit in ids])
        grid[-1, 0].set_xlabel("seconds")
        figure.savefig(path, format="png", dpi=100)


def _fonts(text: str, first: str) -> list[str]:
    """Matplotlib's own have no Chinese, Hindi or Thai, so installed ones fill their gaps."""
    chosen, lacking = [], {ord(character) for character in text if not character.isspace()}
    plain = {font.name for font in fontManager.ttflist if font.weight == 400}
    for name in (first, *sorted(plain - {PLACEHOLDER_FONT})):
        font = get_font(findfont(FontProperties(family=[name])))
        if drawn := set(filter(font.get_char_index, lacking)):
            chosen.append(name)
        if not (lacking := lacking - drawn):
            break
    return chosen


def _name(units: Units, unit: int) -> str:
    return units.spellings([unit])[0].strip() or units.symbols[unit]


def _image(axes: Axes, rows: Floats, column_seconds: float, label: str, colours: str) -> None:
    extent = (0, rows.shape[1] * column_seconds, -0.5, len(rows) - 0.5)
    axes.imshow(
        rows, colours, aspect="auto", interpolation="nearest", origin="lower", extent=extent
    )
    axes.set_ylabel(label)


def _posteriors(axes: Axes, log_probs: Floats, units: Units, frame_seconds: float) -> None:
    probabilities = np.exp(log_probs)
    times = (np.arange(len(log_probs)) + 0.5) * frame_seconds
    axes.plot(times, probabilities[:, BLANK], ":", color="grey", label="blank")
    probabilities[:, BLANK] = 0
    best, heights = probabilities.argmax(axis=1), probabilities.max(axis=1)
    axes.bar(times, heights, 0.9 * frame_seconds, label="best unit")
    shown = np.where(heights > LABELLED_PROBABILITY, best, BLANK)
    for frame in np.flatnonzero((shown != BLANK) & (np.diff(shown, prepend=BLANK) != 0)):
        axes.text(times[frame], 1.05, _name(units, best[frame]), ha="center")
    axes.set_ylim(0, 1.2)
    axes.legend(loc="center left", frameon=False)
