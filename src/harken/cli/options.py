"""Arguments that several commands take."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Group, Parameter

from harken.bundle import RUN_FILE, SPEC_FILE, model_folder
from harken.cli.status import progress_bar
from harken.cli.usage import brief_panel
from harken.errors import HarkenError, did_you_mean
from harken.pretrained import WELL_KNOWN, is_pretrained
from harken.runtime.options import DecodingOptions
from harken.storage import exists

if TYPE_CHECKING:
    from harken.runtime.recognizer import Recognizer

Model = Annotated[
    Path | None,
    Parameter(
        help="An exported folder, a run, or a name such as openai/whisper-base. "
        "Default: the bundled English model."
    ),
]
_BRIEFLY = Group("Decoding", help_formatter=brief_panel)
Decoding = Annotated[DecodingOptions | None, Parameter(name="*", group=_BRIEFLY, negative=None)]
EveryDecoding = Annotated[
    DecodingOptions | None, Parameter(name="*", group="Decoding", negative=None)
]


def load_model(
    model: Path | None, options: DecodingOptions | None = None, **changes: object
) -> Recognizer:
    from harken.api import load

    return load(ready_model(model, options), options, **changes)


def ready_model(model: Path | None, options: DecodingOptions | None = None) -> Path:
    """Its folder. It and the options' second model are converted, if they have to be."""
    from harken.api import ready_folder

    second = [Path(options.final_model)] if options and options.final_model else []
    for name in [model, *second]:
        check_model(name)
    with progress_bar("loading the model") as show:
        for name in second:
            ready_folder(name, show)
        return ready_folder(model, show)


def check_model(name: Path | None) -> None:
    """Refuse a name where it is plain what was meant. Loading refuses the other wrong ones."""
    if is_pretrained(folder := model_folder(name)) or is_model(folder):
        return
    if not folder.exists():
        short_for = (full for full in WELL_KNOWN if full.endswith((f"/{name}", f"-{name}")))
        guess = next(short_for, folder.as_posix())
        if likely := did_you_mean(guess, [*_models_in(folder.parent), *WELL_KNOWN]):
            raise HarkenError(f"{folder}: No such file or directory{likely}")
    elif inside := _models_in(folder):
        raise HarkenError(f"{folder}: it holds models; name one, such as {inside[0]}")


def is_model(folder: Path) -> bool:
    return exists(folder / SPEC_FILE) or exists(folder / RUN_FILE)


def _models_in(folder: Path) -> list[str]:
    return [path.as_posix() for path in sorted(folder.glob("*")) if is_model(path)]
