import shutil
import subprocess
import sys

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime
import pytest
import torch
from media import write_audio
from pretrained_models import save_wav2vec2, save_whisper
from runs import tiny
from torch import nn
from torch.nn import functional
from wenet_reference import Reference, options, transducer

import harken
from harken.export.quantise import quantise
from harken.export.sherpa_graphs import ChunkEncoder, ctc_graphs, transducer_graphs
from harken.export.tracing import trace, trace_by_rules
from harken.importers.pretrained import load_pretrained
from harken.importers.wenet import load_wenet
from harken.model.head import Graph, Input
from harken.model.run import Run
from harken.model.speech_model import SpeechModel
from harken.nn.attention import attend, split_heads
from harken.nn.recurrent import sequence
from harken.runtime.encoding import Context
from harken.training.lm_networks import NetworkConfig
from harken.training.recipe import load_recipe
from harken.training.train import train

# None is an example's size. The first are the least that the runtime gives.
LEAST = {"batch": 1, "rows": 1, "frames": 1, "cached": 0, "beam": 1, "past": 0, "tried": 1}
LARGER = {"batch": 3, "rows": 6, "frames": 11, "cached": 13, "beam": 4, "past": 6, "tried": 10}
TREES = {"forward_nodes": 4, "forward_asked": 7, "reverse_nodes": 6, "reverse_asked": 1}
UNITS = 9


def random_inputs(graph, sizes):
    torch.manual_seed(0)
    inputs = {}
    for name, value in graph.inputs.items():
        shape, example = [sizes.get(size, size) for size in value.shape()], value.example
        if example.is_floating_point():
            inputs[name] = 0.3 * torch.randn(shape)
        elif name == "lengths":
            longest = sizes["samples" if "samples" in inputs else "frames"]
            inputs[name] = longest - torch.arange(shape[0]) * (longest // 5)
        elif name in ("speakers", "language"):
            inputs[name] = torch.arange(shape[0]) % 2 - 1
        else:
            inputs[name] = torch.randint(4, shape).to(example.dtype) if shape else example
    return inputs


def assert_agrees(traced, graph, sizes):
    """With PyTorch itself, and in the shapes that it declares, which ONNX Runtime trusts."""
    proto, inputs = ir.to_proto(traced), random_inputs(graph, sizes)
    proto.graph.output.extend(proto.graph.value_info)
    session = onnxruntime.InferenceSession(proto.SerializeToString())
    found = session.run(None, {name: x.numpy() for name, x in inputs.items()})
    with torch.no_grad():
        for own, expected in zip(found, graph.function(*inputs.values()), strict=False):
            np.testing.assert_allclose(own, expected.numpy(), rtol=1e-3, atol=2e-4, strict=True)
    named = dict(sizes)
    for declared, own in zip(proto.graph.output, found, strict=True):
        for axis, size in zip(declared.type.tensor_type.shape.dim, own.shape, strict=True):
            assert size == (
                named.setdefault(axis.dim_param, size) if axis.dim_param else axis.dim_value
            )


def assert_traced_by_rules(model, graphs, encoder=None):
    for graph in graphs:
        traced = trace_by_rules(model, graph)
        for sizes, frames in ((LEAST, 1), (LARGER, 14)):
            samples = encoder.samples_for(frames) + frames - 1 if encoder else None
            assert_agrees(traced, graph, sizes | TREES | {"samples": samples})


@pytest.mark.parametrize(
    "changes",
    [
        ["encoder.taps_ahead=2", "decoder.reverse_layers=1", "transducer.predictor=stateless"],
        ["encoder.kind=transformer", "encoder.subsampling=6", "transducer.predictor=lstm"],
        ["encoder={activation: silu, subsampling: 2}", "transducer.joiner=add", "decoder=null"],
    ],
)
def test_graphs_compute_what_pytorch_does_at_any_size(changes):
    model = SpeechModel(tiny("encoder.layers=2", *changes).model(), UNITS)
    assert_traced_by_rules(model, model.graphs().values(), model.encoder_spec())


@pytest.mark.parametrize(
    "changes",
    [
        ["speller.attention=location"],
        ["speller={attention: dot, cell: gru}", "encoder={cell: gru, reduction: sum}"],
        ["speller.attention=additive", "features={kind: mfcc, cepstra: 13, normalise: speaker}"],
    ],
)
def test_a_listeners_and_a_spellers_graphs_do(changes):
    config = load_recipe("an4-las", ["encoder.width=16", *changes]).model()
    model = SpeechModel(config, UNITS, ["one"] * (config.features.normalise == "speaker"))
    assert_traced_by_rules(model, model.graphs().values(), model.encoder_spec())


@pytest.mark.parametrize(
    "values",
    [
        options(encoder="transformer", encoder_conf={"input_layer": "conv2d8"}),
        transducer("embedding", n_head=2, history_size=3),
        transducer("conv", history_size=1),
    ],
)
def test_the_graphs_of_wenets_layers_do(values, tmp_path):
    model = load_wenet(Reference(values).write(tmp_path)).model
    assert_traced_by_rules(model, model.graphs().values(), model.encoder_spec())


@pytest.mark.parametrize(
    ("save", "form"),
    [(save_whisper, True), (save_whisper, False), (save_wav2vec2, True), (save_wav2vec2, False)],
)
def test_a_pretrained_models_graphs_do_as_it_is_and_under_new_blocks(save, form, tmp_path):
    save(tmp_path, form)
    whole = load_pretrained(tmp_path).model
    assert_traced_by_rules(whole, whole.graphs().values(), whole.spec().encoder)
    config = load_recipe("finetune", [f"init={tmp_path}", "encoder={width: 32, layers: 1}"]).model()
    model = SpeechModel(config, UNITS)
    assert_traced_by_rules(model, model.graphs().values(), model.encoder_spec())


@pytest.mark.parametrize("kind", ["lstm", "transformer"])
def test_a_language_models_graph_does(kind):
    network = NetworkConfig(kind=kind, width=32, layers=2).new_network(UNITS)
    assert_traced_by_rules(network, [network.graph()])


@pytest.mark.parametrize("change", ["encoder.taps_ahead=2", "features.kind=wenet"])
def test_the_graphs_for_sherpa_onnx_do(change):
    model = SpeechModel(tiny("transducer.monotonic=true", change).model(), UNITS)
    encoder = ChunkEncoder(Run(model, None, 200, None), Context(4, 6))
    graphs = ctc_graphs(encoder, model.ctc) | transducer_graphs(encoder, model.transducer)
    assert_traced_by_rules(model, [graph for graph, _ in graphs.values()])


def of_x_and_n(function):
    """Of floats (batch, frames, 6) and integers (batch,)."""
    inputs = {"x": Input(torch.zeros(2, 7, 6), ("batch", "frames"))}
    return Graph(function, inputs | {"n": Input(torch.zeros(2, dtype=torch.long), ("batch",))})


@pytest.mark.parametrize(
    "function",
    [
        lambda x, n: [(n - 5) // 2, (n - 5) % 3, 7 // (n - 9), n / 2, 1 - n, n.clamp(max=1.5)],
        lambda x, n: [n * 0.5, (n > 1) * 3, x.double() * n[:, None, None], (x > 0).sum(dim=-1)],
        lambda x, n: [x[..., -1], x[:, None, ::2, 1:-1], x[-1, :, None, 2], x[:, -3:], x[..., n]],
        lambda x, n: [x.flatten(0, 1), x.transpose(0, 1).reshape(x.shape[0], -1, 3), x.flatten(-2)],
        lambda x, n: [*x.split(4, -1), torch.stack([x, x], -2), functional.pad(x, (1, 0, 0, 2))],
        lambda x, n: [x, x.clone(), torch.ones(2), n[:, None].expand(2, -1, x.shape[1])],
    ],
)
def test_rules_keep_pytorchs_meaning(function):
    assert_traced_by_rules(nn.Identity(), [of_x_and_n(function)])


def changed_through_a_view(x, n):
    part = (x := x.clone())[..., :2]
    part += 1
    return [x]


@pytest.mark.parametrize(
    "function",
    [
        changed_through_a_view,
        lambda x, n: [x if x.shape[1] > 3 else -x],
        lambda x, n: [x[:, : min(x.shape[1], 3)]],
        lambda x, n: [x * int(x.shape[0])],
        lambda x, n: list(x),
        lambda x, n: [x[n, :, n]],
        lambda x, n: [x[x > 0]],
        lambda x, n: [x.where(x > 0, 1.0)],
        lambda x, n: [x % 2],
        lambda x, n: [torch.add(x, x, alpha=2)],
        lambda x, n: [functional.dropout(x, 0.5)],
        lambda x, n: [functional.relu(x, inplace=True)],
    ],
)
def test_what_the_rules_would_get_wrong_they_refuse(function):
    with pytest.raises((NotImplementedError, AttributeError, TypeError)):
        trace_by_rules(nn.Identity(), of_x_and_n(function))


def test_a_layer_without_a_rule_goes_through_pytorchs_exporter():
    lstm = nn.LSTM(6, 4, batch_first=True)

    def function(x, n):
        heads = split_heads(sequence(lstm, x.cumsum(dim=1)), 2)
        return [attend(heads, heads, heads, None) + n[:, None, None]]

    traced = trace(lstm, graph := of_x_and_n(function))
    assert traced.producer_name == "pytorch"
    assert b"site-packages" not in ir.to_proto(traced).SerializeToString()
    assert_agrees(traced, graph, LARGER)


def test_int8_layers_are_close_to_fp32_and_independent_of_other_rows():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(64, 256, bias=False), nn.ReLU(), nn.Linear(256, 64))
    graph = trace(model, Graph(lambda x: [model(x)], {"x": Input(torch.zeros(5, 64), ("rows",))}))
    quantise(graph)
    assert sum(node.op_type == "MatMulIntegerToFloat" for node in graph.graph) == 2
    session = onnxruntime.InferenceSession(ir.to_proto(graph).SerializeToString())

    x = torch.randn(4, 64) * torch.tensor([[1.0], [0.0], [1e3], [1e-3]])
    (found,), expected = session.run(None, {"x": x.numpy()}), model(x).detach().numpy()
    errors = np.linalg.norm(found - expected, axis=1) / np.linalg.norm(expected, axis=1)
    assert errors.max() < 0.025
    assert (session.run(None, {"x": x[:1].numpy()})[0] == found[:1]).all()


def test_int8_layers_share_zero_points_only_with_equal_rows_and_take_in_a_factor():
    torch.manual_seed(0)
    layer = nn.Linear(64, 64)

    def function(x, y):
        return [x + 0.5 * layer(layer(x)), layer(y)]

    inputs = {name: Input(torch.zeros(2, 5, 64), ("batch", f"{name}_rows")) for name in "xy"}
    quantise(graph := trace(layer, Graph(function, inputs)))
    assert sum(node.op_type == "Expand" for node in graph.graph) == 2
    session = onnxruntime.InferenceSession(ir.to_proto(graph).SerializeToString())
    x, y = torch.randn(3, 4, 64), torch.randn(3, 7, 64)
    found = session.run(None, {"x": x.numpy(), "y": y.numpy()})
    for own, expected in zip(found, function(x, y), strict=True):
        np.testing.assert_allclose(own, expected.detach(), atol=0.04)


def test_no_int8_product_can_saturate_on_a_cpu_without_vnni(models):
    """There, two neighbouring products of a byte and a weight are added in 16 bits."""
    checked = 0
    for path in models["int8"].glob("*.onnx"):
        graph = onnx.load(path).graph
        weights = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
        for node in graph.node:
            if node.op_type == "MatMulIntegerToFloat":
                assert 2 * 255 * np.abs(weights[node.input[1]].astype(int)).max() <= 32767
                checked += 1
    assert checked > 20


def test_export_measures_both_precisions_and_never_overwrites(cli, manifest, tmp_path):
    run, out = tmp_path / "run", tmp_path / "model"
    tiny = ["decoder=null", "encoder.kind=transformer", "encoder.layers=1", "train.max_steps=1"]
    assert cli("train", "demo", "--train", manifest, "--out", run, *tiny)[0] == 0
    status, (header, fp32, int8), _ = cli("export", run, "--out", out)
    assert status == 0 and "WER" in header and str(out) in int8
    assert float(int8.split()[1]) < float(fp32.split()[1])
    assert float(int8.split()[4]) > 50 and float(fp32.split()[4]) > 50  # It has hardly trained.
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model", "run"]

    before = (out / "weights.bin").read_bytes()
    status, _, (error,) = cli("export", run, "--out", out, "--precision", "fp32")
    assert status == 1 and "already exists" in error
    assert (out / "weights.bin").read_bytes() == before

    status, _, (error,) = cli("evaluate", manifest, "--model", out, "--method", "rescore")
    assert status == 1 and "no head for rescore" in error


def test_a_moved_folder_decodes_without_pytorch(models, speech, tmp_path):
    moved = shutil.copytree(models["int8"], tmp_path / "modèle 1")
    samples, text = speech[0]
    program = (
        "import sys; sys.modules.update(torch=None, onnx=None, yaml=None, safetensors=None); "
        "from harken.__main__ import main; main()"
    )
    audio = write_audio(tmp_path / "a.wav", samples, 16000)
    command = [sys.executable, "-c", program, "transcribe", audio, "--model"]
    assert subprocess.check_output([*command, moved], encoding="utf-8").strip() == text
    refused = subprocess.run([*command, models["run"]], capture_output=True, encoding="utf-8")
    assert refused.returncode == 1 and "[train] extra" in refused.stderr


@pytest.mark.parametrize("form", ["fp32", "int8"])
def test_an_export_holds_no_path_of_this_machine(models, form):
    for path in models[form].iterdir():
        assert b"site-packages" not in path.read_bytes()
        assert b"speech_model.py" not in path.read_bytes()


def test_a_recipes_hotwords_go_with_the_run_and_its_export(cli, manifest, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (words := tmp_path / "words.txt").write_text("seven\n")
    changes = "train.max_steps=1", "train.validations=1", "decoding.hotwords=words.txt"
    train(tiny(*changes, "decoder=null"), manifest, manifest, tmp_path / "run")
    words.unlink()
    assert cli("export", "run", "--out", "model")[0] == 0
    shutil.rmtree("run")
    recognizer = harken.load("model")
    assert (
        tmp_path / "model" / recognizer.backend.spec.decoding["hotwords"]
    ).read_text() == "seven\n"
