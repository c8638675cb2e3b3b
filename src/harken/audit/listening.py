"""Decodes each recording once, and measures the utterances in it."""

import logging
import math
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from harken.audio import Clip, Samples, as_samples, files
from harken.audit.meter import Meter, Sound
from harken.audit.parallel import OnProgress, parallel_map
from harken.audit.sides import Sides, compare_sides
from harken.errors import HarkenError

# Past such a gap it is quicker to seek, and shorter passes let one recording use every core.
GAP_SECONDS, PASS_SECONDS = 20, 600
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


def listen(clips: Sequence[Clip], preferred: int | None, on_progress: OnProgress) -> list[Heard]:
    """`preferred` is the channel to take where a file has several and its clip names none."""
    passes = list(_passes(clips))
    tasks = [([clips[index] for index in indices], preferred) for indices in passes]
    heard: list[Heard] = [""] * len(clips)
    results = parallel_map(_hear, tasks, "checking audio", on_progress)
    for indices, hearings in zip(passes, results, strict=True):
        for index, hearing in zip(indices, hearings, strict=True):
            heard[index] = hearing
    return heard


def _passes(clips: Sequence[Clip]) -> Iterator[list[int]]:
    recordings: dict[object, list[int]] = {}
    for index, clip in enumerate(clips):
        recordings.setdefault((clip.path, clip.span), []).append(index)
    for indices in recordings.values():
        run: list[int] = []
        reach = 0.0
        for index in sorted(indices, key=lambda index: clips[index].start):
            start = clips[index].start
            if run and (start > reach + GAP_SECONDS or start > clips[run[0]].start + PASS_SECONDS):
                yield run
                run, reach = [], 0.0
            run.append(index)
            reach = max(reach, clips[index].end or math.inf)
        yield run


def _hear(task: tuple[list[Clip], int | None]) -> list[Heard]:
    """The clips are of one recording, in the order of their starts."""
    clips, preferred = task
    end = None if any(clip.end is None for clip in clips) else max(c.end or 0 for c in clips)
    whole = clips[0] if len(clips) == 1 else replace(clips[0], end=end, channel=None)
    ears = [_Ear(clip, preferred) for clip in clips]
    waiting, now = deque(ears), whole.start
    active: list[_Ear] = []
    try:
        with _damage_reports() as damage:
            for block, rate in whole.channel_blocks():
                later = now + len(block) / rate
                while waiting and waiting[0].clip.start < later:
                    active.append(waiting.popleft())
                active = [ear for ear in active if ear.take(block, rate, now)]
                now = later
        lost = max(whole.seconds() - (now - whole.start), 0.0) if damage else None
        if len(clips) == 1:
            return [ears[0].hearing(lost)]
        if not damage and all(ear.meters for ear in ears):
            return [ear.hearing(None) for ear in ears]
    except HarkenError as error:
        if len(clips) == 1:
            return [str(error)]
    # Only alone does each show whether the fault is in its own stretch.
    return [_hear(([clip], preferred))[0] for clip in clips]


@contextmanager
def _damage_reports() -> Iterator[list[logging.LogRecord]]:
    """The decoder's warnings, which become findings instead of lines on the screen."""
    reports: list[logging.LogRecord] = []

    def withhold(record: logging.LogRecord) -> bool:
        reports.append(record)
        return False

    files.logger.addFilter(withhold)
    try:
        yield reports
    finally:
        files.logger.removeFilter(withhold)


class _Ear:
    """Measures one clip: its channel, or the mix and every channel."""

    def __init__(self, clip: Clip, preferred: int | None) -> None:
        self.clip, self._preferred = clip, preferred
        self.meters: dict[int | None, Meter] = {}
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
        mixed, *channels = (meter.powers for meter in self.meters.values())
        sides, best = compare_sides(channels, mixed)
        side = best if sides in ("one talks", "opposite") else None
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
            for side, meter in self.meters.items():
                mixed = channels > 1 and (side is None or side >= channels)
                meter.add(as_samples(block) if mixed else block[:, (side or 0) % channels], rate)
        self._held, self._held_samples = [], 0
