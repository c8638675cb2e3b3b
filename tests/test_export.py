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
from runs import tiny
from torch import nn

import harken
from harken.export.quantise import quantise
from harken.export.tracing import trace
from harken.model.head import Graph, Input
from harken.training.train import train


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
