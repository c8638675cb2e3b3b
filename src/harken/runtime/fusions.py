"""Opens the language models and hotwords that the options, or else the model, name."""

from pathlib import Path

from harken.errors import HarkenError
from harken.lm import open_lm
from harken.runtime.backend import Backend
from harken.runtime.search_options import OFF, SearchOptions
from harken.search.fusion import Fusion, Weights
from harken.search.hotwords import compile_hotwords
from harken.storage import exists


def fusions_of(backend: Backend, options: SearchOptions) -> tuple[Fusion, Fusion | None]:
    """For the search, and for rescoring if there is a second language model."""
    source = options.hotwords
    if source is None or isinstance(source, str):
        path = named_file(backend, options, "hotwords")
        source = str(path) if path else ()
    hotwords = compile_hotwords(source, backend.units)
    weights = Weights(
        options.lm_weight, options.insertion_bonus, options.unknown_penalty, options.hotword_weight
    )

    threads = getattr(options, "threads", None)

    def fusion(path: Path | None) -> Fusion:
        lm = open_lm(path, backend.units, threads) if path else None
        return Fusion.of(backend.units, lm, weights).favouring(hotwords)

    second = named_file(backend, options, "rescore_lm")
    return fusion(named_file(backend, options, "lm")), fusion(second) if second else None


def named_file(backend: Backend, options: SearchOptions, option: str) -> Path | None:
    if (given := getattr(options, option)) is not None:
        return None if given in (OFF, "") else Path(given)
    own = backend.spec.decoding.get(option)
    if own in (None, OFF) or backend.folder is None:
        return None
    if not exists(path := backend.folder / str(own)):
        raise HarkenError(
            f"{path}: the model names this file, but it is missing; "
            f"to go without, give --{option.replace('_', '-')} {OFF}"
        )
    return path
