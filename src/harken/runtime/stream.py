"""One recording or live connection. All that changes while decoding is in here."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from harken.audio import Resampler, Samples, as_samples
from harken.audio.voice import SURE
from harken.errors import HarkenError
from harken.runtime.inventions import SpeechJudge, without_loops
from harken.runtime.pieces import Piece, Pieces
from harken.runtime.result import Alternative, Result, Segment
from harken.runtime.words import words_of
from harken.search.base import Hypothesis, Token
from harken.search.hotwords import Hotwords
from harken.text.units import Units

# Of one stream, in one step. More would keep the other streams waiting.
PIECES_A_STEP = 8
BLOCK_SAMPLES = 1 << 16
LEAST_RETRY_SECONDS = 4


class Draft(NamedTuple):
    """A closed segment, which may still get a second model's text and the written form."""

    stream: Stream
    segment: Segment
    audio: Samples


class Stream:
    """Made by `Recognizer.open_stream`, and advanced by `Recognizer.step`."""

    def __init__(self, pieces: Pieces, units: Units, n_best: int) -> None:
        self._spec, self._units, self.n_best = pieces.spec.encoder, units, n_best
        self._resampler = Resampler(self._spec.sample_rate)
        self._gate = pieces.gate
        self._judge = SpeechJudge(whisper=units.kind == "bytes")
        self._received = 0
        self._unheard: list[Samples] = []
        """Packets that the gate has not had yet."""
        self.pieces = pieces
        self.segments: list[Segment] = []
        """The final ones that have not been taken."""
        self.final_hotwords: Hotwords | None = None
        self.ended = False

    @property
    def finished(self) -> bool:
        return self.ended and not self.pieces.queue

    @property
    def duration(self) -> float:
        return self._received / self._spec.sample_rate

    @property
    def backlog(self) -> float:
        """Seconds of accepted audio that wait for the encoder."""
        frames = sum(piece.input.frames for piece in self.pieces.queue)
        samples = self.pieces.gathering + sum(map(len, self._unheard))
        return (frames * self._spec.stride + samples) / self._spec.sample_rate

    @property
    def open_seconds(self) -> float:
        """Of the audio that the voice gate has let through, what is in no closed segment yet."""
        frames = sum(piece.frames - piece.cut for piece in self.pieces.queue)
        return (frames * self._spec.stride + self.pieces.gathering) / self._spec.sample_rate

    @property
    def ready(self) -> bool:
        """A step would advance it."""
        return any(piece.ended or piece.next_context() for piece in self.active_pieces())

    @property
    def next_chunk_end(self) -> float | None:
        """The duration at which the chunk that is being filled is full, if there is one."""
        queue, context = self.pieces.queue, self.pieces.plan.context
        if context is None or not queue or queue[0].ended:
            return None
        start = queue[0].start * self._spec.stride + queue[0].input.used
        return (start + self._spec.samples_for(context.chunk)) / self._spec.sample_rate

    def accept(self, samples: ArrayLike, sample_rate: int) -> None:
        """Take a packet of any size: floats with full scale at 1.0, or int16."""
        if self.ended:
            raise HarkenError("this stream has ended; open another for more audio")
        self._push(self._resampler.push(as_samples(samples), sample_rate))

    def end(self) -> None:
        """There is no more audio. Step until nothing is ready to get the final result."""
        if not self.ended:
            self.ended = True
            self._push(self._resampler.flush())
            for passage in self._gate.end():
                self.pieces.add(passage)

    def take_segments(self) -> list[Segment]:
        """The segments that became final since the last call. The stream forgets them."""
        taken, self.segments = self.segments, []
        return taken

    def partial(self) -> Segment | None:
        """The open segment, if it has words. Later audio may change them."""
        if not self.pieces.queue:
            return None
        piece = self.pieces.queue[0]
        state = piece.transcript
        n_best = [Hypothesis(state.partial, 0.0)]
        segment = self._segment(piece, state.segment_start, piece.open_span, n_best, final=False)
        voice = self._gate.voice(*segment.span)
        return segment if segment.words and self._judge.is_speech(segment.words, voice) else None

    def partial_text(self) -> str:
        """The open segment's text. In clear speech, this spares the work of timing its words."""
        if not self.pieces.queue or not (piece := self.pieces.queue[0]).transcript.partial:
            return ""
        if self._gate.voice(*self._seconds(piece, piece.open_span)).certainty >= SURE:
            return self._spelt(piece.transcript.partial)
        return partial.text if (partial := self.partial()) else ""

    def result(self) -> Result:
        """The text so far, less what was taken. It is final once ended and drained."""
        return Result(
            [*self.segments, *filter(None, [self.partial()])], self.duration, self.finished
        )

    def active_pieces(self) -> list[Piece]:
        return list(islice(self.pieces.queue, PIECES_A_STEP))

    def has_voice(self, piece: Piece) -> bool:
        """A cut at the length limit can leave a last piece that holds only the pause."""
        ends = (piece.start, piece.start + piece.frames)
        return self._gate.voice(*(frame * self._spec.frame_seconds for frame in ends)).certainty > 0

    def drafts(self) -> Iterator[Draft]:
        """What the search has closed, in order, as far as no earlier piece is still open."""
        while self.pieces.queue:
            piece = self.pieces.queue[0]
            closed_ones, piece.transcript.closed = piece.transcript.closed, []
            if self._spec.pads and closed_ones:  # Whisper, whose pieces are one segment each.
                best, *others = closed_ones[0].n_best
                tokens = without_loops(best.tokens, self._spec.frame_seconds)
                long = piece.frames * self._spec.frame_seconds >= LEAST_RETRY_SECONDS
                if len(tokens) < len(best.tokens) and long and not piece.is_retry:
                    self.pieces.retry_in_halves()  # A loop takes the place of all that follows.
                    return
                closed_ones[0].n_best[:] = [best._replace(tokens=tokens), *others]
            for closed in closed_ones:
                first = piece.cut
                last, audio = piece.take_audio(closed)
                segment = self._segment(piece, closed.start, (first, last), closed.n_best, True)
                words, voice = segment.words, self._gate.voice(*segment.span)
                # A second model may make something of speech in which the first found no word.
                if (words or not closed.start) and self._judge.is_speech(words, voice):
                    self._judge.remember(words, voice)
                    yield Draft(self, segment, audio)
                self._gate.forget(segment.span[1])
            if not piece.finished:
                return
            self.pieces.queue.popleft()

    def _push(self, samples: Samples) -> None:
        """Packets gather while they can neither fill a chunk nor shut the gate, which is slow."""
        self._received += len(samples)
        self._unheard.append(samples)
        stays_open = self._received < (self._gate.open_until or 0) and not self.ended
        if stays_open and self.duration < (self.next_chunk_end or 0):
            return
        samples, self._unheard = np.concatenate(self._unheard), []
        for first in range(0, len(samples), BLOCK_SAMPLES):
            for passage in self._gate.push(samples[first : first + BLOCK_SAMPLES]):
                self.pieces.add(passage)

    def _segment(
        self,
        piece: Piece,
        first_frame: int,
        span: tuple[float, float],
        n_best: Sequence[Hypothesis],
        final: bool,
    ) -> Segment:
        """Frames count from the start of the piece."""
        frame_seconds, offset = self._spec.frame_seconds, piece.start + first_frame
        start, end = self._seconds(piece, span)
        tokens = [token._replace(frame=token.frame + offset) for token in n_best[0].tokens]
        if self._spec.pads:  # The decoder sees frames of padding too.
            last = piece.start + piece.input.seen - 1
            tokens = [token._replace(frame=min(token.frame, last)) for token in tokens]
        words = words_of(tokens, self._units, frame_seconds, end, start)
        text = self._spelt(tokens)
        scores = {text: float(n_best[0].score)} if final else {}
        for hypothesis in n_best[1:]:
            if len(scores) < self.n_best:  # Different units can spell the same text.
                scores.setdefault(self._spelt(hypothesis.tokens), float(hypothesis.score))
        times = (words[0].start, words[-1].end) if words else (start, end)
        alternatives = list(map(Alternative._make, scores.items()))
        return Segment(*times, text, words, final, alternatives, (start, end), tokens)

    def _seconds(self, piece: Piece, frames: Sequence[float]) -> list[float]:
        return [round((piece.start + frame) * self._spec.frame_seconds, 6) for frame in frames]

    def _spelt(self, tokens: Sequence[Token]) -> str:
        return self._units.decode(token.unit for token in tokens)
