"""The one recognizer, for the Python API, the command line, evaluation and the server."""

from collections.abc import Iterable, Iterator, Sequence

from numpy.typing import ArrayLike

from harken.errors import HarkenError
from harken.runtime.backend import Backend
from harken.runtime.batches import batches
from harken.runtime.checks import check_chunks, check_language, check_written_form, final_options
from harken.runtime.encoding import encode
from harken.runtime.methods import build_search, methods_of
from harken.runtime.options import DecodingOptions
from harken.runtime.pieces import Piece, Pieces
from harken.runtime.plan import Plan
from harken.runtime.recordings import Audio, OnDecoded, decode_recordings
from harken.runtime.result import Result, Segment
from harken.runtime.segments import SegmentedSearch
from harken.runtime.stream import Draft, Stream
from harken.search.hotwords import Hotwords, HotwordSource, compile_hotwords

__all__ = ["Audio", "Recognizer"]


class Recognizer:
    """Holds a model and settings, and no state, so any number of streams can share it."""

    def __init__(
        self, backend: Backend, options: DecodingOptions | None = None, final: Backend | None = None
    ) -> None:
        """`final` is the model that gives each segment's final text, if another one does."""
        self._given = options or DecodingOptions()
        self.options = self._given.over(backend.spec.decoding)
        self.backend = backend
        check_chunks(backend, self.options.chunk_ms)
        if self.options.final_model and final is None:
            raise HarkenError("final_model is an option of harken.load, which loads that model")
        check_language(backend, self.options.language)
        if self.options.written_form:
            check_written_form(backend, self.options.language)
        backend.prepare("encoder")
        self._search = SegmentedSearch(build_search(backend, self.options))
        self.method = self.options.method or methods_of(backend.spec.graphs)[0]
        self.final = final and Recognizer(final, final_options(self.options, backend, final))

    def with_options(self, **changes: object) -> Recognizer:
        """Another recognizer, which shares this one's weights."""
        given = self._given.model_dump(exclude_unset=True) | changes
        options = DecodingOptions.parse(given, "decoding options")
        return Recognizer(self.backend, options, self.final.backend if self.final else None)

    def open_stream(
        self,
        speaker: str | None = None,
        hotwords: HotwordSource | Hotwords | None = None,
        *,
        chunk_ms: int | None = None,
        n_best: int | None = None,
        live: bool = True,
    ) -> Stream:
        """`speaker` matters only to a model that is normalised by speaker.

        `hotwords` are a file, phrases, or phrases with weights, in the place of the options' own.
        So are `chunk_ms` and `n_best`. A stream that is not `live` is cut as a file is.
        """
        check_chunks(self.backend, chunk_ms)
        if hotwords is None:
            return self._open(speaker, None, live, chunk_ms, n_best)
        if isinstance(hotwords, Iterator):
            hotwords = list(hotwords)
        compiled = compile_hotwords(hotwords, self.backend.units)
        self._search.search.start(compiled)  # A search that cannot use them says so now.
        stream = self._open(speaker, compiled, live, chunk_ms, n_best)
        if self.final and not isinstance(hotwords, Hotwords):  # Those are in this model's units.
            stream.final_hotwords = compile_hotwords(hotwords, self.final.backend.units)
            if stream.final_hotwords and self.final.method.endswith("greedy"):
                raise HarkenError("hotwords need a beam search, and the final model's is greedy")
        return stream

    def step(self, streams: Iterable[Stream], drafts: list[Draft] | None = None) -> bool:
        """Advance every stream that has a chunk ready, together. False if none had anything.

        Given a list, it leaves closed segments there for `deliver`, and waits for no final model.
        """
        streams = list(dict.fromkeys(streams))
        pieces: list[Piece] = []
        for stream in streams:
            if stream.pieces.search is not self._search:
                raise HarkenError("a stream can only be stepped by the recognizer that opened it")
            for piece in stream.active_pieces():
                if piece.ended and not piece.input.seen and not stream.has_voice(piece):
                    piece.input.release()
                pieces.append(piece)
        ready = batches(pieces, self.backend.spec.encoder.pads)
        for context, batch in ready:
            frames = encode(self.backend, [piece.input for piece in batch], context)
            self._search.advance([piece.transcript for piece in batch], frames)
            for piece in batch:
                piece.input.restart(piece.transcript.segment_frames)
            self._finish_drained(batch)
        progressed = self._finish_drained(pieces) or bool(ready)
        closed = [draft for stream in streams for draft in stream.drafts()] if progressed else []
        if drafts is None:
            self.deliver(closed)
        else:
            drafts += closed
        return progressed

    def deliver(self, drafts: Sequence[Draft]) -> None:
        """Give closed segments their final text, and hand them to their streams."""
        segments = [draft.segment for draft in drafts]
        if self.final and drafts:
            segments = self._revised(self.final, drafts)
        for draft, segment in zip(drafts, segments, strict=True):
            if segment.words:
                if self.options.written_form:
                    from harken.runtime.rewording import in_written_form

                    segment = in_written_form(segment)
                draft.stream.segments.append(segment)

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
        self,
        sources: Iterable[Audio],
        speakers: Iterable[str | None] = (),
        on_decoded: OnDecoded | None = None,
    ) -> Iterator[Result | HarkenError]:
        """Decode in batches, and yield in order each one's result, or why it has none."""
        names = iter(speakers)
        opened = ((source, self._open(next(names, None))) for source in sources)
        return decode_recordings(opened, self.step, on_decoded)

    def _open(
        self,
        speaker: str | None,
        hotwords: Hotwords | None = None,
        live: bool = False,
        chunk_ms: int | None = None,
        n_best: int | None = None,
    ) -> Stream:
        spec, options = self.backend.spec, self.options
        plan = Plan.of(spec, options, live, chunk_ms)
        keeps_audio = self.final is not None or spec.encoder.pads
        pieces = Pieces(spec, plan, self._search, speaker, hotwords, keeps_audio)
        return Stream(pieces, self.backend.units, n_best or options.n_best)

    def _finish_drained(self, pieces: Sequence[Piece]) -> bool:
        drained = [p for p in pieces if p.ended and not p.finished and not p.input.frames]
        self._search.finish([piece.transcript for piece in drained])
        for piece in drained:
            piece.input.release()
            piece.finished = True
        return bool(drained)

    def _revised(self, final: Recognizer, drafts: Sequence[Draft]) -> list[Segment]:
        from harken.runtime.rewording import with_final_text

        rate, segments = self.backend.spec.encoder.sample_rate, []
        opened = (
            ((audio, rate), final._open(own.pieces.speaker, own.final_hotwords, n_best=own.n_best))
            for own, _, audio in drafts
        )
        for draft, result in zip(drafts, decode_recordings(opened, final.step), strict=True):
            if isinstance(result, HarkenError):
                raise result
            segments.append(with_final_text(draft.segment, result))
        return segments
