"""Whisper, from a checkpoint of the `transformers` library."""

from typing import Any

import torch

from harken.errors import HarkenError
from harken.importers.checkpoint import Checkpoint
from harken.importers.layers import Weights
from harken.model.whisper_model import WhisperModel
from harken.nn.pretrained import PretrainedConfig, PretrainedEncoder
from harken.nn.whisper_decoder import WhisperShape
from harken.nn.whisper_front import POSITIONS, WhisperFront
from harken.text.units import BOUNDARY, SPECIAL_SYMBOLS, Units

# Whisper's own floor lies 80 dB below each file's loudest moment, which a stream cannot know.
STREAMING_FLOOR = 1e-7
SUPPRESSED = -1e4


def sections(checkpoint: Checkpoint) -> dict[str, dict[str, Any]]:
    checkpoint.refuse_unless({"activation_function": "gelu", "max_source_positions": POSITIONS})
    config = checkpoint.config
    features = {"kind": "whisper", "sample_rate": 16000, "mel_bins": config["num_mel_bins"]}
    return {
        "features": features | {"normalise": "global", "energy_floor": STREAMING_FLOOR},
        "pretrained": {
            "kind": "whisper",
            "width": config["d_model"],
            "heads": config["encoder_attention_heads"],
            "feed_forward": config["encoder_ffn_dim"],
            "layers": config["encoder_layers"],
        },
    }


def load_encoder(encoder: PretrainedEncoder, weights: Weights) -> None:
    weights, front = weights.under("model.encoder"), encoder.front
    assert isinstance(front, WhisperFront)
    weights.fill(front.first, "conv1")
    weights.fill(front.second, "conv2")
    front.positions.copy_(weights["embed_positions.weight"])
    for index, block in enumerate(encoder.layers):
        layer = weights.under(f"layers.{index}")
        layer.fill_attention(block.attention, "self_attn", "self_attn_layer_norm")
        layer.fill_feed_forward(block.feed_forward, "final_layer_norm", "fc1", "fc2")


def load_whole(checkpoint: Checkpoint, weights: Weights) -> tuple[WhisperModel, Units]:
    """Its text tokens become units, and its others the prompt, which the search never sees."""
    config = checkpoint.config
    generation = config | checkpoint.json("generation_config.json", required=False)
    tokens, special = _vocabulary(checkpoint)
    languages = [name[2:-2] for name in special if name[2:-2].isalpha() and len(name) <= 7]
    # An English-only model has the languages' tokens, but was never prompted with them.
    multilingual = generation.get("is_multilingual", len(tokens) > 50256)
    layers, heads = config["decoder_layers"], config["decoder_attention_heads"]
    later_heads = [(layer, head) for layer in range(layers // 2, layers) for head in range(heads)]
    # A distilled model may still list the heads of its teacher, which has more layers.
    listed = generation.get("alignment_heads") or ()
    fit = listed and all(layer < layers and head < heads for layer, head in listed)
    shape = WhisperShape(
        encoder=PretrainedConfig(**sections(checkpoint)["pretrained"]),
        mel_bins=config["num_mel_bins"],
        layers=layers,
        heads=heads,
        feed_forward=config["decoder_ffn_dim"],
        positions=config["max_target_positions"],
        units=len(SPECIAL_SYMBOLS) + len(tokens),
        languages=tuple(languages) if multilingual else (),
        alignment_heads=listed if fit else later_heads,
    )
    model = WhisperModel(shape).requires_grad_(False)
    load_encoder(model.encoder, weights)
    weights.fill(model.norm, "model.encoder.layer_norm")

    decoder, theirs = model.decoder, weights.under("model.decoder")
    for index, block in enumerate(decoder.layers):
        layer = theirs.under(f"layers.{index}")
        layer.fill_attention(block.attention, "self_attn", "self_attn_layer_norm")
        layer.fill_attention(block.cross_attention, "encoder_attn", "encoder_attn_layer_norm")
        layer.fill_feed_forward(block.feed_forward, "final_layer_norm", "fc1", "fc2")
    theirs.fill(decoder.norm, "layer_norm")
    decoder.positions.weight.copy_(theirs["embed_positions.weight"])

    table = theirs["embed_tokens.weight"]
    output = table if config.get("tie_word_embeddings", True) else weights["proj_out.weight"]

    def rows(*names: str) -> torch.Tensor:
        return table[[special[f"<|{name}|>"] for name in names]]

    # The search starts from BOUNDARY and ends with it, so it stands for two tokens.
    first, end = len(SPECIAL_SYMBOLS), len(tokens)
    decoder.embedding.weight.copy_(torch.cat([rows(*first * ["notimestamps"]), table[:end]]))
    decoder.output.weight.copy_(torch.cat([output[first * [end]], output[:end]]))
    decoder.start.copy_(rows("startoftranscript", "transcribe"))
    decoder.languages.copy_(rows(*shape.languages))
    decoder.output.bias.zero_()[:BOUNDARY] = SUPPRESSED
    for bias, key in (
        (decoder.output.bias, "suppress_tokens"),
        (decoder.first_bias, "begin_suppress_tokens"),
    ):
        for token in generation.get(key) or ():
            if 0 <= token <= end:
                bias[BOUNDARY if token == end else first + token] = SUPPRESSED
    return model, Units(kind="bytes", symbols=(*SPECIAL_SYMBOLS, *tokens))


def _vocabulary(checkpoint: Checkpoint) -> tuple[list[str], dict[str, int]]:
    """The text tokens' bytes, as Latin-1 and in order, and the other tokens' ids."""
    if whole := checkpoint.json("tokenizer.json", required=False):
        ids = whole["model"]["vocab"] | {t["content"]: t["id"] for t in whole["added_tokens"]}
    else:
        ids = checkpoint.json("vocab.json") | checkpoint.json("added_tokens.json")
    # GPT-2's files keep the bytes that print, and give the others the characters from U+0100 on.
    hidden = [byte for byte in range(256) if not chr(byte).isprintable() or byte == ord(" ")]
    to_bytes = {256 + place: byte for place, byte in enumerate(hidden)}
    end = ids["<|endoftext|>"]
    tokens = [name.translate(to_bytes) for name in sorted(ids, key=ids.get) if ids[name] < end]
    if len(tokens) != end:
        raise HarkenError(f"{checkpoint.name}: its vocabulary has gaps")
    return tokens, {name: number for name, number in ids.items() if number >= end}
