"""Each search against an exhaustive one."""

import itertools
import math
import os
import sys
from collections import defaultdict
from functools import partial
from types import ModuleType

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harken.search.alignment import force_align, frames_needed
from harken.search.attention_beam import AttentionBeam
from harken.search.ctc_beam import CtcBeam
from harken.search.ctc_greedy import CtcGreedy
from harken.search.ctc_prefix_scores import CtcPrefixScores
from harken.search.scorers import NextTokens
from harken.search.two_pass import Rescoring
from harken.text.units import BLANK, BOUNDARY

seeds = st.integers(0, 10_000)


def random_log_probs(seed, *shape):
    logits = 2 * np.random.default_rng(seed).standard_normal(shape)
    return (logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True)).astype(np.float32)


def every_path(log_probs):
    """Each alignment's text, the first frame of each unit, and its score."""
    for path in itertools.product(range(log_probs.shape[1]), repeat=len(log_probs)):
        starts = [t for t, u in enumerate(path) if u != BLANK and (t == 0 or u != path[t - 1])]
        yield tuple(path[t] for t in starts), starts, log_probs[range(len(path)), path].sum()


def decode(search, log_probs, cut=0):
    state = search.start()
    for piece in np.split(log_probs, [cut]):
        search.advance([state], [piece])
    return state


def units_of(tokens):
    return tuple(token.unit for token in tokens)


@given(seeds, st.integers(0, 5))
def test_prefix_search_sums_every_alignment(seed, cut):
    log_probs = random_log_probs(seed, 5, 3)
    expected = text_scores(log_probs)
    search = CtcBeam(list, beam=100, margin=1000)
    found = {units_of(h.tokens): h.score for h in search.n_best(decode(search, log_probs, cut))}
    assert found == pytest.approx(dict(expected), abs=1e-4)
    assert list(found.values()) == sorted(found.values(), reverse=True)


@given(seeds, st.integers(0, 60), st.integers(1, 8))
def test_a_narrow_beam_does_not_depend_on_where_the_frames_are_cut(seed, cut, beam):
    log_probs, search = random_log_probs(seed, 60, 12), CtcBeam(list, beam)
    pieces = search.n_best(decode(search, log_probs, cut))
    assert pieces == search.n_best(decode(search, log_probs))
    assert len({units_of(h.tokens) for h in pieces}) == len(pieces) <= beam


@given(seeds, st.integers(0, 5))
def test_greedy_search_gives_the_best_single_path(seed, cut):
    log_probs, search = random_log_probs(seed, 5, 3), CtcGreedy(list)
    text, starts, _ = max(every_path(log_probs), key=lambda path: path[2])
    tokens = search.finish([decode(search, log_probs, cut)])[0][0].tokens
    assert (units_of(tokens), [token.frame for token in tokens]) == (text, starts)


def test_prefix_search_times_a_unit_by_its_spike():
    probabilities = np.array([[0.98, 0.02], [0.9, 0.1], [0.05, 0.95], [0.99, 0.01]], np.float32)
    search = CtcBeam(list, beam=4)
    assert search.partial(decode(search, np.log(probabilities))) == [(1, 2, pytest.approx(0.95))]


@given(seeds, st.lists(st.integers(1, 2), max_size=4))
def test_forced_alignment_finds_the_best_path_of_the_text(seed, units):
    log_probs = random_log_probs(seed, 5, 3)
    paths = [
        (score, starts) for text, starts, score in every_path(log_probs) if list(text) == units
    ]
    assert force_align(log_probs, units) == (max(paths)[1] if paths else None)


def test_repeats_need_a_blank_between_them():
    assert frames_needed([7, 7, 7]) == 5


def test_rescoring_weighs_both_passes():
    log_probs = np.log(np.array([[0.1, 0.6, 0.3]], np.float32))

    def likes_unit_2(frames, n_bests):
        return [np.array([float(s == [2]) for s in sentences]) for sentences in n_bests]

    for weight, expected in [(1.0, (2,)), (2.0, (1,))]:  # log(0.6 / 0.3) is 0.69
        search = Rescoring(CtcBeam(list, beam=3), likes_unit_2, weight, 3)
        state = search.start()
        search.advance([state], [log_probs])
        assert units_of(search.partial(state)) == (1,)
        assert units_of(search.finish([state])[0][0].tokens) == expected


def text_scores(log_probs):
    scores = defaultdict(lambda: -np.inf)
    for text, _, score in every_path(log_probs):
        scores[text] = np.logaddexp(scores[text], score)
    return scores


@given(seeds, st.lists(st.sampled_from([1, 3]), max_size=2))
def test_ctc_prefix_scores_sum_every_text_that_starts_so(seed, prefix):
    log_probs = random_log_probs(seed, 5, 4)
    texts, scorer = text_scores(log_probs), CtcPrefixScores(log_probs)
    for unit in prefix:
        scorer.extend(np.array([0]), np.array([unit]))
    (found,) = scorer.next_scores()
    assert found[BOUNDARY] == pytest.approx(texts[tuple(prefix)], abs=1e-4)
    for unit in (1, 3):
        longer = [s for text, s in texts.items() if text[: len(prefix) + 1] == (*prefix, unit)]
        assert found[unit] == pytest.approx(np.logaddexp.reduce(longer), abs=1e-4)


class Trigrams:
    """A decoder whose scores depend on the stream and on each hypothesis's last two tokens.

    It attends to the frame whose number is the last token's.
    """

    def __init__(self, tables, frames):
        self.tables, self.before = tables, np.zeros((len(tables), 1), int)
        self.attention = np.eye(5, max(map(len, frames)))

    def __call__(self, streams, parents, tokens):
        self.tables, before = self.tables[streams], self.before[streams[:, None], parents]
        self.before = tokens
        log_probs = self.tables[np.arange(len(streams))[:, None], before, tokens]
        return NextTokens(log_probs, self.attention[tokens])


@given(seeds, st.sampled_from([0, 0.4]), st.sampled_from([0, 1]), st.sampled_from([0, 3]))
def test_attention_search_finds_each_streams_best_sentence(seed, joint, exponent, reward):
    tables = random_log_probs(seed, 3, 5, 5, 5)
    tables[:, 0, BOUNDARY, BOUNDARY] -= 5
    posteriors = [random_log_probs(seed + frames, frames, 5) for frames in (3, 1, 4)]

    def score(table, texts, sentence):
        padded = [0, BOUNDARY, *sentence, BOUNDARY]
        total = sum(table[tuple(padded[i : i + 3])] for i in range(len(sentence) + 1))
        total = (1 - joint) * total + joint * texts[sentence] if joint else total
        covered = {frame for frame in padded[1:-2] if frame < 4}
        return total / (len(sentence) + 1) ** exponent + reward * 0.5 * len(covered)

    search = AttentionBeam(partial(Trigrams, tables), 100, list, joint, exponent, reward, 0.75)
    for table, log_probs, found in zip(
        tables, posteriors, search(posteriors, [None] * 3), strict=True
    ):
        tokens = found[0].tokens
        lengths = range(math.ceil(0.75 * len(log_probs)) + 1)
        sentences = [s for n in lengths for s in itertools.product([1, 3, 4], repeat=n)]
        assert units_of(tokens) == max(sentences, key=partial(score, table, text_scores(log_probs)))


def test_a_kernel_is_compiled_again_when_only_a_callees_file_changes(tmp_path):
    def loaded(name, source):
        (tmp_path / f"{name}.py").write_text(source, encoding="utf-8")
        os.utime(tmp_path / f"{name}.py", (0, 0))
        module = sys.modules[name] = ModuleType(name)
        exec(compile(source, tmp_path / f"{name}.py", "exec"), vars(module))
        return module

    head = "from harken.compiling import kernel, subroutine\n"
    for answer in (1, 2):
        loaded("callee", f"{head}@subroutine\ndef inner(): return {answer}")
        source = f"{head}from callee import inner\n@kernel(inner)\ndef outer(): return inner()"
        assert loaded("caller", source).outer() == answer
