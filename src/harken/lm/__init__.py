"""Language models: n-grams and small networks, scored without PyTorch."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from harken.lm.neural import NeuralLm
    from harken.lm.ngram import Ngram
    from harken.text.units import Units


def open_lm(path: Path, units: Units | None = None, threads: int | None = None) -> Ngram | NeuralLm:
    """With a recogniser's `units`, an ARPA file's words take its letter case, and a language
    model that does not suit it is refused."""
    from harken.lm.container import kind_of

    if kind_of(path) in ("lstm", "transformer"):
        from harken.lm.neural import NeuralLm

        return NeuralLm.open(path, units, threads)
    from harken.lm.ngram import Ngram

    return Ngram.open(path, units)
