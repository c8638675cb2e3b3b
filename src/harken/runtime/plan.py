"""From a model and the options to the lengths at which a stream is cut."""

import math
from typing import NamedTuple, Self

from harken.bundle import ModelSpec
from harken.runtime.encoding import Context
from harken.runtime.options import (
    FILE_ENDPOINT_MS,
    LIVE_CHUNK_MS,
    LIVE_ENDPOINT_MS,
    DecodingOptions,
)
from harken.runtime.segments import Endpoints

# By default a live segment is at most twice the longest training utterance, within these.
SEGMENT_SECONDS = 10, 30
BLIND_SEGMENT_SECONDS = 60
SHRINKING_PAUSE_SECONDS = 1.0
LEAST_HOLD_SECONDS = 0.7


class Plan(NamedTuple):
    """How a stream is cut."""

    context: Context | None
    """Without one, each piece waits for its end and gets full context."""
    endpoints: Endpoints | None
    piece_frames: int
    """The most, in full context."""
    hold_seconds: float
    """How long the encoder runs on after speech."""
    gated: bool

    @property
    def has_partials(self) -> bool:
        return bool(self.context and self.endpoints and math.isfinite(self.endpoints.pause))

    @classmethod
    def of(
        cls, spec: ModelSpec, options: DecodingOptions, live: bool, chunk_ms: int | None = None
    ) -> Self:
        encoder, chunk_ms = spec.encoder, options.chunk_ms if chunk_ms is None else chunk_ms
        if chunk_ms is None:
            chunk_ms = LIVE_CHUNK_MS if live and encoder.streams else 0
        endpoint_ms = options.endpoint_ms or (
            LIVE_ENDPOINT_MS if live or chunk_ms else FILE_ENDPOINT_MS
        )
        second = 1 / encoder.frame_seconds

        def frames(milliseconds: float) -> int:
            return round(milliseconds / 1000 * second)

        least, most = (round(seconds * second) for seconds in SEGMENT_SECONDS)
        given, tail = frames(options.max_segment_ms or 0), -(-encoder.tail // encoder.stride)
        piece = given or max(spec.utterance_frames - tail, least)
        if not encoder.streams:
            piece = min(piece, encoder.piece_frames - tail)
        # With no first pass, nothing tells where the pauses are but the voice gate.
        blind = not {"ctc", "joiner"} & set(spec.graphs)
        pause = max(frames(endpoint_ms), 1)
        hold = max(endpoint_ms / 1000, LEAST_HOLD_SECONDS)
        if not chunk_ms:
            return cls(
                None, None if blind else Endpoints(pause, math.inf, 0), piece, hold, options.vad
            )
        if blind:
            endpoints = Endpoints(math.inf, given or round(BLIND_SEGMENT_SECONDS * second), 0)
        else:
            longest = given or min(max(2 * spec.utterance_frames, least), most)
            shrinking = min(pause, SHRINKING_PAUSE_SECONDS * second)
            # Where a cut costs the left context, the pause shrinks only in the last sixth.
            endpoints = Endpoints(pause, longest, 3 * pause if encoder.restarts else shrinking)
        context = Context(max(frames(chunk_ms), 1), frames(options.left_context_ms))
        # A chunk more, so that the one which holds the endpoint is filled.
        return cls(context, endpoints, piece, hold + min(chunk_ms / 1000, 1), options.vad)
