# ruff: noqa: RUF001
"""Scores, hotwords, n-grams and pictures in languages that are not written as English is."""

import io
import random
import warnings

import jiwer
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from searches import BYTES, search_of, text_of
from tones import ToneModel, tone_recognizer

from harken.evaluation.assessment import assess
from harken.evaluation.scoring import scoring_normaliser
from harken.evaluation.wording import rate_name
from harken.inspection.outputs import Inspection
from harken.inspection.picture import draw
from harken.lm.building import build_ngram
from harken.lm.ngram import Ngram
from harken.lm.prose import sentences
from harken.lm.tokens import perplexity
from harken.manifest import Utterance
from harken.metrics import ErrorCounts, scored_words, word_delays
from harken.search.fusion import Fusion, Weights
from harken.search.hotword_files import read_hotwords
from harken.search.hotwords import compile_hotwords
from harken.text.normaliser import VERBATIM, TextNormaliser
from harken.text.units import Units, UnitsConfig

PLAIN = TextNormaliser()
THAI = ["ฉัน", "ชอบ", "กิน", "ข้าว", "น้ำตาล", "มาก", "วันนี้", "อากาศ", "ดี", "ไป", "ตลาด"]


def letters(texts, normaliser=PLAIN):
    return Units.learn(texts, UnitsConfig(kind="char"), normaliser)


@pytest.mark.parametrize(
    ("said", "heard"),
    [
        ("die maße", "die masse"),
        ("um 10:30 sind es 3,5%", "um 10 30 sind es 3,5%"),
        ("la col·lecció", "la collecció"),
        ("צה״ל אמר", "צהל אמר"),
        ("मैं हिन्दी बोलता हूँ", "में हिन्दी बोलता हूँ"),
        ("tôi yêu việt nam", "tôi yếu việt nam"),
    ],
)
def test_normalised_text_is_scored_as_jiwer_scores_it(said, heard):
    assert PLAIN(said) == said
    counts = ErrorCounts()
    counts.add(said, heard)
    assert counts.wer == pytest.approx(100 * jiwer.wer(said, heard))
    unspaced = said.replace(" ", ""), heard.replace(" ", "")
    assert counts.cer == pytest.approx(100 * jiwer.cer(*unspaced))


@pytest.mark.parametrize("case", ["lower", "upper", "keep"])
def test_turkish_is_scored_with_two_kinds_of_i_in_any_case(case):
    model = ToneModel(["a"], normaliser=TextNormaliser(language="tr", case=case))
    normalise = scoring_normaliser([tone_recognizer(model)], [])
    assert scored_words(normalise("Işık KIR kir İyi")) == ["ışık", "kır", "kir", "iyi"]


def test_thai_is_scored_by_its_characters_and_tibetan_by_its_syllables(tmp_path):
    model = ToneModel(["น้ำตาลดีมาก"], "char")
    model.record(tmp_path / "a.wav", ["น้ำตาลดีมา"])
    utterances = [Utterance("a", tmp_path / "a.wav", "น้ำตาล ดีมาก")]
    assessment = assess([("", tone_recognizer(model))], utterances)
    counts = assessment.scores[0].rate.counts
    assert (rate_name(assessment), counts.word_errors, counts.words) == ("MER", 1, 11)
    assert scored_words("བོད་སྐད།") == ["བོད", "སྐད"]


def test_a_word_that_is_scored_in_parts_is_late_by_its_last_part():
    shown = [("ด", 1.0), ("ี", 1.5), ("well", 2.0), ("known", 3.0)]
    assert word_delays([("ดี", 1.25), ("Well-known", 2.5)], shown) == [0.25, 0.5]


def bonus(text, phrase, normaliser=PLAIN):
    units = letters([text, phrase], normaliser)
    fusion = Fusion.of(units, None, Weights()).favouring(compile_hotwords([phrase], units))
    return fusion.score_sentences([units.encode(text)])[0]


@pytest.mark.parametrize(
    ("text", "phrase", "paid_letters"),
    [
        ("ฉันชอบน้ำตาลมาก", "น้ำตาล", 4),
        ("ໄປວຽງຈັນມື້ນີ້", "ວຽງຈັນ", 4),
        ("ខ្ញុំទៅភ្នំពេញ", "ភ្នំពេញ", 5),
        ("ရန်ကုန်မြို့", "ရန်ကုန်", 5),
        ("서울에서 왔어요", "서울", 4),
        ("iphone을 샀다", "iPhone", 4),
        ("à l'élysée", "Élysée", 4),
        ("karenina's hat", "Karenina", 6),
        ("istanbul'da", "İstanbul", 6),
        ("ask o'neil", "O’Neil", 4),
        ("ask o neil", "O’Neil", 0),
        ("việt nam", "Vi", 0),
        ("दिल्लीवाला", "दिल्ली", 0),
    ],
)
def test_a_hotword_is_found_where_no_space_sets_it_apart(text, phrase, paid_letters):
    assert bonus(text, phrase) == 1.5 * paid_letters


@pytest.mark.parametrize(("text", "phrase"), [("यह दिल्ली।", "दिल्ली"), ("في بغدادي، و", "بغدادي")])
def test_a_hotword_is_found_before_its_scripts_punctuation(text, phrase):
    assert bonus(text, phrase, VERBATIM) == 1.5 * 4


@pytest.mark.parametrize(
    ("text", "phrase", "paid_letters"),
    [("ໄປວຽງຈັນມື້ນີ້", "ວຽງຈັນ", 4), ("ရန်ကုန်မြို့", "ရန်ကုန်", 5), ("ở Ấn Độ", "Ấn Độ", 2)],
)
def test_a_hotword_is_found_where_letters_are_split_among_units(text, phrase, paid_letters):
    units = Units(kind="bytes", symbols=(*BYTES.symbols, "Đ".encode().decode("latin-1")))
    fusion = Fusion.of(units, None, Weights()).favouring(compile_hotwords([phrase], units))
    assert fusion.score_sentences([units.encode(text)])[0] == 1.5 * paid_letters


@given(st.text("aé' 北กကកệद서", min_size=1, max_size=8).filter(str.strip))
def test_any_phrase_is_found_in_itself(phrase):
    assert bonus(phrase, phrase, VERBATIM) > 0


def test_a_file_of_hotwords_keeps_their_spelling(tmp_path):
    (path := tmp_path / "h.txt").write_text("น้ำตาล\nAcme™：２\nمحمد، علي\n", encoding="utf-8")
    assert read_hotwords(path, 9) == [("น้ำตาล", 1), ("Acme™", 2), ("محمد", 1), ("علي", 1)]


def test_an_n_gram_of_thai_text_mends_sentences_that_it_has_not_seen(tmp_path):
    rng = random.Random(0)
    *lines, new = ("".join(rng.choices(THAI, k=8)) for _ in range(200))
    units = letters(lines)
    build_ngram(lines, units, tmp_path / "m.lm")
    script = [{letter: 0.9, "<blank>": 0.1} for letter in new]
    script[7] = {new[7]: 0.4, "ศ" if new[7] != "ศ" else "ก": 0.6}
    search = search_of("ctc", Ngram.open(tmp_path / "m.lm", units), units, 10, (0.6, 0.5, 12, 1))
    assert text_of(search_of("ctc", None, units), script) != new == text_of(search, script)


def test_case_and_punctuation_do_not_change_a_word_n_gram(tmp_path):
    written = ["Well, the cat sat.", "The cat ran!", "A well-known cat?"]
    bare = ["well the cat sat", "the cat ran", "a well known cat"]
    build_ngram(written, BYTES, tmp_path / "written.lm")
    build_ngram(bare, letters(bare), tmp_path / "bare.lm")
    assert (tmp_path / "written.lm").read_bytes() == (tmp_path / "bare.lm").read_bytes()
    model = Ngram.open(tmp_path / "written.lm")
    assert perplexity(model, BYTES, written) == perplexity(model, BYTES, bare)
    capitals = [line.upper() for line in bare]
    build_ngram(capitals, letters(capitals, VERBATIM), tmp_path / "capitals.lm")
    assert "CAT" in Ngram.open(tmp_path / "capitals.lm").vocabulary


@pytest.mark.parametrize("parts", [["یہ گھر ہے۔ ", "وہ آیا۔"], ["ሰላም ነው። ", "ደህና ነኝ።"]])
def test_prose_is_cut_at_its_scripts_full_stop(parts):
    assert list(sentences(["".join(parts)])) == parts


def test_a_picture_takes_letters_from_other_fonts_and_warns_of_none():
    def picture(text):
        inspection = Inspection(text, "", [], {"log_mels": np.zeros((9, 4), np.float32)})
        with warnings.catch_warnings(action="error"):
            draw(inspection, BYTES, 0.04, file := io.BytesIO())
        return file.getvalue()

    # Of all the kana, Matplotlib's STIX font has the first. Missing ones are drawn alike.
    assert picture("の") != picture("な")
