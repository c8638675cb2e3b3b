"""The transducer (RNN-T) head: a predictor over the labels, joined with each frame."""

from typing import Literal

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from harken.data.batch import Batch
from harken.losses.transducer import transducer_loss
from harken.model.head import Graph, Head, Input, Term
from harken.model.teacher_forcing import sample_units
from harken.nn.layers import Activation, UnitOutput
from harken.nn.predictors import LstmPredictor, StatelessPredictor, WindowPredictor
from harken.settings import Settings
from harken.text.units import BLANK, SPECIAL_SYMBOLS


class TransducerConfig(Settings):
    weight: PositiveFloat = 1.0
    predictor: Literal["lstm", "stateless", "conv", "embedding"] = "stateless"
    """The last two are WeNet's."""
    layers: int = Field(1, ge=1, le=3)
    """Of the LSTM predictor."""
    width: PositiveInt = 256
    embedding_width: PositiveInt | None = None
    """Of the LSTM predictor's inputs, if it is not `width`."""
    context: int = Field(3, ge=2, le=64)
    """The tokens that a `conv` or `embedding` predictor sees."""
    activation: Activation = "relu"
    """Of the same two."""
    dropout: float = Field(0.1, ge=0, lt=1)
    joiner: Literal["concat", "add"] = "concat"
    """`concat` is one layer over a frame and a prediction side by side; `add` projects the
    prediction and adds it to the frame as it is."""
    joiner_width: PositiveInt = 256
    """Of the `concat` joiner."""
    monotonic: bool = False
    """A label uses up its frame. Otherwise the frame that gave a label must next give a blank,
    which with little data teaches the model to drop the second of two equal labels."""
    band: int | None = Field(None, ge=2)
    """Prunes the loss to this many labels a frame."""
    blank_bias: float = 2.0
    """The blank's first logit. Most of the lattice is blanks."""
    sampling: float = Field(0.0, ge=0, le=1)
    """The share of the predictor's inputs that are its own guesses, by the end of training."""
    delay_penalty: float = Field(0.0, ge=0)
    """Per frame that a label comes later. It starts after warm-up."""

    def new_predictor(self, units: int) -> LstmPredictor | StatelessPredictor | WindowPredictor:
        if self.predictor == "lstm":
            return LstmPredictor(units, self.embedding_width or self.width, self.width, self.layers)
        if self.predictor == "stateless":
            return StatelessPredictor(units, self.width)
        attends = self.predictor == "embedding"
        return WindowPredictor(units, self.width, self.context, self.activation, attends)


class TransducerHead(Head):
    def __init__(self, config: TransducerConfig, width: int, units: int) -> None:
        super().__init__()
        self.config, self.frame_width = config, width
        self.predictor = config.new_predictor(units)
        self.dropout = nn.Dropout(config.dropout)
        # A layer over a concatenation is the sum of two layers, each run once and not per pair.
        hidden = config.joiner_width if config.joiner == "concat" else width
        self.from_frames = nn.Linear(width, hidden) if config.joiner == "concat" else nn.Identity()
        self.from_predictor = nn.Linear(config.width, hidden)
        self.output = UnitOutput(hidden, units)
        with torch.no_grad():
            self.output.bias[BLANK] = config.blank_bias

    def predictions(self, targets: Tensor) -> Tensor:
        """(batch, labels) -> (batch, labels + 1, hidden). A blank starts the sentence."""
        predicted = self.predictor(functional.pad(targets, (1, 0), value=BLANK))
        projected: Tensor = self.from_predictor(self.dropout(predicted))
        return projected

    def join(self, frames: Tensor, predictions: Tensor) -> Tensor:
        return functional.log_softmax(self.output((frames + predictions).tanh()), dim=-1)

    def loss(self, frames: Tensor, lengths: Tensor, batch: Batch) -> dict[str, Term]:
        config, history = self.config, batch.targets
        lengths = lengths.clamp(min=1)  # A row whose audio could not be read may have no frame.
        if self.training and config.sampling:
            history = self._with_guesses(history, config.sampling * batch.progress)
        losses = transducer_loss(
            self.from_frames(frames),
            self.predictions(history),
            self.output,
            batch.targets,
            lengths,
            # Sped up, an utterance that only just fits may no longer.
            batch.target_lengths.minimum(lengths) if config.monotonic else batch.target_lengths,
            blank=BLANK,
            band=config.band,
            monotonic=config.monotonic,
            # Before it has learnt to align, a model would only learn to emit at once.
            delay_penalty=config.delay_penalty if self.training and batch.warmed_up else 0.0,
        )
        return {"transducer": Term(config.weight, losses)}

    @torch.no_grad()
    def _with_guesses(self, targets: Tensor, share: float) -> Tensor:
        """Scheduled sampling, from what the joiner expects next when it hears nothing."""
        logits = self.output(self.predictions(targets)[:, :-1].tanh()).float()
        logits[..., : len(SPECIAL_SYMBOLS)] = -torch.inf
        guesses = sample_units(logits)
        return torch.where(torch.rand_like(logits[..., 0]) < share, guesses, targets)

    def _predict(self, tokens: Tensor, state: Tensor) -> list[Tensor]:
        predicted, state = self.predictor.step(tokens, state)
        return [self.from_predictor(predicted), state]

    def graphs(self) -> dict[str, Graph]:
        def rows(width: int) -> Input:
            return Input(torch.zeros(3, width), ("rows",))

        hidden = self.output.in_features
        tokens = Input(torch.zeros(3, dtype=torch.long), ("rows",))
        pairs = {"frames": rows(hidden), "predictions": rows(hidden)}
        history = {"tokens": tokens, "state": rows(self.predictor.state_size)}
        frames = {"frames": rows(self.frame_width)}
        return {
            "joiner_frames": Graph(lambda frames: [self.from_frames(frames).clone()], frames),
            "predictor": Graph(self._predict, history),
            "joiner": Graph(lambda *pair: [self.join(*pair)], pairs),
        }
