"""The settings of augmentation, and its part on log-mel features, batched on the device."""

import math
from pathlib import Path
from typing import Annotated

import torch
from pydantic import AfterValidator, Field, NonNegativeFloat, NonNegativeInt
from torch import Tensor
from torch.nn import functional

from harken.settings import Settings

NEPERS_PER_DECIBEL = math.log(10) / 10
EQUALISER_TERMS = 4
WARP_FRAMES = 50


def _ordered(limits: tuple[float, float]) -> tuple[float, float]:
    return min(limits), max(limits)


ReverbSeconds = Annotated[float, Field(ge=0.05, le=3)]


class AugmentConfig(Settings):
    noise: Path | None = None
    """A folder of recordings to mix in."""
    noise_share: float = Field(0.6, ge=0, le=1)
    noise_snr_db: Annotated[tuple[float, float], AfterValidator(_ordered)] = (0.0, 20.0)
    reverb_share: float = Field(0.0, ge=0, le=1)
    reverb_seconds: Annotated[tuple[ReverbSeconds, ReverbSeconds], AfterValidator(_ordered)] = (
        0.15,
        0.8,
    )
    """How long a room's echoes take to fall by 60 dB."""
    telephone_share: float = Field(0.0, ge=0, le=1)
    speeds: tuple[Annotated[float, Field(ge=0.5, le=2)], ...] = Field((0.9, 1.0, 1.1), min_length=1)
    join_share: float = Field(0.0, ge=0, le=1)
    """The share of utterances that are joined in pairs, so that a silence need not be the end."""
    pause_share: float = Field(0.0, ge=0, le=1)
    """The share of utterances that get a pause inserted."""
    pause_seconds: NonNegativeFloat = 1.0
    """The longest such pause."""
    gain_db: NonNegativeFloat = 15
    equaliser_db: NonNegativeFloat = 4
    """The size of each of a few smooth ripples over frequency, as of another microphone."""
    frequency_warp: float = Field(0.0, ge=0, le=0.5)
    """How far the mel axis is stretched or squeezed, as by another vocal tract."""
    time_warp: float = Field(0.0, ge=0, le=1)
    """How far the tempo wanders, as a log ratio, while the length stays the same."""
    frequency_masks: NonNegativeInt = 2
    frequency_mask_bins: NonNegativeInt = 10
    time_masks_per_second: NonNegativeFloat = 0.5
    time_mask_frames: NonNegativeInt = 20


def recolour(features: Tensor, config: AugmentConfig) -> Tensor:
    """Change the level, microphone and voice of (batch, time, bins), before normalisation."""
    batch, _, bins = features.shape
    axis = torch.arange(bins, device=features.device).float()
    if config.frequency_warp:
        stretch = 1 + config.frequency_warp * _symmetric(features, batch, 1, 1)
        sources = (axis * stretch).clamp(max=bins - 1)  # (batch, 1, bins)
        features = features @ (1 - (axis[:, None] - sources).abs()).clamp(min=0)
    terms = torch.arange(1, EQUALISER_TERMS + 1, device=features.device)[:, None]
    ripples = torch.cos(terms * axis * math.pi / bins)  # (terms, bins)
    decibels = config.equaliser_db * _symmetric(features, batch, 1, EQUALISER_TERMS) @ ripples
    decibels += config.gain_db * _symmetric(features, batch, 1, 1)
    return features + decibels * NEPERS_PER_DECIBEL


def warp_time(features: Tensor, lengths: Tensor, amount: float) -> Tensor:
    """Speed up some parts of (batch, time, bins) and slow down others."""
    batch, time, bins = features.shape
    knots = amount * _symmetric(features, batch, 1, time // WARP_FRAMES + 2)
    tempo = functional.interpolate(knots, time, mode="linear")[:, 0].exp()  # (batch, time)
    elapsed, last = tempo.cumsum(dim=1) - tempo[:, :1], (lengths[:, None] - 1).clamp(min=1)
    sources = (elapsed * last / elapsed.gather(1, last)).minimum(last)[..., None]
    before, after = (i.long().expand(-1, -1, bins) for i in (sources.floor(), sources.ceil()))
    return features.gather(1, before).lerp(features.gather(1, after), sources.frac())


def spec_augment(features: Tensor, lengths: Tensor, config: AugmentConfig) -> Tensor:
    """Hide bands of frequency and of time in normalised (batch, time, bins)."""
    _, time, bins = features.shape
    if config.time_warp:
        features = warp_time(features, lengths, config.time_warp)
    all_bins = torch.full_like(lengths, bins)
    counts = torch.full_like(lengths, config.frequency_masks)
    bands = _spans(all_bins, bins, counts, config.frequency_masks, config.frequency_mask_bins)
    per_frame = config.time_masks_per_second / 100
    counts = (lengths * per_frame + torch.rand(len(lengths), device=lengths.device)).long()
    spans = _spans(lengths, time, counts, math.ceil(time * per_frame), config.time_mask_frames)
    return features * ~bands[:, None, :] * ~spans[:, :, None]


def _symmetric(like: Tensor, *shape: int) -> Tensor:
    return 2 * torch.rand(shape, device=like.device) - 1


def _spans(lengths: Tensor, size: int, counts: Tensor, max_count: int, max_width: int) -> Tensor:
    """(batch, size): `counts` random spans within each row's length."""
    shape = (len(lengths), max_count)
    widths = torch.randint(max_width + 1, shape, device=lengths.device)
    widths = widths.minimum(lengths[:, None] // 4)
    widths *= torch.arange(max_count, device=lengths.device) < counts[:, None]
    starts = (torch.rand(shape, device=lengths.device) * (lengths[:, None] - widths + 1)).long()
    offsets = torch.arange(size, device=lengths.device) - starts[..., None]  # (batch, spans, size)
    return ((offsets >= 0) & (offsets < widths[..., None])).any(dim=1)
