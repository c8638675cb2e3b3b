"""The Conformer or Transformer encoder, with one `forward` for training, streaming and export."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Self

import torch
from pydantic import Field, NonNegativeInt, PositiveInt, model_validator
from torch import Tensor, nn

from harken.bundle import CacheSpec
from harken.nn.attention import SelfAttention
from harken.nn.layers import Activation, CausalConvolution, FeedForward, Residual
from harken.nn.masks import Chunking, attention_bias, chunk_mask, visible_ahead
from harken.nn.positions import AbsoluteSinusoids, Sinusoids
from harken.nn.subsampling import Front, Subsampling
from harken.nn.wenet import KeyedAttention, OffsetConvolution, WenetLayout, WideSubsampling
from harken.settings import Settings


class BlockConfig(Settings):
    width: PositiveInt = 256
    heads: PositiveInt = 4
    feed_forward: PositiveInt = 1024
    activation: Activation = "relu"
    feed_forward_bias: bool = False
    """The norm has a bias already, and one after it costs a pass over the widest tensor."""
    dropout: float = Field(0.1, ge=0, lt=1)

    @model_validator(mode="after")
    def _check_heads(self) -> Self:
        if self.width % (2 * self.heads):
            raise ValueError(f"width must be a multiple of twice the heads, {2 * self.heads}")
        return self

    def new_feed_forward(self) -> FeedForward:
        return FeedForward(self.width, self.feed_forward, self.activation, self.feed_forward_bias)


class EncoderConfig(BlockConfig):
    kind: Literal["conformer", "transformer"] = "conformer"
    layers: NonNegativeInt = 12
    kernel: int = Field(15, ge=2)
    taps_ahead: int = Field(0, ge=0, le=32)
    """Frames that the convolution also sees ahead, within the chunk. 0 is strictly causal."""
    subsampling: Literal[2, 4, 6, 8] = 4
    front_channels: tuple[PositiveInt, ...] = Field((16, 32, 64), min_length=1)
    """Of each subsampling convolution in turn; the last number repeats."""
    wenet: WenetLayout | None = None
    """For imported weights: absolute positions, and a front end as wide as the encoder."""

    @property
    def keyed(self) -> bool:
        return self.wenet is not None and self.wenet.positions == "keys"

    def new_convolution(self) -> CausalConvolution:
        sizes = self.width, self.kernel, self.taps_ahead
        if self.wenet is None:
            return CausalConvolution(*sizes)
        return OffsetConvolution(*sizes, self.activation, self.wenet.convolution_norm)


class EncoderState(NamedTuple):
    seen: Tensor
    """(batch,): how many frames each stream has had."""
    caches: Sequence[Tensor]
    """As in `CacheSpec`, newest frame last. Frames beyond the left context may be dropped."""

    @classmethod
    def empty(
        cls, specs: Sequence[CacheSpec], batch: int, device: torch.device, cached: int = 0
    ) -> Self:
        shapes = [(batch, spec.heads, spec.frames or cached, spec.width) for spec in specs]
        seen = torch.zeros(batch, dtype=torch.long, device=device)
        return cls(seen, [torch.zeros(shape, device=device) for shape in shapes])


class View(NamedTuple):
    """What each frame may see, and from where. All blocks share it."""

    bias: Tensor | None
    positions: tuple[Tensor, Tensor] | Tensor | None
    """A rotation, or sinusoids for the keys."""
    ahead: Sequence[Tensor]


class Block(nn.Module):
    """A Transformer block. A Conformer adds a feed-forward before and a convolution after."""

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        width = config.width
        self.is_conformer = config.kind == "conformer"
        self.add = Residual(config.dropout)
        self.attention = (KeyedAttention if config.keyed else SelfAttention)(width, config.heads)
        self.feed_forward = config.new_feed_forward()
        sizes = width // config.heads + config.keyed, width // config.heads
        self.caches = [CacheSpec(heads=config.heads, width=size) for size in sizes]
        if self.is_conformer:
            self.first_feed_forward = config.new_feed_forward()
            self.convolution = config.new_convolution()
            self.norm = nn.LayerNorm(width)
            self.caches.append(CacheSpec(heads=1, width=width, frames=self.convolution.history))

    def forward(
        self, x: Tensor, view: View, caches: Sequence[Tensor]
    ) -> tuple[Tensor, list[Tensor]]:
        if self.is_conformer:
            x = self.add(x, 0.5 * self.first_feed_forward(x))
        attended, keys, values = self.attention(x, view.bias, view.positions, *caches[:2])
        x = self.add(x, attended)
        if not self.is_conformer:
            return self.add(x, self.feed_forward(x)), [keys, values]
        convolved, history = self.convolution(x, caches[2], view.ahead)
        x = self.add(x, convolved)
        return self.norm(self.add(x, 0.5 * self.feed_forward(x))), [keys, values, history]


class Encoder(nn.Module):
    streams = True

    def __init__(self, config: EncoderConfig, bins: int) -> None:
        super().__init__()
        self.front: Front
        self.positions: Sinusoids | AbsoluteSinusoids
        if config.wenet:
            self.front = WideSubsampling(bins, config.width, config.subsampling)
            self.positions = AbsoluteSinusoids(config.width)
        else:
            self.front = Subsampling(bins, config.front_channels, config.width, config.subsampling)
            self.positions = Sinusoids(config.width // config.heads)
        self.front_norm = nn.Identity() if config.wenet else nn.LayerNorm(config.width)
        blocks = [Block(config) for _ in range(config.layers)]
        self.blocks = nn.ModuleList(blocks)
        normed = config.kind == "conformer" and not config.wenet
        self.norm = nn.Identity() if normed else nn.LayerNorm(config.width)
        self.width, self.window, self.stride = config.width, self.front.window, self.front.stride
        self.taps_ahead, self._keyed = config.taps_ahead, config.keyed
        self.caches = tuple(cache for block in blocks for cache in block.caches)

    def forward(
        self, features: Tensor, lengths: Tensor, state: EncoderState, chunking: Chunking
    ) -> tuple[Tensor, Tensor, EncoderState]:
        """(batch, time, bins) -> (batch, frames, width).

        The features start on a chunk boundary. Only a row without padding can be continued.
        """
        x, lengths = self.front(features, lengths)
        x = self.front_norm(x)
        frames, cached = x.shape[1], state.caches[0].shape[2] if state.caches else 0
        mask = chunk_mask(lengths, state.seen, frames, cached, chunking)
        ahead = [visible_ahead(mask, distance + 1) for distance in range(self.taps_ahead)]
        positions = state.seen[:, None] + torch.arange(frames, device=x.device)
        view = View(attention_bias(mask), None, ahead)
        if isinstance(self.positions, Sinusoids):
            view = view._replace(positions=self.positions.rotation(positions))
        elif self._keyed:
            view = view._replace(positions=self.positions(positions))
        else:
            x = x + self.positions(positions)
        per_block = len(self.caches) // max(len(self.blocks), 1)
        caches: list[Tensor] = []
        for block in self.blocks:
            x, updated = block(x, view, state.caches[len(caches) :][:per_block])
            caches += updated
        return self.norm(x), lengths, EncoderState(state.seen + lengths, caches)
