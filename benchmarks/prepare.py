"""Speed of `harken prepare`, as the whole command, in seconds of audio a second.

It also joins an hour of the corpus into one FLAC file with a segment for each utterance.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import av

from harken.corpora import read_corpus
from harken.manifest import write_manifest

RATE = 16000


def one_recording(corpus: Path, folder: Path, seconds: float) -> Path:
    wav, segments, count = folder / "joined.flac", [], 0
    with av.open(str(wav), "w") as container:
        stream = container.add_stream("flac", rate=RATE, layout="mono")
        for utterance in (u for part in read_corpus(corpus).values() for u in part):
            samples = utterance.clip.read(RATE)
            frame = av.AudioFrame.from_ndarray(samples[None], format="flt", layout="mono")
            frame.sample_rate, frame.pts = RATE, count
            container.mux(stream.encode(frame))
            start, count = count / RATE, count + len(samples)
            segments.append(
                replace(utterance, wav=wav, start=start, end=count / RATE, channel=None, span=None)
            )
            if count > seconds * RATE:
                break
        container.mux(stream.encode(None))
    write_manifest(folder / "joined.jsonl", segments)
    return folder / "joined.jsonl"


def timed(source: Path, options: list[str], scratch: Path) -> tuple[float, float, float]:
    """The seconds on the clock, of all the cores, and of the audio."""
    with tempfile.TemporaryDirectory(dir=scratch) as out:
        command = [sys.executable, "-m", "harken", "prepare", source, "--out", out, *options]
        started, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        clock, after = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    audio = sum(u.clip.seconds() for part in read_corpus(source).values() for u in part)
    return clock, sum(after[:2]) - sum(before[:2]), audio


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="16 kHz FLAC, such as LibriSpeech's dev-clean")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--trim", action="store_true", help="also measure --trim, which is slower")
    parser.add_argument("--scratch", type=Path, help="on the corpus's disk, or audio is copied")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.scratch) as name:
        scratch = Path(name)
        cases = {
            "a file for each utterance": (arguments.corpus, []),
            "the same, `--shards`": (arguments.corpus, ["--shards"]),
            "one recording with segments": (one_recording(arguments.corpus, scratch, 3600), []),
        }
        if arguments.trim:
            cases["a file for each utterance, `--trim`"] = arguments.corpus, ["--trim"]
        print(f"{os.cpu_count()} cores; the median of {arguments.repeats} runs\n")
        print("| source | hours | seconds | CPU seconds | times real time |")
        print("| --- | --- | --- | --- | --- |")
        for case, (source, options) in cases.items():
            runs = sorted(timed(source, options, scratch) for _ in range(arguments.repeats))
            clock, cpu, audio = runs[len(runs) // 2]
            print(
                f"| {case} | {audio / 3600:.1f} | {clock:.1f} | {cpu:.1f} | {audio / clock:,.0f} |"
            )


if __name__ == "__main__":
    main()
