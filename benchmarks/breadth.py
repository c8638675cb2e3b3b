"""Every command, family and method through every interface, on an input and on ten times that.

    breadth.py AN4 LIBRISPEECH_SPLIT TEXT WORK_FOLDER [--only NAME...]

It trains and exports a small model of each family on AN4, as its own rows, and keeps them in the
folder. The bundled and pretrained models hear LibriSpeech. TEXT needs 20,000 lines of English.

A row's floor is the CPU time that its processes spent in the libraries of `library_time.py` and in
importing libraries, plus what the plain code of `breadth_inputs.py` takes on its input. So "times"
is what Harken's own Python adds. Whether the graphs are quick is for the rows and the benchmarks
with peers.
"""

import argparse
import shutil
from collections.abc import Sequence
from pathlib import Path

from breadth_inputs import Input, count_ngrams, cpu_time, decode_audio, make_input, play
from breadth_interfaces import Cost, Running, command, peer_program, program, server
from live_load import cpu_name

from harken.bundle import ModelSpec
from harken.corpora import read_split
from harken.runtime.methods import methods_of

SCALES = 1, 10
STEPS = {"an4-u2": 50, "an4-rnnt": 50, "an4-las": 50, "finetune": 10}
PRETRAINED = "bundled", "openai/whisper-base", "facebook/wav2vec2-base-960h"
PARTS = *STEPS, *PRETRAINED, "peer", "options", "commands", "demo"
ONE_THREAD = "--threads", 1
LOAD_STREAMS, LOAD_SECONDS, PEER_TURNS = 3, 10, 5
COLUMNS = "what", "how", "seconds", "CPU seconds", "times the floor", "peak MB"


def row(name: str, interface: str, costs: Sequence[Cost], floors=(0, 0)) -> None:
    times = [c.cpu / (c.in_libraries + floor) for c, floor in zip(costs, floors, strict=False)]
    columns = (
        [f"{cost.seconds:.2f}" for cost in costs],
        [f"{cost.cpu:.2f}" for cost in costs],
        [f"{ratio:.1f}" for ratio in times] or ["-"],
        [f"{cost.peak_mb:.0f}" for cost in costs],
    )
    print("|", " | ".join([name, interface, *map(", ".join, columns)]), "|", flush=True)


def recording_floors(inputs: list[Input]) -> list[float]:
    return [cpu_time(decode_audio, each.recording) for each in inputs]


def clip_floors(inputs: list[Input]) -> list[float]:
    return [cpu_time(decode_audio, *each.clips) for each in inputs]


def decode(model: object, method: str, inputs: list[Input]) -> None:
    name, floors = f"{Path(str(model)).name} {method}".strip(), recording_floors(inputs)
    options = ["--model", model, *ONE_THREAD, *(["--method", method] if method else [])]
    command("transcribe", inputs[0].clips[0], *options)  # A first use compiles, or converts.
    row(name, "CLI", [command("transcribe", i.recording, *options) for i in inputs], floors)
    for start, kind, whole, live in (
        (program(model, method=method or None), "Python", Running.python, Running.python),
        (server(*options), "server", Running.http, Running.websocket),
    ):
        with start as running:
            row(name, f"{kind}, start-up", [running.start_up])
            files = [running.cost_of(whole, each.recording) for each in inputs]
            row(name, f"{kind}, file", files, floors)
            row(name, f"{kind}, stream", [running.cost_of(live, each.raw) for each in inputs])


def family(recipe: str, an4: Path, work: Path, inputs: list[Input]) -> None:
    model, runs = work / recipe, [work / f"{recipe}-{scale}" for scale in SCALES]
    if not model.exists():
        costs, settings = [], ("train.validations=2", "train.threads=1")
        for scale, run in zip(SCALES, runs, strict=True):
            steps = f"train.max_steps={scale * STEPS[recipe]}"
            costs.append(command("train", recipe, "--train", an4, "--out", run, steps, *settings))
        row(f"train {recipe}", "CLI", costs)
        row(f"export {recipe}", "CLI", [command("export", runs[-1], "--out", model)])
    key, picture = read_split(inputs[0].manifest, "train")[0].key, work / "scratch" / "picture.png"
    inspecting = "inspect", inputs[0].manifest, "--model", runs[-1], "--id", key, "--out", picture
    row(f"inspect {recipe}", "CLI", [command(*inspecting)])
    on_run = [command("transcribe", i.recording, "--model", runs[-1], *ONE_THREAD) for i in inputs]
    row(f"{recipe} on PyTorch", "CLI", on_run, recording_floors(inputs))
    if recipe != "finetune":  # The bundled model is one of its kind.
        for method in methods_of(ModelSpec.load(model).graphs):
            decode(model, method, inputs)


def peer(work: Path, inputs: list[Input]) -> None:
    """One stream of the smallest model, where all that is not the network weighs most."""
    run, model, exported = work / "an4-rnnt-10", work / "an4-rnnt", work / "scratch" / "sherpa"
    exporting = "export", run, "--target", "sherpa-onnx", "--out", exported
    row("export an4-rnnt for sherpa-onnx", "CLI", [command(*exporting)])
    for method in ("ctc-greedy", "rnnt-greedy"):
        with (
            peer_program(exported, method) as theirs,
            program(model, method=method, vad=False) as bare,
            program(model, method=method) as gated,
        ):
            ways = {"sherpa-onnx": theirs, "Python, no VAD": bare, "Python": gated}
            turns = [
                [running.cost_of(Running.python, inputs[-1].raw) for running in ways.values()]
                for _ in range(PEER_TURNS)
            ]
            for (way, running), costs in zip(ways.items(), zip(*turns, strict=True), strict=True):
                median = sorted(costs, key=lambda cost: cost.cpu)[PEER_TURNS // 2]
                row(
                    f"an4-rnnt {method}", f"{way}: start-up, stream", [running.start_up, median], ()
                )


def options(inputs: list[Input]) -> None:
    whole, listed = recording_floors(inputs), clip_floors(inputs)
    for name, arguments, floors in (
        ("many files", lambda i: i.clips, listed),
        ("--format srt", lambda i: (i.recording, "--format", "srt"), whole),
        ("--n-best 10", lambda i: (i.recording, "--format", "json", "--n-best", 10), whole),
        ("--hotwords", lambda i: (i.recording, "--hotwords", i.hotwords), whole),
        ("--written-form", lambda i: (i.recording, "--written-form"), whole),
        ("--chunk-ms 160", lambda i: (i.recording, "--chunk-ms", 160), whole),
        ("--final-model", lambda i: (i.recording, "--final-model", PRETRAINED[1]), whole),
    ):
        costs = [command("transcribe", *arguments(each), *ONE_THREAD) for each in inputs]
        row(f"transcribe {name}", "CLI", costs, floors)
    costs = [command("transcribe", "-", *ONE_THREAD, stdin=each.recording) for each in inputs]
    row("transcribe -", "CLI", costs, whole)


def commands(scratch: Path, inputs: list[Input], wenet: Path | None) -> None:
    whole, listed = recording_floors(inputs), clip_floors(inputs)
    counted = [cpu_time(count_ngrams, each.text) for each in inputs]
    for name, arguments, floors in (
        ("prepare", lambda i, n: (i.manifest, "--out", scratch / f"data-{n}"), listed),
        ("align", lambda i, _: (i.recording, i.transcript, *ONE_THREAD), whole),
        ("evaluate", lambda i, _: (i.manifest, *ONE_THREAD), listed),
        ("tune", lambda i, _: (i.manifest, *ONE_THREAD, "--dry-run"), listed),
        ("lm", lambda i, n: (i.text, "--out", scratch / f"{n}.lm"), counted),
    ):
        # The first is not counted, since a first use compiles.
        costs = [command(name, *arguments(i, n)) for n, i in enumerate([inputs[0], *inputs])]
        row(name, "CLI", costs[1:], floors)
    with server(*ONE_THREAD, "--max-load", 0) as running:
        url, small, costs, floors = running.url("ws"), inputs[0], [], []
        for streams in (scale * LOAD_STREAMS for scale in SCALES):
            load = "--streams", streams, "--seconds", LOAD_SECONDS - 1, "--ramp-seconds", 1
            costs.append(command("loadtest", url, small.recording, *load))
            floors.append(cpu_time(play, url, small.raw, streams, LOAD_SECONDS))
        row("loadtest", "CLI", costs, floors)
    if wenet:
        row("import-wenet", "CLI", [command("import-wenet", wenet, "--out", scratch / "imported")])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for name in ("an4", "librispeech", "text", "work"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--wenet", type=Path, help="a checkpoint folder to import")
    parser.add_argument(
        "--only", nargs="+", choices=PARTS, default=PARTS, help="peer needs an4-rnnt's model"
    )
    given = parser.parse_args()
    shutil.rmtree(scratch := given.work / "scratch", ignore_errors=True)
    scratch.mkdir(parents=True)
    lines, inputs = given.text.read_text(encoding="utf-8").splitlines(), {}
    for name in ("an4", "librispeech"):
        utterances = read_split(getattr(given, name).absolute(), "train", "dev")
        inputs[name] = [make_input(utterances, lines, n, scratch / f"{name}-{n}") for n in SCALES]
    print(f"{cpu_name()}. Each cell has the small input's figure, and the large one's.\n")
    print("|", " | ".join(COLUMNS), "|\n" + "| --- " * len(COLUMNS) + "|")
    for part in given.only:
        if part in STEPS:
            family(part, given.an4, given.work, inputs["an4"])
        elif part in PRETRAINED:
            decode(part, "", inputs["librispeech"])
        elif part == "peer":
            peer(given.work, inputs["an4"])
        elif part == "options":
            options(inputs["librispeech"])
        elif part == "commands":
            commands(scratch, inputs["librispeech"], given.wenet)
        else:
            row("demo", "CLI", [command("demo", scratch / "demo", "train.threads=1")])


if __name__ == "__main__":
    main()
