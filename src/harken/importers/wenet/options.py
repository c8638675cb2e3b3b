"""WeNet's `train.yaml`, with its defaults. A value that is not listed here cannot be honoured."""

import reprlib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from harken.errors import HarkenError
from harken.storage import read_text

Width = Annotated[int, Field(gt=0, le=2048)]
Layers = Annotated[int, Field(gt=0, le=64)]
Share = Annotated[float, Field(ge=0, le=1)]
ActivationName = Literal["swish", "relu", "gelu"]

# They concern only training, or say what the weights show anyway.
UNUSED = """
attention_dropout_rate positional_dropout_rate self_attention_dropout_rate embed_dropout dropout
src_attention_dropout_rate gradient_checkpointing use_sdpa use_dynamic_left_chunk dither
bias query_bias key_bias value_bias src_query_bias src_key_bias src_value_bias conv_bias mlp_bias
tie_word_embedding n_expert n_expert_activated positionwise_conv_kernel_size hat_activation
enc_output_size pred_output_size length_normalized_loss ignore_id enable_k2 delay_penalty
warmup_steps lm_only_scale am_only_scale attention_weight lfmmi_dir
"""


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", protected_namespaces=())

    @model_validator(mode="before")
    @classmethod
    def _without_unused(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        return {key: value for key, value in values.items() if key not in UNUSED.split()}


class OpenSection(Section):
    """Most of its keys do not touch the model."""

    model_config = ConfigDict(extra="ignore")


class Blocks(Section):
    attention_heads: Layers = 4
    linear_units: int = Field(2048, gt=0, le=16384)
    num_blocks: Layers = 6
    dropout_rate: float = Field(0.1, ge=0, lt=1)
    activation_type: ActivationName | None = None
    normalize_before: Literal[True] = True
    concat_after: Literal[False] = False
    layer_norm_type: Literal["layer_norm"] = "layer_norm"
    norm_eps: float = Field(1e-5, ge=1e-5, le=1e-5)
    mlp_type: Literal["position_wise_feed_forward"] = "position_wise_feed_forward"
    n_kv_head: None = None
    head_dim: None = None


class EncoderConf(Blocks):
    output_size: Width = 256
    input_layer: Literal["conv2d", "conv2d6", "conv2d8"] = "conv2d"
    pos_enc_layer_type: Literal["rel_pos", "abs_pos"] | None = None
    selfattention_layer_type: Literal["rel_selfattn", "selfattn"] | None = None
    static_chunk_size: int = Field(0, le=500)
    use_dynamic_chunk: bool = False
    macaron_style: Literal[True] = True
    use_cnn_module: Literal[True] = True
    cnn_module_kernel: int = Field(15, ge=2, le=65)
    cnn_module_norm: Literal["batch_norm", "layer_norm"] = "batch_norm"
    causal: bool = False
    conv_norm_eps: float = Field(1e-5, ge=1e-5, le=1e-5)
    conv_inner_factor: Literal[2] = 2
    final_norm: Literal[True] = True


class DecoderConf(Blocks):
    r_num_blocks: int = Field(0, ge=0, le=64)
    input_layer: Literal["embed", "abs_pos"] = "embed"
    use_output_layer: Literal[True] = True
    src_attention: Literal[True] = True


class PredictorConf(Section):
    embed_size: Width = 256
    output_size: Width | None = None
    hidden_size: Width = 256
    num_layers: int = Field(1, ge=1, le=3)
    rnn_type: Literal["lstm"] = "lstm"
    n_head: Layers = 1
    history_size: int = Field(2, ge=1, le=63)
    activation: ActivationName | None = None
    layer_norm_epsilon: float = Field(1e-5, ge=1e-5, le=1e-5)


class JointConf(Section):
    join_dim: Width = 512
    prejoin_linear: bool = True
    postjoin_linear: bool = False
    joint_mode: Literal["add"] = "add"
    activation: Literal["tanh"] = "tanh"
    hat_joint: Literal[False] = False
    dropout_rate: float = 0.1


class ModelConf(Section):
    ctc_weight: Share | None = None
    transducer_weight: Share = 1.0
    reverse_weight: float = Field(0.0, ge=0, lt=1)
    lsm_weight: float = Field(0.0, ge=0, lt=1)
    apply_non_blank_embedding: Literal[False] = False


class TokenizerConf(OpenSection):
    symbol_table_path: str | None = None
    bpe_path: str | None = None
    split_with_space: bool = False
    special_tokens: dict[str, int] | None = None


class CtcConf(Section):
    ctc_blank_id: Literal[0] = 0


class Framing(Section):
    frame_length: Literal[25] = 25
    frame_shift: Literal[10] = 10


class FbankConf(Framing):
    num_mel_bins: int = Field(23, ge=16, le=256)
    window_type: Literal["povey"] = "povey"


class ResampleConf(Section):
    resample_rate: int = Field(16000, ge=4000, le=48000)


class DatasetConf(OpenSection):
    feats_type: Literal["fbank"] = "fbank"
    fbank_conf: FbankConf | None = None
    resample_conf: ResampleConf | None = None


class ExtractionConf(Framing):
    feature_type: Literal["fbank"] = "fbank"
    mel_bins: int = Field(ge=16, le=256)
    using_pitch: Literal[False] = False
    resample: int = Field(16000, ge=4000, le=48000)


class CollateConf(OpenSection):
    """Where the features were until August 2021."""

    feature_extraction_conf: ExtractionConf | None = None


class Options(OpenSection):
    """The older layout has no `model`, `tokenizer`, `ctc` or `cmvn`, and a bare `cmvn_file`."""

    model: Literal["asr_model", "k2_model", "transducer"] | None = None
    paraformer: None = None
    encoder: Literal["conformer", "transformer"] = "conformer"
    decoder: Literal["transformer", "bitransformer"] | None = "bitransformer"
    predictor: Literal["rnn", "embedding", "conv"] | None = None
    joint: Literal["transducer_joint"] = "transducer_joint"
    tokenizer: Literal["char", "bpe"] | None = None
    ctc: Literal["ctc"] = "ctc"
    cmvn: Literal["global_cmvn"] | None = None
    cmvn_file: str | None = None
    raw_wav: Literal[True] = True
    output_dim: int | None = None
    encoder_conf: EncoderConf
    decoder_conf: DecoderConf = DecoderConf()
    predictor_conf: PredictorConf = PredictorConf()
    joint_conf: JointConf = JointConf()
    model_conf: ModelConf = ModelConf()
    tokenizer_conf: TokenizerConf = TokenizerConf()
    ctc_conf: CtcConf = CtcConf()
    dataset_conf: DatasetConf = DatasetConf()
    collate_conf: CollateConf = CollateConf()

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls.model_validate(yaml.safe_load(read_text(path)))
        except ValidationError as error:
            raise HarkenError(f"{path}: {_refusal(error)}") from None
        except (yaml.YAMLError, ValueError, RecursionError) as error:
            raise HarkenError(f"{path}: not plain YAML: {' '.join(str(error).split())}") from None


def _refusal(error: ValidationError) -> str:
    problem = error.errors()[0]
    if not (key := ".".join(map(str, problem["loc"]))):
        return "it holds no settings"
    if problem["type"] == "missing":
        return f"{key} is missing"
    wanted = problem["msg"].replace("Input should", "; it must")
    known = wanted.startswith(";") and problem["type"] != "none_required"
    return f"{key}={reprlib.repr(problem['input'])} is not supported{wanted if known else ''}"
