"""Decodes each recording once, and measures the utterances in it."""

import logging
import math
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from harken.audio import Clip, files
from harken.audit.ear import Ear, Heard
from harken.audit.parallel import parallel_map
from harken.errors import HarkenError
from harken.progress import OnProgress

# Past such a gap it is quicker to seek, and shorter passes let one recording use every core.
GAP_SECONDS, PASS_SECONDS = 20, 600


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
    ears = [Ear(clip, preferred) for clip in clips]
    waiting, now = deque(ears), whole.start
    active: list[Ear] = []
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
