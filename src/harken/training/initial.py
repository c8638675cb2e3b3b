"""The model that training starts from: a new one, or one with another run's weights."""

import logging
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

import torch
from torch import nn

from harken.bundle import UNKNOWN_SPEAKER
from harken.data.batch import Example
from harken.errors import HarkenError
from harken.importers.pretrained import load_encoder
from harken.model.config import ModelConfig
from harken.model.run import Run
from harken.model.speech_model import SpeechModel
from harken.nn.layers import UnitOutput
from harken.nn.stacked import StackedEncoder
from harken.pretrained import is_pretrained
from harken.text.normaliser import TextNormaliser
from harken.text.units import UNKNOWN, Units
from harken.training.corpus import Corpus
from harken.training.recipe import Recipe, fixed_by_weights

logger = logging.getLogger(__name__)

GLOBAL_UTTERANCES, SPEAKER_UTTERANCES = 500, 20
# A few foreign letters are no reason to give up the subwords that a model has learnt.
MOST_UNKNOWN_SHARE = 0.01


def initial_run(recipe: Recipe, corpus: Corpus, normaliser: TextNormaliser) -> Run:
    texts = corpus.texts()
    source, units, config = None, None, recipe.model()
    if recipe.init:
        _require_same_encoder(recipe, recipe.init)
    if recipe.init and not is_pretrained(recipe.init):
        source = Run.load(recipe.init)
        units = source.units.model_copy(update={"normaliser": normaliser})
        if source.model.config.is_from_wenet:
            units, config = _as_imported(source, recipe, units, texts)
        elif units.kind == "bpe" and _unknown_share(units, texts) <= MOST_UNKNOWN_SHARE:
            units = units.extended(texts)
    if not units or units.kind != recipe.units.kind or _unknown_share(units, texts):
        units = Units.learn(texts, recipe.units, normaliser)
    torch.manual_seed(recipe.train.seed)
    by_speaker = recipe.features.normalise == "speaker"
    speakers = sorted({u.speaker for u in corpus.training if u.speaker and by_speaker})
    run = Run(SpeechModel(config, len(units), speakers), units, 0, recipe.decoding)
    if source:
        shared = len(set(units.symbols) & set(source.units.symbols))
        logger.info(
            "starting from the %s of %s, which knows %d of the %d units",
            ", ".join(_copy_weights(source, run)),
            recipe.init,
            shared,
            len(units),
        )
    elif recipe.init and isinstance(run.model.encoder, StackedEncoder):
        load_encoder(recipe.init, run.model.encoder.loaded)
        logger.info("starting from the encoder of %s", recipe.init)
    return run


def _as_imported(
    source: Run, recipe: Recipe, units: Units, texts: Sequence[str]
) -> tuple[Units, ModelConfig]:
    """Keeps its units, their letter case, and the kind of decoder that its weights fit."""
    config, normaliser = recipe.model(), units.normaliser
    if "case" not in recipe.text.model_fields_set:
        normaliser = normaliser.model_copy(update={"case": source.units.normaliser.case})
    if config.decoder and (own := source.model.config.decoder):
        kind = own.model_dump(include={"absolute_positions", "activation", "feed_forward_bias"})
        config = config.model_copy(update={"decoder": config.decoder.model_copy(update=kind)})
    return units.model_copy(update={"normaliser": normaliser}).extended(texts), config


def fit_to_data(run: Run, examples: Sequence[Example], keep_statistics: bool) -> None:
    """Note the longest utterance, and take the features' mean and variance from a sample."""
    model, spec = run.model, run.model.encoder_spec()
    longest = max(example.seconds for example in examples)
    longest_frames = spec.frames_in(round(longest * spec.sample_rate) + spec.tail)
    run.utterance_frames = max(run.utterance_frames, longest_frames)
    groups: dict[int, list[Example]] = {}
    if model.normaliser.by_speaker:
        for example in examples:
            groups.setdefault(example.speaker, []).append(example)
        groups.pop(UNKNOWN_SPEAKER, None)
    elif not keep_statistics:
        groups[0] = list(examples)
    wanted = SPEAKER_UTTERANCES if model.normaliser.by_speaker else GLOBAL_UTTERANCES
    for row, group in groups.items():
        sample = random.Random(0).sample(group, min(len(group), wanted))
        if log_mels := list(_log_mels(model, sample)):
            model.normaliser.fit(row, log_mels)


def _log_mels(model: SpeechModel, examples: Sequence[Example]) -> Iterator[torch.Tensor]:
    for example in examples:
        try:
            samples = torch.from_numpy(example.clip.read(model.config.features.sample_rate))
        except HarkenError:
            continue  # The loader names it.
        if len(samples) >= model.features.window:
            yield model.features(samples[None], torch.tensor([len(samples)]))[0][0]


def _unknown_share(units: Units, texts: Sequence[str]) -> float:
    counts = Counter(chain.from_iterable(map(units.encode, texts)))
    return counts[UNKNOWN] / max(counts.total(), 1)


def _copy_weights(source: Run, run: Run) -> list[str]:
    """Returns the parts that were taken. A head with other units keeps the rows of shared ones."""
    model, places = run.model, {symbol: row for row, symbol in enumerate(source.units.symbols)}
    rows = [row for row, symbol in enumerate(run.units.symbols) if symbol in places]
    source_rows = [places[run.units.symbols[row]] for row in rows]
    by_unit = {
        f"{name}.{key}"
        for name, module in model.named_modules()
        if isinstance(module, nn.Embedding | UnitOutput)
        for key in module.state_dict()
    }

    def shapes(weights: dict[str, torch.Tensor], part: str) -> dict[str, torch.Size]:
        own = (name for name in weights if name.startswith(f"{part}."))
        return {name: weights[name].shape[name in by_unit :] for name in own}

    ours, theirs = model.state_dict(), source.model.state_dict()
    parts = ["encoder"] if model.normaliser.by_speaker else ["normaliser", "encoder"]
    parts += [head for head in model.heads if shapes(ours, head) == shapes(theirs, head)]
    for name in (name for part in parts for name in shapes(ours, part)):
        if name in by_unit:
            ours[name][rows] = theirs[name][source_rows]
        else:
            ours[name].copy_(theirs[name])
    run.utterance_frames = source.utterance_frames
    return parts


def _require_same_encoder(recipe: Recipe, source: Path) -> None:
    ours = recipe.model_dump(mode="json")
    changes = [
        f"{section}.{key}={value}".replace(" ", "")
        for section, values in fixed_by_weights(source).items()
        for key, value in values.items()
        if (own := (ours[section] or {}).get(key)) != value
        if not (own and key == "layers" and own < value and is_pretrained(source))
    ]
    if changes:
        raise HarkenError(f"{source}: to start from it, set {' '.join(changes)}")
