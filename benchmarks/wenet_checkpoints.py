"""Checkpoint folders that WeNet's own code makes and decodes, from a checkout given by path."""

import copy
import json
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import kaldi_native_fbank
import numpy as np
import torch
import yaml
from wenet_peer import RECIPE, wenet_module

from harken.text.units import SPECIAL_SYMBOLS

# `init_model` imports every model that WeNet has. These bring dependencies, and are not used.
OTHER_MODELS = """
squeezeformer.encoder whisper.whisper k2.model ssl.init_model paraformer.paraformer paraformer.cif
paraformer.layers sensevoice.sensevoice_small_model firered.model finetune.lora.utils
"""


def init_model(checkout: Path):
    wenet_module(checkout, "utils.mask")
    for name in OTHER_MODELS.split():
        sys.modules.setdefault(f"wenet.models.{name}", MagicMock())
    return wenet_module(checkout, "utils.init_model").init_model


def aishell_options(checkout: Path, recipe: str = RECIPE, **sections) -> dict:
    """One of its recipes. A section that is given is merged in, and None removes a key."""
    options = yaml.safe_load((checkout / recipe).read_text(encoding="utf-8"))
    for name, change in sections.items():
        if isinstance(change, dict):
            merged = options.get(name, {}) | change
            change = {key: value for key, value in merged.items() if value is not None}
        options[name] = change
    return options


def filter_banks(samples: np.ndarray, bins: int) -> torch.Tensor:
    """Kaldi's, as WeNet takes them at 16 kHz."""
    options = kaldi_native_fbank.FbankOptions()
    options.frame_opts.dither, options.mel_opts.num_bins, options.mel_opts.high_freq = 0, bins, 0
    bank = kaldi_native_fbank.OnlineFbank(options)
    bank.accept_waveform(16000, 32768 * samples)
    return torch.tensor(np.array([bank.get_frame(n) for n in range(bank.num_frames_ready)]))


def new_checkpoint(
    checkout: Path, folder: Path, options: dict, symbols: list[str], features: torch.Tensor
) -> torch.nn.Module:
    """Writes all but `final.pt`. `features` give the statistics."""
    folder.mkdir(parents=True)
    table = [f"{symbol} {unit}\n" for unit, symbol in enumerate([*SPECIAL_SYMBOLS, *symbols])]
    (folder / "units.txt").write_text("".join(table), encoding="utf-8")
    sums = {"mean_stat": features.double().sum(0), "var_stat": features.double().square().sum(0)}
    sums = {name: row.tolist() for name, row in sums.items()} | {"frame_num": len(features)}
    (folder / "global_cmvn").write_text(json.dumps(sums), encoding="utf-8")
    options = copy.deepcopy(options) | {"input_dim": features.shape[1], "output_dim": len(table)}
    options["cmvn_conf"]["cmvn_file"] = str((folder / "global_cmvn").absolute())
    options["dataset_conf"]["fbank_conf"]["num_mel_bins"] = features.shape[1]
    (folder / "train.yaml").write_text(yaml.dump(options), encoding="utf-8")
    return init_model(checkout)(SimpleNamespace(), options)[0].eval()


def load_checkpoint(checkout: Path, folder: Path) -> torch.nn.Module:
    options = yaml.safe_load((folder / "train.yaml").read_text(encoding="utf-8"))
    options["cmvn_conf"]["cmvn_file"] = str(folder / "global_cmvn")
    arguments = SimpleNamespace(checkpoint=str(folder / "final.pt"))
    return init_model(checkout)(arguments, options)[0].eval()
