"""sherpa-onnx's own runtime decodes an export as Harken decodes the run."""

import numpy as np
import pytest
import torch

import harken
from harken.model.run import WEIGHTS_FILE, Run, save_weights
from harken.model.speech_model import SpeechModel
from harken.runtime.options import DecodingOptions
from harken.text.units import SPECIAL_SYMBOLS, Units
from harken.training.recipe import load_recipe

UNITS = Units(kind="word", symbols=(*SPECIAL_SYMBOLS, *(f"\u2581{w}" for w in "abcdefghij")))
SMALL = ["encoder.layers=1", "encoder.width=48", "encoder.feed_forward=64", "features.mel_bins=40"]
SMALL += ["features.tail_ms=0"]
# sherpa-onnx centres its windows on the frames, so they start this much earlier.
CENTRING = 120


def random_run(folder, *changes):
    torch.manual_seed(0)
    model = SpeechModel(load_recipe("mobile", [*SMALL, *changes]).model(), len(UNITS))
    model.normaliser.mean += 12
    with torch.no_grad():
        for head in filter(None, map(model.heads.get, ["ctc", "transducer"])):
            head.output.weight *= 10
            head.output.bias[:3] = torch.tensor([2, -99, -99])
    folder.mkdir()
    Run(model, UNITS, 200, DecodingOptions(vad=False, endpoint_ms=60_000)).save_settings(folder)
    save_weights(folder / WEIGHTS_FILE, model.state_dict())
    return folder


def decoded_together(recognizer, recordings):
    """Each starts a step after the last, so that a batch holds streams of different ages."""
    streams = []
    for samples in recordings:
        streams.append(stream := recognizer.create_stream())
        stream.accept_waveform(16000, samples)
        recognizer.decode_stream(stream)
    while ready := list(filter(recognizer.is_ready, streams)):
        recognizer.decode_streams(ready)
    return [recognizer.get_result_all(stream) for stream in streams]


def test_sherpa_onnx_gives_harkens_words_and_times_with_both_heads(cli, tmp_path, speech):
    sherpa = pytest.importorskip("sherpa_onnx").OnlineRecognizer
    run = random_run(tmp_path / "run", "transducer={width: 8, joiner_width: 32, monotonic: true}")
    out, context = tmp_path / "out", {"chunk_ms": 320, "left_context_ms": 640}
    flags = ["--precision", "fp32", "--chunk-ms", 320, "--left-context-ms", 640]
    status, output, _ = cli("export", run, "--out", out, "--target", "sherpa-onnx", *flags)
    assert (status, output[-1]) == (0, "load it with sample_rate=16000 and feature_dim=40")

    # Whole chunks and their look-ahead, with digital silence first.
    size, shared = 8 * 5120 + 1600, {"feature_dim": 40, "num_threads": 1}
    recordings = [np.resize(np.pad(audio, (2000, 0)), size) for audio, _ in speech[:2]]
    parts = [str(out / f"{name}.onnx") for name in ("ctc", "encoder", "decoder", "joiner")]
    theirs = {
        "ctc-greedy": sherpa.from_zipformer2_ctc(str(out / "tokens.txt"), parts[0], **shared),
        "rnnt-greedy": sherpa.from_transducer(str(out / "tokens.txt"), *parts[1:], **shared),
    }
    for method, recognizer in theirs.items():
        ours = harken.load(run, method=method, **context)
        for samples, found in zip(
            recordings, decoded_together(recognizer, recordings), strict=True
        ):
            result = ours.transcribe(np.pad(samples, (CENTRING, 0)), 16000)
            assert len(result.tokens) > 5
            assert found.text.strip() == result.text, method
            assert found.timestamps == pytest.approx([0.08 * t.frame for t in result.tokens])


@pytest.mark.parametrize(
    ("changes", "flags", "cause"),
    [
        (["features.kind=mfcc"], [], "it takes mfcc features"),
        (["features.normalise=speaker"], [], "it is offline only"),
        (["chunks.mode=full"], [], "not trained to stream"),
        (["ctc=null", "transducer.predictor=lstm"], [], "no CTC or stateless transducer"),
        ([], ["--chunk-ms", 0], "--chunk-ms: give 80 to 10240"),
        ([], ["--trainable"], "not for --target sherpa-onnx"),
    ],
)
def test_what_sherpa_onnx_cannot_run_is_refused(cli, tmp_path, changes, flags, cause):
    run, out = random_run(tmp_path / "run", *changes), tmp_path / "out"
    status, _, errors = cli("export", run, "--out", out, "--target", "sherpa-onnx", *flags)
    assert status == 1 and cause in errors[0] and not out.exists()


def test_the_mobile_recipe_leaves_room_for_its_graphs_in_12_mb():
    model = SpeechModel(load_recipe("mobile").model(), 500 + 6000)  # Subwords and characters.
    in_int8 = sum(w.numel() * (1 if w.ndim == 2 else 4) for w in model.parameters())
    assert in_int8 + sum(4 * buffer.numel() for buffer in model.buffers()) < 10e6
