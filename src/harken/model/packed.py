"""What lets training start from an exported folder: the place of each weight in its file."""

import math
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from harken.bundle import FORMAT_VERSION, WEIGHTS_FILE
from harken.errors import HarkenError
from harken.settings import Settings
from harken.storage import read_versioned

PACKED_FILE = "trainable.json"


class PackedWeight(Settings):
    offset: int
    shape: tuple[int, ...]
    transposed: bool = False
    scales: int | None = None
    """The offset of an fp32 scale for each row. With them the values are int8, or else fp32."""

    def read(self, data: bytes) -> Tensor:
        kind = np.float32 if self.scales is None else np.int8
        values: NDArray[Any] = np.frombuffer(data, kind, math.prod(self.shape), self.offset)
        weight = values.reshape(self.shape, order="F" if self.transposed else "C")
        if self.scales is not None:
            weight = weight * np.frombuffer(data, np.float32, len(weight), self.scales)[:, None]
        return torch.tensor(weight)


class Packed(Settings):
    format_version: int = FORMAT_VERSION
    run: dict[str, Any]
    """The run's own settings file."""
    weights: dict[str, PackedWeight]

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls.parse(read_versioned(folder / PACKED_FILE, FORMAT_VERSION), folder / PACKED_FILE)

    def save(self, folder: Path) -> None:
        (folder / PACKED_FILE).write_text(self.model_dump_json(), encoding="utf-8")

    def read(self, folder: Path) -> dict[str, Tensor]:
        data = (folder / WEIGHTS_FILE).read_bytes()
        try:
            return {name: weight.read(data) for name, weight in self.weights.items()}
        except ValueError:
            raise HarkenError(f"{folder / WEIGHTS_FILE}: it is cut short") from None
