"""From a batch plan to tensors."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch.utils.data import Dataset

from harken.audio import Clip, Samples, resample
from harken.bundle import UNKNOWN_SPEAKER, EncoderSpec
from harken.data.batch import Batch
from harken.data.batching import BatchPlan, Piece
from harken.data.pauses import insert_pause
from harken.errors import HarkenError
from harken.search.base import pad_rows

LABEL_MULTIPLE = 4
# Other speeds are quick to make again, so they are kept only until the cache is this full.
SPEEDS_SHARE = 1 / 8


class Loaded(NamedTuple):
    batch: Batch
    unreadable: dict[str, str]
    """By key, why an utterance's place holds neither audio nor text. A file that is damaged past
    its header, or has gone, must not end days of training."""


class SpeechDataset(Dataset[Loaded]):
    """Keeps up to `cache_bytes` of decoded audio, so that a small corpus is read only once."""

    def __init__(
        self,
        spec: EncoderSpec,
        cache_bytes: int = 0,
        noises: Sequence[Clip] = (),
        noise_share: float = 0.0,
    ) -> None:
        self._spec, self._noises, self._noise_share = spec, noises, noise_share
        self._cache: dict[tuple[Clip, float], Samples] = {}
        self._cache_bytes, self._cached_bytes = cache_bytes, 0

    def __getitem__(self, plan: BatchPlan) -> Loaded:
        rng, spec = np.random.default_rng(plan.seed), self._spec
        unreadable: dict[str, str] = {}
        rows = [self._row(pieces, rng, unreadable) for pieces in plan.rows]
        recorded = [len(audio) for audio, _ in rows]
        needed = max(max(recorded) + spec.shortest_tail, spec.window)
        padded = max(needed, math.ceil(plan.seconds * spec.sample_rate))
        label_counts = [len(labels) for _, labels in rows]
        samples = np.zeros((len(rows), padded), np.float32)
        padded_labels = (max(label_counts) // LABEL_MULTIPLE + 1) * LABEL_MULTIPLE - 1
        targets = np.zeros((len(rows), padded_labels), np.int64)
        for row, (audio, labels) in enumerate(rows):
            samples[row, : len(audio)] = audio
            targets[row, : len(labels)] = labels
        voices = [{piece.example.speaker for piece in row} for row in plan.rows]
        noise = None
        if self._noises:
            noise = torch.from_numpy(pad_rows([self._noise(padded, rng, unreadable) for _ in rows]))
        batch = Batch(
            [tuple(piece.example.key for piece in row) for row in plan.rows],
            torch.from_numpy(samples),
            torch.tensor([min(max(size + spec.tail, spec.window), padded) for size in recorded]),
            torch.from_numpy(targets),
            torch.tensor(label_counts),
            torch.tensor([voice.pop() if len(voice) == 1 else UNKNOWN_SPEAKER for voice in voices]),
            torch.tensor(recorded),
            noise,
        )
        return Loaded(batch, unreadable)

    def _row(
        self, pieces: Sequence[Piece], rng: np.random.Generator, unreadable: dict[str, str]
    ) -> tuple[Samples, list[int]]:
        parts, labels = [np.zeros(0, np.float32)], []
        for example, speed, pause in pieces:
            try:
                audio = self._audio(example.clip, speed)
            except HarkenError as error:
                unreadable[example.key] = str(error)
                continue
            # A random start, so that frames do not always cut the speech at the same places.
            audio = audio[rng.integers(self._spec.stride) :]
            rate = self._spec.sample_rate
            parts.append(insert_pause(audio, rate, pause, rng) if pause else audio)
            labels += example.labels
        return np.concatenate(parts), labels

    def _noise(self, size: int, rng: np.random.Generator, unreadable: dict[str, str]) -> Samples:
        noise = np.zeros(0, np.float32)
        if rng.random() < self._noise_share:
            clip = self._noises[int(rng.integers(len(self._noises)))]
            try:
                noise = self._audio(clip, 1.0)
            except HarkenError as error:
                unreadable[clip.path.name] = str(error)
        # From a random place, and round again if it is too short. Nothing becomes zeros.
        return np.resize(np.roll(noise, rng.integers(len(noise) + 1)), size)

    def _audio(self, clip: Clip, speed: float) -> Samples:
        if (clip, speed) in self._cache:
            return self._cache[clip, speed]
        rate, limit = self._spec.sample_rate, self._cache_bytes
        if speed == 1:
            audio = clip.read(rate)
        else:
            audio = resample(self._audio(clip, 1.0), round(rate * speed), rate)
            limit = round(limit * SPEEDS_SHARE)
        if self._cached_bytes + audio.nbytes <= limit:
            self._cache[clip, speed] = audio
            self._cached_bytes += audio.nbytes
        return audio
