"""The files of a model in the layout of the `transformers` library, in a folder or on the hub."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from harken.errors import HarkenError
from harken.model.run import load_weights
from harken.pretrained import CONFIG_FILE
from harken.storage import read_json

WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")


class Checkpoint:
    """A file is downloaded when it is first asked for, so no weights come in two formats."""

    def __init__(self, name: Path) -> None:
        self.name, self._offline = name, False
        self.config: dict[str, Any] = self.json(CONFIG_FILE)

    def json(self, file: str, required: bool = True) -> Any:
        path = self._need(file) if required else self._find(file)
        return read_json(path) if path else {}

    def weights(self) -> dict[str, Tensor]:
        for file in WEIGHT_FILES:
            if path := self._find(file):
                return read_weights(path)
            if index := self.json(f"{file}.index.json", required=False):
                # An index names its parts, and must not choose their folder.
                parts = [self._need(Path(part).name) for part in set(index["weight_map"].values())]
                return {key: w for part in parts for key, w in read_weights(part).items()}
        raise self._lacks(f"neither {' nor '.join(WEIGHT_FILES)}")

    def refuse_unless(self, supported: Mapping[str, Any]) -> None:
        """A setting that is left out has the value that is supported."""
        for key, value in supported.items():
            if self.config.get(key, value) != value:
                raise HarkenError(f"{self.name}: {key}={self.config[key]} is not supported")

    def _need(self, file: str) -> Path:
        if path := self._find(file):
            return path
        raise self._lacks(f"no {file}")

    def _lacks(self, what: str) -> HarkenError:
        doubt = ", or the hub cannot be reached" if self._offline else ""
        return HarkenError(f"{self.name}: it has {what}{doubt}")

    def _find(self, file: str) -> Path | None:
        if self.name.exists():
            return self.name / file if (self.name / file).is_file() else None
        from huggingface_hub import errors, hf_hub_download

        try:
            return Path(hf_hub_download(self.name.as_posix(), file))
        except errors.LocalEntryNotFoundError:
            if file != CONFIG_FILE:  # Offline, what was not needed before is not there.
                self._offline = True
                return None
            cause = "the hub cannot be reached"
        except errors.EntryNotFoundError:
            return None
        except (errors.HfHubHTTPError, errors.HFValidationError) as error:
            cause = f"the hub has no such model for you ({str(error).splitlines()[0]})"
        except Exception as error:  # A connection that breaks raises its HTTP client's own.
            raise HarkenError(f"{self.name}: downloading {file} failed ({error!r})") from None
        raise HarkenError(f"{self.name}: there is no such folder, and {cause}")


def read_weights(path: Path) -> dict[str, Tensor]:
    if path.suffix == ".safetensors":
        weights = load_weights(path)
    else:
        try:
            weights = torch.load(path, "cpu", weights_only=True)
        except Exception:  # A damaged pickle can raise anything.
            raise HarkenError(f"{path}: damaged, or it holds more than weights") from None
    if not (isinstance(weights, dict) and all(isinstance(w, Tensor) for w in weights.values())):
        raise HarkenError(f"{path}: it holds more than weights")
    return {str(key): weight.float() for key, weight in weights.items()}
