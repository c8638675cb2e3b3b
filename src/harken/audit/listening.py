"""Decodes each recording once, and measures the utterances in it."""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain

from harken.audio import Clip
from harken.audit.ear import Ear, Heard
from harken.audit.parallel import parallel_map
from harken.errors import HarkenError
from harken.progress import OnProgress

# Past such a gap it is quicker to seek, and shorter passes let one recording use every core.
GAP_SECONDS, PASS_SECONDS = 20, 600


def listen(clips: Sequence[Clip], preferred: int | None, on_progress: OnProgress) -> list[Heard]:
    """`preferred` is the channel to take where a file has several and its clip names none."""
    # Where a list's times have unusual names, each of its rows is the same long recording.
    passes = list(_passes(dict.fromkeys(clips)))
    results = parallel_map(
        _hear, [(run, preferred) for run in passes], "checking audio", on_progress
    )
    heard = dict(zip(chain.from_iterable(passes), chain.from_iterable(results), strict=True))
    return [heard[clip] for clip in clips]


def _passes(clips: Iterable[Clip]) -> Iterator[list[Clip]]:
    recordings: dict[object, list[Clip]] = {}
    for clip in clips:
        recordings.setdefault((clip.path, clip.span), []).append(clip)
    for parts in recordings.values():
        run: list[Clip] = []
        reach = 0.0
        for clip in sorted(parts, key=lambda clip: clip.start):
            if run and clip.start > min(reach + GAP_SECONDS, run[0].start + PASS_SECONDS):
                yield run
                run, reach = [], 0.0
            run.append(clip)
            reach = max(reach, clip.end or math.inf)
        yield run


def _hear(task: tuple[list[Clip], int | None]) -> list[Heard]:
    """The clips are of one recording, in the order of their starts."""
    clips, preferred = task
    end = None if any(clip.end is None for clip in clips) else max(c.end or 0 for c in clips)
    whole = clips[0] if len(clips) == 1 else replace(clips[0], end=end, channel=None)
    ears = [Ear(clip, preferred) for clip in clips]
    waiting, now = deque(ears), whole.start
    active: list[Ear] = []
    damage: list[float] = []
    try:
        for block, rate in whole.channel_blocks(damage.append):
            later = now + len(block) / rate
            while waiting and waiting[0].clip.start < later:
                active.append(waiting.popleft())
            active = [ear for ear in active if ear.take(block, rate, now)]
            now = later
        lost = sum(damage) + max(whole.seconds() - (now - whole.start), 0.0) if damage else None
        if len(clips) == 1:
            return [ears[0].hearing(lost)]
        if not damage and all(ear.meters for ear in ears):
            return [ear.hearing(None) for ear in ears]
    except HarkenError as error:
        if len(clips) == 1:
            return [str(error)]
    # Only alone does each show whether the fault is in its own stretch.
    return [_hear(([clip], preferred))[0] for clip in clips]
