"""Runs a model's graphs in PyTorch, on the device that holds its weights."""

from collections.abc import Sequence
from pathlib import Path

import torch

from harken.model.run import Run, Runnable
from harken.search.base import Array


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


class TorchBackend:
    def __init__(self, run: Runnable, folder: Path | None = None) -> None:
        self.spec, self.units, self.folder = run.spec(), run.units, folder
        self._graphs = run.model.graphs()
        self._device = next(run.model.parameters()).device

    def prepare(self, graph: str) -> None:
        """Every graph is in memory already."""

    def run(self, graph: str, *inputs: Array) -> Sequence[Array]:
        with torch.inference_mode():
            tensors = [torch.as_tensor(array, device=self._device) for array in inputs]
            return [output.cpu().numpy() for output in self._graphs[graph].function(*tensors)]


def load_backend(folder: Path, threads: int | None) -> TorchBackend:
    if threads:
        torch.set_num_threads(threads)  # PyTorch has only this setting, for the whole process.
    run = Run.load(folder)
    run.model.to(best_device())
    return TorchBackend(run, folder.absolute())
