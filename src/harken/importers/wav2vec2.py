"""wav2vec 2.0, from a checkpoint of the `transformers` library."""

import string
from typing import Any

from harken.errors import HarkenError
from harken.importers.checkpoint import Checkpoint
from harken.importers.layers import Weights
from harken.model.wav2vec2_model import Wav2Vec2Model
from harken.nn.pretrained import PretrainedConfig, PretrainedEncoder
from harken.nn.wav2vec2_front import Wav2Vec2Front
from harken.text.language import OTHER
from harken.text.normaliser import TextNormaliser
from harken.text.units import SPECIAL_SYMBOLS, WORD_START, Units

SUPPORTED = {
    "hidden_act": "gelu",
    "feat_extract_activation": "gelu",
    "layer_norm_eps": 1e-5,
    "add_adapter": False,
    "adapter_attn_dim": None,
}
NEVER = -1e4


def sections(checkpoint: Checkpoint) -> dict[str, dict[str, Any]]:
    checkpoint.refuse_unless(SUPPORTED)
    config, inputs = checkpoint.config, checkpoint.json("preprocessor_config.json", required=False)
    inputs = inputs or checkpoint.json("processor_config.json")["feature_extractor"]
    return {
        "features": {
            "kind": "waveform",
            "sample_rate": inputs["sampling_rate"],
            "normalise": "global",
        },
        "pretrained": {
            "kind": "wav2vec2",
            "width": config["hidden_size"],
            "heads": config["num_attention_heads"],
            "feed_forward": config["intermediate_size"],
            "layers": config["num_hidden_layers"],
            "norm_first": config["do_stable_layer_norm"],
            "waveform": {
                "channels": config["conv_dim"],
                "kernels": config["conv_kernel"],
                "strides": config["conv_stride"],
                "norm": "time" if config["feat_extract_norm"] == "group" else "channels",
                "standardises": inputs.get("do_normalize", True),
                "position_kernel": config["num_conv_pos_embeddings"],
                "position_groups": config["num_conv_pos_embedding_groups"],
            },
        },
    }


def load_encoder(encoder: PretrainedEncoder, weights: Weights) -> None:
    weights, front = _base_model(weights), encoder.front
    assert isinstance(front, Wav2Vec2Front)
    for layers, name in ((front.convolutions, "conv"), (front.norms, "layer_norm")):
        for index, layer in enumerate(layers):
            weights.fill(layer, f"feature_extractor.conv_layers.{index}.{name}")
    weights.fill(front.norm, "feature_projection.layer_norm")
    weights.fill(front.project, "feature_projection.projection")
    weights = weights.under("encoder")
    positions = weights.under("pos_conv_embed.conv")
    stem = "weight_" if "weight_g" in positions else "parametrizations.weight.original"
    size, direction = (positions[stem + end] for end in ("gv" if stem == "weight_" else "01"))
    weight = size * direction / direction.norm(dim=(0, 1), keepdim=True)
    front.positions.load_state_dict({"weight": weight, "bias": positions["bias"]})
    norms = _norms_in_order(encoder)
    for index, block in enumerate(encoder.layers):
        name, dense = f"layers.{index}", f"layers.{index}.feed_forward"
        weights.fill_attention(block.attention, f"{name}.attention", norms[2 * index])
        weights.fill_feed_forward(
            block.feed_forward,
            norms[2 * index + 1],
            f"{dense}.intermediate_dense",
            f"{dense}.output_dense",
        )


def load_whole(checkpoint: Checkpoint, weights: Weights) -> tuple[Wav2Vec2Model, Units]:
    if "lm_head.weight" not in weights:
        raise HarkenError(f"{checkpoint.name}: it has no CTC head; train one on it, with init=")
    tokenizer, rows = checkpoint.json("tokenizer_config.json", False), weights["lm_head.weight"]
    # The tokenizer adds the markers that vocab.json lacks, whether the head has them or not.
    listed = checkpoint.json("added_tokens.json", False) | checkpoint.json("vocab.json")
    ids = {name: row for name, row in listed.items() if row < len(rows)}

    def token(role: str, default: str) -> str:
        value = tokenizer.get(f"{role}_token") or default
        return str(value["content"] if isinstance(value, dict) else value)

    special = [token("pad", "<pad>"), token("unk", "<unk>"), token("eos", "</s>")]
    spelling = [name for name in ids if name not in (*special, token("bos", "<s>"))]
    symbols = [
        WORD_START if name in (token("word_delimiter", "|"), " ") else name for name in spelling
    ]
    found = sections(checkpoint)
    model = Wav2Vec2Model(
        PretrainedConfig(**found["pretrained"]),
        found["features"]["sample_rate"],
        len(special) + len(symbols),
    ).requires_grad_(False)
    load_encoder(model.encoder, weights)
    _base_model(weights).fill(model.norm, f"encoder.{_norms_in_order(model.encoder)[-1]}")
    for unit, name in enumerate([*special, *spelling]):
        row = ids[special[0]] if unit == 0 else ids.get(name)
        model.ctc.output.weight[unit] = 0 if row is None else rows[row]
        model.ctc.output.bias[unit] = NEVER if row is None else weights["lm_head.bias"][row]

    letters = "".join(symbols).replace(WORD_START, "")
    english = set(letters.lower()) == {*string.ascii_lowercase, "'"}
    case = "upper" if letters.isupper() else "lower" if letters == letters.lower() else "keep"
    normaliser = TextNormaliser(language="en" if english else OTHER, case=case)
    return model, Units(kind="char", symbols=(*SPECIAL_SYMBOLS, *symbols), normaliser=normaliser)


def _base_model(weights: Weights) -> Weights:
    return weights if "encoder.layer_norm.weight" in weights else weights.under("wav2vec2")


def _norms_in_order(encoder: PretrainedEncoder) -> list[str]:
    """One before each branch, and one after the last."""
    names = ("layer_norm", "final_layer_norm")
    inner = [f"layers.{index}.{name}" for index in range(len(encoder.layers)) for name in names]
    return [*inner, "layer_norm"] if encoder.norm_first else ["layer_norm", *inner]
