"""`harken lm`"""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from harken.cli.console import hint
from harken.cli.options import Model, ready_model
from harken.cli.status import progress_bar
from harken.errors import HarkenError, needs_extra
from harken.lm.container import Kind, Over
from harken.progress import OnProgress
from harken.storage import DEFAULT_ENCODING, exists, require_writable

if TYPE_CHECKING:
    from harken.corpora.splits import Split
    from harken.text.units import Units

MAX_WIDTH, MAX_LAYERS, LARGEST = 2048, 24, 1_000_000
HELD_OUT: tuple[Split, ...] = ("dev", "test")


def lm(
    *text: Path,
    out: Path | None = None,
    model: Model = None,
    dev: Path | None = None,
    kind: Kind = "ngram",
    over: Over | None = None,
    order: int | None = None,
    max_mb: float | None = None,
    width: int | None = None,
    layers: int | None = None,
    max_epochs: float | None = None,
    max_minutes: float | None = None,
    encoding: str = DEFAULT_ENCODING,
) -> None:
    """Build a language model from text, for --lm.

    Parameters
    ----------
    text
        Text files, folders of them, or corpora. Or one language model, to convert or to score.
    out
        The file to write: ARPA if it ends in .arpa or .arpa.gz, and otherwise Harken's format.
    dev
        Held-out text, on which to measure the perplexity.
    kind
        The two networks are over the model's units, and need the train extra.
    over
        What an n-gram's tokens are. Default: words.
    order
        Of an n-gram. Default: 4 over words, 6 over units.
    max_mb
        Prune an n-gram until it takes this many million bytes in Harken's format.
    width
        Of a network. Default: 256.
    layers
        Of a network. Default: 2 in an LSTM, 4 in a Transformer.
    max_epochs
        Of a network's training. Default: 20.
    max_minutes
        Of a network's training. Default: 10.
    encoding
        Of the text, or of an ARPA file that is converted.
    """
    from harken.lm.building import build_ngram, convert_arpa, names_arpa
    from harken.lm.levels import MAX_ORDER
    from harken.lm.tokens import spellable, warning_of_leak
    from harken.preparation.lm_text import read_sentences
    from harken.text.units import Units

    if not text:
        raise HarkenError("give a text file, a folder of them, or a corpus")
    counted = {"over": over, "order": order, "max_mb": max_mb}
    trained = {"width": width, "layers": layers, "max_epochs": max_epochs}
    options: dict[str, object] = {**counted, **trained, "max_minutes": max_minutes}
    given = {name: value for name, value in options.items() if value is not None}
    is_model = len(text) == 1 and _is_model(text[0], encoding)
    if is_model:
        _refuse([*given, *["kind"] * (kind != "ngram")], f"text, and {text[0]} is a language model")
    elif kind == "ngram":
        _refuse([name for name in given if name not in counted], "--kind lstm or transformer")
    else:
        _refuse([name for name in counted if given.get(name, "units") != "units"], "--kind ngram")
    _check_ranges(given, {"order": MAX_ORDER, "width": MAX_WIDTH, "layers": MAX_LAYERS})
    if out is None and not (is_model and dev):
        raise HarkenError("give --out FILE" + ", or --dev TEXT to score" * is_model)
    if out is not None:
        _check_out(out, text)
        if kind != "ngram" and names_arpa(out):
            raise HarkenError(f"{out}: ARPA holds only n-grams; give a name that ends in .lm")

    units = Units.load(ready_model(model))
    with progress_bar("language model") as show:
        # Now, so that a mistake in it does not wait for the long work.
        held = list(read_sentences([dev], units.normaliser, HELD_OUT, encoding)) if dev else []
        if out is not None and is_model:
            convert_arpa(text[0], units, out, encoding, show)
        elif out is not None:
            lines = read_sentences(text, units.normaliser, ("train",), encoding, show)
            lines = warning_of_leak(spellable(lines, units, text[0]), held, dev)
            if kind == "ngram":
                max_bytes = None if max_mb is None else max(round(max_mb * 1e6), 1)
                build_ngram(lines, units, out, over or "words", order, max_bytes, show)
            else:
                _train(lines, units, out, {"kind": kind} | given, show)
    _describe(out or text[0], units, held, written=out is not None)
    if out is not None:
        hint("next:", "harken", "tune", "DATA", *(["--model", model] if model else []), "--lm", out)


def _is_model(path: Path, encoding: str = DEFAULT_ENCODING) -> bool:
    from harken.lm.arpa_reader import is_arpa
    from harken.lm.container import is_packed

    return path.is_file() and (is_packed(path) or is_arpa(path, encoding))


def _refuse(options: Sequence[str], needed: str) -> None:
    if options:
        raise HarkenError(f"--{options[0].replace('_', '-')}: it needs {needed}")


def _check_ranges(given: dict[str, object], limits: dict[str, int]) -> None:
    for name, value in given.items():
        if isinstance(value, int | float) and not 0 < value <= limits.get(name, LARGEST):
            most = limits.get(name, LARGEST)
            raise HarkenError(f"--{name.replace('_', '-')}: give more than 0 and at most {most:,}")


def _check_out(out: Path, text: Sequence[Path]) -> None:
    if out.is_dir():
        raise HarkenError(f"{out}: it is a folder; give a file's name, such as words.lm")
    require_writable(out)
    if exists(out) and any(exists(path) and out.samefile(path) for path in text):
        raise HarkenError(f"{out}: it is also the input; give --out another name")
    if exists(out) and not _is_model(out) and (not out.is_file() or out.stat().st_size):
        raise HarkenError(f"{out}: it exists and is no language model; give --out another name")


def _train(
    lines: Iterable[str], units: Units, out: Path, given: dict[str, object], show: OnProgress
) -> None:
    with needs_extra("train", "training a neural language model"):
        from harken.export.language_model import export_language_model
        from harken.training.lm_networks import NetworkConfig
        from harken.training.lm_training import train_language_model

    given.pop("over", None)
    config = NetworkConfig.parse(given, "the network")
    network = train_language_model(map(units.encode, lines), len(units), config, show)
    show(1, "exporting")
    export_language_model(network, network.graph(), config.kind, units, out)


def _describe(path: Path, units: Units, held: list[str], written: bool) -> None:
    from harken.lm import open_lm
    from harken.lm.building import names_arpa
    from harken.lm.ngram import Ngram
    from harken.lm.tokens import perplexity

    size = f"{path}: {path.stat().st_size / 1e6:.2f} MB"
    if written and names_arpa(path) and not held:  # To open it would be to convert it.
        print(size)
        return
    model = open_lm(path, units)
    if isinstance(model, Ngram):
        over = "units" if model.is_over_units(units) else "words"
        size += f", {sum(model.counts):,} n-grams to order {model.order}"
        size += f" over {model.counts[0]:,} {over}"
    print(size)
    if held:
        per_word, per_unit, words, unknown = perplexity(model, units, held)
        rest = f"{per_unit:.2f} a unit" if per_unit else f"without {unknown:,} unknown"
        print(f"perplexity {per_word:.1f} on {words:,} words, {rest}")
