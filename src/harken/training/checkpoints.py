"""The checkpoint to resume from, and the best ones to average."""

import pickle
import shutil
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from harken.errors import HarkenError
from harken.model.run import load_weights, save_weights
from harken.storage import atomically

CHECKPOINTS_FOLDER = "checkpoints"


class Score(NamedTuple):
    """On the validation set. Lower is better, in this order."""

    cer: float
    loss: float
    wer: float


class Checkpoints:
    def __init__(self, run_folder: Path, keep: int = 1) -> None:
        self._folder, self._keep = run_folder / CHECKPOINTS_FOLDER, keep
        self._last = self._folder / "last.pt"
        self.best: list[tuple[Score, int]] = []
        """Scores and their steps, best first."""

    def exist(self) -> bool:
        return self._last.exists()

    def save(self, state: dict[str, Any], step: int = 0, score: Score | None = None) -> None:
        """`state` has the weights under "model". If this fails, the last one is still whole."""
        try:
            if score is not None:
                others = [entry for entry in self.best if entry[1] != step]
                self.best = sorted([*others, (score, step)])[: self._keep]
                if (score, step) in self.best:
                    save_weights(self._weights_file(step), state["model"])
            with atomically(self._last) as path, path.open("wb") as file:
                torch.save(state | {"best": [(*entry, step) for entry, step in self.best]}, file)
        except (OSError, RuntimeError) as error:  # PyTorch fails again while closing the file.
            cause = error if isinstance(error, OSError) else error.__context__
            if not isinstance(cause, OSError):
                raise
            raise HarkenError(
                f"{self._folder}: {cause.strerror}; the last checkpoint is whole, so put that "
                "right and run the same command again"
            ) from None
        # Only now does no checkpoint refer to the ones that lost their place.
        kept = {self._weights_file(step) for _, step in self.best}
        for path in set(self._folder.glob("step-*.safetensors")) - kept:
            path.unlink()

    def restore(self) -> dict[str, Any]:
        try:
            state: dict[str, Any] = torch.load(self._last, "cpu", weights_only=True)
        except RuntimeError, EOFError, pickle.UnpicklingError:
            raise HarkenError(f"{self._last}: the checkpoint is damaged") from None
        self.best = [(Score(*entry), step) for *entry, step in state["best"]]
        return state

    def average(self, count: int) -> dict[str, Tensor]:
        """The mean of the best `count` checkpoints' weights."""
        steps = [step for _, step in self.best[:count]]
        total = load_weights(self._weights_file(steps[0]))
        for step in steps[1:]:
            weights = load_weights(self._weights_file(step))
            total = {name: value + weights[name] for name, value in total.items()}
        return {name: value / len(steps) for name, value in total.items()}

    def discard(self) -> None:
        shutil.rmtree(self._folder)

    def _weights_file(self, step: int) -> Path:
        return self._folder / f"step-{step}.safetensors"
