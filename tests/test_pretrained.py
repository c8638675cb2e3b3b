"""Whisper and wav2vec 2.0, against the `transformers` library."""

import itertools
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from huggingface_hub.errors import LocalEntryNotFoundError
from media import tone, write_audio
from pretrained_models import save_wav2vec2, save_whisper

import harken
from harken.errors import HarkenError
from harken.export.exporter import write_both
from harken.importers.pretrained import load_pretrained
from harken.model.torch_backend import TorchBackend
from harken.pretrained import converted_folder, is_pretrained
from harken.runtime.aligner import encode_whole
from harken.runtime.encoding import EncoderInput, encode, full_context
from harken.runtime.options import DecodingOptions
from harken.runtime.recognizer import Recognizer
from harken.runtime.words import words_of
from harken.search.base import Token

RATE = 16000


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr("harken.pretrained.user_cache_path", lambda *_, **__: tmp_path / "cache")


@pytest.fixture(scope="module")
def whisper(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whisper")
    return folder, save_whisper(folder)


def whisper_features(samples):
    extractor = transformers.WhisperFeatureExtractor()
    return extractor(samples, sampling_rate=RATE, return_tensors="pt").input_features


def their_units(model, samples, **options):
    tokens = model.generate(whisper_features(samples), **options)[0].tolist()
    return [token + 3 for token in tokens if token < model.config.eos_token_id]


def our_units(backend, speech, **options):
    recognizer = Recognizer(backend, DecodingOptions(vad=False, **options))
    results = recognizer.transcribe_many((samples, RATE) for samples, _ in speech)
    return [[token.unit for token in result.tokens] for result in results]


def test_exported_whisper_gives_the_librarys_frames_and_tokens(whisper, speech, tmp_path):
    folder, model = whisper
    exported = write_both(load_pretrained(folder), tmp_path)
    backend, samples = harken.load(exported["fp32"]).backend, speech[0][0]
    expected = model.model.encoder(whisper_features(samples)).last_hidden_state[0].numpy()
    np.testing.assert_allclose(encode_whole(backend, samples), expected, atol=1e-3)
    quantised = encode_whole(harken.load(exported["int8"]).backend, samples)
    assert np.linalg.norm(quantised - expected) < 0.05 * np.linalg.norm(expected)
    heard = {}
    for language in (None, "en", "de"):
        heard[language] = our_units(backend, speech[:3], language=language)
        theirs = [
            their_units(model, s, language=language, task="transcribe") for s, _ in speech[:3]
        ]
        assert heard[language] == theirs and all(theirs)
    assert heard["en"] != heard["de"]


def test_an_english_only_whisper_has_a_shorter_prompt(speech, tmp_path):
    model = save_whisper(tmp_path, multilingual=False)
    backend = TorchBackend(load_pretrained(tmp_path))
    assert our_units(backend, speech[:1])[0][:15] == their_units(model, speech[0][0])[:15]
    with pytest.raises(HarkenError, match="this model knows en, not de"):
        our_units(backend, [], language="de")


def change_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_bytes()) | changes), encoding="utf-8")


def test_a_whisper_with_its_own_output_layer_and_its_teachers_heads(speech, tmp_path):
    model = save_whisper(tmp_path, tied=False)
    change_json(tmp_path / "generation_config.json", alignment_heads=[[0, 1], [25, 6]])
    (ours,) = our_units(TorchBackend(load_pretrained(tmp_path)), speech[:1], language="en")
    assert ours == their_units(model, speech[0][0], language="en", task="transcribe") != []


def test_long_audio_is_cut_at_pauses_into_pieces_that_whisper_can_take(whisper):
    backend = TorchBackend(load_pretrained(whisper[0]))
    pause = np.zeros(RATE // 2, np.float32)
    parts = [tone(RATE, 23), pause, tone(RATE, 27, 900), pause, tone(RATE, 12, 200)]
    source, ends = EncoderInput(backend.spec.encoder), []
    source.append(np.concatenate(parts))
    while source.frames:
        encode(backend, [source], full_context(backend.spec, 0))
        ends.append(source.seen * backend.spec.encoder.frame_seconds)
    assert ends == pytest.approx([23.25, 50.75, 63], abs=0.15)
    recognizer = Recognizer(backend, DecodingOptions(vad=False))
    tokens = recognizer.transcribe(np.concatenate(parts), RATE).tokens
    assert len(tokens) == 3 * 20
    for piece, (start, end) in enumerate(itertools.pairwise([0, *ends])):
        assert all(start <= 0.02 * t.frame + 1e-6 < end for t in tokens[20 * piece :][:20])


def test_whisper_is_not_asked_about_silence_or_noise(whisper, speech):
    recognizer = Recognizer(TorchBackend(load_pretrained(whisper[0])))
    noise = np.random.default_rng(0).normal(0, 0.02, 31 * RATE).astype(np.float32)
    assert recognizer.transcribe(0 * noise[:RATE], RATE).text == ""
    tokens = recognizer.transcribe(np.concatenate([noise, speech[0][0]]), RATE).tokens
    assert len(tokens) == 20 and tokens[0].frame >= 1000


def test_byte_units_join_into_characters(whisper):
    units = load_pretrained(whisper[0]).units
    ids = units.encode("the \u4e2d\u6587 \u00e9")
    assert [units.symbols[unit] for unit in ids[:3]] == [" the", " ", "\xe4\xb8\xad"]
    assert len(ids) == 9 and units.decode(ids) == "the \u4e2d\u6587 \u00e9"
    tokens = [Token(u, n, 1) for n, u in enumerate(ids)]
    words = [(word.word, int(word.end)) for word in words_of(tokens, units, 1, 9)]
    assert words == [("the", 1), ("\u4e2d", 3), ("\u6587", 6), ("\u00e9", 9)]


def wav2vec2_outputs(model, samples):
    inputs = transformers.Wav2Vec2FeatureExtractor()(
        samples, sampling_rate=RATE, return_tensors="pt"
    )
    frames = model.wav2vec2(inputs.input_values).last_hidden_state[0]
    best = [unit for unit, _ in itertools.groupby(model.lm_head(frames).argmax(1).tolist())]
    return frames.numpy(), " ".join("".join([*"AB CDE", "", ""][unit] for unit in best).split())


@pytest.mark.parametrize("large", [False, True])
def test_wav2vec2_gives_the_librarys_frames_and_text_whatever_its_batch(large, speech, tmp_path):
    model = save_wav2vec2(tmp_path, large)
    backend = TorchBackend(load_pretrained(tmp_path))
    if not large:
        backend = harken.load(write_both(load_pretrained(tmp_path), tmp_path)["fp32"]).backend
    frames, text = wav2vec2_outputs(model, speech[0][0])
    assert Recognizer(backend).transcribe(speech[0][0], RATE).text == text != ""
    size, zeros = len(speech[0][0]), np.zeros(2, np.int64)
    batch = np.random.default_rng(0).normal(0.3, 0.5, (2, 2 * size)).astype(np.float32)
    batch[0, :size] = speech[0][0]
    ours, lengths = backend.run(
        "encoder", batch, np.array([size, 2 * size]), np.array(1), np.array(1), zeros, zeros
    )
    np.testing.assert_allclose(ours[0, : lengths[0]], frames, atol=1e-3)


def test_wav2vec2s_added_tokens_count_where_its_head_has_them(speech, tmp_path):
    _, text = wav2vec2_outputs(save_wav2vec2(tmp_path), speech[0][0])
    letters = {name: row for row, name in enumerate("AB|CDE")}
    (tmp_path / "vocab.json").write_text(json.dumps(letters | {"</s>": 9}), encoding="utf-8")
    (tmp_path / "added_tokens.json").write_bytes(b'{"[UNK]": 6, "[PAD]": 7, "<s>": 8}')
    recognizer = Recognizer(TorchBackend(load_pretrained(tmp_path)))
    assert recognizer.transcribe(speech[0][0], RATE).text == text


def test_a_missing_part_or_a_broken_download_is_named(tmp_path, monkeypatch):
    save_wav2vec2(tmp_path)
    (tmp_path / "model.safetensors").rename(tmp_path / "1.safetensors")
    index = {"weight_map": {"a": "1.safetensors", "b": "2.safetensors"}}
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps(index), encoding="utf-8")
    with pytest.raises(HarkenError, match=r"it has no 2\.safetensors$"):
        load_pretrained(tmp_path)

    def download(name, file):
        if file == "config.json":
            return tmp_path / file
        raise failure

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    for failure, message in (  # noqa: B007
        (LocalEntryNotFoundError(""), "or the hub cannot be reached"),
        (Exception("connection closed"), "downloading .* failed .*connection closed"),
    ):
        with pytest.raises(HarkenError, match=message):
            load_pretrained(Path("someone/model"))


def test_a_model_is_converted_once_and_then_needs_no_pytorch(cli, speech, tmp_path):
    folder = tmp_path / "model"
    model = save_wav2vec2(folder)
    (folder / "model.safetensors").unlink()
    torch.save(model.state_dict(), folder / "pytorch_model.bin")
    wav = write_audio(tmp_path / "a.wav", speech[0][0], RATE)
    status, text, errors = cli("transcribe", wav, "--model", folder)
    assert status == 0 and errors[0].startswith("converting") and text[0]
    assert cli("transcribe", wav, "--model", folder) == (0, text, [])
    assert "offline only" in cli("transcribe", wav, "--model", folder, "--chunk-ms", 640)[2][0]
    program = f"""import sys, pathlib, harken, harken.pretrained
sys.modules["torch"] = sys.modules["huggingface_hub"] = None
harken.pretrained.user_cache_path = lambda *_, **__: pathlib.Path({str(tmp_path / "cache")!r})
print(harken.load({str(folder)!r}).transcribe({str(wav)!r}).text)"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).splitlines() == text
    before = converted_folder(folder)
    (folder / "vocab.json").write_text("{}", encoding="utf-8")
    assert converted_folder(folder) != before


def test_only_what_cannot_be_a_local_folder_is_a_name_on_the_hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("models").mkdir()
    names = ["openai/whisper-base", "models/mine", "mine", "models", "a/b/c", "../b", "/a/b"]
    assert [is_pretrained(Path(name)) for name in names] == [True, *6 * [False]]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "bert"}, "its model_type is bert, not whisper or wav2vec2"),
        ({"add_adapter": True}, "add_adapter=True is not supported"),
        ({"num_hidden_layers": 3}, "layers.2.* is missing from its files"),
        ({"hidden_size": "wide"}, r"one of its files is damaged \('width': Input should be"),
        ({"intermediate_size": 32}, "its weights do not fit its config.json"),
    ],
)
def test_a_model_that_cannot_be_converted_is_refused_by_name(changes, message, tmp_path):
    save_wav2vec2(tmp_path / "model")
    change_json(tmp_path / "model/config.json", **changes)
    with pytest.raises(HarkenError, match=message):
        harken.load(tmp_path / "model")
    assert not converted_folder(tmp_path / "model").exists()
