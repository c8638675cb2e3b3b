"""Steps replayed from CUDA graphs. Without a GPU, a recording is run again on its own inputs."""

import pytest
import torch
from runs import UNITS, random_batch, tiny

from harken.model.speech_model import SpeechModel
from harken.training import replays
from harken.training.ranks import Ranks
from harken.training.replays import Replays
from harken.training.update import Updater

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
SMALL = "width: 32, heads: 2, feed_forward: 32, layers: 2"
WHISPER = f"pretrained={{{SMALL}, ahead: 1}}", "features.kind=whisper"
WAVEFORM = "waveform: {channels: [8, 8, 8, 8, 8, 8, 8], position_kernel: 4, position_groups: 2}"
MODELS = {
    "u2": ("decoder.reverse_layers=1", "encoder.taps_ahead=2", "augment.reverb_share=0.5"),
    "exact": ("transducer={width: 16, joiner_width: 16, monotonic: true, sampling: 0.9}",),
    "pruned": ("transducer={predictor: lstm, width: 16, joiner_width: 16, band: 3}",),
    "las": ("decoder=null", "speller={width: 16, attention_width: 16, sampling: 0.9}"),
    "whisper": WHISPER,
    "wav2vec2": (f"pretrained={{kind: wav2vec2, {SMALL}, {WAVEFORM}}}", "features.kind=waveform"),
}


@pytest.fixture
def recorded(monkeypatch):
    """Grows with each recording."""
    made, record = [], Replays._record
    if DEVICE.type == "cpu":
        monkeypatch.setattr("harken.training.update.wants_replays", lambda c, _: c.cuda_graphs)
    monkeypatch.setattr(
        Replays,
        "_record",
        lambda self, run: made.append(run) or (record(self, run) if DEVICE.type == "cuda" else run),
    )
    return made


def build(name, graphs):
    torch.manual_seed(0)
    settings = "train.precision=fp32", "train.compile=false", f"train.cuda_graphs={graphs}"
    recipe = tiny(*settings, *MODELS[name])
    if name == "las":
        listener = {"encoder": {"kind": "listener", "width": 16}}
        recipe = recipe.parse(recipe.model_dump() | listener, "test")
    model = SpeechModel(recipe.model(), UNITS).to(DEVICE)
    return model, Updater(model, recipe.train, Ranks(DEVICE))


def steps(update, seeds):
    """Losses and gradient norms. Each step adds up two shapes of batch, and moves no weight."""
    found = []
    for seed in seeds:
        torch.manual_seed(seed)
        batches = [random_batch(3, 24000, 8), random_batch(2, 30000, 8)]
        batches = [batch._replace(progress=(seed + 1) / 10) for batch in batches]
        outcome = update(batches, 10 + seed, 0.0).read()
        found += [outcome.gradient_norm, *outcome.losses]
    return found


@pytest.mark.parametrize("name", MODELS)
def test_replayed_steps_equal_plain_ones(name, recorded):
    plain, replayed = (steps(build(name, graphs)[1], range(6)) for graphs in (False, True))
    assert replayed == pytest.approx(plain, rel=2e-3)
    assert len(recorded) == 2


def test_replays_follow_the_weights_as_they_learn(recorded):
    found = []
    for graphs in (False, True):
        (model, update), batch = build("u2", graphs), random_batch(3, 24000, 5)
        model.eval()
        found.append([sum(update([batch], 10, 1e-3).read().losses) for _ in range(8)])
    assert found[1] == pytest.approx(found[0], rel=5e-3)
    assert found[1][-1] < 0.9 * found[1][2] and len(recorded) == 1


def test_freezing_and_thawing_record_anew(recorded):
    found = []
    for graphs in (False, True):
        update, numbers = build("whisper", graphs)[1], []
        for frozen in (True, False):
            update.freeze_encoder(frozen)
            numbers += steps(update, range(4))
        found.append(numbers)
    assert found[1] == pytest.approx(found[0], rel=2e-3)
    assert len(recorded) == 4


def test_shapes_past_the_limit_run_plainly(recorded, monkeypatch):
    monkeypatch.setattr(replays, "MOST_GRAPHS", 1)
    plain, replayed = (steps(build("u2", graphs)[1], range(5)) for graphs in (False, True))
    assert replayed == pytest.approx(plain, rel=2e-3)
    assert len(recorded) == 1


def test_running_out_of_memory_while_recording_gives_up_the_graphs(recorded, caplog):
    found = []
    for graphs in (False, True):
        model, update = build("u2", graphs)
        model.eval()

        def allocate(*_):
            if recorded and "without CUDA graphs" not in caplog.text:
                raise torch.OutOfMemoryError

        model.encoder.front_norm.register_forward_hook(allocate)
        found.append(steps(update, range(4)))
    assert found[1] == pytest.approx(found[0], rel=2e-3)
    assert len(recorded) == 1 and "parts" not in caplog.text


@pytest.mark.skipif(DEVICE.type != "cuda", reason="there is no GPU")
@pytest.mark.parametrize("name", MODELS)
def test_a_replayed_step_never_waits_for_the_gpu(name, recorded):
    update, batch = build(name, True)[1], random_batch(3, 24000, 8).to(DEVICE)
    for _ in range(3):
        update([batch], 10, 1e-3)
    torch.cuda.set_sync_debug_mode("error")
    try:
        pending = update([batch], 10, 1e-3)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert pending.read().gradient_norm > 0 and len(recorded) == 1
