"""Keeps what a frozen pretrained encoder makes of each utterance, so that it runs only once."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from harken.audio import Clip
from harken.data.batch import Batch
from harken.data.batching import BatchPlan, Piece
from harken.data.dataset import Loaded
from harken.model.speech_model import SpeechModel
from harken.nn.encoder import EncoderState
from harken.nn.masks import UNLIMITED, Chunking
from harken.nn.stacked import StackedEncoder
from harken.nn.whisper_front import POSITIONS
from harken.runtime.options import LIVE_CHUNK_MS, DecodingOptions

FRAME_MULTIPLE = 8


class _Below(nn.Module):
    """The loaded part as a `forward`, which can be given other weights."""

    def __init__(self, encoder: StackedEncoder) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, *inputs: Any) -> tuple[Tensor, Tensor, list[Tensor]]:
        return self.encoder.below(*inputs)


class FrozenOutputs:
    """Each utterance is kept whole and in live chunks, as it was recorded.

    Utterances are encoded one at a time, so what a resumed run computes again is the same.
    """

    def __init__(self, model: SpeechModel, dtype: torch.dtype, most_bytes: float) -> None:
        assert isinstance(model.encoder, StackedEncoder)
        self._model, self._encoder, self._dtype = model, model.encoder, dtype
        self._below = _Below(model.encoder)
        self._spec, self._room = model.encoder_spec(), most_bytes
        self._kept: dict[tuple[Clip, int], Tensor] = {}
        live = LIVE_CHUNK_MS, DecodingOptions().left_context_ms
        chunk, left = (round(ms / 1000 / self._spec.frame_seconds) for ms in live)
        chunks = model.config.chunks
        self._live = (chunks.frames, UNLIMITED) if chunks.mode == "static" else (chunk, left)

    def __call__(self, loaded: Loaded, plan: BatchPlan) -> Batch:
        whole = self._model.config.chunks.draw(0).size == UNLIMITED or not self._spec.streams
        context = (UNLIMITED, UNLIMITED) if whole else self._live
        silence = torch.zeros(FRAME_MULTIPLE, self._encoder.tapped_width).half()
        rows = []
        for pieces in plan.rows:
            readable = (piece for piece in pieces if piece.example.key not in loaded.unreadable)
            rows.append(torch.cat([*(self._outputs(p, context) for p in readable), silence]))
        outputs = pad_sequence(rows, batch_first=True)
        outputs = outputs[:, : outputs.shape[1] // FRAME_MULTIPLE * FRAME_MULTIPLE]
        lengths = torch.tensor([len(row) - FRAME_MULTIPLE for row in rows])
        return loaded.batch._replace(encoded=outputs, encoded_lengths=lengths, context=context)

    @cached_property
    def _rounded_weights(self) -> dict[str, Tensor]:
        """Autocast would round them again for each utterance."""
        return {
            name: weight.detach().to(self._dtype)
            for prefix, layer in self._encoder.loaded.named_modules(prefix="encoder.loaded")
            if isinstance(layer, nn.Linear)
            for name, weight in layer.named_parameters(prefix)
        }

    @torch.no_grad()
    def _outputs(self, piece: Piece, context: tuple[int, int]) -> Tensor:
        if (key := (piece.example.clip, context[0])) in self._kept:
            return self._kept[key]
        rate, device = self._spec.sample_rate, self._model.normaliser.mean.device
        audio = piece.example.clip.read(rate)
        length = len(audio) + self._spec.tail + self._spec.window
        # oneDNN compiles and keeps kernels for each shape, so there are to be few shapes.
        padding = length - len(audio) + -length % (2 * FRAME_MULTIPLE * self._spec.stride)
        samples = torch.from_numpy(np.pad(audio, (0, padding)))
        lengths = torch.tensor([length], device=device)
        speakers = torch.full_like(lengths, piece.example.speaker)
        features, lengths = self._model.clean_features(samples[None].to(device), lengths, speakers)
        # A stream can be of any age. The length serves as a random number that is always the same.
        age = torch.full_like(lengths, 0 if context[0] == UNLIMITED else length % POSITIONS)
        state = EncoderState.empty(self._encoder.caches, 1, device)._replace(seen=age)
        with torch.autocast(device.type, self._dtype, self._dtype != torch.float32):
            outputs, lengths, _ = torch.func.functional_call(
                self._below,
                self._rounded_weights,
                (features, lengths, state, Chunking.of(*context)),
                tie_weights=False,
            )
        frames = int(lengths[0]) - self._encoder.ahead
        kept: Tensor = outputs[0, :frames].to("cpu", torch.float16)
        if kept.nbytes <= self._room:
            self._kept[key] = kept
            self._room -= kept.nbytes
        return kept
