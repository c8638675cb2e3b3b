"""Tiny Whisper and wav2vec 2.0 models with random weights, saved by the `transformers` library."""

import json

import torch
import transformers
from transformers.convert_slow_tokenizer import bytes_to_unicode

LANGUAGES = ("en", "de", "zh")
MERGED = [b" t", b"he", b" the", "\u4e2d".encode()[:2], "\u4e2d".encode()]
CONTROLS = ("translate", "transcribe", "nospeech", "notimestamps")


def _roughened(model_type, config):
    """Fresh norms and biases are ones and zeros, which would hide a mix-up."""
    torch.manual_seed(0)
    model = model_type(config)
    for weight in model.parameters():
        size = 0.1 if weight.ndim == 1 else weight[0].numel() ** -0.5
        weight.data += size * torch.randn_like(weight)
    return model.eval().requires_grad_(False)


def save_whisper(folder, multilingual=True, tied=True):
    names = bytes_to_unicode()
    text = ["".join(names[byte] for byte in run) for run in [*([b] for b in names), *MERGED]]
    special = [f"<|{name}|>" for name in ("endoftext", "startoftranscript", *LANGUAGES, *CONTROLS)]
    ids = {name: number for number, name in enumerate([*text, *special])}
    end = len(text)
    ends = {"pad_token_id": end, "bos_token_id": end, "eos_token_id": end}
    ends |= {"decoder_start_token_id": end + 1}
    sizes = {"layers": 2, "attention_heads": 2, "ffn_dim": 64}
    config = transformers.WhisperConfig(
        vocab_size=len(ids),
        d_model=32,
        max_target_positions=24,
        tie_word_embeddings=tied,
        **{f"{side}_{key}": size for side in ("encoder", "decoder") for key, size in sizes.items()},
        **ends,
    )
    model = _roughened(transformers.WhisperForConditionalGeneration, config)
    for layer in model.model.decoder.layers:  # So that the prompt has a say in the text.
        layer.self_attn.out_proj.weight *= 4
    tasks = {
        "lang_to_id": {f"<|{code}|>": ids[f"<|{code}|>"] for code in LANGUAGES},
        "task_to_id": {task: ids[f"<|{task}|>"] for task in CONTROLS[:2]},
    }
    model.generation_config = transformers.GenerationConfig(
        max_length=24,
        is_multilingual=multilingual,
        no_timestamps_token_id=ids["<|notimestamps|>"],
        # Bytes that are no letter alone would spell no word, and a segment without one is dropped.
        suppress_tokens=[*range(0, end, 3), *range(94, 256), *range(end + 1, len(ids))],
        begin_suppress_tokens=[*range(1, end, 3), end],
        **(tasks if multilingual else {}),
        **ends,
    )
    model.save_pretrained(folder)
    _write(folder / "vocab.json", {name: ids[name] for name in text})
    _write(folder / "added_tokens.json", {name: ids[name] for name in special})
    return model


def save_wav2vec2(folder, large=False):
    """The large models norm each convolution over its channels, and norm before each branch."""
    config = transformers.Wav2Vec2Config(
        vocab_size=8,
        pad_token_id=7,
        hidden_size=32,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=64,
        conv_dim=7 * [24],
        conv_bias=large,
        feat_extract_norm="layer" if large else "group",
        do_stable_layer_norm=large,
        num_conv_pos_embeddings=16,
        num_conv_pos_embedding_groups=4,
    )
    model = _roughened(transformers.Wav2Vec2ForCTC, config)
    model.save_pretrained(folder)
    _write(folder / "vocab.json", {name: n for n, name in enumerate([*"AB|CDE", "[UNK]", "[PAD]"])})
    _write(folder / "tokenizer_config.json", {"pad_token": "[PAD]", "unk_token": "[UNK]"})
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(folder)
    return model


def _write(path, values):
    path.write_text(json.dumps(values), encoding="utf-8")
