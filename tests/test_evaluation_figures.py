"""Error counts, intervals, the paired test and slices."""

import itertools
from pathlib import Path

import jiwer
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from harken.errors import HarkenError
from harken.evaluation.slices import find_fields, slice_by
from harken.evaluation.uncertainty import (
    Groups,
    bootstrap_interval,
    chance_of_gain,
    independent_groups,
    paired_test,
    single_utterances,
)
from harken.manifest import Utterance
from harken.metrics import ErrorCounts, aligned_words

SENTENCES = st.lists(st.sampled_from(["a", "b", "ab", "it's", "café", "今", "天"]), max_size=80)


@settings(max_examples=150)
@given(SENTENCES.filter(bool), SENTENCES)
@example(["a", "b"] * 1500, ["b", "ab", "a"] * 900)
def test_error_counts_equal_jiwers(said, heard):
    reference, hypothesis = " ".join(said), " ".join(heard)
    counts = ErrorCounts()
    counts.add(reference, hypothesis)
    words = jiwer.process_words(reference, hypothesis)
    expected = words.substitutions, words.deletions, words.insertions
    assert (counts.substitutions, counts.deletions, counts.insertions) == expected
    assert counts.wer == pytest.approx(100 * words.wer)
    letters = jiwer.process_characters("".join(said), "".join(heard))
    assert counts.character_substitutions == letters.substitutions
    assert counts.character_deletions == letters.deletions
    assert counts.character_insertions == letters.insertions
    assert counts.cer == pytest.approx(100 * letters.cer)

    pairs = list(aligned_words(reference, hypothesis))
    assert ([a for a, _ in pairs if a], [b for _, b in pairs if b]) == (said, heard)
    assert sum(a != b for a, b in pairs) == counts.word_errors


@pytest.mark.parametrize("count", [200, 20_000])
def test_the_interval_of_independent_errors_is_the_binomial_one(count):
    words = np.full(count, 20)
    errors = np.random.default_rng(0).binomial(words, 0.1)
    low, high = bootstrap_interval(errors, words, single_utterances(count))
    assert (low + high) / 2 == pytest.approx(100 * errors.sum() / words.sum(), rel=0.01)
    assert (high - low) / 2 == pytest.approx(196 * np.sqrt(0.09 / words.sum()), rel=0.12)


def test_little_data_gives_no_false_certainty():
    words = np.full(10, 10)
    assert bootstrap_interval(0 * words, words, single_utterances(10)) == pytest.approx(
        (0, 3), 0.01
    )
    assert bootstrap_interval(words[:4] // 2, words[:4], single_utterances(4)) is None
    assert bootstrap_interval(words, 0 * words, single_utterances(10)) is None
    difference = paired_test(words[:4], 0 * words[:4], words[:4], single_utterances(4))
    assert (difference.points, difference.interval, difference.significant) == (-100, None, False)


def test_with_clustered_errors_the_interval_covers_and_equal_models_seldom_differ():
    random, ids, words = np.random.default_rng(0), np.arange(240) // 20, np.full(240, 20)
    covered, false, false_by_utterance = 0, 0, 0
    for _ in range(300):
        first, second = (random.binomial(words, random.uniform(0.1, 0.3, 12)[ids]) for _ in "ab")
        low, high = bootstrap_interval(first, words, Groups("speakers", ids))
        covered += low <= 20 <= high
        false += paired_test(first, second, words, Groups("speakers", ids)).significant
        false_by_utterance += paired_test(first, second, words, single_utterances(240)).significant
    assert 0.92 < covered / 300 < 0.98
    assert 0.02 < false / 300 < 0.08 < 0.25 < false_by_utterance / 300


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 6)), min_size=1, max_size=10))
def test_the_paired_test_equals_a_count_of_every_exchange(pairs):
    first, second = np.array(pairs).T
    arguments = np.arange(len(pairs)) + 9, single_utterances(len(pairs))
    totals = np.array(list(itertools.product((-1, 1), repeat=len(pairs)))) @ (second - first)
    difference = paired_test(first, second, *arguments)
    assert difference.p_value == pytest.approx(np.mean(abs(totals) >= abs(totals[-1])), abs=0.03)
    low, high = difference.interval or (-np.inf, np.inf)
    assert difference.significant == (not low <= 0 <= high)
    assert paired_test(second, first, *arguments).p_value == difference.p_value


def test_the_luckiest_of_many_equal_trials_is_seldom_taken_for_a_gain():
    random, groups, believed = np.random.default_rng(0), single_utterances(80), 0
    for _ in range(150):
        errors = random.poisson(2, (11, 80))
        gains = list(errors[0] - errors[1:])
        believed += chance_of_gain(max(gains, key=sum), gains, groups) <= 0.05
    assert believed <= 12
    assert chance_of_gain(gains[0] + 1, gains, groups) < 0.01


def utterances_with(values, field="level"):
    return [Utterance(str(n), Path(f"{n}.wav"), "", extra={field: v}) for n, v in enumerate(values)]


@pytest.mark.parametrize(
    ("speakers", "files", "expected"),
    [(8, 40, ("speakers", 8)), (4, 40, ("utterances", 40)), (0, 10, ("recordings", 10))],
)
def test_speakers_are_resampled_where_there_are_enough(speakers, files, expected):
    names = [f"s{n % speakers}" if speakers else None for n in range(40)]
    groups = independent_groups(
        [Utterance("", Path(str(n % files)), "", speaker=name) for n, name in enumerate(names)]
    )
    assert (groups.name, groups.size) == expected


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["Car", " car", "厨房", None, ""], {"Car": [0, 1], "厨房": [2], "(unknown)": [3, 4]}),
        ([10, "5", "5,0", "N/A", -5.5], {"-5.5": [4], "5": [1, 2], "10": [0], "(unknown)": [3]}),
        (["caf\u00e9", "Cafe\u0301."], {"caf\u00e9": [0, 1]}),
        (["\uff11\uff0e\uff15", 1.5, "#DIV/0!"], {"1.5": [0, 1], "(unknown)": [2]}),
        ([True, False, ["a"]], {"True": [0], "False": [1], "['a']": [2]}),
        (
            [n + 1990.2 for n in range(10)],
            {
                "under 1992": [0, 1],
                "1992 to 1994": [2, 3],
                "1994 to 1996": [4, 5],
                "1996 to 1997": [6],
                "1997 or more": [7, 8, 9],
            },
        ),
    ],
)
def test_values_are_sliced_as_people_mean_them(values, expected):
    slices, _ = slice_by("level", utterances_with(values, "Level "), [])
    assert [(label, rows.tolist()) for label, rows in slices.items()] == list(expected.items())


@given(st.lists(st.floats(width=32) | st.sampled_from([0.0, 1.0]), min_size=1, max_size=60))
def test_ranges_hold_each_utterance_once_and_in_order(values):
    slices, ordered = slice_by("level", utterances_with(values), [])
    assert sorted(np.concatenate(list(slices.values()))) == list(range(len(values)))
    ranges = [np.array(values)[rows] for label, rows in slices.items() if label != "(unknown)"]
    assert not ordered or all(a.max() < b.min() for a, b in itertools.pairwise(ranges))


def test_a_word_among_numbers_is_named(caplog):
    assert len(slice_by("level", utterances_with([*range(20), "about 3"]), [])[0]) == 21
    assert "'about 3' is no number" in caplog.text


def test_numbered_things_are_not_put_in_ranges():
    assert len(slice_by("room_id", utterances_with(range(30), "room_id"), [])[0]) == 30


def test_fields_are_found_in_any_case_and_a_missing_one_is_named():
    utterances = utterances_with(["a"], "Scene")
    assert find_fields(["SNR, scene", "Scene"], utterances, "m") == ["snr", "scene"]
    with pytest.raises(HarkenError, match=r"m: no utterance has the field 'speaker'; .* scene,"):
        find_fields(["speaker"], utterances, "m")


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["13800138000", "13800138001"], {"13800138000": [0], "13800138001": [1]}),
        ([0.1 + 0.2, 0.3], {"0.3": [0, 1]}),
        (["(unknown)", "car", ""], {"(unknown)": [0, 2], "car": [1]}),
    ],
)
def test_values_that_print_alike_lose_no_utterance(values, expected):
    slices, _ = slice_by("level", utterances_with(values), [])
    assert {label: rows.tolist() for label, rows in slices.items()} == expected
