"""The prefix tree and the cache, against the training loss of one sentence at a time."""

import numpy as np
import pytest
import torch

from harken.data.batch import Batch
from harken.model.attention_head import DecoderConfig
from harken.model.config import ModelConfig
from harken.model.run import Run
from harken.model.speech_model import SpeechModel
from harken.model.torch_backend import TorchBackend
from harken.nn.encoder import EncoderConfig
from harken.runtime.attention_scorers import TransformerSteps
from harken.runtime.options import DecodingOptions
from harken.runtime.scorers import DecoderRescorer, PrefixTree
from harken.text.units import BOUNDARY, Units, UnitsConfig


@pytest.fixture(scope="module")
def run():
    torch.manual_seed(0)
    units = Units.learn(["a b c d"], UnitsConfig(kind="word"))
    config = ModelConfig(
        encoder=EncoderConfig(width=16, heads=2, layers=1),
        decoder=DecoderConfig(width=24, heads=2, layers=2, reverse_layers=1, label_smoothing=0),
    )
    return Run(SpeechModel(config, len(units)).eval(), units, 100, DecodingOptions())


@pytest.fixture(scope="module")
def frames():
    return [np.random.default_rng(n).standard_normal((n, 16), np.float32) for n in (9, 4)]


def log_likelihoods(run, frames, sentence):
    targets, count = torch.tensor([[*sentence, 0]]), torch.tensor([len(sentence)])
    batch = Batch([""], None, None, targets, count, None)
    terms = run.model.decoder.loss(torch.tensor(frames)[None], torch.tensor([len(frames)]), batch)
    return -terms["attention"].value.item(), -terms["reverse"].value.item()


def test_a_tree_holds_each_shared_prefix_once():
    assert PrefixTree([[3, 4, 5], [3, 4, 6], [3]]).tokens.tolist() == [BOUNDARY, 3, 4, 5, 6]


@pytest.mark.parametrize("batch_nodes", [4, 256])
def test_tree_rescoring_equals_scoring_each_sentence(run, frames, batch_nodes, monkeypatch):
    monkeypatch.setattr("harken.runtime.scorers.BATCH_NODES", batch_nodes)
    n_bests = [[[5], [5, 6]], [[3, 4, 5], [3, 4, 6, 6], [3], [], [4, 4, 5]]]
    scores = DecoderRescorer(TorchBackend(run), reverse_weight=0.3)(frames, n_bests)
    for utterance, sentences, found in zip(frames, n_bests, scores, strict=True):
        expected = [np.dot([0.7, 0.3], log_likelihoods(run, utterance, s)) for s in sentences]
        np.testing.assert_allclose(found, expected, atol=1e-4)


def test_cached_steps_equal_scoring_the_whole_sentence(run, frames):
    step = TransformerSteps(TorchBackend(run), frames)
    first = step(np.arange(2), np.zeros((2, 1), int), np.full((2, 1), BOUNDARY)).log_probs
    second = step(np.arange(2), np.zeros((2, 2), int), np.array([[3, 4], [5, 6]])).log_probs
    # The first stream is done, and the second's hypotheses swap places.
    third = step(np.array([1]), np.array([[1, 0]]), np.array([[3, 4]])).log_probs
    for sentence, parent, place in [([6, 3], 1, 0), ([5, 4], 0, 1)]:
        found = (
            first[1, 0, sentence[0]] + second[1, parent, sentence[1]] + third[0, place, BOUNDARY]
        )
        assert found == pytest.approx(log_likelihoods(run, frames[1], sentence)[0], abs=1e-4)
