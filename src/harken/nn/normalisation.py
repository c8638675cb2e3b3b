"""From log-mel energies to what the encoder takes: optional cepstra, then mean and variance."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from harken.bundle import UNKNOWN_SPEAKER
from harken.nn.features import FeatureConfig
from harken.nn.masks import valid_positions

LIFTER = 22
WHISPER_SCALE = 4 * math.log(10)
SMALLEST_DEVIATION = 0.1


class Normaliser(nn.Module):
    """Holds one mean and deviation for all speech, or one of each for every training speaker."""

    cosines: Tensor | None
    mean: Tensor
    deviation: Tensor

    def __init__(self, config: FeatureConfig, speakers: int) -> None:
        super().__init__()
        self.by_speaker = config.normalise == "speaker"
        self.width = {"mfcc": config.cepstra, "waveform": 1}.get(config.kind, config.mel_bins)
        cosines = _liftered_cosines(config.mel_bins, self.width) if config.kind == "mfcc" else None
        self.register_buffer("cosines", cosines, persistent=False)
        mean, deviation = (
            (-WHISPER_SCALE, WHISPER_SCALE) if config.kind == "whisper" else (0.0, 1.0)
        )
        self.register_buffer("mean", torch.full((max(speakers, 1), self.width), mean))
        self.register_buffer("deviation", torch.full((max(speakers, 1), self.width), deviation))

    def transform(self, log_mels: Tensor) -> Tensor:
        return log_mels if self.cosines is None else log_mels @ self.cosines

    def forward(self, log_mels: Tensor, lengths: Tensor, speakers: Tensor) -> Tensor:
        """(batch, time, bins) -> (batch, time, width). `lengths` counts the frames of speech."""
        features = self.transform(log_mels)
        if not self.by_speaker:
            return (features - self.mean) / self.deviation
        lengths = lengths.clamp(min=1)
        shares = (valid_positions(lengths, features.shape[1]) / lengths[:, None])[:, None]
        mean = shares @ features  # (batch, 1, width)
        deviation = (shares @ (features - mean).square()).sqrt().clamp(min=SMALLEST_DEVIATION)
        known, rows = (speakers != UNKNOWN_SPEAKER)[:, None, None], speakers.clamp(min=0)[:, None]
        mean = torch.where(known, self.mean[rows], mean)
        return (features - mean) / torch.where(known, self.deviation[rows], deviation)

    def fit(self, row: int, log_mels: Sequence[Tensor]) -> None:
        """Take one row's statistics from utterances of (time, bins)."""
        features = self.transform(torch.cat(list(log_mels)))
        self.mean[row] = features.mean(dim=0)
        self.deviation[row] = features.std(dim=0, correction=0).clamp(min=SMALLEST_DEVIATION)


def _liftered_cosines(bins: int, cepstra: int) -> Tensor:
    """(bins, cepstra): Kaldi's orthonormal DCT and its lifter."""
    orders = torch.arange(cepstra)
    cosines = torch.cos((torch.arange(bins)[:, None] + 0.5) * orders * math.pi / bins)
    scales = torch.where(orders == 0, 1 / bins, 2 / bins).sqrt()
    return cosines * scales * (1 + LIFTER / 2 * torch.sin(math.pi * orders / LIFTER))
