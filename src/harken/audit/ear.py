"""Measures one clip from the blocks of its recording."""

from typing import NamedTuple

import numpy as np

from harken.audio import Clip, Samples, as_samples
from harken.audio.meter import Meter, Sound
from harken.audit.sides import Sides, Spectra, compare_sides, has_voice
from harken.errors import HarkenError

HELD_SAMPLES = 1 << 19


class Hearing(NamedTuple):
    sound: Sound
    channel: int | None
    """The one that was measured. None is the mix."""
    sides: Sides = "alike"
    lost: float | None = None
    """The seconds that could not be decoded, if the file is damaged."""


Heard = Hearing | str
"""Or the reason why there is nothing to hear."""


class Ear:
    """Measures one clip: its channel, or the mix and every channel."""

    def __init__(self, clip: Clip, preferred: int | None) -> None:
        self.clip, self._preferred = clip, preferred
        self.meters: dict[int | None, Meter] = {}
        self._spectra = Spectra()
        self._held: list[Samples] = []
        self._held_samples = 0
        self._format = 0, 0

    def take(self, block: Samples, rate: int, now: float) -> bool:
        """Takes its part of a block that starts at `now`, and says whether it wants more."""
        first = max(round((self.clip.start - now) * rate), 0)
        last = len(block) + 1 if self.clip.end is None else round((self.clip.end - now) * rate)
        self.meters = self.meters or {side: Meter() for side in self._sides(block.shape[1])}
        if self._format != (rate, block.shape[1]) or self._held_samples > HELD_SAMPLES:
            self._measure_held()
        self._format = rate, block.shape[1]
        self._held.append(block[first : max(last, 0)])
        self._held_samples += len(self._held[-1])
        if last <= len(block):
            self._measure_held()
        return last > len(block)

    def hearing(self, lost: float | None) -> Heard:
        self._measure_held()
        if not self.meters:
            return f"{self.clip.path}: it holds no samples"
        if len(self.meters) == 1:
            ((side, meter),) = self.meters.items()
            return Hearing(meter.sound(), side, lost=lost)
        mixed, *channels = (float(meter.powers.mean()) for meter in self.meters.values())
        sides, talkers = compare_sides(self._spectra, channels, mixed)
        if sides == "different":  # Unless all but one hold only music, typing or a door.
            voices = [side for side in talkers if has_voice(self.clip, side)]
            sides, talkers = ("one talks", voices) if len(voices) == 1 else (sides, talkers)
        side = talkers[0] if sides in ("one talks", "opposite") else None
        return Hearing(self.meters[side].sound(), side, sides, lost)

    def _sides(self, channels: int) -> list[int | None]:
        side = self.clip.channel
        if side is None and channels > 1:
            side = self._preferred
        if side is None:
            return [None, *range(channels)] if channels > 1 else [None]
        if side >= channels:
            raise HarkenError(f"{self.clip.path}: it has no channel {side}; channels count from 0")
        return [side]

    def _measure_held(self) -> None:
        if self._held:
            block = np.concatenate(self._held)
            rate, channels = self._format
            tracks = [
                # A joined part of the file may have fewer channels.
                as_samples(block)
                if channels > 1 and (side is None or side >= channels)
                else block[:, (side or 0) % channels]
                for side in self.meters
            ]
            for meter, track in zip(self.meters.values(), tracks, strict=True):
                meter.add(track, rate)
            if len(tracks) > 1:
                self._spectra.add(tracks[1:], rate)
        self._held, self._held_samples = [], 0
