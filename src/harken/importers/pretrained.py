"""Pretrained models by name: whole, to be run, or as an encoder to be trained further."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from pydantic import ValidationError

from harken.bundle import ModelSpec
from harken.errors import HarkenError
from harken.importers import wav2vec2, whisper
from harken.importers.checkpoint import WEIGHT_FILES, Checkpoint
from harken.importers.layers import Weights
from harken.model.wav2vec2_model import Wav2Vec2Model
from harken.model.whisper_model import WhisperModel
from harken.nn.pretrained import PretrainedEncoder
from harken.settings import first_problem
from harken.text.units import Units

logger = logging.getLogger(__name__)

# By `model_type`. Each has `sections`, `load_encoder` and `load_whole`.
FAMILIES = {"whisper": whisper, "wav2vec2": wav2vec2}


@dataclass(frozen=True)
class Pretrained:
    model: WhisperModel | Wav2Vec2Model
    units: Units

    def spec(self) -> ModelSpec:
        return self.model.spec()


def load_pretrained(name: Path) -> Pretrained:
    with _opened(name) as (family, checkpoint):
        family.sections(checkpoint)  # Refuses what it can before the weights are downloaded.
        model, units = family.load_whole(checkpoint, _weights(checkpoint))
    return Pretrained(model.eval(), units)


def recipe_sections(name: Path) -> dict[str, dict[str, Any]]:
    """The settings that a recipe needs in order to start from it."""
    with _opened(name) as (family, checkpoint):
        return dict(family.sections(checkpoint))


def load_encoder(name: Path, encoder: PretrainedEncoder) -> None:
    with _opened(name) as (family, checkpoint):
        family.load_encoder(encoder, _weights(checkpoint))


def _weights(checkpoint: Checkpoint) -> Weights:
    """The hub's own progress bar shows only on a terminal, and does not say what it is for."""
    if not checkpoint.name.exists():
        from huggingface_hub import constants, try_to_load_from_cache

        name = checkpoint.name.as_posix()
        files = (file + index for file in WEIGHT_FILES for index in ("", ".index.json"))
        if not any(isinstance(try_to_load_from_cache(name, file), str) for file in files):
            logger.info("downloading %s from Hugging Face, into %s", name, constants.HF_HUB_CACHE)
    return Weights(checkpoint.weights())


@contextmanager
def _opened(name: Path) -> Iterator[tuple[ModuleType, Checkpoint]]:
    checkpoint = Checkpoint(name)
    kind = checkpoint.config.get("model_type") if isinstance(checkpoint.config, dict) else None
    if not isinstance(kind, str) or kind not in FAMILIES:
        raise HarkenError(f"{name}: its model_type is {kind}, not {' or '.join(FAMILIES)}")
    try:
        with torch.no_grad():
            yield FAMILIES[kind], checkpoint
    except KeyError as error:
        raise HarkenError(f"{name}: {error} is missing from its files") from None
    except (AttributeError, IndexError, TypeError, ValueError) as error:
        cause = first_problem(error) if isinstance(error, ValidationError) else error
        raise HarkenError(f"{name}: one of its files is damaged ({cause})") from None
    except RuntimeError as error:
        if "size" not in str(error):
            raise
        raise HarkenError(f"{name}: its weights do not fit its config.json") from None
