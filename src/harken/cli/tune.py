"""`harken tune`"""

from json import dumps
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from harken.cli.console import console, report
from harken.cli.options import EveryDecoding, Model, load_model
from harken.cli.status import progress_bar
from harken.errors import HarkenError
from harken.runtime.options import DecodingOptions
from harken.storage import require_writable

PLOT_FILE = "tuning.png"
Positive = Parameter(validator=validators.Number(gt=0))


def tune(
    data: Path,
    /,
    *,
    model: Model = None,
    out: Path | None = None,
    dry_run: bool = False,
    plot: Path | None = None,
    max_delay_ms: Annotated[int | None, Positive] = None,
    max_utterances: Annotated[int, Positive] = 1000,
    json: bool = False,
    options: EveryDecoding = None,
) -> int:
    """Sweep a model's decoding settings, and store with it those that are shown to be better.

    Decoding options that you give are held fixed.

    Parameters
    ----------
    data
        A manifest, or a corpus, of which the dev split is used.
    out
        Store them in a copy of the model, in this new folder.
    dry_run
        Store nothing.
    plot
        Where errors are plotted against latency: a .png, .svg or .pdf file. Default: tuning.png,
        with the model.
    max_delay_ms
        Also store the best chunk size at which the median word shows this soon after it is spoken.
    max_utterances
        Of a larger set, this many are used, evenly spaced.
    json
        Print one JSON object.
    """
    from harken.api import ready_folder
    from harken.corpora import read_split
    from harken.evaluation.scoring import evenly_spaced
    from harken.evaluation.tuning import outcome
    from harken.evaluation.tuning.plot import draw
    from harken.evaluation.tuning.store import check_destination, store
    from harken.evaluation.tuning.sweep import sweep

    options = options or DecodingOptions()
    if options.final_model:
        raise HarkenError("--final-model: tune each of the two models alone")
    if not dry_run:
        check_destination(model, out)
    if plot:
        require_writable(plot, ".png", ".svg", ".pdf")
    if max_delay_ms and options.chunk_ms is not None:
        raise HarkenError("--max-delay-ms chooses the chunk size, so leave out --chunk-ms")
    everything = read_split(data, "dev")
    utterances = evenly_spaced(everything, max_utterances)
    if len(utterances) < len(everything):
        console.print(f"{data}: using {len(utterances):,} of its {len(everything):,} utterances")
    backend = load_model(model, options).backend
    if max_delay_ms and not backend.spec.encoder.streams:
        raise HarkenError("this model is offline only, so leave out --max-delay-ms")
    with progress_bar("tuning") as show:
        found = sweep(backend, options, utterances, max_delay_ms, show)
    problems: list[object] = [*found.first.failures]
    if max_delay_ms and "chunk_ms" not in found.settings:
        problems.append(f"--max-delay-ms: no chunk size shows words within {max_delay_ms} ms")
    for problem in problems:
        report(problem)
    print(dumps(outcome.as_record(found)) if json else "\n".join(outcome.screen_lines(found)))
    if not dry_run:
        store(folder := ready_folder(model), found.settings, out)
        console.print(f"stored in {out or folder}" if found.settings or out else "nothing to store")
        plot = plot or (out or folder) / PLOT_FILE
    if plot:
        draw(found, plot)
        console.print(f"plotted in {plot}")
    return int(bool(problems))
