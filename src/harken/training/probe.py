"""Looks inside the model, on a few validation utterances."""

from collections.abc import Sequence
from contextlib import suppress

from harken.errors import HarkenError
from harken.inspection.outputs import inspect_utterance, read_along
from harken.manifest import Utterance
from harken.model.run import Run
from harken.model.torch_backend import TorchBackend
from harken.runtime.aligner import encode_whole
from harken.runtime.methods import attention_scorer, methods_of
from harken.search.base import Floats
from harken.training.board import Board
from harken.training.validation import quickest_decoding

PROBED_UTTERANCES = 8
# Fewer labels than this show no direction.
FEWEST_LABELS = 4


class Probe:
    """Audio that has become unreadable is passed over: the loader names it."""

    def __init__(self, run: Run, utterances: Sequence[Utterance]) -> None:
        self._run, self._backend = run, TorchBackend(run)
        telling = [u for u in utterances[:1000] if len(run.units.encode(u.txt)) >= FEWEST_LABELS]
        self._telling = telling[:: len(telling) // PROBED_UTTERANCES + 1]
        self._pictured = (telling or utterances)[0]

    def show(self, board: Board, step: int) -> None:
        with suppress(HarkenError):
            options = quickest_decoding(self._backend)
            board.show(inspect_utterance(self._run, self._pictured, options), self._run, step)

    def alignments(self) -> list[Floats]:
        """For each utterance, where the decoder attends as it reads the reference."""
        backend, found = self._backend, []
        if "attention" not in methods_of(backend.spec.graphs):
            return []
        scorer = attention_scorer(backend, self._run.decoding)
        for utterance in self._telling:
            with suppress(HarkenError):
                samples = utterance.clip.read(backend.spec.encoder.sample_rate)
                frames = encode_whole(backend, samples, utterance.speaker)
                units = backend.units.encode(utterance.txt)
                found.append(read_along(scorer, frames, units).attention[:-1])
        return found
