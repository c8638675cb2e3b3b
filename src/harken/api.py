"""`load` picks the back end for a model and hands it to the recognizer."""

from os import PathLike
from pathlib import Path
from typing import Any

from harken.bundle import RUN_FILE, SPEC_FILE, model_folder
from harken.errors import HarkenError, needs_extra
from harken.pretrained import converted_folder, is_pretrained
from harken.progress import OnProgress, quietly
from harken.runtime.backend import Backend
from harken.runtime.options import DecodingOptions
from harken.runtime.recognizer import Recognizer


def load(
    model: str | PathLike[str] | None = None, options: DecodingOptions | None = None, **changes: Any
) -> Recognizer:
    """Load an exported folder, a run, or a pretrained model by its folder or its name on the hub.

    The default is the bundled English model. Keywords are fields of `DecodingOptions`.
    """
    given = options.model_dump(exclude_unset=True) if options else {}
    options = DecodingOptions.parse(given | changes, "decoding options")
    folder = ready_folder(None if model is None else Path(model))
    backend, final = _backend(folder, options.threads), None
    if options.final_model:
        final = _backend(ready_folder(Path(options.final_model)), options.threads)
    return Recognizer(backend, options, final)


def ready_folder(model: Path | None, on_progress: OnProgress = quietly) -> Path:
    """The folder to load. A pretrained model is converted first, if it never was."""
    if not is_pretrained(model := model_folder(model)):
        return model
    if not (folder := converted_folder(model)).exists():
        with needs_extra(
            "train", f"{model} is no exported folder, and converting a pretrained model"
        ):
            from harken.export.exporter import convert

            convert(model, folder, on_progress)
    return folder


def _backend(folder: Path, threads: int | None) -> Backend:
    if (folder / SPEC_FILE).is_file():
        from harken.runtime.onnx_backend import OnnxBackend

        return OnnxBackend(folder, threads)
    if (folder / RUN_FILE).is_file():
        with needs_extra("train", f"{folder}: decoding with a run that is not exported"):
            from harken.model.torch_backend import load_backend
        return load_backend(folder, threads)
    if not folder.exists():
        raise HarkenError(f"{folder}: No such file or directory")
    raise HarkenError(f"{folder}: not a model: a folder with {SPEC_FILE} or {RUN_FILE} in it")
