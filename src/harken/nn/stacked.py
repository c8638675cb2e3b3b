"""A pretrained encoder with new blocks on top. With Whisper's, the two stream together."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from harken.bundle import CacheSpec
from harken.nn.encoder import Encoder, EncoderConfig, EncoderState
from harken.nn.masks import UNLIMITED, Chunking, attention_bias, chunk_mask
from harken.nn.pretrained import PretrainedConfig, PretrainedEncoder
from harken.nn.whisper_front import POSITIONS

LOADED_FRAME_MS = 20
MASKED_FRAMES = 3


class StackedEncoder(nn.Module):
    """A frame is `ratio` of the loaded encoder's side by side, in its caches as in its outputs."""

    def __init__(self, config: PretrainedConfig, top: EncoderConfig, bins: int) -> None:
        super().__init__()
        self.config, self.ratio = config, 10 * top.subsampling // LOADED_FRAME_MS
        self.loaded = PretrainedEncoder(config, bins)
        # The last layer serves the task that it was trained for. An earlier one keeps more sound.
        self._taps = sorted({round(2 * config.layers / 3) - 1, config.layers - 1})
        inputs = self.ratio * len(self._taps) * config.width
        self.top = Encoder(top.model_copy(update={"subsampling": 1}), inputs)
        front, self.width = self.loaded.front, top.width
        self.stride = self.ratio * front.stride
        self.window = front.window + self.stride - front.stride
        self.streams = config.kind == "whisper"
        cache = CacheSpec(heads=config.heads, width=self.ratio * config.width // config.heads)
        self._own_caches = 2 * config.layers if self.streams else 0
        self.caches = (*self._own_caches * [cache], *self.top.caches)

    def forward(
        self, features: Tensor, lengths: Tensor, state: EncoderState, chunking: Chunking
    ) -> tuple[Tensor, Tensor, EncoderState]:
        if not self.streams:
            chunking = Chunking.of()
        seen = state.seen
        if self.training and chunking.size < UNLIMITED:  # A stream can be of any age.
            seen = torch.randint_like(seen, POSITIONS)
        outputs, lengths, caches = self.below(
            features, lengths, state._replace(seen=seen), chunking
        )
        frames, lengths, state = self.above(outputs, lengths, state, chunking)
        return frames, lengths, state._replace(caches=[*caches, *state.caches])

    def below(
        self, features: Tensor, lengths: Tensor, state: EncoderState, chunking: Chunking
    ) -> tuple[Tensor, Tensor, list[Tensor]]:
        """The loaded encoder's part, which can be cached while it is frozen."""
        ratio, seen = self.ratio, self.ratio * state.seen
        x, lengths = self.loaded.front(features, lengths, seen)
        frames, lengths = x.shape[1] // ratio, lengths // ratio
        x = x[:, : ratio * frames]
        caches = [_regroup(c, c.shape[3] // ratio) for c in state.caches[: self._own_caches]]
        cached = caches[0].shape[2] if caches else 0
        finer = Chunking(ratio * chunking.size, ratio * chunking.left)
        bias = attention_bias(chunk_mask(ratio * lengths, seen, x.shape[1], cached, finer))
        outputs, updated = self.loaded(x, bias, caches)
        tapped = [functional.layer_norm(outputs[tap], x.shape[2:]) for tap in self._taps]
        joined = torch.cat(tapped, dim=2)
        joined = joined.reshape(x.shape[0], frames, ratio * joined.shape[2])
        return joined, lengths, [_regroup(c, ratio * c.shape[3]) for c in updated[: len(caches)]]

    def above(
        self, outputs: Tensor, lengths: Tensor, state: EncoderState, chunking: Chunking
    ) -> tuple[Tensor, Tensor, EncoderState]:
        if self.training:
            batch, frames, width = outputs.shape
            spans = torch.rand(batch, frames // MASKED_FRAMES + 1, 1, device=outputs.device)
            shown = spans.repeat_interleave(MASKED_FRAMES, 1)[:, :frames] >= self.config.mask_share
            kept = functional.dropout(outputs.new_ones(batch, 1, width), self.config.dropout)
            outputs = outputs * shown * kept
        state = state._replace(caches=state.caches[self._own_caches :])
        result: tuple[Tensor, Tensor, EncoderState] = self.top(outputs, lengths, state, chunking)
        return result


def _regroup(cache: Tensor, width: int) -> Tensor:
    """(batch, heads, frames, any width), with the same numbers in rows of another width."""
    return cache.reshape(*cache.shape[:2], cache.shape[2] * cache.shape[3] // width, width)
