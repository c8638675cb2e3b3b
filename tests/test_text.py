import json

import jiwer
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tones import ToneModel

from harken.errors import HarkenError
from harken.evaluation import evaluate
from harken.manifest import Utterance
from harken.metrics import ErrorCounts
from harken.runtime.options import DecodingOptions
from harken.runtime.recognizer import Recognizer
from harken.runtime.words import words_of
from harken.search.base import Token
from harken.text.normaliser import TextNormaliser
from harken.text.units import BLANK, BOUNDARY, UNKNOWN, Units, UnitsConfig

TEXTS = ["the cat's on the mat", "Größe zählt", "今天 天气 good"]
sentences = st.lists(st.sampled_from(["a", "ab", "b", "ccc"]), max_size=8).map(" ".join)


@pytest.mark.parametrize("kind", ["char", "word", "bpe"])
def test_units_give_back_the_text_after_being_stored(kind, tmp_path):
    Units.learn(TEXTS, UnitsConfig(kind=kind, size=40)).save(tmp_path)
    units = Units.load(tmp_path)
    assert [units.symbols[i] for i in (BLANK, UNKNOWN, BOUNDARY)] == [
        "<blank>",
        "<unk>",
        "<sos/eos>",
    ]
    assert [units.decode(units.encode(f" {text}\t")) for text in TEXTS] == TEXTS
    assert UNKNOWN in units.encode("жук")


def test_too_few_bpe_pieces_are_refused_with_the_number_needed():
    with pytest.raises(HarkenError, match="at least 8"):
        Units.learn(["abcd"], UnitsConfig(size=7))
    assert len(Units.learn(["abcd"], UnitsConfig(size=8))) == 8


def test_words_take_their_times_from_their_units():
    units = Units.learn(["hi 今天"], UnitsConfig(kind="char"))
    tokens = [Token(u, 10 * i, 1 - i / 10) for i, u in enumerate(units.encode("hi 今天"))]
    words = words_of(tokens, units, 0.04, 9.0)
    assert [(w.word, w.start, w.end, w.confidence) for w in words] == [
        ("hi", 0.0, 0.56, 0.9),
        ("今", 1.18, 1.36, 0.7),
        ("天", 1.58, 1.76, 0.6),
    ]


@given(st.lists(st.tuples(sentences.filter(bool), sentences), min_size=1, max_size=4))
def test_error_rates_equal_jiwers(pairs):
    counts = ErrorCounts()
    for pair in pairs:
        counts.add(*pair)
    references, hypotheses = map(list, zip(*pairs, strict=True))
    assert counts.wer == pytest.approx(100 * jiwer.wer(references, hypotheses))
    unspaced = ([text.replace(" ", "") for text in texts] for texts in (references, hypotheses))
    assert counts.cer == pytest.approx(100 * jiwer.cer(*unspaced))


def test_case_and_punctuation_are_not_errors():
    counts = ErrorCounts()
    counts.add("Well, it\u2019s 'late'。", "WELL IT'S LATE")
    counts.add("it's", "its")
    assert (counts.words, counts.word_errors) == (4, 1)


MIXED = ["我想买 iPhone 15 Pro。", "今天 天气 very good", "打开WiFi设置", "Turn it on, please"]


@pytest.mark.parametrize("kind", ["char", "word", "bpe"])
def test_mixed_text_comes_back_with_the_right_spaces(kind, tmp_path):
    Units.learn(MIXED, UnitsConfig(kind=kind, size=40), TextNormaliser.for_corpus(MIXED)).save(
        tmp_path
    )
    units = Units.load(tmp_path)
    assert [units.decode(units.encode(text)) for text in MIXED] == [
        "我想买 iphone 十五 pro",
        "今天天气 very good",
        "打开 wifi 设置",
        "turn it on please",
    ]
    assert [units.symbols[unit] for unit in units.encode("天氣15")] == list("天气十五")
    assert units.encode("龍") == [UNKNOWN]
    tokens = [Token(unit, frame, 1) for frame, unit in enumerate(units.encode("very good天气 on"))]
    words = words_of(tokens, units, 0.04, 9.0)
    assert [word.word for word in words] == ["very", "good", "天", "气", "on"]


@pytest.mark.parametrize("english", ["", "ok"])
def test_chinese_characters_do_not_count_as_pieces(english):
    text = "".join(map(chr, range(0x4E00, 0x5600))) + english
    units = Units.learn([text], UnitsConfig(), TextNormaliser(language="zh"))
    assert len(units) > 1900
    assert units.decode(units.encode(text)) == units.normaliser(text)


def test_units_that_were_stored_without_a_normaliser_change_nothing(tmp_path):
    symbols = ["<blank>", "<unk>", "<sos/eos>", "\u258142", "\u2581Yes,", "\u2581今天"]
    (tmp_path / "units.json").write_text(json.dumps({"kind": "word", "symbols": symbols}))
    units = Units.load(tmp_path)
    assert units.encode(" Yes, 42 今天 今天 yes") == [4, 3, 5, 5, UNKNOWN]
    assert units.decode([4, 3, 5, 5]) == "Yes, 42 今天 今天"


def test_each_chinese_character_is_scored_as_a_word():
    counts = ErrorCounts()
    counts.add("今天 天气very good", "今天天汽 very good")
    assert (counts.words, counts.word_errors) == (6, 1)


def test_evaluation_normalises_references_as_the_model_does(tmp_path):
    model = ToneModel(["pay forty two dollars"])
    model.record(tmp_path / "a.wav", ["pay forty two dollars"])
    utterance = Utterance("a", tmp_path / "a.wav", "Agent: Pay $42! [noise]")
    counts = evaluate(Recognizer(model, DecodingOptions(method="ctc-greedy")), [utterance]).counts
    assert (counts.words, counts.word_errors) == (4, 0)
