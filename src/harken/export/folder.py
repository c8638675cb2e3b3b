"""Writes the graphs, their weights and the settings as one folder."""

import hashlib
from pathlib import Path

import onnx_ir as ir

from harken.bundle import WEIGHTS_FILE, ModelSpec, graph_file
from harken.text.units import Units

INLINE_BYTES = 1024
ALIGNMENT = 64


def write_folder(folder: Path, spec: ModelSpec, units: Units, graphs: dict[str, ir.Model]) -> None:
    """A weight that several graphs use is stored once."""
    folder.mkdir(parents=True)
    offsets: dict[bytes, int] = {}
    with (folder / WEIGHTS_FILE).open("wb") as weights:
        for name, model in graphs.items():
            large = {
                value: tensor
                for value in model.graph.initializers.values()
                if (tensor := value.const_value) is not None and tensor.nbytes > INLINE_BYTES
            }
            for value, tensor in large.items():
                data = tensor.tobytes()
                if (digest := hashlib.sha256(data).digest()) not in offsets:
                    offsets[digest] = weights.tell()
                    weights.write(data + bytes(-len(data) % ALIGNMENT))
                value.const_value = ir.ExternalTensor(
                    WEIGHTS_FILE,
                    offsets[digest],
                    len(data),
                    tensor.dtype,
                    shape=ir.Shape(tensor.shape.numpy()),
                    name=value.name or "",
                )
            ir.save(model, graph_file(folder, name))
            for value, tensor in large.items():
                value.const_value = tensor
    units.save(folder)
    spec.save(folder)
