"""From normalised lines to an n-gram model's file."""

from collections.abc import Iterable
from pathlib import Path

from harken.errors import HarkenError
from harken.lm.arpa_reader import read_arpa
from harken.lm.arpa_writer import write_arpa
from harken.lm.container import Over, is_packed
from harken.lm.counting import count_ngrams, numbered
from harken.lm.kneser_ney import estimate
from harken.lm.levels import BackoffModel
from harken.lm.packing import COARSE, EXACT, write_packed
from harken.lm.pruning import prune
from harken.lm.suiting import is_over_units, unit_names
from harken.lm.tokens import in_one_case, words_of
from harken.lm.vocabulary import Vocabulary, spelt_out
from harken.progress import OnProgress, quietly
from harken.text.units import Units

DEFAULT_ORDERS: dict[Over, int] = {"words": 4, "units": 6}


def build_ngram(
    lines: Iterable[str],
    units: Units,
    out: Path,
    over: Over = "words",
    order: int | None = None,
    max_bytes: int | None = None,
    on_progress: OnProgress = quietly,
) -> None:
    if over == "units":
        names = unit_names(units)
        text = numbered(([names[unit] for unit in units.encode(line)] for line in lines), names)
    else:
        text = numbered(map(words_of, in_one_case(lines, units)))
    counts = count_ngrams(text, order or DEFAULT_ORDERS[over], on_progress)
    del text
    if max_bytes is None:
        on_progress(0, "smoothing")
        write_ngram(out, estimate(counts), over, EXACT, on_progress)
    else:
        model = prune(counts, max_bytes, on_progress, all_words=over == "units")
        write_ngram(out, model, over, COARSE, on_progress)


def convert_arpa(
    arpa: Path, units: Units, out: Path, encoding: str, on_progress: OnProgress = quietly
) -> None:
    if is_packed(arpa):
        raise HarkenError(f"{arpa}: only an ARPA file is converted; build it again from its text")
    model = read_arpa(arpa, units.normaliser, on_progress, encoding)
    # One that does not suit the units is refused before it replaces anything.
    is_over_units(Vocabulary(spelt_out(model.words), model.log_probs[0]), None, units, arpa)
    write_ngram(out, model, None, EXACT, on_progress)


def write_ngram(
    out: Path, model: BackoffModel, over: Over | None, steps: int, on_progress: OnProgress
) -> None:
    if names_arpa(out):
        write_arpa(out, model, on_progress)
    else:
        on_progress(0.5, "writing")
        write_packed(out, model, over, steps)


def names_arpa(path: Path) -> bool:
    return path.suffix.lower() in (".arpa", ".gz")
