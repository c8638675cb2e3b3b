"""The attention head: a left-to-right decoder, and for U2++ a right-to-left one."""

import torch
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor

from harken.data.batch import Batch
from harken.model.head import Graph, Head, Input, Term
from harken.model.teacher_forcing import decoder_inputs, sentence_loss
from harken.nn.decoder import TransformerDecoder
from harken.nn.encoder import BlockConfig


class DecoderConfig(BlockConfig):
    weight: PositiveFloat = 0.7
    layers: PositiveInt = 3
    reverse_layers: NonNegativeInt = 3
    """Of the right-to-left decoder. 0 gives U2, and more U2++."""
    reverse_weight: float = Field(0.3, ge=0, lt=1)
    label_smoothing: float = Field(0.1, ge=0, lt=1)
    absolute_positions: bool = False
    """WeNet's, for imported weights."""


class AttentionHead(Head):
    def __init__(self, config: DecoderConfig, width: int, units: int) -> None:
        super().__init__()
        self.config, self.memory_width = config, width
        shape = width, units, config.absolute_positions
        self.decoder = TransformerDecoder(config, config.layers, *shape)
        self.reverse = None
        if config.reverse_layers:
            self.reverse = TransformerDecoder(config, config.reverse_layers, *shape)

    def loss(self, frames: Tensor, lengths: Tensor, batch: Batch) -> dict[str, Term]:
        targets, counts = batch.targets, batch.target_lengths
        forward = self._cross_entropy(self.decoder, frames, lengths, targets, counts)
        if self.reverse is None:
            return {"attention": Term(self.config.weight, forward)}
        mirror = counts[:, None] - 1 - torch.arange(targets.shape[1], device=targets.device)
        mirrored = targets.gather(1, mirror.clamp(min=0))
        backward = self._cross_entropy(self.reverse, frames, lengths, mirrored, counts)
        share = self.config.reverse_weight
        return {
            "attention": Term(self.config.weight * (1 - share), forward),
            "reverse": Term(self.config.weight * share, backward),
        }

    def _cross_entropy(
        self,
        decoder: TransformerDecoder,
        frames: Tensor,
        lengths: Tensor,
        targets: Tensor,
        counts: Tensor,
    ) -> Tensor:
        inputs = decoder_inputs(targets)
        size = inputs.shape[1]
        causal = torch.ones(1, size, size, dtype=torch.bool, device=frames.device).tril()
        past, memory = decoder.empty_past(inputs), decoder.remember(frames)
        logits, _, _ = decoder(inputs, causal, past, memory, lengths)
        return sentence_loss(logits, targets, counts, self.config.label_smoothing)

    def _rescore(self, frames: Tensor, lengths: Tensor, *trees: Tensor) -> list[Tensor]:
        """For each decoder a prefix tree, and the (node, unit) pairs to score in it."""
        answers = []
        decoders = list(filter(None, [self.decoder, self.reverse]))
        for index, decoder in enumerate(decoders[: len(trees) // 4]):
            tokens, visible, nodes, units = trees[4 * index : 4 * index + 4]
            past, memory = decoder.empty_past(tokens), decoder.remember(frames)
            logits, _, _ = decoder(tokens, visible, past, memory, lengths)
            log_probs = logits.log_softmax(dim=-1).flatten(1)  # (batch, nodes * units)
            answers.append(log_probs.gather(1, nodes * logits.shape[2] + units))
        return answers

    def _step(
        self, tokens: Tensor, visible: Tensor, lengths: Tensor, *kept: Tensor
    ) -> list[Tensor]:
        memory, past = kept[: len(kept) // 2], kept[len(kept) // 2 :]
        logits, attention, present = self.decoder(tokens, visible, past, memory, lengths)
        return [logits.log_softmax(dim=-1), attention.mean(dim=1), *present]

    def graphs(self) -> dict[str, Graph]:
        frames = {"frames": Input(torch.zeros(2, 7, self.memory_width), ("batch", "frames"))}
        lengths = {"lengths": Input(torch.tensor([7, 7]), ("batch",))}
        forward, graphs = frames | lengths | _tree("forward"), {}
        # An imported model gives its reverse decoder no weight, unless the user does.
        if not self.reverse or self.config.absolute_positions:
            graphs["rescore"] = Graph(self._rescore, forward)
        if self.reverse:
            graphs["rescore_both"] = Graph(self._rescore, forward | _tree("reverse"))
        step = step_inputs(self.config.layers, self.config.heads, self.config.width)
        return graphs | {
            "decoder_memory": Graph(self.decoder.remember, frames),
            "decoder_step": Graph(self._step, step),
        }


def step_inputs(layers: int, heads: int, width: int) -> dict[str, Input]:
    """Of the graph that takes a Transformer decoder one token on."""
    inputs = {
        "tokens": _integers(3, "beam"),
        "visible": _visible(8, "beam", "tried"),
        "lengths": Input(torch.tensor([7, 7]), ("batch",)),
    }
    for name, size, axis in (("memory", 7, "frames"), ("past", 5, "past")):
        for index in range(2 * layers):
            example = torch.zeros(2, heads, size, width // heads)
            inputs[f"{name}_{index}"] = Input(example, ("batch", None, axis))
    return inputs


def _tree(side: str) -> dict[str, Input]:
    return {
        f"{side}_tokens": _integers(3, f"{side}_nodes"),
        f"{side}_visible": _visible(3, f"{side}_nodes", f"{side}_nodes"),
        f"{side}_asked_nodes": _integers(5, f"{side}_asked"),
        f"{side}_asked_units": _integers(5, f"{side}_asked"),
    }


def _integers(size: int, axis: str) -> Input:
    return Input(torch.zeros(2, size, dtype=torch.long), ("batch", axis))


def _visible(size: int, *axes: str) -> Input:
    return Input(torch.ones(2, 3, size, dtype=torch.bool), ("batch", *axes))
