"""Starting from a pretrained encoder."""

import signal

import numpy as np
import pytest
import torch
from pretrained_models import save_wav2vec2, save_whisper
from runs import weights_of

import harken
from harken.data.batch import Example
from harken.data.batching import BucketSampler
from harken.data.dataset import SpeechDataset
from harken.errors import HarkenError, Interrupted
from harken.export.exporter import write_precisions
from harken.model.run import Run
from harken.model.speech_model import SpeechModel
from harken.model.torch_backend import TorchBackend
from harken.nn.stacked import StackedEncoder
from harken.runtime.encoding import Context, EncoderInput, encode
from harken.training.frozen import FrozenOutputs
from harken.training.recipe import load_recipe
from harken.training.schedule import Position, Schedule
from harken.training.train import train

SMALL = (
    "encoder={width: 32, feed_forward: 32, layers: 1}",
    "units.kind=word",
    "train={max_steps: 6, freeze_share: 0.5, validations: 1, threads: 1, batch_seconds: 8}",
)


def recipe(source, *changes):
    return load_recipe("finetune", [f"init={source}", *SMALL, *changes])


@pytest.fixture(scope="module")
def whisper(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whisper")
    return folder, save_whisper(folder)


@pytest.fixture(scope="module")
def tuned(whisper, manifest, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tuned")
    train(recipe(whisper[0]), manifest, manifest, folder)
    return folder


def streamed(backend, samples, context):
    source = EncoderInput(backend.spec.encoder)
    source.append(samples)
    pieces = []
    while source.frames:
        pieces += encode(backend, [source], context)
    return np.concatenate(pieces)


def masked(backend, samples, context):
    spec, zero = backend.spec.encoder, np.zeros(1, np.int64)
    caches = [np.zeros((1, c.heads, c.frames or 0, c.width), np.float32) for c in spec.caches]
    inputs = samples[None], np.array([len(samples)]), *map(np.array, context), zero, zero, *caches
    return backend.run("encoder", *inputs)[0][0]


def rebuilt(folder, **pretrained):
    """The run with other settings for Whisper's blocks, and as many of its weights as fit."""
    run = Run.load(folder)
    config, weights = run.model.config, run.model.state_dict()
    changes = {"pretrained": config.pretrained.model_copy(update=pretrained)}
    run.model = SpeechModel(config.model_copy(update=changes), len(run.units)).eval()
    ours = run.model.state_dict()
    fitting = {key: weights[key] for key in ours if ours[key].shape == weights[key].shape}
    run.model.load_state_dict(fitting, strict=False)
    return run


def test_a_chunk_hears_its_look_ahead_and_no_more(tuned, speech):
    backend, context = TorchBackend(Run.load(tuned)), Context(16, 64)
    spec, samples = backend.spec.encoder, np.resize(speech[0][0], 48000)
    assert spec.look_ahead == TorchBackend(rebuilt(tuned, ahead=0)).spec.encoder.look_ahead + 2560
    first, end = streamed(backend, samples, context)[:16], 16 * spec.stride + spec.look_ahead
    samples[end:] += 0.5
    np.testing.assert_array_equal(streamed(backend, samples, context)[:16], first)
    samples[end - spec.stride :] *= 30
    assert np.abs(streamed(backend, samples, context)[:16] - first).max() > 1e-3


def test_the_look_ahead_leaves_no_trace_in_the_cache(tuned, speech):
    samples, caches = np.resize(speech[0][0], 48000), []
    for ahead in (0, 4):
        backend = TorchBackend(rebuilt(tuned, ahead=ahead))
        source = EncoderInput(backend.spec.encoder)
        source.append(samples)
        for _ in range(3):
            encode(backend, [source], Context(16, 64))
        caches.append(source.caches[0][:, -48:])  # The first block's keys need no context.
    np.testing.assert_allclose(*caches, atol=1e-4)


def test_a_tuned_whisper_streams_past_30_s_as_it_is_masked(tuned, speech, tmp_path):
    run = rebuilt(tuned, ahead=0)
    write_precisions(run, {"fp32": tmp_path / "fp32"})
    samples, context = np.resize(speech[0][0], 33 * 16000), Context(16, 24)
    expected = masked(TorchBackend(run), samples, context)
    exported = harken.load(tmp_path / "fp32", chunk_ms=640).backend
    np.testing.assert_allclose(streamed(exported, samples, context), expected, atol=2e-4)
    # Nothing that comes later, however loud, changes a chunk.
    samples[16000:] *= 30
    np.testing.assert_allclose(masked(exported, samples, context)[:16], expected[:16], atol=2e-4)


def test_the_loaded_layers_are_frozen_and_then_learn_at_their_own_rate(whisper, manifest, tmp_path):
    start = whisper[1].model.encoder.layers[0].fc2.weight
    steady = "train={warmup_steps: 0, learning_rate: 0.01, final_learning_rate: 0.01, max_steps: 4}"
    for share, expected in [(1, 0), (0.75, 0.01 * 0.01)]:
        changes = steady, f"train.freeze_share={share}", "pretrained.layers=1"
        train(recipe(whisper[0], *changes), manifest, manifest, tmp_path / str(share))
        weight = weights_of(tmp_path / str(share))["encoder.loaded.blocks.0.feed_forward.3.weight"]
        # Adam's first step moves every weight by its learning rate.
        assert (weight - start).abs().max().item() == pytest.approx(expected, rel=0.01)


def test_the_front_end_and_the_lower_layers_never_learn(whisper, tuned):
    theirs, ours = whisper[1].model.encoder, Run.load(tuned).model.encoder.loaded
    assert torch.equal(ours.front.second.bias, theirs.conv2.bias)
    pairs = zip(ours.layers, theirs.layers, strict=True)
    assert [torch.equal(a.feed_forward[3].weight, b.fc2.weight) for a, b in pairs] == [True, False]


def test_cached_outputs_are_computed_once_and_give_the_same_loss(tuned, utterances, monkeypatch):
    run, calls, below = Run.load(tuned), [], StackedEncoder.below
    model, spec = run.model, run.model.encoder_spec()
    model.config = model.config.model_copy(
        update={"chunks": model.config.chunks.model_copy(update={"mode": "full"})}
    )
    examples = [Example(u.key, u.clip, 2, run.units.encode(u.txt), -1) for u in utterances[:3]]
    (plan,) = BucketSampler(100).plan(examples)
    loaded, outputs = SpeechDataset(spec)[plan], FrozenOutputs(model, torch.float32, 1e9)
    monkeypatch.setattr(StackedEncoder, "below", lambda *given: calls.append(1) or below(*given))
    batches = [outputs(loaded, plan) for _ in range(2)]
    cached = [model.loss(batch)["ctc"].value for batch in batches]
    assert len(calls) == 3 and torch.equal(*cached)
    for row, (piece,) in enumerate(plan.rows):
        samples = np.pad(piece.example.clip.read(16000), (0, spec.tail + spec.window))
        (alone,) = (part for n, part in enumerate(loaded.batch.split(3)) if n == row)
        alone = alone._replace(
            samples=torch.from_numpy(samples)[None], lengths=torch.tensor([len(samples)])
        )
        assert cached[0][row].item() == pytest.approx(
            model.loss(alone)["ctc"].value.item(), rel=1e-3
        )


def test_weights_rounded_once_give_what_autocast_gives(tuned, utterances):
    model = Run.load(tuned).model
    (plan,) = BucketSampler(100).plan([Example("a", utterances[0].clip, 2, [3], -1)])
    loaded, encoded = SpeechDataset(model.encoder_spec())[plan], []
    for rounds_once in (True, False):
        outputs = FrozenOutputs(model, torch.bfloat16, 1e9)
        if not rounds_once:
            outputs._rounded_weights = {}
        torch.manual_seed(0)
        encoded.append(outputs(loaded, plan).encoded)
        assert outputs._rounded_weights.keys() <= outputs._below.state_dict().keys()
    assert torch.equal(*encoded) and encoded[0].any()
    assert {weight.dtype for weight in model.parameters()} == {torch.float32}


def test_a_run_that_is_stopped_while_frozen_resumes_exactly(whisper, tuned, manifest, tmp_path):
    def stop(progress, status):
        if progress == 2 / 6:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(Interrupted):
        train(recipe(whisper[0]), manifest, manifest, tmp_path, stop)
    train(recipe(whisper[0]), manifest, manifest, tmp_path)
    torch.testing.assert_close(weights_of(tmp_path), weights_of(tuned), atol=0, rtol=0)


def test_a_tuned_run_is_a_start_in_turn(tuned, manifest, tmp_path):
    changes = f"init={tuned}", "train.max_steps=1", "train.learning_rate=1e-9"
    train(load_recipe("an4-ctc", changes), manifest, manifest, tmp_path)
    torch.testing.assert_close(weights_of(tmp_path), weights_of(tuned))


def test_a_trainable_export_is_a_start_and_hardly_larger(tuned, manifest, tmp_path):
    run, names = Run.load(tuned), ("fp32", "int8")
    folders = {name: tmp_path / name for name in names}
    noisy = run.model.config.augment.model_copy(update={"noise": tmp_path / "private"})
    run.model.config = run.model.config.model_copy(update={"augment": noisy})
    write_precisions(run, folders, trainable=True)
    assert b"private" not in (folders["int8"] / "trainable.json").read_bytes()
    torch.testing.assert_close(Run.load(folders["fp32"]).model.state_dict(), weights_of(tuned))
    changes = f"init={folders['int8']}", "train.max_steps=1", "train.learning_rate=1e-9"
    train(load_recipe("an4-ctc", changes), manifest, manifest, tmp_path / "again")
    for name, weight in weights_of(tmp_path / "again").items():
        original = weights_of(tuned)[name]
        # A row is rounded to 64 steps on each side of zero.
        assert (weight - original).abs().max() <= original.abs().max() / 128 + 1e-6
    numbers = sum(weight.numel() for weight in weights_of(tuned).values())
    fourier = 4 * (run.model.features.fourier.numel() + run.model.features.mel.numel())
    assert (folders["int8"] / "weights.bin").stat().st_size - fourier < 1.6 * numbers

    (folders["int8"] / "weights.bin").write_bytes(b"0" * 100)
    with pytest.raises(HarkenError, match="cut short"):
        Run.load(folders["int8"])
    (folders["int8"] / "trainable.json").unlink()
    with pytest.raises(HarkenError, match="without --trainable"):
        Run.load(folders["int8"])


def test_a_released_encoder_warms_up():
    schedule = Schedule(recipe("null", "train.warmup_steps=9").train, 1)
    rates = [schedule.loaded_rate(Position(step, frozen_steps=50)) for step in (50, 54, 59, 99)]
    assert rates == pytest.approx([0.001, 0.005, 0.01, 0.01])


def test_wav2vec2_takes_other_heads_and_no_new_blocks(manifest, speech, tmp_path):
    save_wav2vec2(tmp_path / "source")
    heads = "decoder={width: 16, layers: 1, reverse_layers: 0}", "transducer.width=8"
    train(
        recipe(tmp_path / "source", "encoder.layers=0", *heads),
        manifest,
        manifest,
        tmp_path / "run",
    )
    recognizer = harken.load(tmp_path / "run", method="ctc-greedy")
    assert recognizer.transcribe(speech[0][0], 16000).duration == len(speech[0][0]) / 16000
    with pytest.raises(HarkenError, match="offline only"):
        harken.load(tmp_path / "run", chunk_ms=640)
    with pytest.raises(HarkenError, match=r"set pretrained\.width=32"):
        train(
            recipe(tmp_path / "source", "pretrained.width=64"), manifest, manifest, tmp_path / "b"
        )
