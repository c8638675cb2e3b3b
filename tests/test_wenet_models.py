"""Imported weights compute what WeNet's formulas do, in every back end."""

import itertools

import numpy as np
import pytest
import torch
from runs import weights_of
from serving import packets, serving, texts
from tones import decode_live
from wenet_reference import Reference, filter_banks, options, transducer

import harken
from harken.export.folder import write_folder
from harken.export.quantise import quantise
from harken.export.tracing import trace
from harken.importers.wenet import import_wenet, load_wenet
from harken.model.run import Run
from harken.model.torch_backend import TorchBackend
from harken.nn.masks import UNLIMITED
from harken.runtime.encoding import Context, EncoderInput, encode
from harken.runtime.onnx_backend import OnnxBackend
from harken.runtime.scorers import DecoderRescorer
from harken.runtime.transducer_scorer import TransducerGraphs
from harken.training.recipe import load_recipe
from harken.training.train import train

OLDER = {"tokenizer": None, "tokenizer_conf": None, "model": None, "cmvn": None}


def imported(tmp_path, values):
    reference = Reference(values)
    return reference, TorchBackend(load_wenet(reference.write(tmp_path)))


def streamed(backend, recordings, chunk):
    """Each recording's frames. They share batches, in which each starts a chunk after the last."""
    sources = [EncoderInput(backend.spec.encoder) for _ in recordings]
    pieces, waiting = (
        {source: [] for source in sources},
        list(zip(sources, recordings, strict=True)),
    )
    while waiting or any(source.frames for source in sources):
        if waiting:
            EncoderInput.append(*waiting.pop())
        ready = [source for source in sources if source.frames]
        for source, frames in zip(
            ready, encode(backend, ready, Context(chunk, UNLIMITED)), strict=True
        ):
            pieces[source].append(frames)
    return list(map(np.concatenate, pieces.values()))


@pytest.fixture(scope="module")
def samples(speech):
    return np.concatenate([audio for audio, _ in speech])


@pytest.mark.parametrize(
    ("changes", "chunks"),
    [
        ({}, [1, 16, UNLIMITED]),
        ({"encoder_conf": {"input_layer": "conv2d6", "cnn_module_norm": "batch_norm"}}, [4]),
        ({"encoder": "transformer", "encoder_conf": {"input_layer": "conv2d8"}}, [4, UNLIMITED]),
        ({"encoder_conf": {"causal": False, "cnn_module_norm": "batch_norm"}}, [UNLIMITED]),
    ],
)
def test_the_encoder_gives_wenets_frames(tmp_path, samples, changes, chunks):
    reference, backend = imported(tmp_path, options(**changes))
    recordings = [samples[:30000], samples[30000:50000]]
    for chunk in chunks:
        for audio, frames in zip(recordings, streamed(backend, recordings, chunk), strict=True):
            np.testing.assert_allclose(
                frames, reference.encode(filter_banks(audio), chunk), atol=1e-4
            )


@pytest.mark.parametrize("layout", [{}, OLDER])
def test_both_decoders_score_as_wenets_do(tmp_path, layout):
    reference, backend = imported(tmp_path, options(**layout))
    frames, texts = torch.randn(7, 32, generator=torch.manual_seed(0)), ["AB", "ABZ", "C"]
    ours = [backend.units.encode(text) for text in texts]
    theirs = [list(map(reference.table.index, text)) for text in texts]
    for side, weight in (("left", 0), ("right", 1)):
        (scores,) = DecoderRescorer(backend, weight)([frames.numpy()], [ours])
        expected = [reference.decode(frames, units, side) for units in theirs]
        np.testing.assert_allclose(scores, expected, atol=1e-4)
    assert DecoderRescorer(backend, 0).graph == "rescore"  # The other decoder is not run.


@pytest.mark.parametrize(
    "values",
    [
        transducer("rnn", hidden_size=12, num_layers=2),
        transducer("embedding", n_head=2, history_size=3),
        transducer("conv", history_size=1),
    ],
)
def test_a_transducer_joins_as_wenets_does(tmp_path, values):
    reference = Reference(values)
    run = load_wenet(reference.write(tmp_path))
    frames, units = torch.randn(1, 32, generator=torch.manual_seed(0)), [5, 9, 9, 3, 20]
    expected, head = reference.join(frames, units)[0], run.model.heads["transducer"]
    whole = head.join(head.from_frames(frames), head.predictions(torch.tensor([units]))[0])
    torch.testing.assert_close(whole, expected, atol=1e-4, rtol=0)

    scorer = TransducerGraphs(TorchBackend(run), 0)
    steps = itertools.accumulate(
        units, lambda s, u: scorer.predict([s], [u])[0], initial=scorer.first
    )
    outputs = np.array([step.output for step in steps])
    np.testing.assert_allclose(scorer.join(*scorer.project([frames]), outputs), expected, atol=1e-4)


@pytest.mark.parametrize(("chunk_ms", "chunk"), [(0, UNLIMITED), (640, 16)])
def test_20_seconds_are_decoded_in_one_piece_with_all_their_left_context(
    tmp_path, samples, chunk_ms, chunk
):
    reference, audio = Reference(options(**OLDER)), np.resize(samples, 20 * 16000)
    import_wenet(reference.write(tmp_path / "wenet"), tmp_path / "run")
    best = reference.ctc(reference.encode(filter_banks(audio), chunk)).argmax(dim=1).tolist()
    expected = [reference.table[unit] for unit, _ in itertools.groupby(best) if unit]
    settings = {"method": "ctc-greedy", "chunk_ms": chunk_ms, "endpoint_ms": 60_000}
    recognizer = harken.load(tmp_path / "run", **settings)
    tokens = recognizer.transcribe(audio, 16000).tokens
    assert len(expected) > 10
    assert [recognizer.backend.units.symbols[token.unit] for token in tokens] == expected


def test_an_imported_model_is_served_as_wenets_server_would(tmp_path, samples):
    """With WeNet's own `start`. Random weights would give endpoints in the middle of speech."""
    reference, audio = Reference(options(**OLDER)), (32767 * samples[:48000]).astype("<i2")
    import_wenet(reference.write(tmp_path / "wenet"), tmp_path / "run")
    frames = reference.encode(filter_banks(audio / np.float32(32768)), 16)
    log_probs, wenets = reference.ctc(frames), {"sample_rate": None, "continuous_decoding": None}
    best = [unit for unit, _ in itertools.groupby(log_probs.argmax(dim=1).tolist()) if unit]
    recognizer = harken.load(tmp_path / "run", threads=1, endpoint_ms=60_000)
    units = recognizer.backend.units
    with serving(recognizer) as server:
        greedy = server.converse(packets(audio.tobytes(), 16001), method="ctc-greedy", **wenets)
        rescored = server.converse([audio.tobytes()], nbest=10, **wenets)
    assert len(best) > 3 and recognizer.method == "rescore"
    assert texts(greedy) == [units.decode(units.symbols.index(reference.table[u]) for u in best)]
    assert texts(rescored) == [decode_live(recognizer, audio, rate=16000).text]


def test_positions_start_again_at_each_endpoint(tmp_path, samples):
    _, backend = imported(tmp_path, options(encoder_conf={"num_blocks": 1}))
    ages, run = [], backend.run

    def watched(graph, *inputs):
        ages.extend(inputs[5].tolist() if graph == "encoder" else [])
        return run(graph, *inputs)

    backend.run = watched
    recognizer = harken.Recognizer(
        backend, harken.DecodingOptions(method="ctc-greedy", chunk_ms=1280)
    )
    result = recognizer.transcribe(np.resize(samples, 210 * 16000), 16000)
    assert 400 < max(ages) <= 600  # 24 s
    assert result.words[-1].end > 200


def test_the_exported_encoder_agrees_and_its_front_end_is_int8(tmp_path, samples):
    reference = Reference(options(encoder_conf={"num_blocks": 1}))
    run = load_wenet(reference.write(tmp_path / "wenet"))
    graph = trace(run.model, run.model.graphs()["encoder"])
    write_folder(tmp_path / "fp32", run.spec(), run.units, {"encoder": graph})
    quantise(graph)
    write_folder(tmp_path / "int8", run.spec(), run.units, {"encoder": graph})
    recordings = [samples[:30000], 5 * samples[30000:70000]]
    expected = reference.encode(filter_banks(recordings[0]), 16).numpy()
    fp32, int8 = (OnnxBackend(tmp_path / name, threads=1) for name in ("fp32", "int8"))
    np.testing.assert_allclose(streamed(fp32, recordings, 16)[0], expected, atol=1e-4)
    (alone,) = streamed(int8, recordings[:1], 16)
    assert np.linalg.norm(alone - expected) < 0.05 * np.linalg.norm(expected)
    np.testing.assert_allclose(streamed(int8, recordings, 16)[0], alone, atol=1e-5)
    weights = [value.const_value.numpy() for value in graph.graph.initializers.values()]
    assert {w.dtype.name for w in weights if w.shape == (9 * 32, 32)} == {"int8"}


@pytest.mark.parametrize("recipe", ["run/finetune.yaml", "demo"])
def test_fine_tuning_keeps_the_units_and_every_head(tmp_path, manifest, recipe):
    letters = ["\u2581", *"ABCDFGHIJKLMNOPQRSTUVWXYZ", "\u4e2d"]  # The corpus needs an E.
    source = import_wenet(Reference(options(), letters).write(tmp_path / "wenet"), tmp_path / "run")
    changes = ["train.max_steps=2", "train.validations=1", "train.batch_seconds=6"]
    changes += ["train.learning_rate=1e-4", "train.threads=1", "train.precision=fp32"]
    if recipe == "demo":
        shape = "{layers: 1, reverse_layers: 1, width: 32, heads: 2, feed_forward: 40}"
        changes += [f"init={tmp_path / 'run'}", "units.kind=char", f"decoder={shape}"]
    name = recipe if recipe == "demo" else tmp_path / recipe
    train(load_recipe(name, changes), manifest, manifest, tmp_path / "tuned")
    tuned = Run.load(tmp_path / "tuned")
    assert tuned.units.symbols == (*source.units.symbols, "E")
    assert tuned.spec().encoder.restarts
    before, after = weights_of(tmp_path / "run"), weights_of(tmp_path / "tuned")
    moves = [(after[name][: len(old)] - old).abs().max() for name, old in before.items()]
    assert 0 < max(moves) < 1e-2
