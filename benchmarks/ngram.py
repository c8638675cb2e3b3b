"""Harken's n-grams beside KenLM's: scores, perplexity, and the time and memory of opening one.

TEXT and DEV are anything that `harken lm` reads. The first words of TEXT are used, and 7 million
words of prose give a little over ten million n-grams. `--kenlm` is a folder with KenLM's `lmplz`
and `query`; without it, only Harken's own figures are given. Memory is read from Linux's /proc.
"""

import argparse
import math
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from harken.bundle import model_folder
from harken.lm.building import build_ngram
from harken.lm.ngram import Ngram
from harken.lm.tokens import perplexity, words_of
from harken.preparation.lm_text import read_sentences
from harken.text.units import Units

OPEN_AND_WAIT = """
import pathlib, sys, time
started = time.perf_counter()
from harken.lm.ngram import Ngram
imported, cpu = time.perf_counter(), time.process_time()
model = Ngram.open(pathlib.Path(sys.argv[1]))
print(imported - started, time.perf_counter() - imported, time.process_time() - cpu, flush=True)
input()
"""


def first_words(lines: list[str], count: int) -> list[str]:
    totals = np.cumsum([line.count(" ") + 1 for line in lines])
    return lines[: np.searchsorted(totals, count) + 1]


def kenlm_scores(query: Path, arpa: Path, text: str) -> np.ndarray:
    """In base 10, for each word and each sentence's end."""
    done = subprocess.run(
        [query, "-v", "word", arpa], input=text, capture_output=True, encoding="utf-8", check=True
    )
    return np.array(re.findall(r"=\d+ \d+ (\S+)\t", done.stdout), float)


def compare(kenlm: Path, lines: list[str], dev: list[str], units: Units, folder: Path) -> None:
    theirs, ours = folder / "lmplz.arpa", folder / "harken.arpa"
    sentences = list(map(words_of, dev))
    text, dev_text = ("".join(" ".join(words_of(s)) + "\n" for s in part) for part in (lines, dev))
    command = [kenlm / "lmplz", "-o", "4", "-S", "1G", "-T", folder, "--arpa", theirs]
    subprocess.run(command, input=text.encode(), capture_output=True, check=True)
    build_ngram(lines, units, ours)
    print(f"4-grams of {len(text.split()):,} words, scored on {len(dev_text.split()):,}")
    print("| built by | n-grams | perplexity | largest difference from KenLM's score, log10 |")
    print("| --- | --- | --- | --- |")
    for arpa in (theirs, ours):
        model = Ngram.open(arpa)
        scores = model.word_scores(sentences) / math.log(10)
        worst = np.abs(scores - kenlm_scores(kenlm / "query", arpa, dev_text)).max()
        per_word = perplexity(model, units, dev).per_word
        print(f"| {arpa.stem} | {sum(model.counts):,} | {per_word:.3f} | {worst:.1e} |")


def mapped_megabytes(process: int) -> tuple[float, float]:
    """Of the model's file: what is in memory, and this process's share of that."""
    maps = Path(f"/proc/{process}/smaps").read_text(encoding="utf-8")
    sizes = re.search(r"(?s)\.lm\n.*?Rss: +(\d+).*?Pss: +(\d+)", maps)
    return int(sizes[1]) * 1024 / 1e6, int(sizes[2]) * 1024 / 1e6


def measure_opening(lines: list[str], units: Units, folder: Path, processes: int) -> None:
    started = time.process_time()
    build_ngram(lines, units, arpa := folder / "large.arpa")
    built = time.process_time()
    model = Ngram.open(arpa)
    print(
        f"{sum(model.counts):,} n-grams: built and written as ARPA in {built - started:.1f} CPU s, "
        f"converted in {time.process_time() - built:.1f} CPU s"
    )
    del model
    children, times = [], []
    for _ in range(processes):
        command = [sys.executable, "-c", OPEN_AND_WAIT, arpa]
        children.append(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        times.append(list(map(float, children[-1].stdout.readline().split())))
    print("| process | imports, s | opening, s | opening, CPU s | mapped, MB | its share, MB |")
    print("| --- | --- | --- | --- | --- | --- |")
    for number, (child, seconds) in enumerate(zip(children, times, strict=True), 1):
        mapped, share = mapped_megabytes(child.pid)
        cells = " | ".join(f"{value:.2f}" for value in seconds)
        print(f"| {number} | {cells} | {mapped:.0f} | {share:.0f} |")
    for child in children:
        child.communicate(b"\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path)
    parser.add_argument("dev", type=Path)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--kenlm", type=Path)
    parser.add_argument("--compared-words", type=int, default=500_000)
    parser.add_argument("--opened-words", type=int, default=7_000_000, help="0 skips this part")
    parser.add_argument("--processes", type=int, default=3)
    arguments = parser.parse_args()
    units = Units.load(model_folder(arguments.model))
    lines, words = [], 0
    for line in read_sentences([arguments.text], units.normaliser):
        lines.append(line)
        if (words := words + line.count(" ") + 1) > max(
            arguments.compared_words, arguments.opened_words
        ):
            break
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_CACHE_HOME"] = folder
        if arguments.kenlm:
            dev = list(read_sentences([arguments.dev], units.normaliser, ("dev", "test")))
            compared = first_words(lines, arguments.compared_words)
            compare(arguments.kenlm, compared, dev, units, Path(folder))
        if arguments.opened_words:
            opened = first_words(lines, arguments.opened_words)
            measure_opening(opened, units, Path(folder), arguments.processes)


if __name__ == "__main__":
    main()
