"""The share of search in the total time: beam 8, an n-gram and 1,000 hotwords, on one thread.

An untrained int8 model of `aishell-u2pp` size runs on 16 live streams, with 640 ms chunks. Its
posteriors would mean nothing, so the search gets those of --model in the same chunks, and gives
partial text after each. The rest is that model's time with greedy search, and so without rescoring.
"""

import tempfile
import time
from pathlib import Path
from statistics import median

import torch
from hotwords import distractors, rarest_words
from live_load import CHUNK_MS, cpu_name, live_load, speech, untrained_run
from posteriors import Replay, arguments_for

from harken.export.exporter import write_both
from harken.runtime.onnx_backend import OnnxBackend

STREAMS, UNITS = 16, 4233


def search_rtf(replay: Replay, search) -> float:
    chunk, started = round(CHUNK_MS / 1000 / replay.frame_seconds), time.perf_counter()
    for first in range(0, len(replay.posteriors), STREAMS):
        streams = [(search.start(), rows) for rows in replay.posteriors[first : first + STREAMS]]
        while streams:
            search.advance([state for state, _ in streams], [rows[:chunk] for _, rows in streams])
            for state, _ in streams:
                search.partial(state)
            search.finish([state for state, rows in streams if len(rows) <= chunk])
            streams = [(state, rows[chunk:]) for state, rows in streams if len(rows) > chunk]
    seconds = sum(map(len, replay.posteriors)) * replay.frame_seconds
    return (time.perf_counter() - started) / seconds


def main() -> None:
    parser = arguments_for(__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    replay, audio = Replay(arguments), speech(STREAMS, 6.4)
    hotwords = rarest_words(replay, 100) + distractors(replay, 900)
    search = replay.search(beam=8, hotwords=hotwords)
    with tempfile.TemporaryDirectory() as scratch:
        folder = (arguments.keep or Path(scratch)) / "aishell-u2pp"
        if not folder.exists():
            folder.mkdir(parents=True)
            write_both(untrained_run("aishell-u2pp", UNITS), folder)
        backend = OnnxBackend(folder / "int8", threads=1)
        rounds = [
            (search_rtf(replay, search), live_load(backend, audio, method="ctc-greedy").rtf)
            for _ in range(arguments.repeats + 1)
        ]
    searching, rest = map(median, zip(*rounds[1:], strict=True))
    print(f"{cpu_name()}; a {replay.ngram().order}-gram\n")
    print("| RTF of search | of the rest | search's share |\n| --- | --- | --- |")
    print(f"| {searching:.5f} | {rest:.5f} | {searching / (searching + rest):.1%} |")


if __name__ == "__main__":
    main()
