"""`harken tune`: replaying the encoder, storing the settings, and the whole command."""

import io
import json
import shutil

import numpy as np
import pytest
from tones import ToneModel

import harken
from harken.bundle import BUNDLED, ModelSpec
from harken.evaluation.tuning.knobs import in_effect
from harken.evaluation.tuning.replay import ReplayBackend
from harken.evaluation.tuning.store import store
from harken.evaluation.tuning.sweep import _settings
from harken.evaluation.tuning.trials import Trial
from harken.manifest import Utterance, write_manifest
from harken.runtime.methods import METHODS, build_search
from harken.runtime.options import DecodingOptions
from harken.runtime.recognizer import Recognizer

WORDS = "one two three four"


class Counting:
    def __init__(self, backend):
        self.spec, self.units, self.folder = backend.spec, backend.units, backend.folder
        self.prepare, self._backend, self.encoded = backend.prepare, backend, 0

    def run(self, graph, *inputs):
        self.encoded += graph == "encoder"
        return self._backend.run(graph, *inputs)


def test_a_replay_equals_decoding_and_recovers_where_it_cannot_be_used(speech):
    backend = harken.load(threads=1, method="ctc-greedy").backend
    replay = ReplayBackend(counting := Counting(backend), io.BytesIO())
    audio = [(samples, 16000) for samples, _ in speech[:2]]

    def decoding(sources, **changes):
        options = DecodingOptions(method="ctc-greedy", chunk_ms=320, **changes)
        return lambda on: [r.tokens for r in Recognizer(on, options).transcribe_many(sources)]

    first = replay.run_pass(decoding(audio))
    assert all(first) and first == decoding(audio)(backend)
    calls, other = counting.encoded, decoding(audio, blank_penalty=3)
    assert replay.run_pass(other) == other(backend) != first
    assert counting.encoded == calls > 3

    # It starts as before, so the replay has skipped state that the rest then needs.
    samples = audio[0][0].copy()
    samples[12000:] *= 0.5
    changed = decoding([(samples, 16000), audio[1]])
    assert replay.run_pass(changed) == changed(backend) != first


class Shy(ToneModel):
    """The blank just beats `two`, and is just ahead of `four` where nothing is said."""

    def __init__(self, folder):
        super().__init__([WORDS])
        if (folder / "model.json").exists():
            self.spec = ModelSpec.load(folder)
        self.folder = folder

    def run(self, graph, *inputs):
        outputs = super().run(graph, *inputs)
        if graph == "ctc":
            (two,), (four,) = self.units.encode("two"), self.units.encode("four")
            scores = outputs[0]
            scores[scores[:, 0] == 0, four] = -1.7
            scores[np.ix_(scores[:, two] == 0, [0, two])] = np.log([0.65, 0.35])
        return outputs


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr("harken.api._backend", lambda folder, _: Shy(folder))
    monkeypatch.setattr("harken.evaluation.tuning.sweep.LIVE_UTTERANCES", 1)
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "model").mkdir()
    model = Shy(folder)
    model.spec.save(folder)
    model.record(wav := tmp_path / "a.wav", [WORDS, "one three"])
    write_manifest(
        tmp_path / "d.jsonl", [Utterance(str(n), wav, f"{WORDS} one three") for n in range(12)]
    )
    return folder


TUNE = "tune", "d.jsonl", "--model", "model", "--method", "ctc-greedy"


def test_a_setting_that_removes_errors_is_stored_and_used(cli, folder):
    before = ModelSpec.load(folder)
    status, (line,), _ = cli(*TUNE, "--json", "--threads", 1)
    found = json.loads(line)
    assert status == 0 and found["settings"] == {"method": "ctc-greedy", "blank_penalty": 1.0}
    assert (found["before"]["wer"], found["chosen"]["wer"]) == (16.667, 0)
    assert [chunk["chunk_ms"] for chunk in found["chunks"]] == [160, 320, 640, 1280, 0]
    expected = before.model_copy(update={"decoding": before.decoding | found["settings"]})
    assert ModelSpec.load(folder) == expected
    assert sorted(file.name for file in folder.iterdir()) == ["model.json", "tuning.png"]
    assert harken.load(folder).transcribe("a.wav").text == f"{WORDS} one three"


def test_a_copy_or_a_dry_run_leaves_the_model_alone(cli, folder, tmp_path):
    before = (folder / "model.json").read_bytes()
    status, out, _ = cli(*TUNE, "--dry-run", "--chunk-ms", 320)
    assert status == 0 and "settings: --method=ctc-greedy --blank-penalty=1.0" in out
    _, (line,), _ = cli(*TUNE, "--out=copy", "--max-delay-ms=250", "--blank-penalty=0.75", "--json")
    delays = {c["chunk_ms"]: c["live"]["emission_ms"]["median"] for c in json.loads(line)["chunks"]}
    decoding = ModelSpec.load(tmp_path / "copy").decoding
    assert delays[decoding["chunk_ms"]] <= 250 < delays[2 * decoding["chunk_ms"]]
    assert decoding["blank_penalty"] == 0.75
    assert [file.read_bytes() for file in folder.iterdir()] == [before]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "bundled model, which tune never changes; give --out"),
        (["--model", BUNDLED], "bundled model"),
        (["--model", "openai/whisper-base"], "is a pretrained model"),
        (["--model", "model", "--out", "model"], "already exists"),
        (["--model", "model", "--out", "model/tuned"], "inside the model"),
        (["--model", "model", "--plot", "d.jsonl"], "ends in .png"),
        (["--model", "model", "--max-delay-ms", 500, "--chunk-ms", 320], "leave out --chunk-ms"),
        (["--model", "model", "--final-model", "model"], "each of the two models alone"),
    ],
)
def test_what_cannot_be_stored_is_refused_at_once(cli, folder, arguments, cause):
    status, out, (error,) = cli("tune", "d.jsonl", *arguments)
    assert (status, out) == (1, []) and cause in error


@pytest.mark.parametrize("name", ["model.json", "run.json"])
def test_a_language_model_is_copied_in_and_replaces_no_file(tmp_path, monkeypatch, name):
    def decoding():
        return json.loads((folder / name).read_text(encoding="utf-8"))["decoding"]

    (folder := tmp_path / "model").mkdir()
    (folder / name).write_text('{"format_version": 1, "decoding": {"beam": 3}}', encoding="utf-8")
    (source := tmp_path / "words.arpa").write_bytes(b"first")
    store(folder, {"lm": str(source), "lm_weight": 0.7})
    first = decoding()
    assert first == {"beam": 3, "lm": "a7937b64-words.arpa", "lm_weight": 0.7}

    def full_disk(source, target):
        target.write_bytes(b"sec")
        raise OSError

    source.write_bytes(b"second")
    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr(shutil, "copyfile", full_disk)
        store(folder, {"lm": str(source), "lm_weight": 0.9})
    assert decoding() == first and len(list(folder.iterdir())) == 2
    store(folder, {"lm": str(source)})
    assert [(folder / d["lm"]).read_bytes() for d in (first, decoding())] == [b"first", b"second"]
    store(folder, {"lm": "none"})
    assert "lm" not in decoding()


@pytest.mark.parametrize("given", [{"lm": "none"}, {"lm": ""}, {"method": "ctc-greedy"}])
def test_the_stored_model_decodes_as_the_chosen_trial_did(folder, given):
    own = {"lm": "own.lm", "blank_penalty": 2.0, "method": "ctc-greedy"}
    spec = ModelSpec.load(folder).model_copy(update={"decoding": own})
    spec.save(folder)
    chosen = Trial({}, in_effect(spec, given), None, None, 0)
    store(folder, _settings(spec, given, chosen))
    later = in_effect(ModelSpec.load(folder), {})
    assert later.model_dump(exclude={"lm"}) == chosen.options.model_dump(exclude={"lm"})
    assert ("lm" in ModelSpec.load(folder).decoding) == ("lm" not in given)


@pytest.mark.parametrize("graphs", [["ctc"], ["ctc", "rescore"], ["joiner"], ["decoder_step"]])
@pytest.mark.parametrize("given", [{}, {"lm_weight": 0.6}])
def test_a_sweep_starts_from_the_weight_that_the_search_gets(monkeypatch, graphs, given):
    model, taken = ToneModel([WORDS]), []
    model.spec = model.spec.model_copy(update={"graphs": {name: {} for name in graphs}})
    for name, method in METHODS.items():
        spy = method._replace(build=lambda _, options: taken.append(options.lm_weight))
        monkeypatch.setitem(METHODS, name, spy)
    build_search(model, DecodingOptions(beam=1, **given))
    assert taken == [in_effect(model.spec, given).lm_weight]
