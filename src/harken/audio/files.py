"""Audio and video files, parts of them, and pipes, as blocks of samples."""

import logging
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from io import BufferedReader
from pathlib import Path
from types import SimpleNamespace
from typing import BinaryIO, NamedTuple, cast

import av
import numpy as np
from av.container import InputContainer

from harken.audio.decoding import Pcm, Stretch, blaming, open_media, stretches, track_of
from harken.audio.samples import MAX_CHANNELS, Resampler, Samples, as_samples
from harken.audio.span import FileSpan
from harken.errors import HarkenError

logger = logging.getLogger(__name__)

Block = tuple[Samples, int]
"""Some samples and their rate."""
OnDamage = Callable[[float], object]
"""Takes the seconds of silence that stand for a damaged stretch."""

FILE_BLOCK_SAMPLES, CLIP_BLOCK_SAMPLES = 1 << 16, 1 << 13
PCM16_WAV_HEADER = re.compile(
    rb"RIFF.{4}WAVEfmt .{4}\x01\x00(?P<channels>..)(?P<rate>.{4}).{6}\x10\x00.*?data.{4}", re.DOTALL
)


class AudioInfo(NamedTuple):
    sample_rate: int
    channels: int
    seconds: float


@dataclass(frozen=True, slots=True)
class Clip:
    """A file, or the part of it from `start` to `end` seconds. Channels count from 0."""

    path: Path
    start: float = 0.0
    end: float | None = None
    channel: int | None = None
    span: tuple[int, int] | None = None
    """The offset and size in bytes of the audio, where `path` is a tar file."""

    def blocks(self) -> Iterator[Block]:
        """Decode piece by piece, so that memory does not grow with the file."""
        return self._converted(lambda pcm: _mono(pcm, self.channel), _warning_once(self.path))

    def channel_blocks(self, on_damage: OnDamage) -> Iterator[Block]:
        """Like `blocks`, but shaped (time, channels), with every channel whatever `channel` is."""
        return self._converted(lambda pcm: np.stack(list(map(as_samples, pcm.T))).T, on_damage)

    def read(self, sample_rate: int) -> Samples:
        resampler = Resampler(sample_rate)
        pieces = [resampler.push(*block) for block in self.blocks()]
        return np.concatenate([*pieces, resampler.flush()])

    def info(self) -> AudioInfo:
        """The file's rate and channels and the clip's duration, from the header if there is one."""
        with self._open() as container:
            codec, whole = track_of(container).cctx, container.duration
            rate, channels = codec.sample_rate, codec.channels
        if whole is None:
            seconds = sum(len(samples) / rate for samples, rate in self.blocks())
        else:
            end = np.inf if self.end is None else self.end
            seconds = max(min(whole / av.time_base, end) - self.start, 0.0)
        return AudioInfo(rate, channels, seconds)

    def seconds(self) -> float:
        return self.info().seconds

    def track(self) -> tuple[int, int]:
        """Which of the file's audio tracks is decoded, from 0, and how many it has."""
        with self._open() as container:
            indices = [track.index for track in container.streams.audio]
            return indices.index(track_of(container).index), len(indices)

    def _converted(self, convert: Callable[[Pcm], Samples], on_damage: OnDamage) -> Iterator[Block]:
        size = FILE_BLOCK_SAMPLES if self.end is None else CLIP_BLOCK_SAMPLES
        with self._open() as container:
            whole = stretches(container, self.start, size)
            for pcm, rate in _between(whole, self.start, self.end, on_damage):
                yield convert(pcm), rate

    @contextmanager
    def _open(self) -> Iterator[InputContainer]:
        # FFmpeg gets an open file, so that it never takes a name for an address.
        with blaming(self.path), self.path.open("rb") as file:
            if not file.seekable():
                raise HarkenError("it is a pipe; save it as a file, or give - and pipe it in")
            if not file.peek() or (self.span and not self.span[1]):
                raise HarkenError("the file is empty")
            source = file if self.span is None else cast(BinaryIO, FileSpan(file, *self.span))
            is_wav = source.read(12)[8:] == b"WAVE"
            source.seek(0)
            # Searching a WAV file's packets for another codec takes longer than decoding them.
            options = {"max_probe_packets": "1"} if is_wav else {}
            with open_media(source, None, options) as container:
                channels = track_of(container).cctx.channels
                if self.channel is None and channels > MAX_CHANNELS:
                    raise HarkenError(
                        f"it has {channels} channels; at most {MAX_CHANNELS} are mixed"
                    )
                if (self.channel or 0) >= max(channels, 1):
                    raise HarkenError(f"it has no channel {self.channel}; channels count from 0")
                yield container


def read_pipe(pipe: BufferedReader, raw_rate: int | None = None) -> Iterator[Block]:
    """Decode audio as it arrives: any container, or bare mono int16 samples at `raw_rate`."""
    # By default FFmpeg reads seconds ahead to learn what the header has already told it.
    options = {"probesize": "32", "analyzeduration": "1", "max_probe_packets": "1"}
    with blaming("standard input"):
        # It also searches the first 64 KiB of 16-bit WAV for S/PDIF, which live is 2 s of waiting.
        if raw_rate is None and (header := PCM16_WAV_HEADER.match(pipe.peek())):
            pipe.read(header.end())
            channels, raw_rate = (int.from_bytes(field, "little") for field in header.groups())
            options["ch_layout"] = f"{channels}c"
        if raw_rate is not None:
            options["sample_rate"] = str(raw_rate)
        elif pipe.peek()[8:12] == b"WAVE":  # Its length is not yet known.
            options |= {"max_size": "1024", "ignore_length": "1"}
        # `read1` returns what has arrived, where `read` would wait for a full buffer.
        source = cast(BinaryIO, SimpleNamespace(read=pipe.read1))
        with open_media(source, None if raw_rate is None else "s16le", options) as container:
            frames = stretches(container, 0, size=0)
            for pcm, rate in _between(frames, 0, None, _warning_once("standard input")):
                yield _mono(pcm), rate


def _between(
    whole: Iterable[Stretch], start: float, end: float | None, on_damage: OnDamage
) -> Iterator[tuple[Pcm, int]]:
    reached = start == 0
    for pcm, rate, time, damaged in whole:
        first = round((start - time) * rate)
        last = len(pcm) + 1 if end is None else max(round((end - time) * rate), 0)
        part = pcm[max(first, 0) : last]
        if damaged and first <= len(pcm):
            on_damage(len(part) / rate)
        if max(first, 0) < len(pcm):
            reached = True
            yield part, rate
        if last <= len(pcm):
            return
    if not reached:
        raise HarkenError(f"the audio ends before {start:g} s, where it should start")


def _warning_once(name: object) -> OnDamage:
    warn = cache(lambda: logger.warning("%s: part of it is damaged, and was left out", name))
    return lambda seconds: warn()


def _mono(pcm: Pcm, channel: int | None = None) -> Samples:
    mixed = channel is None or channel >= pcm.shape[1]  # A joined part may have fewer.
    return as_samples(pcm if mixed else pcm[:, channel])
