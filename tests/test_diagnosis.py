"""Each diagnosis fires on a run that is broken on purpose, and none on a sound one."""

from dataclasses import replace

import pytest
import torch
from runs import json_lines, tiny
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from harken.cli.demo import CORPUS
from harken.data.dataset import SpeechDataset
from harken.manifest import read_manifest, write_manifest
from harken.model.speech_model import SpeechModel
from harken.nn import attention
from harken.training.diagnosis import exploding_gradients, too_large
from harken.training.recipe import load_recipe
from harken.training.train import train

CLEAN = "augment={speeds: [1], equaliser_db: 0, frequency_masks: 0, time_masks_per_second: 0}"


@pytest.fixture
def warnings_of(utterances, tmp_path, caplog):
    def run(*changes, training=utterances, validation=utterances):
        write_manifest(tmp_path / "train", training)
        write_manifest(tmp_path / "dev", validation)
        recipe = tiny("train.max_steps=1", "train.validations=1", "train.average=1", *changes)
        train(recipe, tmp_path / "train", tmp_path / "dev", tmp_path / "run")
        return "\n".join(r.message for r in caplog.records if r.levelname == "WARNING")

    return run


def test_blank_collapse(warnings_of):
    # Long enough to learn that most frames are blank, and no longer.
    assert "blank collapse" in warnings_of("train.max_steps=30", "train.optimizer=adamw")


def test_a_flat_loss_and_attention_that_never_turns_diagonal(warnings_of):
    said = warnings_of(
        "train.max_steps=12",
        "train.validations=3",
        "train.learning_rate=1e-8",
        "train.batch_seconds=60",
    )
    assert "flat loss" in said and "attention has not turned diagonal" in said


def test_attention_that_locks_onto_one_frame(warnings_of, monkeypatch):
    forward = attention.CrossAttention.forward

    def drawn_to_the_first_frame(layer, x, keys, values, bias):
        return forward(layer, x, keys, values, bias + 9 * (torch.arange(keys.shape[2]) == 0))

    monkeypatch.setattr(attention.CrossAttention, "forward", drawn_to_the_first_frame)
    assert "attention locks onto one frame" in warnings_of()


def test_a_non_finite_loss_names_its_utterance(warnings_of, utterances, monkeypatch):
    read = SpeechDataset._audio
    monkeypatch.setattr(
        SpeechDataset,
        "_audio",
        lambda own, clip, speed: read(own, clip, 1) * (1e30 if clip == utterances[4].clip else 1),
    )
    said = warnings_of("train.max_steps=4", validation=utterances[5:] + utterances[:4])
    assert f"non-finite loss, so a step was skipped: {utterances[4].key};" in said


def test_exploding_gradients(warnings_of):
    changes = "train.max_steps=40", "train.learning_rate=20", "train.optimizer=adamw"
    assert "exploding gradients" in warnings_of(*changes, "train.weight_decay=0")


def test_a_slow_rise_of_the_gradient_counts_and_a_short_burst_does_not():
    assert "rose from 12.1 to 340" in exploding_gradients([10 * 1.1**n for n in range(40)], 5)
    assert exploding_gradients(38 * [10.0] + 2 * [1e4], 5) is None


def test_overfitting(warnings_of):
    others = read_manifest(CORPUS / "train.jsonl")[-8:]
    said = warnings_of(
        CLEAN,
        "train.max_steps=240",
        "train.validations=8",
        "train.learning_rate=1e-2",
        validation=others,
    )
    assert "overfitting" in said


def test_a_model_far_too_large(warnings_of):
    said = warnings_of("encoder.feed_forward=48000", "train.optimizer=adamw", "ctc.weight=1")
    assert "model too large: 6 M parameters" in said


@pytest.mark.parametrize(("name", "hours"), [("aishell-u2pp", 100), ("librispeech-rnnt", 960)])
def test_the_large_recipes_suit_their_corpora(name, hours):
    model = SpeechModel(load_recipe(name).model(), 4233)
    parameters = sum(weight.numel() for weight in model.parameters())
    assert too_large(parameters, hours) is None and too_large(parameters, hours / 10)


def test_validation_text_that_is_written_otherwise_and_unseen(warnings_of, utterances):
    shouted = [replace(utterance, txt=utterance.txt.upper()) for utterance in utterances]
    said = warnings_of("text.case=keep", validation=shouted)
    assert "100% of its lines have capitals, and 0% of the training lines" in said
    assert "unseen units: 100% of the validation labels" in said


def test_a_starved_device(warnings_of, monkeypatch):
    # A clock that only the loader moves much.
    now, load = [0.0], SpeechDataset.__getitem__

    def slowly(dataset, plan):
        now[0] += 1
        return load(dataset, plan)

    monkeypatch.setattr(SpeechDataset, "__getitem__", slowly)
    for module in ("feed", "monitor"):
        monkeypatch.setattr(f"harken.training.{module}.perf_counter", lambda: now[0])
    monkeypatch.setattr("harken.training.monitor.STARVATION_STEPS", 5)
    assert "starved device: 100% of the time" in warnings_of("train.max_steps=10")


def test_a_sound_run_gets_no_diagnosis_and_its_wrong_label_is_found(warnings_of, tmp_path):
    training = read_manifest(CORPUS / "train.jsonl")
    longest = max(training, key=lambda utterance: len(utterance.txt))
    wrong = min(training[100:], key=lambda utterance: len(utterance.txt))
    wrong.txt = " ".join(longest.txt.split()[1:4])
    changes = (
        "encoder.width=48",
        "train.max_steps=700",
        "train.validations=7",
        "train.batch_seconds=12",
    )
    validation = read_manifest(CORPUS / "dev.jsonl")
    said = warnings_of(CLEAN, *changes, training=training, validation=validation)
    assert said == "doubtful, but kept: 3 shared speaker; harken prepare lists them"
    suspects = json_lines(tmp_path / "run/suspects.jsonl")
    assert (suspects[0]["key"], suspects[0]["txt"]) == (wrong.key, wrong.txt)

    board = EventAccumulator(str(tmp_path / "run/tensorboard"), {"scalars": 0}).Reload()
    logged = [record["validation"]["wer"] for record in json_lines(tmp_path / "run/log.jsonl")]
    assert [point.value for point in board.Scalars("validation/wer")] == pytest.approx(logged)
    assert len(board.Scalars("train/ctc")) == len(board.Scalars("speed/audio_per_second")) == 35
    assert board.Images("alignment")[-1].encoded_image_string.startswith(b"\x89PNG")
