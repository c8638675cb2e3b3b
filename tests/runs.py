"""Tiny recipes and batches, and what their runs leave behind."""

import json

import torch

from harken.data.batch import Batch
from harken.model.run import load_weights
from harken.training.recipe import load_recipe

TINY = ["encoder.width=32", "encoder.layers=1", "train.batch_seconds=6", "train.threads=1"]
UNITS = 12


def tiny(*changes):
    return load_recipe("demo", [*TINY, *changes])


def random_batch(rows=4, samples=12000, labels=3):
    lengths = samples - 500 * torch.arange(rows)
    return Batch(
        [(f"row{row}",) for row in range(rows)],
        0.1 * torch.randn(rows, samples),
        lengths,
        torch.randint(3, UNITS, (rows, labels)),
        labels - torch.arange(rows) % 2,
        torch.full((rows,), -1),
        lengths - 1000,
    )


def weights_of(folder):
    return load_weights(folder / "model.safetensors")


def json_lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
