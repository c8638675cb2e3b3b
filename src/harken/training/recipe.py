"""Recipes: YAML files that say what to train and how."""

from collections.abc import Sequence
from functools import reduce
from pathlib import Path
from typing import Any, Literal, Self

import yaml
from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from harken.errors import HarkenError, did_you_mean
from harken.importers.pretrained import recipe_sections
from harken.model.config import ENCODER_KINDS, ModelConfig
from harken.model.run import RunInfo
from harken.nn.encoder import EncoderConfig
from harken.pretrained import is_pretrained
from harken.runtime.options import DecodingOptions
from harken.settings import Settings, first_problem
from harken.storage import read_text
from harken.text.normaliser import TextConfig
from harken.text.units import UnitsConfig
from harken.training.recipe_keys import likely_key

BUILT_IN = Path(__file__).parents[1] / "recipes"
FREE_OF_WEIGHTS = {"ahead", "dropout", "tail_ms", "mask_share", "fixed_share"}
# These stay text where YAML would see a number or a boolean, as in 2024 or Norwegian's "no".
TEXT_KEYS = {"init", "augment.noise", "text.language"}


class TrainConfig(Settings):
    seed: int = Field(0, ge=0, lt=1 << 63)
    max_steps: PositiveInt | None = None
    """When set, it alone drives the schedule."""
    max_minutes: PositiveFloat | None = None
    max_epochs: PositiveFloat | None = None
    """With `max_minutes` too, the schedule follows whichever is further along."""
    batch_seconds: PositiveFloat = 120
    accumulate: PositiveInt = 1
    """Batches per update."""
    max_utterance_seconds: float = Field(40, gt=0, le=120)
    optimizer: Literal["muon", "adamw"] = "muon"
    learning_rate: PositiveFloat = 2e-3
    final_learning_rate: NonNegativeFloat = 1e-5
    warmup_steps: NonNegativeInt = 500
    freeze_steps: NonNegativeInt = 0
    freeze_share: float = Field(0.0, ge=0, le=1)
    """The loaded encoder does not change in these first steps, or this share of the run."""
    loaded_rate: PositiveFloat = 1.0
    """Its learning rate, as a multiple of the rest's."""
    cache_gb: NonNegativeFloat = 8
    """For a pretrained encoder's outputs while it is frozen. With 0 it gets augmented audio."""
    decay: Literal["linear", "cosine", "exponential", "noam"] = "linear"
    weight_decay: NonNegativeFloat = 0.05
    clip: PositiveFloat = 5.0
    validations: PositiveInt = 20
    average: PositiveInt = 5
    """How many of the best checkpoints are averaged into the final model."""
    patience: PositiveInt | None = None
    """Stop after this many validations in a row that better neither the loss nor the CER."""
    shuffle_shards: PositiveInt = 4
    """How many shards each rank mixes and buckets at a time."""
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    compile: bool | None = None
    """Use `torch.compile`. The default is to do so on a GPU that runs Triton."""
    recompute: bool = False
    """Keep only each block's input for the backward pass: less memory, for more arithmetic."""
    threads: PositiveInt | None = None
    workers: NonNegativeInt | None = None
    """Processes that load audio. The default is none on a CPU and up to 12 beside a GPU."""

    @model_validator(mode="after")
    def _check_length(self) -> Self:
        if not (self.max_steps or self.max_minutes or self.max_epochs):
            raise ValueError("set max_minutes, max_epochs or max_steps")
        if self.decay == "exponential" and not self.final_learning_rate:
            raise ValueError("an exponential decay needs a final_learning_rate above 0")
        return self


class Recipe(ModelConfig):
    init: Path | None = None
    """A run, or a pretrained model, whose weights to start from."""
    text: TextConfig = TextConfig()
    units: UnitsConfig = UnitsConfig()
    train: TrainConfig
    decoding: DecodingOptions = DecodingOptions()

    @model_validator(mode="after")
    def _check_width(self) -> Self:
        # With fewer channels, oneDNN never finishes building a depthwise convolution in bf16.
        if self.encoder.kind == "conformer" and self.encoder.width <= 16:
            raise ValueError("a conformer's encoder.width must be over 16")
        return self

    def model(self) -> ModelConfig:
        return ModelConfig(**{name: getattr(self, name) for name in ModelConfig.model_fields})

    @classmethod
    def from_yaml(cls, path: Path) -> Self:
        """One that `to_yaml` wrote, which has every value."""
        return cls.parse(_parse_yaml(read_text(path), path), path)

    def to_yaml(self) -> str:
        return yaml.safe_dump(self.model_dump(mode="json"), sort_keys=False, allow_unicode=True)


def load_recipe(name: str | Path, overrides: Sequence[str] = ()) -> Recipe:
    """`name` is a built-in recipe or a YAML file; each override is `section.key=value`."""
    files = _read(str(name), Path(), ())
    built_in = [values for path, values in files if path.parent == BUILT_IN]
    own = [values for path, values in files if path.parent != BUILT_IN]
    own += map(_parse_override, overrides)
    recipe = _parse_layers([*built_in, *own], name)
    if recipe.init is None:
        return recipe
    # Its weights fit only its own encoder, so that replaces the built-in one.
    return _parse_layers([*built_in, fixed_by_weights(recipe.init), *own], name)


def _parse_layers(layers: Sequence[Any], name: str | Path) -> Recipe:
    try:
        return Recipe.model_validate(reduce(_merge, layers))
    except ValidationError as error:
        problem, likely = error.errors()[0], ""
        if problem["type"] == "extra_forbidden":
            likely = likely_key(list(map(str, problem["loc"])), Recipe)
        raise HarkenError(f"{name}: {first_problem(error)}{likely}") from None


def fixed_by_weights(source: Path) -> dict[str, dict[str, Any]]:
    """The settings that a model must share with another in order to start from it."""
    if is_pretrained(source):
        return recipe_sections(source)
    sections = RunInfo.load(source).model.model_dump(
        mode="json", include={"features", "encoder", "pretrained"}, exclude_none=True
    )
    return {
        name: {key: value for key, value in section.items() if key not in FREE_OF_WEIGHTS}
        for name, section in sections.items()
    }


def _parse_override(override: str) -> Any:
    key, equals, text = override.partition("=")
    if not equals:
        raise HarkenError(f"'{override}' is not a setting; write it as section.key=value")
    value = text if key in TEXT_KEYS and text != "null" else _parse_yaml(text, override)
    for part in reversed(key.split(".")):
        value = {part: value}
    return value


def _read(name: str, folder: Path, parents: tuple[Path, ...]) -> list[tuple[Path, Any]]:
    """The file after its bases."""
    built_in = {path.stem: path for path in sorted(BUILT_IN.glob("*.yaml"))}
    path = built_in.get(name, folder / name)
    if not path.is_file():
        if "=" in name and not parents:
            raise HarkenError(f"{name}: a recipe, such as finetune, comes before its settings")
        raise HarkenError(
            f"{name}: neither a file nor a built-in recipe ({', '.join(built_in)})"
            + did_you_mean(name, built_in)
        )
    if path.resolve() in parents:
        raise HarkenError(f"{path}: it is its own base")
    values = _parse_yaml(read_text(path), path)
    if not isinstance(values, dict):
        raise HarkenError(f"{path}: a recipe is a mapping of sections to settings")
    base = values.pop("base", None)
    bases = _read(str(base), path.parent, (*parents, path.resolve())) if base else []
    return [*bases, (path, values)]


def _parse_yaml(text: str, source: object) -> Any:
    try:
        return yaml.safe_load(text)
    except yaml.YAMLError as error:
        where = ""
        if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
            where = f", line {error.problem_mark.line + 1}"
        raise HarkenError(f"{source}{where}: not YAML: {getattr(error, 'problem', '')}") from None


def _merge(base: Any, changes: Any) -> Any:
    if isinstance(base, dict) and isinstance(changes, dict):
        kinds = (str(section.get("kind", base.get("kind"))) for section in (base, changes))
        # Encoders of different types share few keys.
        if len({ENCODER_KINDS.get(kind, EncoderConfig) for kind in kinds}) > 1:
            return changes
        return base | {key: _merge(base.get(key), value) for key, value in changes.items()}
    return changes
