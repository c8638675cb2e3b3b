"""What a model is given for one training step."""

from typing import NamedTuple, Self

import torch
from torch import Tensor

from harken.audio import Clip


class Example(NamedTuple):
    """An utterance that is ready to be learnt."""

    key: str
    clip: Clip
    seconds: float
    labels: list[int]
    speaker: int


class Batch(NamedTuple):
    keys: list[tuple[str, ...]]
    """The utterances in each row."""
    samples: Tensor
    """(batch, samples)"""
    lengths: Tensor
    """With the silent tail."""
    targets: Tensor
    """(batch, labels), padded with blanks."""
    target_lengths: Tensor
    speakers: Tensor
    """As in `EncoderSpec.speakers`."""
    recorded: Tensor | None = None
    """The lengths without the tail."""
    noise: Tensor | None = None
    """(batch, samples) to mix in, at any level. A row of zeros leaves that utterance clean."""
    encoded: Tensor | None = None
    """(batch, frames, width) from a frozen pretrained encoder, in place of the samples."""
    encoded_lengths: Tensor | None = None
    context: tuple[int, ...] = ()
    """The chunk and left context that it was encoded with."""
    progress: float = 1.0
    """The share of training that is done."""
    warmed_up: bool = True

    @property
    def labels(self) -> int:
        """With each row's end. The loss is divided by this."""
        return int(self.target_lengths.sum()) + len(self.keys)

    @property
    def recorded_samples(self) -> int:
        return int((self.lengths if self.recorded is None else self.recorded).sum())

    def to(self, device: torch.device) -> Self:
        moved = {
            name: value.to(device, non_blocking=True)
            for name, value in self._asdict().items()
            if isinstance(value, Tensor)
        }
        return self._replace(**moved)  # type: ignore[arg-type]

    def split(self, parts: int) -> list[Self]:
        """At most that many smaller batches, with the rows in order."""
        size = -(-len(self.keys) // parts)
        rowwise = {k: v for k, v in self._asdict().items() if isinstance(v, Tensor | list)}
        return [
            self._replace(**{name: rows[first : first + size] for name, rows in rowwise.items()})  # type: ignore[arg-type]
            for first in range(0, len(self.keys), size)
        ]
