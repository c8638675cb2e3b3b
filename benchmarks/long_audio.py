"""Time and memory for six minutes and for an hour, and what silence and noise give.

    long_audio.py SPEECH [--noise FOLDER] [--model M] [--minutes 6 60] [--live]

SPEECH is a manifest or a corpus, whose utterances are joined, and repeated if they are too few. The
noise is the folder's clips, one after another. Each row is a fresh process that decodes a FLAC file
on one thread; time is CPU time after the model is loaded, and memory is the process's peak.
"""

import argparse
import itertools
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import av
import numpy as np

import harken
from harken.audio import Clip
from harken.corpora import read_split
from harken.corpora.folders import is_audio, listing

RATE, QUIET_MINUTES = 16000, 10


def write(path: Path, parts, minutes: float) -> Path:
    left = round(60 * minutes * RATE)
    with av.open(path, "w") as container:
        stream = container.add_stream("flac", RATE, layout="mono")
        while left:
            pcm = (next(parts)[:left].clip(-1, 1) * 32767).astype(np.int16)
            frame = av.AudioFrame.from_ndarray(pcm[None], "s16", "mono")
            frame.sample_rate, left = RATE, left - len(pcm)
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def endless(clips):
    return (clip.read(RATE) for clip in itertools.cycle(clips))


def decode(path: Path, model: Path | None, live: bool) -> None:
    recognizer = harken.load(model, threads=1)
    started, words = time.process_time(), []
    if live:
        stream = recognizer.open_stream()
        for block in itertools.chain(Clip(path).blocks(), [None]):
            stream.end() if block is None else stream.accept(*block)
            while recognizer.step([stream]):
                words += [word.word for s in stream.take_segments() for word in s.words]
    else:
        words = [word.word for word in recognizer.transcribe(path).words]
    status = Path("/proc/self/status").read_text(encoding="utf-8")  # getrusage counts the parent.
    megabytes = int(status.partition("VmHWM:")[2].split()[0]) / 1024
    print(json.dumps([time.process_time() - started, megabytes, len(words)]))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("speech", type=Path)
    parser.add_argument("--noise", type=Path)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--minutes", type=float, nargs="*", default=[6, 60])
    parser.add_argument("--live", action="store_true")
    parser.add_argument("--decode", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.decode:
        decode(arguments.decode, arguments.model, arguments.live)
        return
    clips = [utterance.clip for utterance in read_split(arguments.speech, "dev", "train")]
    cases = [("speech", endless(clips), minutes) for minutes in arguments.minutes]
    cases.append(("silence", itertools.repeat(np.zeros(RATE)), QUIET_MINUTES))
    if arguments.noise:
        noises = [Clip(file) for file in listing(arguments.noise) if is_audio(file)]
        cases.append(("noise", endless(noises), QUIET_MINUTES))
    print("| audio | minutes | seconds | RTF | peak MB | words |\n" + 6 * "| --- " + "|")
    with tempfile.TemporaryDirectory() as folder:
        for name, parts, minutes in cases:
            path = write(Path(folder) / "audio.flac", parts, minutes)
            output = subprocess.check_output([sys.executable, *sys.argv, "--decode", path])
            seconds, megabytes, words = json.loads(output)
            figures = f"{seconds:.2f} | {seconds / 60 / minutes:.4f} | {megabytes:.0f} | {words}"
            print(f"| {name} | {minutes:g} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
