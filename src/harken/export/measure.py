"""Size, memory, speed and error rate of an exported folder."""

import json
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

from harken.errors import HarkenError
from harken.evaluation import evaluate
from harken.manifest import read_manifest
from harken.runtime.onnx_backend import OnnxBackend
from harken.runtime.options import DecodingOptions
from harken.runtime.recognizer import Recognizer

NOISE_SECONDS = 10


class Measurement(NamedTuple):
    size_mb: float
    memory_mb: float
    """What loading the graphs of the default method adds to a process."""
    rtf: float
    """On one thread."""
    wer: float | None = None
    cer: float | None = None


def measure(folder: Path, manifest: Path | None = None) -> Measurement:
    """Runs in a fresh process, where no freed memory can hide the model's."""
    command = [sys.executable, "-m", __name__, str(folder), *([str(manifest)] if manifest else [])]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2]
        raise HarkenError(f"the exported model could not be measured: {cause}")
    return Measurement(*json.loads(done.stdout))


def _measure_here(folder: Path, manifest: Path | None = None) -> Measurement:
    size = sum(file.stat().st_size for file in folder.iterdir())
    # A first recognizer loads the libraries, whose memory is not the model's. It stays alive,
    # so that the second cannot reuse what it would free.
    options = DecodingOptions(vad=False)  # Noise is to reach the encoder.
    first = Recognizer(OnnxBackend(folder, threads=1), options)
    rate = first.backend.spec.encoder.sample_rate
    noise = np.random.default_rng(0).normal(0, 0.05, NOISE_SECONDS * rate)
    first.transcribe(noise[: rate // 2], rate)
    before = psutil.Process().memory_info().rss
    recognizer = Recognizer(OnnxBackend(folder, threads=1), options)
    recognizer.transcribe(noise[: rate // 2], rate)  # Mapped weights count once they are touched.
    memory = psutil.Process().memory_info().rss - before
    if manifest is not None:
        scores = evaluate(recognizer, read_manifest(manifest))
        return Measurement(
            size / 1e6, memory / 1e6, scores.rtf, scores.counts.wer, scores.counts.cer
        )
    started = time.perf_counter()
    recognizer.transcribe(noise, rate)
    return Measurement(size / 1e6, memory / 1e6, (time.perf_counter() - started) / NOISE_SECONDS)


if __name__ == "__main__":
    print(json.dumps(_measure_here(*map(Path, sys.argv[1:]))))
