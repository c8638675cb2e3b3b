"""Hotwords: their files, their automaton, and what they do in each beam search."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from searches import BYTES, FAMILIES, LETTERS, heard, search_of, text_of

from harken import HarkenError
from harken.search.fusion import Fusion, Weights
from harken.search.hotword_files import read_hotwords
from harken.search.hotwords import compile_hotwords

PLAIN = Fusion.of(LETTERS, None, Weights())
CAT_OR_CAP = ["the ca", {"t": 0.35, "p": 0.65}]


def bonus(text, hotwords):
    fusion = PLAIN.favouring(compile_hotwords(hotwords, LETTERS))
    return fusion.score_sentences([LETTERS.encode(text)])[0]


@pytest.mark.parametrize("family", FAMILIES)
def test_each_stream_of_a_batch_has_its_own_hotwords(family):
    search, lists = search_of(family), [["Cat"], [], {"cat": 0.1}, {"cap": -1}, ["at", "cats"]]
    states = [search.start(compile_hotwords(hotwords, LETTERS)) for hotwords in lists]
    search.advance(states, [heard(CAT_OR_CAP)] * len(states))
    texts = [LETTERS.decode(n_best[0].units) for n_best in search.finish(states)]
    assert texts == ["the cat", "the cap", "the cap", "the cat", "the cap"]


@pytest.mark.parametrize("family", FAMILIES)
def test_any_spelling_of_a_hotword_counts(family):
    for script in ([{" ca": 1}, {"t": 0.35, "p": 0.65}], [{" c": 1}, {"at": 0.35, "o": 0.65}]):
        assert text_of(search_of(family), script, ["cat"]) == "cat"


def test_byte_units_match_in_any_case_and_before_punctuation():
    search = search_of("attention", units=BYTES)
    assert text_of(search, [{" The": 1}, {" Cat": 0.35, " cap": 0.65}, "."], ["CAT"]) == "The Cat."
    chinese = ["\xe5\x8c\x97\xe4\xba", {"\xac": 0.2, "\xad": 0.8}, "\xe3\x80\x82"]
    assert text_of(search, chinese, ["北京"]) == "北京。"
    capital = [" \xc3\x89mil", {"e": 0.3, "y": 0.7}]
    assert text_of(search, capital, ["\u00e9mile"]) == "\u00c9mile"


def test_a_phrase_is_found_after_a_false_start():
    assert bonus("北北北京", ["北北京"]) == bonus("北北京", ["北北京"]) == 1.5 * (9 - 2)
    assert bonus("aa aa aa bb", ["aa aa bb"]) == 1.5 * (6 - 2)


def test_a_half_match_returns_its_bonus():
    fusion = PLAIN.favouring(compile_hotwords(["new york"], LETTERS))
    trails = [fusion.first]
    for unit in LETTERS.encode("new yo"):
        trails = fusion.extend(trails, [unit])
    assert trails[0].score == 1.5 * (5 - 2)
    assert fusion.ended(trails) == [0]
    assert bonus("new yolk", ["new york"]) == bonus("renew york yorker", ["new york"]) == 0


phrases = st.lists(st.sampled_from(["a", "ab", "abab", "b", "北", "京"]), min_size=1, max_size=3)


@given(st.lists(phrases, max_size=4), st.dictionaries(phrases.map(" ".join), st.integers(1, 3)))
def test_the_bonus_is_that_of_the_longest_phrase_that_ends_at_each_word(parts, weights):
    words, expected = [word for part in parts for word in part], 0
    for end in range(len(words)):
        endings = (" ".join(words[start : end + 1]) for start in range(end + 1))
        if phrase := next((ending for ending in endings if ending in weights), None):
            letters = len(phrase.replace(" ", "").encode())
            expected += 1.5 * weights[phrase] * min(max(letters - 2, 1), 10)
    assert bonus(" ".join(words), weights) == pytest.approx(expected)


def test_a_file_with_a_mark_crlf_capitals_and_mixed_scripts(tmp_path):
    (tmp_path / "h.txt").write_bytes("\ufeffABC北京\r\n\r\n\uff2e\uff45\uff57 York\r\n".encode())
    assert bonus("大学 abc 北京", tmp_path / "h.txt") == 1.5 * (9 - 2)
    assert bonus("new york", str(tmp_path / "h.txt")) == 1.5 * (7 - 2)


@pytest.mark.parametrize(
    "text",
    [
        "new york\t2.5\ncatch 22\n",
        "# places\nnew york :2.5\n\n  catch 22  ",
        'My list\nphrase,weight\n"new york",2.5\n,\ncatch 22,\n',
        "Hotword;Boost\nnew york;2,5\ncatch 22;1\n",
        "- new york: 2.5\n2. catch 22\n",
    ],
)
def test_files_as_people_write_them(tmp_path, text):
    (tmp_path / "h.txt").write_text(text, encoding="utf-8")
    assert read_hotwords(tmp_path / "h.txt", 9) == [("new york", 2.5), ("catch 22", 1)]


def test_another_encoding_is_refused_without_naming_an_option_that_it_lacks(tmp_path):
    (tmp_path / "h.txt").write_text("caf\u00e9", encoding="cp1252")
    with pytest.raises(HarkenError, match=r"h\.txt: not UTF-8 text; save it as UTF-8$"):
        read_hotwords(tmp_path / "h.txt", 9)


def test_commas_part_phrases_but_not_numbers(tmp_path):
    (tmp_path / "h.txt").write_text("ann, bob\n1,000 islands\n10:30\n", encoding="utf-8")
    found = [phrase for phrase, _ in read_hotwords(tmp_path / "h.txt", 9)]
    assert found == ["ann", "bob", "1,000 islands", "10:30"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("ann 20\nbob 5\n", "every line ends in a number"),
        ("ann\t1000\n", "the weight of 'ann' must be a number from -100 to 100"),
        ("2.5,ann\n", "give the phrase, then its weight"),
        ("word,weight\nann,high\n", "then its weight as a number"),
        ("a" * 101, "has over 100 characters"),
        ("\u041c\u0438\u0440\n", "cannot spell '\u041c\u0438\u0440'"),
        ("a\n" * 200_001, "more than 200,000 phrases"),
    ],
    ids=range(7),
)
def test_a_bad_file_is_refused_by_name(tmp_path, text, cause):
    (path := tmp_path / "h.txt").write_text(text, encoding="utf-8")
    with pytest.raises(HarkenError, match=f"{re.escape(str(path))}.*{cause}"):
        compile_hotwords(path, LETTERS)


@pytest.mark.parametrize(
    "source", [3, [3], [b"a"], ["\ud800"], {"a": "1"}, {"a": float("nan")}, {"a": 10**400}]
)
def test_what_is_no_list_of_phrases_is_refused(source):
    with pytest.raises(HarkenError, match=r"^hotwords: "):
        compile_hotwords(source, LETTERS)


def test_a_phrase_that_cannot_be_spelt_is_reported_and_the_others_work(caplog):
    hotwords = compile_hotwords(["cat", "上海", "?!"], LETTERS)
    assert hotwords.unspellable == ("上海", "?!") and "'上海'" in caplog.text
    assert text_of(search_of("ctc"), CAT_OR_CAP, hotwords) == "the cat"


def test_a_hundred_thousand_phrases():
    letters = str.maketrans("0123456789", "defghijklm")
    hotwords = compile_hotwords([f"z{n:05}".translate(letters) for n in range(100_000)], LETTERS)
    assert bonus("zdefgh zmmmmm zdefg", hotwords) == 2 * 1.5 * (6 - 2)
