"""Features, an encoder and its heads."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, Self

import torch
from pydantic import Field, field_validator, model_validator
from torch import Tensor, nn

from harken.bundle import UNKNOWN_SPEAKER, EncoderSpec
from harken.data.acoustics import surround
from harken.data.augment import AugmentConfig, recolour, spec_augment
from harken.data.batch import Batch
from harken.model.attention_head import AttentionHead, DecoderConfig
from harken.model.chunk_training import ChunkConfig
from harken.model.ctc_head import CtcConfig, CtcHead
from harken.model.head import Graph, Head, Term, encoder_inputs
from harken.model.speller_head import SpellerConfig, SpellerHead
from harken.model.transducer_head import TransducerConfig, TransducerHead
from harken.model.wav2vec2_model import PIECE_SECONDS
from harken.nn.encoder import Encoder, EncoderConfig, EncoderState
from harken.nn.features import SHIFT_MS, FeatureConfig, FilterBank, Waveform
from harken.nn.listener import Listener, ListenerConfig
from harken.nn.masks import Chunking
from harken.nn.normalisation import Normaliser
from harken.nn.pretrained import PretrainedConfig
from harken.nn.stacked import StackedEncoder
from harken.settings import Settings

# Each is built from the section of the recipe with its name, unless that is null.
HEADS = {
    "ctc": CtcHead,
    "decoder": AttentionHead,
    "speller": SpellerHead,
    "transducer": TransducerHead,
}
ENCODERS: dict[type, Callable[..., Encoder | Listener]] = {
    EncoderConfig: Encoder,
    ListenerConfig: Listener,
}


class ModelConfig(Settings):
    features: FeatureConfig = FeatureConfig()
    augment: AugmentConfig = AugmentConfig()
    encoder: Annotated[EncoderConfig | ListenerConfig, Field(discriminator="kind")] = (
        EncoderConfig()
    )
    pretrained: PretrainedConfig | None = None
    """It takes the place of the encoder's front end."""
    chunks: ChunkConfig = ChunkConfig()
    ctc: CtcConfig | None = CtcConfig()
    decoder: DecoderConfig | None = None
    speller: SpellerConfig | None = None
    transducer: TransducerConfig | None = None

    @property
    def is_from_wenet(self) -> bool:
        return isinstance(self.encoder, EncoderConfig) and self.encoder.wenet is not None

    @field_validator("encoder", mode="before")
    @classmethod
    def _default_kind(cls, values: Any) -> Any:
        return {"kind": EncoderConfig().kind} | values if isinstance(values, dict) else values

    @model_validator(mode="after")
    def _check_heads(self) -> Self:
        if all(getattr(self, name) is None for name in HEADS):
            raise ValueError(f"a model needs at least one head: {', '.join(HEADS)}")
        if self.decoder and self.speller:
            raise ValueError("a model has one attention head: set decoder or speller to null")
        if self.pretrained and not isinstance(self.encoder, EncoderConfig):
            raise ValueError("the blocks on a pretrained encoder are conformer or transformer ones")
        if self.features.kind == "waveform" and not self.pretrained:
            raise ValueError("only wav2vec 2.0 takes the waveform; set init")
        return self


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
