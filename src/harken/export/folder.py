"""Writes the graphs, their weights and the settings as one folder."""

import hashlib
from pathlib import Path
from typing import Any, BinaryIO

import onnx_ir as ir
from numpy.typing import NDArray

from harken.bundle import WEIGHTS_FILE, ModelSpec, graph_file
from harken.export.quantise import MIN_WEIGHTS, round_linear, round_table
from harken.model.packed import Packed, PackedWeight
from harken.model.run import Run
from harken.text.units import Units

INLINE_BYTES = 1024
ALIGNMENT = 64


class _Store:
    """The weights file. What several graphs use is stored once."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._offsets: dict[bytes, int] = {}

    def __contains__(self, data: bytes) -> bool:
        return hashlib.sha256(data).digest() in self._offsets

    def offset(self, data: bytes) -> int:
        if (digest := hashlib.sha256(data).digest()) not in self._offsets:
            self._offsets[digest] = self._file.tell()
            self._file.write(data + bytes(-len(data) % ALIGNMENT))
        return self._offsets[digest]


def write_folder(
    folder: Path,
    spec: ModelSpec,
    units: Units,
    graphs: dict[str, ir.Model],
    trainable: Run | None = None,
) -> None:
    folder.mkdir(parents=True)
    with (folder / WEIGHTS_FILE).open("wb") as file:
        store = _Store(file)
        for name, model in graphs.items():
            _write_graph(model, graph_file(folder, name), store)
        if trainable:
            state = trainable.model.state_dict()
            weights = {name: _pack(weight.numpy(), store) for name, weight in state.items()}
            # An export is passed on, and should not name the trainer's folders.
            info = trainable.info().model_dump(
                mode="json", exclude={"model": {"augment": {"noise"}}}
            )
            Packed(run=info, weights=weights).save(folder)
    units.save(folder)
    spec.save(folder)


def _write_graph(model: ir.Model, path: Path, store: _Store) -> None:
    large = {
        value: tensor
        for value in model.graph.initializers.values()
        if (tensor := value.const_value) is not None and tensor.nbytes > INLINE_BYTES
    }
    for value, tensor in large.items():
        data = tensor.tobytes()
        value.const_value = ir.ExternalTensor(
            WEIGHTS_FILE,
            store.offset(data),
            len(data),
            tensor.dtype,
            shape=ir.Shape(tensor.shape.numpy()),
            name=value.name or "",
        )
    ir.save(model, path)
    for value, tensor in large.items():
        value.const_value = tensor


def _pack(weight: NDArray[Any], store: _Store) -> PackedWeight:
    """In the form in which a graph has it already, if one does."""
    if weight.ndim == 2 and weight.size >= MIN_WEIGHTS:
        forms = [(True, *round_linear(weight.T)), (False, *round_table(weight))]
        for transposed, values, scales in [*forms, (True, weight.T, None)]:
            if (data := values.tobytes()) in store:
                return PackedWeight(
                    offset=store.offset(data),
                    shape=weight.shape,
                    transposed=transposed,
                    scales=None if scales is None else store.offset(scales.tobytes()),
                )
    return PackedWeight(offset=store.offset(weight.tobytes()), shape=weight.shape)
