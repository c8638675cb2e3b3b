"""What `tune` chooses, on made-up error surfaces whose best settings are known."""

import zlib

import numpy as np
import pytest

from harken.bundle import ModelSpec
from harken.evaluation.tuning.choice import choose
from harken.evaluation.tuning.knobs import knobs_in_use
from harken.evaluation.tuning.trials import Trial
from harken.runtime.options import DecodingOptions

WEIGHTS = ["lm_weight", "insertion_bonus", "blank_penalty"]


class Surface:
    """Each setting has the errors that `rate` gives it, and some luck of its own."""

    def __init__(self, rate, seconds=lambda options: 1.0, utterances=400, luck=0.3, seed=0):
        self._rate, self._seconds, self._luck, self._seed = rate, seconds, luck, seed
        self._hardness = np.random.default_rng(seed).random((utterances, 20))
        self.done = []
        self({})

    def __call__(self, changes):
        options = DecodingOptions(**changes)
        name = options.model_dump_json()
        random = np.random.default_rng([self._seed, zlib.crc32(name.encode())])
        errors = (self._hardness < self._rate(options)).sum(axis=1)
        errors += random.poisson(self._luck, len(errors))
        trial = Trial(changes, options, errors, np.full(len(errors), 20), self._seconds(options))
        if all(each.options.model_dump_json() != name for each in self.done):
            self.done.append(trial)
        return trial


def test_it_finds_the_best_weights_in_few_trials_and_leaves_idle_ones_alone():
    weight, bonus = DecodingOptions().lm_weight + 0.4, DecodingOptions().insertion_bonus - 2

    def rate(o):
        return 0.1 + 0.2 * abs(o.lm_weight - weight) + 0.03 * abs(o.insertion_bonus - bonus)

    trials = Surface(lambda options: rate(options) if options.lm else 0.3)
    chosen = choose(trials, {"lm": "x"}, WEIGHTS, sweeps_beam=True)
    assert chosen.changes == pytest.approx(
        {"lm": "x", "lm_weight": weight, "insertion_bonus": bonus}
    )
    assert len(trials.done) <= 35


def test_luck_is_seldom_stored():
    surfaces = [Surface(lambda _: 0.1, utterances=100, seed=seed) for seed in range(60)]
    stored = [choose(trials, {}, WEIGHTS, sweeps_beam=True).changes for trials in surfaces]
    assert sum(min(t.wer for t in trials.done) < trials.done[0].wer for trials in surfaces) > 45
    assert sum(map(bool, stored)) <= 5


@pytest.mark.parametrize(("with_lm", "seconds", "kept"), [(0.2, 1, 0), (0.19, 1, 1), (0.19, 16, 0)])
def test_a_language_model_must_earn_its_time(with_lm, seconds, kept):
    trials = Surface(lambda o: with_lm if o.lm else 0.2, lambda o: seconds if o.lm else 1, luck=0)
    offered = {"lm": "x", "lm_weight": 0.7}
    assert choose(trials, offered, [], sweeps_beam=False).changes == (offered if kept else {})


@pytest.mark.parametrize(
    ("rates", "utterances", "expected"),
    [
        ({20: 0.15, 40: 0.148, 5: 0.25}, 400, {"beam": 20}),  # The step to 40 is real, but dear.
        ({}, 400, {"beam": 5}),
        ({}, 10, {}),  # So few cannot show that a narrower beam is harmless.
        ({5: 0.22}, 400, {}),
    ],
)
def test_the_beam_is_as_wide_as_pays(rates, utterances, expected):
    trials = Surface(lambda o: rates.get(o.beam, 0.2), lambda o: o.beam, utterances, luck=0)
    assert choose(trials, {}, [], sweeps_beam=True).changes == expected


def test_a_cheap_beam_is_widened_past_a_step_that_shows_little():
    rates = {10: 0.2, 20: 0.1994, 40: 0.18, 64: 0.18}
    trials = Surface(lambda options: rates.get(options.beam, 0.3), luck=0)
    assert choose(trials, {}, [], sweeps_beam=True).changes == {"beam": 40}


LM = "lm_weight insertion_bonus unknown_penalty "


@pytest.mark.parametrize(
    ("graphs", "own", "options", "expected"),
    [
        ("ctc", {}, {}, "blank_penalty"),
        ("ctc", {"lm": "x"}, {}, LM + "blank_penalty"),
        ("ctc", {"lm": "x"}, {"lm": "none"}, "blank_penalty"),
        ("ctc", {"lm": "x"}, {"method": "ctc-greedy"}, "blank_penalty"),
        ("joiner", {}, {"rescore_lm": "x"}, LM + "blank_penalty"),
        ("ctc", {"lm": "x"}, {"rescore_lm": "y"}, LM + "rescore_lm_weight blank_penalty"),
        ("ctc rescore", {}, {}, "blank_penalty ctc_weight"),
        ("ctc rescore_both", {}, {}, "blank_penalty ctc_weight reverse_weight"),
        ("ctc speller_step", {}, {"lm": "x"}, LM + "joint_ctc_weight length_exponent"),
        ("decoder_step", {}, {"beam": 1}, ""),
    ],
)
def test_only_settings_in_use_are_swept(graphs, own, options, expected):
    spec = ModelSpec.model_construct(graphs=dict.fromkeys(graphs.split()), decoding=own)
    assert knobs_in_use(spec, DecodingOptions(**options)) == expected.split()
