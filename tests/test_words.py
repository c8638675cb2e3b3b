"""Words' times and confidence."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from searches import BYTES, FAMILIES, LETTERS, heard, n_best_of, search_of

from harken.runtime.words import words_of
from harken.search.alignment import follow_attention
from harken.search.base import Token


def spans(units, frames, latest=99):
    tokens = [Token(units.symbols.index(symbol), frame, 1.0) for symbol, frame in frames]
    return [(w.word, w.start, w.end) for w in words_of(tokens, units, 0.04, latest)]


def test_a_word_lasts_until_the_next_one_or_a_pause():
    frames = [("\u2581the", 10), ("\u2581c", 16), ("at", 19), ("\u2581the", 50)]
    assert spans(LETTERS, frames, 2.1) == [
        ("the", 0.38, 0.62),
        ("cat", 0.62, 0.92),
        ("the", 1.98, 2.1),
    ]


def test_punctuation_takes_no_time():
    assert spans(BYTES, [(" Cat", 10), (".", 40)]) == [("Cat.", 0.38, 0.62)]


@given(st.lists(st.tuples(st.integers(3, len(LETTERS) - 1), st.integers(0, 9)), max_size=20))
def test_words_have_a_length_and_follow_each_other_within_their_bounds(steps):
    frames = itertools.accumulate(step for _, step in steps)
    tokens = [Token(unit, 25 + frame, 0.5) for (unit, _), frame in zip(steps, frames, strict=True)]
    words = words_of(tokens, LETTERS, 0.04, 3.0, 1.0)
    times = [1.0, *(time for word in words for time in (word.start, word.end)), 3.0]
    assert times == sorted(times) and all(word.start < word.end for word in words)


@given(st.integers(0, 10_000))
def test_attention_gives_the_heaviest_path_that_never_goes_back(seed):
    weights = np.random.default_rng(seed).random((4, 6))
    paths = itertools.combinations_with_replacement(range(6), 4)
    assert tuple(follow_attention(weights)) == max(paths, key=lambda p: weights[range(4), p].sum())


@pytest.mark.parametrize("family", FAMILIES)
def test_every_search_gives_times_and_doubts_the_right_word(family):
    n_best = n_best_of(search_of(family), heard(["the ca", {"t": 0.8, "p": 0.2}, " sat"]))
    words = words_of(n_best[0].tokens, LETTERS, 0.04, 9)
    assert [(w.word, w.start) for w in words] == [("the", 0), ("cat", 0.3), ("sat", 0.62)]
    expected = [1, 0.8 / (1 + math.sqrt(0.2 / 0.8)) ** 0.7, 1]
    assert [word.confidence for word in words] == pytest.approx(expected, abs=1e-3)


def test_two_spellings_of_a_text_are_one_hypothesis():
    log_probs = heard([{" c": 0.5, "c": 0.5}, "at"])
    assert len(n_best_of(search_of("ctc"), log_probs)) == 1
