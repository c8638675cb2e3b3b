"""`harken evaluate`, on a model whose every word and time is known."""

import base64
import json
from html.parser import HTMLParser

import numpy as np
import pytest
from tones import ToneModel, tone_recognizer

from harken.audio import Clip
from harken.errors import HarkenError
from harken.evaluation import emission_delay, evaluate
from harken.evaluation.assessment import Assessment, Measured
from harken.evaluation.latency import live_latency
from harken.evaluation.scoring import scoring_normaliser
from harken.manifest import Utterance, write_manifest
from harken.runtime.words import Word
from harken.text.normaliser import VERBATIM, TextNormaliser

WORDS = "one two three four 打 开 灯"
MARKUP = '<img src=x> & "厨房"'


class HardOfHearing(ToneModel):
    """It hears `two` as `three`."""

    def run(self, graph, *inputs):
        outputs = super().run(graph, *inputs)
        if graph == "ctc":
            (two,), (three,) = self.units.encode("two"), self.units.encode("three")
            outputs[0][:, three] = outputs[0][:, [two, three]].max(axis=1)
            outputs[0][:, two] = -15
        return outputs


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.texts.append(data.strip())


@pytest.fixture
def score(cli, tmp_path, monkeypatch):
    """Twelve utterances. In those of the first scene, the reference differs from what is said."""
    models = {"good": ToneModel([WORDS]), "bad": HardOfHearing([WORDS])}
    monkeypatch.setattr("harken.api._backend", lambda folder, _: models[folder.name])
    utterances = []
    for n in range(12):
        models["good"].record(wav := tmp_path / f"{n}.wav", ["one two three four", 0.2 * n])
        text = (
            ["one 灯 three four", "one two three four 打 开", "two three four"][n] if n < 3 else ""
        )
        scene = {"Scene": MARKUP if n < 3 else "car"}
        key = f"{MARKUP}{n}"
        utterances.append(Utterance(key, wav, text or "One, two three four.", extra=scene))
    write_manifest(data := tmp_path / "data.jsonl", utterances)
    return lambda *more: cli("evaluate", data, "--method", "ctc-greedy", "--live", 1, *more)


def test_json_has_the_counts_and_the_slices(score):
    status, (line,), _ = score("--model", "good", "--json", "--by", "scene", "--by", "duration,snr")
    scores = json.loads(line)
    assert status == 0 and scores["wer"] == scores["mer"] == pytest.approx(400 / 49, abs=1e-3)
    names = "substitutions", "deletions", "insertions", "word_errors", "words", "unreadable"
    assert [scores[name] for name in names] == [1, 2, 1, 4, 49, 0]
    assert scores["mer_parts"] == {"characters": 100, "words": pytest.approx(100 / 46, abs=1e-3)}
    assert scores["wer_interval"][0] < scores["wer"] < scores["wer_interval"][1]
    assert scores["seconds"] == pytest.approx(12 * 0.48 + 0.2 * 66) and scores["rtf"] > 0
    scenes = [(each["value"], each["word_errors"], each["words"]) for each in scores["by"]["scene"]]
    assert scenes == [(MARKUP, 4, 13), ("car", 0, 36)]
    assert scores["by"]["duration"][0]["value"] == "under 0.9 s"
    # Only in the recording with no pause is the speech taken for the noise.
    assert [each["utterances"] for each in scores["by"]["snr"]][-1] < 12
    assert [scores["live"][name] for name in ("chunk_ms", "utterances", "aligned")] == [
        640,
        1,
        True,
    ]


def test_scoring_dev_in_the_place_of_test_is_said(cli, score, tmp_path):
    (tmp_path / "data.jsonl").rename(tmp_path / "dev.jsonl")
    write_manifest(tmp_path / "train.jsonl", [Utterance("a", tmp_path / "0.wav", "one")])
    options = "--model", "good", "--method", "ctc-greedy", "--live", 0
    status, _, errors = cli("evaluate", tmp_path, *options)
    assert status == 0 and "it has no test split; dev is scored" in errors[-1]
    assert cli("evaluate", tmp_path / "dev.jsonl", *options)[::2] == (0, [])


def test_two_models_are_compared(score):
    scores = json.loads(score("--model", "bad", "--model", "good", "--json")[1][0])
    assert [model["word_errors"] for model in scores["models"]] == [15, 4]
    assert scores["wer"] == scores["models"][0]["wer"]
    comparison = scores["comparison"]
    assert comparison["difference"] == pytest.approx(-1100 / 49, abs=1e-3)
    assert comparison["significant"] and comparison["better"] == "good"
    assert comparison["p_value"] == pytest.approx(2 / 2**11, abs=2e-3)
    assert score("--model", "good", "--model", "bad")[1][-1].startswith("A is significantly better")
    assert "do not differ" in score("--model", "bad", "--model", "bad")[1][-1]


def test_unreadable_audio_is_named_and_scored_both_ways(score, tmp_path):
    (tmp_path / "5.wav").unlink()
    status, out, (error,) = score("--model", "good", "--report", tmp_path / "r.html")
    assert status == 1 and "5.wav" in error
    assert out[0].startswith("MER 8.89%") and "MER with unreadable 16.33%" in "".join(out)
    assert any("5.wav" in text for text in Page(tmp_path / "r.html").texts)


def test_a_model_gains_nothing_by_failing_where_the_other_did_not(tmp_path):
    model = ToneModel([WORDS])
    utterances = [Utterance(name, tmp_path / f"{name}.wav", "one two") for name in "ab"]
    model.record(tmp_path / "a.wav", ["one two"])
    first = evaluate(tone_recognizer(model), utterances)
    model.record(tmp_path / "b.wav", ["one"])
    both = [Measured("", first), Measured("", evaluate(tone_recognizer(model), utterances))]
    assert [each.rate.counts.wer for each in Assessment(both, VERBATIM).scores] == [50, 25]
    with pytest.raises(HarkenError, match=r"gone\.wav"):
        evaluate(tone_recognizer(model), [Utterance("", tmp_path / "gone.wav", "one")])


def test_two_models_share_one_normaliser_in_either_order():
    own = VERBATIM, TextNormaliser(language="en", labels=("bob",)), TextNormaliser(language="en")
    verbatim, labelled, plain = (tone_recognizer(ToneModel(["a"], normaliser=each)) for each in own)
    utterances = [Utterance("", None, "Bob: pay 42 now")]
    for pair in (verbatim, labelled), (plain, labelled):
        normalise = scoring_normaliser(pair, utterances)
        assert normalise == scoring_normaliser(pair[::-1], utterances)
        assert normalise(utterances[0].txt) == "pay forty two now"


def test_the_report_stands_alone_and_users_text_stays_text(score, tmp_path):
    path = tmp_path / "new" / "report.html"
    assert score("--model", "good", "--model", "bad", "--by", "scene", "--report", path)[0] == 0
    page = Page(path)
    assert not {"img", "script", "link", "a"} & {tag for tag, _ in page.tags}
    assert {MARKUP, f"{MARKUP}1", "灯", "MER by scene", "MER by SNR"} <= set(page.texts)
    assert any(text.startswith("A is significantly better") for text in page.texts)
    worst = next(attributes["src"] for tag, attributes in page.tags if tag == "audio")
    (tmp_path / "worst.mp3").write_bytes(base64.b64decode(worst.split(",")[1]))
    heard, said = (Clip(tmp_path / name).read(8000) for name in ("worst.mp3", "1.wav"))
    assert 0 <= len(heard) - len(said) <= 288  # The encoder may leave its lead-in unmarked.
    assert np.corrcoef(heard[-len(said) :][:3800], said[:3800])[0, 1] > 0.95


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--by", "room"], "data.jsonl: no utterance has the field 'room'"),
        (["--report", "data.jsonl"], "ends in .html"),
        (["--report", "data.jsonl/r.html"], "not a folder"),
        (["--model", "a", "--model", "b"], "one model, or two"),
    ],
)
def test_mistakes_are_refused_before_decoding(score, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    status, out, (error,) = score("--model", "never-loaded", *arguments)
    assert (status, out) == (1, []) and cause in error


def test_the_mean_delay_leaves_out_what_is_too_long_to_align(tmp_path, monkeypatch, caplog):
    model = ToneModel([WORDS])
    model.record(tmp_path / "a.wav", ["one two", 2])
    scores = evaluate(tone_recognizer(model), [Utterance("a", tmp_path / "a.wav", "one two")])
    assert emission_delay(scores, model) == 0 and not caplog.text
    monkeypatch.setattr("harken.evaluation.latency.LONGEST_ALIGNED_SECONDS", 1)
    assert emission_delay(scores, model) is None and "over 1 s; there are 1" in caplog.text


class Slow(ToneModel):
    """Each call of its encoder takes `cost` seconds, on a clock of its own."""

    now = cost = 0.0

    def run(self, graph, *inputs):
        self.now += self.cost * (graph == "encoder")
        return super().run(graph, *inputs)


@pytest.mark.parametrize(
    ("cost", "emission", "final"),
    [
        # The words end at 0.04, 0.56 and 1.08 s, and their chunks at 0.4, 0.8 and 1.2 s. The
        # speech ends at 1.16 s, and the endpoint's pause in the chunk that ends at 2.4 s.
        (0.0, (0.24, 0.36), 1.24),
        (0.1, (0.34, 0.46), 1.34),
        (0.5, (0.84, 0.86), 2.24),  # Slower than the audio, so chunks queue.
    ],
)
def test_live_latency_counts_waiting_and_work(tmp_path, monkeypatch, cost, emission, final):
    monkeypatch.setattr("harken.evaluation.latency.speech_span", lambda _: (0, 1.16 + 0.3))
    words = [Word(word, 0, end, 1) for word, end in [("one", 0.04), ("two", 0.56), ("one", 1.08)]]
    monkeypatch.setattr("harken.runtime.aligner.align", lambda *_: words)
    model = Slow([WORDS])
    model.cost = cost
    model.record(tmp_path / "a.wav", ["one", 0.4, "two", 0.4, "one", 0.52])
    utterances = [Utterance("a", tmp_path / "a.wav", "one two one")]
    recognizer = tone_recognizer(model, chunk_ms=400, endpoint_ms=1000)
    latency = live_latency(recognizer, utterances, model, clock=lambda: model.now)
    assert latency.aligned and latency.emission == pytest.approx(emission)
    assert latency.final.median == pytest.approx(final)
