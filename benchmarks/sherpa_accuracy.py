"""A run's WER in sherpa-onnx beside Harken's: int8, greedy, 640 ms chunks, 2.56 s to the left."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import torch
from peers import LEFT_CONTEXT_MS, export_for
from sherpa_onnx import OnlineRecognizer

import harken
from harken.corpora import read_split
from harken.export.sherpa import TOKENS_FILE, export_sherpa
from harken.metrics import ErrorCounts
from harken.model.run import Run

CHUNK_MS, SILENCE_SECONDS = 640, 1.2
HEADS = {
    "ctc-greedy": (OnlineRecognizer.from_zipformer2_ctc, ["ctc"]),
    "rnnt-greedy": (OnlineRecognizer.from_transducer, ["encoder", "decoder", "joiner"]),
}


def transcribe(recognizer: OnlineRecognizer, samples: np.ndarray, rate: int) -> str:
    stream = recognizer.create_stream()
    stream.accept_waveform(rate, samples)
    stream.input_finished()
    while recognizer.is_ready(stream):
        recognizer.decode_stream(stream)
    return recognizer.get_result(stream)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--keep", type=Path, help="a folder in which to keep and reuse the exports")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    run, utterances = Run.load(arguments.run), read_split(arguments.data, "test")
    features, normalised = run.model.config.features, run.units.normaliser
    rate = features.sample_rate
    # sherpa-onnx needs the silence. Both get it, since it can change a last word.
    audio = [np.pad(u.clip.read(rate), (0, round(SILENCE_SECONDS * rate))) for u in utterances]

    def wer(texts) -> float:
        counts = ErrorCounts()
        for utterance, text in zip(utterances, texts, strict=True):
            counts.add(normalised(utterance.txt), normalised(text))
        return counts.wer

    print("| method | Harken's WER | sherpa-onnx's |\n| --- | --- | --- |")
    with tempfile.TemporaryDirectory() as scratch:
        kept = arguments.keep or Path(scratch)
        if not (kept / "sherpa").exists():
            export_sherpa(arguments.run, kept / "sherpa", "int8", CHUNK_MS, LEFT_CONTEXT_MS)
        for method, (load, names) in HEADS.items():
            files = [kept / "sherpa" / f"{name}.onnx" for name in names]
            if not files[0].exists():
                continue
            if not (kept / method).exists():
                export_for(method, run, kept / method)
            context = {"chunk_ms": CHUNK_MS, "left_context_ms": LEFT_CONTEXT_MS}
            context |= {"vad": False, "endpoint_ms": 60_000}  # sherpa-onnx's are off too.
            ours = harken.load(kept / method, method=method, threads=1, **context)
            paths = map(str, [kept / "sherpa" / TOKENS_FILE, *files])
            theirs = load(*paths, num_threads=1, sample_rate=rate, feature_dim=features.mel_bins)
            own = wer(result.text for result in ours.transcribe_many((a, rate) for a in audio))
            print(
                f"| {method} | {own:.2f} | {wer(transcribe(theirs, a, rate) for a in audio):.2f} |"
            )


if __name__ == "__main__":
    main()
