"""The attention search on one thread: the cost of its beam, long input, and repeated words.

The long inputs are DATA's utterances joined. Each is decoded twice: by the recognizer, which cuts
it at pauses, and by one search over all of its frames.
"""

import argparse
import statistics
import time
from pathlib import Path

import numpy as np
from live_load import RATE, cpu_name

import harken
from harken.corpora import read_split
from harken.metrics import ErrorCounts
from harken.runtime.aligner import encode_whole
from harken.runtime.methods import build_search

REPEATS = 5


def timed(function, *arguments):
    """The result, and the median time."""
    times = []
    for _ in range(REPEATS):
        started = time.perf_counter()
        result = function(*arguments)
        times.append(time.perf_counter() - started)
    return result, statistics.median(times)


def search_whole(recognizer, frames) -> str:
    search = build_search(recognizer.backend, recognizer.options)
    state = search.start()
    search.advance([state], [frames])
    best = search.finish([state])[0][0]
    return recognizer.backend.units.decode(token.unit for token in best.tokens)


def beam_costs(load, speech) -> None:
    print("\n| beam | RTF, audio to text | times beam 1 | RTF, search alone | times beam 1 |")
    print("| --- " * 5 + "|")
    seconds, first = sum(len(samples) for samples, _ in speech) / RATE, None
    for beam in (1, 4, 8):
        recognizer = load(beam=beam)
        frames = [encode_whole(recognizer.backend, samples) for samples, _ in speech]
        _, whole = timed(lambda r=recognizer: [r.transcribe(s, RATE) for s, _ in speech])
        _, alone = timed(lambda r=recognizer, f=frames: [search_whole(r, rows) for rows in f])
        first = first or (whole, alone)
        print(
            f"| {beam} | {whole / seconds:.4f} | {whole / first[0]:.2f} "
            f"| {alone / seconds:.4f} | {alone / first[1]:.2f} |"
        )


def long_inputs(load, speech, window_ms: int) -> None:
    print("\n| seconds | decoded | words | heard | WER % | ms per second |")
    print("| --- " * 6 + "|")
    spec = load().backend.spec
    longest = spec.utterance_frames * spec.encoder.frame_seconds
    ends = np.cumsum([len(samples) for samples, _ in speech]) / RATE
    settings = {
        "one search": {"window_ms": 0},
        "one search, window": {"window_ms": window_ms},
        "one search, window, no CTC": {"window_ms": window_ms, "joint_ctc_weight": 0},
        "one search, window, no CTC, coverage 4": {
            "window_ms": window_ms,
            "joint_ctc_weight": 0,
            "coverage_weight": 4,
        },
    }
    for times in (1, 5, 15):
        chosen = speech[: np.searchsorted(ends, times * longest) + 1]
        samples, text = np.concatenate([s for s, _ in chosen]), " ".join(t for _, t in chosen)
        result, spent = timed(load().transcribe, samples, RATE)
        rows = {"by the recognizer": (result.text, spent)}
        for name, options in settings.items():
            recognizer = load(**options)
            rows[name] = timed(search_whole, recognizer, encode_whole(recognizer.backend, samples))
        for name, (heard, spent) in rows.items():
            counts, seconds = ErrorCounts(), len(samples) / RATE
            counts.add(text, heard)
            print(
                f"| {seconds:.0f} | {name} | {counts.words} | {len(heard.split())} "
                f"| {counts.wer:.1f} | {1000 * spent / seconds:.2f} |"
            )


def repeated_words(load, speech, word: str) -> None:
    """Cuts the word out at the quietest moments between it and the words beside it."""
    recognizer, counts = load(), []
    for samples, text in speech:
        words = recognizer.transcribe(samples, RATE).words
        if [w.word for w in words] != text.split():
            continue
        for before, this, after in zip(words, words[1:], words[2:], strict=False):
            if this.word == word:
                start, end = (quietest(samples, *pair) for pair in [(before, this), (this, after)])
                heard = recognizer.transcribe(np.tile(samples[start:end], 4), RATE).text
                counts.append(heard.split().count(word))
    print(f"\n'{word}' four times over, from {len(counts)} recordings; times heard: {counts}")


def quietest(samples, earlier, later) -> int:
    first, last, size = round(earlier.end * RATE), round(later.end * RATE), RATE // 50
    return min(range(first, last, size), key=lambda at: np.square(samples[at : at + size]).sum())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("model", type=Path, help="an exported 16 kHz model with a speller")
    parser.add_argument("--window-ms", type=int, default=3000)
    parser.add_argument("--word", default="FIVE")
    arguments = parser.parse_args()
    speech = [(u.clip.read(RATE), u.txt) for u in read_split(arguments.data, "dev", "test")]

    def load(**options):
        return harken.load(arguments.model, method="attention", threads=1, **options)

    print(cpu_name())
    beam_costs(load, speech[:40])
    long_inputs(load, speech, arguments.window_ms)
    repeated_words(load, speech, arguments.word)


if __name__ == "__main__":
    main()
