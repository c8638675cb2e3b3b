"""AdamW, and Muon for the hidden weight matrices."""

from typing import Any

import torch
from torch import Tensor
from torch.optim import AdamW, Optimizer

from harken.model.speech_model import SpeechModel
from harken.training.recipe import TrainConfig

MOMENTUM = 0.95
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
SQUARE_STEPS = (1, 1, 1, 1, 1)
OBLONG_STEPS = {torch.bfloat16: (2, 3), torch.float32: (5,)}
# Gives an update the size of AdamW's, so that one learning rate serves both (Liu et al. 2025).
UPDATE_RMS = 0.2
# Of the matrices that are updated together. A CPU wants them in its cache, and a GPU few calls.
STACKED_WEIGHTS = {"cpu": 1 << 20, "cuda": 1 << 25}


def orthogonalise(matrices: Tensor) -> Tensor:
    """Bring the singular values of (count, rows, columns) near to 1.

    Each step multiplies by a polynomial of the Gram matrix. For an oblong matrix that is much the
    smaller, so several steps are taken on it alone: as many as its precision can bear.
    """
    short, long = sorted(matrices.shape[1:])
    wide = matrices.shape[1] == short
    x: Tensor = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    for steps in OBLONG_STEPS[x.dtype] if long >= 2 * short else SQUARE_STEPS:
        gram = x @ x.mT if wide else x.mT @ x
        product = factor = _polynomial(gram)
        for _ in range(steps - 1):
            gram = factor @ gram @ factor
            factor = _polynomial(gram)
            product = factor @ product
        x = product @ x if wide else x @ product.mT
    return x


def _polynomial(gram: Tensor) -> Tensor:
    a, b, c = NEWTON_SCHULZ
    value = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
    value.diagonal(dim1=1, dim2=2).add_(a)
    return value


class Muon(Optimizer):
    """Momentum with orthogonalised updates (Jordan et al. 2024).

    `torch.optim.Muon` takes one matrix at a time and always works in bf16, which most CPUs only
    emulate. This one takes each group, of matrices of one shape, as a stack, in the precision it
    is given. Like PyTorch's fused optimisers, it divides the gradients by `grad_scale` and does
    nothing if `found_inf` is 1, without the host having to read either.
    """

    def __init__(
        self, groups: list[dict[str, Any]], weight_decay: float, dtype: torch.dtype
    ) -> None:
        super().__init__(groups, {"lr": 0.0, "weight_decay": weight_decay})
        self._dtype = dtype
        self.grad_scale, self.found_inf = torch.tensor(1.0), torch.tensor(0.0)

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        live = 1 - self.found_inf
        for group in self.param_groups:
            weights = group["params"]
            if weights[0].grad is None:  # They are frozen.
                continue
            gradients = torch.stack([w.grad for w in weights]).div_(self.grad_scale).nan_to_num_()
            rounded, state = gradients.to(self._dtype), self.state[weights[0]]
            # It is kept no more precisely than it is used. Loading a checkpoint makes it fp32.
            momentum = state["momentum"].to(self._dtype) if state else torch.zeros_like(rounded)
            state["momentum"] = momentum.lerp_(rounded, (live * (1 - MOMENTUM)).to(self._dtype))
            updates = rounded.lerp_(momentum, MOMENTUM)
            size = group["lr"] * UPDATE_RMS * max(weights[0].shape) ** 0.5
            steps = gradients.copy_(orthogonalise(updates)).mul_(live * size)
            torch._foreach_mul_(weights, 1 - live * (group["lr"] * group["weight_decay"]))
            torch._foreach_sub_(weights, steps.unbind())


def build_optimizers(
    model: SpeechModel, config: TrainConfig, dtype: torch.dtype
) -> list[Optimizer]:
    """Each group says whether its weights were "loaded", and so have a rate of their own."""
    # Rows of embeddings and output layers stand for units, and the rare ones must move little.
    by_unit = {weight for head in model.heads.values() for weight in head.unit_weights()}
    loaded = set(model.loaded.parameters())
    # What Adam has trained is best tuned by Adam, and should not decay towards nothing.
    pretrained = loaded if model.config.pretrained else set()
    hidden: dict[tuple[bool, torch.Size], list[Tensor]] = {}
    others: dict[tuple[bool, float], list[Tensor]] = {}
    for weight in model.parameters():
        if not (weight.requires_grad or weight in loaded):
            continue
        if weight.ndim < 2 or weight in pretrained:
            others.setdefault((weight in loaded, 0.0), []).append(weight)
        elif config.optimizer == "muon" and weight.ndim == 2 and weight not in by_unit:
            hidden.setdefault((weight in loaded, weight.shape), []).append(weight)
        else:
            others.setdefault((weight in loaded, config.weight_decay), []).append(weight)
    groups = [{"params": w, "loaded": k, "weight_decay": d} for (k, d), w in others.items()]
    adam = AdamW(groups, betas=(0.9, 0.98), fused=True)
    stacks = []
    for (kind, _), alike in hidden.items():
        size = max(STACKED_WEIGHTS[alike[0].device.type] // alike[0].numel(), 1)
        stacks += [
            {"params": alike[n : n + size], "loaded": kind} for n in range(0, len(alike), size)
        ]
    precision = torch.float32 if dtype == torch.float16 else dtype  # Gradients underflow in fp16.
    return [adam, Muon(stacks, config.weight_decay, precision)] if stacks else [adam]
