"""Building language models, from the text to the file."""

import gzip
import json
import math
import textwrap
from itertools import pairwise

import numpy as np
import pytest
import torch
from arpa_reference import format_arpa, kneser_ney, made_up_sentences, parse_arpa, sentence_scores
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from harken import HarkenError
from harken.export.language_model import export_language_model
from harken.lm import open_lm
from harken.lm.building import build_ngram
from harken.lm.ngram import Ngram, score
from harken.lm.prose import sentences
from harken.lm.tokens import perplexity
from harken.preparation.lm_text import read_sentences
from harken.text.normaliser import TextNormaliser
from harken.text.units import BOUNDARY, SPECIAL_SYMBOLS, Units, UnitsConfig
from harken.training.lm_networks import HISTORY, NetworkConfig
from harken.training.lm_training import train_language_model

ENGLISH = TextNormaliser(language="en")
UNITS = Units.learn(
    ["the quick brown fox jumps over a lazy dog's"], UnitsConfig(kind="char"), ENGLISH
)
TRAIN, HELD = made_up_sentences(1500), made_up_sentences(100, seed=1)
LINES, HELD_LINES = ([" ".join(sentence) for sentence in part] for part in (TRAIN, HELD))


@pytest.fixture
def lm(cli, tmp_path, monkeypatch):
    """Runs `harken lm` in a folder that has text.txt and held.txt."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("harken.lm.cache.user_cache_path", lambda *_, **__: tmp_path / "cache")
    UNITS.save(tmp_path)
    (tmp_path / "text.txt").write_text("\n".join(LINES), encoding="utf-8")
    (tmp_path / "held.txt").write_text("\n".join(HELD_LINES), encoding="utf-8")
    return lambda arguments: cli("lm", *arguments.split(), "--model", tmp_path)


def total_probability(model, history):
    state = model.start_state
    for word in history:
        state = score(model.tables, state, model.id(word))[1]
    words = set(range(len(model.vocabulary))) - {model.start}
    return sum(math.exp(score(model.tables, state, word)[0]) for word in words)


@pytest.mark.parametrize("order", [1, 2, 3])
def test_probabilities_are_modified_kneser_neys(tmp_path, order):
    build_ngram(LINES, UNITS, tmp_path / "m.lm", order=order)
    probability, expected = kneser_ney(TRAIN, order), []
    for sentence in HELD[:30]:
        words = ("<s>", *sentence, "</s>")
        for n in range(1, len(words)):
            expected.append(math.log(probability(words[max(n - order + 1, 0) : n], words[n])))
    assert open_lm(tmp_path / "m.lm").word_scores(HELD[:30]) == pytest.approx(expected, abs=1e-4)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.lists(st.sampled_from("abcd"), min_size=1), min_size=1), st.integers(1, 6))
def test_any_text_gives_probabilities_that_sum_to_one(tmp_path, text, order):
    build_ngram(map(" ".join, text), UNITS, tmp_path / "m.lm", order=order)
    model = Ngram.open(tmp_path / "m.lm")
    for history in ([], text[0], text[-1][:2], ["new", "a"]):
        assert total_probability(model, history) == pytest.approx(1, abs=1e-4)


def test_arpa_and_packed_files_hold_the_same_model(lm, tmp_path):
    for arguments in ("text.txt --out a.arpa.gz", "text.txt --out b.lm", "a.arpa.gz --out c.lm"):
        assert lm(arguments)[0] == 0
    table = parse_arpa(gzip.decompress((tmp_path / "a.arpa.gz").read_bytes()).decode())
    expected = [value for sentence in HELD for value in sentence_scores(table, sentence)]
    for name in ("a.arpa.gz", "b.lm", "c.lm"):
        assert open_lm(tmp_path / name).word_scores(HELD) == pytest.approx(expected, abs=1e-4)
    known = [(word,) in table for sentence in HELD for word in (*sentence, "</s>")]
    reference = math.exp(-np.array(expected)[known].mean())
    assert lm("b.lm --dev held.txt")[1][1] == (
        f"perplexity {reference:.1f} on {len(known) - len(HELD)} words, "
        f"without {known.count(False)} unknown"
    )


def test_pruning_fills_its_size_and_keeps_what_matters(tmp_path):
    def built(name, **options):
        build_ngram(LINES, UNITS, tmp_path / name, **options)
        model = Ngram.open(tmp_path / name)
        return model, (tmp_path / name).stat().st_size, perplexity(model, UNITS, HELD_LINES)[0]

    _, whole_size, whole = built("whole.lm")
    pruned, size, kept = built("pruned.lm", max_bytes=6000)
    assert 5400 < size <= 6000 < whole_size / 10
    assert kept < 1.05 * whole < 0.7 * built("words.lm", order=1)[2]
    for history in ([], HELD[0][:1], TRAIN[0][:3]):  # To within the steps of its weights.
        assert total_probability(pruned, history) == pytest.approx(1, abs=0.08)


def test_a_small_size_drops_the_rarest_words_and_stays_a_distribution(lm, tmp_path):
    rare = [f"{a[0]}{b[0]} {a[0]}" for a, b in pairwise(TRAIN)]
    (tmp_path / "rare.txt").write_text("\n".join(rare), encoding="utf-8")
    assert lm("text.txt rare.txt --out m.arpa --max-mb 0.01")[0] == 0
    model = Ngram.open(tmp_path / "m.arpa")
    assert len(model.vocabulary) == 1000 and "bab" in model.vocabulary
    for history in ([], ["bab"], TRAIN[0][:3]):
        assert total_probability(model, history) == pytest.approx(1, abs=1e-4)


def test_a_model_over_units_has_every_unit(lm, tmp_path):
    status, output, _ = lm("text.txt --out m.lm --over units --order 3 --dev held.txt")
    assert status == 0 and output[0].endswith(f"to order 3 over {len(UNITS)} units")
    model = open_lm(tmp_path / "m.lm", UNITS)
    assert model.is_over_units(UNITS) and len(set(model.unit_ids(UNITS))) == len(UNITS)


def test_an_arpa_file_over_bytes_is_not_taken_for_words(lm, tmp_path):
    units = Units(kind="bytes", symbols=(*SPECIAL_SYMBOLS, *map(chr, range(256))))
    build_ngram(LINES[:20], units, tmp_path / "m.arpa", "units", 2)
    assert open_lm(tmp_path / "m.arpa", units).is_over_units(units)
    with pytest.raises(HarkenError, match="another model's units"):
        open_lm(tmp_path / "m.arpa", UNITS)


def test_an_arpa_file_is_converted_from_its_encoding_and_replaces_a_damaged_model(lm, tmp_path):
    table = {("the",): (-0.5, 0), ("caf\u00e9",): (-2, 0)}
    (tmp_path / "old.arpa").write_text(format_arpa(table), encoding="cp1252")
    (tmp_path / "m.lm").write_bytes(b'Harken language model\n{"format_version":1e999')
    assert lm("old.arpa --out m.lm --encoding cp1252")[0] == 0
    scores = open_lm(tmp_path / "m.lm").word_scores([["caf\u00e9"]])
    assert scores[0] == pytest.approx(-2 * math.log(10), abs=1e-4)


def test_held_out_text_that_is_trained_on_is_named(lm):
    assert lm("text.txt --out m.lm --order 2 --dev held.txt")[::2] == (0, [])
    status, _, (warning,) = lm("text.txt held.txt --out m.lm --order 2 --dev held.txt")
    assert status == 0 and warning.startswith("held.txt: 100 of its 100 sentences are in the text")


def test_a_network_learns_from_one_word():
    config = NetworkConfig(kind="lstm", width=32, layers=1, max_epochs=30)
    network = train_language_model([[3, 4]], 6, config)
    assert network(torch.tensor([[BOUNDARY, 3, 4]])).argmax(2).tolist() == [[3, 4, BOUNDARY]]


PROSE = [
    "Mr. J. Smith came down the long road at dusk, and nobody in the village saw him come.",
    '"Is it you?" she asked, when he had knocked twice at the door of the house by the mill.',
    "It was I.",
    "He paid 3.5 pounds for the room, which was a great deal more than it was worth to him!",
]


@pytest.mark.parametrize("width", [40, 72, 1000])
def test_prose_is_cut_into_sentences_however_it_is_wrapped(width):
    text = "\n\n".join(["Chapter One", *[textwrap.fill(" ".join(PROSE), width)] * 3])
    assert list(map(str.strip, sentences(text.splitlines()))) == ["Chapter One", *PROSE * 3]


def test_lines_that_are_not_wrapped_stay_apart():
    commands = [f"turn the light on in room {name}" for name in ("one", "two", "six", "ten")]
    for lines in (LINES, commands, PROSE, [f"Yes. Now {command}." for command in commands]):
        found = list(map(str.strip, sentences(lines)))
        assert all(any(sentence in line for line in lines) for sentence in found[:50])
    assert list(sentences(["你好。\u201c走吧\uff01\u201d他说"])) == [
        "你好。",
        "\u201c走吧\uff01\u201d",
        "他说",
    ]


def test_every_kind_of_source_gives_the_same_normalised_text(tmp_path):
    written, spoken = ["It costs $5.", "Call Ann"], ["it costs five dollars", "call ann"]
    records = (json.dumps({"key": t[:2], "wav": f"{t[:2]}.wav", "txt": t}) for t in written)
    cues = (f"{n}\n00:00:0{n},000 --> 00:00:0{n},900\n{t}\n" for n, t in enumerate(written))
    files = {
        "windows.txt": "\ufeff" + "\r\n\r\n".join(written),
        "books/a/1.TXT": written[0],
        "books/b/2.txt.gz": written[1],
        "books/README.md": "not this",
        "corpus/train.jsonl": "\n".join(records),
        "corpus/test.jsonl": '{"key": "x", "wav": "x.wav", "txt": "nor this"}',
        "kaldi/text": f"a {written[0]}\nb {written[1]}",
        "kaldi/wav.scp": "a /a.wav\nb /b.wav",
        "talk.srt": "\n".join(cues),
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        data = text.encode()
        (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
    for name in ("windows.txt", "books", "corpus", "corpus/train.jsonl", "kaldi/text", "talk.srt"):
        assert list(read_sentences([tmp_path / name], ENGLISH)) == spoken, name


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("missing.txt --out m.lm", "missing.txt: No such file"),
        ("empty.txt --out m.lm", "empty.txt: it has no words"),
        ("chinese.txt --out m.lm", "chinese.txt: the model cannot spell most of its words"),
        ("text.txt --out m.lm --dev missing.txt", "missing.txt: No such file"),
        ("text.txt", "give --out"),
        ("text.txt --out text.txt", "it is also the input"),
        ("text.txt --out held.txt", "held.txt: it exists and is no language model"),
        ("text.txt --out .", "it is a folder"),
        ("text.txt --out m.lm --order 13", "--order: give more than 0 and at most 12"),
        ("text.txt --out m.lm --max-mb nan", "--max-mb: give more than 0"),
        ("text.txt --out m.lm --max-mb 0.001", "--max-mb: the words alone take"),
        ("text.txt --out m.lm --max-mb 1e-9", "--max-mb: the words alone take"),
        ("chinese.arpa --out m.lm", "chinese.arpa: the model cannot spell most of its words"),
        ("text.txt --out m.lm --width 64", "--width: it needs --kind lstm"),
        ("text.txt --out m.lm --kind lstm --over words", "--over: it needs --kind ngram"),
        ("text.txt --out m.lm --kind lstm --width 50", "multiple of 32"),
        ("text.txt --out m.arpa --kind lstm", "ARPA holds only n-grams"),
    ],
)
def test_a_mistake_gives_one_line_and_changes_no_file(lm, tmp_path, arguments, message):
    (tmp_path / "empty.txt").write_text("\n...\n", encoding="utf-8")
    (tmp_path / "chinese.txt").write_text("今天天气很好", encoding="utf-8")
    (tmp_path / "chinese.arpa").write_text(format_arpa({("今天",): (-1, 0)}), encoding="utf-8")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    status, _, errors = lm(arguments)
    assert status == 1 and len(errors) == 1 and message in errors[0]
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_an_lstm_learns_a_text_and_is_refused_by_other_units(lm, tmp_path):
    (tmp_path / "two.txt").write_text("the fox jumps\na lazy dog\n" * 20, encoding="utf-8")
    options = "--kind lstm --width 32 --layers 1 --max-epochs 10"
    assert lm(f"two.txt --out m.lm {options}")[0] == 0
    model = open_lm(tmp_path / "m.lm", UNITS, threads=1)
    texts = ["a lazy dog", "the fox jumps", "the lazy dog", ""]
    scores = model.score_sentences([UNITS.encode(text) for text in texts])
    assert min(scores[:2]) > -4 and max(scores[2:]) < min(scores[:2]) - 1
    with pytest.raises(HarkenError, match="another model's units"):
        open_lm(tmp_path / "m.lm", Units.learn(["abc"], UnitsConfig(kind="char")))


@pytest.mark.parametrize("kind", ["lstm", "transformer"])
@torch.no_grad()
def test_a_networks_steps_equal_its_whole_pass(kind):
    torch.manual_seed(0)
    network = NetworkConfig(kind=kind, width=64, layers=2).new_network(20).eval()
    tokens, states = torch.randint(20, (3, 2 * HISTORY)), torch.zeros(3, network.state_size)
    for place, expected in enumerate(network(tokens).log_softmax(dim=2).unbind(1)):
        log_probs, states = network.step(tokens[:, place], states)
        assert torch.allclose(log_probs, expected, atol=1e-4)


def test_an_exported_transformer_scores_as_pytorch_does_whatever_its_batch(tmp_path):
    torch.manual_seed(0)
    network = NetworkConfig(kind="transformer", width=32, layers=1).new_network(len(UNITS)).eval()
    export_language_model(network, network.graph(), "transformer", UNITS, tmp_path / "m.lm")
    model, texts = open_lm(tmp_path / "m.lm", threads=1), list(map(UNITS.encode, HELD_LINES[:70]))
    scores = model.score_sentences(texts)
    for text, found in list(zip(texts, scores, strict=True))[::7]:
        tokens = torch.tensor([[BOUNDARY, *text, BOUNDARY]])
        expected = network(tokens[:, :-1]).log_softmax(dim=2).gather(2, tokens[:, 1:, None]).sum()
        assert found == pytest.approx(expected.item(), rel=0.005)
        assert found == pytest.approx(model.score_sentences([text])[0], abs=1e-4)
