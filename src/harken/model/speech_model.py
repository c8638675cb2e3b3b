"""Features, an encoder and its heads."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from harken.bundle import UNKNOWN_SPEAKER, EncoderSpec
from harken.data.acoustics import surround
from harken.data.augment import recolour, spec_augment
from harken.data.batch import Batch
from harken.model.config import ENCODERS, HEADS, ModelConfig
from harken.model.head import Graph, Head, Term, encoder_inputs
from harken.model.wav2vec2_model import PIECE_SECONDS
from harken.nn.encoder import Encoder, EncoderConfig, EncoderState
from harken.nn.features import SHIFT_MS, FilterBank, Waveform
from harken.nn.listener import Listener
from harken.nn.masks import Chunking
from harken.nn.normalisation import Normaliser
from harken.nn.stacked import StackedEncoder


class SpeechModel(nn.Module):
    def __init__(self, config: ModelConfig, units: int, speakers: Sequence[str] = ()) -> None:
        """`speakers` are those with a normalisation of their own."""
        super().__init__()
        self.config, self.speakers = config, tuple(speakers)
        self.features = (
            Waveform() if config.features.kind == "waveform" else FilterBank(config.features)
        )
        self.normaliser = Normaliser(config.features, len(speakers))
        self.encoder: Encoder | Listener | StackedEncoder
        if config.pretrained and isinstance(config.encoder, EncoderConfig):
            self.encoder = StackedEncoder(config.pretrained, config.encoder, self.normaliser.width)
        else:
            self.encoder = ENCODERS[type(config.encoder)](config.encoder, self.normaliser.width)
        self.heads: dict[str, Head] = {}
        for name, head_type in HEADS.items():
            if (head_config := getattr(config, name)) is not None:
                self.heads[name] = head_type(head_config, self.encoder.width, units)
                self.add_module(name, self.heads[name])

    @property
    def loaded(self) -> nn.Module:
        """The part that can be frozen, or learn at a lower rate."""
        encoder = self.encoder
        return encoder.loaded.learning if isinstance(encoder, StackedEncoder) else encoder

    def loss(self, batch: Batch) -> dict[str, Term]:
        frames, lengths = self._frames(batch)
        terms: dict[str, Term] = {}
        for head in self.heads.values():
            terms |= head.loss(frames, lengths, batch)
        return terms

    def encoder_spec(self) -> EncoderSpec:
        rate, shift = self.config.features.sample_rate, self.features.shift
        window = (self.encoder.window - 1) * shift + self.features.window
        stride = self.encoder.stride * shift
        ahead = self.encoder.ahead if isinstance(self.encoder, StackedEncoder) else 0
        return EncoderSpec(
            sample_rate=rate,
            streams=self.encoder.streams and not self.normaliser.by_speaker,
            window=window,
            stride=stride,
            look_ahead=window - stride,
            tail=rate * self.config.features.tail_ms // 1000 + ahead * stride,
            caches=self.encoder.caches,
            speakers=self.speakers,
            restarts=self.config.is_from_wenet,
            **({"piece_seconds": PIECE_SECONDS} if isinstance(self.features, Waveform) else {}),
        )

    def graphs(self) -> dict[str, Graph]:
        graphs = {"encoder": Graph(self._encode, encoder_inputs(self.encoder_spec()))}
        for head in self.heads.values():
            graphs |= head.graphs()
        return graphs

    def clean_features(
        self, samples: Tensor, lengths: Tensor, speakers: Tensor
    ) -> tuple[Tensor, Tensor]:
        features, lengths = self.features(samples, lengths)
        return self._normalise(features, lengths, speakers), lengths

    def _frames(self, batch: Batch) -> tuple[Tensor, Tensor]:
        encoder, device = self.encoder, batch.samples.device
        state, chunking = (
            EncoderState.empty(encoder.caches, len(batch.samples), device),
            Chunking.of(),
        )
        if batch.encoded is not None:
            assert isinstance(encoder, StackedEncoder) and batch.encoded_lengths is not None
            chunking = Chunking.of(*batch.context)
            return encoder.above(batch.encoded.float(), batch.encoded_lengths, state, chunking)[:2]
        with torch.autocast(device.type, enabled=False):
            if self.training:
                features, lengths = self._augmented_features(batch)
                chunking = self.config.chunks.draw(features.shape[1] // encoder.stride)
            else:
                features, lengths = self.clean_features(
                    batch.samples, batch.lengths, batch.speakers
                )
        frames, lengths, _ = encoder(features, lengths, state, chunking)
        return frames, lengths

    def _augmented_features(self, batch: Batch) -> tuple[Tensor, Tensor]:
        augment = self.config.augment
        samples = surround(batch, augment, self.config.features.sample_rate)
        features, lengths = self.features(samples, batch.lengths)
        # Users' speakers are mostly unknown, so the model must know that case as well.
        forgotten = torch.rand(len(lengths), device=lengths.device) < 0.5
        speakers = batch.speakers.masked_fill(forgotten, UNKNOWN_SPEAKER)
        if isinstance(self.features, Waveform):
            return self._normalise(features, lengths, speakers), lengths
        features = self._normalise(recolour(features, augment), lengths, speakers)
        return spec_augment(features, lengths, augment), lengths

    def _normalise(self, features: Tensor, lengths: Tensor, speakers: Tensor) -> Tensor:
        spoken = torch.maximum(lengths - self.config.features.tail_ms // SHIFT_MS, lengths // 2)
        normalised: Tensor = self.normaliser(features, spoken, speakers)
        return normalised

    def _encode(
        self,
        samples: Tensor,
        lengths: Tensor,
        chunk: Tensor,
        left: Tensor,
        speakers: Tensor,
        seen: Tensor,
        *caches: Tensor,
    ) -> list[Tensor]:
        frames, lengths, state = self.encoder(
            *self.clean_features(samples, lengths, speakers),
            EncoderState(seen, caches),
            Chunking(chunk, left),
        )
        return [frames, lengths, *state.caches]
