"""Other toolkits' ARPA files, and the packed files that they become."""

import gzip
import math
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from arpa_reference import format_arpa, sentence_scores
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from harken import HarkenError
from harken.lm import arpa_reader, open_lm
from harken.lm.ngram import Ngram
from harken.lm.packing import write_packed
from harken.text.normaliser import TextNormaliser
from harken.text.units import SPECIAL_SYMBOLS, Units

ARPA = """\\data\\
ngram 1=6
ngram 2=4
ngram 3=2

\\1-grams:
-2.0\t<unk>
-99\t<s>\t-0.5
-0.8\t</s>
-0.6\tthe\t-0.3
-0.9\tcat\t-0.2
-1.1\tsat

\\2-grams:
-0.2\t<s> the\t-0.1
-0.4\tthe cat\t-0.15
-0.3\tcat sat
-0.1\tsat </s>

\\3-grams:
-0.05\t<s> the cat
-0.25\tthe cat sat

\\end\\
"""
SENTENCES = [["the", "cat", "sat"], ["the", "sat", "dog"], ["cat"]]
BY_HAND = [-0.2, -0.05, -0.25, -0.1, -0.2, -1.5, -2.0, -0.8, -1.4, -1.0]
LOWER = TextNormaliser(language="en")


def units_of(*symbols, kind="char", normaliser=LOWER):
    return Units(kind=kind, symbols=(*SPECIAL_SYMBOLS, *symbols), normaliser=normaliser)


LETTERS = units_of(*"\u2581acehst")


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr("harken.lm.cache.user_cache_path", lambda *_, **__: tmp_path / "cache")
    return tmp_path / "cache"


@pytest.fixture
def saved(tmp_path):
    def save(text, name="model.arpa"):
        data = text.encode() if isinstance(text, str) else text
        (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        return tmp_path / name

    return save


def log10s(model, sentences=SENTENCES):
    return model.word_scores(sentences) / math.log(10)


def shouted(text):
    return text.replace("the", "THE").replace("cat", "CAT").replace("sat", "SAT")


FORMS = {
    "plain": ARPA,
    "spaces": ARPA.replace("\t", "  ").replace("ngram 1=", "ngram  1=   "),
    "windows": "\ufeff" + ARPA.replace("\n", "\r\n"),
    "comment": "This model is in the public domain.\n\nngram counts follow\n" + ARPA,
    "empty lines": ARPA.replace("\n", "\n \n"),
    "no empty lines": ARPA.replace("\n\n", "\n").rstrip(),
    "librispeech": shouted(ARPA).replace("<unk>", "<UNK>"),
    "all capitals": ARPA.upper(),
    "lmplz": ARPA.replace("-99", "0").replace("<unk>", "<unk>\t0"),
    "infinity": ARPA.replace("-99", "-inf").replace("-0.05", "-5e-2"),
    "past a float's range": ARPA.replace("-99", "-1e308"),
    "an empty order": ARPA.replace("3=2", "3=2\nngram 4=0").replace("\\end", "\\4-grams:\n\\end"),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", ["model.lm", "model.arpa.gz"])
def test_every_form_gives_the_scores_worked_by_hand(saved, form, name):
    model = open_lm(saved(FORMS[form], name), LETTERS)
    assert model.counts == (6, 4, 2)
    assert log10s(model) == pytest.approx(BY_HAND, abs=1e-5)


WORDS = st.sampled_from(["a", "b", "é", "a\u00a0b", "中"])
WEIGHTS = st.tuples(st.integers(-400, 0), st.sampled_from([0, 0, -37, 21, -150]))


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.dictionaries(st.lists(WORDS, min_size=2, max_size=5).map(tuple), WEIGHTS, max_size=80),
    st.lists(st.lists(WORDS | st.just("new"), max_size=12), min_size=1, max_size=8),
)
def test_any_ngrams_score_by_the_definition_even_without_their_lower_orders(
    saved, tmp_path, grams, sentences
):
    table = {(w,): (-1.0, -0.25) for w in ["<s>", "</s>", "<unk>", "a", "b", "é", "a\u00a0b", "中"]}
    table |= {("<s>", "a", "b"): (-0.5, 0), ("a",) * 6: (-0.1, 0)}
    table |= {gram: (p / 100, backoff / 100) for gram, (p, backoff) in grams.items()}
    sentences = [*sentences, *map(list, grams)]
    write_packed(packed := tmp_path / "m.lm", arpa_reader.read_arpa(saved(format_arpa(table))))
    expected = [score for sentence in sentences for score in sentence_scores(table, sentence)]
    assert Ngram.open(packed).word_scores(sentences) == pytest.approx(expected, abs=1e-4)


def test_a_word_may_hold_a_vertical_tab_as_in_kenlm(saved):
    model = Ngram.open(saved(ARPA.replace("cat", "c\va\ft")))
    assert log10s(model, [["the", "c\va\ft", "sat"]]) == pytest.approx(BY_HAND[:4], abs=1e-5)


def test_without_unk_a_new_word_counts_as_the_rarest_one(saved):
    closed = ARPA.replace("-2.0\t<unk>\n", "").replace("1=6", "1=5")
    for text in (closed, ARPA.replace("-2.0", "-99")):
        scores = log10s(Ngram.open(saved(text)), [["sat", "dog"]])
        assert scores[1] == pytest.approx(-1.1, abs=1e-5)


def test_words_take_the_case_that_the_model_writes(saved):
    upper = units_of(*"\u2581ACEHST", normaliser=TextNormaliser(case="upper"))
    sentences = [[word.upper() for word in sentence] for sentence in SENTENCES]
    path = saved(ARPA)
    assert log10s(Ngram.open(path, upper), sentences) == pytest.approx(BY_HAND, abs=1e-5)
    assert log10s(Ngram.open(path, LETTERS)) == pytest.approx(BY_HAND, abs=1e-5)
    assert list(Ngram.open(saved(shouted(ARPA))).vocabulary)[3:] == ["CAT", "SAT", "THE"]


def test_units_are_told_from_words_and_another_models_are_refused(saved):
    def over(*words):
        return saved(format_arpa({(word,): (-1, 0) for word in ("<s>", "</s>", "<unk>", *words)}))

    pieces = units_of("\u2581a", "\u2581c", "a", "t", kind="bpe")
    model = Ngram.open(over("\u2581A", "\u2581C", "A"), pieces)
    assert model.is_over_units(pieces)
    names = [model.vocabulary[word] for word in model.unit_ids(pieces)]
    assert names == ["<s>", "<unk>", "</s>", "\u2581a", "\u2581c", "a", "<unk>"]
    assert not Ngram.open(over("a", "t")).is_over_units(pieces)  # Spelt letters are words.
    for space in ("|", "<space>"):
        model = Ngram.open(over("a", "t", space))
        assert model.is_over_units(LETTERS)
        assert model.unit_ids(LETTERS)[LETTERS.space] == model.id(space)
    assert Ngram.open(over("中", "文")).is_over_units(units_of("中", "文"))
    with pytest.raises(HarkenError, match="another model's units"):
        Ngram.open(over("\u2581the", "ing"), pieces)
    with pytest.raises(HarkenError, match="cannot spell most of its words, such as '中'"):
        Ngram.open(over("中"), pieces)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not a language model"),
        ("the cat sat\n", "not a language model"),
        (b"mmap lm http://kheafield.com/code format version 5\n\0", "KenLM's binary format"),
        (ARPA.encode("utf-16"), "not UTF-8"),
        ("iARPA\n\n" + ARPA, "IRSTLM's iARPA format"),
        (ARPA.replace("2=4", "2=5"), "line 20: there are fewer 2-grams"),
        (ARPA.replace("2=4", "2=3"), r"line 18: expected \\3-grams:"),
        (ARPA.replace("1=6", "1=60000000000"), "the limits are"),
        (ARPA.replace("cat sat\n-0.1", "cat ran\n-0.1"), "line 17: 'ran' is not among the 1-grams"),
        (ARPA.replace("-0.4", "-0,4"), "line 16: expected a log-probability"),
        (ARPA.replace("-0.4", "nan"), "line 16: expected a log-probability"),
        (ARPA.replace("-0.4", "0.4"), "line 16: expected a log-probability of at most 0"),
        (ARPA.replace("sat </s>", "cat sat"), "'cat sat' is listed twice"),
        (ARPA.replace("-1.1\tsat", "-1.1\tsat\n-1\tsat").replace("1=6", "1=7"), "'sat' is listed"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(saved, text, message):
    with pytest.raises(HarkenError, match=f"model.arpa.*{message}"):
        open_lm(saved(text))


def test_a_file_cut_anywhere_is_refused(saved, tmp_path):
    write_packed(tmp_path / "whole.lm", arpa_reader.read_arpa(saved(ARPA)))
    zipped, cut = gzip.compress(ARPA.encode()), tmp_path / "cut.gz"
    for length in range(len(ARPA) - 1):
        with pytest.raises(HarkenError):
            arpa_reader.read_arpa(saved(ARPA[:length]))
    for whole in (zipped, (tmp_path / "whole.lm").read_bytes()):
        for length in range(0, len(whole), 3):
            cut.write_bytes(whole[:length])
            with pytest.raises(HarkenError):
                open_lm(cut)


def test_a_damaged_or_newer_packed_file_is_refused(saved, tmp_path):
    write_packed(path := tmp_path / "whole.lm", arpa_reader.read_arpa(saved(ARPA)))
    whole = path.read_bytes()
    with pytest.raises(HarkenError, match="damaged"):
        open_lm(saved(whole[:530] + bytes([whole[530] ^ 1]) + whole[531:], "a.lm"))
    with pytest.raises(HarkenError, match="upgrade Harken"):
        open_lm(saved(whole.replace(b'"format_version":1', b'"format_version":9'), "b.lm"))


def test_a_file_is_converted_once_and_again_when_it_changes(saved, cache, monkeypatch):
    calls, read = [], arpa_reader.read_arpa
    monkeypatch.setattr(arpa_reader, "read_arpa", lambda *a: calls.append(a) or read(*a))
    path = saved(ARPA)
    with ThreadPoolExecutor(4) as pool:
        models = list(pool.map(Ngram.open, [path] * 8))
    assert len(calls) == 1
    assert not models[0].tables[0].flags.owndata
    before = path.stat()
    saved(ARPA.replace("-0.2\t<s>", "-0.7\t<s>"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns + 10**9))
    assert log10s(Ngram.open(path))[0] == pytest.approx(-0.7, abs=1e-5)
    assert np.allclose(log10s(models[0]), BY_HAND, atol=1e-5)  # What is open is not disturbed.
    assert os.name == "nt" or len(list(cache.rglob("*.lm"))) == 1


def test_a_damaged_copy_in_the_cache_is_made_again(saved, cache):
    Ngram.open(path := saved(ARPA))
    (copy,) = cache.rglob("*.lm")
    copy.unlink()
    copy.write_bytes(b"")
    assert log10s(Ngram.open(path)) == pytest.approx(BY_HAND, abs=1e-5)
