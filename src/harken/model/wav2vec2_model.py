"""wav2vec 2.0 as it was trained, with its CTC head."""

import torch
from torch import Tensor, nn

from harken.bundle import ModelSpec
from harken.model.ctc_head import CtcConfig, CtcHead
from harken.model.head import Graph, encoder_inputs, graph_shapes, offline_encoder
from harken.nn.masks import attention_bias, valid_positions
from harken.nn.pretrained import PretrainedConfig, PretrainedEncoder

# LibriSpeech's utterances are up to this long. Attention costs the square of it.
PIECE_SECONDS = 35


class Wav2Vec2Model(nn.Module):
    def __init__(self, config: PretrainedConfig, sample_rate: int, units: int) -> None:
        super().__init__()
        self.encoder, self.norm = PretrainedEncoder(config, 1), nn.LayerNorm(config.width)
        self.ctc = CtcHead(CtcConfig(), config.width, units)
        window, stride = self.encoder.front.window, self.encoder.front.stride
        self._encoder_spec = offline_encoder(sample_rate, window, stride, PIECE_SECONDS, pads=False)

    def spec(self) -> ModelSpec:
        return ModelSpec(
            encoder=self._encoder_spec,
            graphs=graph_shapes(self.graphs()),
            utterance_frames=self._encoder_spec.piece_frames,
            decoding={"method": "ctc-greedy"},
        )

    def graphs(self) -> dict[str, Graph]:
        encoder = Graph(self._encode, encoder_inputs(self._encoder_spec))
        return {"encoder": encoder, **self.ctc.graphs()}

    def _encode(self, samples: Tensor, lengths: Tensor, *unused: Tensor) -> list[Tensor]:
        x, lengths = self.encoder.front(samples[..., None], lengths, torch.zeros_like(lengths))
        outputs, _ = self.encoder(x, attention_bias(valid_positions(lengths, x.shape[1])[:, None]))
        return [self.norm(outputs[-1]), lengths]
