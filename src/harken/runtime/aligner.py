"""When each word of a known transcript is spoken, by CTC forced alignment in full context."""

from collections.abc import Iterable, Iterator

import numpy as np

from harken.audio import Samples
from harken.errors import HarkenError
from harken.runtime.backend import Backend
from harken.runtime.encoding import EncoderInput, encode, full_context
from harken.runtime.methods import ctc_scorer
from harken.runtime.words import Word, words_of
from harken.search.alignment import force_align
from harken.search.base import Floats, Token


def require_ctc(backend: Backend, name: object = "this model") -> None:
    if "ctc" not in backend.spec.graphs:
        raise HarkenError(f"{name} has no CTC head, which alignment needs")


def encode_blocks(
    backend: Backend, blocks: Iterable[Samples], speaker: str | None = None
) -> Iterator[Floats]:
    """Pieces of (frames, width), in full context, for audio at the model's sample rate."""
    source = EncoderInput(backend.spec.encoder, speaker)

    def ready(ended: bool) -> Iterator[Floats]:
        while source.frames:
            context = full_context(backend.spec, source.seen + source.frames)
            if not ended and source.frames <= context.chunk:
                return
            yield from encode(backend, [source], context)
            source.restart(context.left)

    for samples in blocks:
        source.append(samples)
        yield from ready(ended=False)
    source.end()
    yield from ready(ended=True)


def encode_whole(backend: Backend, samples: Samples, speaker: str | None = None) -> Floats:
    """(frames, width) for one utterance at the model's sample rate."""
    if not (pieces := list(encode_blocks(backend, [samples], speaker))):
        raise HarkenError("the audio is shorter than one frame's window")
    return np.concatenate(pieces)


def align(backend: Backend, samples: Samples, text: str) -> list[Word]:
    """No words come back if the text does not fit in the audio."""
    require_ctc(backend)
    spec, units = backend.spec.encoder, backend.units.encode(text)
    if len(samples) < spec.window:
        return []
    (log_probs,) = ctc_scorer(backend)([encode_whole(backend, samples)])
    if (frames := force_align(log_probs, units)) is None:
        return []
    tokens = list(map(Token, units, frames, np.exp(log_probs[frames, units]).tolist(), strict=True))
    seconds = len(samples) / spec.sample_rate
    return words_of(tokens, backend.units, spec.frame_seconds, seconds)
