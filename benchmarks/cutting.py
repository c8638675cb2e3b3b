"""Cuts a long recording made by joining AN4 utterances, and checks the pieces against the joins.

    cutting.py AN4 MODEL --split train --minutes 6 60

The utterances are shuffled and repeated, and joined with nothing between them. The transcript is
one line without punctuation, so it does not tell where they meet. Each recording is cut twice: with
the true text, and with a fault in every 25th utterance.

A cut is each distinct start or end of a piece, other than the recording's own. Speech kept is the
share of the utterances' time that lies in pieces; with faults, only the sound utterances count. A
piece from join to join is exact if its text is that of the utterances between. Any piece's text is
wrong if it is not a run of the true words of the utterances that it overlaps.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import wave
from collections import Counter
from pathlib import Path

import numpy as np
from live_load import cpu_name

from harken.corpora import read_split

RATE = 16000
NEAR_SECONDS = 0.2
FAULTS = ("no text", "extra text", "other text", "one wrong word", "unknown word")
FAULT_EVERY = 25
# In a process of its own, so that its peak memory is its own.
CUT = """
import re, sys, time
from pathlib import Path
from harken.cli.align import align
audio, text, model, out = sys.argv[1:]
align(Path(audio), text, model=Path(model), out=Path(out), threads=1)
print(re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1], time.process_time())
"""


def join_audio(utterances, minutes: float, seed: int, path: Path):
    """Returns the texts, and the times of the joins from 0 to the end."""
    rng, texts, joins, waiting = random.Random(seed), [], [0.0], []
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        while joins[-1] < 60 * minutes:
            waiting = waiting or rng.sample(utterances, len(utterances))
            utterance = waiting.pop()
            samples = utterance.clip.read(RATE)
            file.writeframes((samples * 32768).astype("<i2").tobytes())
            texts.append(utterance.txt)
            joins.append(joins[-1] + len(samples) / RATE)
    return texts, np.array(joins)


def plant(texts, seed: int):
    """Returns the changed texts, and each changed utterance's fault."""
    rng, changed, faults = random.Random(seed), list(texts), {}
    vocabulary = sorted({word for text in texts for word in text.split()})
    for number, index in enumerate(range(FAULT_EVERY // 2, len(texts), FAULT_EVERY)):
        faults[index] = fault = FAULTS[number % len(FAULTS)]
        words, other = texts[index].split(), rng.choice([t for t in texts if t != texts[index]])
        place = rng.randrange(len(words))
        wrong = rng.choice([word for word in vocabulary if word != words[place]])
        words[place] = "ZÜRICH" if fault == "unknown word" else wrong
        whole = {"no text": "", "extra text": f"{texts[index]} {other}", "other text": other}
        changed[index] = whole.get(fault, " ".join(words))
    return changed, faults


def score(pieces, texts, joins, faults) -> dict[str, str]:
    spans = np.array([(piece["start"], piece["end"]) for piece in pieces])
    cuts = np.unique(spans)
    cuts = cuts[(cuts > 0.001) & (cuts < joins[-1] - 0.001)]
    near = np.abs(cuts[:, None] - joins).min(axis=1) <= NEAR_SECONDS
    overlaps = np.minimum(spans[:, 1:], joins[1:]) - np.maximum(spans[:, :1], joins[:-1])
    kept, lengths = overlaps.clip(0).sum(axis=0), np.diff(joins)
    sound = np.array([index not in faults for index in range(len(texts))])
    wrong, exact, at_joins = Counter(), 0, 0
    for piece, span, overlap in zip(pieces, spans, overlaps, strict=True):
        touched = np.flatnonzero(overlap > NEAR_SECONDS)
        words = piece["txt"].upper()
        if f" {words} " not in f" {' '.join(texts[index] for index in touched)} ":
            wrong[next((faults[index] for index in touched if index in faults), "other")] += 1
        if np.abs(span[:, None] - joins).min(axis=1).max() <= NEAR_SECONDS:
            at_joins += 1
            exact += words == " ".join(texts[index] for index in touched)
    seconds = spans[:, 1] - spans[:, 0]
    return {
        "faults": str(len(faults)),
        "cuts": str(len(cuts)),
        "within 200 ms %": f"{100 * near.mean():.1f}",
        "speech kept %": f"{100 * kept[sound].sum() / lengths[sound].sum():.1f}",
        "pieces": str(len(pieces)),
        "shortest, median, longest s": ", ".join(
            f"{value:.1f}" for value in np.percentile(seconds, [0, 50, 100])
        ),
        "under 10 s": str((seconds < 10).sum()),
        "exact text, join to join": f"{exact} of {at_joins}",
        "wrong text": ", ".join(f"{count} {fault}" for fault, count in wrong.items()) or "0",
    }


def run(folder: Path, texts, model: Path):
    text, out = folder / "long.txt", folder / "cut.jsonl"
    text.write_text(" ".join(texts), encoding="utf-8")
    out.unlink(missing_ok=True)
    command = [sys.executable, "-c", CUT, folder / "long.wav", text, model, out]
    kilobytes, seconds = subprocess.run(command, check=True, capture_output=True).stdout.split()
    pieces = [json.loads(line) for line in out.read_text(encoding="utf-8").splitlines()]
    return pieces, {"peak MB": str(int(kilobytes) // 1024), "CPU s": f"{float(seconds):.1f}"}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("model", type=Path)
    parser.add_argument("--split", choices=["train", "test"], default="train")
    parser.add_argument("--minutes", type=float, nargs="+", default=[6, 60])
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    utterances = read_split(arguments.data, arguments.split)
    rows = []
    for minutes in arguments.minutes:
        with tempfile.TemporaryDirectory() as name:
            texts, joins = join_audio(utterances, minutes, arguments.seed, Path(name, "long.wav"))
            for written, faults in ((texts, {}), plant(texts, arguments.seed)):
                pieces, cost = run(Path(name), written, arguments.model)
                rows.append(
                    {"minutes": f"{minutes:g}"} | score(pieces, texts, joins, faults) | cost
                )
    print(f"{cpu_name()}\n")
    for cells in (rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)):
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
