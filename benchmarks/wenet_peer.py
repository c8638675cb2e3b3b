"""WeNet's own U2++ model, optimiser and training step, from a checkout given by path."""

import importlib
import sys
from pathlib import Path
from types import ModuleType
from unittest.mock import MagicMock

import torch
import yaml

from harken.training.recipe import Recipe

RECIPE = "examples/aishell/s0/conf/train_u2++_conformer.yaml"
# WeNet imports these for other models and for reading audio. None is used in a training step.
UNUSED = "whisper whisper.tokenizer torchaudio torchaudio.functional"
UNUSED += " wenet.models.squeezeformer.conv2d"


def wenet_module(checkout: Path, name: str) -> ModuleType:
    if "wenet" not in sys.modules:
        # Its __init__ loads every model that it has, and all their dependencies.
        sys.modules["wenet"] = ModuleType("wenet")
        sys.modules["wenet"].__path__ = [str(checkout / "wenet")]
        sys.modules.update({unused: MagicMock() for unused in UNUSED.split()})
    return importlib.import_module(f"wenet.{name}")


class Wenet:
    """Its AISHELL-1 recipe, with the layer counts, widths and loss weights of one of Harken's."""

    def __init__(
        self,
        checkout: Path,
        recipe: Recipe,
        units: int,
        dtype: torch.dtype,
        device: torch.device,
        rate: float = 1e-3,
        warmup_steps: int = 500,
    ) -> None:
        def part(module: str, name: str) -> type:
            return getattr(wenet_module(checkout, module), name)

        config = yaml.safe_load((checkout / RECIPE).read_text(encoding="utf-8"))
        encoder, decoder = recipe.encoder, recipe.decoder
        config["encoder_conf"] |= {
            "output_size": encoder.width,
            "attention_heads": encoder.heads,
            "linear_units": encoder.feed_forward,
            "num_blocks": encoder.layers,
            "cnn_module_kernel": encoder.kernel,
        }
        config["decoder_conf"] |= {
            "attention_heads": decoder.heads,
            "linear_units": decoder.feed_forward,
            "num_blocks": decoder.layers,
            "r_num_blocks": decoder.reverse_layers,
        }
        bins, width = recipe.features.mel_bins, encoder.width
        self.cmvn = part("models.transformer.cmvn", "GlobalCMVN")(
            torch.zeros(bins), torch.ones(bins)
        )
        self.model = part("models.transformer.asr_model", "ASRModel")(
            vocab_size=units,
            encoder=part("models.transformer.encoder", "ConformerEncoder")(
                bins, global_cmvn=self.cmvn, **config["encoder_conf"]
            ),
            decoder=part("models.transformer.decoder", "BiTransformerDecoder")(
                units, width, **config["decoder_conf"]
            ),
            ctc=part("models.transformer.ctc", "CTC")(units, width),
            special_tokens=config["tokenizer_conf"]["special_tokens"],
            **config["model_conf"] | {"ctc_weight": recipe.ctc.weight},
        ).to(device)
        self._optimizer = torch.optim.Adam(self.model.parameters(), lr=rate)
        self._scheduler = part("utils.scheduler", "WarmupLR")(self._optimizer, warmup_steps)
        self._clip, self._dtype, self._device = config["grad_clip"], dtype, device

    def step(self, features: list[torch.Tensor], labels: list[torch.Tensor]) -> float:
        """One update, from filter banks that are ready: their cost is not counted against it."""
        pad = torch.nn.utils.rnn.pad_sequence
        batch = {
            "feats": pad(features, batch_first=True),
            "feats_lengths": torch.tensor([len(row) for row in features]),
            "target": pad(labels, batch_first=True, padding_value=-1),
            "target_lengths": torch.tensor([len(row) for row in labels]),
            "langs": None,
            "tasks": None,
        }
        self.model.train()
        with torch.autocast(self._device.type, self._dtype, self._dtype != torch.float32):
            loss = self.model(batch, self._device)["loss"]
        loss.backward()
        if torch.nn.utils.clip_grad_norm_(self.model.parameters(), self._clip).isfinite():
            self._optimizer.step()
        self._optimizer.zero_grad()
        self._scheduler.step()
        return loss.item()

    @torch.no_grad()
    def greedy(self, features: torch.Tensor) -> list[int]:
        """CTC greedy search in full context."""
        self.model.eval()
        inputs = features[None].to(self._device), torch.tensor([len(features)], device=self._device)
        return self.model.decode(["ctc_greedy_search"], *inputs, 1)["ctc_greedy_search"][0].tokens
