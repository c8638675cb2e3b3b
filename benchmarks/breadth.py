"""Every command, family and method through every interface, on an input and on ten times that.

    breadth.py AN4 LIBRISPEECH_SPLIT TEXT WORK_FOLDER [--only NAME...]

It trains and exports a small model of each family on AN4, as three of its rows, and keeps them in
the folder. The bundled and pretrained models hear LibriSpeech. TEXT needs 20,000 lines.

A row's floor is the CPU time that its processes spent in ONNX Runtime, PyTorch, Silero, soxr and
Matplotlib and in importing libraries, plus what PyAV alone takes to decode its audio. So "times"
is what Harken's own Python adds. Whether the graphs are quick is for the benchmarks with peers.
"""

import argparse
import shutil
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from breadth_interfaces import Cost, Running, command, program, server
from live_load import RATE, cpu_name

from harken.bundle import ModelSpec
from harken.corpora import read_split
from harken.manifest import write_manifest
from harken.runtime.methods import methods_of

SECONDS, UTTERANCES, STEPS, LINES = 30, 20, 50, 2000
SCALES = 1, 10
RECIPES = "an4-u2", "an4-rnnt", "an4-las"
PRETRAINED = "bundled", "openai/whisper-base", "facebook/wav2vec2-base-960h"
PARTS = *RECIPES, *PRETRAINED, "commands"


class Input(NamedTuple):
    recording: Path
    raw: Path
    transcript: Path
    manifest: Path
    recording_floor: float
    manifest_floor: float


def decoding_time(paths: list[Path]) -> float:
    started = time.process_time()
    for path in paths:
        with av.open(path) as container:
            for frame in container.decode(audio=0):
                frame.to_ndarray()
    return time.process_time() - started


def make_input(utterances: list, scale: int, stem: Path) -> Input:
    """One recording of as many utterances as fill its time, and a list of separate ones."""
    clips, texts = [], []
    for utterance in utterances:
        if sum(map(len, clips)) < scale * SECONDS * RATE:
            clips.append(utterance.clip.read(RATE))
            texts.append(utterance.txt)
    samples = (np.concatenate(clips) * 32767).astype("<i2")
    files = [stem.with_suffix(suffix) for suffix in (".mp3", ".raw", ".txt", ".jsonl")]
    with av.open(files[0], "w") as container:
        stream = container.add_stream("mp3", RATE, layout="mono")
        frame = av.AudioFrame.from_ndarray(samples[None], "s16", "mono")
        frame.sample_rate = RATE
        container.mux([*stream.encode(frame), *stream.encode()])
    samples.tofile(files[1])
    files[2].write_text("\n".join(texts), encoding="utf-8")
    listed = utterances[: scale * UTTERANCES]
    write_manifest(files[3], listed)
    return Input(*files, decoding_time(files[:1]), decoding_time([u.wav for u in listed]))


def row(name: str, interface: str, costs: list[Cost], floors=(0, 0)) -> None:
    times = [c.cpu / (c.in_libraries + floor) for c, floor in zip(costs, floors, strict=False)]
    columns = (
        [f"{cost.seconds:.2f}" for cost in costs],
        [f"{cost.cpu:.2f}" for cost in costs],
        [f"{ratio:.1f}" for ratio in times],
        [f"{cost.peak_mb:.0f}" for cost in costs],
    )
    print("|", " | ".join([name, interface, *map(", ".join, columns)]), "|", flush=True)


def decode(model: object, method: str, inputs: list[Input]) -> None:
    name, floors = f"{Path(str(model)).name} {method}", [i.recording_floor for i in inputs]
    options = ["--model", model, "--threads", 1, *(["--method", method] if method else [])]
    row(name, "CLI", [command("transcribe", i.recording, *options) for i in inputs], floors)
    for start, kind, whole, live in (
        (program(model, method), "Python", Running.python, Running.python),
        (server(*options), "server", Running.http, Running.websocket),
    ):
        with start as running:
            row(name, f"{kind}, start-up", [running.start_up])
            row(
                name, f"{kind}, file", [running.cost_of(whole, i.recording) for i in inputs], floors
            )
            row(name, f"{kind}, stream", [running.cost_of(live, i.raw) for i in inputs])


def family(recipe: str, an4: Path, work: Path, inputs: list[Input]) -> None:
    model, runs = work / recipe, [work / f"{recipe}-{scale}" for scale in SCALES]
    if not model.exists():
        costs = []
        for scale, run in zip(SCALES, runs, strict=True):
            settings = f"train.max_steps={scale * STEPS}", "train.validations=2", "train.threads=1"
            costs.append(command("train", recipe, "--train", an4, "--out", run, *settings))
        row(f"train {recipe}", "CLI", costs)
        row(f"export {recipe}", "CLI", [command("export", runs[-1], "--out", model)])
    key, picture = read_split(inputs[0].manifest, "train")[0].key, work / "scratch" / "picture.png"
    inspecting = "inspect", inputs[0].manifest, "--model", runs[-1], "--id", key, "--out", picture
    row(f"inspect {recipe}", "CLI", [command(*inspecting)])
    for method in methods_of(ModelSpec.load(model).graphs):
        decode(model, method, inputs)


def commands(text: Path, scratch: Path, inputs: list[Input], wenet: Path | None) -> None:
    listed, whole = [i.manifest_floor for i in inputs], [i.recording_floor for i in inputs]
    for name, arguments, floors in (
        ("prepare", lambda i: (i.manifest, "--out", scratch / f"data-{i.raw.stem}"), listed),
        ("align", lambda i: (i.recording, i.transcript, "--threads", 1), whole),
        ("evaluate", lambda i: (i.manifest, "--threads", 1, "--live", 0), listed),
        ("tune", lambda i: (i.manifest, "--threads", 1, "--dry-run", "--chunk-ms", 0), listed),
    ):
        row(name, "CLI", [command(name, *arguments(each)) for each in inputs], floors)
    costs, floors, lines = [], [], text.read_text(encoding="utf-8").splitlines()
    for scale in SCALES:
        (part := scratch / "text.txt").write_text("\n".join(lines[: scale * LINES]), "utf-8")
        costs.append(command("lm", part, "--out", scratch / "text.lm"))
        started, words = time.process_time(), part.read_text("utf-8").lower().split()
        Counter(tuple(words[n : n + size]) for size in range(1, 5) for n in range(len(words)))
        floors.append(time.process_time() - started)  # Only to count the n-grams, in plain Python.
    row("lm", "CLI", costs, floors)
    if wenet:
        row("import-wenet", "CLI", [command("import-wenet", wenet, "--out", scratch / "imported")])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for name in ("an4", "librispeech", "text", "work"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--wenet", type=Path, help="a checkpoint folder to import")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    given = parser.parse_args()
    shutil.rmtree(scratch := given.work / "scratch", ignore_errors=True)
    scratch.mkdir(parents=True)
    inputs = {}
    for name in ("an4", "librispeech"):
        utterances = read_split(getattr(given, name).absolute(), "train", "dev")
        inputs[name] = [make_input(utterances, n, scratch / f"{name}-{n}") for n in SCALES]
    print(f"{cpu_name()}. Each cell has the small input's figure, and the large one's.\n")
    print(
        "| what | how | seconds | CPU seconds | times the floor | peak MB |\n" + "| --- " * 6 + "|"
    )
    for part in given.only:
        if part in RECIPES:
            family(part, given.an4, given.work, inputs["an4"])
        elif part in PRETRAINED:
            decode(part, "", inputs["librispeech"])
        else:
            commands(given.text, scratch, inputs["librispeech"], given.wenet)


if __name__ == "__main__":
    main()
