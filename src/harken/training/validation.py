"""Loss and error rates on the validation set, through the recognizer that users get."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import astuple
from typing import NamedTuple

import torch
from torch import Tensor, nn

from harken.data.batch import Example
from harken.data.batching import BucketSampler
from harken.data.dataset import SpeechDataset
from harken.evaluation import evaluate
from harken.manifest import Utterance
from harken.metrics import ErrorCounts
from harken.model.head import total_loss
from harken.model.run import Run
from harken.model.torch_backend import TorchBackend
from harken.nn.encoder import EncoderState
from harken.runtime.methods import methods_of
from harken.runtime.options import DecodingOptions
from harken.runtime.recognizer import Recognizer
from harken.training.checkpoints import Score
from harken.training.ranks import Ranks
from harken.training.stopping import StopRequest

CACHE_BYTES = 1 << 29


class Validation(NamedTuple):
    score: Score
    empty_share: float
    """Of the utterances that gave no text."""
    losses: list[tuple[Example, float]]


class _Share(NamedTuple):
    counts: ErrorCounts
    empty: int
    losses: list[tuple[Example, float]]


def quickest_decoding(backend: TorchBackend) -> DecodingOptions:
    methods = methods_of(backend.spec.graphs)
    method = next((m for m in methods if m.endswith("greedy")), methods[0])
    return DecodingOptions(method=method, vad=False)


@contextmanager
def _in_precision(encoder: nn.Module, dtype: torch.dtype) -> Iterator[None]:
    """The encoder is nearly all of the work. What comes before and after it stays in fp32."""
    plain = encoder.forward

    def forward(features: Tensor, *others: object) -> tuple[Tensor, Tensor, EncoderState]:
        with torch.autocast(features.device.type, dtype, dtype != torch.float32):
            frames, lengths, state = plain(features, *others)
        return frames.float(), lengths, state._replace(caches=[c.float() for c in state.caches])

    encoder.forward = forward
    try:
        yield
    finally:
        del encoder.forward


class Validator:
    """Each rank takes its share."""

    def __init__(
        self,
        run: Run,
        utterances: Sequence[Utterance],
        examples: Sequence[Example],
        batch_seconds: float,
        ranks: Ranks,
    ) -> None:
        self._model, self._ranks, self._utterances = run.model, ranks, ranks.share(utterances)
        self._backend = TorchBackend(run)
        self._dataset = SpeechDataset(self._backend.spec.encoder, CACHE_BYTES)
        self._plans = BucketSampler(batch_seconds).plan(ranks.share(examples))

    def __call__(self, stop: StopRequest, dtype: torch.dtype = torch.float32) -> Validation | None:
        """Nothing, if any rank was told to stop: a scheduler would not wait for the end."""
        own = None
        with suppress(InterruptedError), _in_precision(self._model.encoder, dtype):
            own = self._measure(stop)
        shares = list(filter(None, self._ranks.gather(own)))
        if len(shares) < self._ranks.count:
            return None
        counts = ErrorCounts(*map(sum, zip(*(astuple(s.counts) for s in shares), strict=True)))
        losses = [pair for share in shares for pair in share.losses]
        loss = sum(loss for _, loss in losses) / sum(len(e.labels) + 1 for e, _ in losses)
        empty = sum(share.empty for share in shares) / counts.utterances
        return Validation(Score(counts.cer, loss, counts.wer), empty, losses)

    @torch.no_grad()
    def _measure(self, stop: StopRequest) -> _Share:
        def heed() -> None:
            if stop.number:
                raise InterruptedError

        self._model.eval()
        losses: list[tuple[Example, float]] = []
        for plan in self._plans:
            heed()
            terms = self._model.loss(self._dataset[plan].batch.to(self._ranks.device))
            losses += zip((row[0].example for row in plan.rows), total_loss(terms).tolist())  # noqa: B905
        # A new recognizer each time, because one takes the weights to be fixed.
        recognizer = Recognizer(self._backend, quickest_decoding(self._backend))
        evaluation = evaluate(recognizer, self._utterances, heed)
        empty = sum(not result.text for _, result in evaluation.results)
        return _Share(evaluation.counts, empty, losses)
