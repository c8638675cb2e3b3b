"""From WeNet's options to the model that computes the same, and to its way of decoding."""

from pathlib import Path
from typing import Any

import torch

from harken.errors import HarkenError
from harken.importers.wenet.options import ActivationName, Blocks, Options
from harken.model.config import ModelConfig
from harken.nn.features import SHIFT_MS
from harken.runtime.options import DecodingOptions

SUBSAMPLING = {"conv2d": 4, "conv2d6": 6, "conv2d8": 8}
POSITIONS = {("rel_pos", "rel_selfattn"): "keys", ("abs_pos", "selfattn"): "input"}
# WeNet's server cuts at 20 s. From there on, Harken takes the first short pause.
SEGMENT_MS = 24_000
# As long as any segment can be.
LEFT_CONTEXT_MS = 120_000
SYMBOLS_A_FRAME = 64


def model_config(options: Options, path: Path) -> ModelConfig:
    """A head whose loss had no weight was never trained, and is left out."""
    conf, reverse = options.model_conf, options.model_conf.reverse_weight
    is_transducer = options.model == "transducer" or bool(options.predictor and not options.model)
    transducer = conf.transducer_weight if is_transducer else 0.0
    ctc = (0.0 if is_transducer else 0.5) if conf.ctc_weight is None else conf.ctc_weight
    attention = round(1 - transducer - ctc, 6) if options.decoder else 0
    encoder = options.encoder_conf
    both_ways = options.decoder == "bitransformer" and reverse
    decoder = _blocks(options.decoder_conf, encoder.output_size, "relu") | {
        "weight": attention,
        "reverse_layers": options.decoder_conf.r_num_blocks if both_ways else 0,
        "reverse_weight": reverse,
        "label_smoothing": conf.lsm_weight,
        "absolute_positions": True,
    }
    sections = {
        "features": _features(options, path),
        "encoder": _encoder(options, path),
        "chunks": _chunks(options),
        "ctc": {"weight": ctc} if ctc else None,
        "decoder": decoder if attention > 0 else None,
        "transducer": _transducer(options) if transducer else None,
    }
    return ModelConfig.parse(sections, path)


def decoding_options(options: Options, config: ModelConfig) -> DecodingOptions:
    """Those of WeNet's server, and of its `recognize.py` for the methods that the server lacks."""
    frame_ms = SHIFT_MS * SUBSAMPLING[options.encoder_conf.input_layer]
    chunk_ms = {"dynamic": None, "static": config.chunks.frames * frame_ms, "full": 0}
    return DecodingOptions(
        chunk_ms=chunk_ms[config.chunks.mode],
        left_context_ms=LEFT_CONTEXT_MS,
        max_segment_ms=SEGMENT_MS,
        vad=False,
        beam=10,
        ctc_weight=0.5,
        reverse_weight=0,
        joint_ctc_weight=0,
        max_tokens_per_second=1000 / frame_ms,
        max_symbols=SYMBOLS_A_FRAME,
    )


def _features(options: Options, path: Path) -> dict[str, Any]:
    dataset, oldest = options.dataset_conf, options.collate_conf.feature_extraction_conf
    if dataset.fbank_conf:
        bins, rate = dataset.fbank_conf.num_mel_bins, 16000
    elif oldest:
        bins, rate = oldest.mel_bins, oldest.resample
    else:
        raise HarkenError(f"{path}: dataset_conf.fbank_conf is missing")
    return {
        "kind": "wenet",
        "sample_rate": dataset.resample_conf.resample_rate if dataset.resample_conf else rate,
        "mel_bins": bins,
        "energy_floor": torch.finfo(torch.float32).eps,
        "tail_ms": 0,
    }


def _encoder(options: Options, path: Path) -> dict[str, Any]:
    conf, conformer = options.encoder_conf, options.encoder == "conformer"
    encoding = conf.pos_enc_layer_type or ("rel_pos" if conformer else "abs_pos")
    attention = conf.selfattention_layer_type or ("rel_selfattn" if conformer else "selfattn")
    if (encoding, attention) not in POSITIONS:
        raise HarkenError(
            f"{path}: encoder_conf.pos_enc_layer_type={encoding} is not supported with "
            f"selfattention_layer_type={attention}"
        )
    ahead = conf.cnn_module_kernel // 2 if conformer and not conf.causal else 0
    return _blocks(conf, conf.output_size, "swish" if conformer else "relu") | {
        "kind": options.encoder,
        "kernel": conf.cnn_module_kernel - ahead,
        "taps_ahead": ahead,
        "subsampling": SUBSAMPLING[conf.input_layer],
        "wenet": {
            "positions": POSITIONS[encoding, attention],
            "convolution_norm": conf.cnn_module_norm == "layer_norm",
        },
    }


def _chunks(options: Options) -> dict[str, Any]:
    conf = options.encoder_conf
    if options.encoder == "conformer" and not conf.causal:  # It saw past every chunk's end.
        return {"mode": "full"}
    if conf.use_dynamic_chunk:
        return {"mode": "dynamic"}
    if conf.static_chunk_size > 0:
        return {"mode": "static", "frames": conf.static_chunk_size}
    return {"mode": "full"}


def _transducer(options: Options) -> dict[str, Any]:
    conf, kind = options.predictor_conf, options.predictor or "rnn"
    shared = {
        "weight": options.model_conf.transducer_weight,
        "joiner_width": options.joint_conf.join_dim,
    }
    if kind == "rnn":
        sizes = {"width": conf.hidden_size, "embedding_width": conf.embed_size}
        return shared | sizes | {"predictor": "lstm", "layers": conf.num_layers}
    return shared | {
        "predictor": kind,
        "width": conf.embed_size,
        "context": conf.history_size + 1,
        "activation": _activation(conf.activation or ("relu" if kind == "conv" else "swish")),
    }


def _blocks(conf: Blocks, width: int, activation: ActivationName) -> dict[str, Any]:
    return {
        "layers": conf.num_blocks,
        "width": width,
        "heads": conf.attention_heads,
        "feed_forward": conf.linear_units,
        "feed_forward_bias": True,
        "activation": _activation(conf.activation_type or activation),
        "dropout": conf.dropout_rate,
    }


def _activation(name: ActivationName) -> str:
    return name.replace("swish", "silu")
