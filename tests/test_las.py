"""The listener, the speller, and the features that came with them."""

import kaldi_native_fbank as knf
import numpy as np
import pytest
import torch

import harken
from harken.data.augment import warp_time
from harken.data.batch import Batch
from harken.export.exporter import write_both
from harken.model.config import ModelConfig
from harken.model.run import Run
from harken.model.speech_model import SpeechModel
from harken.model.speller_head import SpellerConfig
from harken.model.torch_backend import TorchBackend
from harken.nn import recurrent
from harken.nn.encoder import EncoderState
from harken.nn.features import FeatureConfig, FilterBank
from harken.nn.listener import Listener, ListenerConfig
from harken.nn.masks import Chunking
from harken.nn.normalisation import Normaliser
from harken.runtime.aligner import encode_whole
from harken.runtime.attention_scorers import SpellerSteps
from harken.runtime.options import DecodingOptions
from harken.text.units import BOUNDARY, Units, UnitsConfig

UNITS = Units.learn(["a b c d"], UnitsConfig(kind="word"))


def make(listener=None, features=None, speakers=(), **speller):
    torch.manual_seed(0)
    config = ModelConfig(
        features=FeatureConfig(**features or {}),
        encoder=ListenerConfig(width=32, **listener or {}),
        speller=SpellerConfig(width=12, attention_width=8, label_smoothing=0, **speller),
    )
    model = SpeechModel(config, len(UNITS), speakers).eval().requires_grad_(False)
    return Run(model, UNITS, 100, DecodingOptions())


def speller_terms(run, frames, sentence):
    batch = Batch(
        [""], None, None, torch.tensor([[*sentence, 0]]), torch.tensor([len(sentence)]), None
    )
    return run.model.speller.loss(torch.tensor(frames)[None], torch.tensor([len(frames)]), batch)


@pytest.fixture(scope="module")
def las(fit):
    listener = {
        "kind": "listener",
        "width": 64,
        "plain_layers": 1,
        "pyramid_layers": 1,
        "subsampling": 4,
    }
    # With ten sentences it can nearly spell them by heart, so it is pushed to listen.
    speller = "speller={width: 48, weight: 2, dropout: 0, sampling: 0}"
    return fit("decoder=null", "transducer=null", speller, encoder=listener)


@pytest.mark.parametrize("cell", ["lstm", "gru"])
def test_steps_equal_pytorchs_recurrent_layers(cell):
    torch.manual_seed(0)
    rnn, inputs = recurrent.CELLS[cell](5, 7, 2), torch.randn(4, 3, 5)
    state = torch.zeros(3, recurrent.state_size(rnn))
    for x, expected in zip(inputs, rnn(inputs)[0], strict=True):
        output, state = recurrent.step(rnn, x, state)
        torch.testing.assert_close(output, expected)


@pytest.mark.parametrize("length", [61, 62, 64, 67])
@pytest.mark.parametrize(
    "changes", [{"cell": "lstm"}, {"cell": "gru", "reduction": "sum", "subsampling": 1}]
)
def test_padding_never_reaches_a_listeners_frames(changes, length):
    torch.manual_seed(0)
    listener = Listener(ListenerConfig(width=16, **changes), 20).eval()

    def listen(features, lengths):
        state = EncoderState.empty((), len(lengths), features.device)
        return listener(features, torch.tensor(lengths), state, Chunking.of())[:2]

    features = torch.randn(2, 90, 20)
    features[0, length:] *= 1000
    (frames, lengths), (alone, _) = (
        listen(features, [length, 90]),
        listen(features[:1, :length], [length]),
    )
    assert lengths[0] == alone.shape[1] == (length - listener.window) // listener.stride + 1
    torch.testing.assert_close(frames[:1, : lengths[0]], alone, atol=1e-5, rtol=0)


@pytest.mark.parametrize("cell", ["lstm", "gru"])
@pytest.mark.parametrize("attention", ["additive", "dot", "location"])
def test_cached_speller_steps_equal_scoring_the_whole_sentence(attention, cell):
    run = make(attention=attention, cell=cell)
    frames = [np.random.default_rng(n).standard_normal((n, 32), np.float32) for n in (9, 4)]
    step = SpellerSteps(TorchBackend(run), None, frames)
    first = step(np.arange(2), np.zeros((2, 1), int), np.full((2, 1), BOUNDARY)).log_probs
    second = step(np.arange(2), np.zeros((2, 2), int), np.array([[3, 4], [5, 6]])).log_probs
    third = step(np.array([1]), np.array([[1, 0]]), np.array([[3, 4]])).log_probs
    found = first[1, 0, 6] + second[1, 1, 3] + third[0, 0, BOUNDARY]
    assert found == pytest.approx(
        -speller_terms(run, frames[1], [6, 3])["speller"].value.item(), abs=1e-4
    )


@pytest.mark.parametrize("attention", ["additive", "dot", "location"])
def test_a_window_follows_the_last_alignment_and_bounds_the_work(attention):
    run, sizes = make(attention=attention), []
    backend = TorchBackend(run)
    original = backend.run
    backend.run = lambda graph, *inputs: (
        sizes.append(inputs[-1].shape[-1]) or original(graph, *inputs)
    )
    frames = torch.randn(1, 500, 32)
    step, speller = SpellerSteps(backend, 8, [frames[0].numpy()]), run.model.speller.speller
    state, token = speller.start(frames), np.array([[3]])
    for _ in range(20):
        ahead = torch.arange(500) - state.alignment.argmax()
        visible = ((ahead >= -2) & (ahead <= 8))[None, None]
        _, state = speller(
            torch.tensor(token), state, frames, speller.attention.key(frames), visible
        )
        found = step(np.array([0]), np.array([[0]]), token).attention
        np.testing.assert_allclose(found, state.alignment, atol=1e-5)
    assert max(sizes[1:]) <= 2 * 8 + 3


def test_the_coverage_loss_counts_attention_that_is_spent_twice():
    # With one frame, every token after the first attends wholly to what is already covered.
    terms = speller_terms(make(coverage_weight=0.1), np.ones((1, 32), np.float32), [3, 4, 5, 6])
    assert terms["coverage"] == (0.1, pytest.approx(3))


@pytest.mark.parametrize("joint_ctc_weight", [0, 0.5])
@pytest.mark.parametrize("form", ["run", "fp32", "int8"])
def test_las_fits_ten_utterances(las, utterances, form, joint_ctc_weight):
    recognizer = harken.load(las[form], joint_ctc_weight=joint_ctc_weight, window_ms=2000)
    results = list(recognizer.transcribe_many(utterance.clip for utterance in utterances))
    assert [result.text for result in results] == [utterance.txt for utterance in utterances]
    alone = recognizer.transcribe(utterances[3].clip)
    np.testing.assert_allclose(
        results[3].tokens, alone.tokens, atol=0.02 if form == "int8" else 1e-4
    )


def test_a_listener_is_offline_only(las, cli, speech):
    status, _, (error,) = cli("transcribe", "a.wav", "--model", las["int8"], "--chunk-ms", 640)
    assert status == 1 and "offline only" in error
    recognizer, (samples, text) = harken.load(las["int8"]), speech[0]
    stream = recognizer.open_stream()
    stream.accept(samples, 16000)
    assert not recognizer.step([stream])
    stream.end()
    assert recognizer.step([stream]) and stream.result().text == text


def test_a_gru_listener_with_mfcc_by_speaker_exports_as_it_runs(speech, tmp_path):
    listener = {"cell": "gru", "reduction": "sum", "subsampling": 1, "pyramid_layers": 1}
    features = {"kind": "mfcc", "normalise": "speaker"}
    run = make(listener, features, ["a"], cell="gru", attention="dot")
    folders, samples = write_both(run, tmp_path), speech[0][0]
    expected = encode_whole(TorchBackend(run), samples)
    for form, tolerance in [("fp32", 1e-3), ("int8", 0.15)]:
        found = encode_whole(harken.load(folders[form]).backend, samples)
        np.testing.assert_allclose(found, expected, atol=tolerance)


def test_mfcc_equals_kaldis():
    samples = np.random.default_rng(0).normal(0, 0.1, 8000).astype(np.float32)
    options = knf.MfccOptions()
    options.frame_opts.dither, options.use_energy, options.num_ceps = 0, False, 13
    options.mel_opts.num_bins, options.mel_opts.high_freq = 40, -400
    kaldi = knf.OnlineMfcc(options)
    kaldi.accept_waveform(16000, (32768 * samples).tolist())
    expected = np.stack([kaldi.get_frame(i) for i in range(kaldi.num_frames_ready)])
    config = FeatureConfig(kind="mfcc", mel_bins=40, cepstra=13)
    log_mels, _ = FilterBank(config)(torch.from_numpy(samples)[None], torch.tensor([8000]))
    np.testing.assert_allclose(Normaliser(config, 0).transform(log_mels)[0], expected, atol=5e-3)


def test_a_known_speaker_has_their_statistics_and_an_unknown_one_the_utterances():
    torch.manual_seed(0)
    normaliser = Normaliser(FeatureConfig(normalise="speaker"), speakers=2)
    stored, features = 7 + 2 * torch.randn(500, 80), 3 * torch.randn(2, 50, 80)
    normaliser.fit(1, [stored])
    known, unknown = normaliser(features, torch.tensor([50, 30]), torch.tensor([1, -1]))
    for found, row, source in [(known, 0, stored), (unknown, 1, features[1, :30])]:
        expected = (features[row] - source.mean(0)) / source.std(0, correction=0)
        torch.testing.assert_close(found, expected)


def test_a_time_warp_keeps_the_order_and_the_ends():
    torch.manual_seed(0)
    times = torch.arange(300.0)[None, :, None].expand(2, -1, 3)
    warped = warp_time(times, torch.tensor([300, 200]), 0.5)[..., 0]
    assert (warped.diff() >= 0).all() and (warped - times[..., 0])[0].abs().max() > 5
    torch.testing.assert_close(warped[:, [0, -1]], torch.tensor([[0.0, 299], [0, 199]]))
