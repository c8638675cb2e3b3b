# ruff: noqa: RUF001
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harken.cli.demo import CORPUS
from harken.corpora import read_split
from harken.errors import HarkenError
from harken.text.normaliser import TextConfig, TextNormaliser

ENGLISH = {
    "St. John’s ‘well-known’ café—I'm here!": "st john's well known café i'm here",
    "R U B O U T A M": "r u b o u t a m",
    "ＡＢＣ　１２ ﬁne": "abc twelve fine",
    "42": "forty two",
    "1,234 or 32 000": "one thousand two hundred and thirty four or thirty two thousand",
    "in 1984, 1905 and 2024": "in nineteen eighty four nineteen oh five and twenty twenty four",
    "the 1990s": "the nineteen nineties",
    "$3.50, $1 or £0.99": "three dollars fifty cents one dollar or ninety nine pence",
    "$5 million, 5€, $5-10": "five million dollars five euros five to ten dollars",
    "-$5": "minus five dollars",
    "$-5 or -₹1": "minus five dollars or minus one rupee",
    "₹1,00,000 of 2,05,01,000": "one lakh rupees of two crore five lakh one thousand",
    "10.5% of .5": "ten point five percent of point five",
    "21st, 12th, 40th": "twenty first twelfth fortieth",
    "May 5, but it may 5": "may fifth but it may five",
    "at 3:30, 3:05 pm or 10:00": "at three thirty three oh five p m or ten o'clock",
    "(415) 555-0123": "four one five five five five zero one two three",
    "007, 500-1000": "zero zero seven five hundred to one thousand",
    "it is -5°C": "it is minus five degrees celsius",
    "1½ cups, 3/4, 1 kg, 2 km": "one and a half cups three quarters one kilogram two kilometers",
    "COVID-19 R&amp;D": "covid nineteen r and d",
    "[noise] so <unk> <i>yes</i> (Laughs) {cough} *sighs* ♪ (audience cheering)": "so yes",
    "[00:01] Agent: Hi. Speaker 2: Hello Customer: Bye": "hi hello bye",
    "Agent (Ann): (00:12) at (3:30)": "at three thirty",
    "#NAME?": "",
    "$.50 or 1¢, 5%-6%": "fifty cents or one cent five percent to six percent",
    "Note: I told the agent: no": "note i told the agent no",
    "(the music was loud) x<5 and y>3": "the music was loud x five and y three",
}
CHINESE = {
    "42": "四十二",
    "客服：您好（笑），我 的 iPhone壞了！": "您好我的 iphone 坏了",
    "後面的頭髮很乾燥": "后面的头发很干燥",
    "他说：看<<红楼梦>>【噪音】": "他说看红楼梦",
    "2024年2月2日2点": "二零二四年二月二日两点",
    "第2名有 2 个": "第二名有两个",
    "¥1,200和3.14": "一千二百元和三点一四",
    "10%-20%": "百分之十到百分之二十",
    "5000年": "五千年",
    "１４：０５": "十四点零五分",
    "电话13812345678": "电话幺三八幺二三四五六七八",
}
OTHERS = [
    (
        "other",
        "Die Größe ist 3,5% in der Straße 42.",
        "die größe ist 3,5% in der straße 42",
    ),
    ("other", "C’est l'été, il a 42 ans !", "c'est l'été il a 42 ans"),
    ("other", "Ik was in de winkel om 3:30.", "ik was in de winkel om 3:30"),
    ("other", "Saya punya 42 buku", "saya punya 42 buku"),
    ("other", "मैं हिन्दी में 42 बोलता हूँ।", "मैं हिन्दी में 42 बोलता हूँ"),
    ("other", "น้ำ ทำ 42", "น้ำ ทำ 42"),
    ("other", "\u200fمی\u200cخواهم ۴۲؟", "می\u200cخواهم ۴۲"),
    ("other", "저는 학생 입니다.", "저는 학생 입니다"),
    ("tr", "IŞIK İstanbul'da sıcak", "ışık istanbul'da sıcak"),
    ("ja", "東京で 電話を ｶｹﾙ。", "東京で電話をカケル"),
]


@pytest.mark.parametrize(("language", "cases"), [("en", ENGLISH), ("zh", CHINESE)])
def test_written_forms_become_spoken_ones(language, cases):
    normalise = TextNormaliser.for_corpus(cases)
    assert (normalise.language, normalise.labels) == (language, ())
    assert {written: normalise(written) for written in cases} == cases


@pytest.mark.parametrize(("language", "written", "expected"), OTHERS)
def test_other_languages_keep_their_letters_and_digits(language, written, expected):
    normalise = TextNormaliser.for_corpus([written])
    assert (normalise.language, normalise(written)) == (language, expected)


def test_the_language_is_the_corpuss_unless_it_is_given():
    assert TextNormaliser.for_corpus(["42", "今天天气很好", "ok"])("42") == "四十二"
    assert TextNormaliser.for_corpus(["42", "thank you very much", "好"])("42") == "forty two"
    given = TextNormaliser.for_corpus(["thank you"], TextConfig(language="zh-CN"))
    assert given("42") == "四十二"
    assert "Chinese" in given.describe()
    with pytest.raises(HarkenError, match="such as en"):
        TextConfig.parse({"language": "English"}, "recipe")


def test_commands_count_as_english():
    assert TextNormaliser.for_corpus(u.txt for u in read_split(CORPUS, "train")).language == "en"


def test_an4_is_english_and_changes_only_in_case(public_data):
    texts = [utterance.txt for utterance in read_split(public_data / "an4", "train")]
    normalise = TextNormaliser.for_corpus(texts, TextConfig(case="upper"))
    assert normalise.language == "en"
    assert list(map(normalise, texts)) == texts


def test_case_can_be_upper_or_kept_and_text_can_be_verbatim():
    assert TextNormaliser(language="en", case="upper")("It's 2.") == "IT'S TWO"
    assert TextNormaliser(language="tr", case="upper")("iyi ışık") == "İYİ IŞIK"
    assert TextNormaliser(case="keep")("Große Tür.") == "Große Tür"
    assert TextNormaliser.for_corpus([], TextConfig(verbatim=True))(" It's  2.") == "It's 2."


def test_labels_are_learnt_from_dialogue_and_not_from_prose():
    turns = 2 * ["Dr. Lee: How are you?", "Mary Ann: Fine.", "Note: it is late", "张三：你好"]
    normalise = TextNormaliser.for_corpus(turns)
    assert normalise.labels == ("dr. lee", "mary ann", "张三")
    assert normalise("MARY ANN: Yes. Dr. Lee: No. Bob: hi") == "yes no bob hi"
    prose = 3 * ["Paris: a city", "JOHN: Go away"] + 30 * ["it was late"]
    assert TextNormaliser.for_corpus(prose).labels == ("john",)
    assert TextNormaliser.for_corpus(9 * ["他说：你好", "She said: go"]).labels == ()
    assert TextNormaliser.for_corpus(turns, TextConfig(labels=["Bob:"]))("Bob: hi") == "hi"


fragments = st.sampled_from([*"0123459 ,.:'-/$%&()<>[]İßΣ乾後年\u0301\u200c", "Agent", "pm", "th"])


@settings(max_examples=400)
@given(
    st.lists(fragments | st.characters(), max_size=12).map("".join),
    st.sampled_from(["en", "zh", "tr", "other"]),
    st.sampled_from(["lower", "upper", "keep"]),
)
def test_normalising_twice_changes_nothing(text, language, case):
    normalise = TextNormaliser(language=language, case=case)
    once = normalise(text)
    assert normalise(once) == once
    assert language not in ("en", "zh") or not any(map(str.isdecimal, once))


def test_text_without_digits_loads_no_grammar():
    code = (
        "import sys; from harken.text.normaliser import TextNormaliser as N;"
        "N(language='en')('Dr. No'); assert not {'wetext', 'opencc'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
