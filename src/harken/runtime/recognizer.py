"""The one recognizer, for the Python API, the command line and evaluation."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

from harken.errors import HarkenError
from harken.runtime.backend import Backend
from harken.runtime.batches import batches
from harken.runtime.encoding import encode
from harken.runtime.methods import build_search
from harken.runtime.options import DecodingOptions
from harken.runtime.pieces import Piece, Pieces
from harken.runtime.plan import Plan
from harken.runtime.recordings import Audio, OnDecoded, decode_recordings
from harken.runtime.result import Result, Segment
from harken.runtime.segments import SegmentedSearch
from harken.runtime.stream import Draft, Stream
from harken.text.language import OTHER

if TYPE_CHECKING:
    from harken.search.hotwords import Hotwords, HotwordSource

__all__ = ["Audio", "Recognizer"]


class Recognizer:
    """Holds a model and settings, and no state, so any number of streams can share it."""

    def __init__(
        self, backend: Backend, options: DecodingOptions | None = None, final: Backend | None = None
    ) -> None:
        """`final` is the model that gives each segment's final text, if another one does."""
        self.options = (options or DecodingOptions()).over(backend.spec.decoding)
        self.backend = backend
        if self.options.chunk_ms and not backend.spec.encoder.streams:
            raise HarkenError(
                "this model is offline only: it needs each whole utterance, so leave out --chunk-ms"
            )
        if self.options.final_model and final is None:
            raise HarkenError("final_model is an option of harken.load, which loads that model")
        _check_language(backend, self.options.language)
        if self.options.written_form:
            _check_written_form(backend, self.options.language)
        backend.prepare("encoder")
        self._search = SegmentedSearch(build_search(backend, self.options))
        self.final = final and Recognizer(final, _final_options(self.options, backend, final))

    def open_stream(
        self, speaker: str | None = None, hotwords: "HotwordSource | Hotwords | None" = None
    ) -> Stream:
        """`speaker` matters only to a model that is normalised by speaker.

        `hotwords` are a file, phrases, or phrases with weights, in the place of the options' own.
        """
        if hotwords is None:
            return self._open(speaker, live=True)
        from harken.search.hotwords import Hotwords, compile_hotwords

        if isinstance(hotwords, Iterator):
            hotwords = list(hotwords)
        compiled = compile_hotwords(hotwords, self.backend.units)
        self._search.search.start(compiled)  # A search that cannot use them says so now.
        stream = self._open(speaker, compiled, live=True)
        if self.final and not isinstance(hotwords, Hotwords):  # Those are in this model's units.
            stream.final_hotwords = compile_hotwords(hotwords, self.final.backend.units)
        return stream

    def step(self, streams: Iterable[Stream]) -> bool:
        """Advance every stream that has a chunk ready, together. False if none had anything."""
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
            self._finish_drained(batch)
        progressed = self._finish_drained(pieces) or bool(ready)
        if progressed:
            self._deliver([draft for stream in streams for draft in stream.drafts()])
        return progressed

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
        self, speaker: str | None, hotwords: "Hotwords | None" = None, live: bool = False
    ) -> Stream:
        spec, options = self.backend.spec, self.options
        plan = Plan.of(spec, options, live)
        keeps_audio = self.final is not None or spec.encoder.pads
        pieces = Pieces(spec, plan, self._search, speaker, hotwords, keeps_audio)
        return Stream(pieces, self.backend.units, options)

    def _finish_drained(self, pieces: Sequence[Piece]) -> bool:
        drained = [p for p in pieces if p.ended and not p.finished and not p.input.frames]
        self._search.finish([piece.transcript for piece in drained])
        for piece in drained:
            piece.input.release()
            piece.finished = True
        return bool(drained)

    def _deliver(self, drafts: Sequence[Draft]) -> None:
        segments = [draft.segment for draft in drafts]
        if self.final and drafts:
            segments = self._revised(self.final, drafts)
        for draft, segment in zip(drafts, segments, strict=True):
            if segment.words:
                if self.options.written_form:
                    from harken.runtime.rewording import in_written_form

                    segment = in_written_form(segment)
                draft.stream.segments.append(segment)

    def _revised(self, final: "Recognizer", drafts: Sequence[Draft]) -> list[Segment]:
        from harken.runtime.rewording import with_final_text

        rate, segments = self.backend.spec.encoder.sample_rate, []
        opened = (
            ((audio, rate), final._open(stream.pieces.speaker, stream.final_hotwords))
            for stream, _, audio in drafts
        )
        for draft, result in zip(drafts, decode_recordings(opened, final.step), strict=True):
            if isinstance(result, HarkenError):
                raise result
            segments.append(with_final_text(draft.segment, result))
        return segments


def _languages(backend: Backend) -> tuple[str, ...]:
    return backend.spec.languages or (backend.units.normaliser.language,)


def _check_language(backend: Backend, language: str | None) -> None:
    known = _languages(backend)
    if language and language not in known and known != (OTHER,):
        raise HarkenError(
            f"--language: this model knows {', '.join(sorted(known))}, not {language}"
        )


def _check_written_form(backend: Backend, language: str | None) -> None:
    known = (language,) if language else _languages(backend)
    if not {"en", "zh", OTHER} & set(known):
        raise HarkenError(f"--written-form is for English and Chinese, not {known[0]}")


def _final_options(options: DecodingOptions, first: Backend, final: Backend) -> DecodingOptions:
    """The second model keeps its own search, and takes each segment whole."""
    shared = {"language", "hotwords", "hotword_weight", "n_best"}
    values = options.model_dump(include=shared, exclude_unset=True, exclude_none=True)
    # A short segment is too little to tell a language from.
    if len(spoken := _languages(first)) == 1 and spoken[0] in final.spec.languages:
        values.setdefault("language", spoken[0])
    whole = {"chunk_ms": 0, "vad": False, "endpoint_ms": 60_000, "written_form": False}
    return DecodingOptions.parse(values | whole, "decoding options")
