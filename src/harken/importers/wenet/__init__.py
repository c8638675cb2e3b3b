"""A WeNet checkpoint folder becomes a run."""

import re
from pathlib import Path

import torch
import yaml
from torch import Tensor

from harken.errors import HarkenError
from harken.importers.checkpoint import read_weights
from harken.importers.layers import Weights
from harken.importers.wenet.architecture import SEGMENT_MS, decoding_options, model_config
from harken.importers.wenet.encoder import fill_encoder
from harken.importers.wenet.heads import fill_head
from harken.importers.wenet.options import Options
from harken.importers.wenet.statistics import read_statistics
from harken.importers.wenet.vocabulary import read_units
from harken.model.config import HEADS
from harken.model.run import WEIGHTS_FILE, Run, save_weights
from harken.model.speech_model import SpeechModel
from harken.nn.encoder import Encoder
from harken.storage import atomically, require_unused, require_writable

OPTIONS_FILE, CHECKPOINT_FILE, STATISTICS_FILE = "train.yaml", "final.pt", "global_cmvn"
FINETUNE_FILE = "finetune.yaml"
FINETUNING = {
    "max_epochs": 10,
    "batch_seconds": 60,
    "optimizer": "adamw",
    "learning_rate": 2e-4,
    "warmup_steps": 100,
    "weight_decay": 0.0,
    "validations": 10,
    "average": 3,
}
# What WeNet saves and never uses in decoding, or what Harken computes.
SPARE = re.compile(r"\.pe$|concat_linear|num_batches_tracked|^simple_[al]m_proj|pos_embed\.bias")
HEAD_PREFIXES = {"ctc": ("ctc.",), "decoder": ("decoder.",), "transducer": ("predictor.", "joint.")}


class _Tracked(dict[str, Tensor]):
    """Notes what is read, because a tensor that is left over means an unknown layer."""

    def __init__(self, tensors: dict[str, Tensor]) -> None:
        super().__init__(tensors)
        self.read: list[str] = []

    def __getitem__(self, name: str) -> Tensor:
        self.read.append(name)
        return super().__getitem__(name)


def import_wenet(
    folder: Path, out: Path, checkpoint: Path | None = None, language: str | None = None
) -> Run:
    require_unused(out)
    require_writable(out)
    run = load_wenet(folder, checkpoint, language)
    with atomically(out) as partial:
        partial.mkdir()
        run.save_settings(partial)
        save_weights(partial / WEIGHTS_FILE, run.model.state_dict())
        (partial / FINETUNE_FILE).write_text(_finetuning(run, out), encoding="utf-8")
    return run


def load_wenet(folder: Path, checkpoint: Path | None = None, language: str | None = None) -> Run:
    if not (folder / OPTIONS_FILE).is_file():
        raise HarkenError(f"{folder}: not a WeNet checkpoint folder, which has a {OPTIONS_FILE}")
    options = Options.read(folder / OPTIONS_FILE)
    config = model_config(options, folder / OPTIONS_FILE)
    units, rows = read_units(folder, options, language)
    if not (path := checkpoint or folder / CHECKPOINT_FILE).is_file():
        raise HarkenError(f"{path}: there is no such file; name the weights with --checkpoint")
    tensors, model = _Tracked(read_weights(path)), SpeechModel(config, len(units)).eval()
    try:
        _fill(model, Weights(tensors), options, rows, folder)
    except KeyError as error:
        raise HarkenError(f"{path}: it lacks {error}, which {OPTIONS_FILE} calls for") from None
    except IndexError, RuntimeError:
        raise HarkenError(
            f"{path}: {tensors.read[-1].rpartition('.')[0]} does not have the size that "
            f"{OPTIONS_FILE} and the units give it"
        ) from None
    _refuse_unread(tensors, model, path)
    if not all(weight.isfinite().all() for weight in model.state_dict().values()):
        raise HarkenError(f"{path}: some of its weights or statistics are not finite")
    frames = round(SEGMENT_MS / 1000 / model.encoder_spec().frame_seconds)
    return Run(model, units, frames, decoding_options(options, config))


@torch.no_grad()
def _fill(
    model: SpeechModel, weights: Weights, options: Options, rows: list[int], folder: Path
) -> None:
    normaliser, own = model.normaliser, weights.under("encoder.global_cmvn")
    if "mean" in own:
        normaliser.mean[0], normaliser.deviation[0] = own["mean"], 1 / own["istd"]
    elif options.cmvn or options.cmvn_file:
        statistics = read_statistics(folder / STATISTICS_FILE, normaliser.width)
        normaliser.mean[0], normaliser.deviation[0] = statistics
    assert isinstance(model.encoder, Encoder)
    fill_encoder(model.encoder, weights.under("encoder"))
    for head in model.heads.values():
        fill_head(head, weights, options, rows)


def _refuse_unread(tensors: _Tracked, model: SpeechModel, path: Path) -> None:
    untrained = [p for head, own in HEAD_PREFIXES.items() if head not in model.heads for p in own]
    if model.config.decoder and not model.config.decoder.reverse_layers:
        untrained.append("decoder.right_decoder.")
    for name in sorted(tensors.keys() - set(tensors.read)):
        if not (SPARE.search(name) or name.startswith(tuple(untrained))):
            raise HarkenError(f"{path}: {name} is not supported, or not in {OPTIONS_FILE}'s model")


def _finetuning(run: Run, folder: Path) -> str:
    """A recipe that keeps all of the run. `init` brings the features and the encoder."""
    model = run.model.config.model_dump(mode="json", include={"chunks", *HEADS})
    recipe = {
        "init": str(folder.absolute()),
        "units": {"kind": run.units.kind},
        "features": {"tail_ms": 0},
        **model,
        "train": FINETUNING,
        "decoding": run.spec().decoding,
    }
    return yaml.safe_dump(recipe, sort_keys=False, allow_unicode=True)
