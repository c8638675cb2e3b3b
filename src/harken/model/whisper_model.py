"""Whisper as it was trained: 30 s at a time, with its own decoder."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from harken.bundle import ModelSpec
from harken.model.attention_head import step_inputs
from harken.model.head import Graph, Input, encoder_inputs, graph_shapes, offline_encoder
from harken.nn.features import FeatureConfig, FilterBank
from harken.nn.masks import valid_positions
from harken.nn.normalisation import Normaliser
from harken.nn.pretrained import PretrainedEncoder
from harken.nn.whisper_decoder import WhisperDecoder, WhisperShape
from harken.nn.whisper_front import POSITIONS, WhisperFront

RATE, STRIDE, SECONDS = 16000, 320, 30
SAMPLES = RATE * SECONDS
ENERGY_FLOOR, DYNAMIC_RANGE = 1e-10, math.log(1e8)
SHORTEST_SAMPLES = RATE // 10
PROMPT_TOKENS = 4
ENCODER = offline_encoder(RATE, SHORTEST_SAMPLES, STRIDE, SECONDS, pads=True)


class WhisperModel(nn.Module):
    def __init__(self, shape: WhisperShape) -> None:
        super().__init__()
        self.shape = shape
        features = FeatureConfig(kind="whisper", mel_bins=shape.mel_bins, energy_floor=ENERGY_FLOOR)
        self.features, self.normaliser = FilterBank(features), Normaliser(features, 0)
        self.encoder = PretrainedEncoder(shape.encoder, shape.mel_bins)
        self.norm = nn.LayerNorm(shape.encoder.width)
        self.decoder = WhisperDecoder(shape)

    def spec(self) -> ModelSpec:
        return ModelSpec(
            encoder=ENCODER,
            graphs=graph_shapes(self.graphs()),
            utterance_frames=POSITIONS,
            languages=self.shape.languages or ("en",),
            decoding={
                "beam": 1,
                "max_tokens_per_second": (self.shape.positions - PROMPT_TOKENS) / SECONDS,
            },
        )

    def graphs(self) -> dict[str, Graph]:
        frames = Input(torch.zeros(2, 7, self.shape.encoder.width), ("batch", "frames"))
        step = step_inputs(self.shape.layers, self.shape.heads, self.shape.encoder.width)
        prompt = {"language": Input(torch.tensor([0, -1]), ("batch",))}
        prompt |= {name: value for name, value in step.items() if name.startswith("memory")}
        return {
            "encoder": Graph(self._encode, encoder_inputs(ENCODER)),
            "decoder_memory": Graph(self.decoder.remember, {"frames": frames}),
            "decoder_prompt": Graph(self.decoder.prompt, prompt),
            "decoder_step": Graph(self.decoder.step, step),
        }

    def _encode(self, samples: Tensor, lengths: Tensor, *unused: Tensor) -> list[Tensor]:
        samples = functional.pad(samples, (0, SAMPLES))[:, :SAMPLES].view(-1, SAMPLES)
        samples = torch.where(valid_positions(lengths, SAMPLES), samples, 0.0)
        half = self.features.window // 2
        centred = functional.pad(samples[:, None], (half, half), "reflect")[:, 0]
        log_mels, _ = self.features(centred, torch.full_like(lengths, centred.shape[1]))
        log_mels = log_mels[:, : 2 * POSITIONS]
        log_mels = log_mels.maximum(log_mels.amax(dim=(1, 2), keepdim=True) - DYNAMIC_RANGE)
        assert isinstance(self.encoder.front, WhisperFront)
        x = self.encoder.front.as_trained(self.normaliser(log_mels, lengths, lengths))
        outputs, _ = self.encoder(x, None)
        return [self.norm(outputs[-1]), (lengths - SHORTEST_SAMPLES) // STRIDE + 1]
