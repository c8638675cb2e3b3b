"""Stores decoding settings with a model, which is whole and usable at every moment."""

import json
import shutil
from pathlib import Path
from typing import Any

from harken.bundle import BUNDLED, RUN_FILE, SPEC_FILE, model_folder
from harken.errors import HarkenError
from harken.evaluation.tuning.knobs import LANGUAGE_MODELS, Changes
from harken.pretrained import is_pretrained
from harken.runtime.search_options import OFF
from harken.storage import adopt, atomically, read_json, require_unused, require_writable


def check_destination(model: Path | None, out: Path | None) -> None:
    """Before the sweep, so that none is wasted."""
    folder = model_folder(model)
    if out:
        require_unused(out)
        if out.resolve().is_relative_to(folder.resolve()):
            raise HarkenError(f"{out}: a copy of the model cannot be inside the model")
    elif is_pretrained(folder) or folder.resolve() == BUNDLED.resolve():
        name = (
            f"{model} is a pretrained model"
            if is_pretrained(folder)
            else "this is the bundled model"
        )
        raise HarkenError(
            f"{name}, which tune never changes; give --out DIR for a tuned copy, or --dry-run"
        )
    require_writable(out or folder)


def store(folder: Path, settings: Changes, out: Path | None = None) -> None:
    """Into the model's own folder, or into a copy of it at `out`."""
    if out is None:
        _update(folder, settings)
        return
    with atomically(out) as copy:
        # Without its permissions, since an installed model may be read-only.
        copy.mkdir()
        for file in filter(Path.is_file, folder.iterdir()):
            shutil.copyfile(file, copy / file.name)
        _update(copy, settings)


def merged(decoding: Changes, settings: Changes) -> dict[str, Any]:
    """A model's defaults once the settings are stored."""
    off = {name for name in LANGUAGE_MODELS if settings.get(name) in (OFF, "")}
    return {name: value for name, value in {**decoding, **settings}.items() if name not in off}


def _update(folder: Path, settings: Changes) -> None:
    if not settings:
        return
    path = folder / (SPEC_FILE if (folder / SPEC_FILE).is_file() else RUN_FILE)
    values = read_json(path)
    values["decoding"] = decoding = merged(values.get("decoding", {}), settings)
    for name in decoding.keys() & LANGUAGE_MODELS & settings.keys():
        decoding[name] = adopt(Path(settings[name]), folder)
    with atomically(path) as partial:
        partial.write_text(json.dumps(values, indent=2, ensure_ascii=False), encoding="utf-8")
