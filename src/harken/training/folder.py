"""Takes a run folder for one process, and sets it up unless that is done."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from harken.bundle import RUN_FILE
from harken.errors import HarkenError
from harken.manifest import write_manifest
from harken.model.run import DEV_FILE, WEIGHTS_FILE
from harken.model.torch_backend import TorchBackend
from harken.progress import OnProgress
from harken.runtime.recognizer import Recognizer
from harken.storage import read_text, require_unused
from harken.training import diagnosis
from harken.training.checkpoints import CHECKPOINTS_FOLDER, Checkpoints
from harken.training.corpus import Corpus
from harken.training.initial import fit_to_data, initial_run
from harken.training.recipe import Recipe
from harken.training.screening import SKIPPED_FILE, Screening

logger = logging.getLogger(__name__)

SAMPLED_LINES = 2000
LOCK_FILE = ".harken.lock"
RECIPE_FILE = "recipe.yaml"
DATA_DIGEST_FILE = "data.sha256"
MEASURED_FILE = Path(CHECKPOINTS_FOLDER, "measured.npy")
# These change neither the batches nor the schedule, so they may differ when a run resumes.
MACHINE_SETTINGS = {"threads", "workers", "precision", "compile", "recompute", "patience"}


@contextmanager
def sole_use(folder: Path) -> Iterator[None]:
    """The lock file also marks a folder whose setting up was cut short as ours to write in."""
    lock, was_there = folder / LOCK_FILE, folder.exists()
    if not lock.exists() and not (folder / RUN_FILE).exists():
        require_unused(folder)
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = filelock.FileLock(lock, blocking=False).acquire()
    except filelock.Timeout:
        raise HarkenError(f"{folder}: another process is training in it") from None
    try:
        with held:
            for left_by_a_kill in list(filter(Path.is_file, folder.rglob(".*.partial"))):
                left_by_a_kill.unlink()
            yield
    finally:
        if set(folder.iterdir()) <= {lock}:  # The run was refused, and leaves no trace.
            lock.unlink(missing_ok=True)
            if not was_there:
                with suppress(OSError):
                    folder.rmdir()


def open_run(folder: Path, recipe: Recipe, corpus: Corpus, on_progress: OnProgress) -> None:
    """Afterwards it has final weights, or else a checkpoint to go on from."""
    if (folder / RUN_FILE).exists():
        _require_same_run(folder, recipe, corpus)
        if (folder / WEIGHTS_FILE).exists() or Checkpoints(folder).exist():
            return
    _set_up(folder, recipe, corpus, on_progress)


def measured(folder: Path, corpus: Corpus) -> Corpus:
    return corpus.as_measured(np.load(folder / MEASURED_FILE))


def _set_up(folder: Path, recipe: Recipe, corpus: Corpus, on_progress: OnProgress) -> None:
    normaliser = corpus.normaliser(recipe.text)
    logger.info("%s", normaliser.describe())
    screening = Screening(recipe.train.max_utterance_seconds)
    rows = corpus.measure(normaliser, screening, on_progress)
    usable = corpus.as_measured(rows)
    screening.require(usable.training, "training")
    run = initial_run(recipe, usable, normaliser)
    Recognizer(TorchBackend(run, Path()))  # Refuses decoding defaults that the model cannot meet.
    screening.require(examples := screening.examples(usable.training, run), "training")
    screening.require(validated := screening.examples(usable.validation, run), "validation")
    fit_to_data(run, examples, keep_statistics=recipe.init is not None)

    (folder / SKIPPED_FILE).unlink(missing_ok=True)
    screening.report(folder)
    (folder / RECIPE_FILE).write_text(recipe.to_yaml(), encoding="utf-8")
    (folder / DATA_DIGEST_FILE).write_text(corpus.digest(), encoding="utf-8")
    write_manifest(folder / DEV_FILE, usable.validation)
    run.adopt_files(Path(), folder)
    run.save_settings(folder)
    shutil.rmtree(folder / CHECKPOINTS_FOLDER, ignore_errors=True)
    (folder / CHECKPOINTS_FOLDER).mkdir()
    np.save(folder / MEASURED_FILE, rows)
    Checkpoints(folder).save({"model": run.model.state_dict()})

    parameters = sum(weight.numel() for weight in run.model.parameters())
    hours = corpus.scale * sum(example.seconds for example in examples) / 3600
    logger.info(
        "%.1f M parameters and %d units; %s%d utterances (%.2f h) to train on, and %d to validate",
        *(parameters / 1e6, len(run.units), "about " if corpus.shards else ""),
        *(corpus.scale * len(examples), hours, len(usable.validation)),
    )
    samples = (
        part[:: len(part) // SAMPLED_LINES + 1] for part in (usable.training, usable.validation)
    )
    texts = [[normaliser(utterance.txt) for utterance in sample] for sample in samples]
    for line in (
        None if recipe.init else diagnosis.too_large(parameters, hours),
        diagnosis.text_mismatch(*texts),
        diagnosis.unseen_units(validated),
    ):
        if line:
            logger.warning("%s", line)


def _require_same_run(folder: Path, recipe: Recipe, corpus: Corpus) -> None:
    stored, given = (
        dict(_flattened(r.model_dump(mode="json", exclude={"train": MACHINE_SETTINGS})))
        for r in (Recipe.from_yaml(folder / RECIPE_FILE), recipe)
    )
    if differing := [key for key in stored | given if stored.get(key) != given.get(key)]:
        raise HarkenError(
            f"{folder}: it holds a run of another recipe, with {differing[0]}="
            f"{stored.get(differing[0])}; give that to resume it, or choose another --out"
        )
    if read_text(folder / DATA_DIGEST_FILE) != corpus.digest():
        raise HarkenError(f"{folder}: it holds a run on other data; choose another --out")


def _flattened(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
