"""Time and peak memory of loading manifests of 100,000 and 1,000,000 lines.

Each line has a file of its own and a transcript as long as LibriSpeech's, the costliest case.
"""

import argparse
import json
import random
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from harken.corpora import read_corpus

WORDS = ["the", "quick", "brown", "foxes", "jumped", "over", "seven", "lazy", "dogs", "again"]


def write_lines(path: Path, count: int) -> None:
    generator = random.Random(0)
    with path.open("w", encoding="utf-8") as file:
        for index in range(count):
            speaker, key = f"{index // 400:04d}", f"{index // 400:04d}-{index:08d}"
            values = {
                "key": key,
                "wav": f"audio/{speaker}/{key}.flac",
                "txt": " ".join(generator.choices(WORDS, k=33)),
                "speaker": speaker,
                "duration": round(generator.uniform(1, 20), 2),
            }
            file.write(json.dumps(values) + "\n")


def load(path: Path) -> str:
    wall, cpu = time.perf_counter(), time.process_time()
    utterances = read_corpus(path)["all"]
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    size = path.stat().st_size / 1e6
    return f"| {len(utterances):,} | {size:.0f} | {wall:.2f} | {cpu:.2f} | {peak:.0f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, nargs="+", default=[100_000, 1_000_000])
    arguments = parser.parse_args()
    print("| lines | file, MB | seconds | CPU seconds | peak memory of the process, MB |")
    print("| --- | --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        for count in arguments.lines:
            write_lines(path := Path(folder) / "data.jsonl", count)
            with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
                print(fresh.submit(load, path).result())


if __name__ == "__main__":
    main()
