"""The encoders of Whisper and wav2vec 2.0: a front end of their own, then Transformer blocks."""

from collections.abc import Sequence
from typing import Literal

from pydantic import Field, PositiveInt
from torch import Tensor, nn

from harken.nn.encoder import Block, EncoderConfig, View
from harken.nn.wav2vec2_front import Wav2Vec2Front, WaveformConfig
from harken.nn.whisper_front import WhisperFront
from harken.settings import Settings


class PretrainedConfig(Settings):
    """`init` fills it in. Only the last five are a recipe's to choose."""

    kind: Literal["whisper", "wav2vec2"] = "whisper"
    width: PositiveInt = 512
    heads: PositiveInt = 8
    feed_forward: PositiveInt = 2048
    norm_first: bool = True
    waveform: WaveformConfig | None = None
    layers: PositiveInt = 6
    """Fewer than it has leaves out the last ones."""
    fixed_share: float = Field(0.0, ge=0, lt=1)
    """Of its layers, the lowest ones, which like its front end never learn."""
    ahead: int = Field(0, ge=0, le=16)
    """In a stream, the frames past a chunk that Whisper's blocks hear, and hear again later."""
    dropout: float = Field(0.2, ge=0, lt=1)
    """Of its outputs' channels."""
    mask_share: float = Field(0.15, ge=0, lt=1)
    """Of its outputs' frames, which are hidden in training. It works on cached outputs too."""


class NormLastBlock(Block):
    """A norm after one branch is a norm before the next, whose residual path also takes it."""

    def forward(
        self, x: Tensor, view: View, caches: Sequence[Tensor]
    ) -> tuple[Tensor, list[Tensor]]:
        attended, keys, values = self.attention(x, view.bias, view.positions, *caches)
        x = self.attention.norm(x) + attended
        return self.feed_forward[0](x) + self.feed_forward(x), [keys, values]


class PretrainedEncoder(nn.Module):
    def __init__(self, config: PretrainedConfig, bins: int) -> None:
        super().__init__()
        self.front: Wav2Vec2Front | WhisperFront
        if config.kind == "whisper":
            self.front = WhisperFront(bins, config.width)
        else:
            self.front = Wav2Vec2Front(config.waveform or WaveformConfig(), config.width)
        shape = EncoderConfig(
            kind="transformer",
            activation="gelu",
            feed_forward_bias=True,
            dropout=0,
            **config.model_dump(include={"width", "heads", "feed_forward"}),
        )
        block_type = Block if config.norm_first else NormLastBlock
        self.layers = [block_type(shape) for _ in range(config.layers)]
        self.blocks, self.norm_first = nn.ModuleList(self.layers), config.norm_first
        self._fixed = int(config.fixed_share * config.layers)
        self.requires_grad_(False).learning.requires_grad_()

    @property
    def learning(self) -> nn.Module:
        return nn.ModuleList(self.layers[self._fixed :])

    def forward(
        self, x: Tensor, bias: Tensor | None, caches: Sequence[Tensor] = ()
    ) -> tuple[list[Tensor], list[Tensor]]:
        """From the front end's frames to each block's, before any last norm, and the caches."""
        outputs, updated = [], []
        for index, block in enumerate(self.blocks):
            x, keys_and_values = block(x, View(bias, None, ()), caches[2 * index : 2 * index + 2])
            outputs.append(x)
            updated += keys_and_values
        return outputs, updated
