"""`harken train`"""

import os
from pathlib import Path

from harken.cli.console import hint
from harken.cli.status import progress_bar
from harken.errors import needs_extra


def train(recipe: str, /, *settings: str, train: Path, out: Path, dev: Path | None = None) -> None:
    """Train a model. The same command run again resumes.

    Parameters
    ----------
    recipe
        A built-in recipe, such as finetune for your own recordings, or a YAML file.
    settings
        Changes to the recipe, as section.key=value, such as train.max_minutes=60.
    train
        A prepared folder, or anything that `harken prepare` reads.
    out
        The folder for the run: its checkpoints, logs and final weights.
    dev
        Validation data. Without it, some speakers are held out.
    """
    with needs_extra("train", "training"), progress_bar("loading PyTorch"):
        from harken.training import train as training
        from harken.training.recipe import load_recipe

    loaded = load_recipe(recipe, settings)
    with progress_bar("training") as on_step:
        training.train(loaded, train, dev, out, on_step)
    if os.environ.get("RANK", "0") == "0":
        hint("next:", "harken", "export", out, "--out", Path("models", out.resolve().name))
