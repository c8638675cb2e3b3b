import json
import math
from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from media import tone, write_audio
from runs import tiny, weights_of

from harken.data.augment import AugmentConfig
from harken.data.batch import Example
from harken.data.batching import BUCKET_RATIO, BatchPlan, BucketSampler, Piece
from harken.data.dataset import SpeechDataset
from harken.errors import HarkenError
from harken.manifest import Utterance, write_manifest
from harken.model.run import Run
from harken.model.speech_model import SpeechModel
from harken.training.checkpoints import Checkpoints, Score
from harken.training.recipe import BUILT_IN, TrainConfig, load_recipe
from harken.training.schedule import Position, Schedule
from harken.training.train import train


@pytest.mark.parametrize("path", sorted(BUILT_IN.glob("*.yaml")), ids=lambda path: path.stem)
def test_a_built_in_recipe_survives_being_saved(path, tmp_path):
    recipe = load_recipe(path.stem, ["init=null", "train.seed=3", "train.learning_rate=1e-4"])
    (tmp_path / "saved.yaml").write_text(recipe.to_yaml(), encoding="utf-8")
    assert load_recipe(tmp_path / "saved.yaml").model_dump() == recipe.model_dump()
    assert (recipe.train.seed, recipe.train.learning_rate) == (3, 0.0001)


@given(st.lists(st.floats(0.2, 30), min_size=1, max_size=200), st.integers(0, 99), st.floats(0, 1))
def test_an_epoch_has_each_utterance_once_in_batches_of_the_size_asked(durations, seed, share):
    augment = AugmentConfig(join_share=share, pause_share=share)
    examples = [Example(key, None, seconds, [], 0) for key, seconds in enumerate(durations)]
    plans = BucketSampler(40, augment).plan(examples, [seed])
    rows = [row for plan in plans for row in plan.rows]
    assert sorted(piece.example.key for row in rows for piece in row) == list(range(len(durations)))
    assert sum(len(row) == 2 for row in rows) == int(share * len(durations) / 2)
    for plan in plans:
        longest = max(sum(e.seconds / speed + pause for e, speed, pause in r) for r in plan.rows)
        assert longest - 1e-6 <= plan.seconds <= longest * BUCKET_RATIO + 1e-6
        assert len(plan.rows) == 1 or len(plan.rows) * plan.seconds <= 40


def test_joined_utterances_have_both_sounds_and_both_texts(utterances):
    spec = SpeechModel(tiny().model(), 9).encoder_spec().model_copy(update={"stride": 1})
    examples = [Example(u.key, u.clip, 1, [3 + i, 5], i) for i, u in enumerate(utterances[:2])]
    plan = BatchPlan([[Piece(examples[1], 1.0, 0.0), Piece(examples[0], 1.0, 0.0)]], 1.0, 0)
    batch = SpeechDataset(spec)[plan].batch
    sounds = torch.cat([torch.from_numpy(utterances[i].clip.read(16000)) for i in (1, 0)])
    assert torch.equal(batch.samples[0, : len(sounds)], sounds)
    assert batch.targets[0, : batch.target_lengths[0]].tolist() == [4, 5, 3, 5]
    assert batch.speakers.tolist() == [-1]


def test_the_schedule_follows_steps_or_else_the_sooner_of_time_and_epochs():
    position = Position(step=250, utterances=300, seconds=36)
    for limits, expected in [
        ({"max_steps": 1000, "max_minutes": 1}, 0.25),
        ({"max_minutes": 1, "max_epochs": 10}, 0.6),
        ({"max_minutes": 10, "max_epochs": 10}, 0.3),
    ]:
        assert Schedule(TrainConfig(**limits), 100).progress(position) == pytest.approx(expected)
    config = TrainConfig(max_steps=1000, warmup_steps=99, learning_rate=1, final_learning_rate=0)
    rates = [Schedule(config, 100).learning_rate(Position(step)) for step in (0, 49, 100, 1000)]
    assert rates == pytest.approx([0.01, 0.5 * 0.951, 0.9, 0])


@pytest.mark.parametrize(
    ("decay", "expected"),
    [
        ("cosine", [0.01 + 0.99 * (2 + 2**0.5) / 4, 0.505, 0.01]),
        ("exponential", [0.1**0.5, 0.1, 0.01]),
        ("noam", [(100 / 251) ** 0.5, (100 / 501) ** 0.5, (100 / 1001) ** 0.5]),
    ],
)
def test_each_decay_has_its_formula(decay, expected):
    rates = {"learning_rate": 1, "final_learning_rate": 0.01}
    schedule = Schedule(TrainConfig(max_steps=1000, warmup_steps=99, decay=decay, **rates), 1)
    assert [schedule.learning_rate(Position(s)) for s in (250, 500, 1000)] == pytest.approx(
        expected
    )


def test_a_time_budget_ends_a_run_that_has_epochs_left(manifest, tmp_path, monkeypatch):
    ticks = iter(range(10_000))
    monkeypatch.setattr("harken.training.train.monotonic", lambda: next(ticks))
    monkeypatch.setattr("harken.training.trainer.monotonic", lambda: next(ticks))
    train(tiny("train.max_minutes=1", "train.max_epochs=9999"), manifest, manifest, tmp_path)
    assert 50 < next(ticks) <= 61


def test_only_the_best_checkpoints_are_kept_and_averaged(tmp_path):
    model = torch.nn.Linear(1, 1, bias=False).requires_grad_(False)
    checkpoints = Checkpoints(tmp_path, keep=2)
    for step, cer in enumerate([30, 10, 40, 20], start=1):
        model.weight.fill_(step)
        checkpoints.save({"model": model.state_dict()}, step, Score(cer, 0, 0))
    assert checkpoints.average(2)["weight"].item() == 3
    assert len(list(tmp_path.rglob("*.safetensors"))) == 2


def test_spawned_workers_give_the_same_model(manifest, tmp_path):
    for workers in "01":
        recipe = tiny("train.max_steps=4", "train.validations=1", f"train.workers={workers}")
        train(recipe, manifest, manifest, tmp_path / workers)
    torch.testing.assert_close(weights_of(tmp_path / "1"), weights_of(tmp_path / "0"))


def test_a_run_folder_is_never_overwritten(manifest, utterances, tmp_path):
    recipe, run = tiny("train.max_steps=1"), tmp_path / "run"
    train(recipe, manifest, manifest, run)
    written = (run / "model.safetensors").stat().st_mtime_ns
    train(recipe, manifest, manifest, run)
    with pytest.raises(HarkenError, match=r"another recipe, with train\.max_steps=1"):
        train(tiny("train.max_steps=2"), manifest, manifest, run)
    for other in (utterances[:5], [replace(utterances[0], end=1.0), *utterances[1:]]):
        write_manifest(tmp_path / "other", other)
        with pytest.raises(HarkenError, match="other data"):
            train(recipe, tmp_path / "other", manifest, run)
    with pytest.raises(HarkenError, match="not empty"):
        train(recipe, manifest, manifest, tmp_path)
    assert (run / "model.safetensors").stat().st_mtime_ns == written


def test_more_labels_than_frames_is_skipped_counted_and_named(utterances, tmp_path, caplog):
    # With the tail, 0.26 s makes 4 frames of 80 ms: enough for "a b a", not for "a a a".
    wav = write_audio(tmp_path / "short.wav", tone(16000, 0.26), 16000)
    extra = [Utterance(key=text.replace(" ", ""), wav=wav, txt=text) for text in ("a a a", "a b a")]
    extra.append(Utterance(key="gone", wav=tmp_path / "gone.wav", txt="a"))
    write_manifest(tmp_path / "train", utterances + extra)
    write_manifest(tmp_path / "dev", utterances)
    train(tiny("train.max_steps=8"), tmp_path / "train", tmp_path / "dev", tmp_path / "run")
    assert "skipped aaa: its text needs 5 frames and its audio has 4" in caplog.text
    assert "skipped gone:" in caplog.text and "utterances skipped: 2," in caplog.text
    assert "non-finite" not in caplog.text
    log = (tmp_path / "run/log.jsonl").read_text(encoding="utf-8").splitlines()
    assert all(math.isfinite(json.loads(line)["train"]["ctc"]) for line in log)


def test_init_starts_from_another_runs_weights(manifest, tmp_path):
    source = tmp_path / "source"
    train(tiny("train.max_steps=2"), manifest, manifest, source)
    still = [f"init={source}", "train.max_steps=1", "train.learning_rate=1e-9", "train.seed=5"]
    train(tiny(*still), manifest, manifest, tmp_path / "same")
    torch.testing.assert_close(weights_of(tmp_path / "same"), weights_of(source))

    train(tiny(*still, "units.kind=bpe", "units.size=80"), manifest, manifest, tmp_path / "bpe")
    old, new = Run.load(source), Run.load(tmp_path / "bpe")
    torch.testing.assert_close(new.model.encoder.state_dict(), old.model.encoder.state_dict())
    assert len(new.units) == 80
    shared = set(old.units.symbols) & set(new.units.symbols)
    assert len(shared) > 5
    for symbol in shared:
        rows = [run.model.ctc.output.weight[run.units.symbols.index(symbol)] for run in (old, new)]
        torch.testing.assert_close(*rows)
    blocks = (run.model.decoder.decoder.blocks.state_dict() for run in (old, new))
    torch.testing.assert_close(*blocks)

    assert load_recipe("aishell-u2pp", [f"init={source}"]).encoder == old.model.config.encoder

    with pytest.raises(HarkenError, match=r"set encoder\.width=32"):
        train(tiny(*still, "encoder.width=64"), manifest, manifest, tmp_path / "wider")


def test_a_run_resumes_with_its_own_units_when_audio_has_gone(utterances, manifest, tmp_path):
    wav = write_audio(tmp_path / "a.wav", tone(16000), 16000)
    write_manifest(tmp_path / "train", [*utterances, Utterance(key="a", wav=wav, txt="unique")])
    arguments = tiny("train.max_steps=4", "train.validations=4"), tmp_path / "train", manifest

    def stop_halfway(progress, status):
        if status.startswith("step") and progress >= 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(*arguments, tmp_path / "run", stop_halfway)
    wav.unlink()
    train(*arguments, tmp_path / "run")
    assert "\u2581unique" in Run.load(tmp_path / "run").units.symbols


def test_a_method_that_the_model_lacks_is_refused_before_training(manifest, tmp_path):
    with pytest.raises(HarkenError, match="no head for rnnt-beam"):
        train(tiny("decoding.method=rnnt-beam"), manifest, manifest, tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_an_encoder_keeps_its_sizes_unless_its_family_changes():
    assert load_recipe("an4-ctc", ["encoder.kind=transformer"]).encoder.width == 128
    assert load_recipe("an4-ctc", ["encoder.kind=listener"]).encoder.pyramid_layers == 2
    assert (
        load_recipe("an4-las", ["encoder.kind=conformer", "encoder.layers=3"]).encoder.layers == 3
    )
