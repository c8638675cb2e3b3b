"""Language models in each beam search, against scores that are worked out word by word."""

import itertools
import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from searches import BYTES, FAMILIES, LETTERS, heard, n_best_of, search_of, text_of
from tones import RATE, ToneModel

from harken import DecodingOptions, HarkenError, Recognizer
from harken.lm.building import build_ngram
from harken.lm.neural import NeuralLm
from harken.lm.ngram import Ngram
from harken.runtime.methods import build_search
from harken.search.fusion import Fusion, Weights
from harken.search.second_lm import SecondLm

LINES = ["the cat sat", "the cat ran", "a cap", "a cap sat", "the cat", "a cab ran"] * 3
CAT_OR_CAP = {"t": 0.4, "p": 0.6}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lm")
    build_ngram(LINES, LETTERS, folder / "words.lm", order=2)
    build_ngram(LINES, LETTERS, folder / "units.lm", over="units", order=6)
    return folder


@pytest.fixture(scope="module")
def words(folder):
    return Ngram.open(folder / "words.lm")


class LastUnits(NeuralLm):
    """Its state is the last five units. It expects "the cat" and "a cap"."""

    state_size = 5

    def __init__(self):
        self.tails = {tuple(LETTERS.encode(text)[-6:]) for text in ("the cat", "the a cap")}

    def step(self, tokens, states):
        states = np.c_[states[:, 1:], tokens].astype(np.float32)
        units = range(len(LETTERS))
        liked = [[(*state, unit) in self.tails for unit in units] for state in states.tolist()]
        return np.where(liked, -0.1, -2).astype(np.float32), states


@pytest.fixture(scope="module", params=["words.lm", "units.lm", "neural"])
def lm(request, folder):
    return LastUnits() if request.param == "neural" else Ngram.open(folder / request.param)


def expected_score(lm, text):
    """With the credit of 1 for each letter."""
    units, credit = LETTERS.encode(text), len(text.replace(" ", ""))
    if isinstance(lm, NeuralLm):
        return lm.score_sentences([units])[0] + credit
    tokens = [LETTERS.symbols[u] for u in units] if lm.is_over_units(LETTERS) else text.split()
    return lm.word_scores([tokens]).sum() + credit


@pytest.mark.parametrize("family", FAMILIES)
def test_scores_are_the_models_plus_the_language_models(family, lm):
    search = search_of(family, lm, weights=(0.7, 0.3, 12, 1))
    n_best = n_best_of(search, heard(["the ca", CAT_OR_CAP]), cut=5)
    for hypothesis, (text, odds) in zip(n_best, [("the cat", 0.4), ("the cap", 0.6)], strict=False):
        assert LETTERS.decode(hypothesis.units) == text
        assert hypothesis.fused == pytest.approx(0.7 * expected_score(lm, text) + 0.6, abs=1e-4)
        assert hypothesis.score - hypothesis.fused == pytest.approx(math.log(odds), abs=1e-4)
    assert len(n_best) > 1


@pytest.mark.parametrize("family", FAMILIES)
def test_a_stream_does_not_depend_on_its_batch(family, lm):
    search = search_of(family, lm)
    frames = [heard(["a ca", CAT_OR_CAP, " sat"]), heard(["the ca", CAT_OR_CAP]), heard("a")]
    states = [search.start() for _ in frames]
    search.advance(states, frames)
    for rows, n_best in zip(frames, search.finish(states), strict=True):
        assert n_best[0] == n_best_of(search, rows)[0]


@pytest.mark.parametrize("family", FAMILIES)
def test_a_word_that_the_n_gram_lacks_comes_out_if_it_is_clear_or_a_hotword(family, words):
    search, unclear = search_of(family, words), ["the ca", {"t": 0.1, "w": 0.9}, " sat"]
    assert text_of(search, ["the zebra sat"]) == "the zebra sat"
    assert text_of(search, unclear) == "the cat sat"
    assert text_of(search, unclear, {"caw": 7}) == "the caw sat"


def test_an_unknown_word_costs_the_penalty_and_its_length_and_a_hotword_less(words):
    def fused(penalty, hotwords=None):
        search = search_of("ctc", words, weights=(1, 0, penalty, 1))
        return n_best_of(search, heard(["zebra"]), hotwords)[0].fused

    backoff_and_end = (
        words.word_scores([["zebra"]]).sum() - words.vocabulary.log_probs[words.unknown]
    )
    assert fused(9) == pytest.approx(backoff_and_end - 9 - 2 * 5 + 5, abs=1e-4)
    assert fused(30, ["zebra"]) == pytest.approx(fused(60, ["zebra"]))
    assert fused(9, ["zebras", "zebr"]) == pytest.approx(fused(9))


def test_a_word_n_gram_serves_units_with_case_and_punctuation(words):
    search = search_of("attention", words, BYTES)
    script = [{" The": 1}, {" Cat": 0.4, " cap": 0.6}, "."]
    assert text_of(search, script) == "The Cat."
    fused = n_best_of(search, heard(script, BYTES))[0].fused
    assert fused == pytest.approx(expected_score(words, "the cat"), abs=1e-4)


@pytest.fixture(scope="module")
def chinese(tmp_path_factory):
    words = {"北京": 1, "大学": 1, "北京大学": 1.5, "大学生": 1.2, "生活": 1, "活": 3, "背景": 2.5}
    words |= {"生": 2, "ab": 1, "</s>": 0.5, "<s>": 99, "<unk>": 5}
    lines = "".join(f"-{cost}\t{word}\n" for word, cost in words.items())
    folder = tmp_path_factory.mktemp("zh")
    arpa = f"\\data\\\nngram 1={len(words)}\n\n\\1-grams:\n{lines}\n\\end\\\n"
    (folder / "zh.arpa").write_text(arpa, encoding="utf-8")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("harken.lm.cache.user_cache_path", lambda *_, **__: folder)
        return Ngram.open(folder / "zh.arpa", LETTERS), words


@given(st.lists(st.sampled_from(["北京", "大学", "生", "活", "背景"]), min_size=1, max_size=5))
def test_chinese_is_scored_by_its_best_division_into_words(chinese, parts):
    (lm, costs), text = chinese, "".join(parts)
    divisions = (
        "".join(a + b for a, b in zip(text, (*gaps, ""), strict=True)).split()
        for gaps in itertools.product(["", " "], repeat=len(text) - 1)
    )
    least = min(sum(costs.get(word, math.inf) for word in division) for division in divisions)
    fusion = Fusion.of(LETTERS, lm, Weights(1, 0, 50))
    found = fusion.score_sentences([LETTERS.encode(f"ab {text}")])[0] - 3 * len(text) - 2
    assert found == pytest.approx(-(1 + least + 0.5) * math.log(10), abs=1e-3)


@pytest.mark.parametrize("family", FAMILIES)
def test_chinese_words_choose_among_characters(family, chinese):
    script = [{"北": 0.4, "背": 0.6}, {"京": 0.4, "景": 0.6}, "大学"]
    assert text_of(search_of(family, chinese[0]), script) == "北京大学"


@given(st.integers(0, 10_000), st.integers(0, 60))
def test_prefixes_with_the_same_future_are_merged_and_the_best_text_is_kept(words, seed, cut):
    odds = np.random.default_rng(seed).dirichlet(np.ones(3), 5)
    script = [part for row in odds for part in (" ca", dict(zip("tpb", row, strict=True)))]
    scores = {
        (text := " ".join("ca" + "tpb"[n] for n in choice)): expected_score(words, text)
        + np.log(odds[range(5), choice]).sum()
        for choice in itertools.product(range(3), repeat=5)
    }
    search = search_of("ctc", words, beam=9)  # Three histories and three words, of 243 texts.
    n_best = n_best_of(search, heard(script), cut=cut)
    assert n_best == n_best_of(search, heard(script))
    assert n_best[0].score == pytest.approx(max(scores.values()), abs=1e-3)
    for hypothesis in n_best:
        assert hypothesis.score == pytest.approx(scores[LETTERS.decode(hypothesis.units)], abs=1e-3)


def test_an_early_doubt_reaches_the_n_best_list_and_the_confidence(words):
    script = ["a ca", {"p": 0.5, "b": 0.5}, " ran the cat sat the cat sat"]
    best, second = n_best_of(search_of("ctc", words, beam=3), heard(script))
    assert [LETTERS.decode(h.units)[:5] for h in (best, second)] == ["a cab", "a cap"]
    sure = [LETTERS.symbols[token.unit] for token in best.tokens if token.probability < 0.99]
    assert "".join(sure) == "cab"


def test_words_that_the_n_gram_makes_of_noise_are_doubted(words):
    noise = heard([{symbol: 0.1} for symbol in "the cat"])
    tokens = n_best_of(search_of("ctc", words), noise)[0].tokens
    assert max(token.probability for token in tokens) < 0.6


@pytest.mark.parametrize("family", FAMILIES)
def test_a_second_model_takes_its_share_and_hotwords_keep_theirs(family, words, lm):
    first = search_of(family, words)
    second = Fusion.of(LETTERS, lm, Weights(1, 0, 12, 1))
    search = replace(first, search=SecondLm(first.search, second, 0.25))
    best = n_best_of(search, heard(["the ca", CAT_OR_CAP]), ["the"])[0]
    mixed = 0.75 * expected_score(words, "the cat") + 0.25 * expected_score(lm, "the cat")
    assert best.score == pytest.approx(math.log(0.4) + mixed + 1.5, abs=1e-4)


@pytest.fixture
def model(folder):
    """It has words.lm for its own, and its frames are log-probabilities."""
    model = ToneModel(LINES, "char")
    model.units, model.folder, model.run = LETTERS, folder, lambda graph, frames: [frames]
    model.spec = model.spec.model_copy(update={"decoding": {"lm": "words.lm"}})
    return model


def decoded(model, **options):
    search = build_search(model, DecodingOptions(**options).over(model.spec.decoding))
    state = search.start()
    search.advance([state], [heard(["the ca", CAT_OR_CAP])])
    return LETTERS.decode(search.finish([state])[0][0].units)


def test_a_models_own_n_gram_is_on_until_it_is_turned_off(model, folder):
    assert decoded(model) == decoded(model, lm="none", rescore_lm=folder / "units.lm") == "the cat"
    assert decoded(model, lm="none") == decoded(model, method="ctc-greedy") == "the cap"
    assert decoded(model, lm="none", hotwords=["cat"]) == "the cat"
    assert decoded(model, hotwords={"cap": 9}) == "the cap"


def test_a_users_file_is_not_the_models_of_the_same_name(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(HarkenError, match=r"^words\.lm: No such file"):
        decoded(model, lm="words.lm")
    model.folder = tmp_path
    with pytest.raises(HarkenError, match="missing; to go without, give --lm none"):
        decoded(model)


@pytest.mark.parametrize("option", ["lm", "rescore_lm", "hotwords"])
def test_a_greedy_method_never_ignores_what_was_asked_for(model, option):
    with pytest.raises(HarkenError, match=f"--{option.replace('_', '-')} needs a beam search"):
        decoded(model, method="ctc-greedy", **{option: "file"})
    options = DecodingOptions(**{option: "file"}).over({"method": "ctc-greedy", "beam": 1})
    assert (options.method, options.beam) == ("ctc-beam", 5)


def test_hotwords_last_across_an_endpoint():
    model = ToneModel(["cat cap"])
    cat, cap = model.units.encode("cat cap")
    run = model.run

    def unsure(graph, *inputs):
        outputs = run(graph, *inputs)
        if graph == "ctc":
            outputs[0][:, cat] = outputs[0][:, cap] - 0.5
        return outputs

    model.run, samples = unsure, model.play(["cap", 3, "cap"])[0]
    for hotwords, expected in [(None, ["cap", "cap"]), (["cat"], ["cat", "cat"])]:
        recognizer = Recognizer(model, DecodingOptions(vad=False))
        stream = recognizer.open_stream(hotwords=hotwords)
        stream.accept(samples, RATE)
        stream.end()
        while recognizer.step([stream]):
            pass
        assert [segment.text for segment in stream.result().segments] == expected


def test_a_greedy_stream_refuses_hotwords():
    recognizer = Recognizer(ToneModel(LINES), DecodingOptions(method="ctc-greedy"))
    with pytest.raises(HarkenError, match="hotwords need a beam search"):
        recognizer.open_stream(hotwords=["cat"])
