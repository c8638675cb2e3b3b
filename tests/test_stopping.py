"""Signals, kills, full disks and second processes."""

import errno
import os
import pickle
import signal
import sys
from dataclasses import replace

import pytest
import torch
from runs import TINY, json_lines, tiny, weights_of

from harken.audio import Clip
from harken.data.dataset import SpeechDataset
from harken.errors import HarkenError, Interrupted
from harken.manifest import write_manifest
from harken.training.stopping import deferred_signals
from harken.training.train import train

STEPS = "train.max_steps=20", "train.validations=4"


def at_step(step, action):
    def on_step(progress, status):
        if status.startswith("step") and round(20 * progress) == step:
            action()

    return on_step


def send(number):
    return lambda: signal.raise_signal(number)


def kill():
    raise SystemExit  # Nothing is saved for it.


def curves(folder):
    return [(r["step"], r["train"], r["validation"]) for r in json_lines(folder / "log.jsonl")]


def assert_same_run(folder, expected):
    torch.testing.assert_close(weights_of(folder), weights_of(expected), atol=0, rtol=0)
    assert curves(folder) == curves(expected)
    assert json_lines(folder / "suspects.jsonl") == json_lines(expected / "suspects.jsonl")


@pytest.fixture(scope="module")
def unbroken(manifest, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    train(tiny(*STEPS), manifest, manifest, folder)
    return folder


@pytest.mark.parametrize(
    ("action", "step", "resumed_at"),
    [(send(signal.SIGTERM), 7, 7), (send(signal.SIGINT), 10, 10), (kill, 7, 5), (kill, 3, 0)],
)
def test_a_resumed_run_equals_an_unbroken_one(
    unbroken, manifest, tmp_path, action, step, resumed_at
):
    arguments = tiny(*STEPS), manifest, manifest, tmp_path
    with pytest.raises((Interrupted, SystemExit)):
        train(*arguments, at_step(step, action))
    (tmp_path / "checkpoints/.12345678.partial").write_bytes(b"half of a checkpoint")
    seen = []
    train(*arguments, lambda done, _: seen.append(done))
    assert seen[0] == (resumed_at + 1) / 20
    assert_same_run(tmp_path, unbroken)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGHUP")
@pytest.mark.parametrize("nohup", [False, True])
def test_a_closed_terminal_is_a_request_to_stop_unless_under_nohup(nohup):
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN if nohup else lambda *_: None)
    with deferred_signals() as stop:
        signal.raise_signal(signal.SIGHUP)
    signal.signal(signal.SIGHUP, before)
    assert stop.number == (0 if nohup else signal.SIGHUP)


def test_resuming_opens_no_audio_that_was_skipped(utterances, tmp_path, monkeypatch):
    # One utterance a batch, so that ten steps are one epoch.
    write_manifest(tmp_path / "train", utterances)
    write_manifest(tmp_path / "dev", [replace(utterances[0], key="dev", start=300.0, end=302.0)])
    recipe = tiny("train.max_steps=10", "train.validations=1", "train.batch_seconds=1")
    arguments = recipe, tmp_path / "train", tmp_path / "dev", tmp_path / "run"
    trained, opened, load, enter = [], set(), SpeechDataset.__getitem__, Clip._open

    def note(dataset, plan):
        trained.append(plan.rows[0][0].example.clip)
        return load(dataset, plan)

    with monkeypatch.context() as patch, pytest.raises(Interrupted):
        patch.setattr(SpeechDataset, "__getitem__", note)
        train(*arguments, at_step(14, send(signal.SIGINT)))
    monkeypatch.setattr(Clip, "_open", lambda clip: opened.add(clip) or enter(clip))
    train(*arguments)
    assert len(set(trained)) == 7
    assert opened & {u.clip for u in utterances} == {u.clip for u in utterances} - set(trained)


def test_a_signal_gives_its_exit_status(cli, manifest, tmp_path, monkeypatch):
    monkeypatch.setattr(torch, "manual_seed", lambda seed: seed and send(signal.SIGTERM)())
    status, _, errors = cli("train", "demo", *TINY, "--train", manifest, "--out", tmp_path)
    assert status == 143 and errors[-1] == "saved at step 1; the same command resumes"


@pytest.mark.skipif(os.name == "nt", reason="it limits the size of files, as only POSIX can")
def test_a_full_disk_leaves_the_last_checkpoint(unbroken, manifest, tmp_path):
    import resource

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    # Room for the weights, but not for a checkpoint with the optimisers too.
    room = 3 * (unbroken / "model.safetensors").stat().st_size // 2
    arguments = tiny(*STEPS), manifest, manifest, tmp_path
    try:
        with pytest.raises(HarkenError, match=f"{os.strerror(errno.EFBIG)}; the last checkpoint"):
            train(
                *arguments,
                at_step(7, lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))),
            )
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(tmp_path.rglob("*.partial"))
    train(*arguments)
    assert_same_run(tmp_path, unbroken)


def test_a_second_process_is_refused_from_the_audit_on(manifest, tmp_path):
    arguments, refusals = (tiny("train.max_steps=1"), manifest, manifest, tmp_path / "run"), set()

    def intrude(progress, status):
        with pytest.raises(HarkenError, match="another process is training in it"):
            train(*arguments)
        refusals.add((tmp_path / "run/run.json").exists())

    train(*arguments, intrude)
    assert refusals == {False, True} and weights_of(tmp_path / "run")


def test_a_checkpoint_cannot_run_code(manifest, tmp_path):
    class Mkdir:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    arguments = tiny(*STEPS), manifest, manifest, tmp_path / "run"
    with pytest.raises(SystemExit):
        train(*arguments, at_step(2, kill))
    (tmp_path / "run/checkpoints/last.pt").write_bytes(pickle.dumps(Mkdir(), protocol=2))
    with pytest.raises(HarkenError, match="the checkpoint is damaged"):
        train(*arguments)
    assert not (tmp_path / "made").exists()


def test_patience_stops_a_run_that_gets_no_better(manifest, tmp_path):
    still = "train.learning_rate=1e-30", "train.final_learning_rate=0", "train.patience=2"
    train(tiny("train.max_steps=20", "train.validations=10", *still), manifest, manifest, tmp_path)
    assert [step for step, *_ in curves(tmp_path)] == [2, 4, 6] and weights_of(tmp_path)
