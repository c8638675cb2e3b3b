"""How long WeNet takes to reach a validation WER on AN4, on one thread.

    wenet_convergence.py WENET_CHECKOUT AN4 --rate 2e-3

It has the size, units, mel bins, augmentation and validation speakers of `an4-u2`, and its own
optimiser, schedule and batching. The clock counts the CPU time of its training steps alone.
Harken's side is the `log.jsonl` of `harken train an4-u2 train.threads=1`.
"""

import argparse
import itertools
import random
import time
from pathlib import Path

import torch
from wenet_peer import Wenet

from harken.audio import resample
from harken.corpora import read_split
from harken.corpora.splits import hold_out
from harken.data.augment import recolour, spec_augment
from harken.metrics import ErrorCounts
from harken.nn.features import FilterBank
from harken.text.units import Units
from harken.training.recipe import load_recipe

BATCH, SORTED = 16, 500


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("wenet", type=Path)
    parser.add_argument("an4", type=Path)
    parser.add_argument("--rate", type=float, required=True, help="the peak learning rate")
    parser.add_argument("--wer", type=float, default=12)
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--precision", choices=["float32", "bfloat16"], default="bfloat16")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    random.seed(0)

    recipe = load_recipe("an4-u2")
    training, validation = hold_out(read_split(arguments.an4, "train"))
    units = Units.learn([utterance.txt for utterance in training], recipe.units)
    bank = FilterBank(recipe.features)

    def features(utterance, speed=1.0):
        samples = resample(utterance.clip.read(16000), round(16000 * speed), 16000)
        return bank(torch.from_numpy(samples)[None], torch.tensor([len(samples)]))[0][0]

    examples = [
        ([features(u, speed) for speed in recipe.augment.speeds], torch.tensor(units.encode(u.txt)))
        for u in training
    ]
    held_out = [(features(utterance), utterance.txt) for utterance in validation]
    dtype, cpu = getattr(torch, arguments.precision), torch.device("cpu")
    wenet = Wenet(arguments.wenet, recipe, len(units), dtype, cpu, arguments.rate)
    frames = torch.cat([random.choice(speeds) for speeds, _ in examples])
    mean, deviation = frames.mean(dim=0), frames.std(dim=0)

    def augmented(rows):
        normalised = (recolour(rows[None], recipe.augment) - mean) / deviation
        return spec_augment(normalised, torch.tensor([len(rows)]), recipe.augment)[0]

    print(f"{sum(weight.numel() for weight in wenet.model.parameters()) / 1e6:.2f} M parameters")

    seconds = 0.0
    for epoch in itertools.count(1):
        drawn = [
            (augmented(random.choice(speeds)), labels)
            for speeds, labels in random.sample(examples, len(examples))
        ]
        started = time.process_time()
        for first in range(0, len(drawn), SORTED):
            rows = sorted(drawn[first : first + SORTED], key=lambda row: len(row[0]))
            for start in range(0, len(rows), BATCH):
                loss = wenet.step(*map(list, zip(*rows[start : start + BATCH], strict=True)))
        seconds += time.process_time() - started
        counts = ErrorCounts()
        for rows, text in held_out:
            counts.add(text, units.decode(wenet.greedy((rows - mean) / deviation)))
        print(f"epoch {epoch}, {seconds:.0f} s: loss {loss:.2f}, WER {counts.wer:.1f}%", flush=True)
        if counts.wer <= arguments.wer or seconds > 60 * arguments.minutes:
            return


if __name__ == "__main__":
    main()
