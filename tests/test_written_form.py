import pytest
from hypothesis import given
from hypothesis import strategies as st
from tones import RATE, ToneModel, tone_recognizer

from harken import HarkenError
from harken.text.normaliser import TextNormaliser
from harken.text.numbers import spoken_numbers
from harken.text.written import written_form


@pytest.mark.parametrize(
    ("spoken", "written"),
    [
        ("twenty five percent", "25%"),
        ("Twenty-five percent, he said.", "25%, he said."),
        ("IT COSTS TWENTY FIVE DOLLARS AND FIFTY CENTS", "IT COSTS $25.50"),
        ("on March third twenty twenty four", "on March 3 2024"),
        ("at three thirty p m", "at 3:30 p.m."),
        (
            "the twenty first century began after nineteen eighty four",
            "the 21st century began after 1984",
        ),
        ("three point one four", "3.14"),
        ("we walked twenty miles", "we walked 20 miles"),
        ("call five five five one two three four five six seven", "call 555-123-4567"),
        ("ten minus twenty", "ten minus 20"),
        ("in the twenty second century", "in the 22nd century"),
        ("from nineteen ninety to two thousand and five", "from 1990 to 2005"),
        ("from two hundred to three hundred", "from 200 to 300"),
        ("it was five dollars fifty", "it was $5.50"),
        ("三点一四和一九九八年的三千五百万", "3.14和1998年的3500万"),
        ("增长了百分之二十五", "增长了25%"),
        ("二零二四年三月五日下午三点半", "2024年3月5日下午3点半"),
        ("花了一百二十五元", "花了125元"),
        ("十二点十五分走了二十公里", "12点15分走了20公里"),
        ("第二十三届 iphone 十五", "第23届 iphone 15"),
    ],
)
def test_numbers_are_written_in_digits(spoken, written):
    assert written_form(spoken) == written


@pytest.mark.parametrize(
    "text",
    [
        "wait a second no one came the first time",
        "one of them had two and one day she left",
        "he is at home dot com with doctor smith",
        "you may first go at a quarter past two",
        "a hundred and twenty men",
        "eleven twelve",
        "three seventy one",
        "seven fifty five",
        "he was twenty one two years ago",
        "o a w f five nine oh oh",
        'a "quoted" \\ <b> 42 café',
        "我们一起去了一下十分好",
        "千万不要三心二意",
        "几十个人",
        "two or three hundred people",
        "twenty or thirty thousand dollars",
        "between five and six million dollars",
        "One thousand, two hundred and five",
        "two thousand three thousand",
        "which one am i",
        "after nine eleven",
        "a thirty second delay",
        "at this point five people left",
        "at one point two men came",
        "they may one day march first",
        "she paid five dollars fifty times",
        "十五六岁的三四个人",
        "五一二十人三五成群",
        "一点一点地",
        "九九八十一",
        "第一百货十万火急",
        "万一二十人",
        "",
    ],
)
def test_other_words_stay(text):
    assert written_form(text) == text


@given(st.integers(10, 999_999))
def test_an_amount_that_is_spelt_out_comes_back(number):
    spoken = " ".join(spoken_numbers(f"{number:,} percent", "en").split())
    assert written_form(spoken) == f"{number}%"


@pytest.mark.parametrize(
    ("language", "parts", "words"),
    [
        ("en", ["up", "twenty five percent", "today"], ["up", "25%", "today"]),
        ("zh", ["涨", "百分之二十五", "了"], ["涨", "25%", "了"]),
    ],
)
def test_a_written_word_lasts_as_long_as_the_spoken_ones(language, parts, words):
    model = ToneModel([" ".join(parts)], normaliser=TextNormaliser(language=language))
    samples, times = model.play([part for phrase in parts for part in (phrase, 0.4)])
    result = tone_recognizer(model, written_form=True).transcribe(samples, RATE)
    assert [word.word for word in result.words] == words
    assert result.segments[0].alternatives[0].text == result.text
    for word, (start, end) in zip(result.words, times, strict=True):
        assert word.start == pytest.approx(start, abs=0.1) and end - 0.1 < word.end < end + 0.5


def test_another_language_is_refused():
    model = ToneModel(["links"], normaliser=TextNormaliser(language="de"))
    with pytest.raises(HarkenError, match="English and Chinese, not de"):
        tone_recognizer(model, written_form=True)
