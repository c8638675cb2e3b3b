"""A back end that encodes a set of utterances once, however often they are decoded."""

import hashlib
import time
from collections.abc import Callable, Sequence
from typing import IO, NamedTuple

import numpy as np

from harken.runtime.backend import Backend
from harken.search.base import Array

# A sweep of the rescoring weights also asks the decoders the same questions again.
KEPT_GRAPHS = ("encoder", "rescore", "rescore_both")
MOST_BYTES = 4 << 30


class _Call(NamedTuple):
    offset: int
    outputs: int
    cpu_seconds: float


class _Diverged(Exception):
    """The encoder was asked for something new, after its state had been skipped."""


class ReplayBackend:
    """Outputs wait in a file, so memory does not grow.

    The encoder's state is many times the size of its frames, and is not kept. A call is known by
    its other inputs and by all the calls before it, which together decide the state.
    """

    def __init__(self, backend: Backend, file: IO[bytes]) -> None:
        self.spec, self.units, self.folder = backend.spec, backend.units, backend.folder
        self._backend, self._file = backend, file
        self._calls: dict[bytes, _Call] = {}
        self._history = b""
        self._recorded = self._skips_state = False
        self.saved_seconds = 0.0
        """How much more CPU time this pass would have taken on the back end itself."""

    def run_pass[T](self, decode: Callable[[Backend], T]) -> T:
        """`decode` is to start from new streams. It is called again if the replay fails it."""
        try:
            return self._run_pass(decode, self._recorded)
        except _Diverged:
            return self._run_pass(decode, False)
        finally:
            self._recorded = True

    def prepare(self, graph: str) -> None:
        self._backend.prepare(graph)

    def run(self, graph: str, *inputs: Array) -> Sequence[Array]:
        if graph not in KEPT_GRAPHS:
            return self._backend.run(graph, *inputs)
        started = time.process_time()
        caches = len(self.spec.encoder.caches) if graph == "encoder" else 0
        stateful = graph == "encoder" and bool(self._backend.spec.encoder.caches)
        key = _digest(self._history if stateful else graph.encode(), inputs[: len(inputs) - caches])
        if stateful:
            self._history = key
        if not caches and (call := self._calls.get(key)):
            self._file.seek(call.offset)
            outputs: Sequence[Array] = [np.load(self._file) for _ in range(call.outputs)]
            seconds = call.cpu_seconds
        elif stateful and self._skips_state:
            raise _Diverged
        else:
            before = time.process_time()
            outputs = self._backend.run(graph, *inputs)
            seconds = time.process_time() - before
            self._keep(key, outputs[: len(outputs) - caches], seconds)
        self.saved_seconds += seconds - (time.process_time() - started)
        return outputs

    def _run_pass[T](self, decode: Callable[[Backend], T], skips_state: bool) -> T:
        self.spec = spec = self._backend.spec
        if skips_state:
            encoder = spec.encoder.model_copy(update={"caches": ()})
            self.spec = spec.model_copy(update={"encoder": encoder})
        self._skips_state, self._history, self.saved_seconds = skips_state, b"", 0.0
        return decode(self)

    def _keep(self, key: bytes, outputs: Sequence[Array], cpu_seconds: float) -> None:
        if key not in self._calls and (offset := self._file.seek(0, 2)) < MOST_BYTES:
            for output in outputs:
                np.save(self._file, output)
            self._calls[key] = _Call(offset, len(outputs), cpu_seconds)


def _digest(history: bytes, arrays: Sequence[Array]) -> bytes:
    digest = hashlib.sha1(history, usedforsecurity=False)
    for array in arrays:
        digest.update(repr(array.shape).encode())
        digest.update(array.tobytes())
    return digest.digest()
