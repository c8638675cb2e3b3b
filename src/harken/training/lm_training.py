"""Trains a neural language model, and keeps the weights that do best on held-out sentences."""

import copy
import math
import time
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional
from torch.optim import AdamW, Optimizer

from harken.errors import HarkenError
from harken.model.torch_backend import best_device
from harken.progress import OnProgress, quietly
from harken.text.units import BLANK, BOUNDARY
from harken.training.hardware import compute_dtype, tune_cpu_caches
from harken.training.lm_networks import Network, NetworkConfig
from harken.training.optimizers import Muon
from harken.training.recipe import TrainConfig
from harken.training.schedule import Position, Schedule

LONGEST = 256
"""A sentence with more units is read in pieces."""
LENGTH_STEP = 8
BATCH_TOKENS = {"cpu": 2048, "cuda": 16384}
FEWEST_BATCHES = 16
HELD_OUT_SHARE, MOST_HELD_OUT = 0.05, 300
LEARNING_RATE, ITS_WIDTH = 1.5e-2, 128

Piece = NDArray[np.int32]


def train_language_model(
    sentences: Iterable[Sequence[int]],
    units: int,
    config: NetworkConfig,
    on_progress: OnProgress = quietly,
) -> Network:
    tune_cpu_caches()
    torch.manual_seed(0)
    generator, device = np.random.default_rng(0), best_device()
    whole = (np.array([BOUNDARY, *sentence, BOUNDARY], np.int32) for sentence in sentences)
    pieces = [s[n : n + LONGEST + 1] for s in whole for n in range(0, len(s) - 1, LONGEST)]
    generator.shuffle(pieces)
    spared = min(int(HELD_OUT_SHARE * len(pieces)), MOST_HELD_OUT)
    held, pieces = pieces[:spared] or pieces, pieces[spared:]
    tokens = min(BATCH_TOKENS[device.type], math.ceil(sum(map(len, pieces)) / FEWEST_BATCHES))
    settings = TrainConfig(
        max_epochs=config.max_epochs,
        max_minutes=config.max_minutes,
        learning_rate=LEARNING_RATE * min(ITS_WIDTH / config.width, 1) ** 0.5,
        warmup_steps=100,
    )
    # Without a gradient scaler, fp16 underflows.
    in_bf16 = compute_dtype(settings, device) == torch.bfloat16
    network = config.new_network(units).to(device)
    optimizers = _optimizers(network, settings, torch.bfloat16 if in_bf16 else torch.float32)
    schedule, position, started = Schedule(settings, len(pieces)), Position(), time.monotonic()
    best, best_loss, status = None, math.inf, "training"
    while (done := schedule.progress(position)) < 1:
        for batch in _batches(pieces, tokens, generator):
            with torch.autocast(device.type, torch.bfloat16, enabled=in_bf16):
                loss = _loss(network.train(), batch.to(device))
            (loss / tokens).backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), settings.clip)
            for optimizer in optimizers:
                for group in optimizer.param_groups:
                    group["lr"] = schedule.learning_rate(position)
                optimizer.step()
                optimizer.zero_grad()
            position.step += 1
            position.utterances += len(batch)
            position.seconds = time.monotonic() - started
            on_progress(done := schedule.progress(position), status)
            if int(done * settings.validations) > position.validations or done >= 1:
                position.validations = int(done * settings.validations)
                held_loss = _held_out_loss(network, held, device)
                status = f"perplexity {math.exp(min(held_loss, 20)):.2f} a unit"
                if held_loss < best_loss:
                    best, best_loss = copy.deepcopy(network.state_dict()), held_loss
            if done >= 1:
                break
    if best is None:
        raise HarkenError("the language model's loss is not a number; try another --width")
    network.load_state_dict(best)
    return network.cpu().eval()


def _optimizers(network: Network, settings: TrainConfig, dtype: torch.dtype) -> list[Optimizer]:
    by_unit = {*network.embedding.parameters(), *network.output.parameters()}
    hidden: dict[torch.Size, list[Tensor]] = {}
    others = []
    for weight in network.parameters():
        if weight.ndim == 2 and weight not in by_unit:
            hidden.setdefault(weight.shape, []).append(weight)
        else:
            others.append(weight)
    stacks = [{"params": alike} for alike in hidden.values()]
    adam = AdamW(others, betas=(0.9, 0.98), weight_decay=0, fused=True)
    return [adam, Muon(stacks, settings.weight_decay, dtype)]


def _batches(
    pieces: Sequence[Piece], tokens: int, generator: np.random.Generator
) -> Iterator[Tensor]:
    """(batch, tokens), padded with blanks to one of a few lengths."""
    waiting: dict[int, list[Piece]] = {}
    for index in generator.permutation(len(pieces)):
        length = math.ceil((len(pieces[index]) - 1) / LENGTH_STEP) * LENGTH_STEP + 1
        waiting.setdefault(length, []).append(pieces[index])
        if len(waiting[length]) * length >= tokens:
            yield _padded(waiting.pop(length), length)
    for length, rest in waiting.items():
        yield _padded(rest, length)


def _padded(pieces: Sequence[Piece], length: int) -> Tensor:
    batch = np.full((len(pieces), length), BLANK, np.int64)
    for row, piece in zip(batch, pieces, strict=True):
        row[: len(piece)] = piece
    return torch.from_numpy(batch)


def _loss(network: Network, batch: Tensor) -> Tensor:
    logits, targets = network(batch[:, :-1]).float().flatten(0, 1), batch[:, 1:].flatten()
    return functional.cross_entropy(logits, targets, ignore_index=BLANK, reduction="sum")


@torch.no_grad()
def _held_out_loss(network: Network, held: Sequence[Piece], device: torch.device) -> float:
    batches = _batches(held, BATCH_TOKENS[device.type], np.random.default_rng(0))
    total = sum(_loss(network.eval(), batch.to(device)).item() for batch in batches)
    return total / sum(len(piece) - 1 for piece in held)
