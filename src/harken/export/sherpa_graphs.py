"""A streaming model as the graphs that sherpa-onnx calls, with their metadata.

It has a calling convention for each family of models, and none for Harken's. Those of icefall's
Zipformer CTC and LSTM transducer give Kaldi's features and pass state on unread, so they fit.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from harken.model.ctc_head import CtcHead
from harken.model.head import Graph, Input
from harken.model.run import Run
from harken.model.transducer_head import TransducerHead
from harken.nn.encoder import EncoderState
from harken.nn.features import INT16_SCALE, FeatureConfig
from harken.nn.masks import HIDDEN, Chunking
from harken.nn.positions import PERIOD
from harken.runtime.encoding import Context
from harken.text.units import BLANK

# sherpa-onnx takes the samples as they are, and floors the energies at this.
LOG_FLOOR = math.log(torch.finfo(torch.float32).eps)
LOG_SCALE = 2 * math.log(INT16_SCALE)
# Its times and endpoints take every frame to be so many of the features'.
ASSUMED_SUBSAMPLING = 4


class SherpaGraph(NamedTuple):
    graph: Graph
    metadata: dict[str, int | str]


class ChunkEncoder:
    """The encoder for one chunk size and left context, with all its caches in one row."""

    def __init__(self, run: Run, context: Context) -> None:
        self.model, self.context, encoder = run.model, context, run.model.encoder
        self.shift = context.chunk * encoder.stride
        self.window = self.shift - encoder.stride + encoder.window
        self.repeats = 2 if encoder.stride == 2 * ASSUMED_SUBSAMPLING else 1
        self.bins = self.model.config.features.mel_bins
        self._shapes = [(c.heads, c.frames or context.left, c.width) for c in encoder.caches]
        self.state_size = sum(map(math.prod, self._shapes))
        # Rotations repeat. Absolute positions must stay among those that the model knows.
        self._lap = run.utterance_frames if self.model.config.is_from_wenet else PERIOD
        self._remapping = _remapping(self.model.config.features)

    def __call__(self, log_mels: Tensor, caches: Tensor, seen: Tensor) -> list[Tensor]:
        """(batch, window, bins), (batch, state_size), (batch,) -> the frames and the last two."""
        parts = caches.split(list(map(math.prod, self._shapes)), dim=1)
        state = [part.unflatten(1, shape) for part, shape in zip(parts, self._shapes, strict=True)]
        lengths = torch.full_like(seen, self.window)
        frames, _, after = self.model.encoder(
            self.model.normaliser(self._as_trained(log_mels), lengths, seen),
            lengths,
            EncoderState(seen, state),
            Chunking.of(*self.context),
        )
        pairs = zip(after.caches, self._shapes, strict=True)
        kept = [cache[:, :, -size:].flatten(1) for cache, (_, size, _) in pairs]
        seen = after.seen - self._lap * (after.seen >= self._lap + self.context.left)
        return [frames, torch.cat(kept, dim=1), seen]

    def metadata(self, convention: str) -> dict[str, int | str]:
        sizes = {"num_encoder_layers": 1, "T": self.window, "decode_chunk_len": self.shift}
        return {"model_type": convention, **sizes}

    def _as_trained(self, log_mels: Tensor) -> Tensor:
        floor = math.log(self.model.config.features.energy_floor)
        # Its floor is higher, but a frame that is all floor is digital silence.
        silent = log_mels.amax(dim=2, keepdim=True) < LOG_FLOOR + 1e-3
        if self._remapping is not None:
            below, above, share = self._remapping
            log_mels = log_mels[..., below] * (1 - share) + log_mels[..., above] * share
        return torch.where(silent, floor, (log_mels + LOG_SCALE).clamp(min=floor))


def ctc_graphs(encoder: ChunkEncoder, head: CtcHead) -> dict[str, SherpaGraph]:
    """One Zipformer layer's state: its keys hold the caches, and the rest is as small as can be."""

    def step(x: Tensor, caches: Tensor, *others: Tensor) -> list[Tensor]:
        frames, caches, seen = encoder(x, caches[0], others[-1])
        log_probs = _repeated(head(frames), encoder.repeats)
        return [log_probs, caches[None], *(spare.clone() for spare in others[:-1]), seen]

    spares = [_layer(1, 3), _layer(1), _layer(1), _batch(4, 1), _batch(4, 1), _batch(128, 3, 19)]
    inputs = {
        "features": _batch(encoder.window, encoder.bins),
        "caches": _layer(encoder.state_size),
        **{f"spare_{index}": spare for index, spare in enumerate(spares)},
        "seen": _batch(dtype=torch.long),
    }
    metadata = encoder.metadata("zipformer2") | {
        "query_head_dims": encoder.state_size,
        "encoder_dims": 4,
        "cnn_module_kernels": 2,
        **dict.fromkeys(["value_head_dims", "num_heads", "left_context_len"], 1),
    }
    return {"ctc": SherpaGraph(Graph(step, inputs), metadata)}


def transducer_graphs(encoder: ChunkEncoder, head: TransducerHead) -> dict[str, SherpaGraph]:
    """Each frame has one more channel, added to the blank, which can make a repeat silent."""
    predictor, hidden = head.predictor, head.output.in_features
    context = predictor.state_size // head.config.width + 1
    is_repeat = torch.arange(encoder.context.chunk * encoder.repeats) % encoder.repeats > 0
    pauses = -HIDDEN * (is_repeat & head.config.monotonic)[:, None]
    is_blank = (torch.arange(head.output.out_features) == BLANK).float()

    def encode(x: Tensor, caches: Tensor, seen: Tensor) -> list[Tensor]:
        frames, caches, seen = encoder(x, caches[0], seen[0, :, 0].long())
        frames = _repeated(head.from_frames(frames), encoder.repeats)
        frames = torch.cat([frames, pauses.expand(frames.shape[0], -1, -1)], dim=2)
        return [frames, caches[None], seen.float()[None, :, None]]

    def predict(tokens: Tensor) -> list[Tensor]:
        earlier = tokens[:, :-1]  # Before the first token, they are -1.
        state = predictor.embedding(earlier.clamp(min=0)) * (earlier >= 0)[..., None]
        return [head.from_predictor(predictor.step(tokens[:, -1], state.flatten(1))[0])]

    def join(frames: Tensor, predictions: Tensor) -> list[Tensor]:
        logits = head.output((frames[:, :-1] + predictions).tanh())
        return [logits + frames[:, -1:] * is_blank]

    inputs = {
        "features": _batch(encoder.window, encoder.bins),
        "caches": _layer(encoder.state_size),
        "seen": _layer(1),
    }
    metadata = encoder.metadata("lstm") | {"d_model": encoder.state_size, "rnn_hidden_size": 1}
    tokens = {"tokens": _batch(context, dtype=torch.long)}
    pair = {"frames": _batch(hidden + 1), "predictions": _batch(hidden)}
    sizes: dict[str, int | str] = {"vocab_size": len(is_blank), "context_size": context}
    return {
        "encoder": SherpaGraph(Graph(encode, inputs), metadata),
        "decoder": SherpaGraph(Graph(predict, tokens), sizes),
        "joiner": SherpaGraph(Graph(join, pair), {}),
    }


def _repeated(frames: Tensor, times: int) -> Tensor:
    return frames[:, :, None].expand(-1, -1, times, -1).flatten(1, 2)


def _batch(*shape: int, dtype: torch.dtype = torch.float32) -> Input:
    return Input(torch.zeros(2, *shape, dtype=dtype), ("batch",))


def _layer(*shape: int) -> Input:
    return Input(torch.zeros(1, 2, *shape), (None, "batch"))


def _remapping(config: FeatureConfig) -> tuple[Tensor, Tensor, Tensor] | None:
    """Where the model's mel range is not sherpa-onnx's: the bins between which each of its lies."""
    low, high = config.mel_range
    if high == (given := config.model_copy(update={"kind": "fbank"}).mel_range[1]):
        return None
    last = config.mel_bins - 1
    places = (torch.arange(1, last + 2) * (high - low) / (given - low) - 1).clamp(0, last)
    return places.long(), places.ceil().long(), places.frac()
