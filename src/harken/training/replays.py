"""Records the forward and backward pass for each shape of batch as a CUDA graph, and replays it.

A step is thousands of small kernels, which a GPU runs faster than Python can launch them.
"""

from collections import Counter
from collections.abc import Callable, Hashable

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils._pytree import tree_flatten, tree_unflatten

from harken.data.batch import Batch
from harken.model.head import Term, detached, total_loss
from harken.model.speech_model import Heard, SpeechModel
from harken.text.units import BLANK

# A shape's first passes compile its kernels, and show that it is common enough to be recorded.
PLAIN_PASSES = 2
MOST_GRAPHS = 128
LEAST_LABEL_STEP = 8

Pass = Callable[[], dict[str, Term]]


class Replays:
    """Graphs keep addresses, so while this is in use gradients are zeroed and never freed."""

    def __init__(self, model: SpeechModel, dtype: torch.dtype, device: torch.device) -> None:
        self._model, self._dtype, self._device = model, dtype, device
        self._passes: Counter[Hashable] = Counter()
        self._graphs: dict[Hashable, Pass] = {}
        self._buffers: dict[Hashable, Tensor] = {}
        self._pool: torch.cuda._POOL_HANDLE | None = None

    def backward(self, batch: Batch, scale: Tensor) -> dict[str, Term]:
        """Adds the gradient of `scale` times the loss to the weights'."""
        heard = self._model.hear(batch)
        leaves, layout = tree_flatten((_for_heads(batch), heard, scale))
        shape = self._model.training, *(getattr(leaf, "shape", leaf) for leaf in leaves)
        fixed = [self._fixed(n, x) if isinstance(x, Tensor) else x for n, x in enumerate(leaves)]
        if shape not in self._graphs:
            inputs = tree_unflatten(fixed, layout)
            self._passes[shape] += 1
            if self._passes[shape] <= PLAIN_PASSES or len(self._graphs) == MOST_GRAPHS:
                return self._pass(*inputs)
            self._graphs[shape] = self._record(lambda: self._pass(*inputs))
        return self._graphs[shape]()

    def _pass(self, batch: Batch, heard: Heard, scale: Tensor) -> dict[str, Term]:
        with torch.autocast(self._device.type, self._dtype, self._dtype != torch.float32):
            terms = self._model.loss(batch, heard)
        (total_loss(terms).sum() * scale).backward()
        return detached(terms)

    def _record(self, run: Pass) -> Pass:
        # Graphs run one at a time, so all of them work in the same memory.
        self._pool = self._pool or torch.cuda.graph_pool_handle()
        graph = torch.cuda.CUDAGraph()
        # Meanwhile the loader's thread goes on pinning memory.
        with torch.cuda.graph(graph, self._pool, capture_error_mode="thread_local"):
            terms = run()

        def replay() -> dict[str, Term]:
            graph.replay()
            return {name: Term(term.weight, term.value.clone()) for name, term in terms.items()}

        return replay

    def _fixed(self, place: int, tensor: Tensor) -> Tensor:
        """A copy, at the address that this input always has when it is about so large."""
        size = 1 << tensor.numel().bit_length()
        if (key := (place, size, tensor.dtype)) not in self._buffers:
            self._buffers[key] = torch.empty(size, dtype=tensor.dtype, device=self._device)
        buffer = self._buffers[key][: tensor.numel()].view(tensor.shape)
        return buffer.copy_(tensor, non_blocking=True)


def _for_heads(batch: Batch) -> Batch:
    """Without its audio, with one of few widths of labels, and with its progress as an input."""
    labels = batch.targets.shape[1]
    step = max(LEAST_LABEL_STEP, (1 << labels.bit_length()) // 4)
    return batch._replace(
        keys=[],
        samples=batch.samples[:, :0],
        noise=None,
        encoded=None,
        context=(),
        targets=functional.pad(batch.targets, (0, -labels % step), value=BLANK),
        progress=torch.as_tensor(batch.progress),
    )
