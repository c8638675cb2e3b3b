"""A stream's audio as pieces, which the encoder takes one by one with no memory of the last."""

from collections import deque

import numpy as np

from harken.audio import Samples
from harken.bundle import ModelSpec
from harken.runtime.encoding import Context, EncoderInput, full_context, quiet_cut, quietest_frame
from harken.runtime.gate import OpenGate, Passage, VoiceGate
from harken.runtime.plan import Plan
from harken.runtime.segments import Closed, SegmentedSearch
from harken.search.hotwords import Hotwords

PAUSE_QUIET_SECONDS = 0.2


class Piece:
    def __init__(self, start: int, owner: Pieces) -> None:
        self.start = start
        """In frames, from the start of the stream."""
        self._spec, self._context = owner.spec, owner.plan.context
        self.input = EncoderInput(owner.spec.encoder, owner.speaker)
        gate = owner.gate
        self.transcript = owner.search.start(
            owner.plan.endpoints,
            owner.hotwords,
            lambda frame: gate.voice_before(start + frame) - start,
        )
        self.cut = 0
        """The audio before this frame has gone to closed segments."""
        self._audio: deque[Samples] | None = deque() if owner.keeps_audio else None
        self.finished = self.is_retry = False

    @property
    def ended(self) -> bool:
        return self.input.ended

    @property
    def frames(self) -> float:
        return self.input.received / self._spec.encoder.stride

    @property
    def open_span(self) -> tuple[float, float]:
        """The frames of the open segment that have been searched."""
        state = self.transcript
        return self.cut, min(state.segment_start + state.segment_frames, self.frames)

    @property
    def audio(self) -> Samples:
        """From `cut` on, if it is kept."""
        return np.concatenate([np.zeros(0, np.float32), *(self._audio or ())])

    def append(self, samples: Samples, last: bool) -> None:
        self.input.append(samples)
        if self._audio is not None:
            self._audio.append(samples)
        if last:
            self.input.end()

    def next_context(self) -> Context | None:
        """How to encode the next chunk, if there is audio enough for one."""
        frames = self.input.frames
        context = self._context or full_context(self._spec, self.input.seen + frames)
        return context if frames >= (1 if self.ended else context.chunk) else None

    def take_audio(self, closed: Closed) -> tuple[float, Samples]:
        """The frame at which a segment's audio ends, and that audio if it is kept.

        An endpoint may lie inside the next word, which has given no token yet. So the cut is
        earlier, in the pause.
        """
        if not closed.at_endpoint:
            audio, self._audio = self.audio, None
            return self.frames, audio
        encoder, audio = self._spec.encoder, np.zeros(0, np.float32)
        last = min(closed.end, int(self.frames))
        tokens = closed.n_best[0].tokens
        spoken = closed.start + tokens[-1].frame + 1 if tokens else last - 1 / encoder.frame_seconds
        first = max(min(int(spoken), last), self.cut)
        cut = (first + last) // 2
        if self._audio is not None:
            span = slice(*((frame - self.cut) * encoder.stride for frame in (first, last)))
            packets, size = [audio], 0
            while size < span.stop:  # Not all of them: an hour may be waiting.
                packets.append(self._audio.popleft())
                size += len(packets[-1])
            audio = np.concatenate(packets)
            cut = first + quietest_frame(audio[span], encoder, PAUSE_QUIET_SECONDS)
            audio, rest = np.split(audio, [(cut - self.cut) * encoder.stride])
            self._audio.appendleft(rest.copy())
        self.cut = cut
        return cut, audio


class Pieces:
    """The pieces of one stream that are not done with, in order."""

    def __init__(
        self,
        spec: ModelSpec,
        plan: Plan,
        search: SegmentedSearch,
        speaker: str | None,
        hotwords: Hotwords | None,
        keeps_audio: bool,
    ) -> None:
        self.spec, self.plan, self.search = spec, plan, search
        self.speaker, self.hotwords, self.keeps_audio = speaker, hotwords, keeps_audio
        self.gate = VoiceGate(spec.encoder, plan.hold_seconds) if plan.gated else OpenGate()
        self.queue: deque[Piece] = deque()
        self._gathered: list[Samples] = []
        self.gathering = 0
        """The samples that wait for their piece to end."""

    def add(self, passage: Passage) -> None:
        start, samples, last = passage
        stride = self.spec.encoder.stride
        if self.plan.context is not None:
            if not self.queue or self.queue[-1].ended:
                self.queue.append(Piece(start // stride, self))
            self.queue[-1].append(samples, last)
            return
        self._gathered.append(samples)
        self.gathering += len(samples)
        limit = self.plan.piece_frames * stride
        if last or self.gathering > limit:
            rest = np.concatenate(self._gathered)
            first = (start + len(samples) - len(rest)) // stride
            while len(rest) > limit:
                frames = quiet_cut(rest[:limit], self.spec.encoder)
                self.queue.append(self._whole(first, rest[: frames * stride]))
                first, rest = first + frames, rest[frames * stride :]
            if last:
                self.queue.append(self._whole(first, rest))
            self._gathered, self.gathering = ([], 0) if last else ([rest], len(rest))

    def retry_in_halves(self) -> None:
        """Put two in the place of the first piece, whose audio must have been kept."""
        piece, encoder = self.queue.popleft(), self.spec.encoder
        audio, third = piece.audio, int(piece.frames) // 3
        middle = audio[third * encoder.stride : 2 * third * encoder.stride]
        cut = third + quietest_frame(middle, encoder)
        early, late = np.split(audio, [cut * encoder.stride])
        for half in self._whole(piece.start + cut, late), self._whole(piece.start, early):
            half.is_retry = True
            self.queue.appendleft(half)

    def _whole(self, start: int, samples: Samples) -> Piece:
        piece = Piece(start, self)
        piece.append(samples, last=True)
        return piece
