"""`harken train`"""

from pathlib import Path

from harken.cli.console import progress_bar
from harken.errors import needs_extra


def train(recipe: str, /, *settings: str, train: Path, out: Path, dev: Path | None = None) -> None:
    """Train a model. The same command run again resumes.

    Parameters
    ----------
    recipe
        A built-in recipe, such as an4-u2, or a YAML file.
    settings
        Changes to the recipe, as section.key=value.
    train
        A prepared folder, or anything that `harken prepare` reads.
    out
        The run folder.
    dev
        Validation data. Without it, some speakers are held out.
    """
    with needs_extra("train", "training"):
        from harken.training import train as training
        from harken.training.recipe import load_recipe

    loaded = load_recipe(recipe, settings)
    with progress_bar("training") as on_step:
        training.train(loaded, train, dev, out, on_step)
