"""Cuts a long stream into segments at pauses, so that search time and memory stay flat."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from harken.search.base import Floats, Search, Token
from harken.text.scripts import needs_space
from harken.text.units import Units

# Ends are looked for at fixed frames, so that they do not depend on how the audio arrived.
CHECK_SECONDS = 0.32
# The pause that ends a segment, once that is one, two, three and four times the longest utterance
# that the model was trained on. Only the last can cut through a unit.
PAUSE_SECONDS = (0.64, 0.24, 0.08, 0.0)


@dataclass
class Transcript:
    """One stream's text: final tokens, then a search over the open segment."""

    search_state: Any
    tokens: list[Token] = field(default_factory=list)
    text: str = ""
    segment_start: int = 0
    segment_frames: int = 0


class SegmentedSearch:
    def __init__(
        self, search: Search[Any], units: Units, utterance_frames: int, frame_seconds: float
    ) -> None:
        self._search, self._units = search, units
        self._check = max(round(CHECK_SECONDS / frame_seconds), 1)
        self._usual = -(-utterance_frames // self._check) * self._check
        self._pauses = [math.ceil(seconds / frame_seconds) for seconds in PAUSE_SECONDS]

    def start(self) -> Transcript:
        return Transcript(self._search.start())

    def advance(self, states: Sequence[Transcript], frames: Sequence[Floats]) -> None:
        waiting = list(zip(states, frames, strict=True))
        while waiting := [(state, rest) for state, rest in waiting if len(rest)]:
            self._close([state for state, _ in waiting if self._has_ended(state)])
            pieces = [rest[: self._frames_to_check(state)] for state, rest in waiting]
            self._search.advance([state.search_state for state, _ in waiting], pieces)
            for index, ((state, rest), piece) in enumerate(zip(waiting, pieces, strict=True)):
                state.segment_frames += len(piece)
                waiting[index] = state, rest[len(piece) :]

    def so_far(self, state: Transcript) -> tuple[list[Token], str]:
        return self._joined(state, self._search.partial(state.search_state))

    def finish(self, states: Sequence[Transcript]) -> None:
        self._close([state for state in states if state.segment_frames])

    def end_pieces(self, states: Sequence[Transcript], ends: Sequence[int]) -> None:
        """Close each one's segment, where its encoder has ended a piece: at that frame."""
        closed = [len(state.tokens) for state in states]
        self.finish(states)
        for state, first, end in zip(states, closed, ends, strict=True):
            state.segment_start = end  # The search may have had frames of padding too.
            newest = state.tokens[first:]
            state.tokens[first:] = [t._replace(frame=min(t.frame, end - 1)) for t in newest]

    def _frames_to_check(self, state: Transcript) -> int:
        frames = state.segment_frames
        return max(self._usual - frames, self._check - frames % self._check)

    def _has_ended(self, state: Transcript) -> bool:
        frames = state.segment_frames
        if frames < self._usual or frames % self._check:
            return False
        tokens = self._search.partial(state.search_state)
        pause = frames - 1 - tokens[-1].frame if tokens else frames
        return pause >= self._pauses[frames // self._usual - 1]

    def _close(self, states: Sequence[Transcript]) -> None:
        if states:
            finals = self._search.finish([state.search_state for state in states])
            for state, n_best in zip(states, finals, strict=True):
                state.tokens, state.text = self._joined(state, n_best[0].tokens)
                state.segment_start += state.segment_frames
                state.segment_frames, state.search_state = 0, self._search.start()

    def _joined(self, state: Transcript, segment: list[Token]) -> tuple[list[Token], str]:
        """The closed segments and one more. However old the stream, only that one is spelt."""
        tokens = [Token(unit, frame + state.segment_start, p) for unit, frame, p in segment]
        text = self._units.decode(token.unit for token in tokens)
        if state.text and text and needs_space(state.text, text):
            text = f" {text}"
            if (space := self._units.space) is not None:
                tokens.insert(0, Token(space, tokens[0].frame, 1.0))
        return state.tokens + tokens, state.text + text
