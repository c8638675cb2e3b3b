"""FFmpeg's libraries: from an open file to samples, each at the time at which a player plays it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO, NamedTuple

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition
from numpy.typing import NDArray

from harken.audio.samples import check_sample_rate
from harken.errors import HarkenError

Pcm = NDArray[Any]
"""Shaped (time, channels), in the decoder's own sample type."""

# With no protocol allowed, a playlist that poses as audio can open no file or address.
MEDIA_ONLY = {"protocol_whitelist": "none"}
# Lossy decoders need some earlier packets before their output is right.
SEEK_PREROLL_SECONDS = 0.5
# A smaller jump in a track's times is jitter, and a larger one is a clock that was set.
SHORTEST_GAP_SECONDS, LONGEST_GAP_SECONDS = 0.25, 600
SILENCE_SAMPLES = 1 << 16


class Stretch(NamedTuple):
    pcm: Pcm
    rate: int
    time: float
    damaged: bool = False
    """It is silence in place of what could not be decoded, and empty if no times say how much."""


@contextmanager
def open_media(
    file: BinaryIO, format_name: str | None, options: dict[str, str]
) -> Iterator[InputContainer]:
    with av.open(file, "r", format_name, container_options=MEDIA_ONLY | options) as container:
        codec = track_of(container).cctx
        if codec.sample_rate:
            check_sample_rate(codec.sample_rate)
        if codec.format and codec.format.name.startswith("s64"):  # PyAV makes no array of them.
            raise HarkenError("its samples are 64-bit integers; convert it to FLAC or 32-bit WAV")
        yield container


def track_of(container: InputContainer) -> av.AudioStream:
    """The one that a player starts with."""
    if not container.streams.audio:
        raise HarkenError("it has no audio track")
    if not (known := [track for track in container.streams.audio if track.cctx is not None]):
        raise HarkenError("FFmpeg has no decoder for its audio")
    return min(known, key=lambda track: not track.disposition & Disposition.default)


@contextmanager
def blaming(name: object) -> Iterator[None]:
    try:
        yield
    except av.FFmpegError as error:
        raise HarkenError(f"{name}: cannot be decoded as audio ({error.strerror})") from None
    except OSError as error:
        raise HarkenError(f"{name}: {error.strerror}") from None
    except HarkenError as error:
        raise HarkenError(f"{name}: {error}") from None


def stretches(container: InputContainer, start: float, size: int) -> Iterator[Stretch]:
    """From `start` or a little earlier, in runs of about `size` samples, since a codec's own frames
    are too short to handle singly. Where the track has a gap, there is silence."""
    origin = _seek(container, start) if start > SEEK_PREROLL_SECONDS else None
    run: list[av.AudioFrame] = []
    began = now = 0.0 if origin is None else start
    form, damaged, is_flac = None, False, container.format.name == "flac"
    for frame in _frames(container):
        if frame is None:
            damaged = True
            continue
        origin = _origin(container, frame) if origin is None else origin
        gap = 0.0 if (time := frame.time) is None else time - origin - now
        if form is None and gap < 0:
            began = now = now + gap
        if gap > LONGEST_GAP_SECONDS:
            origin, gap = origin + gap, 0.0
        # PyAV passes over an error that follows a packet's first frame, but FLAC's times are exact.
        damaged |= is_flac and form is not None and gap > 1 / frame.sample_rate
        breaks = damaged or gap > (SHORTEST_GAP_SECONDS if form else 0)
        # Joined recordings and broadcasts change rate or channels in the middle.
        earlier, form = form, (frame.format.name, frame.layout.nb_channels, frame.sample_rate)
        if run and (breaks or form != earlier):
            yield _joined(run, began)
            began, run = now, []
        if breaks:
            count = max(round(gap * frame.sample_rate), 0)
            yield from _silence(count, *form[1:], now, damaged)
            began = now = now + count / frame.sample_rate
            damaged = False
        run.append(frame)
        now += frame.samples / frame.sample_rate
        if (now - began) * frame.sample_rate >= size:
            yield _joined(run, began)
            began, run = now, []
    if run:
        yield _joined(run, began)
    if damaged and form:
        yield from _silence(0, *form[1:], now, damaged)


def _frames(container: InputContainer) -> Iterator[av.AudioFrame | None]:
    """None is damage. It goes on past it, as players do, so that it costs no whole recording."""
    damage, decoded = None, False
    try:
        for packet in container.demux(track_of(container)):
            try:
                frames = packet.decode()
            except av.FFmpegError as error:  # Decoders have no one code for a bad packet.
                damage = error
                yield None
            else:
                decoded |= bool(frames)
                yield from frames
    except av.InvalidDataError as error:
        damage = error
        yield None
    if damage and not decoded:
        raise damage


def _origin(container: InputContainer, first: av.AudioFrame) -> float:
    """The track's own time at 0 s. Codecs drop a lead-in, so it is known only by decoding."""
    time = first.time or 0.0
    if container.streams.video and container.start_time is not None:
        picture = container.start_time / av.time_base
        if SHORTEST_GAP_SECONDS < time - picture <= LONGEST_GAP_SECONDS:
            return picture
    return time


def _seek(container: InputContainer, start: float) -> float:
    """Returns the origin."""
    first = next((frame for frame in _frames(container) if frame is not None), None)
    origin = 0.0 if first is None else _origin(container, first)
    with suppress(av.error.PermissionError):  # A bare -1, for a time that the file does not have.
        container.seek(int((origin + start - SEEK_PREROLL_SECONDS) * av.time_base))
    return origin


def _joined(frames: Sequence[av.AudioFrame], time: float) -> Stretch:
    samples, first = np.concatenate([frame.to_ndarray() for frame in frames], axis=1), frames[0]
    pcm = samples.T if first.format.is_planar else samples.reshape(-1, first.layout.nb_channels)
    return Stretch(pcm, first.sample_rate, time)


def _silence(count: int, channels: int, rate: int, time: float, damaged: bool) -> Iterator[Stretch]:
    for first in range(0, max(count, damaged), SILENCE_SAMPLES):
        pcm = np.zeros((min(count - first, SILENCE_SAMPLES), channels), np.float32)
        yield Stretch(pcm, rate, time + first / rate, damaged)
