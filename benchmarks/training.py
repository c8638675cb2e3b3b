"""Audio trained on per second, and peak memory, beside WeNet: same batches, precision and threads.

    training.py WENET_CHECKOUT [--precision bf16 fp32] [--batch-seconds 72 300] [--device cuda]

Both train U2++ at the size of `aishell-u2pp`, on utterances of 4.5 s with 14 of 4,233 characters,
as in AISHELL-1. A step is forward, backward, clipping and update. Harken's also makes and augments
the features, and has the 200 ms of silence that it adds. Each side runs in a process of its own.
"""

import argparse
import json
import resource
import statistics
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import torch
from live_load import RATE, cpu_name, speech
from torch.utils.flop_counter import FlopCounterMode
from wenet_peer import Wenet

from harken.data.batch import Batch
from harken.model.speech_model import SpeechModel
from harken.nn.features import FilterBank
from harken.training.blocks import tune_blocks
from harken.training.hardware import DTYPES, tune_cpu_caches
from harken.training.ranks import Ranks
from harken.training.recipe import load_recipe
from harken.training.update import Updater

UNITS, SECONDS, LABELS = 4233, 4.5, 14
WARM_UP = 2
# Dense, from NVIDIA's data sheets for the SXM cards.
PEAK_FLOPS = {"bf16": 989e12, "fp32": 67e12}
CARDS_OF_THAT_PEAK = "H100", "H200"


def harken_step(recipe, samples, targets, device):
    tune_cpu_caches()
    model = SpeechModel(recipe.model(), UNITS).to(device)
    tune_blocks(model, recipe.train, device)
    update = Updater(model, recipe.train, Ranks(device))
    rows = torch.ones(len(samples), dtype=torch.long)
    padded = torch.nn.functional.pad(samples, (0, model.encoder_spec().shortest_tail))
    keys, lengths = [("",)] * len(rows), rows * padded.shape[1]
    batch = Batch(keys, padded, lengths, targets, rows * LABELS, -rows, rows * samples.shape[1])
    batch, labels = batch.to(device), batch.labels
    return lambda: update([batch], labels, 1e-4)


def wenet_step(checkout, recipe, samples, targets, device):
    wenet = Wenet(checkout, recipe, UNITS, DTYPES[recipe.train.precision], device)
    lengths = torch.full((len(samples),), samples.shape[1])
    features, _ = FilterBank(recipe.features)(samples, lengths)
    wenet.cmvn.mean.copy_(features.mean(dim=(0, 1)))
    wenet.cmvn.istd.copy_(1 / features.std(dim=(0, 1)))
    features = features.to(device)
    return lambda: wenet.step(list(features), list(targets))


def measure(arguments: argparse.Namespace) -> dict[str, float]:
    torch.set_num_threads(arguments.threads)
    torch.manual_seed(0)
    device, rows = torch.device(arguments.device), round(arguments.batch_seconds[0] / SECONDS)
    settings = [f"train.precision={arguments.precision[0]}", *arguments.set]
    samples = torch.from_numpy(np.stack(speech(rows, SECONDS)) / np.float32(32768))
    inputs = samples, torch.randint(3, UNITS, (rows, LABELS)), device
    make_step = partial(wenet_step, arguments.wenet) if arguments.side == "WeNet" else harken_step
    step = make_step(load_recipe("aishell-u2pp", settings), *inputs)

    def clock() -> float:
        """A GPU runs behind its host, so it is timed over several steps."""
        steps, started = 10 if device.type == "cuda" else 1, time.perf_counter()
        for _ in range(steps):
            step()
        if device.type == "cuda":
            torch.cuda.synchronize()
        return (time.perf_counter() - started) / steps

    times = [clock() for _ in range(WARM_UP + arguments.repeats)]
    print(arguments.side, *(f"{seconds:.3f}" for seconds in times), "s a step", file=sys.stderr)
    seconds = statistics.median(times[WARM_UP:])
    found = {"rate": rows * samples.shape[1] / RATE / seconds}
    if device.type == "cpu":
        return found | {"gigabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6}
    found["gigabytes"] = torch.cuda.max_memory_reserved() / 1e9
    if any(card in torch.cuda.get_device_name() for card in CARDS_OF_THAT_PEAK):
        with torch.compiler.set_stance("force_eager"), FlopCounterMode(display=False) as counter:
            step()
        found["share"] = counter.get_total_flops() / seconds / PEAK_FLOPS[arguments.precision[0]]
    return found


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("wenet", type=Path)
    parser.add_argument("--precision", nargs="+", choices=["bf16", "fp32"], default=["bf16"])
    parser.add_argument("--batch-seconds", nargs="+", type=float, default=[72])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--set", nargs="+", default=[], help="changes to Harken's recipe")
    parser.add_argument("--side", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.side:
        print(json.dumps(measure(arguments)))
        return
    machine = cpu_name() if arguments.device == "cpu" else torch.cuda.get_device_name()
    print(f"{machine}, {arguments.threads} threads\n")
    print("| precision | batch s | toolkit | audio s per s | GB | of peak FLOP/s |")
    print("| --- " * 6 + "|")
    for precision in arguments.precision:
        for seconds in arguments.batch_seconds:
            for side in ("WeNet", "Harken"):
                case = [f"--side={side}", f"--precision={precision}", f"--batch-seconds={seconds}"]
                printed = subprocess.check_output([sys.executable, *sys.argv, *case], text=True)
                found = json.loads(printed.splitlines()[-1])
                share = f"{found['share']:.1%}" if "share" in found else ""
                print(
                    f"| {precision} | {seconds:g} | {side} | {found['rate']:.1f} "
                    f"| {found['gigabytes']:.2f} | {share} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
