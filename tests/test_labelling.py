"""`harken prepare --label-with`"""

import numpy as np
import pytest
from tones import ToneModel, tone_recognizer

from harken.manifest import read_manifest


@pytest.fixture
def model(monkeypatch):
    """It is unsure of the word "maybe"."""
    model = ToneModel(["go left right stop maybe"])
    run, (doubted,) = model.run, model.units.encode("maybe")

    def unsure(graph, *inputs):
        outputs = run(graph, *inputs)
        if graph == "ctc":
            outputs[0][:, doubted] += np.log(0.4)
        return outputs

    model.run = unsure
    monkeypatch.setattr("harken.api.load", lambda *_, **options: tone_recognizer(model, **options))
    return model


@pytest.fixture
def prepare(cli, tmp_path):
    (tmp_path / "raw").mkdir()

    def run(*options, source="raw"):
        out = "--out", tmp_path / "data"
        return cli("prepare", tmp_path / source, *out, "--label-with", "tones", *options)

    return run


@pytest.mark.parametrize("source", ["raw", "raw/talk.WAV"])
def test_confident_utterances_are_cut_out_and_marked(prepare, model, tmp_path, source):
    said = ["go left go", "maybe maybe go", "stop right"]
    times = model.record(tmp_path / "raw/talk.WAV", [p for line in said for p in (line, 1.5)])
    status, out, _ = prepare("--split", "train", source=source)
    assert status == 0 and any("model-labelled utterances: 2" in line for line in out)
    kept = read_manifest(tmp_path / "data/train.jsonl")
    assert [(u.key, u.txt) for u in kept] == [("talk-0001", said[0]), ("talk-0003", said[2])]
    assert all(u.extra["model_labelled"] == "tones" and u.extra["confidence"] > 0.9 for u in kept)
    assert times[1][1] < kept[1].start < times[2][0] < times[2][1] < kept[1].end
    assert "not confident" in (tmp_path / "data/left-out.csv").read_text(encoding="utf-8")


def test_transcripts_that_exist_are_kept_and_bad_files_are_listed(prepare, model, tmp_path):
    for name, script in ("a", ["go left", 1]), ("b", ["stop right", 1]), ("quiet", [2]):
        model.record(tmp_path / f"raw/{name}.wav", script)
    (tmp_path / "raw/a.txt").write_text("go west", encoding="utf-8")
    (tmp_path / "raw/junk.mp3").write_bytes(b"junk" * 99)
    _, out, errors = prepare("--split", "test")
    kept = read_manifest(tmp_path / "data/test.jsonl")
    marked = {u.txt: u.extra.keys() - {"snr"} for u in kept}
    assert marked == {"go west": set(), "stop right": {"model_labelled", "confidence"}}
    assert {"no speech: 1 left out", "unreadable: 1 left out"} <= set(out)
    assert "agreement with that model" in errors[-1]


def test_nothing_is_written_if_nothing_is_confident(prepare, model, tmp_path):
    model.record(tmp_path / "raw/a.wav", ["maybe maybe", 1])
    status, _, (error,) = prepare()
    assert status == 1 and "--min-confidence 0.8" in error and not (tmp_path / "data").exists()


def test_a_stray_note_among_the_recordings_hides_none(prepare, model, tmp_path):
    (tmp_path / "raw/monday").mkdir()
    model.record(tmp_path / "raw/a.wav", ["go left", 1])
    model.record(tmp_path / "raw/monday/a.wav", ["stop right", 1])
    (tmp_path / "raw/notes.txt").write_text("recorded in the kitchen", encoding="utf-8")
    assert prepare("--split", "train")[0] == 0
    kept = read_manifest(tmp_path / "data/train.jsonl")
    assert sorted(u.txt for u in kept) == ["go left", "stop right"]


def test_a_least_confidence_without_a_model_is_not_ignored(cli, tmp_path):
    status, _, (error,) = cli("prepare", tmp_path, "--out", tmp_path / "d", "--min-confidence", "1")
    assert status == 1 and "give --label-with" in error
