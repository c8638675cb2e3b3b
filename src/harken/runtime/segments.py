"""Ends a search at each endpoint and starts another, so that time and memory stay flat."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from harken.search.base import Floats, Hypothesis, Search, Token
from harken.search.hotwords import Hotwords


class Endpoints(NamedTuple):
    """The rule that ends a segment. Lengths are in frames, and can be infinite."""

    pause: float
    longest: float
    shrinking_pause: float
    """Enough at half the longest. It shrinks to nothing, so that few cuts go through a word."""

    def due(self, last_token: int, last_voice: int) -> float:
        """The length at which a segment ends, unless more is heard after these frames."""
        spoken, slack = last_token + 1, 2 * self.shrinking_pause
        shrunk = max((spoken + slack) / (1 + slack / self.longest), self.longest / 2)
        return min(max(spoken, last_voice) + self.pause, shrunk, self.longest)


class Closed(NamedTuple):
    start: int
    """In the frames of the whole transcript, as `end` is. Its tokens count from here."""
    end: int
    n_best: list[Hypothesis]
    at_endpoint: bool
    """If not, the audio ended it."""


@dataclass
class Transcript:
    """The search over a run of frames: closed segments, for the caller to take, and an open one."""

    endpoints: Endpoints | None
    hotwords: Hotwords | None
    voice_before: Callable[[int], int]
    """The last frame before the given one in which the detector heard speech."""
    search_state: Any
    closed: list[Closed] = field(default_factory=list)
    partial: list[Token] = field(default_factory=list)
    segment_start: int = 0
    segment_frames: int = 0
    last_voice: int = 0

    @property
    def due(self) -> float:
        if self.endpoints is None:
            return math.inf
        if self.partial:
            return self.endpoints.due(self.partial[-1].frame, self.last_voice - self.segment_start)
        return self.endpoints.longest / (2 if math.isfinite(self.endpoints.pause) else 1)

    def is_at_endpoint(self) -> bool:
        """A model may give no token for a second of speech, so the voice must have stopped too."""
        if self.segment_frames >= self.due:
            self.last_voice = self.voice_before(self.segment_start + self.segment_frames)
        return self.segment_frames >= self.due

    def frames_before_check(self, most: int) -> int:
        """As many as cannot hide an endpoint."""
        pause = self.endpoints.pause if self.endpoints else math.inf
        return math.ceil(min(self.due - self.segment_frames, pause, most))


@dataclass(frozen=True)
class SegmentedSearch:
    search: Search[Any]

    def start(
        self,
        endpoints: Endpoints | None,
        hotwords: Hotwords | None,
        voice_before: Callable[[int], int],
    ) -> Transcript:
        return Transcript(endpoints, hotwords, voice_before, self.search.start(hotwords))

    def advance(self, states: Sequence[Transcript], frames: Sequence[Floats]) -> None:
        waiting = list(zip(states, frames, strict=True))
        while waiting := [(state, rest) for state, rest in waiting if len(rest)]:
            runs = [rest[: state.frames_before_check(len(rest))] for state, rest in waiting]
            self.search.advance([state.search_state for state, _ in waiting], runs)
            for index, ((state, rest), run) in enumerate(zip(waiting, runs, strict=True)):
                state.segment_frames += len(run)
                state.partial = self.search.partial(state.search_state)
                waiting[index] = state, rest[len(run) :]
            self._close([s for s, _ in waiting if s.is_at_endpoint()], at_endpoint=True)

    def finish(self, states: Sequence[Transcript]) -> None:
        self._close([state for state in states if state.segment_frames], at_endpoint=False)

    def _close(self, states: Sequence[Transcript], at_endpoint: bool) -> None:
        asked = [state for state in states if not _is_only_a_pause(state)]
        finals = iter(self.search.finish([state.search_state for state in asked]) if asked else ())
        for state in states:
            n_best = [Hypothesis([], 0.0)] if _is_only_a_pause(state) else next(finals)
            start, end = state.segment_start, state.segment_start + state.segment_frames
            state.closed.append(Closed(start, end, n_best, at_endpoint))
            state.segment_start, state.segment_frames, state.partial = end, 0, []
            state.search_state = self.search.start(state.hotwords)


def _is_only_a_pause(state: Transcript) -> bool:
    """A second pass over what follows an endpoint would cost time, and might make words up."""
    hears_pauses = state.endpoints is not None and math.isfinite(state.endpoints.pause)
    return hears_pauses and state.segment_start > 0 and not state.partial
