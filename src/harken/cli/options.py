"""Arguments that several commands take."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from harken.cli.console import progress_bar
from harken.runtime.options import DecodingOptions

if TYPE_CHECKING:
    from harken.runtime.recognizer import Recognizer

Model = Annotated[
    Path | None,
    Parameter(help="An exported folder, a run, or a pretrained model's name. Default: bundled."),
]
Decoding = Annotated[DecodingOptions | None, Parameter(name="*", group="Decoding", negative=None)]


def load_model(
    model: Path | None, options: DecodingOptions | None = None, **changes: object
) -> "Recognizer":
    """As `harken.load`, with a progress bar if the model has to be converted."""
    from harken.api import load, ready_folder

    with progress_bar("converting") as show:
        if options and options.final_model:
            ready_folder(Path(options.final_model), show)
        return load(ready_folder(model, show), options, **changes)
