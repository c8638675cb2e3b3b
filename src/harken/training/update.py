"""One update of the weights. The host never waits for the device in it."""

import gc
import logging
import warnings
from collections.abc import Sequence
from contextlib import nullcontext
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from harken.data.batch import Batch
from harken.errors import HarkenError
from harken.model.head import Term, total_loss
from harken.model.speech_model import SpeechModel
from harken.training.hardware import compute_dtype
from harken.training.optimizers import build_optimizers
from harken.training.ranks import Ranks
from harken.training.recipe import TrainConfig

logger = logging.getLogger(__name__)

# fp16 loses small gradients unless the loss is scaled up. The scale is halved at an overflow, and
# otherwise doubles in 2,000 steps.
FIRST_LOSS_SCALE, LOSS_SCALE_GROWTH = 1024.0, 2 ** (1 / 2000)
LESS_MEMORY = (
    "lower train.batch_seconds or train.max_utterance_seconds, or set train.recompute=true"
)


class Outcome(NamedTuple):
    """Of a step, on this rank."""

    batches: Sequence[Batch]
    gradient_norm: float
    """Of all ranks' gradient, before clipping."""
    terms: dict[str, float]
    """Sums over the rows."""
    losses: list[float]
    """Of each row, with the terms' weights."""
    may_overflow: bool
    """The loss was scaled, so an infinite gradient now and then is as it should be."""

    @property
    def labels(self) -> int:
        return sum(batch.labels for batch in self.batches)


class PendingOutcome:
    """Numbers on their way from the device. Read them once the next step is under way."""

    def __init__(
        self, batches: Sequence[Batch], norm: Tensor, terms: dict[str, Term], scaled: bool
    ) -> None:
        self._batches, self._names, self._scaled = batches, list(terms), scaled
        sums = torch.stack([norm, *(term.value.sum() for term in terms.values())])
        self._numbers = torch.cat([sums, total_loss(terms)]).to("cpu", non_blocking=True)
        self._copied = torch.cuda.current_stream().record_event() if norm.is_cuda else None

    def read(self) -> Outcome:
        if self._copied is not None:
            self._copied.synchronize()
        norm, *numbers = self._numbers.tolist()
        terms = dict(zip(self._names, numbers, strict=False))
        return Outcome(self._batches, norm, terms, numbers[len(terms) :], self._scaled)


class _Loss(nn.Module):
    """What DDP wraps: a `forward` and its weights. The buffers never change, and are not sent."""

    def __init__(self, model: SpeechModel) -> None:
        super().__init__()
        self.weights, self._loss = nn.ParameterList(model.parameters()), model.loss

    def forward(self, batch: Batch | None) -> dict[str, Term] | Tensor:
        if batch is None:  # A loss that reaches every weight, and adds nothing to its gradient.
            return 0 * torch.stack([weight.sum() for weight in self.weights]).sum()
        return self._loss(batch)


class Updater:
    def __init__(self, model: SpeechModel, config: TrainConfig, ranks: Ranks) -> None:
        self._model, self._config, self._ranks = model, config, ranks
        self.dtype = compute_dtype(config, ranks.device)
        self.optimizers = build_optimizers(model, config, self.dtype)
        scale = FIRST_LOSS_SCALE if self.dtype == torch.float16 else 1.0
        self.loss_scale = torch.tensor(scale, device=ranks.device)
        self._weights = list(model.parameters())
        self._loss: nn.Module = _Loss(model)
        self._frozen: bool | None = None
        self._parts, self._has_fitted = 1, np.zeros(3)

    def freeze_encoder(self, frozen: bool) -> None:
        if frozen == self._frozen:
            return
        self._frozen, self._has_fitted = frozen, np.zeros(3)
        self._model.loaded.requires_grad_(not frozen)
        if self._ranks.count > 1:  # DDP notes once which weights to wait for.
            self._loss = _Loss(self._model)
            gc.collect()  # The old wrapper's hooks last as long as it does.
            self._loss = DistributedDataParallel(self._loss, gradient_as_bucket_view=True)
            # The convolutions' gradients differ only in the strides of axes of length 1.
            warnings.filterwarnings("ignore", "Grad strides do not match bucket view strides")

    def __call__(
        self, batches: Sequence[Batch], labels: float, rate: float, loaded_rate: float = 1.0
    ) -> PendingOutcome:
        """`labels` counts those of all ranks, so each label weighs the same wherever it is."""
        terms = self.gradients(batches, labels)
        gradients = [weight.grad for weight in self._weights if weight.grad is not None]
        norm = nn.utils.get_total_norm(gradients, foreach=True) / self.loss_scale
        # Every rank has the same gradient by now, so all of them skip a step or none does.
        finite = norm.isfinite()
        clipping = self.loss_scale * (norm / self._config.clip).clamp(min=1)
        for optimizer in self.optimizers:
            vars(optimizer).update(grad_scale=clipping, found_inf=(~finite).float())
            for group in optimizer.param_groups:
                group["lr"] = rate * loaded_rate if group["loaded"] else rate
            optimizer.step()
            optimizer.zero_grad()
        if scaled := self.dtype == torch.float16:
            self.loss_scale *= torch.where(finite, LOSS_SCALE_GROWTH, 0.5)
        return PendingOutcome(batches, norm, terms, scaled)

    def gradients(self, batches: Sequence[Batch], labels: float) -> dict[str, Term]:
        """After running out of memory, batches are taken in parts, which gives the same sum."""
        while True:
            parts = [part for batch in batches for part in batch.split(self._parts)]
            # Ranks exchange gradients during the last backward pass, which then cannot be redone.
            # So a size that has not fitted before is finished first, and sent by an empty pass.
            size = _size(parts[-1])
            sends = parts[-1] if np.all(size <= self._has_fitted) else None
            try:
                found = [self._backward(part, labels, part is sends) for part in parts]
                break
            except torch.OutOfMemoryError:
                if all(len(part.keys) == 1 for part in parts):
                    raise HarkenError(f"out of memory on one utterance; {LESS_MEMORY}") from None
            self._model.zero_grad()
            self._parts *= 2
            logger.warning(
                "out of memory: batches now go in %d parts; to train faster, %s",
                self._parts,
                LESS_MEMORY,
            )
        self._has_fitted = np.maximum(self._has_fitted, size)
        if sends is None and self._ranks.count > 1:
            self._loss(None).backward()
        return {
            name: Term(term.weight, torch.cat([terms[name].value for terms in found]))
            for name, term in found[0].items()
        }

    def _backward(self, batch: Batch, labels: float, sends: bool) -> dict[str, Term]:
        device, loss = self._ranks.device, self._loss
        shared = loss if isinstance(loss, DistributedDataParallel) else None
        with shared.no_sync() if shared and not sends else nullcontext():
            with torch.autocast(device.type, self.dtype, self.dtype != torch.float32):
                terms: dict[str, Term] = loss(batch.to(device))
            # DDP takes the mean over the ranks.
            scale = self.loss_scale * (self._ranks.count / labels)
            try:
                (total_loss(terms).sum() * scale).backward()
            except torch.OutOfMemoryError:
                if shared and sends:
                    raise HarkenError(f"out of memory; {LESS_MEMORY}") from None
                raise
        return {name: Term(term.weight, term.value.detach()) for name, term in terms.items()}


def _size(batch: Batch) -> np.ndarray:
    """What memory grows with."""
    return np.array([batch.samples.numel(), batch.samples.shape[1], batch.targets.numel()])
