"""Puts speech in a room, among noise and on a telephone line, batched on the training device."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from harken.data.augment import AugmentConfig
from harken.data.batch import Batch

# How much louder the direct sound is than the room's echoes: from across a room to a hand's length.
DIRECT_DB = (-3.0, 12.0)
FIRST_ECHO_SECONDS = 0.003
# A line's band starts and ends within these. Above half of its 8 kHz rate there is nothing.
TELEPHONE_LOW_HZ, TELEPHONE_HIGH_HZ, TELEPHONE_EDGE_HZ = (50.0, 300.0), (3400.0, 3800.0), 200.0
MU, MU_LAW_STEPS = 255, 127
SILENT_POWER = 1e-10


def surround(batch: Batch, config: AugmentConfig, rate: int) -> Tensor:
    """The batch's samples, (batch, samples), as a microphone elsewhere would have got them."""
    samples, noise = batch.samples, batch.noise
    if noise is None and not config.reverb_share and not config.telephone_share:
        return samples
    assert batch.recorded is not None
    # The tail stays silent, because that is how the recognizer ends every utterance.
    inside = torch.arange(samples.shape[1], device=samples.device) < batch.recorded[:, None]
    samples = _some(samples, config.reverb_share, lambda x: reverberate(x, config, rate))
    if noise is not None:
        decibels = _uniform(samples, config.noise_snr_db)
        samples = mix(samples * inside, noise * inside, decibels)
    return _some(samples, config.telephone_share, lambda x: telephone(x, rate)) * inside


def mix(speech: Tensor, noise: Tensor, snr_db: Tensor) -> Tensor:
    """Add each row's noise, `snr_db` (batch, 1) below its speech."""
    power = _power(noise)
    gain = (_power(speech) / power.clamp(min=SILENT_POWER) * 10 ** (-snr_db / 10)).sqrt()
    return torch.addcmul(speech, noise, gain * (power > SILENT_POWER))


def reverberate(samples: Tensor, config: AugmentConfig, rate: int) -> Tensor:
    """Each row gets a room of its own: the direct sound, then noise that dies away by 60 dB."""
    times = torch.arange(round(config.reverb_seconds[1] * rate), device=samples.device) / rate
    decay = 10 ** (-3 * times / _uniform(samples, config.reverb_seconds))  # (batch, taps)
    echoes = torch.randn_like(decay) * decay * (times >= FIRST_ECHO_SECONDS)
    echoes *= 10 ** (-_uniform(samples, DIRECT_DB) / 20) / echoes.norm(dim=1, keepdim=True)
    response = echoes + (times == 0)
    size = _fourier_size(samples.shape[1] + len(times))
    gains = torch.fft.rfft(response / response.norm(dim=1, keepdim=True), size)
    return _filtered(samples, gains, size)


def telephone(samples: Tensor, rate: int) -> Tensor:
    """The band of a telephone line, with the noise of its 8-bit mu-law coding."""
    coded = ((MU * samples.abs()).log1p() * (MU_LAW_STEPS / math.log1p(MU))).round()
    samples = samples.sign() * (coded * (math.log1p(MU) / MU_LAW_STEPS)).expm1() / MU
    size = _fourier_size(samples.shape[1] + rate // 10)
    hertz = torch.fft.rfftfreq(size, 1 / rate, device=samples.device)
    low, high = _uniform(samples, TELEPHONE_LOW_HZ), _uniform(samples, TELEPHONE_HIGH_HZ)
    gains = (hertz / low).clamp(max=1) * ((high - hertz) / TELEPHONE_EDGE_HZ + 1).clamp(0, 1)
    return _filtered(samples, gains.square(), size)


def _some(samples: Tensor, share: float, change: Callable[[Tensor], Tensor]) -> Tensor:
    """Rows are drawn on the host, which then knows how many there are without waiting."""
    rows = (torch.rand(len(samples)) < share).nonzero()[:, 0]
    if not len(rows):
        return samples
    rows = rows.to(samples.device, non_blocking=True)
    return samples.index_copy(0, rows, change(samples[rows]))


def _uniform(samples: Tensor, limits: tuple[float, float]) -> Tensor:
    """(batch, 1)"""
    return torch.empty_like(samples[:, :1]).uniform_(*limits)


def _power(samples: Tensor) -> Tensor:
    return samples.square().mean(dim=1, keepdim=True)


def _fourier_size(least: int) -> int:
    return 1 << (least - 1).bit_length()


def _filtered(samples: Tensor, gains: Tensor, size: int) -> Tensor:
    filtered: Tensor = torch.fft.irfft(torch.fft.rfft(samples, size) * gains, size)
    return filtered[:, : samples.shape[1]]
