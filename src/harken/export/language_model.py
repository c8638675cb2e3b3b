"""Writes a neural language model as one file, in int8."""

import json
from pathlib import Path

import onnx_ir as ir
from torch import nn

from harken.export.quantise import quantise
from harken.export.tracing import trace
from harken.lm.container import Header, Kind, write_blocks
from harken.model.head import Graph
from harken.text.units import Units


def export_language_model(
    network: nn.Module, step: Graph, kind: Kind, units: Units, out: Path
) -> None:
    quantise(model := trace(network, step))
    blocks = [ir.to_proto(model).SerializeToString(), json.dumps(units.symbols).encode()]
    write_blocks(out, Header(kind=kind, over="units"), blocks)
