"""Tiny recipes, and what their runs leave behind."""

import json

from harken.model.run import load_weights
from harken.training.recipe import load_recipe

TINY = ["encoder.width=32", "encoder.layers=1", "train.batch_seconds=6", "train.threads=1"]


def tiny(*changes):
    return load_recipe("demo", [*TINY, *changes])


def weights_of(folder):
    return load_weights(folder / "model.safetensors")


def json_lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
