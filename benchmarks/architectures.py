"""WER of `aishell-u2pp`'s encoder and of WeNet's, both at a small size, on AN4.

    architectures.py PREPARED_AN4 RUNS_FOLDER [section.key=value ...]

They have the same depth, width, kernel, units, augmentation, optimiser and epochs, and differ in
the frame rate, front end, positions and activation. It trains the runs that the folder lacks.
"""

import argparse
import json
import statistics
import subprocess
import sys
from pathlib import Path

import harken
from harken.corpora import read_split
from harken.evaluation import evaluate

SHARED = [
    *("encoder.layers=3", "encoder.width=96", "encoder.kernel=8", "encoder.taps_ahead=0"),
    *("train.max_epochs=80", "train.max_minutes=null", "train.validations=12", "train.threads=1"),
]
ENCODERS = {
    "harken": ["encoder.subsampling=8", "encoder.front_channels=[16, 32, 64]"],
    "wenet": [
        *("features.kind=wenet", "encoder.wenet.positions=keys"),
        *("encoder.activation=silu", "encoder.feed_forward_bias=true"),
    ],
}
CHUNKS_MS = 0, 640


def validation_rates(run: Path) -> list[float]:
    lines = map(json.loads, (run / "log.jsonl").read_text(encoding="utf-8").splitlines())
    return [line["validation"]["wer"] for line in lines if "validation" in line]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("runs", type=Path)
    parser.add_argument("settings", nargs="*", help="changes to both recipes")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--encoders", nargs="+", choices=ENCODERS, default=list(ENCODERS))
    parser.add_argument("--split", choices=["dev", "test"], default="test")
    given = parser.parse_args()
    utterances = read_split(given.data, given.split)
    print("| encoder | WER %, whole | each | at 640 ms | each | validation, by quarters |")
    print("| --- " * 6 + "|")
    for name in given.encoders:
        runs = [given.runs / f"{name}-{seed}" for seed in given.seeds]
        for run, seed in zip(runs, given.seeds, strict=True):
            if not (run / "model.safetensors").exists():
                settings = [*SHARED, *ENCODERS[name], f"train.seed={seed}", *given.settings]
                command = ["train", "an4-ctc", "--train", given.data, "--out", run, *settings]
                subprocess.run([sys.executable, "-m", "harken", *command], check=True)
        cells = [name]
        for chunk_ms in CHUNKS_MS:
            options = {"chunk_ms": chunk_ms, "method": "ctc-greedy", "threads": 1}
            rates = [evaluate(harken.load(run, **options), utterances).counts.wer for run in runs]
            cells += [f"{statistics.mean(rates):.2f}", ", ".join(f"{rate:.2f}" for rate in rates)]
        curve = list(map(statistics.mean, zip(*map(validation_rates, runs), strict=False)))
        quarters = [curve[len(curve) * part // 4 - 1] for part in (1, 2, 3, 4)]
        cells.append(", ".join(f"{rate:.1f}" for rate in quarters))
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
