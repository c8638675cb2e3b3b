"""What runs a model's graphs: ONNX Runtime or PyTorch."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from harken.bundle import ModelSpec
from harken.search.base import Array
from harken.text.units import Units


class Backend(Protocol):
    spec: ModelSpec
    units: Units

    @property
    def folder(self) -> Path | None:
        """Where the model's own files are. A model in training has none."""

    def prepare(self, graph: str) -> None:
        """Load a graph now, so that no stream waits for it. Others cost no memory."""

    def run(self, graph: str, *inputs: Array) -> Sequence[Array]:
        """Run one of `spec.graphs`. It keeps no state and changes no input."""
