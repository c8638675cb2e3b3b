"""The transducer's head, searches and training aids."""

import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from media import tone

import harken
from harken.data.batch import Batch
from harken.data.pauses import insert_pause
from harken.evaluation import emission_delay, evaluate
from harken.metrics import word_delays
from harken.model.config import ModelConfig
from harken.model.run import Run, load_weights
from harken.model.speech_model import SpeechModel
from harken.model.torch_backend import TorchBackend
from harken.model.transducer_head import TransducerConfig
from harken.nn.encoder import EncoderConfig
from harken.runtime.options import DecodingOptions
from harken.runtime.transducer_scorer import TransducerGraphs
from harken.search.transducer_beam import TransducerBeam
from harken.search.transducer_greedy import TransducerGreedy
from harken.text.units import BLANK, Units, UnitsConfig
from harken.training.ranks import Ranks
from harken.training.recipe import load_recipe
from harken.training.screening import Screening
from harken.training.stopping import StopRequest
from harken.training.train import train
from harken.training.validation import Validator

VARIANTS = [
    {"predictor": "stateless", "joiner": "concat"},
    {"predictor": "lstm", "layers": 1, "joiner": "add"},
    {"predictor": "lstm", "layers": 3, "joiner": "concat"},
]
UNITS = Units.learn(["a"], UnitsConfig(kind="word"))


def make(blank_penalty=0.0, **changes):
    torch.manual_seed(0)
    transducer = TransducerConfig(**{"width": 8, "joiner_width": 12, "blank_bias": 1, **changes})
    encoder = EncoderConfig(width=8, heads=2, layers=1, feed_forward=8)
    model = SpeechModel(ModelConfig(encoder=encoder, ctc=None, transducer=transducer), len(UNITS))
    model.eval().requires_grad_(False)
    model.transducer.output.weight.mul_(5)
    backend = TorchBackend(Run(model, UNITS, 100, DecodingOptions()))
    return model.transducer, TransducerGraphs(backend, blank_penalty)


def random_frames(seed, count):
    return np.random.default_rng(seed).standard_normal((count, 8), np.float32)


def loss_of(head, frames, units, **stage):
    targets = torch.tensor([[*units, 0]])
    batch = Batch([""], None, None, targets, torch.tensor([len(units)]), None, **stage)
    terms = head.loss(torch.tensor(frames)[None], torch.tensor([len(frames)]), batch)
    return terms["transducer"].value.item()


def decode(search, utterances, cut):
    states = [search.start() for _ in utterances]
    search.advance(states, [frames[:cut] for frames in utterances])
    search.advance(states, [frames[cut:] for frames in utterances])
    return states


@pytest.mark.parametrize("variant", VARIANTS)
@given(seed=st.integers(0, 999), cut=st.integers(0, 20), cap=st.integers(1, 3))
def test_label_looping_equals_a_loop_over_frames(variant, seed, cut, cap):
    head, scorer = make(**variant)
    utterances = [random_frames(seed + n, n) for n in (20, 3, 11)]
    search = TransducerGreedy(scorer, cap)
    for frames, [(tokens, _, _)] in zip(
        utterances, search.finish(decode(search, utterances, cut)), strict=True
    ):
        units, times = [], []
        for time, frame in enumerate(head.from_frames(torch.tensor(frames))):
            for _ in range(cap):
                prediction = head.predictions(torch.tensor([units], dtype=torch.long))[0, -1]
                if (unit := int(head.join(frame, prediction).argmax())) == BLANK:
                    break
                units.append(unit)
                times.append(time)
        assert [(token.unit, token.frame) for token in tokens] == list(
            zip(units, times, strict=True)
        )


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_wide_beam_gives_each_text_the_probability_that_the_loss_does(variant):
    head, scorer = make(**variant)
    frames, search = random_frames(0, 3), TransducerBeam(scorer, 5000, max_symbols=2, margin=1e3)
    (state,) = decode(search, [frames], 1)
    found = {tuple(t.unit for t in h.tokens): h.score for h in search.n_best(state)}
    assert len(found) == len(search.n_best(state)) and max(map(len, found)) == 6
    for units in (u for n in range(3) for u in itertools.product([1, 2, 3], repeat=n)):
        assert found[units] == pytest.approx(-loss_of(head, frames, units), abs=1e-4)


def test_a_monotonic_beam_and_loss_agree_and_sum_to_one():
    head, scorer = make(monotonic=True)
    frames, search = random_frames(0, 4), TransducerBeam(scorer, 5000, 3, True, margin=1e3)
    found = search.n_best(decode(search, [frames], 1)[0])
    assert np.logaddexp.reduce([h.score for h in found]) == pytest.approx(0, abs=1e-4)
    for tokens, score, _ in found[::5]:
        assert score == pytest.approx(-loss_of(head, frames, [t.unit for t in tokens]), abs=1e-4)


@given(st.integers(0, 999), st.sampled_from([None, 2, 3]))
def test_the_monotonic_loss_and_its_gradients_equal_a_sum_over_paths(seed, band):
    torch.manual_seed(seed)
    frames, predictions = (torch.randn(3, n, 4).double().requires_grad_() for n in (6, 5))
    output, targets = torch.nn.Linear(4, 5).double(), torch.randint(1, 5, (3, 4))
    lengths = torch.randint(1, 7, (3,))
    counts = torch.randint(0, 5, (3,)).minimum(lengths)
    log_probs = output((frames[:, :, None] + predictions[:, None]).tanh()).log_softmax(-1)

    def path_score(row, times):
        history = [sum(time < t for time in times) for t in range(lengths[row])]
        units = [targets[row, u] if t in times else BLANK for t, u in enumerate(history)]
        return sum(
            log_probs[row, t, u, unit]
            for t, (u, unit) in enumerate(zip(history, units, strict=True))
        )

    paths = [itertools.combinations(range(lengths[row]), counts[row]) for row in range(3)]
    scores = [torch.stack([path_score(row, times) for times in paths[row]]) for row in range(3)]
    expected = -torch.stack([score.logsumexp(0) for score in scores])
    inputs = frames, predictions, output, targets, lengths, counts
    found = harken.transducer_loss(*inputs, band=band, monotonic=True)
    if band:  # A band holds some of the paths, and at least one.
        assert (found >= expected - 1e-9).all() and found.isfinite().all()
    else:
        leaves = frames, predictions, *output.parameters()
        torch.testing.assert_close(found, expected)
        torch.testing.assert_close(
            *(torch.autograd.grad(x.sum(), leaves) for x in (found, expected))
        )


@given(st.integers(0, 999), st.integers(0, 20), st.integers(4, 10))
def test_a_beam_is_the_same_alone_and_in_a_batch_cut_anywhere(seed, cut, beam):
    search = TransducerBeam(make()[1], beam, max_symbols=2)
    utterances = [random_frames(seed + n, n) for n in (12, 20, 2)]
    together = search.n_best(decode(search, utterances, cut)[0])
    alone = search.n_best(decode(search, utterances[:1], 0)[0])
    assert [h.score for h in together] == pytest.approx([h.score for h in alone], abs=1e-4)
    assert len({tuple(t.unit for t in h.tokens) for h in together}) == len(together) <= beam


def test_a_blank_penalty_brings_labels_out_up_to_the_cap():
    for penalty, expected in [(-100, 0), (100, 20)]:
        search = TransducerGreedy(make(penalty)[1], max_symbols=2)
        assert len(search.partial(decode(search, [random_frames(0, 10)], 0)[0])) == expected


def test_the_delay_penalty_starts_after_warm_up():
    frames, (plain, _) = random_frames(0, 9), make(dropout=0)
    head = make(dropout=0, delay_penalty=0.5)[0].train()
    expected = loss_of(plain, frames, [3, 3])
    assert loss_of(head, frames, [3, 3], warmed_up=False) == expected
    assert abs(loss_of(head, frames, [3, 3], warmed_up=True) - expected) > 0.1
    assert loss_of(head.eval(), frames, [3, 3]) == expected


def test_a_row_without_frames_is_scored_on_one_of_padding():
    head, frames = make(dropout=0)[0], torch.tensor(random_frames(0, 2)).expand(2, -1, -1)
    none = torch.zeros(2, dtype=torch.long)
    batch = Batch([], frames, none, none[:, None], none, none)
    empty, single = head.loss(frames, torch.tensor([0, 1]), batch)["transducer"].value
    assert empty == single > 0


def test_scheduled_sampling_grows_from_nothing():
    frames, head = random_frames(0, 9), make(dropout=0, sampling=1)[0]
    expected = loss_of(head, frames, [1, 1, 1])
    assert loss_of(head.train(), frames, [1, 1, 1], progress=0.0) == expected
    assert head._with_guesses(torch.ones(1, 3, dtype=torch.long), 1.0).tolist() == [[3, 3, 3]]
    assert loss_of(head, frames, [1, 1, 1], progress=1.0) != expected


def test_a_pause_goes_between_words_and_leaves_them_whole():
    rng = np.random.default_rng(0)
    word, gap = tone(8000, 0.4), rng.normal(0, 1e-3, 1600).astype(np.float32)
    paused = insert_pause(np.concatenate([gap, word, gap, word, gap]), 8000, 1.0, rng)
    assert len(paused) == 3 * 1600 + 2 * 3200 + 8000
    assert (paused[1600:4800] == word).all() and (paused[-4800:-1600] == word).all()
    assert paused[4800:-4800].std() == pytest.approx(1e-3, rel=0.2)


def test_delay_is_measured_on_the_words_that_are_right():
    reference = [("a", 1.0), ("b", 2.0), ("c", 3.0)]
    assert word_delays(reference, [("A", 1.5), ("x", 2.0), ("y", 2.5), ("c", 2.75)]) == [0.5, -0.25]


def test_ctc_in_full_context_has_no_delay_against_its_own_alignment(models, utterances):
    recognizer = harken.load(models["fp32"], method="ctc-greedy")
    assert emission_delay(evaluate(recognizer, utterances), recognizer.backend) == pytest.approx(0)


def test_validation_scores_the_weights_of_the_moment(models, utterances):
    trained, run = Run.load(models["run"]), Run.untrained(models["run"])
    examples = Screening(40).examples(utterances, run)
    validate = Validator(run, utterances, examples, 20, Ranks(torch.device("cpu")))
    run.model.load_state_dict(trained.model.state_dict())
    expected = evaluate(harken.load(models["run"], method="rnnt-greedy"), utterances)
    score = validate(StopRequest()).score
    assert (score.wer, score.cer) == (expected.counts.wer, expected.counts.cer) and score.wer < 20
    assert validate(StopRequest(number=15)) is None


def test_an_encoder_from_a_ctc_run_is_frozen_and_then_released(manifest, tmp_path):
    def encoder_after(name, *changes):
        small = ["encoder.width=32", "encoder.layers=1", "decoder=null", "train.validations=1"]
        train(load_recipe("demo", [*small, *changes]), manifest, manifest, tmp_path / name)
        weights = load_weights(tmp_path / name / "model.safetensors")
        return torch.cat([w.flatten() for key, w in weights.items() if key.startswith("encoder.")])

    start = encoder_after("ctc", "train.max_steps=2")
    changes = [f"init={tmp_path / 'ctc'}", "ctc=null", "transducer.band=3", "train.freeze_steps=3"]
    assert torch.equal(encoder_after("frozen", *changes, "train.max_steps=3"), start)
    assert not torch.equal(encoder_after("released", *changes, "train.max_steps=4"), start)
