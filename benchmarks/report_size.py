"""Time, memory and size of `evaluate --report` for two models on many utterances, less decoding.

The recognizers only garble the reference, and every line names the same 30 s of audio.
"""

import argparse
import random
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from types import SimpleNamespace

from harken.cli.demo import CORPUS
from harken.evaluation import evaluate
from harken.evaluation.assessment import Assessment, Measured
from harken.evaluation.report import write_report
from harken.manifest import Utterance
from harken.text.normaliser import TextNormaliser

WORDS = 20


def measure(count: int) -> str:
    generator, normaliser = random.Random(0), TextNormaliser(language="en")
    vocabulary = ["".join(generator.choices("abcdefghij", k=5)) for _ in range(20_000)]
    utterances = [
        Utterance(
            f"line-{index}",
            CORPUS / "train-john.opus",
            " ".join(generator.choices(vocabulary, k=WORDS)),
            end=30.0,
            speaker=str(index // 50),
            extra={"snr": generator.gauss(20, 8)},
        )
        for index in range(count)
    ]

    def transcribe_many(clips, speakers):
        for utterance in utterances:
            words = utterance.txt.split()
            heard = (w if generator.random() > 0.1 else generator.choice(vocabulary) for w in words)
            yield SimpleNamespace(text=" ".join(heard), duration=generator.uniform(1, 30))

    recognizer, started = SimpleNamespace(transcribe_many=transcribe_many), time.process_time()
    models = [
        Measured(name, evaluate(recognizer, utterances, normalise=normaliser, keep_results=False))
        for name in ("one", "other")
    ]
    assessment = Assessment(models, normaliser)
    for field in "duration", "snr", "speaker":
        assessment.add_slices(field)
    with tempfile.TemporaryDirectory() as folder:
        write_report(page := Path(folder) / "report.html", assessment, "data")
        size, seconds = page.stat().st_size / 1e6, time.process_time() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    return f"| {count:,} | {seconds:.1f} | {peak:.0f} | {size:.1f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--utterances", type=int, nargs="+", default=[10_000, 100_000])
    counts = parser.parse_args().utterances
    print("| utterances | CPU seconds | peak memory, MB | page, MB |\n| --- | --- | --- | --- |")
    for count in counts:
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            print(fresh.submit(measure, count).result(), flush=True)


if __name__ == "__main__":
    main()
