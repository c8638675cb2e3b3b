"""A new encoder, for `nn/`: each frame is made of its own window alone, so it needs no cache."""

from typing import Literal

from torch import Tensor, nn

from harken.nn.encoder import EncoderState
from harken.nn.masks import Chunking
from harken.nn.subsampling import Subsampling
from harken.settings import Settings


class FramewiseConfig(Settings):
    kind: Literal["framewise"] = "framewise"
    width: int = 64


class Framewise(nn.Module):
    streams, caches = True, ()

    def __init__(self, config: FramewiseConfig, bins: int) -> None:
        super().__init__()
        self.front = Subsampling(bins, [8], config.width, 4)
        self.width, self.window, self.stride = config.width, self.front.window, self.front.stride

    def forward(
        self, features: Tensor, lengths: Tensor, state: EncoderState, chunking: Chunking
    ) -> tuple[Tensor, Tensor, EncoderState]:
        frames, lengths = self.front(features, lengths)
        return frames.tanh(), lengths, EncoderState(state.seen + lengths, ())
