"""Log-mel filter banks, as Kaldi or Whisper has them. Training and exported models share this."""

import math
from contextlib import AbstractContextManager, nullcontext
from typing import Literal, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor, nn
from torch.nn import functional

from harken.nn.masks import valid_positions
from harken.settings import Settings

WINDOW_MS, SHIFT_MS = 25, 10
PREEMPHASIS = 0.97
INT16_SCALE = 32768
LOWEST_HZ, BELOW_NYQUIST_HZ = 20, 400


class FeatureConfig(Settings):
    kind: Literal["fbank", "mfcc", "wenet", "whisper", "waveform"] = "fbank"
    """The last three are what imported encoders take. WeNet's is `fbank` up to Nyquist."""
    sample_rate: int = Field(16000, ge=4000, le=48000)
    mel_bins: int = Field(80, ge=16, le=256)
    cepstra: int = Field(40, ge=13)
    """How many coefficients MFCC keeps."""
    normalise: Literal["global", "speaker"] = "global"
    """By speaker, one who was not in training is normalised by the utterance: offline only."""
    energy_floor: float = Field(1.0, gt=0)
    """Near the noise of 16-bit audio, so that digital silence looks like ordinary silence."""
    tail_ms: int = Field(400, ge=0, le=2000)
    """Silence added after every utterance."""

    @property
    def mel_range(self) -> tuple[float, float]:
        """On Kaldi's scale, less its constant factor."""
        highest = self.sample_rate / 2 - (0 if self.kind == "wenet" else BELOW_NYQUIST_HZ)
        return math.log1p(LOWEST_HZ / 700), math.log1p(highest / 700)

    @model_validator(mode="after")
    def _check_cepstra(self) -> Self:
        if self.kind == "mfcc" and self.cepstra > self.mel_bins:
            raise ValueError("there cannot be more cepstra than mel_bins")
        return self


class FilterBank(nn.Module):
    fourier: Tensor
    mel: Tensor

    def __init__(self, config: FeatureConfig) -> None:
        super().__init__()
        self.window = config.sample_rate * WINDOW_MS // 1000
        self.shift = config.sample_rate * SHIFT_MS // 1000
        self.floor = config.energy_floor
        if config.kind == "whisper":
            fft_size, mel = self.window, _slaney_weights(config, self.window)
            shaping = torch.hann_window(self.window, dtype=torch.float64).diag()
        else:
            fft_size = 1 << (self.window - 1).bit_length()
            mel, shaping = _mel_weights(config, fft_size), _kaldi_shaping(self.window)
        used = mel.any(dim=1).nonzero()[:, 0]
        # Every step from samples to spectrum is linear, so they are one matrix.
        angles = used[:, None].double() * torch.arange(self.window) * math.tau / fft_size
        fourier = torch.cat([angles.cos(), angles.sin()]) @ shaping  # (2 * bins, window)
        # Windows are whole numbers of blocks, which serve as channels: (2 * bins, block, 1, blocks)
        self.block = math.gcd(self.window, self.shift)
        fourier = fourier.float().view(len(fourier), 1, -1, self.block).permute(0, 3, 1, 2)
        self.register_buffer("fourier", fourier, persistent=False)
        # Once for the real parts and once for the imaginary ones.
        self.register_buffer("mel", mel[used].float().repeat(2, 1), persistent=False)

    def forward(self, samples: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """(batch, samples) -> (batch, time, bins), not yet normalised."""
        # Quiet bins drown in the rounding of loud ones in anything less than fp32.
        with torch.autocast(samples.device.type, enabled=False), _no_tf32(samples):
            size = samples.shape[1] // self.block * self.block
            samples = torch.where(valid_positions(lengths, size), samples[:, :size], 0.0)
            blocks = samples.view(samples.shape[0], 1, -1, self.block).permute(0, 3, 1, 2)
            # A strided convolution is the matrix product of each window with the Fourier basis.
            spectrum = functional.conv2d(blocks, self.fourier, stride=(1, self.shift // self.block))
            spectrum = spectrum.permute(0, 2, 3, 1).squeeze(1)  # (batch, time, 2 * bins)
            features = (spectrum.mul_(spectrum) @ self.mel).clamp(min=self.floor).log()
        return features, torch.clamp((lengths - self.window) // self.shift + 1, min=0)


class Waveform(nn.Module):
    """The samples themselves, as features of one bin."""

    window = shift = 1

    def forward(self, samples: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        return samples[..., None], lengths


def _no_tf32(samples: Tensor) -> AbstractContextManager[object]:
    """cuDNN's convolutions keep only 10 bits of each fp32 number unless told otherwise."""
    return (
        torch.backends.cudnn.flags(enabled=True, allow_tf32=False)
        if samples.is_cuda
        else nullcontext()
    )


def _kaldi_shaping(window: int) -> Tensor:
    """(window, window): takes off the mean, emphasises, and tapers."""
    identity = torch.eye(window, dtype=torch.float64)
    centred = identity - 1 / window
    emphasised = centred - PREEMPHASIS * torch.cat([centred[:1], centred[:-1]])
    povey = torch.hann_window(window, periodic=False, dtype=torch.float64) ** 0.85
    return INT16_SCALE * povey[:, None] * emphasised


def _mel_weights(config: FeatureConfig, fft_size: int) -> Tensor:
    """(fft_size / 2, mel bins): triangles, evenly spaced on the mel scale."""
    hertz = torch.arange(fft_size // 2).double() * config.sample_rate / fft_size
    (low, high), mels = config.mel_range, (hertz / 700).log1p()
    spacing = (high - low) / (config.mel_bins + 1)
    centres = low + spacing * torch.arange(1, config.mel_bins + 1).double()
    return torch.clamp(1 - (mels[:, None] - centres).abs() / spacing, min=0)


def _slaney_weights(config: FeatureConfig, fft_size: int) -> Tensor:
    """(fft_size / 2 + 1, mel bins): triangles of equal area, on a scale that is linear to 1 kHz."""
    knee, log_step = 15, math.log(6.4) / 27
    top = knee + math.log(config.sample_rate / 2000) / log_step
    mels = torch.linspace(0, top, config.mel_bins + 2, dtype=torch.float64)
    edges = 1000 * torch.where(mels < knee, mels / knee, ((mels - knee) * log_step).exp())
    low, centre, high = edges[:-2], edges[1:-1], edges[2:]
    hertz = torch.arange(fft_size // 2 + 1).double()[:, None] * config.sample_rate / fft_size
    rising, falling = (hertz - low) / (centre - low), (high - hertz) / (high - centre)
    return rising.minimum(falling).clamp(min=0) * 2 / (high - low)
