"""Time to the first step and peak memory as a corpus of shards grows, and one loader's rate.

    shards.py PREPARED --hours 100 1000

PREPARED is a folder from `harken prepare --shards`. Its full shards are linked under as many names
as make up the hours. The model is the demo's, so that the figures are those of the data.
"""

import argparse
import itertools
import math
import resource
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from live_load import cpu_name, untrained_run

from harken.audit.marker import read_marker, write_marker
from harken.corpora.shards import read_shard, shard_lists
from harken.data.augment import AugmentConfig
from harken.data.batching import BucketSampler
from harken.data.dataset import SpeechDataset
from harken.errors import Interrupted
from harken.text.units import Units, UnitsConfig
from harken.training.recipe import load_recipe
from harken.training.screening import Screening
from harken.training.train import train

STEPS = 30


def linked_corpus(prepared: Path, hours: float, folder: Path) -> int:
    lists, marker = shard_lists(prepared), read_marker(prepared)
    shard = lists["train"][0].absolute()
    count = math.ceil(3600 * hours / sum(utterance.duration for utterance in read_shard(shard)))
    for number in range(count):
        (folder / f"{number}.tar").symlink_to(shard)
    names = {"train": [f"{number}.tar" for number in range(count)], "dev": lists["dev"][:1]}
    for split, tars in names.items():
        lines = (f"{tar if split == 'train' else tar.absolute()}\n" for tar in tars)
        (folder / f"{split}.list").write_text("".join(lines), encoding="utf-8")
    write_marker(folder, list(folder.glob("*.list")), marker.text, marker.characters)
    return count


def start_training(folder: Path) -> None:
    started, times = time.perf_counter(), []

    def on_step(progress: float, status: str) -> None:
        times.append(time.perf_counter() - started)
        if len(times) == STEPS:
            signal.raise_signal(signal.SIGTERM)

    recipe = load_recipe("demo", ["units.kind=bpe", "train.max_steps=1000000", "train.threads=1"])
    with suppress(Interrupted):
        train(recipe, folder, None, folder / "run", on_step)
    print(f"{times[0]:.1f} | {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3:.0f}")


def loader_rates(prepared: Path) -> tuple[float, float]:
    """Seconds of audio for each second of one core: to plan batches, and to load them."""
    run, shard = untrained_run("demo", 30), shard_lists(prepared)["train"][0]
    texts = [utterance.txt for utterance in read_shard(shard)]
    run.units = Units.learn(texts, UnitsConfig(), read_marker(prepared).text)
    started = time.process_time()
    examples = Screening(40).examples(read_shard(shard), run)
    plans = BucketSampler(300, AugmentConfig()).plan(examples)
    planning = sum(example.seconds for example in examples) / (time.process_time() - started)
    dataset, started = SpeechDataset(run.model.encoder_spec()), time.process_time()
    samples = sum(dataset[plan].batch.recorded_samples for plan in itertools.islice(plans, 12))
    return planning, samples / 16000 / (time.process_time() - started)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("prepared", type=Path)
    parser.add_argument("--hours", type=float, nargs="+", default=[100, 1000, 10000])
    parser.add_argument("--train", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    if arguments.train:
        start_training(arguments.prepared)
        return
    print(f"{cpu_name()}\n\n| hours | shards | s to the first step | peak MB in {STEPS} steps |")
    print("| --- " * 4 + "|")
    for hours in arguments.hours:
        with TemporaryDirectory() as name:
            count = linked_corpus(arguments.prepared, hours, Path(name))
            cells = subprocess.check_output([sys.executable, __file__, name, "--train"], text=True)
            print(f"| {hours:g} | {count} | {cells.strip()} |", flush=True)
    planning, loading = loader_rates(arguments.prepared)
    print(f"\nOne core plans {planning:.0f} s of audio a second, and loads {loading:.0f} s.")


if __name__ == "__main__":
    main()
