"""The two kinds of attention decoder, a token at a time, on either back end."""

from collections.abc import Sequence

import numpy as np

from harken.runtime.backend import Backend
from harken.runtime.scorers import lengths_of
from harken.search.base import Array, Floats, Integers, pad_rows
from harken.search.scorers import NextTokens


class TransformerSteps:
    """The left-to-right decoder, with cached keys and values.

    A stream's hypotheses share one cache of every token tried, and a mask picks each one's own
    history. So the cache is never reordered, and the frames are not copied for each hypothesis.
    """

    GRAPHS = ("decoder_memory", "decoder_step")

    def __init__(self, backend: Backend, frames: Sequence[Floats], language: int = -1) -> None:
        self._backend = backend
        self._lengths = lengths_of(frames)
        self._memory = backend.run("decoder_memory", pad_rows(frames))
        self._past: Sequence[Array] = [part[:, :, :0] for part in self._memory]
        if "decoder_prompt" in backend.spec.graphs:
            languages = np.full(len(frames), language, np.int64)
            self._past = backend.run("decoder_prompt", languages, *self._memory)
        prompt = self._past[0].shape[2]
        self._visible = np.ones((len(frames), 1, prompt), bool)  # (streams, beam, past)

    def __call__(self, streams: Integers, parents: Integers, tokens: Integers) -> NextTokens:
        if len(streams) < len(self._lengths):
            self._lengths = self._lengths[streams]
            self._memory = [part[streams] for part in self._memory]
            self._past = [part[streams] for part in self._past]
        beam = tokens.shape[1]
        itself = np.broadcast_to(np.eye(beam, dtype=bool), (len(streams), beam, beam))
        self._visible = np.concatenate([self._visible[streams[:, None], parents], itself], axis=2)
        log_probs, attention, *self._past = self._backend.run(
            "decoder_step", tokens, self._visible, self._lengths, *self._memory, *self._past
        )
        return NextTokens(log_probs, attention)


class SpellerSteps:
    """The speller. With a window, a step costs the same however long the utterance is."""

    GRAPHS = ("speller_keys", "speller_step")

    def __init__(self, backend: Backend, window: int | None, frames: Sequence[Floats]) -> None:
        self._backend, self._window = backend, window
        self._lengths, self._frames = lengths_of(frames), pad_rows(frames)
        (self._keys,) = backend.run("speller_keys", self._frames)
        shapes = backend.spec.graphs["speller_step"]
        sizes = shapes["recurrent"][2], shapes["context"][2], self._frames.shape[1]
        self._state = [np.zeros((len(frames), 1, int(size)), np.float32) for size in sizes]
        self._state[-1][..., 0] = 1

    def __call__(self, streams: Integers, parents: Integers, tokens: Integers) -> NextTokens:
        if len(streams) < len(self._lengths):
            self._lengths = self._lengths[streams]
            self._frames, self._keys = self._frames[streams], self._keys[streams]
        *state, previous = (part[streams[:, None], parents] for part in self._state)
        times = np.arange(previous.shape[2])
        visible = np.broadcast_to(times < self._lengths[:, None, None], previous.shape)
        if self._window is not None:
            ahead = times - previous.argmax(axis=2)[..., None]
            visible = visible & (ahead >= -(self._window // 4)) & (ahead <= self._window)
        # Only these frames can matter, to the next alignment or through the last one.
        used = np.flatnonzero((visible | (previous > 0)).any(axis=(0, 1)))
        span = slice(used[0], used[-1] + 1)
        log_probs, *state, weights = self._backend.run(
            "speller_step",
            tokens,
            *map(np.ascontiguousarray, (self._frames[:, span], self._keys[:, span])),
            np.array(visible[..., span]),
            *state,
            np.array(previous[..., span]),
        )
        alignment = np.zeros_like(previous)
        alignment[..., span] = weights
        self._state = [*state, alignment]
        return NextTokens(log_probs, alignment)
