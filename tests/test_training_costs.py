"""What training spends beside its steps: memory for audio, and time for validation."""

import pytest
import torch
from runs import tiny

from harken.audio import Clip
from harken.data.batch import Example
from harken.data.batching import BatchPlan, Piece
from harken.data.dataset import SpeechDataset
from harken.model.run import Run
from harken.model.speech_model import SpeechModel
from harken.training.ranks import Ranks
from harken.training.recipe import TrainConfig
from harken.training.schedule import Position, Schedule
from harken.training.screening import Screening
from harken.training.stopping import StopRequest
from harken.training.train import train
from harken.training.validation import Validator


def test_other_speeds_leave_the_cache_to_the_recordings(utterances, monkeypatch):
    spec, read, reads = SpeechModel(tiny().model(), 9).encoder_spec(), Clip.read, []
    examples = [Example(u.key, u.clip, 1, [3], 0) for u in utterances]
    plan = BatchPlan([[Piece(e, speed, 0)] for e in examples for speed in (0.9, 1.1)], 1.0, 0)
    room = round(1.2 * sum(u.clip.read(spec.sample_rate).nbytes for u in utterances))
    expected, dataset = SpeechDataset(spec)[plan].batch.samples, SpeechDataset(spec, room)
    monkeypatch.setattr(Clip, "read", lambda *given: reads.append(given) or read(*given))
    for _ in range(2):
        assert torch.equal(dataset[plan].batch.samples, expected)
    assert len(reads) == len(utterances)


@pytest.mark.parametrize(
    ("limits", "took", "expected"),
    [
        ({"max_minutes": 10}, 2, [60, 119, 179, 238, 298, 357, 417, 476, 536, 595]),
        ({"max_minutes": 10}, 30, [60, 270, 480, 525]),
        ({"max_minutes": 99, "max_epochs": 6}, 30, range(60, 601, 60)),
        ({"max_minutes": 1, "max_steps": 600}, 30, range(60, 601, 60)),
    ],
)
def test_only_a_run_against_the_clock_leaves_out_slow_validations(limits, took, expected):
    schedule, done, times = Schedule(TrainConfig(validations=10, **limits), 100), 0, []
    for now in range(601):
        position = Position(step=now, utterances=now, seconds=now, validations=done)
        if (due := schedule.validations_due(position)) > done:
            done, schedule.validated_at, schedule.validation_seconds = due, now, took
            times.append(now)
    assert times == list(expected)


def test_the_last_weights_are_validated_once_and_much_the_same_in_bf16(
    manifest, utterances, tmp_path, monkeypatch
):
    calls, validate = [], Validator.__call__
    monkeypatch.setattr(Validator, "__call__", lambda *given: calls.append(1) or validate(*given))
    train(tiny("train.max_steps=2", "train.validations=1"), manifest, manifest, tmp_path)
    assert len(calls) == 1

    run, few = Run.load(tmp_path), utterances[:3]
    validator = Validator(run, few, Screening(40).examples(few, run), 6, Ranks(torch.device("cpu")))
    rounded = validator(StopRequest(), torch.bfloat16).score.loss
    exact = validator(StopRequest()).score.loss
    assert rounded != exact and rounded == pytest.approx(exact, rel=0.01)
