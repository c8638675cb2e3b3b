"""Writes a CTC or stateless transducer model in the form that sherpa-onnx's runtimes load."""

import logging
from pathlib import Path

import onnx_ir as ir
from onnx_ir.passes.common import DeduplicateHashedInitializersPass

from harken.bundle import Precision
from harken.errors import HarkenError
from harken.export.quantise import quantise
from harken.export.sherpa_graphs import ChunkEncoder, SherpaGraph, ctc_graphs, transducer_graphs
from harken.export.tracing import trace
from harken.model.ctc_head import CtcHead
from harken.model.run import Run
from harken.model.transducer_head import TransducerHead
from harken.nn.encoder import Encoder
from harken.pretrained import is_pretrained
from harken.runtime.encoding import Context
from harken.runtime.options import LIVE_CHUNK_MS, DecodingOptions
from harken.storage import atomically, require_unused, require_writable

logger = logging.getLogger(__name__)

TOKENS_FILE = "tokens.txt"
# The caches have a fixed size, so every chunk pays for all of its left context.
MOST_LEFT_CONTEXT_MS = 10_240


def export_sherpa(
    folder: Path,
    out: Path,
    precision: Precision = "int8",
    chunk_ms: int | None = None,
    left_context_ms: int | None = None,
) -> Run:
    """The chunk and the left context are fixed now. By default they are the run's own."""
    require_unused(out)
    require_writable(out)
    if is_pretrained(folder):
        raise HarkenError(f"{folder}: --target sherpa-onnx is for a run")
    run = Run.load(folder)
    if cause := _obstacle(run, chunk_ms):
        raise HarkenError(f"{folder}: not for sherpa-onnx: {cause}")
    graphs = _graphs(run, _context(run, chunk_ms, left_context_ms))
    if not graphs:
        raise HarkenError(f"{folder}: not for sherpa-onnx: it has no CTC or stateless transducer")
    with atomically(out) as partial:
        partial.mkdir()
        for name, (graph, metadata) in graphs.items():
            logger.info("exporting %s", name)
            model = trace(run.model, graph)
            if precision == "int8":
                quantise(model)
            DeduplicateHashedInitializersPass()(model)
            model.metadata_props.update({key: str(value) for key, value in metadata.items()})
            ir.save(model, partial / f"{name}.onnx")
        lines = (f"{symbol} {unit}\n" for unit, symbol in enumerate(run.units.symbols))
        (partial / TOKENS_FILE).write_text("".join(lines), encoding="utf-8")
    return run


def _obstacle(run: Run, chunk_ms: int | None) -> str | None:
    model, kind = run.model, run.model.config.features.kind
    if kind not in ("fbank", "wenet"):
        return f"it takes {kind} features, and sherpa-onnx gives Kaldi's filter banks"
    if not (isinstance(model.encoder, Encoder) and model.encoder_spec().streams):
        return "it is offline only"
    if not model.encoder.caches:
        return "its encoder has no layers"
    if chunk_ms is None and (run.decoding.chunk_ms == 0 or model.config.chunks.mode == "full"):
        return "it was not trained to stream; to stream it anyway, give --chunk-ms"
    return None


def _context(run: Run, chunk_ms: int | None, left_ms: int | None) -> Context:
    if chunk_ms is None:
        chunk_ms = run.decoding.chunk_ms or LIVE_CHUNK_MS
    if left_ms is None:
        own = run.decoding.left_context_ms
        left_ms = own if own <= MOST_LEFT_CONTEXT_MS else DecodingOptions().left_context_ms
    frame_ms = 1000 * run.model.encoder_spec().frame_seconds
    for name, given in (("--chunk-ms", chunk_ms), ("--left-context-ms", left_ms)):
        if not frame_ms <= given <= MOST_LEFT_CONTEXT_MS:
            raise HarkenError(f"{name}: give {frame_ms:.0f} to {MOST_LEFT_CONTEXT_MS}")
    return Context(round(chunk_ms / frame_ms), round(left_ms / frame_ms))


def _graphs(run: Run, context: Context) -> dict[str, SherpaGraph]:
    encoder = ChunkEncoder(run, context)
    graphs: dict[str, SherpaGraph] = {}
    for head in run.model.heads.values():
        if isinstance(head, CtcHead):
            graphs |= ctc_graphs(encoder, head)
        elif isinstance(head, TransducerHead) and head.config.predictor != "lstm":
            graphs |= transducer_graphs(encoder, head)
    return graphs
