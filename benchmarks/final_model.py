"""Live final text with a second model, against that model's own offline WER.

    final_model.py DATA [--model M] [--final-model openai/whisper-base] [--every N] [--joined]

Each utterance is a live stream in packets of 100 ms, 16 at a time. With --joined, each speaker's
utterances follow one another in one stream, so that only the endpoints part them.
"""

import argparse
import itertools
import time
from pathlib import Path

import numpy as np

import harken
from harken.corpora import read_split
from harken.metrics import ErrorCounts
from harken.text.normaliser import TextNormaliser

RATE, PACKET, STREAMS = 16000, 1600, 16


def live(recognizer, groups):
    for first in range(0, len(groups), STREAMS):
        audio = [np.concatenate([u.clip.read(RATE) for u in g]) for g in groups[first:][:STREAMS]]
        streams = [recognizer.open_stream() for _ in audio]
        for start in range(0, max(map(len, audio)), PACKET):
            for stream, samples in zip(streams, audio, strict=True):
                if not stream.ended:
                    stream.accept(samples[start : start + PACKET], RATE)
                if start + PACKET >= len(samples):
                    stream.end()
            while recognizer.step(streams):
                pass
        yield from (stream.result().text for stream in streams)


def offline(recognizer, groups):
    results = recognizer.transcribe_many(u.clip for group in groups for u in group)
    return (" ".join(next(results).text for _ in group) for group in groups)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--final-model", default="openai/whisper-base")
    parser.add_argument("--language", default="en")
    parser.add_argument("--every", type=int, default=1, help="take only every nth utterance")
    parser.add_argument("--joined", action="store_true")
    arguments = parser.parse_args()
    utterances = read_split(arguments.data, "dev", "test")[:: arguments.every]
    by = (lambda u: u.speaker) if arguments.joined else (lambda u: u.key)
    groups = [list(group) for _, group in itertools.groupby(utterances, by)]
    normalise = TextNormaliser(language=arguments.language)
    seconds = sum(utterance.clip.seconds() for utterance in utterances)
    options = {"threads": 1, "language": arguments.language}
    cases = {
        "offline": (offline, harken.load(arguments.final_model, **options)),
        "live": (live, harken.load(arguments.model, final_model=arguments.final_model, **options)),
    }
    print("| final text | WER % | errors | words | RTF |\n" + 5 * "| --- " + "|")
    for name, (decode, recognizer) in cases.items():
        counts, started = ErrorCounts(), time.process_time()
        for group, text in zip(groups, decode(recognizer, groups), strict=True):
            counts.add(" ".join(normalise(u.txt) for u in group), normalise(text))
        rtf = (time.process_time() - started) / seconds
        figures = f"{counts.wer:.2f} | {counts.word_errors} | {counts.words} | {rtf:.4f}"
        print(f"| {name} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
