"""Runs an exported folder on ONNX Runtime."""

from collections.abc import Sequence
from pathlib import Path

import onnxruntime

from harken.bundle import WEIGHTS_FILE, ModelSpec, graph_file
from harken.errors import HarkenError
from harken.search.base import Array
from harken.text.units import Units

SLOWER_FUSIONS = ["SkipLayerNormFusion"]  # On a CPU it takes longer than the two that it replaces.


class OnnxBackend:
    def __init__(self, folder: Path, threads: int | None = None) -> None:
        self.spec = ModelSpec.load(folder)
        self.units = Units.load(folder)
        self.folder = folder.absolute()
        self._options = onnxruntime.SessionOptions()
        self._options.intra_op_num_threads = threads or 0
        self._options.log_severity_level = 4  # Failures arrive as exceptions.
        # A plan for each shape of input would take one block as large as the whole batch needs.
        self._options.enable_mem_pattern = False
        # Each graph has its own threads, which must not spin on while the next graph runs.
        self._options.add_session_config_entry("session.force_spinning_stop", "1")
        self._sessions: dict[str, tuple[onnxruntime.InferenceSession, list[str]]] = {}

    def prepare(self, graph: str) -> None:
        if graph in self._sessions:
            return
        path = graph_file(self.folder, graph)
        try:
            session = onnxruntime.InferenceSession(
                path, self._options, ["CPUExecutionProvider"], disabled_optimizers=SLOWER_FUSIONS
            )
        except Exception as error:  # ONNX Runtime's exceptions share no narrower base.
            cause = " ".join(str(error).split())
            raise HarkenError(f"{path}: it or {WEIGHTS_FILE} is damaged ({cause})") from None
        self._sessions[graph] = session, [value.name for value in session.get_inputs()]

    def run(self, graph: str, *inputs: Array) -> Sequence[Array]:
        self.prepare(graph)
        session, names = self._sessions[graph]
        return list(session.run(None, dict(zip(names, inputs, strict=True))))
