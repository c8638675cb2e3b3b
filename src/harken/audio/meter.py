"""Figures of one channel of audio, which may come in pieces."""

import hashlib
from typing import NamedTuple

import numpy as np

from harken.audio.samples import Samples

FRAME_SECONDS = 0.02
TINY_POWER = 1e-12
QUIETEST_SHARE = 0.1
ACTIVE_ABOVE_NOISE_DB, ACTIVE_BELOW_LOUDEST_DB = 10, 25
SNR_RANGE = -10.0, 80.0
FULL_SCALE = 0.99
# Quieter audio has flat tops for want of bits.
LOWEST_CEILING = 0.05
SPECTRUM_FRAMES = 24
TELEPHONE_RATE = 8000
# Either side of the cliff that a resampler leaves at 4 kHz.
LOW_BAND_HERTZ, HIGH_BAND_HERTZ = (2000, 3400), (4700, 7000)
CLIFF_DB, CLIFF_TO_ROUNDING_DB = 45, 20
# A little above the rounding noise of dithered 16-bit samples.
ROUNDING_DB = -93


class Sound(NamedTuple):
    seconds: float
    sample_rate: int
    loudest: float
    """The level of the loudest frame, in dB of full scale."""
    snr: float
    """In dB, with the quietest tenth of the frames taken for the noise."""
    clipped: float
    """The share of the samples."""
    narrowband: bool
    digest: bytes
    """Of the samples, so the same under any name and in any lossless format."""
    active: float = 0.0
    """The seconds that stand out of the noise, and are about as loud as speech is in it."""


def decibels(power: float) -> float:
    return float(10 * np.log10(max(power, TINY_POWER)))


class Meter:
    def __init__(self) -> None:
        self._powers: list[Samples] = []
        self._digest = hashlib.sha1(usedforsecurity=False)
        self._seconds = 0.0
        self._rate = self._samples = self._clipped = 0
        self._bands = np.zeros(2)
        self._spectra = 0

    def add(self, samples: Samples, rate: int) -> None:
        samples = np.ascontiguousarray(samples)
        self._digest.update(samples.data)
        self._seconds += len(samples) / rate
        self._rate = self._rate or rate
        self._samples += len(samples)
        size = round(FRAME_SECONDS * rate)
        frames = samples[: len(samples) // size * size].reshape(-1, size)
        if len(frames):
            self._clipped += _clipped_samples(samples)
            frames = frames - frames.mean(axis=1, keepdims=True)
            self._powers.append(np.einsum("ft,ft->f", frames, frames) / size)
            if rate > TELEPHONE_RATE:
                self._bands += _band_powers(frames, rate)
                self._spectra += 1

    @property
    def powers(self) -> Samples:
        """Of each frame."""
        return np.concatenate(self._powers or [np.zeros(1, np.float32)])

    def sound(self) -> Sound:
        powers = self.powers
        low, high = map(decibels, self._bands / max(self._spectra, 1))
        cliff = CLIFF_TO_ROUNDING_DB if high < ROUNDING_DB else CLIFF_DB
        return Sound(
            self._seconds,
            self._rate,
            decibels(float(powers.max())),
            _snr(powers),
            self._clipped / max(self._samples, 1),
            self._rate <= TELEPHONE_RATE or low - high > cliff,
            self._digest.digest(),
            _active_frames(powers) * FRAME_SECONDS,
        )


def noise_power(powers: Samples) -> float:
    count = max(round(QUIETEST_SHARE * len(powers)), 1)
    return float(np.partition(powers, count - 1)[:count].mean())


def _active_frames(powers: Samples) -> int:
    floor = max(
        noise_power(powers) * 10 ** (ACTIVE_ABOVE_NOISE_DB / 10),
        float(powers.max()) / 10 ** (ACTIVE_BELOW_LOUDEST_DB / 10),
    )
    return int(np.count_nonzero(powers > floor))


def _snr(powers: Samples) -> float:
    # Digital silence is padding, and says nothing of the noise under the speech.
    live = powers[powers > TINY_POWER]
    if not len(live):
        return SNR_RANGE[0]
    noise = noise_power(live)
    return min(max(decibels(float(live.mean()) / noise - 1), SNR_RANGE[0]), SNR_RANGE[1])


def _clipped_samples(samples: Samples) -> int:
    """Those in runs at full scale or, if the audio was turned down afterwards, at its ceiling."""
    ceiling = min(max(float(samples.max()), -float(samples.min())), FULL_SCALE)
    if ceiling < LOWEST_CEILING:
        return 0
    places = np.flatnonzero(np.abs(samples) >= ceiling)
    # Any wave may touch its peak twice in a row.
    run = 1 if ceiling == FULL_SCALE else 2
    return int(np.count_nonzero(places[run:] - places[:-run] == run))


def _band_powers(frames: Samples, rate: int) -> list[float]:
    """Each as the power of white noise of its density, in the frames with the most treble."""
    size = frames.shape[1]
    if len(frames) > SPECTRUM_FRAMES:
        slopes = np.diff(frames, 3, axis=1)
        treble = np.einsum("ft,ft->f", slopes, slopes)
        frames = frames[np.argpartition(treble, -SPECTRUM_FRAMES)[-SPECTRUM_FRAMES:]]
    window = np.hanning(size).astype(np.float32)
    density = np.square(np.abs(np.fft.rfft(frames * window))).mean(axis=0) / np.square(window).sum()
    bands = [
        density[round(low * size / rate) : round(high * size / rate)]
        for low, high in (LOW_BAND_HERTZ, HIGH_BAND_HERTZ)
    ]
    return [float(band.mean()) if len(band) else 0.0 for band in bands]
