"""Compiles the model's repeated blocks, or has them recompute their activations."""

from functools import partial

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from harken.nn.decoder import DecoderBlock
from harken.nn.encoder import Block
from harken.nn.listener import Bidirectional
from harken.training.hardware import wants_compiling
from harken.training.recipe import TrainConfig


def tune_blocks(model: nn.Module, config: TrainConfig, device: torch.device) -> None:
    """All blocks of a kind share one compiled program, which takes batches of any shape."""
    compiles = wants_compiling(config, device)
    for block in model.modules():
        forward = block.forward
        if compiles and isinstance(block, Block | DecoderBlock):
            # Otherwise two axes that happen to be equal in the first batch are taken to be one.
            torch.fx.experimental._config.use_duck_shape = False
            # DDP's buckets can be sent between blocks, so no block needs to be split for them.
            torch._dynamo.config.optimize_ddp = False
            forward = torch.compile(forward, dynamic=True)
        if config.recompute and isinstance(block, Block | DecoderBlock | Bidirectional):
            forward = partial(checkpoint, forward, use_reentrant=False)
        if forward != block.forward:
            block.forward = partial(_while_training, block, block.forward, forward)


def _while_training(block: nn.Module, plain: object, tuned: object, *inputs: object) -> object:
    return (tuned if block.training else plain)(*inputs)  # type: ignore[operator]
