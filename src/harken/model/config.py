"""The parts that a model can have. A new encoder or head is one line here."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, Self, Union, get_args

from pydantic import Field, field_validator, model_validator

from harken.data.augment import AugmentConfig
from harken.model.attention_head import AttentionHead, DecoderConfig
from harken.model.chunk_training import ChunkConfig
from harken.model.ctc_head import CtcConfig, CtcHead
from harken.model.head import Head
from harken.model.speller_head import SpellerConfig, SpellerHead
from harken.model.transducer_head import TransducerConfig, TransducerHead
from harken.nn.encoder import Encoder, EncoderConfig
from harken.nn.features import FeatureConfig
from harken.nn.listener import Listener, ListenerConfig
from harken.nn.pretrained import PretrainedConfig
from harken.settings import Settings

# A recipe's `encoder.kind` picks the config, which its encoder takes with the features' width.
ENCODERS: dict[type[Settings], Callable[..., Any]] = {
    EncoderConfig: Encoder,
    ListenerConfig: Listener,
}
ENCODER_KINDS = {
    kind: config for config in ENCODERS for kind in get_args(config.model_fields["kind"].annotation)
}
if TYPE_CHECKING:
    AnyEncoderConfig = EncoderConfig | ListenerConfig
else:
    AnyEncoderConfig = Union[*ENCODERS]


class ModelConfig(Settings):
    features: FeatureConfig = FeatureConfig()
    augment: AugmentConfig = AugmentConfig()
    encoder: Annotated[AnyEncoderConfig, Field(discriminator="kind")] = EncoderConfig()
    pretrained: PretrainedConfig | None = None
    """It takes the place of the encoder's front end."""
    chunks: ChunkConfig = ChunkConfig()
    # Each head is built from its section, unless that is null.
    ctc: Annotated[CtcConfig | None, CtcHead] = CtcConfig()
    decoder: Annotated[DecoderConfig | None, AttentionHead] = None
    speller: Annotated[SpellerConfig | None, SpellerHead] = None
    transducer: Annotated[TransducerConfig | None, TransducerHead] = None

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


HEADS: dict[str, Callable[..., Head]] = {
    name: head
    for name, field in ModelConfig.model_fields.items()
    for head in field.metadata
    if isinstance(head, type) and issubclass(head, Head)
}
