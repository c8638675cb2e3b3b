"""Decoding audio and video files, and pipes, with FFmpeg's libraries."""

import logging
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from io import BufferedReader
from itertools import groupby
from pathlib import Path
from types import SimpleNamespace
from typing import Any, BinaryIO, NamedTuple, cast

import av
import numpy as np
from av.container import InputContainer
from numpy.typing import NDArray

from harken.audio.samples import Resampler, Samples, as_samples, check_sample_rate
from harken.audio.span import FileSpan
from harken.errors import HarkenError

logger = logging.getLogger(__name__)

Block = tuple[Samples, int]
"""Some samples and their rate."""
Pcm = NDArray[Any]
"""Shaped (time, channels), in the decoder's own sample type."""

# With no protocol allowed, a playlist that poses as audio can open no file or address.
MEDIA_ONLY = {"protocol_whitelist": "none"}
# Lossy decoders need some earlier packets before their output is right.
SEEK_PREROLL_SECONDS = 0.5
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
        return self._converted(lambda pcm: _mono(pcm, self.channel))

    def channel_blocks(self) -> Iterator[Block]:
        """Like `blocks`, but shaped (time, channels), with every channel whatever `channel` is."""
        return self._converted(lambda pcm: np.stack([as_samples(side) for side in pcm.T]).T)

    def read(self, sample_rate: int) -> Samples:
        resampler = Resampler(sample_rate)
        pieces = [resampler.push(*block) for block in self.blocks()]
        return np.concatenate([*pieces, resampler.flush()])

    def info(self) -> AudioInfo:
        """The file's rate and channels and the clip's duration, from the header if there is one."""
        with self._open() as container:
            codec, whole = container.streams.audio[0].cctx, container.duration
            rate, channels = codec.sample_rate, codec.channels
        if whole is None:
            seconds = sum(len(samples) / rate for samples, rate in self.blocks())
        else:
            end = np.inf if self.end is None else self.end
            seconds = max(min(whole / av.time_base, end) - self.start, 0.0)
        return AudioInfo(rate, channels, seconds)

    def seconds(self) -> float:
        return self.info().seconds

    def _converted(self, convert: Callable[[Pcm], Samples]) -> Iterator[Block]:
        with self._open() as container:
            origin = None
            if self.start > SEEK_PREROLL_SECONDS:
                # Codecs drop a lead-in, so the first sample's time is known only by decoding it.
                origin = next((frame.time for frame in _decoded(container, self.path)), 0.0) or 0.0
                container.seek(int((origin + self.start - SEEK_PREROLL_SECONDS) * av.time_base))
            now, reached = None, self.start == 0
            size = FILE_BLOCK_SAMPLES if self.end is None else CLIP_BLOCK_SAMPLES
            for frames in _joined(_decoded(container, self.path), size):
                if now is None:
                    now = 0.0 if origin is None else (frames[0].time or 0) - origin
                pcm, rate = _pcm(frames), frames[0].sample_rate
                first = max(round((self.start - now) * rate), 0)
                last = None if self.end is None else max(round((self.end - now) * rate), 0)
                if first < len(pcm):
                    reached = True
                    yield convert(pcm[first:last]), rate
                if last is not None and last <= len(pcm):
                    return
                now += len(pcm) / rate
            if not reached:
                raise HarkenError(f"the audio ends before {self.start:g} s, where it should start")

    @contextmanager
    def _open(self) -> Iterator[InputContainer]:
        # FFmpeg gets an open file, so that it never takes a name for an address.
        with _blaming(self.path), self.path.open("rb") as file:
            if not file.peek() or (self.span and not self.span[1]):
                raise HarkenError("the file is empty")
            source = file if self.span is None else cast(BinaryIO, FileSpan(file, *self.span))
            is_wav = source.read(12)[8:] == b"WAVE"
            source.seek(0)
            # Searching a WAV file's packets for another codec takes longer than decoding them.
            options = {"max_probe_packets": "1"} if is_wav else {}
            with _open_media(source, None, options) as container:
                if (self.channel or 0) >= max(container.streams.audio[0].cctx.channels, 1):
                    raise HarkenError(f"it has no channel {self.channel}; channels count from 0")
                yield container


def read_pipe(pipe: BufferedReader, raw_rate: int | None = None) -> Iterator[Block]:
    """Decode audio as it arrives: any container, or bare mono int16 samples at `raw_rate`."""
    # By default FFmpeg reads seconds ahead to learn what the header has already told it.
    options = {"probesize": "32", "analyzeduration": "1", "max_probe_packets": "1"}
    with _blaming("standard input"):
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
        with _open_media(source, None if raw_rate is None else "s16le", options) as container:
            for frame in _decoded(container, "standard input"):
                yield _mono(_pcm([frame])), frame.sample_rate


@contextmanager
def _open_media(
    file: BinaryIO, format_name: str | None = None, options: dict[str, str] | None = None
) -> Iterator[InputContainer]:
    options = MEDIA_ONLY | (options or {})
    with av.open(file, "r", format_name, container_options=options) as container:
        if not container.streams.audio:
            raise HarkenError("it has no audio track")
        if rate := container.streams.audio[0].cctx.sample_rate:
            check_sample_rate(rate)
        yield container


@contextmanager
def _blaming(name: object) -> Iterator[None]:
    try:
        yield
    except av.FFmpegError as error:
        raise HarkenError(f"{name}: cannot be decoded as audio ({error.strerror})") from None
    except OSError as error:
        raise HarkenError(f"{name}: {error.strerror}") from None
    except HarkenError as error:
        raise HarkenError(f"{name}: {error}") from None


def _decoded(container: InputContainer, name: object) -> Iterator[av.AudioFrame]:
    """Goes on past damaged packets, as players do, so that one does not cost a whole recording."""
    damage, decoded = None, False
    for packet in container.demux(audio=0):
        try:
            frames = packet.decode()
        except av.InvalidDataError as error:
            damage = error
        else:
            decoded |= bool(frames)
            yield from frames
    if damage and not decoded:
        raise damage
    if damage:
        logger.warning("%s: part of it is damaged, and was left out", name)


def _joined(frames: Iterable[av.AudioFrame], size: int) -> Iterator[list[av.AudioFrame]]:
    """Runs of about `size` samples, since a codec's own frames are too short to handle singly."""
    # Joined recordings and broadcasts change rate or channels in the middle.
    for _, alike in groupby(frames, lambda f: (f.format.name, f.layout.nb_channels, f.sample_rate)):
        run, count = [], 0
        for frame in alike:
            run.append(frame)
            if (count := count + frame.samples) >= size:
                yield run
                run, count = [], 0
        if run:
            yield run


def _pcm(frames: Sequence[av.AudioFrame]) -> Pcm:
    samples = np.concatenate([frame.to_ndarray() for frame in frames], axis=1)
    channels = frames[0].layout.nb_channels
    return samples.T if frames[0].format.is_planar else samples.reshape(-1, channels)


def _mono(pcm: Pcm, channel: int | None = None) -> Samples:
    mixed = channel is None or channel >= pcm.shape[1]  # A joined part may have fewer.
    return as_samples(pcm if mixed else pcm[:, channel])
