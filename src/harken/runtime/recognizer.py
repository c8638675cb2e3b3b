"""The one recognizer, for the Python API, the command line and evaluation."""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from numpy.typing import ArrayLike

from harken.audio import Clip
from harken.errors import HarkenError
from harken.runtime.backend import Backend
from harken.runtime.encoding import Context, encode
from harken.runtime.methods import build_search
from harken.runtime.options import LIVE_CHUNK_MS, DecodingOptions
from harken.runtime.result import Result
from harken.runtime.segments import SegmentedSearch
from harken.runtime.stream import Stream
from harken.text.language import OTHER

Audio = str | PathLike[str] | Clip | tuple[ArrayLike, int]
"""A file, a part of one, or samples and their rate."""

OPEN_FILES = 32
BLIND_SEGMENT_SECONDS = 60
# Larger batches fall out of the CPU's cache and gain nothing.
BATCH_FRAMES = 1024
# Rows that are shorter than this share of a batch's longest start another batch.
SIMILAR_LENGTH = 0.7


@dataclass
class _Job:
    stream: Stream
    blocks: Iterator[tuple[ArrayLike, int]]
    error: HarkenError | None = None

    @property
    def done(self) -> bool:
        return self.error is not None or self.stream.finished

    def feed(self) -> None:
        """Read just enough for the next step."""
        try:
            while not self.stream.ended and self.stream.next_context() is None:
                if (block := next(self.blocks, None)) is None:
                    self.stream.end()
                else:
                    self.stream.accept(*block)
        except HarkenError as error:
            self.error = error


class Recognizer:
    """Holds a model and settings, and no state, so any number of streams can share it."""

    def __init__(self, backend: Backend, options: DecodingOptions | None = None) -> None:
        self.options = (options or DecodingOptions()).over(backend.spec.decoding)
        self.backend = backend
        spec = backend.spec
        if self.options.chunk_ms and not spec.encoder.streams:
            raise HarkenError(
                "this model is offline only: it needs each whole utterance, so leave out --chunk-ms"
            )
        _check_language(backend, self.options.language)
        backend.prepare("encoder")
        search = build_search(backend, self.options)
        usual = spec.utterance_frames
        if not {"ctc", "joiner"} & set(spec.graphs):  # Nothing finds pauses, so cut seldom.
            usual = max(usual, round(BLIND_SEGMENT_SECONDS / spec.encoder.frame_seconds))
        self._search = SegmentedSearch(search, backend.units, usual, spec.encoder.frame_seconds)

    def open_stream(self, speaker: str | None = None) -> Stream:
        """`speaker` matters only to a model that is normalised by speaker."""
        return self._open(LIVE_CHUNK_MS if self.backend.spec.encoder.streams else 0, speaker)

    def step(self, streams: Iterable[Stream]) -> bool:
        """Advance every stream that has a chunk ready, together. False if none had anything."""
        streams = list(dict.fromkeys(streams))
        ready: dict[Context, list[Stream]] = {}
        for stream in streams:
            if stream.search is not self._search:
                raise HarkenError("a stream can only be stepped by the recognizer that opened it")
            if context := stream.next_context():
                ready.setdefault(context, []).append(stream)
        for context, group in ready.items():
            for batch in _batches(group, context):
                frames = encode(self.backend, [stream.input for stream in batch], context)
                transcripts = [stream.transcript for stream in batch]
                self._search.advance(transcripts, frames)
                if not self.backend.spec.encoder.streams:
                    self._search.end_pieces(transcripts, [stream.input.seen for stream in batch])
                self._finish_drained(batch)
        return self._finish_drained(streams) or bool(ready)

    def transcribe(
        self, audio: Audio | ArrayLike, sample_rate: int | None = None, speaker: str | None = None
    ) -> Result:
        """Transcribe a file, or samples and their rate, given as a pair or as two arguments."""
        source = audio if sample_rate is None else (audio, sample_rate)
        (result,) = self.transcribe_many([source], [speaker])  # type: ignore[list-item]
        if isinstance(result, HarkenError):
            raise result
        return result

    def transcribe_many(
        self, sources: Iterable[Audio], speakers: Iterable[str | None] = ()
    ) -> Iterator[Result | HarkenError]:
        """Decode in batches, and yield in order each one's result, or why it has none."""
        names = iter(speakers)
        jobs = (_Job(self._open(0, next(names, None)), _blocks(source)) for source in sources)
        queue: deque[_Job] = deque()
        active: list[_Job] = []
        while True:
            fresh = list(itertools.islice(jobs, OPEN_FILES - len(active)))
            queue += fresh
            active += fresh
            if not queue:
                return
            for job in active:
                job.feed()
            self.step(job.stream for job in active if not job.done)
            active = [job for job in active if not job.done]
            while queue and queue[0].done:
                job = queue.popleft()
                yield job.error or job.stream.result()

    def _open(self, default_chunk_ms: int, speaker: str | None) -> Stream:
        chunk_ms = default_chunk_ms if self.options.chunk_ms is None else self.options.chunk_ms
        frame_ms = 1000 * self.backend.spec.encoder.frame_seconds
        chunk, left = round(chunk_ms / frame_ms), round(self.options.left_context_ms / frame_ms)
        context = Context(max(chunk, 1), left) if chunk_ms else None
        return Stream(self.backend, self._search, context, speaker)

    def _finish_drained(self, streams: Sequence[Stream]) -> bool:
        drained = [s for s in streams if s.ended and not s.finished and not s.input.frames]
        self._search.finish([stream.transcript for stream in drained])
        for stream in drained:
            stream.input.release()
            stream.finished = True
        return bool(drained)


def _check_language(backend: Backend, language: str | None) -> None:
    known = backend.spec.languages or (backend.units.normaliser.language,)
    if language and language not in known and known != (OTHER,):
        raise HarkenError(
            f"--language: this model knows {', '.join(sorted(known))}, not {language}"
        )


def _batches(streams: Sequence[Stream], context: Context) -> Iterator[list[Stream]]:
    batch: list[Stream] = []
    longest = 0
    sized = [(min(stream.input.frames, context.chunk), stream) for stream in streams]
    for frames, stream in sorted(sized, key=lambda pair: -pair[0]):
        # Padding a short last chunk is cheaper than a call of its own.
        unlike = frames < SIMILAR_LENGTH * longest and longest - frames > 16
        if batch and (unlike or (len(batch) + 1) * longest > BATCH_FRAMES):
            yield batch
            batch = []
        longest = longest if batch else frames
        batch.append(stream)
    yield batch


def _blocks(source: Audio) -> Iterator[tuple[ArrayLike, int]]:
    if isinstance(source, str | PathLike):
        source = Clip(Path(source))
    if isinstance(source, Clip):
        yield from source.blocks()
    elif isinstance(source, tuple) and len(source) == 2:
        yield source
    else:
        raise HarkenError("audio must be a file's path, or samples together with their rate")
