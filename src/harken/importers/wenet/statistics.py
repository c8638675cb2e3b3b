"""The features' mean and deviation, from the weights or else from `global_cmvn`."""

import json
from pathlib import Path

import torch
from torch import Tensor

from harken.errors import HarkenError
from harken.storage import read_text

SMALLEST_VARIANCE = 1e-20


def read_statistics(path: Path, bins: int) -> tuple[Tensor, Tensor]:
    """The file has sums, as JSON or as a Kaldi matrix in text."""
    text = read_text(path).strip()
    try:
        if text.startswith("{"):
            sums = json.loads(text)
            numbers = [*sums["mean_stat"], sums["frame_num"], *sums["var_stat"], 0]
        else:
            numbers = list(map(float, text.strip("[]").split()))
        rows = torch.tensor(numbers, dtype=torch.float64).view(2, bins + 1)
    except (KeyError, RuntimeError, TypeError, ValueError):
        raise HarkenError(f"{path}: it does not hold the sums of {bins} mel bins") from None
    mean, square = rows[:, :-1] / rows[0, -1]
    return mean, (square - mean**2).clamp(min=SMALLEST_VARIANCE).sqrt()
