"""A pretrained encoder with new blocks on top. With Whisper's, the two stream together."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from harken.nn.encoder import Encoder, EncoderConfig, EncoderState
from harken.nn.masks import UNLIMITED, Chunking, attention_bias, chunk_mask
from harken.nn.pretrained import PretrainedConfig, PretrainedEncoder
from harken.nn.whisper_front import POSITIONS

LOADED_FRAME_MS = 20
MASKED_FRAMES = 3


class StackedEncoder(nn.Module):
    """A frame is `ratio` of the loaded front end's.

    Whisper's blocks take their mean, which halves the arithmetic at 40 ms and which even its own
    decoder hardly notices. The blocks of wav2vec 2.0 run as trained, and their outputs are joined.
    """

    def __init__(self, config: PretrainedConfig, top: EncoderConfig, bins: int) -> None:
        super().__init__()
        self.config, self.ratio = config, 10 * top.subsampling // LOADED_FRAME_MS
        self.loaded = PretrainedEncoder(config, bins)
        front, self.width = self.loaded.front, top.width
        self.streams = config.kind == "whisper"
        self._averaged, self._joined = (self.ratio, 1) if self.streams else (1, self.ratio)
        # The last layer serves the task that it was trained for. An earlier one keeps more sound.
        self._taps = sorted({round(2 * config.layers / 3) - 1, config.layers - 1})
        self.tapped_width = self._joined * len(self._taps) * config.width
        self.top = Encoder(top.model_copy(update={"subsampling": 1}), self.tapped_width)
        self.stride = self.ratio * front.stride
        self.ahead = config.ahead if self.streams else 0
        self.window = front.window + (1 + self.ahead) * self.stride - front.stride
        own = [cache for block in self.loaded.layers for cache in block.caches if self.streams]
        self._own_caches, self.caches = len(own), (*own, *self.top.caches)

    def forward(
        self, features: Tensor, lengths: Tensor, state: EncoderState, chunking: Chunking
    ) -> tuple[Tensor, Tensor, EncoderState]:
        if not self.streams:
            chunking = Chunking.of()
        seen = state.seen
        if self.training and chunking.size < UNLIMITED:  # A stream can be of any age.
            seen = torch.randint_like(seen, POSITIONS)
        # A mask over many chunks would add up the look-ahead layer by layer, so training has none.
        heard = chunking if self.training else chunking._replace(size=chunking.size + self.ahead)
        outputs, lengths, caches = self.below(features, lengths, state._replace(seen=seen), heard)
        if self.ahead:
            outputs, lengths = outputs[:, : -self.ahead], (lengths - self.ahead).clamp(min=0)
            caches = [cache[:, :, : -self.ahead] for cache in caches]
        frames, lengths, state = self.above(outputs, lengths, state, chunking)
        return frames, lengths, state._replace(caches=[*caches, *state.caches])

    def below(
        self, features: Tensor, lengths: Tensor, state: EncoderState, chunking: Chunking
    ) -> tuple[Tensor, Tensor, list[Tensor]]:
        """The loaded encoder's part, which can be cached while it is frozen."""
        x, lengths = self.loaded.front(features, lengths, self.ratio * state.seen)
        batch, frames, width = x.shape[0], x.shape[1] // self.ratio, x.shape[2]
        x = x[:, : self.ratio * frames].reshape(batch, self._joined * frames, self._averaged, width)
        x, lengths, caches = x.mean(dim=2), lengths // self.ratio, state.caches[: self._own_caches]
        cached = caches[0].shape[2] if caches else 0
        mask = chunk_mask(self._joined * lengths, state.seen, x.shape[1], cached, chunking)
        outputs, updated = self.loaded(x, attention_bias(mask), caches)
        tapped = torch.cat([functional.layer_norm(outputs[tap], (width,)) for tap in self._taps], 2)
        joined = tapped.reshape(batch, frames, self._joined * tapped.shape[2])
        return joined, lengths, updated[: len(caches)]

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
