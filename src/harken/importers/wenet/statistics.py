"""The features' mean and deviation, from the weights or else from `global_cmvn`."""

from pathlib import Path

import torch
from torch import Tensor

from harken.errors import HarkenError
from harken.storage import parse_record, read_text

SMALLEST_VARIANCE = 1e-20


def read_statistics(path: Path, bins: int) -> tuple[Tensor, Tensor]:
    """The file has sums, as JSON or as a Kaldi matrix in text."""
    text = read_text(path).strip()
    try:
        if text.startswith("{"):
            sums = parse_record(text)
            numbers = [[*sums["mean_stat"], sums["frame_num"]], [*sums["var_stat"], 0]]
        else:
            values = list(map(float, text.strip("[]").split()))
            numbers = [values[: bins + 1], values[bins + 1 :]]
        rows = torch.tensor(numbers, dtype=torch.float64).view(2, bins + 1)
    except HarkenError, KeyError, OverflowError, RuntimeError, TypeError, ValueError:
        raise HarkenError(f"{path}: it does not hold the sums of {bins} mel bins") from None
    mean, square = rows[:, :-1] / rows[0, -1]
    if not (rows[0, -1] > 0 and torch.cat([rows[0], mean, square]).float().isfinite().all()):
        raise HarkenError(f"{path}: its sums are of no frames, or are not finite")
    return mean, (square - mean**2).clamp(min=SMALLEST_VARIANCE).sqrt()
