"""The speller as a head."""

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor

from harken.data.batch import Batch
from harken.model.head import Graph, Head, Input, Term
from harken.model.teacher_forcing import decoder_inputs, sample_units, sentence_loss
from harken.nn.masks import valid_positions
from harken.nn.speller import Speller, SpellerShape, SpellerState


class SpellerConfig(SpellerShape):
    weight: PositiveFloat = 0.7
    label_smoothing: float = Field(0.1, ge=0, lt=1)
    sampling: float = Field(0.1, ge=0, le=1)
    """The share of inputs that are the speller's own samples. It rises to this from zero."""
    coverage_weight: NonNegativeFloat = 0.0
    """Of a loss on attending again to frames that earlier tokens have used."""


class SpellerHead(Head):
    def __init__(self, config: SpellerConfig, width: int, units: int) -> None:
        super().__init__()
        self.config, self.frame_width = config, width
        self.speller = Speller(config, width, units)

    def loss(self, frames: Tensor, lengths: Tensor, batch: Batch) -> dict[str, Term]:
        config, counts = self.config, batch.target_lengths
        sampling = config.sampling * batch.progress if self.training else 0.0
        keys, state = self.speller.attention.key(frames), self.speller.start(frames)
        visible = valid_positions(lengths, frames.shape[1])[:, None]
        logits: list[Tensor] = []
        alignments = []
        for tokens in decoder_inputs(batch.targets).split(1, dim=1):
            if sampling and logits:
                own = sample_units(logits[-1])
                tokens = torch.where(torch.rand_like(own.float()) < sampling, own, tokens)
            step_logits, state = self.speller(tokens, state, frames, keys, visible)
            logits.append(step_logits)
            alignments.append(state.alignment)
        loss = sentence_loss(torch.cat(logits, 1), batch.targets, counts, config.label_smoothing)
        terms = {"speller": Term(config.weight, loss)}
        if config.coverage_weight:
            attended = torch.cat(alignments, dim=1)  # (batch, tokens, frames)
            repeated = attended.minimum(attended.cumsum(dim=1) - attended).sum(dim=2)
            repeated = repeated * valid_positions(counts, attended.shape[1])
            terms["coverage"] = Term(config.coverage_weight, repeated.sum(dim=1))
        return terms

    def _step(
        self, tokens: Tensor, frames: Tensor, keys: Tensor, visible: Tensor, *state: Tensor
    ) -> list[Tensor]:
        logits, updated = self.speller(tokens, SpellerState(*state), frames, keys, visible)
        return [logits.log_softmax(dim=-1), *updated]

    def graphs(self) -> dict[str, Graph]:
        frames = torch.zeros(2, 7, self.frame_width)
        keys = torch.zeros(2, 7, self.speller.attention.key.out_features)
        state = self.speller.start(frames, hypotheses=3)
        by_frame, by_hypothesis = ("batch", "frames"), ("batch", "beam")
        inputs = {
            "tokens": Input(torch.zeros(2, 3, dtype=torch.long), by_hypothesis),
            "frames": Input(frames, by_frame),
            "keys": Input(keys, by_frame),
            "visible": Input(torch.ones(2, 3, 7, dtype=torch.bool), (*by_hypothesis, "frames")),
            "recurrent": Input(state.recurrent, by_hypothesis),
            "context": Input(state.context, by_hypothesis),
            "alignment": Input(state.alignment, (*by_hypothesis, "frames")),
        }
        to_keys = self.speller.attention.key
        return {
            "speller_keys": Graph(lambda frames: [to_keys(frames)], {"frames": inputs["frames"]}),
            "speller_step": Graph(self._step, inputs),
        }
