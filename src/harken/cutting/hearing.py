"""One pass over a recording. The encoder's frames go to a file, so that memory stays flat."""

import itertools
from collections.abc import Callable, Iterator
from typing import IO

import numpy as np

from harken.audio import Resampler, Samples
from harken.cutting.pauses import LevelMeter
from harken.manifest import Utterance
from harken.runtime.aligner import encode_blocks
from harken.runtime.backend import Backend
from harken.runtime.methods import ctc_scorer
from harken.search.base import Floats
from harken.search.ctc_greedy import CtcGreedy


class Hearing:
    """What the model hears without the text, and the means to score any stretch again."""

    def __init__(
        self,
        backend: Backend,
        utterance: Utterance,
        spool: IO[bytes],
        on_progress: Callable[[float], object],
    ) -> None:
        self._spool, self._ctc, self._width = spool, ctc_scorer(backend), 0
        rate = backend.spec.encoder.sample_rate
        meter, resampler = LevelMeter(rate), Resampler(rate)

        def blocks() -> Iterator[Samples]:
            for block in itertools.chain(utterance.clip.blocks(), [None]):
                samples = resampler.push(*block) if block else resampler.flush()
                meter.add(samples)
                on_progress(meter.seconds)
                yield samples

        search = CtcGreedy(self._ctc)
        state = search.start()
        for frames in encode_blocks(backend, blocks(), utterance.speaker):
            search.advance([state], [frames])
            spool.write(frames.astype(np.float32).tobytes())
            self._width = frames.shape[1]
        self.tokens, self.frames = state.tokens, state.frames
        self.powers, self.seconds = meter.powers(), meter.seconds

    def log_probs(self, start: int, stop: int) -> Floats:
        row = self._width * np.float32().nbytes
        self._spool.seek(start * row)
        frames = np.frombuffer(bytearray(self._spool.read((stop - start) * row)), np.float32)
        return self._ctc([frames.reshape(-1, self._width)])[0]
