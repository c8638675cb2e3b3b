"""The English model that comes with Harken."""

import json
import os
import subprocess
import sys

import pytest
from media import write_audio

import harken
from harken.bundle import BUNDLED, BUNDLED_LM
from harken.corpora import read_split
from harken.evaluation import evaluate
from harken.model.run import Run
from harken.model.torch_backend import TorchBackend
from harken.runtime.options import DecodingOptions
from harken.runtime.recognizer import Recognizer
from harken.training.recipe import load_recipe


def test_it_is_within_its_sizes():
    sizes = {file: file.stat().st_size for file in BUNDLED.iterdir()}
    assert sizes.pop(BUNDLED_LM) <= 6e6 and sum(sizes.values()) <= 26e6


def test_it_is_the_default_and_hears_voices_that_are_new_to_it(cli, speech, tmp_path):
    samples, text = speech[0]
    write_audio(tmp_path / "a.wav", samples, 16000)
    status, lines, _ = cli("transcribe", tmp_path / "a.wav", "--format", "json", "--threads", "1")
    assert status == 0 and json.loads(lines[0])["text"] == text


@pytest.mark.parametrize(("chunk_ms", "most"), [(0, 14), (640, 20)])
def test_its_error_rate_on_read_speech(public_data, chunk_ms, most):
    utterances = read_split(public_data / "librispeech-sample", "dev")
    assert evaluate(harken.load(chunk_ms=chunk_ms, threads=1), utterances).counts.wer < most


def test_training_can_start_from_it(speech):
    run, samples = Run.load(load_recipe("finetune", ["init=bundled"]).init), speech[0][0]
    options = DecodingOptions(method="ctc-greedy", threads=1)
    ours, exported = Recognizer(TorchBackend(run), options), harken.load(options=options)
    assert ours.transcribe(samples, 16000).text == exported.transcribe(samples, 16000).text != ""


def test_its_n_gram_is_there_for_other_models_by_name():
    assert DecodingOptions(lm="bundled").lm == str(BUNDLED_LM)


@pytest.mark.parametrize(
    ("given", "penalty"),
    [({}, 2), ({"lm": "none"}, 0), ({"method": "ctc-greedy"}, 0), ({"blank_penalty": 1}, 1)],
)
def test_a_blank_penalty_that_offsets_a_models_own_n_gram_goes_with_it(given, penalty):
    own = {"lm": "words.lm", "blank_penalty": 2}
    assert DecodingOptions(**given).over(own).blank_penalty == penalty


def test_transcribing_keeps_no_record_for_anyone_else(speech, tmp_path):
    write_audio(tmp_path / "a.wav", speech[0][0], 16000)
    (home := tmp_path / "home").mkdir()
    environment = {name: os.environ[name] for name in ("PATH", "SYSTEMROOT") if name in os.environ}
    environment |= dict.fromkeys(("HOME", "XDG_CACHE_HOME", "LOCALAPPDATA", "TMPDIR"), str(home))
    command = [sys.executable, "-m", "harken", "transcribe", tmp_path / "a.wav"]
    assert subprocess.check_output(command, env=environment, text=True).strip() == speech[0][1]
    assert not list(home.iterdir())


def test_a_word_shorter_than_the_look_ahead_is_heard(speech):
    recognizer = harken.load(threads=1, vad=False)
    window = recognizer.backend.spec.encoder.window
    clips = [
        (samples[round(word.start * 16000) :][: window - 1], word.word)
        for samples, _ in speech
        for word in recognizer.transcribe(samples, 16000).words
        if word.end - word.start <= window / 16000
    ]
    right = [recognizer.transcribe(clip, 16000).text == word for clip, word in clips]
    assert sum(right) >= 3  # Of 23, most of which are cut out of running speech.
